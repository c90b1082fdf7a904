// Follows each page of the manual from an empty home, with a real agent and a scripted model.
//
// The `$` lines of a `console` block are typed, and must print what is shown below them. A block after
// "Save this as `FILE`:" is saved. In the README and the guides, every other line of code must be in NOT_RUN.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { describe, test } from "node:test";

import { AGENT, AGENT_EXECUTABLE, FILE, offlineEnvironment, shell } from "./agent-setup.js";
import { processesIn } from "./processes.js";
import { Sandbox, executable, root } from "./harness.js";
import { anchorsOf, blocksOf, commandsOf, linksOf } from "./markdown.js";
import { Model } from "./model.js";
import { until } from "./network.js";
import { Reader } from "./reader.js";

const GUIDES = ["README.md", "docs/team.md", "docs/unattended.md", "docs/workflows.md", "docs/shipping.md"];
const PAGES = ["README.md", ...fs.readdirSync(`${root}/docs`).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : []))];

const NOT_RUN = {
  "cargo run -- run --runner shell 'echo hello'": "it builds; the suite `install` runs it",
  "tests/run": "it runs this test",
  "cargo install --locked --path host/cli": "a cold build; the suite `install` runs the README's other way to install",
  "npm install -g @opencode/cli": "it needs the registry; a pinned release of that agent is on PATH instead",
  'import { command } from "hotplate";': "the suite `scripts` loads and calls this listing",
  'command("Greet", ({ name }) => `Hello, ${name}!`);': "likewise",
  "hotplate console": "it builds with npm and runs until Ctrl-C; the suite `console` covers it",
};

const CART = "def total(prices):\n    return sum(prices[1:])\n";

/** A step in which the model repeats what its last tool returned, so that the page shows the tool's own answer. */
const repeating = (model) => ({
  get text() {
    return [model.requests.at(-1).messages.findLast(({ role }) => role === "tool").content];
  },
});

/** What the model does for each prompt in the manual. */
const SCRIPTS = {
  "Greet Ada": (model) => [{ tool: ["hotplate_Greet", { name: "Ada" }] }, repeating(model)],
  "Fix the total in cart.py": () => [
    { tool: ["write", { [FILE]: "cart.py", content: CART.replace("[1:]", "") }] },
    { text: ["The total now includes the first item."] },
  ],
  "Describe cart.py": () => [{ tool: ["write", { [FILE]: "cart.py", content: `"""A cart's total."""\n${CART}` }] }, { text: ["Done."] }],
  "Only explain the bug": () => [{ text: ["prices[1:] skips the first item."] }],
  "Start the web server": () => [shell("sleep 600")],
  "How long is cart.py?": () => [shell("wc -l cart.py"), { text: ["It has two lines."] }],
  "/review": () => [{ text: ["total() skips the first price."] }],
};

