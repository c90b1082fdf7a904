import type { JSONSchema } from "json-schema-to-typescript";

import type { Client } from "../client.js";
import { toJson } from "../json.js";

type Schema = Record<string, unknown>;

interface Description {
  commands: { name: string; description: string; input: unknown; output: unknown; internal: boolean }[];
  events: { name: string; description: string; payload: unknown }[];
}

/** Keywords whose keys are names, and not keywords in turn. */
const MAPS = ["properties", "patternProperties"];
/** Keywords that hold data and not schemas. */
const DATA = ["const", "enum", "required"];
const DROPPED = ["$schema", "$defs", "$id", "title", "default", "examples", "tsType"];

/** Each command's and event's schema is a document of its own. This joins them, with one copy of what they share. */
class Definitions {
  readonly all: Record<string, unknown> = {};
  /** The name that each distinct definition has been given. */
  readonly #names = new Map<string, string>();

  add(root: unknown, name: string): unknown {
    const own = ((root as Schema | null)?.$defs ?? {}) as Schema;
    const reach = (reference: string): [string, unknown] => {
      const key = decodeURIComponent(reference.replace("#/$defs/", ""));
      return reference === "#" ? [name, root] : [key, own[key]];
    };
    // Two are the same only if all that they lead to is.
    const fingerprint = (reference: string, seen = new Set<string>()): string => {
      if (seen.has(reference)) return "";
      const json = JSON.stringify(reach(reference));
      seen.add(reference);
      return json + [...json.matchAll(/"\$ref":"([^"]*)"/g)].map(([, next = ""]) => fingerprint(next, seen)).join("");
    };
    const link = (reference: string): string => {
      const [key, [wanted, schema]] = [fingerprint(reference), reach(reference)];
      let given = this.#names.get(key);
      if (given === undefined) {
        const base = wanted.replace(/\W/g, "_");
        given = base;
        for (let count = 2; given in this.all || given === "Api"; count++) given = `${base}${count}`;
        this.#names.set(key, given);
        this.all[given] = {};
        this.all[given] = rewrite(schema ?? true, link);
      }
      return `#/definitions/${given}`;
    };
    return rewrite(root ?? true, link);
  }
}

/** Into the draft that the generator reads. Every reference stays in the document, so that nothing is fetched. */
function rewrite(schema: unknown, link: (reference: string) => string): unknown {
  if (Array.isArray(schema)) return schema.map((item) => rewrite(item, link));
  if (typeof schema !== "object" || schema === null) return schema;
  const result: Schema = {};
  for (const [key, value] of Object.entries(schema as Schema).filter(([key]) => !DROPPED.includes(key))) {
    if (key === "$ref") result.$ref = link(String(value));
    else if (key === "prefixItems") result.items = rewrite(value, link);
    else if (key === "items" && "prefixItems" in schema) result.additionalItems = rewrite(value, link);
    else if (MAPS.includes(key))
      result[key] = Object.fromEntries(
        Object.entries(value as Schema).map(([name, field]) => [name, rewrite(field, link)]),
      );
    else result[key] = DATA.includes(key) ? value : rewrite(value, link);
  }
  // A sibling would make the generator copy the definition under a new name.
  if ("$ref" in result) return { $ref: result.$ref };
  return Object.keys(result).every((key) => key === "description") ? { ...result, tsType: "unknown" } : result;
}

function objectOf(properties: [string, unknown][], description?: string): Schema {
  return {
    type: "object",
    description,
    properties: Object.fromEntries(properties),
    required: properties.map(([name]) => name),
  };
}

/** The source of a module that exports `Api`: the commands and events of `client`'s host, as they are now. */
export async function generateTypes(client: Client): Promise<string> {
  // The generator cannot take a bigint, which a schema's bound may be.
  const { commands, events } = JSON.parse(toJson(await client.call("Describe"))) as Description;
  const definitions = new Definitions();
  const sorted = <T extends { name: string }>(list: T[]): T[] => list.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const callable = sorted(commands.filter(({ internal }) => !internal)).map(
    ({ name, description, input, output }): [string, unknown] => {
      const sides = Object.entries({ input, output }).map(([side, schema]): [string, unknown] => [
        side,
        definitions.add(schema, `${name}_${side}`),
      ]);
      return [name, objectOf(sides, description || undefined)];
    },
  );
  const payloads = sorted(events).map(({ name, payload }): [string, unknown] => [
    name,
    definitions.add(payload, `${name}_payload`),
  ]);
  const api = {
    ...objectOf([
      ["commands", objectOf(callable)],
      ["events", objectOf(payloads)],
    ]),
    definitions: definitions.all,
  };
  // Only now, because it is large.
  const { compile } = await import("json-schema-to-typescript");
  return compile(api as JSONSchema, "Api", {
    additionalProperties: false,
    bannerComment: "// Generated by hotplate-types from a live host. Generate it again when the host's plugins change.",
    $refOptions: { resolve: { external: false } },
  });
}
