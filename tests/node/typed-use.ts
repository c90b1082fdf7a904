// client.test.js compiles this against types that it generates from a live host.

import { connect } from "hotplate-client/node";

import type { Api } from "./api.js";

const client = await connect<Api>();
export const text: string = (await client.call("Echo", { text: "hi" })).text;
export const status: "running" | "waiting" | "completed" | "failed" | "cancelled" | "interrupted" = (await client.call("GetTask")).status;
await client.call("StartNewTask", { text: "ls", configuration: { runner: "shell" } });
await client.call("CancelTask", "an id");
await client.call("CreateToken", { name: "ci", grants: ["shell"] });
await client.call("Stream", [1, 2]);
await client.call("ListPlugins");
await client.call("Greet", { name: "a script" });
// @ts-expect-error There is no such command.
await client.call("Ecko", { text: "hi" });
// @ts-expect-error Its data is required.
await client.call("Echo");
// @ts-expect-error The field has another type.
await client.call("Echo", { text: 1 });
// @ts-expect-error So has the tuple's second item.
await client.call("Stream", [1, "2"]);
// @ts-expect-error Only plugins may call it.
await client.call("runner.shell", {});

for await (const event of await client.events()) {
  if (event.eventName === "announced") event.payload.text.toUpperCase();
  if (event.eventName === "message") event.payload[0].message.ts.toFixed();
  // @ts-expect-error That is another event's payload.
  if (event.eventName === "taskStarted") event.payload.text.toUpperCase();
}
