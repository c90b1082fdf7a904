// Checking values against a Standard Schema, and describing one in JSON Schema.

import { log } from "./link.js";
import { describeMedia } from "./media.js";
import { HotplateError } from "./values.js";

/** @import { Schema } from "./index.js" */
/** @typedef {{ message: string, path?: (PropertyKey | { key: PropertyKey })[], keys?: string[] }} Issue */

/** @param {Schema} schema @param {unknown} value @returns {Promise<any>} */
export async function check(schema, value) {
  const result = /** @type {{ value?: unknown, issues?: Issue[] }} */ (await schema["~standard"].validate(value));
  if (!result.issues) return result.value;
  const [issue] = result.issues;
  const keys = Array.from(issue?.path ?? [], (step) => (typeof step === "object" ? step.key : step));
  // zod lists unknown fields apart from their object's path.
  keys.push(...(issue?.keys?.slice(0, 1) ?? []));
  const path = keys.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`)).join("");
  throw HotplateError.invalid(path.replace(/^\./, ""), issue?.message ?? "it is not valid");
}

/**
 * `{}` allows anything.
 * @param {Schema | undefined} schema @param {"input" | "output"} side @param {string} what
 * @returns {Record<string, unknown>}
 */
export function describe(schema, side, what) {
  if (schema === undefined) return {};
  const standard = /** @type {{ jsonSchema?: Record<string, Function>, vendor?: string }} */ (schema?.["~standard"]);
  if (!standard) throw new TypeError(`${what} is not a Standard Schema, such as z.object({ … })`);
  const convert = standard.jsonSchema?.[side];
  if (convert) return convert({ target: "draft-2020-12", libraryOptions: { unrepresentable: "any", override: describeMedia } });
  log("warn", `${what} is checked but not described: this ${standard.vendor} gives no Standard JSON Schema (zod does from 4.2)`);
  return {};
}

/**
 * The fields that a handler such as `({ name, loud = false }) => …` names, so that they get flags and a form.
 * @param {Function} handler @returns {Record<string, unknown>}
 */
export function fieldsTakenBy(handler) {
  const source = String(handler);
  if (handler.length === 0 && /^[^(=]*\(\s*\)/.test(source) && !source.includes("[native code]"))
    return { type: "object", properties: {} };
  const tokens = source.match(/^[^(=]*\(\s*\{([^]*)/)?.[1]?.match(/\/\/.*|\/\*[^]*?\*\/|(["'`])(?:\\.|.)*?\1|[\w$]+|\S/g);
  if (!tokens) return {};
  /** @type {Record<string, unknown>} */
  const properties = {};
  const words = tokens.filter((token) => !/^\/[/*]/.test(token));
  let depth = 0;
  for (const [at, word] of words.entries()) {
    if (depth === 0 && (words[at - 1] ?? ",") === "," && /^[\w$]/.test(word))
      properties[word] = typeOfDefault(words.slice(at + 1, at + 6).join(""));
    depth += Number("([{".includes(word)) - Number(")]}".includes(word));
    if (depth < 0) break;
  }
  return { type: "object", properties };
}

/** @param {string} source What follows a field's name. */
function typeOfDefault(source) {
  const types = { boolean: /^=(true|false)[,}]/, number: /^=-?[\d.]+([,}]|$)/, string: /^=(["'`])(?:\\.|[^\\])*?\1[,}]/ };
  const [type] = Object.entries(types).find(([, pattern]) => pattern.test(source)) ?? [];
  return type ? { type } : {};
}
