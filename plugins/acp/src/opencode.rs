//! Configuring opencode and its fork Kilo, which both read a JSON document from their environment.

use std::collections::BTreeMap;
use std::path::Path;

use hotplate_protocol::provider::Provider;
use hotplate_runner::{Brief, Mode, ModelChoice, ModelInfo, Models};
use hotplate_sdk::prelude::*;

use crate::launch::NO_KEY;
use crate::settings::Profile;

/// For a model that is in no catalogue. Without a context size the agent reports no cost.
const DEFAULT_CONTEXT: u64 = 128_000;
const DEFAULT_OUTPUT: i64 = 16_384;

/// Sets the agent's variables, and returns what it will put before the ids of the provider's models.
pub fn configure(
    environment: &mut BTreeMap<String, String>,
    prefix: &str,
    profile: &Profile,
    provider: Option<&Provider>,
    brief: &Brief,
    directory: &Path,
) -> Result<String> {
    let choice = &brief.model;
    let variable = format!("{prefix}_CONFIG_CONTENT");
    let mut document = match environment.get(&variable) {
        Some(own) => serde_json::from_str(own)
            .map_err(|error| Error::failed(format_args!("{variable} is not JSON: {error}")))?,
        None => json!({}),
    };
    let mut ours = behaviour(profile, brief.mode.as_ref());
    if !profile.project_config {
        // A repository's own files could load code, redirect keys or stop the agent from asking.
        environment.insert(format!("{prefix}_DISABLE_PROJECT_CONFIG"), "1".to_owned());
        let own = document["instructions"].as_array().into_iter().flatten();
        let guide = json!(directory.join("AGENTS.md"));
        ours["instructions"] = own.chain([&guide]).filter(|path| !has_substitution(path)).cloned().collect();
    }
    let mut model_prefix = String::new();
    if let Some(provider) = provider {
        let (id, entry) = provider_entry(provider, choice)?;
        model_prefix = format!("{id}/");
        (ours["enabled_providers"], ours["provider"]) = (json!([id]), json!({ id: entry }));
        if let Some(model) = &choice.model {
            ours["model"] = format!("{model_prefix}{model}").into();
            ours["small_model"] = ours["model"].clone();
        }
    }
    if has_substitution(&ours) {
        return Err(Error::failed(
            "a provider's settings may not hold `{env:` or `{file:`, which the agent would fill in",
        ));
    }
    environment.remove(&format!("{prefix}_PERMISSION"));
    // The last rule that matches wins, so none of the user's may be left after ours.
    document.as_object_mut().map(|document| document.remove("permission"));
    merge(&mut document, ours);
    environment.insert(variable, document.to_string());
    Ok(model_prefix)
}

fn has_substitution(value: &Value) -> bool {
    let text = value.to_string();
    text.contains("{env:") || text.contains("{file:")
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value))
        }
        (base, over) => *base = over,
    }
}

/// Makes the agent ask for everything that Roo Code's settings govern.
fn behaviour(profile: &Profile, mode: Option<&Mode>) -> Value {
    let mut permission = json!({
        "*": "ask",
        // Each tool still asks for itself, with its path.
        "external_directory": "allow",
        "skill": "allow",
        "todowrite": "allow",
    });
    // These wait for an answer that the protocol never carries, and would hang the turn.
    for tool in ["task", "question", "suggest", "plan_enter", "plan_exit", "interactive_terminal"] {
        permission[tool] = "deny".into();
    }
    // The agent runs a line of nothing but redirections without asking, so refusing each request is not enough.
    if mode.is_some_and(|mode| !mode.has_group("command")) {
        permission["bash"] = "deny".into();
    }
    // Also for each mode, whose own rules would otherwise win.
    let mut agents: Value = profile
        .preset
        .iter()
        .flat_map(|preset| preset.modes)
        .map(|mode| (mode, json!({ "permission": permission })))
        .collect();
    // `architect` may edit Markdown, and `tasks` holds it to that.
    if mode.is_none_or(|mode| mode.slug != "architect") {
        agents["plan"]["permission"]["edit"] = "deny".into();
    }
    // Nothing shows the title, and making one costs a request.
    agents["title"] = json!({ "disable": true });
    json!({
        "autoupdate": false,
        "share": "disabled",
        "server": { "hostname": "127.0.0.1", "mdns": false },
        "permission": permission,
        "agent": agents,
    })
}

