// Packs the extension, the console and a `hotplate` executable for this platform into a VSIX.

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

import { createVSIX } from "@vscode/vsce";

import { bundle } from "./bundle.js";

const [binary, out = "hotplate.vsix"] = process.argv.slice(2).map((given) => path.resolve(given));
if (!binary || !fs.existsSync(binary)) {
  console.error("Usage: node host/ui/pack-vsix.js PATH_OF_HOTPLATE [OUT.vsix]");
  process.exit(2);
}
const source = (name) => path.join(import.meta.dirname, "vscode", name);
const stage = fs.mkdtempSync(path.join(os.tmpdir(), "hotplate-vsix-"));
try {
  await bundle("vscode/src/extension.ts", path.join(stage, "extension.cjs"), {
    platform: "node",
    target: "node20",
    external: ["vscode"],
    plugins: [
      {
        // The client also generates types, with a formatter that is far larger than all the rest.
        name: "without the generator",
        setup: (build) =>
          build.onResolve({ filter: /^json-schema-to-typescript$/ }, ({ path }) => ({
            path,
            external: true,
            sideEffects: false,
          })),
      },
    ],
  });
  execFileSync(process.execPath, [source("../console/build.js"), path.join(stage, "console")], { stdio: "inherit" });
  const files = {
    "package.json": "package.json",
    "README.md": "README.md",
    LICENSE: "../../../LICENSE-MIT",
    "LICENSE-APACHE": "../../../LICENSE-APACHE",
  };
  for (const [name, from] of Object.entries(files)) fs.copyFileSync(source(from), path.join(stage, name));
  fs.cpSync(binary, path.join(stage, "bin/hotplate"), { dereference: true });
  fs.writeFileSync(path.join(stage, ".vscodeignore"), "");
  const target = `${process.platform}-${process.arch}`;
  await createVSIX({
    cwd: stage,
    packagePath: path.resolve(out),
    target,
    dependencies: false,
    allowMissingRepository: true,
  });
} finally {
  fs.rmSync(stage, { recursive: true });
}
