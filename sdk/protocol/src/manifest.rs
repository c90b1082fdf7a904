//! What a plugin declares.

use schemars::JsonSchema;
use schemars::generate::{Contract, SchemaSettings};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// What a plugin offers and listens to.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub commands: Vec<CommandInfo>,
    pub events: Vec<EventInfo>,
    /// Globs of the event names it handles.
    pub subscriptions: Vec<String>,
    pub jobs: Vec<JobKind>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub schedules: Vec<Schedule>,
    /// The commands of which it can say where a call would act.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub locators: Vec<String>,
    /// What it serves at `POST /webhooks/NAME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub webhooks: Vec<String>,
    /// It has a hook.
    pub hook: bool,
    /// It keeps values in several [forms](crate::link::Forms).
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forms: bool,
    /// It is no service: it keeps nothing in its process between calls, and has a worker only while it is in use.
    #[serde(rename = "onDemand", skip_serializing_if = "std::ops::Not::not")]
    pub on_demand: bool,
    /// It does nothing until a call, a job or an event comes, so it needs no worker before then.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub passive: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct JobKind {
    pub name: String,
    /// A key has one owner among all hosts on the data directory.
    #[serde(default)]
    pub shared: bool,
    /// The JSON Schema of its progress, if it is a streaming job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Value>,
    /// What a caller from the network needs in order to see, follow and cancel it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<String>,
}

/// The kind of job that a [`Schedule`] starts, with its name as the key.
pub const SCHEDULED: &str = "every";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    pub name: String,
    pub when: When,
    /// The time zone of its cron pattern, such as `Europe/Berlin`. By default UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tz: Option<String>,
    /// It runs once as it loads, if its cron pattern named a time while no host was running.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub catch_up: bool,
    /// Each run is made by one of the hosts on the data directory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
}

impl Schedule {
    pub fn new(name: &str, when: When) -> Self {
        Self { name: name.to_owned(), when, tz: None, catch_up: false, shared: false }
    }

    pub fn is_timed(&self) -> bool {
        !matches!(self.when, When::CommandLoaded(_))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum When {
    EveryMs(u64),
    Cron(String),
    /// Whenever a command that matches this glob has loaded.
    CommandLoaded(String),
}

/// What a call does to the world. It decides who is asked first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    /// It changes nothing.
    Read,
    /// It adds or changes something, and destroys nothing.
    Write,
    /// It deletes or overwrites something for good.
    Destructive,
}

/// Whether a command's calls are in the audit trail, where that should not follow from its effect and grant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Audit {
    /// With these fields of its result or else its data, which name what a successful call has acted on.
    Naming(Vec<String>),
    Never,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CommandInfo {
    pub name: String,
    pub description: String,
    pub input: Value,
    pub output: Value,
    /// Absent means the host's default, and 0 means none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// What a caller from the network must have been granted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<String>,
    /// In the answer to `Describe`: whoever has asked lacks that grant.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub forbidden: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit: Option<Audit>,
    /// Only plugins may call it.
    pub internal: bool,
    /// On one connection, each ordered command finishes before the next starts.
    pub ordered: bool,
    /// An ordered call does not wait for earlier ones of this same command. Its plugin gets them in order, and keeps to that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub overlaps: bool,
    /// It only attends to work that is running, so a host that is draining still takes it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub while_draining: bool,
    /// MCP offers it only where it is asked for by name.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub hidden_from_mcp: bool,
    /// It is never offered as a tool, over MCP or to a task.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub not_for_agents: bool,
    /// Fields that a call over MCP gets unless it has them.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub mcp_defaults: Map<String, Value>,
}

impl CommandInfo {
    pub fn is_destructive(&self) -> bool {
        self.effect == Some(Effect::Destructive)
    }

    /// Describes a command by its types. The input's doc comment is the description.
    pub fn of<Input: JsonSchema, Output: JsonSchema>(name: &str) -> Self {
        let (description, input) = described::<Input>(Contract::Deserialize);
        Self {
            name: name.to_owned(),
            description,
            input,
            output: output_schema::<Output>(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EventInfo {
    pub name: String,
    pub description: String,
    pub payload: Value,
    /// Sent to connections that have not subscribed.
    pub default: bool,
}

impl EventInfo {
    /// Describes an event by its payload's type.
    pub fn of<Payload: JsonSchema>(name: &str, default: bool) -> Self {
        let (description, payload) = described::<Payload>(Contract::Serialize);
        Self { name: name.to_owned(), description, payload, default }
    }
}

/// The JSON Schema of what a `T` is written as.
#[doc(hidden)]
pub fn output_schema<T: JsonSchema>() -> Value {
    described::<T>(Contract::Serialize).1
}

fn described<T: JsonSchema>(contract: Contract) -> (String, Value) {
    let settings = SchemaSettings::default().with(|settings| settings.contract = contract.clone());
    let schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    (schema["description"].as_str().unwrap_or_default().to_owned(), schema)
}
