import { useState, type ReactNode } from "react";

import { placeOf, type Hotplate, type Output, type Task } from "../../../shared/types.js";
import { useQuery } from "../hooks.js";
import { Loaded, Picker, Status, type Row } from "../parts.js";
import { navigate } from "../route.js";
import { NewTask } from "./NewTask.js";
import { TaskView } from "./TaskView.js";

async function newest(client: Hotplate, pages: number): Promise<Output<"ListTasks">> {
  let page = await client.call("ListTasks");
  const { tasks } = page;
  for (let loaded = 1; loaded < pages && page.next; loaded++) {
    page = await client.call("ListTasks", { cursor: page.next });
    tasks.push(...page.tasks);
  }
  return { tasks, next: page.next };
}

function rowOf({ taskId, title, status, directory }: Task): Row {
  const { repository, worktree } = placeOf(directory);
  const note = (
    <>
      <Status of={status} /> {worktree && <span className="tag">{worktree}</span>}
    </>
  );
  return { id: taskId, group: repository, title, note };
}

export function Tasks({ item }: { item?: string }): ReactNode {
  const [pages, setPages] = useState(1);
  const query = useQuery((client) => newest(client, pages), {
    events: ["taskCreated", "taskStatusChanged", "taskDeleted"],
    key: pages,
  });
  return (
    <Loaded query={query} plugin="tasks">
      {({ tasks, next }) => (
        <div className="split">
          <aside>
            <button onClick={() => navigate("tasks")}>New task</button>
            <Picker label="Tasks" rows={tasks.map(rowOf)} chosen={item} onChoose={(id) => navigate("tasks", id)} />
            {next && <button onClick={() => setPages(pages + 1)}>Older tasks</button>}
          </aside>
          <section>{item ? <TaskView key={item} taskId={item} /> : <NewTask />}</section>
        </div>
      )}
    </Loaded>
  );
}
