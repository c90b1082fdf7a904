#!/usr/bin/env node
// Runs the executable of the package that npm has installed for this platform.

const { spawn } = require("node:child_process");
const { isatty } = require("node:tty");
const { name, optionalDependencies } = require("../package.json");

const PARENT_POLL_MS = 250;

function fail(message) {
  console.error(`hotplate: error: ${message}`);
  process.exit(1);
}

function findExecutable() {
  const own = `${name}-${process.platform}-${process.arch}`;
  if (!(own in optionalDependencies)) {
    fail(`${name} has no package for this platform, only ${Object.keys(optionalDependencies).join(", ")}`);
  }
  try {
    return require.resolve(`${own}/bin/hotplate`);
  } catch {
    fail(`${own} is not installed; it needs glibc on Linux, and npm without --omit=optional`);
  }
}

const executable = findExecutable();
const args = process.argv.slice(2);

// Where Node can become the executable, nothing stands between that and its signals or its parent.
process.execve?.(executable, [executable, ...args], process.env);

const child = spawn(executable, args, { stdio: "inherit" });
// A terminal sends Ctrl-C to both processes.
process.on("SIGINT", () => [0, 1, 2].some(isatty) || child.kill("SIGINT"));
for (const signal of ["SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill(signal));
if (args.includes("--exit-with-parent")) {
  const parent = process.ppid;
  setInterval(() => process.ppid === parent || process.exit(), PARENT_POLL_MS).unref();
}
child.on("error", (error) => fail(`cannot run ${executable}: ${error.message}`));
child.on("exit", (code, signal) => {
  if (code !== null) process.exit(code);
  process.removeAllListeners(signal);
  process.kill(process.pid, signal);
});
