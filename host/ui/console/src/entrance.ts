// How this page reaches its host: through `hotplate console`, or through the editor that shows it.

import { HotplateError, type LinkListener, type Transport } from "hotplate-client";

import type { Route, Relayed, ToConsole } from "../../shared/types.js";
import { navigate } from "./route.js";

declare const acquireVsCodeApi: (() => { postMessage(message: Relayed): void }) | undefined;

export interface Entrance {
  transport: Transport;
  /** Where new work starts. By default the host's workspace. */
  directory?: string;
}

export function findEntrance(root: HTMLElement): Entrance {
  if (typeof acquireVsCodeApi !== "function") return throughServer();
  const editor = acquireVsCodeApi();
  const { directory, route } = JSON.parse(root.dataset.start ?? "{}") as { directory?: string; route?: Route };
  if (route) navigate(route.screen, route.item, route.view);
  return { transport: throughEditor((message) => editor.postMessage(message)), directory };
}

function throughServer(): Entrance {
  const signIn = (): boolean => {
    const given = new URLSearchParams(location.hash.slice(1));
    if (!given.has("token")) return false;
    for (const key of ["token", "directory"]) {
      // The second is for other tabs. Only this port's page can read it, and a token ends with its command.
      for (const storage of [sessionStorage, localStorage]) storage.setItem(key, given.get(key) ?? "");
    }
    // Out of the address bar, from where it would be copied and shown.
    history.replaceState(null, "", location.pathname);
    return true;
  };
  signIn();
  // A new address that differs only after the `#` does not load the page again by itself.
  addEventListener("hashchange", () => signIn() && location.reload());
  const stored = (key: string): string => sessionStorage.getItem(key) ?? localStorage.getItem(key) ?? "";
  const token = /^\w+$/.exec(stored("token"))?.[0] ?? "none";
  const transport: Transport = (listener) => {
    const socket = new WebSocket(`ws://${location.host}/ws`, ["hotplate", token]);
    const message = "`hotplate console` is not running any more";
    let hasOpened = false;
    socket.onopen = () => (hasOpened = true);
    socket.onmessage = ({ data }) => listener.frame(String(data));
    socket.onclose = () => listener.closed(hasOpened ? undefined : new HotplateError({ code: "unreachable", message }));
    const send = (frame: string): void => {
      // A closing socket would log an error. The call fails once it has closed.
      if (socket.readyState === WebSocket.OPEN) socket.send(frame);
    };
    return { send, close: () => socket.close() };
  };
  return { transport, directory: stored("directory") || undefined };
}

function throughEditor(post: (message: Relayed) => void): Transport {
  const listeners = new Map<number, LinkListener>();
  // The extension may still hold the links of an earlier load of this page.
  let lastLink = Date.now();
  addEventListener("message", ({ data }: MessageEvent<ToConsole>) => {
    if ("route" in data) return navigate(data.route.screen, data.route.item, data.route.view);
    const listener = listeners.get(data.link);
    if ("frame" in data) listener?.frame(data.frame);
    else if ("closed" in data)
      listener?.closed(data.problem ? new HotplateError({ code: "unreachable", message: data.problem }) : undefined);
  });
  return (listener) => {
    const link = ++lastLink;
    listeners.set(link, listener);
    post({ link, open: true });
    return {
      send: (frame) => post({ link, frame }),
      close: () => listeners.delete(link) && post({ link, closed: true }),
    };
  };
}
