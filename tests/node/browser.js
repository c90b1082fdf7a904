// The real browser that CHROMIUM names, and a repository with an agent for it to work on.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import path from "node:path";

import { chromium } from "playwright-core";

import { artifacts } from "./harness.js";

export async function launchBrowser(sandbox) {
  const args = ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args, env: sandbox.env });
  sandbox.defer(() => browser.close());
  return browser;
}

/** For a person to look at. Nothing compares them. */
export async function screenshot(page, name) {
  await page.screenshot({ path: path.join(artifacts, "../screenshots", `${name}.png`), caret: "initial" });
}

/** Waits until `place` shows `text`. */
export function shows(place, text) {
  return place.getByText(text).first().waitFor();
}

/** Whether its top and its bottom can both be seen, with no scrolling. */
export function isInView(locator) {
  return locator.evaluate((element) => {
    const { left, top, bottom } = element.getClientRects()[0];
    return [top + 3, bottom - 3].every((y) => element.contains(document.elementFromPoint(left + 8, y)));
  });
}

export const GREETING = 'export function greet(name) {\n  return "Hello, " + name;\n}\n';
export const MENDED = 'export function greet(name) {\n  return `Hello, ${name?.trim() || "stranger"}!`;\n}\n';

export function makeRepository(sandbox) {
  sandbox.write("work/greet.js", GREETING);
  sandbox.write("work/.gitignore", "agent.log\n");
  const script = "git init -q && git add . && git -c user.name=Test -c user.email=test@example.invalid commit -qm first";
  execFileSync("sh", ["-c", script], { cwd: sandbox.path("work"), env: sandbox.env });
}

/** The scripted agent as the default runner. Unless a prompt has a script, it asks to mend greet.js. */
export function agentSettings() {
  const edit = { toolCallId: "e", kind: "edit", content: [{ type: "diff", path: "greet.js", oldText: GREETING, newText: MENDED }] };
  const steps = [
    ["say", "`greet` prints **Hello, undefined** when it gets no name. I will:\n\n1. trim the name\n2. fall back to *stranger*"],
    ["update", { sessionUpdate: "usage_update", used: 1840, cost: { amount: 0.0123 } }],
    ["ask", edit],
    ["await verdict"],
    ["write", "greet.js", MENDED],
    ["write", "greet.test.js", 'import { greet } from "./greet.js";\n\nconsole.assert(greet() === "Hello, stranger!");\n'],
  ];
  const command = [path.join(artifacts, "scripted-agent"), `--usually=${JSON.stringify(steps)}`];
  return `plugins.tasks.default_runner = "scripted"\nplugins.acp.agents.scripted.command = ${JSON.stringify(command)}\n`;
}

/** A script plugin. `Ship` starts a job, which lasts until there is a file with the name of its target. */
export const shipper = (version) => `import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { HotplateError, command, job } from "hotplate";
export const version = "${version}";
command("Ship", ({ target }, { job }) => job("shipping", target).start());
job("shipping", {}, async (_, { caller, key, progress, signal }) => {
  await progress(\`\${"\\n".repeat(100)}<b>packing</b> \${key}\`);
  while (!existsSync(\`\${caller.directory}/\${key}\`)) await sleep(20, null, { signal });
  await progress({ sent: 3 });
  if (key === "broken") throw new HotplateError("conflict", "the server refused");
  return { shipped: key };
});
`;

/** Wide and light, and narrow and dark. Nothing may stick out of a narrow screen. */
export async function pictures(page, name) {
  await screenshot(page, name);
  await page.emulateMedia({ colorScheme: "dark" });
  await page.setViewportSize({ width: 390, height: 760 });
  await screenshot(page, `${name}-narrow`);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
  await page.setViewportSize({ width: 1200, height: 720 });
  await page.emulateMedia({ colorScheme: "light" });
}
