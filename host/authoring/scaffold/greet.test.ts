import assert from "node:assert/strict";
import { test } from "node:test";

import { Host } from "hotplate/testing";

await test("it greets by name", async (t) => {
  const host = await Host.start([import.meta.dirname]);
  t.after(() => host.close());
  assert.equal(await host.call("Greet", { name: "Ada" }), "Hello, Ada!");
});
