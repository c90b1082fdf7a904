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
  size?: [number, number];
}

/** Another client may ask for any size. */
const [MOST_COLUMNS, MOST_ROWS] = [1000, 500];
/** How a terminal answers a program's question about its kind, cursor, modes, colours or focus. No key sends these. */
// eslint-disable-next-line no-control-regex
const ANSWER = /^\x1b(\[[?>]?[\d;]*(\$y|[cnRtIO])|[P\]])/;

export interface Frame {
  /** The size that would fit. */
  room: () => { cols: number; rows: number } | undefined;
  /** Returns what stops the calls. */
  onChange: (listener: () => void) => () => void;
}

/** Terminals that this page has opened and not shown yet, whose first output is not old. */
export const unseen = new Set<string>();

/**
 * Carries on from where it was after a reconnection. Resolves with how the terminal ended. The screen always has the size
 * that its output was written for, so a replay leaves it as it was.
 */
export async function attach(
  host: HostClient,
  terminalId: string,
  screen: Screen,
  frame: Frame,
  signal: AbortSignal,
  onProblem: (problem?: string) => void,
): Promise<string> {
  const onState = (state: string): void => void (state === "connected" && resize());
  const client = await host.connect({ wait: true, signal, onState });
  const report = (error: unknown): void => onProblem(signal.aborted ? undefined : messageOf(error));
  const resize = (): void => {
    const { cols: columns = 0, rows = 0 } = frame.room() ?? {};
    // It fails only if the attachment does, or if the terminal has ended.
    if (columns > 0 && rows > 0) client.call("ResizeTerminal", { terminalId, columns, rows }).catch(() => {});
  };
  // Scrollback may hold questions to the terminal, which were answered long ago.
  const isFresh = unseen.delete(terminalId);
  let [offset, oldPieces] = [0, 0];
  // The latest size holds for everyone, so the tab that is in use asks again.
  screen.textarea?.addEventListener("focus", resize);
  const listeners = [
    { dispose: frame.onChange(resize) },
    { dispose: () => screen.textarea?.removeEventListener("focus", resize) },
    screen.onData((text) => {
      if (oldPieces > 0 && ANSWER.test(text)) return;
      client.call("WriteTerminal", { terminalId, text }).then(() => onProblem(), report);
    }),
  ];
  const onProgress = (value: unknown): void => {
    const { text, next, skipped, modes = "", scrollback, size = [screen.cols, screen.rows] as const } = value as Piece;
    // In its turn, since a write is only queued.
    screen.write("", () => screen.resize(Math.min(size[0], MOST_COLUMNS), Math.min(size[1], MOST_ROWS)));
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
        .call("AttachTerminal", { terminalId, offset, sizes: true }, { signal, onProgress })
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
