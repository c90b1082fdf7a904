import { useState, type ReactNode } from "react";

import type { Hotplate } from "../../../shared/types.js";
import { useAction, useQuery, useSession } from "../hooks.js";
import { Form, Loaded, Picker, Problem, TextField } from "../parts.js";
import { navigate } from "../route.js";
import { unseen } from "./attach.js";
import { TerminalView } from "./TerminalView.js";

export async function openTerminal(client: Hotplate, directory: string): Promise<void> {
  const { terminalId } = await client.call("OpenTerminal", {}, { directory });
  unseen.add(terminalId);
  navigate("terminals", terminalId);
}

export function Terminals({ item }: { item?: string }): ReactNode {
  const query = useQuery((client) => client.call("ListTerminals"), { events: ["terminalOpened", "terminalClosed"] });
  return (
    <Loaded query={query} plugin="terminal">
      {(terminals) => (
        <div className="split">
          <aside>
            <button onClick={() => navigate("terminals")}>New terminal</button>
            <Picker
              label="Terminals"
              rows={terminals.map(({ terminalId: id, directory, command }) => {
                return { id, group: directory, title: command.join(" "), note: id.slice(-6) };
              })}
              chosen={item}
              onChoose={(id) => navigate("terminals", id)}
            />
          </aside>
          <section>
            {item ? (
              <TerminalView
                key={item}
                terminalId={item}
                terminal={terminals.find(({ terminalId }) => terminalId === item)}
              />
            ) : (
              <NewTerminal />
            )}
          </section>
        </div>
      )}
    </Loaded>
  );
}

function NewTerminal(): ReactNode {
  const session = useSession();
  const [directory, setDirectory] = useState(session.directory);
  const opening = useAction();
  return (
    <Form onSubmit={() => opening.run(() => openTerminal(session.client, directory))}>
      <h2>New terminal</h2>
      <p className="hint">A shell on the host. It keeps running when you leave this page.</p>
      <TextField label="Directory" value={directory} onChange={setDirectory} />
      <div className="buttons">
        <button className="primary">Open</button>
      </div>
      <Problem of={opening.problem} />
    </Form>
  );
}
