// The languages that are highlighted. Each adds to the page's size, so these are the common ones.

import bash from "refractor/bash";
import c from "refractor/c";
import { refractor } from "refractor/core";
import cpp from "refractor/cpp";
import csharp from "refractor/csharp";
import css from "refractor/css";
import diff from "refractor/diff";
import docker from "refractor/docker";
import go from "refractor/go";
import java from "refractor/java";
import json from "refractor/json";
import kotlin from "refractor/kotlin";
import makefile from "refractor/makefile";
import markdown from "refractor/markdown";
import php from "refractor/php";
import python from "refractor/python";
import ruby from "refractor/ruby";
import rust from "refractor/rust";
import sql from "refractor/sql";
import swift from "refractor/swift";
import toml from "refractor/toml";
import tsx from "refractor/tsx";
import yaml from "refractor/yaml";

/** In characters. Highlighting holds up the page, and a grammar may take quadratic time over one line. */
const [LONGEST_TEXT, LONGEST_LINE] = [100_000, 2000];

// `tsx` brings HTML, JavaScript and TypeScript with it.
[bash, c, cpp, csharp, css, diff, docker, go, java, json, kotlin, makefile].forEach(refractor.register);
[markdown, php, python, ruby, rust, sql, swift, toml, tsx, yaml].forEach(refractor.register);
refractor.alias({
  bash: ["zsh"],
  c: ["h"],
  cpp: ["cc", "cxx", "hpp"],
  diff: ["patch"],
  javascript: ["cjs", "mjs"],
  json: ["jsonc", "jsonl"],
  python: ["pyi"],
  rust: ["rs"],
  typescript: ["cts", "mts"],
});
const known = new Set(refractor.listLanguages());

/** A file's extension, or its name if it has none, as in `Makefile`. */
export function languageOf(path: string): string {
  return /[^./]*$/.exec(path.slice(-20))?.[0] ?? "";
}

type Tree = ReturnType<typeof refractor.highlight>;

/** Text in an unknown language, and text that is too long, stays plain. */
export function highlight(text: string, language = ""): Tree {
  const name = language.toLowerCase();
  return known.has(name) && isQuick(text)
    ? refractor.highlight(text, name)
    : { type: "root", children: [{ type: "text", value: text }] };
}

export function isQuick(text: string): boolean {
  return text.length <= LONGEST_TEXT && text.split("\n").every((line) => line.length <= LONGEST_LINE);
}