/// The agent's id for a provider, and its entry under that id.
fn provider_entry(provider: &Provider, choice: &ModelChoice) -> Result<(String, Value)> {
    // The agent's own id, its package, and the path that Roo Code leaves out of the base URL.
    let (own_id, package, version) = match provider.name {
        "anthropic" => (Some("anthropic"), "@ai-sdk/anthropic", "/v1"),
        "openai-native" => (Some("openai"), "@ai-sdk/openai", "/v1"),
        "gemini" => (Some("google"), "@ai-sdk/google", "/v1beta"),
        "openrouter" => (Some("openrouter"), "@openrouter/ai-sdk-provider", ""),
        "ollama" => (None, "@ai-sdk/openai-compatible", "/v1"),
        _ => (None, "@ai-sdk/openai-compatible", ""),
    };
    let key = choice.keys.get(provider.key_variable).map(String::as_str);
    let usual_url =
        if provider.name == "ollama" { "http://localhost:11434" } else { "https://api.openai.com/v1" };
    let url = match (choice.base_url.as_deref(), own_id) {
        (None, Some(id)) => {
            return Ok((id.to_owned(), key.map_or(json!({}), |key| json!({ "options": { "apiKey": key } }))));
        }
        (url, _) => url.unwrap_or(usual_url).trim_end_matches('/'),
    };
    let url = format!("{}{version}", url.strip_suffix(version).unwrap_or(url));
    let mut entry = json!({ "npm": package, "options": { "baseURL": url, "apiKey": key.unwrap_or(NO_KEY), "headers": choice.headers } });
    // Under its own id the agent knows prices, but for the others it would also send its own login.
    if provider.name == "openrouter" {
        entry["models"] = choice.model.iter().map(|model| (model.clone(), json!({}))).collect();
        return Ok((provider.name.to_owned(), entry));
    }
    let Some(model) = &choice.model else {
        return Err(Error::failed(format_args!(
            "the provider `{}` needs a model here: set `{}`, or pass --model",
            provider.name, provider.model
        )));
    };
    entry["models"] = json!({ model: model_entry(choice) });
    Ok((format!("hotplate-{}", provider.name), entry))
}

fn model_entry(choice: &ModelChoice) -> Value {
    let info = choice.info.clone().unwrap_or_default();
    let context = Some(info.context_window).filter(|&tokens| tokens > 0).unwrap_or(DEFAULT_CONTEXT);
    // The agent compacts a conversation once it leaves no room for the longest answer.
    let output = info
        .max_tokens
        .filter(|&tokens| tokens > 0)
        .unwrap_or(DEFAULT_OUTPUT.min((context / 4).cast_signed()));
    let takes_images = info.supports_images.unwrap_or(true);
    json!({
        "tool_call": true,
        "reasoning": choice.reasoning_effort.as_deref().is_some_and(|effort| !matches!(effort, "disable" | "none")),
        "attachment": takes_images,
        "modalities": { "input": if takes_images { &["text", "image"][..] } else { &["text"] }, "output": ["text"] },
        "limit": { "context": context, "output": output },
        "cost": { "input": info.input_price.unwrap_or(0.0), "output": info.output_price.unwrap_or(0.0) },
    })
}

/// Reads the output of `models --verbose`: for each model a line with its id, then an indented JSON object.
pub fn parse_models(listing: &str) -> Models {
    let objects = listing.match_indices("\n{").filter_map(|(at, _)| {
        serde_json::Deserializer::from_str(&listing[at..]).into_iter::<Value>().next()?.ok()
    });
    let describe = |model: Value| {
        let mut info = ModelInfo::default();
        (info.context_window, info.max_tokens) =
            (model["limit"]["context"].as_u64().unwrap_or(0), model["limit"]["output"].as_i64());
        (info.input_price, info.output_price) =
            (model["cost"]["input"].as_f64(), model["cost"]["output"].as_f64());
        info.supports_prompt_cache = model["cost"]["cache"]["read"].as_f64().is_some_and(|price| price > 0.0);
        (info.supports_images, info.description) =
            (model["capabilities"]["input"]["image"].as_bool(), model["name"].as_str().map(Into::into));
        Some((format!("{}/{}", model["providerID"].as_str()?, model["id"].as_str()?), info))
    };
    objects.filter_map(describe).collect()
}
