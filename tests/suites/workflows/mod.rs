//! Workflows on a real host. `behaviours` is what every SDK does alike, and the rest use the one in Rust.

mod behaviours;
mod chaos;
mod hosts;
mod mistakes;
mod rights;
mod tasks;
mod testing;
mod triggers;

use crate::support::*;

/// That of GitHub's own example.
const KEY: &str = "It's a Secret to Everybody";
const RUST: &str = "libflows.so";
const PYTHON: &str = "python-2/flows.plugin.py";
const JAVASCRIPT: &str = "javascript-2/flows.plugin.mjs";
const LIBRARIES: [&str; 4] = ["libhotplate_workflows.so", TASKS, PROCESS, ACP];

struct Stage {
    peer: Peer,
    host: Host,
    sandbox: Sandbox,
}

fn configure(sandbox: &Sandbox, toml: &str) {
    let listeners = "listeners.tcp.address = 0\nlisteners.http.address = 0";
    // So that these tests need no particular kernel.
    let unconfined = "plugins.tasks.defaults.sandbox = 'off'";
    sandbox.configure_agent(
        &["--resume"],
        &format!("{listeners}\n{unconfined}\nlimits.shutdown = '1s'\nplugins.flows.key = {KEY:?}\n{toml}"),
    );
}

fn sandbox_with(flows: &str, toml: &str) -> Sandbox {
    let sandbox = if flows == RUST { Sandbox::new(&LIBRARIES) } else { Sandbox::for_scripts(&LIBRARIES) };
    match flows.split_once('/') {
        Some((_, name)) => sandbox
            .install_bytes(&std::fs::read(checkout().join("tests/releases").join(flows)).unwrap(), name),
        None => sandbox.install(flows, flows),
    }
    configure(&sandbox, toml);
    sandbox
}

impl Stage {
    fn new(flows: &str) -> Self {
        Self::serve(sandbox_with(flows, ""))
    }

    fn serve(sandbox: Sandbox) -> Self {
        let (sandbox, host, mut peer) = sandbox.served();
        peer.until_flows_load();
        Self { peer, host, sandbox }
    }

    fn restart(&mut self, how: Signal) {
        self.host.stop_with(how);
        self.host = self.sandbox.serve();
        self.peer = self.host.connect();
        self.peer.until_flows_load();
    }

    fn edit(&mut self, edition: u32) {
        let before = self.peer.plugin("flows")["generation"].take();
        configure(&self.sandbox, &format!("plugins.flows.edition = {edition}"));
        wait_until("the edit has loaded", || self.peer.plugin("flows")["generation"] != before);
    }

    /// What its steps have done, in order.
    fn marks(&self) -> String {
        std::fs::read_to_string(self.sandbox.path("work/marks"))
            .unwrap_or_default()
            .trim()
            .replace('\n', ", ")
    }

    #[track_caller]
    fn until_marked(&self, name: &str, times: usize) {
        wait_until(name, || self.marks().split(", ").filter(|mark| *mark == name).count() >= times);
    }

    fn connect_as(&self, token: &[&str]) -> Peer {
        self.host.connect_with(&self.sandbox.token(token))
    }
}

impl Peer {
    fn until_flows_load(&mut self) {
        wait_until("it has loaded", || self.plugin("flows")["state"] == "active");
    }

    /// `run` is what a workflow's command has answered.
    #[track_caller]
    fn run_when(&mut self, run: &Value, status: &str) -> Value {
        wait_for(status, || {
            let now = self.ok("GetWorkflowRun", run.clone());
            assert!([status, "running", "waiting"].contains(&&*text(&now["status"])), "{now:#}");
            Some(now).filter(|now| now["status"] == status)
        })
    }

    #[track_caller]
    fn result_of(&mut self, run: &Value) -> Value {
        let mut ended = self.ok("WaitWorkflowRun", run.clone());
        assert_eq!(ended["status"], "completed", "{ended:#}");
        ended["result"].take()
    }

    #[track_caller]
    fn run_to_end(&mut self, workflow: &str, input: Value) -> Value {
        let run = self.ok(workflow, input);
        self.result_of(&run)
    }

    #[track_caller]
    fn error_of(&mut self, run: &Value, code: &str) -> String {
        let ended = self.run_when(run, "failed");
        assert_eq!(ended["error"]["code"], code, "{ended:#}");
        text(&ended["error"]["message"])
    }

    #[track_caller]
    fn ask_of(&mut self, run: &Value) -> Value {
        wait_for("it asks", || {
            let now = self.run_when(run, "waiting");
            let mut asks = now["steps"].as_array().unwrap().iter().map(|step| &step["ask"]);
            asks.find(|ask| ask.is_object() && ask["answer"].is_null()).cloned()
        })
    }

    #[track_caller]
    fn answer_run(&mut self, run: &Value, approve: bool) {
        self.ask_of(run);
        self.ok("AnswerWorkflowRun", answer(run, approve));
    }

    fn runs(&mut self, filter: Value) -> Vec<String> {
        column(&self.ok("ListWorkflowRuns", filter)["runs"], "runId")
    }

    fn task_count(&mut self) -> usize {
        column(&self.ok("ListTasks", json!({}))["tasks"], "taskId").len()
    }
}

fn answer(run: &Value, approve: bool) -> Value {
    json!({ "runId": run["runId"], "approve": approve })
}

fn submitting(result: Value) -> Value {
    json!(["tool", "SubmitResult", result])
}
