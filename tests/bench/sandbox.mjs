// The sandbox beside Anthropic's sandbox-runtime. Started with `server` or `agent`, this file is the other end of a measure.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import https from "node:https";
import readline from "node:readline";
import { fileURLToPath } from "node:url";

const SELF = fileURLToPath(import.meta.url);
const ROUNDS = Number(process.env.ROUNDS ?? 7);
const [PIECE, PIECES, FILES, REQUESTS] = [Buffer.alloc(1 << 20), 1000, 5000, 200];
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** A gigabyte over TLS, and a model that answers at once. */
async function serve(directory) {
  const [cert, key] = ["cert", "key"].map((name) => fs.readFileSync(`${directory}/${name}.pem`));
  const download = https.createServer({ cert, key }, async (_, response) => {
    response.setHeader("content-length", PIECE.length * PIECES);
    for (let sent = 0; sent < PIECES; sent++) if (!response.write(PIECE)) await once(response, "drain");
    response.end();
  });
  const usage = `data: ${JSON.stringify({ usage: { prompt_tokens: 1, completion_tokens: 1 } })}\n\n`;
  const model = http.createServer((request, response) =>
    request.resume().on("end", () => response.writeHead(200, { "content-type": "text/event-stream" }).end(usage)),
  );
  await Promise.all([download, model].map((server) => once(server.listen(0, "127.0.0.1"), "listening")));
  console.log(download.address().port, model.address().port);
}

/** Its answer to a prompt, which is the model's own URL, is the median time to a first byte from there and from the relay. */
async function beAgent() {
  const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
  const [agent, body] = [new http.Agent({ keepAlive: true }), JSON.stringify({ messages: ["x".repeat(50_000)] })];
  const firstByte = async (base) => {
    const began = performance.now();
    const headers = { authorization: `Bearer ${process.env.OPENAI_API_KEY}` };
    const [response] = await once(http.request(`${base}/chat/completions`, { method: "POST", agent, headers }).end(body), "response");
    const ended = once(response, "end");
    await once(response, "data");
    const taken = performance.now() - began;
    await ended;
    // An agent does some work between two requests.
    await new Promise((resolve) => setTimeout(resolve, 5));
    return taken;
  };
  for await (const line of readline.createInterface(process.stdin)) {
    const { id, method, params } = JSON.parse(line);
    if (method === "session/prompt") {
      const [bases, times] = [[params.prompt[0].text.match(/http:\S+/)[0], process.env.OPENAI_BASE_URL], [[], []]];
      for (let done = 0; done < 2 * REQUESTS; done++) times[done % 2].push(await firstByte(bases[done % 2]));
      const content = { type: "text", text: JSON.stringify(times.map(median)) };
      send({ method: "session/update", params: { sessionId: "s", update: { sessionUpdate: "agent_message_chunk", content } } });
    }
    send({ id, result: { protocolVersion: 1, sessionId: "s", stopReason: "end_turn" } });
  }
}

async function measure(hotplate, srt) {
  const root = fs.mkdtempSync("/tmp/hp");
  for (const name of ["home/.config/hotplate", "work", "run"]) fs.mkdirSync(`${root}/${name}`, { recursive: true, mode: 0o700 });
  const env = { PATH: process.env.PATH, HOME: `${root}/home`, XDG_RUNTIME_DIR: `${root}/run` };
  const run = (program, ...args) => execFileSync(program, args, { cwd: `${root}/work`, env, encoding: "utf8", stdio: "pipe" });
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout ../key.pem -out ../cert.pem";
  run("openssl", ...request.split(" "));
  const server = spawn(process.execPath, [SELF, "server", root]);
  try {
    const [downloadPort, modelPort] = `${await once(server.stdout, "data")}`.trim().split(" ");
    const hosts = [downloadPort, modelPort].map((port) => `127.0.0.1:${port}`);
    fs.writeFileSync(`${root}/home/.config/hotplate/config.toml`, `sandbox.hosts = ${JSON.stringify(hosts)}\nplugins.acp.agents.timer.command = ${JSON.stringify([process.execPath, SELF, "agent"])}`);
    const filesystem = { denyRead: [], allowWrite: ["."], denyWrite: [] };
    fs.writeFileSync(`${root}/home/.srt-settings.json`, JSON.stringify({ network: { allowedDomains: ["127.0.0.1"], deniedDomains: [] }, filesystem }));

    const task = (mode) => (line) => run(hotplate, "run", "--runner=shell", `--sandbox=${mode}`, line);
    const ways = [task("off"), task("workspace-write"), (line) => run(srt, "-c", line)];
    const timed = (line) => (way) => {
      const began = performance.now();
      way(line);
      return performance.now() - began;
    };
    const measures = {
      "`true`, the whole command, ms": timed("true"),
      "A download over TLS, MB/s": (way) => way(`curl -fsSk --noproxy '' -o /dev/null -w '%{speed_download}' https://${hosts[0]}`) / 1e6,
      [`Making and deleting ${FILES} files, ms`]: timed(`mkdir many && cd many && seq ${FILES} | xargs touch && cd .. && rm -r many`),
    };
    const figure = (value) => Number(value.toPrecision(3));
    const spread = (values) => `${figure(median(values))} (${figure(Math.min(...values))} to ${figure(Math.max(...values))})`;
    console.log(`| Median of ${ROUNDS} rounds | No sandbox | Hotplate's | sandbox-runtime | Ours to none | Ours to theirs |\n|---|---|---|---|---|---|`);
    for (const [name, take] of Object.entries(measures)) {
      const rounds = Array.from({ length: ROUNDS + 1 }, () => ways.map(take)).slice(1);
      const ratios = [0, 2].map((other) => spread(rounds.map((round) => round[1] / round[other])));
      console.log(`| ${[name, ...ways.map((_, way) => figure(median(rounds.map((round) => round[way])))), ...ratios].join(" | ")} |`);
    }
    const model = `http://${hosts[1]}/v1`;
    const flags = ["--runner=timer", "--sandbox=read-only", "--provider=openai", `--base-url=${model}`, "--checkpoints=false"];
    for (const [name, cap] of [["", []], [", with a cap", ["--max-requests=9999"]]]) {
      const rounds = Array.from({ length: ROUNDS }, () => JSON.parse(run(hotplate, "run", ...flags, ...cap, model)));
      console.log(`\nAdded to a model's first byte${name}: ${spread(rounds.map(([direct, relayed]) => relayed - direct))} ms`);
    }
  } finally {
    server.kill();
    fs.rmSync(root, { recursive: true });
  }
}

const [role, ...rest] = process.argv.slice(2);
await ({ server: serve, agent: beAgent, measure })[role](...rest);
