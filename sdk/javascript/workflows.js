// Declaring workflows and webhooks. index.d.ts documents it.

import { fromJson } from "./json.js";
import { checkEffect, checking, expect, refuseOptions } from "./options.js";
import { add, registry } from "./registry.js";
import { describe, fieldsTakenBy } from "./schemas.js";
import { Pass, runOf } from "./steps.js";
import { HotplateError, Secret } from "./values.js";

/** @import * as api from "./index.js" */
/** @import { Context } from "./context.js" */

const RUN_REF = { type: "object", properties: { runId: { type: "string" } }, required: ["runId"] };

/** @param {string} name @param {string[] | null} rights @param {(pass: Pass, input: any) => unknown} workflow */
function addPasses(name, rights, workflow) {
  add("command", { name: `workflow.${name}`, input: {}, output: {}, internal: true, timeoutMs: 0 }, async (data, context) => {
    const pass = new Pass(context, data);
    const { secrets } = registry;
    const mustDeclare = secrets.length > 0 || JSON.stringify(rights) !== JSON.stringify(data.rights);
    if (mustDeclare && (await pass.ask({ declare: { rights, secrets } })).verdict !== "run") return { ending: "suspended", again: false };
    return pass.drive(() => workflow(pass, data.input));
  });
}

/** @param {string} name @param {any[]} rest */
export function workflow(name, ...rest) {
  const handler = rest.pop();
  expect(typeof name === "string" && typeof handler === "function", 'workflow("Fix", { input }, async (data, run) => …)');
  /** @type {api.WorkflowOptions<unknown>} */
  const { about, input, effect, grant, rights, ...unknown } = rest[0] ?? {};
  refuseOptions(unknown, `the workflow ${name}`);
  checkEffect(effect);
  expect(rights === undefined || Array.isArray(rights), 'rights: ["shell"]');
  const schema = input === undefined ? fieldsTakenBy(handler) : describe(input, "input", `the input of ${name}`);
  const read = checking(input, schema, (data) => data);
  /** @param {unknown} data @param {Context} context */
  const start = async (data, context) => {
    await read(data, context);
    return context.call("workflows.start", { workflow: name, input: data, rights, grant }).catch((error) => {
      if (error.code !== "unknown_command") throw error;
      throw new HotplateError("unavailable", "a workflow needs the `workflows` plugin, which this host lacks");
    });
  };
  add("command", { name, description: about ?? schema.description, input: schema, output: RUN_REF, effect, grant }, start);
  addPasses(name, rights ?? null, async (pass, data) => {
    const given = await Promise.resolve(read(data, pass.context)).catch((error) => {
      throw new HotplateError("failed", `the run's input no longer fits the workflow: ${error.message}`);
    });
    return handler(given, runOf(pass));
  });
}

/** @type {typeof api.webhook} */
export const webhook = (name, options, handler) => {
  const { secret, ...unknown } = options ?? {};
  const text = secret instanceof Secret ? secret.expose() : secret;
  expect(typeof name === "string" && typeof text === "string" && typeof handler === "function", 'webhook("github", { secret }, handler)');
  refuseOptions(unknown, `the webhook ${name}`);
  registry.secrets.push(String(text));
  add("webhook", { name, secret: text });
  addPasses(`webhook.${name}`, null, (pass, { id, headers, body }) => {
    const bytes = Buffer.from(body, "base64");
    const delivery = { id, headers, body: bytes, json: () => fromJson(new TextDecoder().decode(bytes)) };
    return pass.take("handle", { kind: "step" }, (result) => result, (context) => handler(delivery, context));
  });
};
