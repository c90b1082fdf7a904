export { fromJson, HotplateError, toJson } from "../index.js";
export type {
  Ack,
  Api,
  CallOptions,
  Client,
  ErrorCode,
  Event,
  EventOf,
  EventOptions,
  EventStream,
  Gap,
  Link,
  LinkListener,
  Position,
  State,
  Transport,
} from "../index.js";
export { connect, type NodeClientOptions as ClientOptions } from "./connect.js";
export { generateTypes } from "./generate.js";
export { startHost, type Host, type HostOptions } from "./host.js";
export { transportFor, type TlsOptions } from "./transports.js";
