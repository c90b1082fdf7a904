import { HotplateError, refusal, unreachable } from "./errors.js";
import { routeOf, type Transport } from "./transport.js";

async function fetchTicket(route: string, token: string, signal: AbortSignal): Promise<string> {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(route, { method: "POST", headers, body: JSON.stringify({ scope: "ws" }), signal });
  if (!response.ok) throw refusal(route, response.status, await response.text());
  return ((await response.json()) as { ticket: string }).ticket;
}

/** Over the standard WebSocket, which cannot send a header, and so uses a ticket. */
export function webSocketTransport(url: string, token: string): Transport {
  const [tickets, route] = [routeOf(url, "/tickets", "http"), routeOf(url, "/ws", "ws")];
  if (typeof WebSocket === "undefined")
    throw new TypeError('there is no WebSocket here; in Node, import "hotplate-client/node"');
  return (listener) => {
    const closing = new AbortController();
    let socket: WebSocket | undefined;
    fetchTicket(tickets, token, closing.signal)
      .then((ticket) => {
        closing.signal.throwIfAborted();
        socket = new WebSocket(`${route}?ticket=${ticket}`);
        socket.onmessage = ({ data }) => listener.frame(String(data));
        socket.onclose = socket.onerror = () => listener.closed();
      })
      .catch((error: unknown) => listener.closed(error instanceof HotplateError ? error : unreachable(url, error)));
    return {
      send: (frame) => {
        // A closing socket would log an error. The call fails once it has closed.
        if (socket?.readyState === WebSocket.OPEN) socket.send(frame);
      },
      close: () => {
        closing.abort();
        socket?.close();
      },
    };
  };
}
