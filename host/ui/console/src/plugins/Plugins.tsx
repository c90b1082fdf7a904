import type { ReactNode } from "react";

import { BETWEEN_LOOKS_MS } from "../../../shared/plugins.js";
import { useQuery } from "../hooks.js";
import { Empty, Loaded } from "../parts.js";
import { usePolling } from "../polling.js";
import { PluginRow } from "./PluginRow.js";

export function Plugins(): ReactNode {
  const query = useQuery((client) => client.call("ListPlugins"));
  usePolling(query, BETWEEN_LOOKS_MS);
  const loads = query.data?.map(({ name, generation, source, error }) => [name, generation, source, error]);
  const rollbacks = useQuery((client) => client.call("ListPluginRollbacks"), { key: JSON.stringify(loads) }).data ?? [];
  return (
    <section className="scroller wide">
      <h2>Plugins</h2>
      <Loaded query={query}>
        {(plugins) =>
          plugins.length === 0 ? (
            <Empty title="No plugins">
              <code>hotplate plugin new</code> writes one.
            </Empty>
          ) : (
            <ul aria-label="Plugins" className="plugins">
              {plugins.map((plugin) => (
                <PluginRow key={plugin.name} plugin={plugin} canRollBack={rollbacks.includes(plugin.name)} onChange={query.reload} />
              ))}
            </ul>
          )
        }
      </Loaded>
    </section>
  );
}
