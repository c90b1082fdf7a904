// The OpenAPI document and the metrics, judged by other people's tools. PYTHON_BIN holds those of requirements.txt.

import assert from "node:assert/strict";
import path from "node:path";
import test from "node:test";

import { Sandbox } from "./harness.js";
import { TOKEN, run } from "./network.js";

const ROUTES = "^/(commands/(Echo|Announce|Describe|Get.*|List.*)|global/health|metrics|openapi.json|tickets)$";
const CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";

test("the document is valid, and schemathesis finds nothing on echo and the read-only commands", async (t) => {
  const config = 'listeners.http.address = 0\nplugins.tasks.default_runner = "shell"';
  const sandbox = new Sandbox(t, ["echo", "tasks", "process", "catalog"], config);
  sandbox.write("work/.roo/commands/review.md", "---\ndescription: Reviews\n---\nReview it.");
  const { http } = (await sandbox.serve({ HOTPLATE_TOKEN: TOKEN })).urls;
  // So that the queries have something to return.
  const client = await sandbox.connect();
  client.send("StartNewTask", { text: "echo hello", configuration: {} });
  await client.take("taskIdle");

  const authorization = `Bearer ${TOKEN}`;
  const tool = (name, ...args) =>
    run(path.join(process.env.PYTHON_BIN, name), args, { cwd: sandbox.root, env: { HOME: sandbox.path("home") } }).then(
      ({ stdout }) => stdout,
      (error) => assert.fail(error.stdout + error.stderr),
    );
  const save = async (route, name) => sandbox.write(name, await (await fetch(http + route, { headers: { authorization } })).text());
  await save("/openapi.json", "openapi.json");
  await tool("openapi-spec-validator", "--schema", "3.1", "openapi.json");
  const options = ["--header", `Authorization: ${authorization}`, "--include-path-regex", ROUTES, "--checks", CHECKS];
  const report = await tool("st", "run", `${http}/openapi.json`, ...options, "--phases", "coverage,fuzzing", "--seed", "1", "--max-examples", "30");
  assert.ok(Number(/Tested: (\d+)/.exec(report)[1]) >= 15, report);

  await save("/metrics", "metrics.txt");
  const parse = "from prometheus_client.parser import text_string_to_metric_families as f; print(*(m.name for m in f(open('metrics.txt').read())))";
  assert.match(await tool("python", "-c", parse), /\bhotplate_calls\b/);
});
