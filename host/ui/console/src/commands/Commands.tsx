import type { ReactNode } from "react";

import { useQuery } from "../hooks.js";
import { useKept } from "../kept.js";
import { Empty, Loaded, Picker, Status } from "../parts.js";
import { navigate } from "../route.js";
import { useCalls } from "./calls.js";
import { CommandForm } from "./CommandForm.js";

export function Commands({ item }: { item?: string }): ReactNode {
  const query = useQuery((client) => client.call("Describe"));
  const [filter, setFilter] = useKept("commands.filter", "");
  const calls = useCalls();
  return (
    <Loaded query={query}>
      {({ commands }) => {
        const callable = commands.filter(({ internal }) => !internal);
        const chosen = callable.find(({ name }) => name === item);
        const rows = callable
          .map(({ name, plugin }) => {
            const note = calls.get(name)?.state === "running" && <Status of="running" />;
            return { id: name, title: name, group: plugin ?? "host", note };
          })
          .filter(({ id, group }) => `${group} ${id}`.toLowerCase().includes(filter.toLowerCase()));
        return (
          <div className="split">
            <aside>
              <input
                type="search"
                aria-label="Filter commands"
                placeholder="Filter"
                value={filter}
                onChange={({ target }) => setFilter(target.value)}
              />
              <Picker label="Commands" rows={rows} chosen={item} onChoose={(name) => navigate("commands", name)} />
            </aside>
            <section>
              {chosen ? (
                <CommandForm key={chosen.name} command={chosen} call={calls.get(chosen.name)} />
              ) : (
                <Empty title={item ? `${item} is not loaded` : "Choose a command"}>
                  Each has a form, made from its schema.
                </Empty>
              )}
            </section>
          </div>
        );
      }}
    </Loaded>
  );
}
