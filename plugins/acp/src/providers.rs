//! Which of an agent's requests go through its relay, and what it is told of each provider.

use std::collections::BTreeMap;

use hotplate_runner::ModelChoice;
use hotplate_sdk::prelude::*;
use hotplate_standard::provider::Provider;

use crate::own_settings;
use crate::relay::Route;
use crate::settings::Profile;

/// Sent to a client's server in place of a key, so that the agent does not reach for a login of its own.
const NO_KEY: &str = "none";

pub fn base_url_variable(provider: &Provider) -> String {
    match provider.name {
        "gemini" => "GOOGLE_GEMINI_BASE_URL".to_owned(),
        _ => provider.key_variable.replace("API_KEY", "BASE_URL"),
    }
}

/// As the provider's own library takes it.
pub fn usual_url(provider: &Provider, is_chosen: bool) -> &'static str {
    match provider.name {
        "anthropic" => "https://api.anthropic.com",
        "gemini" => "https://generativelanguage.googleapis.com",
        "openrouter" => "https://openrouter.ai/api/v1",
        "ollama" if is_chosen => "http://localhost:11434",
        // Only its cloud has keys.
        "ollama" => "https://ollama.com",
        _ => "https://api.openai.com/v1",
    }
}

/// opencode's own id for a provider, its package, and the path that Roo Code leaves out of the base URL.
pub fn in_opencode(provider: &Provider) -> (Option<&'static str>, &'static str, &'static str) {
    match provider.name {
        "anthropic" => (Some("anthropic"), "@ai-sdk/anthropic", "/v1"),
        "openai-native" => (Some("openai"), "@ai-sdk/openai", "/v1"),
        "gemini" => (Some("google"), "@ai-sdk/google", "/v1beta"),
        "openrouter" => (Some("openrouter"), "@openrouter/ai-sdk-provider", ""),
        "ollama" => (None, "@ai-sdk/openai-compatible", "/v1"),
        _ => (None, "@ai-sdk/openai-compatible", ""),
    }
}

pub fn id_in_opencode(provider: &Provider) -> &'static str {
    in_opencode(provider).0.unwrap_or("ollama-cloud")
}

/// Makes a route for each provider whose key or server Hotplate supplies, and names it in the agent's `environment`.
pub fn route(
    environment: &mut BTreeMap<String, String>,
    profile: &Profile,
    chosen: Option<&Provider>,
    choice: &ModelChoice,
) -> Result<Vec<Route>> {
    let opencode = profile.preset.filter(|preset| preset.opencode_prefix.is_some());
    let mut routes = Vec::new();
    // `openai` is any server with that protocol, and shares its variable with `openai-native`.
    for provider in profile
        .providers()
        .filter(|usable| chosen.map_or(usable.name != "openai", |chosen| chosen == *usable))
    {
        let (key, variable) = (choice.keys.get(provider.key_variable), base_url_variable(provider));
        let has_no_login = chosen.is_some()
            && (choice.base_url.is_some()
                || (opencode.is_some() && ["openai", "ollama"].contains(&provider.name)));
        // The way for an agent that takes no base URL.
        let is_passed_on_purpose = profile.preset.is_none() && environment.get(provider.key_variable) == key;
        if !has_no_login && (key.is_none() || is_passed_on_purpose) {
            continue;
        }
        // With no provider chosen, the agent's own choice holds: the key may be that of the user's gateway.
        let of_files = opencode.filter(|_| chosen.is_none());
        let of_files = of_files
            .and_then(|preset| own_settings::base_url_of(id_in_opencode(provider), preset, environment));
        // Only the agent can tell where `{env:…}` leads.
        if of_files.as_ref().is_some_and(|url| url.contains('{')) {
            continue;
        }
        let agents_own = of_files.as_ref().or(environment.get(&variable)).filter(|url| !url.is_empty());
        let (url, setting) = match (choice.base_url.as_ref().filter(|_| chosen.is_some()), agents_own) {
            (Some(url), _) => (&**url, provider.base_url),
            (None, Some(url)) => (&**url, if of_files.is_some() { "baseURL" } else { &*variable }),
            (None, None) => (usual_url(provider, chosen.is_some()), provider.base_url),
        };
        let mut route = Route::new(provider, key.map_or(NO_KEY, String::as_str), url, setting)?;
        route.is_agents_own = setting != provider.base_url;
        (route.headers, route.prices) = (choice.headers.clone(), choice.prices);
        environment.extend([
            (provider.key_variable.to_owned(), route.planned_key()),
            (variable, route.planned_url()),
        ]);
        routes.push(route);
    }
    Ok(routes)
}
