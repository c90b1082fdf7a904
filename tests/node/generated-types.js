// Random types of both script SDKs. Each has its `type` in that language, `data` that a caller may give for it, and a
// `value` that a handler may return for it: what people write, which is not always what its schema says.

/** A seeded generator of numbers below `count`. */
export function seeded(seed) {
  return (count) => (seed = (seed * 48271) % 2147483647) % count;
}

const PICTURE = { base64: "/w==", mimeType: "image/png" };

const PYTHON_LEAVES = [
  ["int", 3, "3"],
  ["float", 1.5, "2"],
  ["str", "3", "'x'"],
  ["bool", true, "False"],
  ["datetime", "2030-01-02T03:04:05Z", "datetime.now()"],
  ["date", "2030-01-02", "datetime.now()"],
  ["UUID", "00000000-0000-0000-0000-000000000001", "UUID(int=1)"],
  ["Decimal", "1.10", "Decimal('1.10')"],
  ["Size", "s", "Size.SMALL"],
  ["Literal['a', 1]", "a", "1"],
  ["bytes", "aGk=", "b'hi'"],
  ["Any", [1], "{1: None}"],
  ["Tree", { below: [{ below: [] }] }, "Tree([Tree([])])"],
  ["Model", { at: "2030-01-02T03:04:05Z", next: null }, "Model(at=datetime.now())"],
  ["Media", PICTURE, "Media(b'\\xff', 'image/png')"],
  ["Album", { cover: PICTURE }, "Album(cover=Media(b'\\xff', 'image/png'))"],
  ["int", 1, "'not a number'"],
  ["str", "[1]", "None"],
];

const ZOD_LEAVES = [
  ["z.int().positive()", 3, "-1"],
  ["z.number()", 1.5, "2n ** 60n"],
  ["z.string().max(3)", "3", "'too long'"],
  ["z.boolean()", true, "undefined"],
  ["z.iso.datetime()", "2030-01-02T03:04:05Z", "new Date()"],
  ["z.email()", "ada@example.org", "''"],
  ["z.enum(['s', 'l'])", "s", "'xl'"],
  ["z.literal(1)", 1, "1"],
  ["z.unknown()", [1], "new Set([1])"],
  ["z.string().default('d')", "null", "undefined"],
  ["z.intersection(z.object({ a: z.int() }), z.object({ b: z.int() }))", { a: 1, b: 2 }, "({ a: 1, b: 2 })"],
  ["z.discriminatedUnion('is', [z.object({ is: z.literal('a') }), z.object({ is: z.literal('b'), n: z.int() })])", { is: "b", n: 1 }, "({ is: 'a' })"],
  ["Tree", { below: [{ below: [] }] }, "({ below: [{ below: [], more: 1 }] })"],
];

const of = (type, data, value) => ({ type, data, value });

/** `declare` takes a class's lines, and returns its name. */
const PYTHON_BRANCHES = [
  (a) => of(`list[${a.type}]`, [a.data], `[${a.value}]`),
  (a, b) => of(`tuple[${a.type}, ${b.type}]`, [a.data, b.data], `(${a.value}, ${b.value})`),
  (a) => of(`Optional[${a.type}]`, a.data, a.value),
  (a) => of(`dict[Size, ${a.type}]`, { s: a.data }, `{Size.SMALL: ${a.value}}`),
  (a) => of(`dict[date, ${a.type}]`, { "2030-01-02": a.data }, `{date.today(): ${a.value}}`),
  (a, b, declare) => {
    const name = declare((name) => `@dataclass\nclass ${name}:\n    a: ${a.type}\n    b: Optional[${b.type}] = None`);
    return of(name, { a: a.data }, `${name}(${a.value}, ${b.value})`);
  },
  (a, b, declare) => {
    const name = declare((name) => `class ${name}(TypedDict):\n    a: ${a.type}\n    constructor: ${b.type}`);
    return of(name, { a: a.data, constructor: b.data }, `{'a': ${a.value}, 'extra': 1}`);
  },
];

const ZOD_BRANCHES = [
  (a) => of(`z.array(${a.type})`, [a.data], `[${a.value}]`),
  (a, b) => of(`z.tuple([${a.type}, ${b.type}])`, [a.data, b.data], `[${a.value}, ${b.value}]`),
  (a) => of(`${a.type}.nullable()`, a.data, a.value),
  (a) => of(`z.record(z.string(), ${a.type})`, { k: a.data }, `new Map([['k', ${a.value}]])`),
  (a, b) => of(`z.object({ a: ${a.type}, b: ${b.type}.optional() })`, { a: a.data }, `({ a: ${a.value}, extra: 1 })`),
  (a) => of(`z.strictObject({ a: ${a.type}, b: z.int().default(1) })`, { a: a.data }, `({ a: ${a.value} })`),
];

function generate(below, leaves, branches, count) {
  const classes = [];
  const declare = (lines) => `Class${classes.push(lines(`Class${classes.length + 1}`))}`;
  const any = (depth) =>
    depth === 0 || below(4) === 0 ? of(...leaves[below(leaves.length)]) : branches[below(branches.length)](any(depth - 1), any(depth - 1), declare);
  return { classes, cases: [...leaves.map((leaf) => of(...leaf)), ...Array.from({ length: count }, () => any(3))] };
}

/** A plugin whose command `PyN` takes the field `given` of the Nth type, and returns a value for it. */
export function pythonPlugin(below, count) {
  const { classes, cases } = generate(below, PYTHON_LEAVES, PYTHON_BRANCHES, count);
  const commands = cases.map(({ type, value }, at) => `@command\ndef py${at}(given: ${type}) -> ${type}:\n    return ${value}`);
  const start = `import enum
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal, Optional, TypedDict
from uuid import UUID
from pydantic import BaseModel
from hotplate import Media, command
class Size(enum.Enum):
    SMALL = 's'
@dataclass
class Tree:
    below: 'list[Tree]'
class Album(BaseModel):
    cover: Media
class Model(BaseModel):
    at: datetime
    next: 'Model | None' = None`;
  return { source: [start, ...classes, ...commands].join("\n"), cases: cases.map((one, at) => ({ ...one, name: `Py${at}` })) };
}

/** The same with zod, as `JsN`. */
export function zodPlugin(below, count) {
  const { cases } = generate(below, ZOD_LEAVES, ZOD_BRANCHES, count);
  const commands = cases.map(({ type, value }, at) => `command("Js${at}", { input: z.object({ given: ${type} }), output: ${type} }, () => ${value});`);
  const start = `import { command } from "hotplate";
import { z } from "${import.meta.resolve("zod")}";
const Tree = z.object({ get below() { return z.array(Tree); } });`;
  return { source: [start, ...commands].join("\n"), cases: cases.map((one, at) => ({ ...one, name: `Js${at}` })) };
}
