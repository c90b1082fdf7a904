import type { ReactNode } from "react";

import { listTasks } from "../../../shared/listing.js";
import { useQuery } from "../hooks.js";
import { navigate } from "../route.js";
import { NewTask } from "./NewTask.js";
import { LIST_EVENTS, TaskList } from "./TaskList.js";
import { TaskView } from "./TaskView.js";

export function Tasks({ item }: { item?: string }): ReactNode {
  const active = useQuery((client) => listTasks(client, { status: ["running", "waiting"], limit: 500 }), {
    events: LIST_EVENTS,
  });
  // Nothing waits for that query, since the first one by status may have the host index its tasks.
  return (
    <div className="split">
      <aside>
        <button onClick={() => navigate("tasks")}>New task</button>
        <TaskList active={active.data?.tasks ?? []} chosen={item} />
      </aside>
      <section>{item ? <TaskView key={item} taskId={item} /> : <NewTask />}</section>
    </div>
  );
}
