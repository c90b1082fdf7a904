//! Which of an agent's requests go through its relay, and what it is told of each provider.

use std::collections::BTreeMap;

use hotplate_runner::ModelChoice;
use hotplate_sdk::prelude::*;
use hotplate_standard::provider::Provider;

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

/// Makes a route for each provider whose key or server Hotplate supplies, and names it in the agent's `environment`.
pub fn route(
    environment: &mut BTreeMap<String, String>,
    profile: &Profile,
    chosen: Option<&Provider>,
    choice: &ModelChoice,
) -> Result<Vec<(&'static Provider, Route)>> {
    let is_opencode = profile.preset.is_some_and(|preset| preset.opencode_prefix.is_some());
    let mut routes = Vec::new();
    // `openai` is any server with that protocol, and shares its variable with `openai-native`.
    for provider in profile
        .providers()
        .filter(|usable| chosen.map_or(usable.name != "openai", |chosen| chosen == *usable))
    {
        let (key, variable) = (choice.keys.get(provider.key_variable), base_url_variable(provider));
        let has_no_login = chosen.is_some()
            && (choice.base_url.is_some() || (is_opencode && ["openai", "ollama"].contains(&provider.name)));
        if key.is_none() && !has_no_login {
            continue;
        }
        let (url, setting) =
            match (choice.base_url.as_ref().filter(|_| chosen.is_some()), environment.get(&variable)) {
                (Some(url), _) => (&**url, provider.base_url),
                (None, Some(url)) if !url.is_empty() => (&**url, &*variable),
                _ => (usual_url(provider, chosen.is_some()), provider.base_url),
            };
        let mut route = Route::new(provider.key_variable, key.map_or(NO_KEY, String::as_str), url, setting)?;
        (route.headers, route.prices) = (choice.headers.clone(), choice.prices);
        environment.extend([
            (provider.key_variable.to_owned(), route.planned_key()),
            (variable, route.planned_url()),
        ]);
        routes.push((provider, route));
    }
    Ok(routes)
}
