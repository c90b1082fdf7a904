// What a worker runs: `node start.cjs DESCRIPTOR`. An old Node can read this file, so that it can be refused.

const descriptor = Number(process.argv.pop());

if (parseInt(process.versions.node) < 20) {
  const remedy = "install a newer one, or name one as `interpreter` in the plugin's table";
  const message = `it needs Node 20 or later, and this is ${process.versions.node}; ${remedy}`;
  require("fs").writeSync(descriptor, `${JSON.stringify(["error", 0, 0, { code: "failed", message }])}\n`);
} else {
  import("./serve.js").then(({ serve }) => serve(descriptor));
}
