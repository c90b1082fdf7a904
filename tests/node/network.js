// What the tests of the network listeners have in common.

import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { promisify } from "node:util";

export const TOKEN = "a-token-from-the-parent";
export const TLS = 'tls_cert = "cert.pem"\ntls_key = "key.pem"';
export const run = promisify(execFile);

/** Writes the files that `TLS` names, and returns the certificate. */
export function certify(sandbox) {
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost";
  const extensions = ["subjectAltName=DNS:localhost,IP:127.0.0.1", "basicConstraints=CA:FALSE"].flatMap((one) => ["-addext", one]);
  execFileSync("openssl", [...request.split(" "), ...extensions, "-keyout", "key.pem", "-out", "cert.pem"], { cwd: sandbox.root, stdio: "ignore" });
  return fs.readFileSync(sandbox.path("cert.pem"), "utf8");
}

/** A way to `url` whose connections can be cut, and kept from being made again. */
export async function faultyRoute(sandbox, url) {
  const sockets = new Set();
  const route = {
    isDown: false,
    cut() {
      route.isDown = true;
      sockets.forEach((socket) => socket.destroy());
    },
  };
  const server = net.createServer((near) => {
    if (route.isDown) return near.destroy();
    const far = net.connect(new URL(url).port, "127.0.0.1");
    for (const [from, to] of [[near, far], [far, near]]) {
      sockets.add(from.on("error", () => to.destroy()));
      from.pipe(to);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  sandbox.defer(() => {
    route.cut();
    server.close();
  });
  route.url = url.replace(/\d+$/, server.address().port);
  return route;
}

export async function until(look) {
  for (const began = Date.now(); Date.now() < began + 60_000; ) {
    const found = await look();
    if (found) return found;
    // Ever more slowly, since looking takes processor time from what is awaited.
    await new Promise((resolve) => setTimeout(resolve, 5 + Math.min((Date.now() - began) / 10, 100)));
  }
  throw new Error(`gave up waiting for ${look}`);
}

export const SPLIT_TASK = {
  text: "echo before; until [ -e go ]; do sleep 0.01; done; echo after",
  configuration: { runner: "shell" },
};
