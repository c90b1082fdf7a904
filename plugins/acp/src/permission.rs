//! A request for approval, from the agent itself or from its shell.

use std::time::Duration;

use hotplate_sdk::prelude::*;
use tokio::time::Instant;

use crate::agent::Agent;
use crate::shell_gate::HeldLine;
use crate::wire::{self, Choice, PermissionOptionKind, RequestId, ToolNews};

/// How long a request that says too little waits for its tool call to be announced.
const DETAILS_TIMEOUT: Duration = Duration::from_secs(2);

enum Asker {
    Agent { id: RequestId, options: Vec<Choice> },
    Shell(HeldLine),
}

pub struct Permission {
    asker: Asker,
    pub tool_call: ToolNews,
    pub decide_by: Instant,
}

impl Permission {
    fn new(asker: Asker, tool_call: ToolNews) -> Self {
        Self { asker, tool_call, decide_by: Instant::now() + DETAILS_TIMEOUT }
    }

    pub fn of_agent(id: RequestId, request: wire::PermissionRequest) -> Self {
        let options = request.options.iter().filter_map(wire::read).collect();
        Self::new(Asker::Agent { id, options }, request.tool_call)
    }

    /// It has no call's id until the agent's announcement of that line is found.
    pub fn of_shell(held: HeldLine) -> Self {
        let input = json!({ "command": held.request.line, "workdir": held.request.directory });
        let fields = wire::ToolCallUpdateFields::new().kind(wire::ToolKind::Execute).raw_input(input);
        let call = wire::ToolCallUpdate::new("", fields);
        Self::new(Asker::Shell(held), ToolNews { call, name: None, paths: Vec::new() })
    }

    pub fn call_id(&self) -> String {
        self.tool_call.call.tool_call_id.to_string()
    }

    pub fn has_id(&self, wanted: &RequestId) -> bool {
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
                let kind = if is_approved {
                    PermissionOptionKind::AllowOnce
                } else {
                    PermissionOptionKind::RejectOnce
                };
                let option =
                    options.into_iter().find(|option| option.kind == kind).map(|option| option.option_id);
                let will_run = is_approved && option.is_some();
                agent.connection.choose(&id, option);
                will_run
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
