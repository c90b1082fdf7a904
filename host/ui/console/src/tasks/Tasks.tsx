import type { ReactNode } from "react";

import { listTasks } from "../../../shared/listing.js";
import { useQuery } from "../hooks.js";
import { Loaded } from "../parts.js";
import { navigate } from "../route.js";
import { NewTask } from "./NewTask.js";
import { NotificationSwitch } from "./notifications.js";
import { LIST_EVENTS, TaskList } from "./TaskList.js";
import { TaskView } from "./TaskView.js";

export function Tasks({ item }: { item?: string }): ReactNode {
  const active = useQuery((client) => listTasks(client, { status: ["running", "waiting"], limit: 500 }), {
    events: LIST_EVENTS,
  });
  return (
    <Loaded query={active} plugin="tasks">
      {({ tasks }) => (
        <div className="split">
          <aside>
            <button onClick={() => navigate("tasks")}>New task</button>
            <TaskList active={tasks} chosen={item} />
            <NotificationSwitch />
          </aside>
          <section>{item ? <TaskView key={item} taskId={item} /> : <NewTask />}</section>
        </div>
      )}
    </Loaded>
  );
}
