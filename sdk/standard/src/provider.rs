//! Where Roo Code's `configuration` keeps each model provider's settings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::task::Configuration;

hotplate_protocol::commands! {
    ListKeyVariables -> Vec<String>,
}

/// What the name of a runner's optional command starts with, which lists the variables of the keys that it can use.
pub const KEYS_PREFIX: &str = "keys.";

/// Names the variables, such as `OPENROUTER_API_KEY`, whose key a turn would use if its `configuration` had it.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ListKeyVariables {
    /// The task that is to be continued. Without it, a new one.
    pub task_id: Option<String>,
    /// The settings that are to come with the prompt.
    pub configuration: Option<Configuration>,
}

/// One value of `apiProvider`, and the keys that go with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Provider {
    pub name: &'static str,
    pub model: &'static str,
    pub base_url: &'static str,
    pub key: &'static str,
    /// The environment variable that usually holds the key.
    pub key_variable: &'static str,
}

const fn provider([name, model, base_url, key, key_variable]: [&'static str; 5]) -> Provider {
    Provider { name, model, base_url, key, key_variable }
}

pub const PROVIDERS: &[Provider] = &[
    provider(["anthropic", "apiModelId", "anthropicBaseUrl", "apiKey", "ANTHROPIC_API_KEY"]),
    provider(["openai", "openAiModelId", "openAiBaseUrl", "openAiApiKey", "OPENAI_API_KEY"]),
    provider(["openai-native", "apiModelId", "openAiNativeBaseUrl", "openAiNativeApiKey", "OPENAI_API_KEY"]),
    provider([
        "openrouter",
        "openRouterModelId",
        "openRouterBaseUrl",
        "openRouterApiKey",
        "OPENROUTER_API_KEY",
    ]),
    provider(["ollama", "ollamaModelId", "ollamaBaseUrl", "ollamaApiKey", "OLLAMA_API_KEY"]),
    provider(["gemini", "apiModelId", "googleGeminiBaseUrl", "geminiApiKey", "GEMINI_API_KEY"]),
];

/// Whether a base URL may carry a password or a token, and so is a secret itself.
pub fn holds_credentials(url: &str) -> bool {
    url.contains(['@', '?'])
}

impl Provider {
    /// The error says which providers there are.
    pub fn named(name: &str) -> Result<Self, String> {
        PROVIDERS.iter().copied().find(|provider| provider.name == name).ok_or_else(|| {
            let known: Vec<_> = PROVIDERS.iter().map(|provider| provider.name).collect();
            format!("the provider `{name:.64}` is not supported; the providers are {}", known.join(", "))
        })
    }
}
