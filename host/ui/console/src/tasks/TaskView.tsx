import type { ReactNode } from "react";

import { whenFocusIsLost } from "../focus.js";
import { Empty, Loaded } from "../parts.js";
import { useRoute } from "../route.js";
import { Changes } from "./Changes.js";
import { Composer } from "./Composer.js";
import { Heading } from "./Heading.js";
import { CurrentPlan } from "./Plan.js";
import { Awaited } from "./Subtasks.js";
import { Transcript } from "./Transcript.js";
import { useTask } from "./useTask.js";

/** Never another button, which a second key press would work. On a phone the message box would bring up the keyboard. */
const keepFocus = whenFocusIsLost((view) =>
  view.querySelector<HTMLElement>(matchMedia("(pointer: coarse)").matches ? ".transcript" : ".composer textarea"),
);

export function TaskView({ taskId }: { taskId: string }): ReactNode {
  const query = useTask(taskId);
  const showsChanges = useRoute().view === "changes";
  return (
    <Loaded query={query}>
      {(task) =>
        task ? (
          <div ref={keepFocus} className="task">
            <Heading task={task} showsChanges={showsChanges} />
            <CurrentPlan plan={task.plan} />
            {showsChanges ? <Changes task={task} /> : <Transcript task={task} />}
            <footer>
              {task.host && <p className="hint">Another host is running this task, at {task.host}.</p>}
              <Awaited task={task} />
              <Composer task={task} />
            </footer>
          </div>
        ) : (
          <Empty title="No such task">It may have been deleted.</Empty>
        )
      }
    </Loaded>
  );
}
