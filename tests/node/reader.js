// Someone who follows a page of the manual: types its commands in a terminal, and compares what comes back.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { stripVTControlCharacters } from "node:util";

// Only reached by a test that is failing.
const PATIENCE_MS = 120_000;
const RELOAD_PATIENCE_MS = 15_000;

/** The shell's prompt has the last command's exit code. */
const PROMPT = /<<(\d+)>>$/;
/** A page shows a task's id as `…3f9a2c1e`, and types it as `3f9a2c1e`. */
const SHOWN_ID = /…([0-9a-f]{8})\b/g;
/** A question on a page, and what is typed after it. */
const ANSWERED = /^((?:Allow|Approve|Run) it\? \[.*\] )(.+)$/gm;

/** The widths of a table's columns depend on its paths and ids. */
const squeezed = (text) => text.replace(/[ \t]+/g, " ").replace(/ ?\n\s*/g, "\n").trim();
const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** Matches what a page shows, in which `…` is any text, and a line of only that is any lines. It captures the ids. */
function patternOf(shown) {
  const ofLine = (line) => (line === "…" ? "(?:.*\n)*" : `${escaped(line).replace(SHOWN_ID, "[0-9a-f-]*([0-9a-f]{8})").replaceAll("…", ".*")}\n`);
  return new RegExp(`^${squeezed(shown).split("\n").map(ofLine).join("")}$`);
}

export class Reader {
  #screen = "";
  /** The real task behind each id on the page. */
  #ids = new Map();
  #hasJustSaved = false;
  #terminal;
  #directory;
  #env;

  constructor(directory, env) {
    [this.#directory, this.#env] = [directory, env];
    const shell = "stty -echo; PS1='<<$?>>' exec bash --norc --noediting -i";
    this.#terminal = spawn("script", ["--quiet", "--command", shell, "/dev/null"], { cwd: directory, env, stdio: ["pipe", "pipe", "inherit"] });
    this.#terminal.stdout.setEncoding("utf8").on("data", (text) => (this.#screen += text));
  }

  /** The plugin directory is not made here: the page relies on the host for that. */
  save(file, text) {
    const target = path.resolve(this.#directory, file.replace(/^~/, this.#env.HOME));
    if (!file.startsWith("~/.local/")) fs.mkdirSync(path.dirname(target), { recursive: true });
    fs.writeFileSync(target, text);
    this.#hasJustSaved = true;
  }

  /** Only a command that is shown with an error, or whose exit code the page goes on to show, may fail. */
  async follow({ line, shown }, next) {
    const typed = line.replace(/\b[0-9a-f]{8}\b/g, (id) => this.#ids.get(id) ?? id);
    // A person takes longer to type a call than a saved plugin takes to load.
    const deadline = this.#hasJustSaved && /^hotplate (call|greet|team) /.test(line) ? Date.now() + RELOAD_PATIENCE_MS : 0;
    this.#hasJustSaved = false;
    let output, code, match;
    do {
      ({ output, code } = await this.#type(typed, shown));
      match = patternOf(shown).exec(`${squeezed(output)}\n`);
    } while (!match && Date.now() < deadline);
    assert.ok(match, `$ ${line}\nThe page shows:\n${shown}\nIt printed:\n${output}`);
    [...shown.matchAll(SHOWN_ID)].forEach(([, id], index) => {
      if (!this.#ids.has(id)) this.#ids.set(id, match[index + 1]);
      assert.equal(match[index + 1], this.#ids.get(id), `$ ${line}\nThe page shows two tasks as ${id}`);
    });
    if (next?.line !== "echo $?") assert.equal(code !== 0, /hotplate: (error|task \S+ failed):/.test(shown), `$ ${line}\nexited with ${code}`);
  }

  async #type(line, shown) {
    await this.#until(() => PROMPT.test(this.#screen));
    this.#screen = "";
    this.#terminal.stdin.write(`${line}\n`);
    for (const [, question, answer] of shown.matchAll(ANSWERED)) {
      await this.#until(() => this.#screen.endsWith(question) || PROMPT.test(this.#screen));
      if (PROMPT.test(this.#screen)) break;
      this.#screen += `${answer}\n`;
      this.#terminal.stdin.write(`${answer}\n`);
    }
    await this.#until(() => PROMPT.test(this.#screen));
    // A progress bar is overwritten by what follows its carriage return.
    const plain = stripVTControlCharacters(this.#screen.replace(PROMPT, "")).replace(/\r+\n/g, "\n").replace(/[^\n]*\r/g, "");
    const output = plain.replaceAll(this.#env.HOME, "/home/me").replaceAll(this.#env.XDG_RUNTIME_DIR, "/run/user/1000");
    return { output, code: Number(PROMPT.exec(this.#screen)[1]) };
  }

  async #until(isSo) {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    while (!isSo()) await once(this.#terminal.stdout, "data", { signal }).catch(() => assert.fail(`gave up waiting, at:\n${this.#screen}`));
  }
}
