// A scripted OpenAI-compatible model on loopback.

import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";

export const TOKENS_IN = 100;
export const TOKENS_OUT = 10;

export class Model {
  /** What the agent has asked, leaving out its requests for a title. */
  requests = [];
  #steps = [];
  #calls = 0;

  static async start() {
    const model = new Model();
    model.server = http.createServer((request, response) => model.#serve(request, response)).listen(0, "127.0.0.1");
    await once(model.server, "listening");
    model.url = `http://127.0.0.1:${model.server.address().port}/v1`;
    return model;
  }

  /** Each step answers one request: `{reasoning, text, tool: [name, input], hang}`, or `{status, error}`. */
  script(...steps) {
    this.#steps.push(...steps);
  }

  close() {
    this.server.close();
    this.server.closeAllConnections();
  }

  async #serve(request, response) {
    const body = await json(request).catch(() => ({}));
    const isTitle = !body.tools;
    if (!isTitle) this.requests.push({ path: request.url, headers: request.headers, closed: once(response, "close"), ...body });
    const step = isTitle ? { text: ["A title"] } : (this.#steps.shift() ?? { status: 400, error: "the script has run out" });
    if (step.status) {
      response.writeHead(step.status, { "content-type": "application/json" });
      return response.end(JSON.stringify({ error: { message: step.error } }));
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    const send = (delta, finish_reason = null, rest = {}) => {
      const chunk = { id: "c", object: "chat.completion.chunk", created: 1, model: body.model, choices: [{ index: 0, delta, finish_reason }] };
      response.write(`data: ${JSON.stringify({ ...chunk, ...rest })}\n\n`);
    };
    send({ role: "assistant" });
    if (step.reasoning) send({ reasoning_content: step.reasoning });
    for (const content of step.text ?? []) send({ content });
    if (step.hang) return;
    if (step.tool) {
      const call = { name: step.tool[0], arguments: JSON.stringify(step.tool[1]) };
      send({ tool_calls: [{ index: 0, id: `call_${++this.#calls}`, type: "function", function: call }] });
    }
    const usage = { prompt_tokens: TOKENS_IN, completion_tokens: TOKENS_OUT, total_tokens: TOKENS_IN + TOKENS_OUT };
    send({}, step.tool ? "tool_calls" : "stop", { usage });
    response.end("data: [DONE]\n\n");
  }
}
