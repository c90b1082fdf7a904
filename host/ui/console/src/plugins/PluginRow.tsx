import { useState, type ReactNode } from "react";

import { isBuiltIn, kindOf, scriptErrorOf, type Plugin } from "../../../shared/plugins.js";
import { useAction, useSession } from "../hooks.js";
import { Problem, Sentence, Status } from "../parts.js";
import { navigate } from "../route.js";

function processOf({ asleep, isolation, pid, state }: Plugin): string | undefined {
  if (state !== "active") return undefined;
  if (isolation !== "worker") return "in the host's process";
  return asleep ? "asleep until it is used" : `worker ${pid}`;
}

export function PluginRow(props: { plugin: Plugin; canRollBack: boolean; onChange: () => void }): ReactNode {
  const { plugin, onChange } = props;
  const { client } = useSession();
  const { name, state, generation, version, source, error } = plugin;
  const action = useAction();
  // What a button has led to is shown only for as long as the plugin stays as it was then.
  const standing = JSON.stringify([generation, source, error]);
  const [triedAt, setTriedAt] = useState<string>();
  const [rolledBackFrom, setRolledBackFrom] = useState<number>();
  const run = (work: () => Promise<unknown>): void =>
    action.run(() => {
      setTriedAt(standing);
      setRolledBackFrom(undefined);
      return work().finally(onChange);
    });
  const rollBack = (): Promise<void> =>
    client.call("RollBackPlugin", { name }).then(() => setRolledBackFrom(generation));
  return (
    <li aria-label={name}>
      <h3>{name}</h3>
      <Status of={state} />
      <div className="about">
        <p className="facts">
          <span>{kindOf(plugin)}</span>
          <span>{version && `version ${version}`}</span>
          <span>{generation > 0 && `generation ${generation}`}</span>
          <span>{processOf(plugin)}</span>
        </p>
        {!isBuiltIn(plugin) && <code>{source}</code>}
      </div>
      <div className="buttons">
        {props.canRollBack && (
          <button aria-label={`Roll back ${name}`} aria-disabled={action.isBusy} onClick={() => run(rollBack)}>
            Roll back
          </button>
        )}
        <button aria-label={`Log of ${name}`} onClick={() => navigate("logs", name)}>
          Log
        </button>
        <button
          aria-label={`Reload ${name}`}
          aria-disabled={action.isBusy}
          onClick={() => run(() => client.call("ReloadPlugin", { name }))}
        >
          Reload
        </button>
      </div>
      {error && <Failure plugin={plugin} error={error} />}
      {triedAt === standing && action.problem !== error && <Problem of={action.problem} />}
      {rolledBackFrom === generation - 1 && (
        <p role="status" className="success">
          Rolled back to the build before. Rolling back again undoes that.
        </p>
      )}
    </li>
  );
}

function Failure({ plugin, error }: { plugin: Plugin; error: string }): ReactNode {
  const place = scriptErrorOf(plugin);
  return (
    <div role="alert" className="problem">
      {place && (
        <p title={place.path}>
          <strong>
            {place.path.split("/").at(-1)}, line {place.line}
          </strong>
        </p>
      )}
      <Sentence text={place?.message ?? error} />
      {plugin.state === "active" && <p className="hint">The code that loaded last is still serving.</p>}
    </div>
  );
}
