use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Which model to use and how to reach it. What is absent is the agent's to choose. It holds secrets, so
/// it does not print.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelChoice {
    /// Roo Code's `apiProvider`.
    pub provider: Option<String>,
    /// The model's id, as its provider knows it.
    pub model: Option<String>,
    /// With this set, a runner must send no credentials of its own: only `keys` and `headers`.
    pub base_url: Option<String>,
    /// By their usual environment variables: the provider's key or, with no provider, every key there is.
    pub keys: BTreeMap<String, String>,
    /// HTTP headers for the provider.
    pub headers: BTreeMap<String, String>,
    /// Such as `low` or `high`.
    pub reasoning_effort: Option<String>,
    /// What the client knows of a model on an OpenAI-compatible server.
    pub info: Option<ModelInfo>,
    /// If the settings give them.
    pub prices: Option<Prices>,
}

/// In US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Prices {
    /// For tokens that are sent.
    pub input: f64,
    /// For those that the model produces.
    pub output: f64,
    /// For those that are read from its cache. By default, the same as `input`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<f64>,
    /// For those that are written to it, likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
}

/// What Roo Code's clients are told of a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ModelInfo {
    /// In tokens; 0 if the agent does not say.
    pub context_window: u64,
    /// Whether repeated prompts cost less.
    pub supports_prompt_cache: bool,
    /// The longest answer. Roo Code uses -1 for no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<i64>,
    /// Whether it takes pictures.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supports_images: Option<bool>,
    /// For a million tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_price: Option<f64>,
    /// For a million tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_price: Option<f64>,
    /// For a million tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_reads_price: Option<f64>,
    /// For a million tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_writes_price: Option<f64>,
    /// Its name, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// What `models.<runner>` returns for a [`ModelChoice`], by the ids that the choice's `model` takes.
pub type Models = BTreeMap<String, ModelInfo>;

/// Lists the models that the agent offers in this directory.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct ModelsRequest {
    /// Picks the runner and provider. By default they are the current task's, or else the host's.
    pub configuration: Option<Map<String, Value>>,
}
