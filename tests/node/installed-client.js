// sdk/typescript as its users get it: packed, and installed into an empty project.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

export const source = path.resolve(import.meta.dirname, "../../sdk/typescript");
export const project = fs.mkdtempSync("/tmp/hp");
process.on("exit", () => fs.rmSync(project, { recursive: true }));

const npm = (cwd, ...args) => execFileSync("npm", [...args, "--silent"], { cwd, encoding: "utf8" }).trim();
const archive = npm(source, "pack", "--ignore-scripts=false", "--pack-destination", project).split("\n").at(-1);
fs.writeFileSync(path.join(project, "package.json"), '{ "type": "module" }');
npm(project, "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", `./${archive}`);
fs.writeFileSync(path.join(project, "entry.js"), 'export * from "hotplate-client/node";');

export const { connect, startHost, HotplateError } = await import(path.join(project, "entry.js"));
