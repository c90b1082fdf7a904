// What the plugin has declared.

/** @import { Context } from "./context.js" */
/** @typedef {(input: any, context: Context) => unknown} Handler */

export const registry = {
  /** @type {object[]} */
  parts: [],
  /** By the number of their part. @type {(Handler | undefined)[]} */
  handlers: [],
  /** @type {Record<string, unknown>} */
  settings: {},
  isPrivateHost: false,
  isRetiring: false,
  /** Those of its settings, which are kept out of stored steps. @type {string[]} */
  secrets: [],
  stopping: new AbortController(),
  readsSettings: false,
  /** @type {unknown} */
  settingsError: undefined,
  hasLoaded: false,
};

/** @param {string} part @param {object} fields @param {Handler} [handler] */
export function add(part, fields, handler) {
  if (registry.hasLoaded) throw new Error("the plugin has loaded; declare things at the top level of its files");
  registry.parts.push({ part, ...fields });
  registry.handlers.push(handler);
}
