//! The Agent Client Protocol's messages, in its schema crate's types. The few of our own take what agents send beyond those.

pub use agent_client_protocol_schema::*;
use hotplate_runner::PlanStep;
use hotplate_sdk::prelude::{Deserialize, Value, debug};
use serde::de::DeserializeOwned;

/// `None` if it is not a `T`: agents differ in which version and extensions of the protocol they follow.
pub fn read<T: DeserializeOwned>(message: &Value) -> Option<T> {
    let skipped = |_: &_| debug!("skipped what is not a {}", std::any::type_name::<T>());
    T::deserialize(message).inspect_err(skipped).ok()
}

/// The updates that matter here. A field that is not used must not be the reason that a cost goes uncounted.
#[derive(Deserialize)]
#[serde(tag = "sessionUpdate", rename_all = "snake_case")]
pub enum Update {
    AgentMessageChunk(ContentChunk),
    AgentThoughtChunk(ContentChunk),
    ToolCall(ToolNews),
    #[serde(rename = "tool_call_update")]
    ToolProgress(ToolNews),
    Plan {
        entries: Vec<PlanStep>,
    },
    #[serde(rename = "usage_update")]
    Usage {
        used: Option<u64>,
        cost: Option<Cost>,
    },
    #[serde(rename = "current_mode_update")]
    Mode(CurrentModeUpdate),
    #[serde(rename = "config_option_update")]
    Options(ConfigOptionUpdate),
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct Cost {
    pub amount: f64,
    pub currency: Option<String>,
}

/// What one message says of a tool call. An announcement is read so too, since what it leaves out must stay unknown.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct ToolNews {
    pub call: ToolCallUpdate,
    pub name: Option<String>,
    /// Of its locations and diffs, also of those that are otherwise malformed: the approval rules must see them all.
    pub paths: Vec<String>,
}

impl TryFrom<Value> for ToolNews {
    type Error = serde_json::Error;

    fn try_from(sent: Value) -> Result<Self, Self::Error> {
        let call = ToolCallUpdate::deserialize(&sent)?;
        let parts = items(&sent["locations"]).chain(items(&sent["content"]));
        let paths = parts.filter_map(|part| part["path"].as_str()).map(Into::into).collect();
        Ok(Self { call, name: sent["name"].as_str().map(Into::into), paths })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionRequest {
    pub tool_call: ToolNews,
    /// Each is a [`Choice`], unless its kind is new.
    pub options: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub option_id: PermissionOptionId,
    pub kind: PermissionOptionKind,
}

/// A session's `models`, from agents that came before its `configOptions`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Models {
    pub current_model_id: Option<String>,
    pub available_models: Vec<Model>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    pub model_id: String,
    pub name: Option<String>,
}

/// The elements of a list in an agent's own files or extensions; none if it is absent or no list.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
