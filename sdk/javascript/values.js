// What handlers throw, and what they must not show.

/** @import { ErrorCode } from "./index.js" */

const CODES =
  `bad_frame cancelled conflict failed forbidden invalid_data not_found overloaded plugin_crashed timeout too_large
  unauthenticated unavailable unknown_command`.split(/\s+/);

export class HotplateError extends Error {
  /** @param {ErrorCode} code @param {string} message @param {{ path?: string }} [options] */
  constructor(code, message, { path } = {}) {
    if (!CODES.includes(code)) throw new TypeError(`"${code}" is not an error code; they are ${CODES.join(", ")}`);
    super(message);
    this.name = "HotplateError";
    this.code = code;
    this.path = path;
  }

  /** @param {string} path @param {string} problem */
  static invalid(path, problem) {
    return new HotplateError("invalid_data", path ? `${path}: ${problem}` : problem, { path: path || undefined });
  }
}

export class Secret {
  #text;

  /** @param {string} text */
  constructor(text) {
    this.#text = text;
  }

  expose() {
    return this.#text;
  }

  toString() {
    return "[redacted]";
  }

  toJSON() {
    throw new TypeError("a Secret cannot be sent as JSON");
  }
}
