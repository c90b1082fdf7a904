// A scripted model on loopback.

import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";

import { formatOf } from "./model-formats.js";

export { TOKENS_IN, TOKENS_OUT } from "./model-formats.js";

export class Model {
  /** What the agent has asked, leaving out its requests for a title. */
  requests = [];
  #steps = [];
  #calls = 0;

  static async start() {
    const model = new Model();
    model.server = http.createServer((request, response) => model.#serve(request, response)).listen(0, "127.0.0.1");
    await once(model.server, "listening");
    model.origin = `http://127.0.0.1:${model.server.address().port}`;
    model.url = `${model.origin}/v1`;
    return model;
  }

  /** Each step answers one request: `{reasoning, text, tool: [name, input], hang}`, or `{status, error}`. */
  script(...steps) {
    this.#steps.push(...steps);
  }

  /** Likewise, in place of the steps that are left. */
  rescript(...steps) {
    this.#steps = steps;
  }

  /** The latest request, as text. */
  get last() {
    return JSON.stringify(this.requests.at(-1));
  }

  close() {
    this.server.close();
    this.server.closeAllConnections();
  }

  async #serve(request, response) {
    const body = await json(request).catch(() => ({}));
    const hasTools = body.tools?.length > 0 || body.input?.[0]?.type === "additional_tools";
    const [format, isTitle] = [formatOf(request.url), !hasTools || Boolean(body.text?.format)];
    if (!format) return response.writeHead(404).end();
    if (!isTitle) this.requests.push({ path: request.url, headers: request.headers, closed: once(response, "close"), ...body });
    const step = isTitle ? { text: ["A title"] } : (this.#steps.shift() ?? { status: 400, error: "the script has run out" });
    if (step.status) {
      response.writeHead(step.status, { "content-type": "application/json" });
      return response.end(JSON.stringify({ error: { message: step.error } }));
    }
    response.writeHead(200, { "content-type": "text/event-stream" }).write(format(step, `call_${++this.#calls}`, body.model));
    if (!step.hang) response.end();
  }
}
