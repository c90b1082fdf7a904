// Checking what a plugin declares.

import { mentionsMedia, withMedia } from "./media.js";
import { check } from "./schemas.js";

/** @import * as api from "./index.js" */
/** @import { Handler } from "./registry.js" */

/** @param {boolean} isRight @param {string} example */
export function expect(isRight, example) {
  if (!isRight) throw new TypeError(`write it as in ${example}`);
}

/** A misspelt `grant` would leave a command open. @param {object} unknown @param {string} what */
export function refuseOptions(unknown, what) {
  const [option] = Object.keys(unknown);
  if (option) throw new TypeError(`${what} has no option \`${option}\``);
}

/** @param {unknown} effect */
export function checkEffect(effect) {
  if (![undefined, "read", "write", "destructive"].some((known) => known === effect))
    throw new TypeError(`${JSON.stringify(effect)} is not an effect; they are read, write, destructive`);
}

/** @param {number} span */
export function milliseconds(span) {
  if (!Number.isFinite(span) || span <= 0) throw new TypeError(`a time must be more than 0 milliseconds, and not ${span}`);
  return Math.ceil(span);
}

/** @param {api.Schema | undefined} input @param {unknown} described Its JSON Schema. @param {Handler} handler @returns {Handler} */
export function checking(input, described, handler) {
  if (handler.constructor.name.endsWith("GeneratorFunction"))
    throw new TypeError("a handler cannot yield; report with `context.progress`, and return a result");
  if (!input) return (data, context) => handler(data ?? {}, context);
  // Absent data and `{}` stand for each other.
  const read = (/** @type {unknown} */ data) => check(input, data).catch((error) => (data === null ? check(input, {}) : Promise.reject(error)));
  const hasMedia = mentionsMedia(described);
  return async (data, context) => handler(await read(hasMedia ? withMedia(data) : data), context);
}
