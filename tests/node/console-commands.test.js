// The console's forms for commands, and what it makes of their results, in a real browser.

import assert from "node:assert/strict";
import test from "node:test";

import { pictures, screenshot, shows } from "./browser.js";
import { onThisNode, openConsole } from "./console.js";
import { Sandbox } from "./harness.js";

const ORDER = `from __future__ import annotations
import base64
from dataclasses import dataclass, field
from typing import Literal
from hotplate import Media, command

@dataclass
class Line:
    sku: str
    count: int = 1
    parts: list[Line] = field(default_factory=list)

@dataclass
class Address:
    city: str
    speed: Literal["slow", "fast"] = "slow"

@command
def order(name: str, floor: int | None, lines: list[Line], to: Address | None = None, labels: dict[str, float] | None = None, code: int | str = 0, glue: Literal[", ", "a  b"] = "a  b"):
    """Places an order."""
    return {"name": name, "floor": floor, "lines": lines, "to": to, "labels": labels, "code": code, "glue": glue}

@command
def show(kind: str):
    dot = base64.b64decode("R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==")
    rows = [{"id": number, "note": "<b>bold</b>"} for number in range(600)]
    return {"text": "two\\nlines", "rows": rows, "picture": Media(dot, "image/gif"), "page": Media(b"<script>", "text/html")}[kind]
`;

const SHIP = `import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { command, job } from "hotplate";
command("Ship", { timeoutMs: Infinity }, ({ target = "" }, { job }) =>
  job("shipping", target).run().catch((error) => (error.code === "conflict" ? job("shipping", target).follow() : Promise.reject(error))));
job("shipping", {}, async (_, { caller, key, progress, signal }) => {
  await progress("packing");
  while (!signal.aborted && !existsSync(\`\${caller.directory}/\${key}\`)) await sleep(20);
  return "tidied up";
});
`;

async function openForm(t, file, source, command) {
  const sandbox = new Sandbox(t, [], file.endsWith("js") ? onThisNode("ship") : "");
  sandbox.write(`plugins/${file}`, source);
  const visitor = await openConsole(sandbox);
  await visitor.press(command);
  return { ...visitor, sandbox, field: (label) => visitor.page.getByLabel(label, { exact: true }) };
}

test("nested objects and lists have fields of their own, with types, defaults and null", async (t) => {
  const { page, press, field } = await openForm(t, "shop.plugin.py", ORDER, "Order");
  const refused = (problem) => press("Call").then(() => shows(page.getByRole("alert"), problem));
  await field("floor is null").check();
  await refused("name: this field is required");
  await field("glue").selectOption('", "');
  await page.getByLabel("Write JSON instead").check();
  assert.deepEqual(JSON.parse(await field("Data").inputValue()), { name: "", floor: null, lines: [], glue: ", " });
  await page.getByLabel("Write JSON instead").uncheck();
  await field("name").fill("Ada");
  for (let count = 0; count < 3; count++) await press("Add to lines");
  await shows(page, "Optional, whole number. By default 1.");
  await field("lines[0].sku").fill("tea");
  await field("lines[1].sku").fill("dropped");
  await field("lines[2].sku").fill("set");
  await press("Remove lines[1]");
  await field("lines[1].count").fill("two");
  await refused("lines[1].count: expected a number");
  await field("lines[1].count").fill("2");
  await press("Add to lines[1].parts");
  await field("lines[1].parts[0].sku").fill("cup");
  await press("Fill in to");
  await field("to.city").fill("Oslo");
  await field("to.speed").selectOption("fast");
  await press("Add to labels");
  await refused("labels: a value has no name");
  await field("Name 1 in labels").fill("kg");
  await field("labels.kg").fill("1.5");
  await field("Form of code").selectOption("2. text");
  await field("code").fill("007");
  await pictures(page, "form");
  await press("Call");
  await page.getByLabel("Result").getByRole("row", { name: "city Oslo" }).last().waitFor();
  await press("Show JSON");
  const line = (sku, count, parts = []) => ({ sku, count, parts });
  const lines = [line("tea", 1), line("set", 2, [line("cup", 1)])];
  const result = async () => JSON.parse(await page.getByLabel("Result").innerText());
  assert.deepEqual(await result(), { name: "Ada", floor: null, lines, to: { city: "Oslo", speed: "fast" }, labels: { kg: 1.5 }, code: "007", glue: ", " });

  await page.getByLabel("Write JSON instead").check();
  await field("Data").fill((await field("Data").inputValue()).replace('"Ada"', '""'));
  for (const is of [false, true]) await page.getByLabel("Write JSON instead").setChecked(is);
  await press("Call");
  await shows(page.getByLabel("Result"), '"name": ""');
});

test("a result is a text, a table or a picture, and never a page", async (t) => {
  const { page, press, field } = await openForm(t, "shop.plugin.py", ORDER, "Show");
  const result = page.getByLabel("Result");
  const show = (kind) => field("kind").fill(kind).then(() => press("Call"));
  await show("text");
  assert.equal(await result.locator("pre").innerText(), "two\nlines");
  await show("rows");
  await shows(result, "The first 500 of 600");
  assert.deepEqual(await result.getByRole("row").nth(1).getByRole("cell").allInnerTexts(), ["0", "<b>bold</b>"]);
  await screenshot(page, "table");
  await show("picture");
  assert.equal(await result.getByRole("img").evaluate((image) => image.decode().then(() => image.naturalWidth)), 1);
  await show("page");
  await shows(result, "text/html");
  assert.match(await result.getByRole("link").getAttribute("href"), /^data:application\/octet-stream;/);
});

test("a call and its fields outlast leaving the form, and a cancel says what has and has not ended", async (t) => {
  const { sandbox, page, press, field, call } = await openForm(t, "ship.plugin.mjs", SHIP, "Ship");
  const ship = async (target) => {
    await field("target").fill(target);
    await press("Call");
    await shows(page, "The call goes on");
    await shows(page.getByLabel("Progress"), "packing");
  };
  await ship("live");
  await press("Plugins");
  await press("Commands");
  await press("Ship running");
  assert.equal(await field("target").inputValue(), "live");
  sandbox.write("work/live");
  await shows(page.getByLabel("Result"), "tidied up");

  await ship("staging");
  await press("Cancel");
  await shows(page, "The call was cancelled.");
  await shows(page, "Its job “shipping staging” goes on.");
  await screenshot(page, "job-goes-on");
  // This call joins the job, and does not start it.
  await ship("staging");
  await press("Cancel");
  await press("Cancel job");
  await shows(page, "Its job “shipping staging” has ended.");
  assert.deepEqual(await call("ListPluginJobs"), []);

  await ship("other");
  await press("Cancel");
  await press("Follow it");
  await shows(page.getByLabel("Progress"), "packing");
  await shows(page.getByLabel("Job status"), "running");
  // Somebody else does it, and the job returns as if all were well.
  await call("CancelPluginJob", { kind: "shipping", key: "other" });
  await shows(page.getByLabel("Job status"), "cancelled");
});
