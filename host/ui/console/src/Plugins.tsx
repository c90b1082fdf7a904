import type { ReactNode } from "react";

import { useAction, useQuery, useSession } from "./hooks.js";
import { Empty, Loaded, Problem, Status } from "./parts.js";

export function Plugins(): ReactNode {
  const { client } = useSession();
  const query = useQuery(() => client.call("ListPlugins"));
  const reloading = useAction();
  return (
    <section className="scroller wide">
      <h2>Plugins</h2>
      <Problem of={reloading.problem} />
      <Loaded query={query}>
        {(plugins) =>
          plugins.length === 0 ? (
            <Empty title="No plugins">
              <code>hotplate plugin new</code> writes one.
            </Empty>
          ) : (
            <table className="plugins">
              <thead>
                <tr>
                  {["Plugin", "State", "Generation", "Version", "Runs in", "Source and last error", ""].map(
                    (heading) => (
                      <th key={heading}>{heading}</th>
                    ),
                  )}
                </tr>
              </thead>
              <tbody>
                {plugins.map(({ name, state, generation, version, isolation, pid, source, error }) => (
                  <tr key={name}>
                    <th scope="row">{name}</th>
                    <td>
                      <Status of={state} />
                    </td>
                    <td>{generation}</td>
                    <td>{version}</td>
                    <td>{isolation === "worker" ? pid && `worker ${pid}` : "the host"}</td>
                    <td className="source">
                      {source}
                      {error && <Problem of={error} />}
                    </td>
                    <td>
                      <button
                        aria-label={`Reload ${name}`}
                        onClick={() => reloading.run(() => client.call("ReloadPlugin", { name }))}
                      >
                        Reload
                      </button>
                    </td>
                  </tr>
                ))}
              </tbody>
            </table>
          )
        }
      </Loaded>
    </section>
  );
}
