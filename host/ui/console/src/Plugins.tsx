import { type ReactNode, useEffect } from "react";

import { useAction, useQuery, useSession } from "./hooks.js";
import { Empty, Loaded, Problem, Status } from "./parts.js";

/** No event says that a plugin's start is taking long, or has ended after all. */
const BETWEEN_LOOKS_MS = 1000;

export function Plugins(): ReactNode {
  const { client } = useSession();
  const query = useQuery(() => client.call("ListPlugins"));
  useEffect(() => {
    const timer = setInterval(query.reload, BETWEEN_LOOKS_MS);
    return () => clearInterval(timer);
  }, [query.reload]);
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
                    <td>{isolation === "worker" ? (pid ? `worker ${pid}` : state === "active" && "a worker, once it is used") : "the host"}</td>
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
