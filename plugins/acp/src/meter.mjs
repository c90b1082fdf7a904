// A plugin for opencode 1 and 2 and for Kilo, which say nothing over ACP of a model request while they work.
// Each report is a connection to the socket beside this file. A request goes out only once its report is answered.

import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const SOCKET = fileURLToPath(new URL("socket", import.meta.url));

/** Resolves to whether Hotplate has answered. */
function report(news) {
  return new Promise((resolve) => {
    const socket = net.connect(SOCKET, () => socket.write(`${JSON.stringify(news)}\n`));
    socket.on("data", () => resolve(true)).on("close", () => resolve(false)).on("error", () => {});
  });
}

/** `read` gives a session, with its totals. */
function meter(read) {
  const totals = async (session) => {
    const { cost, tokens } = await read(session).catch(() => undefined) ?? {};
    return { session, cost, tokens };
  };
  return {
    async beforeRequest(session) {
      // These were for the agent's own start, which goes on after this file is loaded, and not for the commands that it runs.
      for (const name of (process.env.HOTPLATE_UNTIL_STARTED ?? "").split(" ")) delete process.env[name];
      if (!(await report({ ...(await totals(session)), isAsking: true }))) throw new Error("the task's turn has ended");
    },
    afterRequest: (session) => void totals(session).then(report),
    willRetry: (session, failure) => void report({ session, failure: failure || "no reason given" }),
  };
}

export default {
  id: "hotplate",

  // opencode 1 and Kilo
  async server({ client }) {
    const { beforeRequest, afterRequest, willRetry } = meter(async (id) => (await client.session.get({ path: { id } })).data);
    return {
      "chat.params": ({ sessionID }) => beforeRequest(sessionID),
      async event({ event: { type, properties } }) {
        if (type === "message.part.updated" && properties.part.type === "step-finish") afterRequest(properties.part.sessionID);
        if (type === "session.status" && properties.status.type === "retry") willRetry(properties.sessionID, properties.status.message);
      },
    };
  },

  // opencode 2
  async setup({ session, event, tool, mcp }) {
    // opencode 1 may call this too, with less.
    if (!session?.hook) return;
    const { beforeRequest, afterRequest, willRetry } = meter((sessionID) => session.get({ sessionID }));
    await session.hook("model.request", ({ sessionID }) => beforeRequest(sessionID));
    // The output of a command in the background could come after its turn.
    await tool.hook("execute.before", (call) => {
      if (call.tool === "shell" && call.input?.background) call.input = { ...call.input, background: false };
    });
    // One of these counts as an edit, so no rule can deny it alone.
    await tool.transform((tools) => {
      for (const { id } of tools.list()) if (id.startsWith("opencode_")) tools.remove(id);
    });
    // A server's tools come a moment after it has connected, and the first request would go without them.
    const lacksTools = async () => {
      const [{ data: servers }, tools] = await Promise.all([mcp.list(), tool.list()]);
      return servers.some(({ name, status }) => status.status === "connected" && !tools.some(({ id }) => id.startsWith(`${name}_`)));
    };
    await session.hook("prompt", async () => {
      for (let looks = 0; looks < 40 && (await lacksTools()); looks++) await sleep(50);
    });
    const follow = async () => {
      for await (const { type, data } of event.subscribe()) {
        if (type === "session.usage.updated") afterRequest(data.sessionID);
        if (type === "session.retry.scheduled") willRetry(data.sessionID, data.error?.message);
      }
    };
    follow().catch(() => {});
  },
};
