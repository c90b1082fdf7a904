// Bundles one entry point, and gathers the licences of the packages that went into it.

import fs from "node:fs";
import path from "node:path";

import { build } from "esbuild";

function licenceOf(directory) {
  const { name, version, license } = JSON.parse(fs.readFileSync(path.join(directory, "package.json"), "utf8"));
  const file = fs.readdirSync(directory).find((entry) => /^licen[cs]e/i.test(entry));
  return `${name} ${version}\n\n${file ? fs.readFileSync(path.join(directory, file), "utf8") : license}`;
}

export async function bundle(entry, outfile, options) {
  const root = import.meta.dirname;
  const shared = {
    absWorkingDir: root,
    bundle: true,
    minify: true,
    metafile: true,
    legalComments: "none",
    logLevel: "warning",
  };
  const { metafile } = await build({ ...shared, entryPoints: [entry], outfile, ...options });
  const used = Object.values(metafile.outputs).flatMap(({ inputs }) =>
    Object.keys(inputs).filter((file) => inputs[file].bytesInOutput),
  );
  const packages = new Set(used.flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []));
  const licences = [...packages].sort().map((directory) => licenceOf(path.resolve(root, directory)));
  fs.writeFileSync(path.join(path.dirname(outfile), "licences.txt"), licences.join("\n\n---\n\n"));
}
