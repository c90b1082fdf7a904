import type { ReactNode } from "react";

import { listTasks } from "../../../shared/listing.js";
import { hasCode } from "../../../shared/types.js";
import { useQuery } from "../hooks.js";
import { MissingPlugin } from "../parts.js";
import { navigate } from "../route.js";
import { NewTask } from "./NewTask.js";
import { NotificationSwitch } from "./notifications.js";
import { LIST_EVENTS, TaskList } from "./TaskList.js";
import { TaskView } from "./TaskView.js";

export function Tasks({ item }: { item?: string }): ReactNode {
  const active = useQuery((client) => listTasks(client, { status: ["running", "waiting"], limit: 500 }), {
    events: LIST_EVENTS,
  });
  if (hasCode(active.error, "unknown_command")) return <MissingPlugin name="tasks" />;
  // Nothing waits for that query, since the first one by status has the host index an earlier release's tasks.
  return (
    <div className="split">
      <aside>
        <button onClick={() => navigate("tasks")}>New task</button>
        <TaskList active={active.data?.tasks ?? []} chosen={item} />
        <NotificationSwitch />
      </aside>
      <section>{item ? <TaskView key={item} taskId={item} /> : <NewTask />}</section>
    </div>
  );
}
