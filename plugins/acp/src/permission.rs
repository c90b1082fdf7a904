//! A request for approval, from the agent itself or from its shell.

use std::time::Duration;

use hotplate_sdk::prelude::*;
use tokio::time::Instant;

use crate::agent::Agent;
use crate::connection::items;
use crate::shell_gate::HeldLine;

/// How long a request that says too little waits for its tool call to be announced.
const DETAILS_TIMEOUT: Duration = Duration::from_secs(2);

enum Asker {
    Agent { id: Value, options: Value },
    Shell(HeldLine),
}

pub struct Permission {
    asker: Asker,
    pub tool_call: Value,
    pub decide_by: Instant,
}

impl Permission {
    fn new(asker: Asker, tool_call: Value) -> Self {
        Self { asker, tool_call, decide_by: Instant::now() + DETAILS_TIMEOUT }
    }

    pub fn of_agent(id: Value, params: &Value) -> Self {
        Self::new(Asker::Agent { id, options: params["options"].clone() }, params["toolCall"].clone())
    }

    /// It has no call's id until the agent's announcement of that line is found.
    pub fn of_shell(held: HeldLine) -> Self {
        let input = json!({ "command": held.request.line, "workdir": held.request.directory });
        Self::new(Asker::Shell(held), json!({ "kind": "execute", "rawInput": input }))
    }

    pub fn call_id(&self) -> String {
        self.tool_call["toolCallId"].as_str().unwrap_or_default().to_owned()
    }

    pub fn has_id(&self, wanted: &Value) -> bool {
        matches!(&self.asker, Asker::Agent { id, .. } if id == wanted)
    }

    pub fn held_line(&self) -> Option<&HeldLine> {
        match &self.asker {
            Asker::Shell(held) => Some(held),
            Asker::Agent { .. } => None,
        }
    }

    /// Returns whether the tool will run.
    pub fn answer(self, agent: &Agent, is_approved: bool) -> bool {
        match self.asker {
            Asker::Agent { id, options } => {
                // Never an "always" option, after which the agent would stop asking.
                let kind = if is_approved { "allow_once" } else { "reject_once" };
                let option =
                    items(&options).find(|option| option["kind"] == kind).map(|option| &option["optionId"]);
                agent.connection.choose(&id, option);
                is_approved && option.is_some()
            }
            Asker::Shell(held) => {
                held.answer(agent.launch.shell.as_deref().filter(|_| is_approved));
                is_approved
            }
        }
    }

    pub fn cancel(self, agent: &Agent) {
        if let Asker::Agent { id, .. } = self.asker {
            agent.connection.choose(&id, None);
        }
    }
}
