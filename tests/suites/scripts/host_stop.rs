//! A job can tell that the host is stopping, and that is no failure.

use crate::support::*;

const PYTHON: &str = r#"import time
from hotplate import Context, command, job, on_job_failed

@job
def watch(context: Context):
    context.progress("begun")
    while not context.is_stopping: time.sleep(0.01)
    return "saved"

@job
def wait(context: Context):
    task = context.call("StartNewTask", {"text": "sleep 600", "configuration": {"runner": "shell"}})
    context.progress("begun")
    raise RuntimeError(context.call("WaitTask", task)["status"])

@job
def fail(): raise RuntimeError("no")

@on_job_failed
def failed(job, context: Context): (context.caller.directory / f"failed-{job.kind}").touch()

@command(timeout=None)
def run(kind: str, context: Context): return context.job(kind, "a").run()
"#;
const JAVASCRIPT: &str = r#"import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { command, job, onJobFailed } from "hotplate";

job("watch", async (_, { progress, stopping }) => {
  await Promise.all([once(stopping, "abort"), progress("begun")]);
  return "saved";
});
job("wait", async (_, { call, progress }) => {
  const task = await call("StartNewTask", { text: "sleep 600", configuration: { runner: "shell" } });
  await progress("begun");
  throw new Error((await call("WaitTask", task)).status);
});
job("fail", () => { throw new Error("no"); });
onJobFailed(({ kind }, { caller }) => writeFileSync(`${caller.directory}/failed-${kind}`, ""));
command("Run", { timeoutMs: Infinity }, ({ kind }, { job }) => job(kind, "a").run());
"#;

#[test]
#[ignore = "needs Python and Node; run by `tests/run scripts`"]
fn a_job_learns_of_the_stop_and_has_not_failed() {
    for (file, source) in [("plugins/a.plugin.py", PYTHON), ("plugins/a.plugin.mjs", JAVASCRIPT)] {
        let sandbox = Sandbox::for_scripts(&[TASKS, PROCESS]);
        sandbox.save(file, source);
        sandbox.configure("limits.shutdown = '10m'");
        let (sandbox, mut host, mut peer) = sandbox.served();
        peer.fails("Run", json!({ "kind": "fail" }), "failed");
        let [watching, waiting] = ["watch", "wait"].map(|kind| {
            let call = peer.send("Run", json!({ "kind": kind }));
            assert_eq!(peer.progress(call), "begun");
            call
        });
        signal(host.pid(), Signal::TERM);
        assert_eq!(peer.result(watching), "saved");
        assert_contains(peer.failure(waiting, "unavailable"), "the host stopped during the job");
        host.wait();
        assert_eq!(sandbox.sh("ls"), "failed-fail\n");
    }
}
