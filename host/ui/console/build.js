// Builds the console into the directory that its argument names.

import fs from "node:fs";
import path from "node:path";

import { bundle } from "../bundle.js";

const out = path.resolve(process.argv[2]);
// The Markdown parser's build for workers is the one that never assigns to `innerHTML`, which the page's policy forbids.
await bundle("console/src/main.tsx", path.join(out, "console.js"), { target: "es2023", conditions: ["worker"] });
fs.copyFileSync(path.join(import.meta.dirname, "src/index.html"), path.join(out, "index.html"));
