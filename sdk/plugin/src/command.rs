use std::time::Duration;

use hotplate_protocol::Effect;
use hotplate_protocol::host::{Audit, CommandInfo};
use schemars::JsonSchema;

/// A command's name and options. Where none is needed, a plain `&str` serves.
#[derive(Clone, Debug)]
pub struct Command(CommandInfo);

impl Command {
    /// A command with the host's default time-out.
    pub fn new(name: impl Into<String>) -> Self {
        Self(CommandInfo { name: name.into(), ..CommandInfo::default() })
    }

    /// Describes it. The default is the doc comment of its input type.
    #[must_use]
    pub fn about(self, description: impl Into<String>) -> Self {
        Self(CommandInfo { description: description.into(), ..self.0 })
    }

    /// How long a call may take before it is cancelled.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        let millis = u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX).max(1);
        Self(CommandInfo { timeout_ms: Some(millis), ..self.0 })
    }

    /// Lets a call take as long as it needs.
    #[must_use]
    pub fn no_timeout(self) -> Self {
        Self(CommandInfo { timeout_ms: Some(0), ..self.0 })
    }

    /// A caller from the network must have this [grant](crate::grant), even when another plugin calls on its behalf.
    #[must_use]
    pub fn grant(self, grant: impl Into<String>) -> Self {
        Self(CommandInfo { grant: Some(grant.into()), ..self.0 })
    }

    /// Says what a call does. A task's settings may approve a read, and a person is asked before anything destructive.
    #[must_use]
    pub fn effect(self, effect: Effect) -> Self {
        Self(CommandInfo { effect: Some(effect), ..self.0 })
    }

    /// Its calls are in the audit trail, as those of a destructive command or of one with a grant are anyway. A successful
    /// one is recorded with these `fields` of its result or else its data, so name only ids and the like.
    #[must_use]
    pub fn audited(self, fields: &[&str]) -> Self {
        let fields = fields.iter().map(|&field| field.to_owned()).collect();
        Self(CommandInfo { audit: Some(Audit::Naming(fields)), ..self.0 })
    }

    /// Its calls are too many to be in the audit trail, as keystrokes are.
    #[must_use]
    pub fn not_audited(self) -> Self {
        Self(CommandInfo { audit: Some(Audit::Never), ..self.0 })
    }

    /// Only plugins may call it.
    #[must_use]
    pub fn internal(self) -> Self {
        Self(CommandInfo { internal: true, ..self.0 })
    }

    /// On one connection, it waits for earlier ordered commands and holds back later ones.
    #[must_use]
    pub fn ordered(self) -> Self {
        Self(CommandInfo { ordered: true, ..self.0 })
    }

    /// As [`ordered`](Self::ordered), except that a few of its own calls may run at once, if they have a `requestId`. Their
    /// handlers begin in order, and must keep to that wherever it matters: see [`Context::overlaps`](crate::Context::overlaps).
    #[must_use]
    pub fn overlapping(self) -> Self {
        Self(CommandInfo { overlaps: true, ..self.ordered().0 })
    }

    /// It only attends to work that is running, as an answer or a cancel does. So like a read, it is still taken after
    /// `hotplate stop --drain`, though it can start no job then.
    #[must_use]
    pub fn while_draining(self) -> Self {
        Self(CommandInfo { while_draining: true, ..self.0 })
    }

    /// MCP offers it only where it is asked for by name, as by `hotplate mcp --commands`.
    #[must_use]
    pub fn hidden_from_mcp(self) -> Self {
        Self(CommandInfo { hidden_from_mcp: true, ..self.0 })
    }

    /// It is never offered as a tool, over MCP or to a task. Also check [`Caller::agent_of`](crate::Caller::agent_of),
    /// since another command may call it for an agent.
    #[must_use]
    pub fn not_for_agents(self) -> Self {
        Self(CommandInfo { not_for_agents: true, ..self.0 })
    }

    /// A call over MCP that leaves `field` out, or makes it null, gets `value` for it.
    #[must_use]
    pub fn mcp_default(mut self, field: &str, value: impl Into<serde_json::Value>) -> Self {
        self.0.mcp_defaults.insert(field.to_owned(), value.into());
        self
    }

    pub(crate) fn undescribed(self) -> CommandInfo {
        self.0
    }

    pub(crate) fn describe<Input: JsonSchema, Output: JsonSchema>(self) -> CommandInfo {
        let typed = CommandInfo::of::<Input, Output>(&self.0.name);
        let description = if self.0.description.is_empty() { typed.description } else { self.0.description };
        CommandInfo { description, input: typed.input, output: typed.output, ..self.0 }
    }
}

impl From<&str> for Command {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}
