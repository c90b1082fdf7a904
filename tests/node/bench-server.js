// A peer for tests/bench that does for each message what Roo Code's server does: node-ipc, and its schema.
// That schema has no Echo or Announce, so SendMessage stands for the first and ResumeTask for the second.

import { ipcMessageSchema } from "@roo-code/types";
import ipc from "node-ipc";

const clients = new Set();
const event = (text) => ({
  type: "TaskEvent",
  origin: "server",
  data: { eventName: "message", payload: [{ taskId: "1", action: "created", message: { ts: 0, type: "say", say: "text", text } }] },
});

ipc.config.silent = true;
ipc.serve(process.argv[2], () => {
  ipc.server.on("connect", (socket) => {
    clients.add(socket);
    ipc.server.emit(socket, "message", { type: "Ack", origin: "server", data: { clientId: "1", pid: process.pid, ppid: process.ppid } });
  });
  ipc.server.on("socket.disconnected", (socket) => clients.delete(socket));
  ipc.server.on("message", (message, socket) => {
    const { commandName, data } = ipcMessageSchema.parse(message).data;
    if (commandName === "SendMessage") ipc.server.emit(socket, "message", event(data.text));
    else for (const client of clients) if (client !== socket) ipc.server.emit(client, "message", event(data));
  });
});
ipc.server.start();
