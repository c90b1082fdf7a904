// JSON in which a value stays as it is, or is refused by the name of its field.

/** Only an integer of sixteen digits can be more than a number holds. */
const MANY_DIGITS = /\d{16}/;
/** What `JSON.stringify` makes of the values that it loses. A replacer is too slow to use on everything. */
const SUSPECT = /null|\{\}|\d{16}/;
/** Starts a string that stands for a number's digits, since Node 20 can neither read nor write those itself. */
const MARK = `number${Math.random().toString(36).slice(2)}:`;

/** @param {number} number @param {string} digits */
const isExactly = (number, digits) => String(number) === digits && BigInt(number) === BigInt(digits);

/** An integer that a number would change becomes a bigint. @param {string} json @returns {any} */
export function fromJson(json) {
  if (!MANY_DIGITS.test(json)) return JSON.parse(json);
  let inString = false;
  const marked = json.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    return inString || !/^-?\d{16,}$/.test(token) || isExactly(Number(token), token) ? token : `"${MARK}${token}"`;
  });
  return JSON.parse(marked, (_, value) => (typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value));
}

/** What a value is called, if JSON would lose it. @param {unknown} value */
function lossOf(value) {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : String(value);
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? "an invalid Date" : undefined;
  if (value instanceof Map) return [...value.keys()].some((key) => Object(key) === key) ? "a Map with objects as keys" : undefined;
  if (typeof value !== "object" || value === null || value instanceof Set || value instanceof Error || "toJSON" in value) return undefined;
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  return /^(Object|.*Array|Number|String|Boolean|Module)$/.test(kind) || Object.keys(value).length > 0 ? undefined : `a value of the type ${kind}`;
}

/** @param {unknown} value */
function formOf(value) {
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (value instanceof Error) return { ...value, name: value.name, message: value.message };
  if (typeof value === "bigint") return MARK + value;
  if (typeof value !== "number" || !Number.isInteger(value) || Number.isSafeInteger(value)) return value;
  // Written in full, it would pass for an integer whose last digits are known.
  const isInteger = value >= -(2 ** 63) && value < 2 ** 64 && isExactly(value, String(value));
  return isInteger ? value : MARK + value.toExponential();
}

/** @param {unknown} whole */
function carefully(whole) {
  /** @type {Map<unknown, string>} */
  const paths = new Map();
  const json = JSON.stringify(whole, function (key, value) {
    const path = paths.has(this) ? paths.get(this) + (Array.isArray(this) ? `[${key}]` : `.${key}`) : "";
    const loss = lossOf(this[key]) ?? lossOf(value);
    if (loss) throw new TypeError(`${path && `${path.replace(/^\./, "")}: `}${loss} cannot be sent as JSON`);
    const form = formOf(value);
    if (typeof form === "object") paths.set(form, path);
    return form;
  });
  return json.replace(new RegExp(`"${MARK}([^"]*)"`, "g"), "$1");
}

/** `undefined` if it fails, as at a bigint, or may have lost something. @param {unknown} value */
function quickly(value) {
  try {
    const json = value === null ? undefined : JSON.stringify(value);
    return json && SUSPECT.test(json) ? undefined : (json ?? "null");
  } catch {
    return undefined;
  }
}

/** A Map becomes an object, a Set a list, an Error its name and message, and a bigint an integer. @param {unknown} value */
export function toJson(value) {
  const json = quickly(value) ?? carefully(value);
  // Half of a pair of surrogates, as `slice` can leave, is escaped by stringify and refused by JSON's readers.
  return json.includes("\\ud") ? json.replace(/\\\\|\\ud[89a-f]../g, (escape) => (escape === "\\\\" ? escape : "\ufffd")) : json;
}
