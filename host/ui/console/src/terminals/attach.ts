// Joins a terminal on the page to one on the host.

import type { Terminal as Screen } from "@xterm/xterm";

import { hasCode, messageOf } from "../../../shared/types.js";
import type { HostClient } from "../host.js";

interface Piece {
  text: string;
  next: number;
  skipped: number;
  modes?: string;
  scrollback: boolean;
}

/** Terminals that this page has opened and not shown yet, whose first output is not old. */
export const unseen = new Set<string>();

/** Carries on from where it was after a reconnection. Resolves with how the terminal ended. */
export async function attach(
  host: HostClient,
  terminalId: string,
  screen: Screen,
  signal: AbortSignal,
  onProblem: (problem?: string) => void,
): Promise<string> {
  const onState = (state: string): void => void (state === "connected" && resize());
  const client = await host.connect({ wait: true, signal, onState });
  const report = (error: unknown): void => onProblem(signal.aborted ? undefined : messageOf(error));
  const resize = (): void =>
    // It fails only if the attachment does, or if the terminal has ended.
    void client.call("ResizeTerminal", { terminalId, columns: screen.cols, rows: screen.rows }).catch(() => {});
  // Scrollback may hold questions to the terminal, which were answered long ago.
  const isFresh = unseen.delete(terminalId);
  let [offset, oldPieces] = [0, 0];
  // The latest size holds for everyone, so the tab that is in use asks again.
  screen.textarea?.addEventListener("focus", resize);
  const listeners = [
    screen.onResize(resize),
    { dispose: () => screen.textarea?.removeEventListener("focus", resize) },
    screen.onData((text) => {
      if (oldPieces === 0) client.call("WriteTerminal", { terminalId, text }).then(() => onProblem(), report);
    }),
  ];
  const onProgress = (value: unknown): void => {
    const { text, next, skipped, modes = "", scrollback } = value as Piece;
    if (skipped > 0) screen.write(`\r\n\x1b[0;2m[${skipped} bytes of output are no longer kept]\x1b[0m\r\n`);
    const isOld = Number(scrollback && !(isFresh && offset === 0));
    oldPieces += isOld;
    screen.write(modes + text, () => (oldPieces -= isOld));
    offset = next;
  };
  try {
    resize();
    for (;;) {
      const ending = await client
        .call("AttachTerminal", { terminalId, offset }, { signal, onProgress })
        .catch((error: unknown) => {
          if (!hasCode(error, "disconnected") || client.state === "closed") throw error;
        });
      if (typeof ending?.exitCode === "number") return `Exited with status ${ending.exitCode}`;
      if (ending) return ending.signal ? `Killed by signal ${ending.signal}` : "Closed";
    }
  } finally {
    listeners.forEach((listener) => listener.dispose());
    client.close();
  }
}
