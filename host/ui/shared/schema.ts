// From a command's JSON Schema to fields that a person can fill in, and from what was filled in back to data.

import { fromJson, toJson } from "hotplate-client";

import { messageOf } from "./types.js";

interface Schema {
  $ref?: string;
  $defs?: Record<string, Schema>;
  type?: string | string[];
  title?: string;
  description?: string;
  format?: string;
  default?: unknown;
  const?: unknown;
  enum?: unknown[];
  anyOf?: Schema[];
  oneOf?: Schema[];
  allOf?: Schema[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  required?: string[];
  items?: Schema;
  prefixItems?: Schema[];
}

/** What is below a field is made when it is asked for, since a type may hold itself. */
type Shape =
  /** `any` has no type, as in a script without a schema: it is JSON if that keeps its numbers as typed, or else text. */
  | { kind: "text" | "number" | "any" }
  /** Each value by its label. */
  | { kind: "choice"; choices: Map<string, unknown> }
  | { kind: "object" | "tuple"; members: () => Map<string, Field> }
  | { kind: "list" | "map"; item: () => Field }
  | { kind: "union"; members: () => Map<string, Field> };

export type Field = Shape & {
  /** In words, such as "whole number". */
  type: string;
  description: string;
  isRequired: boolean;
  /** Null is a value of its own here, and not the same as leaving it out. */
  mayBeNull: boolean;
  /** As it would be typed. */
  usual?: string;
};

/**
 * What has been filled in. Text is as it was typed, and the rest is a list of its parts by their keys: a union's one part is
 * the alternative that was chosen. `undefined` has not been touched.
 */
export type Draft = string | Parts | null | undefined;
export type Parts = { key: string; draft?: Draft }[];

/** References may form a cycle. */
const MOST_HOPS = 16;
const TYPES: Record<string, string> = { string: "text", integer: "whole number", number: "number" };

/** A text has quotes if its ends could not be seen without them. */
const labelOf = (value: unknown): string => (typeof value === "string" && value && value === value.trim() ? value : toJson(value));

/** Each form that a value may have, with references followed. */
function alternativesOf(schema: Schema, root: Schema, hops = MOST_HOPS): Schema[] {
  const { $ref, anyOf, oneOf, allOf, ...own } = schema;
  const target = $ref === "#" ? root : $ref && root.$defs?.[$ref.replace("#/$defs/", "")];
  const inner = target ? [target] : (anyOf ?? oneOf ?? (allOf?.length === 1 ? allOf : undefined));
  if (!inner || hops === 0) return Array.isArray(own.type) ? own.type.map((type) => ({ ...own, type })) : [own];
  // Fields that stand beside alternatives belong to each.
  const joined = (one: Schema): Schema =>
    own.properties
      ? { ...one, properties: { ...own.properties, ...one.properties }, required: [own.required ?? [], one.required ?? []].flat() }
      : one;
  return inner.flatMap((one) => alternativesOf(one, root, hops - 1)).map(joined);
}

function valuesOf(schema: Schema): unknown[] | undefined {
  return "const" in schema ? [schema.const] : (schema.enum ?? (schema.type === "boolean" ? [true, false] : undefined));
}

/** What tells an alternative from the others: its tag, if it has one. */
function nameOf(schema: Schema, field: Field): string {
  const fields = Object.entries(schema.properties ?? {});
  const tags = fields.flatMap(([, one]) => (valuesOf(one)?.length === 1 ? (valuesOf(one) ?? []) : []));
  return tags.length > 0 ? labelOf(tags[0]) : (schema.title ?? (fields.length === 1 ? fields[0]?.[0] : undefined) ?? field.type);
}

function shapeOf(forms: Schema[], root: Schema): Shape & { type: string } {
  const below = (schema: Schema | boolean | undefined, isRequired = true): Field =>
    fieldOf(typeof schema === "object" ? schema : {}, root, isRequired);
  const [schema = {}] = forms;
  if (forms.length > 0 && forms.every(valuesOf)) {
    const values = forms.flatMap((form) => valuesOf(form) ?? []).filter((value) => value !== null);
    return { kind: "choice", type: "choice", choices: new Map(values.map((value) => [labelOf(value), value])) };
  }
  if (forms.length > 1) {
    const named = (form: Schema, at: number): [string, Field] => [`${at + 1}. ${nameOf(form, below(form))}`, below(form)];
    return { kind: "union", type: "one of several forms", members: () => new Map(forms.map(named)) };
  }
  const { type, format, properties, additionalProperties, required = [], items, prefixItems } = schema;
  if (prefixItems) {
    return { kind: "tuple", type: "list", members: () => new Map(prefixItems.map((one, at) => [`${at}`, below(one)])) };
  }
  if (type === "array") return { kind: "list", type: "list", item: () => below(items) };
  if (properties || (type === "object" && additionalProperties === false)) {
    const members = (): Map<string, Field> => {
      const all = Object.entries(properties ?? {}).map(([key, one]) => [key, below(one, required.includes(key))] as const);
      return new Map(all.sort(([, a], [, b]) => Number(b.isRequired) - Number(a.isRequired)));
    };
    return { kind: "object", type: "object", members };
  }
  if (type === "object") return { kind: "map", type: "names and values", item: () => below(additionalProperties) };
  if (type === "string") return { kind: "text", type: format ? `text (${format})` : "text" };
  return { kind: type ? "number" : "any", type: TYPES[String(type)] ?? "text or JSON" };
}

function fieldOf(schema: Schema, root: Schema, isRequired: boolean): Field {
  const all = alternativesOf(schema, root);
  const forms = all.filter(({ type }) => type !== "null");
  const usual = schema.default ?? (forms.length === 1 ? forms[0]?.default : undefined) ?? undefined;
  const takesNull = forms.length < all.length || forms.some((form) => valuesOf(form)?.includes(null));
  return {
    ...shapeOf(forms, root),
    description: schema.description ?? (forms.length === 1 ? forms[0]?.description : undefined) ?? "",
    isRequired,
    mayBeNull: takesNull && (isRequired || usual !== undefined),
    usual: usual === undefined || usual === "" ? undefined : labelOf(usual),
  };
}

/** A command's data as one field. `undefined` if it takes none. */
export function wholeOf(input: unknown): Field | undefined {
  const root = (typeof input === "object" && input ? input : {}) as Schema;
  const all = alternativesOf(root, root);
  if (all.every(({ type }) => type === "null")) return undefined;
  // Such as a task's command, which also takes a bare id.
  const [only, other] = all.filter(({ type }) => type === "object");
  const whole = only && !other ? only : root;
  const isBare = whole.type === "object" && !whole.properties && !whole.additionalProperties;
  const field = fieldOf(isBare ? { ...whole, properties: {} } : whole, root, true);
  return { ...field, description: "", isRequired: field.kind !== "any" };
}

/** What a form says under a field. */
export function hintOf({ kind, type, isRequired, usual, description }: Field): string {
  const facts = [isRequired ? "Required" : "Optional", kind !== "choice" && type].filter(Boolean).join(", ");
  const byDefault = usual !== undefined && `By default \`${usual.slice(0, 200)}\`.`;
  return [`${facts}.`, byDefault, description].filter(Boolean).join(" ");
}

export function partOf(draft: Draft, key: string): Draft {
  return Array.isArray(draft) ? draft.find((part) => part.key === key)?.draft : undefined;
}

/** The path by which the host's errors name a part. */
export function pathOf(above: string, field: Field, key: string | number): string {
  if (field.kind === "list" || field.kind === "tuple") return `${above}[${key}]`;
  return field.kind === "union" ? above : [above, key].filter((part) => part !== "").join(".");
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

function numberOf(text: string): unknown {
  if (!Number.isFinite(Number(text))) throw new Error("expected a number");
  const isWhole = /^\s*([+-]?\d+|0[box][\da-f]+)\s*$/i.test(text);
  return isWhole ? fromJson(String(BigInt(text))) : Number(text);
}

function anyOf(text: string): unknown {
  try {
    const value = fromJson(text);
    return readsBack(text) ? value : text;
  } catch (error) {
    if (/^\s*[[{]/.test(text)) throw error;
    return text;
  }
}

function refusal(path: string, problem: string): Error {
  return new Error(`${path || "data"}: ${problem}`);
}

function typedValueOf(field: Field, text: string, path: string): unknown {
  // A tag has one value, which nobody need choose.
  if (field.kind === "choice" && field.isRequired && field.choices.size === 1) return [...field.choices.values()][0];
  if (field.kind === "text" ? text === "" : text.trim() === "") {
    if (field.isRequired) throw refusal(path, "this field is required");
    return undefined;
  }
  try {
    if (field.kind === "choice" && !field.choices.has(text)) throw new Error("that is no longer one of its choices");
    if (field.kind === "choice") return field.choices.get(text);
    return field.kind === "number" ? numberOf(text) : field.kind === "any" ? anyOf(text) : text;
  } catch (error) {
    throw refusal(path, messageOf(error));
  }
}

/** `undefined` leaves the field out. Throws an error that names it. */
export function valueOf(field: Field, draft: Draft, path = ""): unknown {
  if (draft === null && field.mayBeNull) return null;
  if (!("members" in field || "item" in field)) return typedValueOf(field, typeof draft === "string" ? draft : "", path);
  // A reload may have changed the field's type under its draft.
  if (!Array.isArray(draft) && !field.isRequired) return undefined;
  const parts = Array.isArray(draft) ? draft : [];
  const within = (member: Field, key: string | number, part: Draft): unknown => valueOf(member, part, pathOf(path, field, key));
  if ("item" in field) {
    if (field.kind === "list") return parts.map((part, at) => within(field.item(), at, part.draft));
    const bad = parts.find(({ key }, at) => key === "" || parts.findIndex((other) => other.key === key) < at);
    if (bad) throw refusal(path, bad.key ? `\`${bad.key}\` is there twice` : "a value has no name");
    return Object.fromEntries(parts.map(({ key, draft }) => [key, within(field.item(), key, draft)]));
  }
  if (field.kind === "union") {
    const chosen = field.members().get(parts[0]?.key ?? "");
    return chosen ? within(chosen, "", parts[0]?.draft) : typedValueOf({ ...field, kind: "text" }, "", path);
  }
  const values = [...field.members()].map(([key, member]) => [key, within(member, key, partOf(draft, key))] as const);
  return field.kind === "tuple" ? values.map(([, value]) => value) : Object.fromEntries(values);
}

/** As much of the value as has been filled in rightly. */
export function valueSoFar(field: Field, draft: Draft): unknown {
  try {
    return valueOf(field, draft);
  } catch {
    if (field.kind === "list" && Array.isArray(draft)) return draft.map((part) => valueSoFar(field.item(), part.draft) ?? null);
    if (field.kind !== "object") return typeof draft === "string" ? draft : field.kind === "text" ? "" : undefined;
    return Object.fromEntries([...field.members()].map(([key, member]) => [key, valueSoFar(member, partOf(draft, key))]));
  }
}

export function dataOf(whole: Field | undefined, draft: Draft): unknown {
  return (whole && valueOf(whole, draft)) ?? {};
}
