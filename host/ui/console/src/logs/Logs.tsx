import { toJson } from "hotplate-client";
import type { ReactNode } from "react";

import { withControlsVisible } from "../../../shared/asks.js";
import { AUDIT_TRAIL } from "../../../shared/plugins.js";
import { useQuery } from "../hooks.js";
import { useKept } from "../kept.js";
import { Picker } from "../parts.js";
import { asPrinted } from "../printed.js";
import { navigate } from "../route.js";
import { Journal } from "./Journal.js";

/** No plugin can have this name. */
const EVERYTHING = "*";

function Log({ plugin }: { plugin?: string }): ReactNode {
  return (
    <Journal
      title={plugin ? `Log of ${plugin}` : "Log"}
      filter=""
      read={(client, limit) => client.call("ReadPluginLog", { plugin, limit })}
      columns={["Level", "From", "Message"]}
      cellsOf={({ level, plugin, message }) => [
        <span className={`state ${level}`}>{level}</span>,
        plugin ?? "host",
        <pre>{withControlsVisible(asPrinted(message))}</pre>,
      ]}
    />
  );
}

function AuditTrail(): ReactNode {
  const [filter, setFilter] = useKept("audit filter", { command: "", token: "", task: "" });
  const [command, token, task] = [filter.command.trim(), filter.token.trim(), filter.task.trim().replace("…", "")];
  const query = { command: command ? `*${command}*` : undefined, token: token || undefined, task: task || undefined };
  const hints = { command: "Part of a command", token: "A token's name", task: "End of a task's or run's id" };
  return (
    <Journal
      title="Audit trail"
      filter={JSON.stringify(query)}
      read={(client, limit) => client.call("ReadAuditTrail", { ...query, limit })}
      columns={["By", "Command", "Outcome", "On"]}
      cellsOf={({ by, via, task, command, outcome, names = {}, directory }) => [
        <>
          {withControlsVisible(by)} {via && <span className="tag">via {via}</span>}{" "}
          {task && (
            <button className="link" onClick={() => navigate("tasks", task)}>
              its task
            </button>
          )}
        </>,
        withControlsVisible(command),
        <span className={`state ${{ ok: "completed", started: "running" }[outcome] ?? "failed"}`}>{outcome}</span>,
        <>
          {Object.entries(names).map(([key, value]) => (
            <p key={key}>{withControlsVisible(`${key}: ${typeof value === "string" ? value : toJson(value)}`)}</p>
          ))}
          <span className="hint">{withControlsVisible(directory)}</span>
        </>,
      ]}
    >
      {(["command", "token", "task"] as const).map((key) => (
        <input
          key={key}
          type="search"
          aria-label={hints[key]}
          placeholder={hints[key]}
          value={filter[key]}
          onChange={({ target }) => setFilter({ ...filter, [key]: target.value })}
        />
      ))}
    </Journal>
  );
}

export function Logs({ item = EVERYTHING }: { item?: string }): ReactNode {
  const plugins = useQuery((client) => client.call("ListPlugins")).data ?? [];
  const rows = [
    { id: AUDIT_TRAIL, group: "Host", title: "Audit trail" },
    { id: EVERYTHING, group: "Host", title: "The whole log" },
    ...plugins.map(({ name }) => ({ id: name, group: "Plugins", title: name })),
  ];
  return (
    <div className="split">
      <aside>
        <Picker label="Logs" rows={rows} chosen={item} onChoose={(id) => navigate("logs", id)} />
      </aside>
      <section>{item === AUDIT_TRAIL ? <AuditTrail /> : <Log key={item} plugin={item === EVERYTHING ? undefined : item} />}</section>
    </div>
  );
}
