#!/usr/bin/env node
import { connect } from "./connect.js";
import { generateTypes } from "./generate.js";

const USAGE = `Usage: hotplate-types [URL] > api.ts

Prints the types of a running host's commands and events. The URL is by default the usual socket's.
A network listener's token is read from HOTPLATE_TOKEN.`;

const [url, ...others] = process.argv.slice(2);
if (url?.startsWith("-") || others.length > 0) {
  console.error(USAGE);
  process.exit(url === "--help" || url === "-h" ? 0 : 2);
}
try {
  const client = await connect(url, { token: process.env.HOTPLATE_TOKEN });
  process.stdout.write(await generateTypes(client).finally(() => client.close()));
} catch (error) {
  console.error(`hotplate-types: ${error instanceof Error ? error.message : String(error)}`);
  process.exitCode = 1;
}