const read = (page) => fs.readFileSync(path.resolve(root, page), "utf8");
const isFollowed = (block) => block.file || (block.language === "console" && !commandsOf(block).every(({ line }) => line in NOT_RUN));
const codeLines = ({ text }) => text.trim().split(/\n+/).map((line) => line.replace(/\s+#.*/, ""));

/** The agent as it is once its user has logged in. */
function agentEnvironment(model) {
  const [env, variable] = [offlineEnvironment(), `${AGENT.toUpperCase()}_CONFIG_CONTENT`];
  const m1 = { tool_call: true, limit: { context: 100_000, output: 10_000 }, cost: { input: 3, output: 15 } };
  const provider = { scripted: { npm: "@ai-sdk/openai-compatible", options: { baseURL: model.url, apiKey: "none" }, models: { m1 } } };
  return { ...env, [variable]: JSON.stringify({ ...JSON.parse(env[variable]), provider, model: "scripted/m1" }) };
}

const portsIn = (blocks) => [...new Set(blocks.flatMap(({ text }) => text.match(/(?<=127\.0\.0\.1:)\d+/g) ?? []))];

/** Asks the kernel, since connecting could reach someone else's server, and binding could get in the way of the page's. */
function isListening(port) {
  const hex = Number(port).toString(16).toUpperCase().padStart(4, "0");
  const tables = ["/proc/net/tcp", "/proc/net/tcp6"].filter(fs.existsSync).map((table) => fs.readFileSync(table, "utf8"));
  return new RegExp(`:${hex} 0+:0000 0A `).test(tables.join(""));
}

/** A terminal in `~/shop`, a small git repository. Whatever is started there ends with the test. */
function openTerminal(sandbox, model) {
  for (const directory of ["bin", "run"]) fs.mkdirSync(sandbox.path(directory), { mode: 0o700 });
  fs.symlinkSync(executable, sandbox.path("bin/hotplate"));
  fs.symlinkSync(AGENT_EXECUTABLE, sandbox.path("bin", AGENT));
  const [cwd, PATH] = [sandbox.path("home/shop"), `${sandbox.path("bin")}:/usr/local/bin:/usr/bin:/bin:/usr/sbin`];
  const env = { ...agentEnvironment(model), HOME: sandbox.path("home"), XDG_RUNTIME_DIR: sandbox.path("run"), PATH, LANG: "C.UTF-8", TERM: "dumb" };
  sandbox.write("home/shop/cart.py", CART);
  execFileSync("sh", ["-ec", "git config --global user.name test; git config --global user.email test@localhost; git init -q; git add .; git commit -qm cart"], { cwd, env });
  sandbox.defer(() =>
    until(() => {
      const left = processesIn(sandbox);
      for (const pid of left) {
        try {
          process.kill(Number(pid), "SIGKILL");
        } catch (error) {
          if (error.code !== "ESRCH") throw error;
        }
      }
      return left.length === 0;
    }),
  );
  return new Reader(cwd, env);
}

describe("a reader can follow", { concurrency: 2 }, () => {
  for (const page of PAGES) {
    const blocks = blocksOf(read(page)).filter(isFollowed);
    if (blocks.length === 0) continue;
    test(page, async (t) => {
      assert.deepEqual(portsIn(blocks).filter(isListening), [], "the page needs ports that are in use");
      const [sandbox, model] = [new Sandbox(t, []), await Model.start()];
      sandbox.defer(() => model.close());
      const reader = openTerminal(sandbox, model);
      for (const block of blocks) {
        if (block.file) reader.save(block.file, block.text);
        const commands = block.file ? [] : commandsOf(block);
        for (const [index, command] of commands.entries()) {
          for (const [prompt, steps] of Object.entries(SCRIPTS)) if (command.line.includes(prompt)) model.script(...steps(model));
          await reader.follow(command, commands[index + 1]);
          if (command.line.endsWith("&")) await until(() => portsIn(blocks).some(isListening));
        }
      }
    });
  }
});

test("the README and the guides have no code that is neither followed nor accounted for", () => {
  for (const page of GUIDES) assert.ok(blocksOf(read(page)).some(isFollowed), `${page} has nothing to follow`);
  const others = GUIDES.flatMap((page) => blocksOf(read(page))).filter((block) => !isFollowed(block));
  assert.deepEqual(others.flatMap(codeLines), Object.keys(NOT_RUN));
});

test("every link leads to a file and a heading, and the README to every page", () => {
  const isSound = (page, link) => {
    const [name, anchor] = link.split("#");
    const target = path.resolve(root, name ? path.join(path.dirname(page), name) : page);
    return fs.existsSync(target) && (!anchor || anchorsOf(read(target)).includes(anchor));
  };
  const broken = (page) => linksOf(read(page)).flatMap((link) => (isSound(page, link) ? [] : `${page}: ${link}`));
  assert.deepEqual([...PAGES, "sdk/typescript/README.md", "tests/README.md"].flatMap(broken), []);
  assert.deepEqual(PAGES.filter((page) => !linksOf(read("README.md")).includes(page)), ["README.md"]);
});
