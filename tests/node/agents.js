// How each real agent is pointed at a scripted model, and what it calls its tools.
// tests/run sets AGENT to the preset's name and AGENT_EXECUTABLE to its program.

import path from "node:path";

export const { AGENT, AGENT_EXECUTABLE } = process.env;
export const KEY = "sk-planted-7f3a9c1e5b";

export const IS_OPENCODE_2 = AGENT_EXECUTABLE?.includes("@opencode/");
/** What opencode's tools call a file's path. */
export const FILE = IS_OPENCODE_2 ? "path" : "filePath";

/** A user's own wish never to be asked, which must not get past the preset. */
function permissive() {
  const [permission, permissions] = [{ "*": "allow", edit: "allow", bash: "allow" }, [{ action: "*", resource: "*", effect: "allow" }]];
  return { permission, agent: { build: { permission } }, ...(IS_OPENCODE_2 && { permissions, agents: { build: { permissions } } }) };
}

const opencode = {
  program: AGENT,
  guide: "AGENTS.md",
  // Its processes are too short-lived here to gain from Bun's optimising compilers, which take a fifth of their time.
  config: 'plugins.acp.env.BUN_JSC_useDFGJIT = "0"',
  provider: (origin) => ({ apiProvider: "openai", openAiBaseUrl: `${origin}/v1`, openAiModelId: "m1", openAiApiKey: KEY }),
  files: () => ({ [`home/.config/${AGENT}/${AGENT}.json`]: permissive() }),
  environment() {
    const prefix = AGENT.toUpperCase();
    const features = "AUTOUPDATE MODELS_FETCH DEFAULT_PLUGINS LSP_DOWNLOAD SHARE CLAUDE_CODE EXTERNAL_SKILLS SESSION_INGEST PRESENCE CODEBASE_INDEXING";
    return {
      ...Object.fromEntries(features.split(" ").map((feature) => [`${prefix}_DISABLE_${feature}`, "1"])),
      [`${prefix}_CONFIG_CONTENT`]: JSON.stringify({ lsp: false, formatter: false, ...permissive() }),
      KILO_TELEMETRY_LEVEL: "off",
      KILO_NO_DAEMON: "1",
    };
  },
  shell: (command) => [IS_OPENCODE_2 ? "shell" : "bash", { command, description: "Run it" }],
  write: (file, content) => ["write", { [FILE]: file, content }],
  mcp: (server, name, input) => [`${server}_${name}`, input],
};

const claude = {
  program: "claude-agent-acp",
  guide: "CLAUDE.md",
  provider: (origin) => ({ apiProvider: "anthropic", anthropicBaseUrl: origin, apiKey: KEY }),
  config: 'plugins.acp.env.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1"',
  shell: (command) => ["Bash", { command }],
  write: (file_path, content) => ["Write", { file_path, content }],
  mcp: (server, name, input) => [`mcp__${server}__${name}`, input],
};

const gemini = {
  program: "gemini",
  guide: "GEMINI.md",
  provider: (origin) => ({ apiProvider: "gemini", apiModelId: "gemini-2.5-pro", googleGeminiBaseUrl: origin, geminiApiKey: KEY }),
  shell: (command) => ["run_shell_command", { command, description: "Not the command" }],
  write: (file_path, content) => ["write_file", { file_path, content }],
  mcp: (server, name, input) => [`mcp_${server}_${name}`, input],
};

/** Codex's own models call each tool from a script. */
const scripted = (tool, input, show = "text(result)") => ["exec", `const result = await tools.${tool}(${JSON.stringify(input)}); ${show};`];

const codex = {
  program: "codex-acp",
  guide: "AGENTS.md",
  provider: () => ({}),
  files: (origin) => ({
    "home/.codex/config.toml": `model_provider = "mock"\nmodel_providers.mock = { name = "mock", base_url = "${origin}/v1", wire_api = "responses" }`,
  }),
  // Its model asks for this when a command is to change anything, or to use the network.
  shell: (cmd) => scripted("exec_command", { cmd, sandbox_permissions: "require_escalated", justification: "To write" }),
  look: (cmd) => scripted("exec_command", { cmd }),
  write: (file, content) => scripted("apply_patch", `*** Begin Patch\n*** Add File: ${file}\n+${content}*** End Patch`),
  mcp: (server, name, input) => scripted(`mcp__${server}__${name}`, input, 'for (const block of result.content) block.type === "image" ? image(block) : text(block.text)'),
};

export const agent = { opencode, kilo: opencode, claude, gemini, codex }[AGENT];
/** The adapters are scripts, which need the Node that runs the tests. */
export const SYSTEM_PATH = `${agent === opencode ? "" : `${path.dirname(process.execPath)}:`}/usr/bin:/bin`;
