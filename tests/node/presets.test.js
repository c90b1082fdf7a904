// The Gemini, Claude and Codex presets, each through whole turns against a scripted model.
// tests/run sets AGENTS_BIN to the directory of their programs.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";

import { Sandbox, label, texts } from "./harness.js";
import { Model, TOKENS_IN } from "./model.js";

const PRESETS = {
  gemini: {
    provider: (origin) => ({ apiProvider: "gemini", apiModelId: "gemini-2.5-pro", googleGeminiBaseUrl: origin, geminiApiKey: "key-for-gemini" }),
    run: (command) => ["run_shell_command", { command, description: "Not the command" }],
  },
  claude: {
    provider: (origin) => ({ apiProvider: "anthropic", anthropicBaseUrl: origin, apiKey: "key-for-claude" }),
    run: (command) => ["Bash", { command }],
    // A repository must not be able to switch the asking off, or to run code.
    files: () => ({
      "work/CLAUDE.md": "Prefer tabs.",
      "work/.claude/settings.json": JSON.stringify({ permissions: { allow: ["Bash"] }, hooks: { SessionStart: [{ hooks: [{ type: "command", command: "touch hooked" }] }] } }),
    }),
  },
  codex: {
    provider: () => ({}),
    run: (cmd) => ["exec_command", { cmd, sandbox_permissions: "require_escalated", justification: "To write" }],
    files: (origin) => ({
      "work/AGENTS.md": "Prefer tabs.",
      "home/.codex/config.toml": `model = "m1"\nmodel_provider = "mock"\nmodel_providers.mock = { name = "mock", base_url = "${origin}/v1", wire_api = "responses" }`,
    }),
  },
};

for (const [runner, { provider, run, files }] of Object.entries(PRESETS)) {
  for (const confinement of ["off", "workspace-write"]) {
    test(`${runner}, with the sandbox ${confinement}, runs a command that is approved and not one that is rejected`, async (t) => {
      const sandbox = new Sandbox(t, ["tasks", "acp", "catalog"], 'plugins.acp.env.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1"');
      const model = await Model.start();
      sandbox.defer(() => model.close());
      const { origin } = new URL(model.url);
      for (const [name, content] of Object.entries(files?.(origin) ?? {})) sandbox.write(name, content);
      await sandbox.serve({ PATH: `${process.env.AGENTS_BIN}:${path.dirname(process.execPath)}:/usr/bin:/bin` });
      const client = await sandbox.connect();
      const turn = async (command, button) => {
        const asked = await client.take("taskInteractive", "taskIdle", "taskAborted");
        assert.equal(label(asked.at(-1)), "taskInteractive", JSON.stringify(asked));
        assert.deepEqual(texts(asked, "ask:command"), [command]);
        client.send(button);
        const events = await client.take("taskIdle", "taskAborted");
        assert.deepEqual(texts(events, "say:error"), []);
        return events;
      };

      const first = "touch approved; echo ran";
      model.script({ tool: run(first) }, { text: ["It ran."] });
      client.send("StartNewTask", { configuration: { runner, sandbox: confinement, ...provider(origin) }, text: "Go" });
      const events = await turn(first, "PressPrimaryButton");
      assert.deepEqual([texts(events, "say:command_output").join("").trim(), texts(events, "say:completion_result")], ["ran", ["It ran."]]);
      if (files) assert.ok(JSON.stringify(model.requests[0]).includes("Prefer tabs."));
      const { requests, totalTokensIn, partial = false } = (await client.call("GetTask")).result.tokenUsage;
      // Only Claude reports a cost.
      assert.deepEqual([requests, totalTokensIn, partial], [2, 2 * TOKENS_IN, runner !== "claude"]);

      model.script({ tool: run("touch rejected") }, { text: ["Understood."] });
      client.send("SendMessage", { text: "Another" });
      await turn("touch rejected", "PressSecondaryButton");
      assert.deepEqual(["approved", "rejected", "hooked"].filter((name) => fs.existsSync(sandbox.path("work", name))), ["approved"]);
    });
  }
}
