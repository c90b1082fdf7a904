import { FitAddon } from "@xterm/addon-fit";
import { Terminal as Screen } from "@xterm/xterm";
import { useEffect, useRef, useState, type ReactNode } from "react";

import { messageOf, type Terminal } from "../../../shared/types.js";
import { useAction, useSession } from "../hooks.js";
import { Problem } from "../parts.js";
import { navigate } from "../route.js";
import { attach, type Frame } from "./attach.js";
import { allowStylesThroughObjectModel } from "./styles.js";

/** `terminal` is absent once it has ended. */
export function TerminalView({ terminalId, terminal }: { terminalId: string; terminal?: Terminal }): ReactNode {
  const { host, client } = useSession();
  const [holder, closer] = [useRef<HTMLDivElement>(null), useRef<HTMLButtonElement>(null)];
  const [ending, setEnding] = useState<string>();
  const [problem, setProblem] = useState<string>();
  const closing = useAction();
  useEffect(() => {
    allowStylesThroughObjectModel();
    const element = holder.current as HTMLElement;
    const { fontFamily, backgroundColor: background } = getComputedStyle(element);
    const [screen, fit] = [
      new Screen({ fontFamily, fontSize: 13, minimumContrastRatio: 4.5, scrollback: 10_000, theme: { background } }),
      new FitAddon(),
    ];
    screen.loadAddon(fit);
    screen.open(element);
    fit.fit();
    screen.focus();
    // Tab belongs to the shell, so another key must lead out.
    screen.attachCustomKeyEventHandler((event) => {
      if (event.key !== "F6") return true;
      event.preventDefault();
      closer.current?.focus();
      return false;
    });
    const frame: Frame = {
      room: () => fit.proposeDimensions(),
      onChange: (listener) => {
        const resizes = new ResizeObserver(listener);
        resizes.observe(element);
        return () => resizes.disconnect();
      },
    };
    const leaving = new AbortController();
    const end = (how: string): void => {
      setEnding(how);
      // Nothing is written for another size any more.
      screen.write("", () => leaving.signal.aborted || fit.fit());
    };
    attach(host, terminalId, screen, frame, leaving.signal, setProblem).then(end, (error: unknown) => {
      if (!leaving.signal.aborted) setProblem(messageOf(error));
    });
    return () => {
      leaving.abort();
      screen.dispose();
    };
  }, [host, terminalId, holder, closer]);
  const close = async (): Promise<void> => {
    if (terminal) await client.call("CloseTerminal", { terminalId });
    navigate("terminals");
  };
  return (
    <>
      <header>
        <div>
          <h2>{terminal?.command.join(" ") ?? "Terminal"}</h2>
          <p className="facts">
            <span>{terminal?.directory}</span>
            <span role="status">{ending ?? "F6 leaves the terminal"}</span>
          </p>
        </div>
        <button ref={closer} onClick={() => closing.run(close)}>
          Close
        </button>
      </header>
      <Problem of={closing.problem ?? problem} />
      <div className="terminal-frame">
        <div ref={holder} />
      </div>
    </>
  );
}
