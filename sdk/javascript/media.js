// Pictures, sound and files.

const SCHEMA = {
  type: "object",
  properties: { base64: { type: "string", contentEncoding: "base64" }, mimeType: { type: "string" }, name: { type: "string" } },
  required: ["base64", "mimeType"],
};
const BASE64 = /^[\sA-Za-z0-9+/=]*$/;

export class Media {
  /** @param {Uint8Array | ArrayBuffer} bytes @param {string} mimeType @param {string} [name] */
  constructor(bytes, mimeType, name) {
    if (!(bytes instanceof Uint8Array || bytes instanceof ArrayBuffer) || typeof mimeType !== "string")
      throw new TypeError('write it as in new Media(await readFile(path), "image/png")');
    this.bytes = new Uint8Array(bytes);
    this.mimeType = mimeType;
    this.name = name;
  }

  toJSON() {
    return { base64: Buffer.from(this.bytes).toString("base64"), mimeType: this.mimeType, name: this.name };
  }
}

/**
 * Tells zod what `z.instanceof(Media)` is in JSON Schema.
 * @param {{ zodSchema: { _zod?: { bag?: { Class?: unknown } } }, jsonSchema: object }} part
 */
export function describeMedia({ zodSchema, jsonSchema }) {
  if (zodSchema._zod?.bag?.Class === Media) Object.assign(jsonSchema, structuredClone(SCHEMA));
}

/** @param {unknown} schema */
export const mentionsMedia = (schema) => JSON.stringify(schema).includes(JSON.stringify(SCHEMA.properties));

/** `data`, with a Media for each object that has the fields of one and no others. @param {any} data @returns {unknown} */
export function withMedia(data) {
  if (typeof data !== "object" || data === null) return data;
  if (Array.isArray(data)) return data.map(withMedia);
  const { base64, mimeType, name, ...others } = data;
  if (typeof base64 === "string" && typeof mimeType === "string" && Object.keys(others).length === 0 && BASE64.test(base64))
    return new Media(Buffer.from(base64, "base64"), mimeType, typeof name === "string" ? name : undefined);
  return Object.fromEntries(Object.entries(data).map(([key, value]) => [key, withMedia(value)]));
}
