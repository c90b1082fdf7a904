// From a command's JSON Schema to fields that a person can fill in, and from their text back to data.

import { fromJson, toJson } from "hotplate-client";

import { messageOf } from "./types.js";

interface Schema {
  $ref?: string;
  $defs?: Record<string, Schema>;
  type?: string | string[];
  description?: string;
  default?: unknown;
  const?: unknown;
  enum?: unknown[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  properties?: Record<string, Schema>;
  required?: string[];
}

export interface Field {
  /** Absent where the field is the whole of the data. */
  key?: string;
  /** `any` has no type, as in a script without a schema: it is JSON if that keeps its numbers as typed, or else text. */
  kind: "text" | "number" | "choice" | "json" | "any";
  /** For a choice: each value by its label. */
  choices: Map<string, unknown>;
  description: string;
  isRequired: boolean;
}

/** References may form a cycle. */
const MOST_HOPS = 16;

/** Follows references, and drops the alternative of null. */
function plain(schema: Schema, root: Schema, hops = MOST_HOPS): Schema {
  const alternatives = (schema.anyOf ?? schema.oneOf)?.filter((alternative) => alternative.type !== "null");
  const target = schema.$ref ? root.$defs?.[schema.$ref.replace("#/$defs/", "")] : undefined;
  const inner = target ?? (alternatives?.length === 1 ? alternatives[0] : undefined);
  if (inner && hops > 0) {
    const resolved = plain(inner, root, hops - 1);
    return { ...resolved, description: schema.description ?? resolved.description };
  }
  const types = [schema.type ?? []].flat().filter((type) => type !== "null");
  const listed = alternatives?.map((alternative) => ("const" in alternative ? [alternative.const] : alternative.enum));
  const values = listed?.every(Boolean) ? listed.flat() : schema.enum?.filter((value) => value !== null);
  return { ...schema, type: types.length === 1 ? types[0] : undefined, enum: values };
}

function fieldOf(schema: Schema, key: string | undefined, isRequired: boolean): Field {
  const values = schema.type === "boolean" ? [true, false] : (schema.enum ?? []);
  const choices = new Map(values.map((value) => [typeof value === "string" ? value : toJson(value), value]));
  const isNumber = schema.type === "integer" || schema.type === "number";
  const isTyped = key === undefined || schema.type !== undefined || schema.anyOf || schema.oneOf;
  const written = schema.type === "string" ? "text" : isTyped ? "json" : "any";
  const kind = choices.size > 0 ? "choice" : isNumber ? "number" : written;
  return { key, kind, choices, description: schema.description ?? "", isRequired };
}

export function fieldsOf(input: unknown): Field[] {
  const root = (input ?? {}) as Schema;
  const whole = plain(root, root);
  if (root.type === "null") return [];
  // An object with alternatives, or with keys of the caller's choosing, has no fixed fields.
  if (whole.type !== "object" || whole.oneOf || whole.anyOf || (!whole.properties && "additionalProperties" in whole))
    return [fieldOf({ ...whole, description: "" }, undefined, false)];
  return Object.entries(whole.properties ?? {})
    .map(([key, schema]) => fieldOf(plain(schema, root), key, whole.required?.includes(key) ?? false))
    .sort((a, b) => Number(b.isRequired) - Number(a.isRequired));
}

/** Whether each number in some JSON would be written back as it was typed, unlike the version `1.10`. */
function readsBack(json: string): boolean {
  const numbers = json.replace(/"(?:\\.|[^"\\])*"/g, "").match(/-?\d[\d.eE+-]*/g) ?? [];
  return numbers.every((literal) => {
    const number = fromJson(literal) as number | bigint;
    const fits = !/^-?\d+$/.test(literal) || (number >= -(2n ** 63n) && number < 2n ** 64n);
    return fits && String(number) === literal;
  });
}

function numberOf(key: string, text: string): unknown {
  if (!Number.isFinite(Number(text))) throw new Error(`${key}: expected a number`);
  const isWhole = /^\s*([+-]?\d+|0[box][\da-f]+)\s*$/i.test(text);
  return isWhole ? fromJson(String(BigInt(text))) : Number(text);
}

/** `undefined` leaves the field out. Throws an error that names it. */
export function valueOf({ key = "data", kind, choices, isRequired }: Field, text: string): unknown {
  if (kind === "text") return text === "" && !isRequired ? undefined : text;
  if (text.trim() === "" && isRequired) throw new Error(`${key}: this field is required`);
  if (text.trim() === "") return undefined;
  if (kind === "choice") return choices.get(text);
  if (kind === "number") return numberOf(key, text);
  try {
    const value = fromJson(text);
    return kind === "any" && !readsBack(text) ? text : value;
  } catch (error) {
    if (kind === "any" && !/^\s*[[{]/.test(text)) return text;
    throw new Error(`${key}: ${messageOf(error)}`);
  }
}

export function dataOf(fields: Field[], textOf: (field: Field) => string): unknown {
  const entries = fields.map((field) => [field.key, valueOf(field, textOf(field))] as const);
  const whole = entries.find(([key]) => key === undefined);
  return whole ? (whole[1] ?? null) : Object.fromEntries(entries);
}
