//! Driving the scripted agent.

use super::*;

pub const ACP: &str = "libhotplate_acp.so";
pub const CATALOG: &str = "libhotplate_catalog.so";

/// A prompt that has the agent perform `steps`.
pub fn script(steps: Value) -> String {
    format!("script: {steps}")
}

/// The steps that ask for one tool, and say the verdict.
pub fn asking(tool_call: Value) -> String {
    script(json!([["ask", tool_call], ["await verdict"]]))
}

/// A prompt that has the agent call one of its task's tools, and say the outcome.
pub fn using(tool: &str, arguments: Value) -> String {
    script(json!([["tool", tool, arguments]]))
}

/// A `configuration` with these tools, all of them approved.
pub fn trusted_with(tools: &[&str]) -> Value {
    json!({ "tools": tools, "autoApprovalEnabled": true, "alwaysAllowMcp": true, "alwaysAllowSubtasks": true })
}

pub fn command_call(command: &str) -> Value {
    json!({ "toolCallId": "c", "kind": "execute", "rawInput": { "command": command } })
}

/// The steps of one request to the model, which ends in a tool that the agent asks for.
pub fn round(cost_so_far: f64) -> [Value; 5] {
    let cost = json!({ "sessionUpdate": "usage_update", "used": 1, "cost": { "amount": cost_so_far, "currency": "USD" } });
    [
        json!(["say", "Next."]),
        json!(["update", cost]),
        json!(["ask", command_call("true")]),
        json!(["await verdict"]),
        tool_ends("c"),
    ]
}

pub fn tool_ends(id: &str) -> Value {
    json!(["update", { "sessionUpdate": "tool_call_update", "toolCallId": id, "status": "completed" }])
}

/// A `configuration` that approves every command, with `more` laid over it.
pub fn unattended(mut more: Value) -> Value {
    let approving =
        json!({ "autoApprovalEnabled": true, "alwaysAllowExecute": true, "allowedCommands": ["*"] });
    more.as_object_mut().unwrap().extend(approving.as_object().unwrap().clone());
    more
}

pub fn edit_call(path: &str) -> Value {
    json!({ "toolCallId": "e", "kind": "edit", "content": [{ "type": "diff", "path": path, "oldText": "one\ntwo\n", "newText": "one\n2\n" }] })
}

/// The JSON in an ask's text.
pub fn body_of(ask: &Value) -> Value {
    serde_json::from_str(&text(&ask["text"])).unwrap()
}

impl Sandbox {
    /// The scripted agent, started with `flags`, is the default runner `scripted`.
    pub fn with_agent(flags: &[&str], toml: &str) -> Self {
        let sandbox = Self::new(&[TASKS, ACP, CATALOG]);
        sandbox.configure_agent(flags, toml);
        sandbox
    }

    pub fn configure_agent(&self, flags: &[&str], toml: &str) {
        let command = json!([&[artifact("scripted-agent").to_str().unwrap()], flags].concat());
        self.configure(&format!("plugins.tasks.default_runner = 'scripted'\nplugins.acp.agents.scripted.command = {command}\n{toml}"));
    }

    /// The messages of one method that agents in `work` have received.
    pub fn agent_received(&self, method: &str) -> Vec<Value> {
        let log = std::fs::read_to_string(self.path("work/agent.log")).unwrap_or_default();
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|message| message["method"] == method)
            .collect()
    }

    pub fn last_prompt(&self) -> String {
        text(&self.agent_received("session/prompt").last().unwrap()["params"]["prompt"][0]["text"])
    }

    pub fn agents_running(&self) -> usize {
        self.count_named("scripted-agent")
    }
}

impl Peer {
    pub fn start_task(&mut self, prompt: &str, configuration: Value) -> String {
        self.start(json!({ "text": prompt, "newTab": true, "configuration": configuration }))
    }

    /// Waits for the task to rest, and returns its last answer, or its error if it failed.
    pub fn ending(&mut self, id: &str) -> Result<String, String> {
        let task = self.task_at_rest(id);
        match task["error"].as_str() {
            Some(error) => Err(error.to_owned()),
            None => Ok(self.said(id, "completion_result").pop().unwrap()),
        }
    }

    pub fn run_task(&mut self, prompt: &str, configuration: Value) -> Result<String, String> {
        let id = self.start_task(prompt, configuration);
        self.ending(&id)
    }

    pub fn next_turn(&mut self, prompt: &str) -> Result<String, String> {
        let id = text(&self.ok("SendMessage", json!({ "text": prompt }))["taskId"]);
        self.ending(&id)
    }

    /// Waits for the task's ask, and answers it.
    pub fn decide(&mut self, id: &str, approve: bool) {
        let ts = self.pending_ask(id)["ts"].take();
        self.ok("AnswerAsk", json!({ "taskId": id, "askTs": ts, "approve": approve }));
    }

    pub fn pending_ask(&mut self, id: &str) -> Value {
        wait_for("the task waits", || self.task(id).get("pendingAsk").cloned())
    }
}
