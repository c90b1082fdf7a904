// The TypeScript client, tickets and the Origin check, in the real browser that CHROMIUM names.

import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import test from "node:test";

import { launchBrowser } from "./browser.js";
import { Sandbox } from "./harness.js";
import { project } from "./installed-client.js";
import { TOKEN, faultyRoute, until } from "./network.js";

async function servePage(sandbox) {
  const server = http.createServer(({ url }, response) => {
    if (!/^\/\w+\.js$/.test(url)) return response.setHeader("content-type", "text/html").end("<title>test</title>");
    response.setHeader("content-type", "text/javascript").end(fs.readFileSync(path.join(project, "node_modules/hotplate-client/dist", url)));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  sandbox.defer(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

test("a page of an allowed origin uses the host, and another page can do nothing", async (t) => {
  const sandbox = new Sandbox(t, ["echo"], 'listeners.http.address = 0\nlisteners.tcp = { address = 0, auth = "none" }');
  const [friend, stranger] = [await servePage(sandbox), await servePage(sandbox)];
  const { urls } = await sandbox.serve({ HOTPLATE_TOKEN: TOKEN, HOTPLATE_LISTENERS__HTTP__ORIGINS: JSON.stringify([friend]) });
  const route = await faultyRoute(sandbox, urls.http);
  const browser = await launchBrowser(sandbox);
  const [page, other, owner] = [await browser.newPage(), await browser.newPage(), await sandbox.connect()];

  await page.goto(friend);
  const echoed = await page.evaluate(async ({ url, direct, token }) => {
    const client = await (await import("/index.js")).connect(url, { token });
    const heard = (globalThis.heard = { socket: [], stream: [] });
    const events = await client.events({ events: ["announced"] });
    (async () => {
      for await (const event of events) heard.socket.push(event.payload.text);
    })();
    const issued = await fetch(`${direct}/tickets`, { method: "POST", headers: { authorization: `Bearer ${token}` }, body: '{"scope":"event"}' });
    const source = new EventSource(`${direct}/global/event?events=announced&ticket=${(await issued.json()).ticket}`);
    source.onmessage = ({ data }) => heard.stream.push(JSON.parse(data).payload.text);
    await new Promise((resolve) => source.addEventListener("subscribed", resolve));
    return client.call("Echo", { text: "hi" });
  }, { url: route.url, direct: urls.http, token: TOKEN });
  assert.deepEqual(echoed, { text: "hi" });

  await other.goto(stranger);
  const refusal = await other.evaluate(async ({ urls, token }) => {
    const data = { commandName: "Announce", data: { text: "forged" } };
    const body = `\f${JSON.stringify({ type: "TaskCommand", origin: "client", data })}\f`;
    await fetch(urls.tcp.replace("tcp:", "http:"), { method: "POST", mode: "no-cors", body }).catch(() => {});
    return (await import("/index.js")).connect(urls.http, { token }).catch((error) => error.code);
  }, { urls, token: TOKEN });
  assert.equal(refusal, "unreachable");
  await until(async () => {
    const { disconnects } = (await owner.call("GetStatus")).result;
    return disconnects.bad_origin && disconnects.not_a_frame;
  });

  route.cut();
  await owner.call("Announce", { text: "while cut" });
  route.isDown = false;
  await page.waitForFunction(() => globalThis.heard.socket.length && globalThis.heard.stream.length);
  assert.deepEqual(await page.evaluate(() => globalThis.heard), { socket: ["while cut"], stream: ["while cut"] });

  const whileClosing = await page.evaluate(async ({ url, token }) => {
    let socket, sentLate = 0;
    globalThis.WebSocket = class extends globalThis.WebSocket {
      send(frame) {
        socket = this;
        if (this.readyState !== this.OPEN) sentLate++;
        super.send(frame);
      }
    };
    const client = await (await import("/index.js")).connect(url, { token });
    await client.call("Echo", { text: "hi" });
    socket.close();
    await client.call("Echo", { text: "late" }).catch(() => {});
    return sentLate;
  }, { url: urls.http, token: TOKEN });
  assert.equal(whileClosing, 0, "nothing is sent on a closing socket");
});
