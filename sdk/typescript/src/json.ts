// JSON whose numbers stay as they are.

import { HotplateError } from "./errors.js";

/** A string that starts so stands for a number's digits, which Node 20 can neither read nor write itself. */
const STAND_IN = `digits${Math.random().toString(36).slice(2)}:`;
const STAND_INS = new RegExp(`"${STAND_IN}([^"]*)"`, "g");

function fitsANumber(digits: string): boolean {
  return String(Number(digits)) === digits && BigInt(Number(digits)) === BigInt(digits);
}

/** Like `JSON.parse`, but an integer that a `number` would change becomes a `bigint`. */
export function fromJson(json: string): unknown {
  const plain: unknown = JSON.parse(json);
  if (!/\d{16}/.test(json)) return plain;
  let isQuoted = false;
  const protect = (token: string): string => {
    isQuoted = isQuoted !== (token === '"');
    return !isQuoted && /^-?\d{16,}$/.test(token) && !fitsANumber(token) ? `"${STAND_IN}${token}"` : token;
  };
  const revive = (_: string, value: unknown): unknown =>
    typeof value === "string" && value.startsWith(STAND_IN) ? BigInt(value.slice(STAND_IN.length)) : value;
  return JSON.parse(json.replace(/\\.|"|-?\d[\d.eE+-]*/g, protect), revive);
}

/**
 * Like `JSON.stringify`, but it writes a `bigint` as an integer, a `Map` as an object and a `Set` as a list. For what
 * would become `null`, such as NaN, it throws `invalid_data` with the field's path.
 */
export function toJson(whole: unknown, indent?: number): string {
  const paths = new Map<unknown, string>();
  function replace(this: Record<string, unknown>, key: string, value: unknown): unknown {
    const pathHere = (): string => {
      const parent = paths.get(this);
      return parent === undefined ? "" : Array.isArray(this) ? `${parent}[${key}]` : parent ? `${parent}.${key}` : key;
    };
    const original = this[key];
    if (typeof value === "number" ? !Number.isFinite(value) : value === null && original instanceof Date) {
      const path = pathHere() || undefined;
      const message = `${path ?? "the data"}: ${String(original)} cannot be sent as JSON`;
      throw new HotplateError({ code: "invalid_data", message, path });
    }
    if (typeof value === "bigint") return `${STAND_IN}${value}`;
    if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
      // Written in full, it would pass for an integer whose last digits are known.
      return Math.abs(value) < 2 ** 63 && fitsANumber(String(value)) ? value : STAND_IN + value.toExponential();
    }
    const form: unknown = value instanceof Map ? Object.fromEntries(value) : value instanceof Set ? [...value] : value;
    if (typeof form === "object") paths.set(form, pathHere());
    return form;
  }
  return (JSON.stringify(whole, replace, indent) ?? "null").replace(STAND_INS, "$1");
}
