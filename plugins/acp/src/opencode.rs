//! Configuring opencode 1 and 2, and the fork Kilo, which all read a JSON document from their environment.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use hotplate_runner::{Brief, Mode, ModelChoice};
use hotplate_sdk::Caller;
use hotplate_sdk::prelude::*;
use hotplate_standard::provider::Provider;

use crate::providers::{id_in_opencode, in_opencode};
use crate::relay::Route;
use crate::settings::Profile;
use crate::wire::{self, items};

/// For a model that is in no catalogue. Without a context size the agent reports no cost.
const DEFAULT_CONTEXT: u64 = 128_000;
const DEFAULT_OUTPUT: i64 = 16_384;
/// Lists the variables that our plugin unsets.
const UNTIL_STARTED: &str = "HOTPLATE_UNTIL_STARTED";

/// Sets the agent's variables, and returns what it will put before the ids of the provider's models.
pub fn configure(
    environment: &mut BTreeMap<String, String>,
    prefix: &str,
    profile: &Profile,
    provider: Option<&Provider>,
    routes: &[Route],
    brief: &Brief,
    caller: &Caller,
) -> Result<String> {
    let (choice, directory) = (&brief.model, caller.directory());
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
    if !caller.sandbox().is_off() {
        // They are repositories whose configuration the task could then change. Hotplate has its own checkpoints.
        ours["snapshot"] = false.into();
    }
    if !brief.tools.is_empty() {
        // A question may wait for hours. This is the longest that JavaScript can, about 24 days.
        ours["experimental"]["mcp_timeout"] = i32::MAX.into();
    }
    let mut model_prefix = String::new();
    if let Some(provider) = provider {
        let (id, entry) = provider_entry(provider, choice, routes.first())?;
        let is_unpriced = |model: &Value| model["cost"]["input"] == 0.0 && model["cost"]["output"] == 0.0;
        if brief.max_cost.is_some()
            && choice.prices.is_none()
            && choice.model.as_ref().is_some_and(|model| is_unpriced(&entry["models"][model]))
        {
            return Err(Error::failed(
                "allowedMaxCost cannot be kept, because the model's prices are not known; give them in modelPrices",
            ));
        }
        model_prefix = format!("{id}/");
        (ours["enabled_providers"], ours["provider"]) = (json!([id]), json!({ id: entry }));
        if let Some(model) = &choice.model {
            ours["model"] = format!("{model_prefix}{model}").into();
            ours["small_model"] = ours["model"].clone();
        }
    }
    for route in routes.iter().filter(|_| provider.is_none()) {
        ours["provider"][id_in_opencode(route.provider)]["options"] = options_for(route);
    }
    if has_substitution(&ours) {
        return Err(Error::failed(
            "a provider's settings may not hold `{env:` or `{file:`, which the agent would fill in",
        ));
    }
    environment.remove(&format!("{prefix}_PERMISSION"));
    drop_own_rules(&mut document);
    merge(&mut document, ours);
    restate_for_version_2(&mut document);
    environment.insert(variable, document.to_string());
    Ok(model_prefix)
}

/// The last rule that matches wins, so none of the user's may be left after ours.
fn drop_own_rules(document: &mut Value) {
    let drop_from = |table: &mut Value| {
        table.as_object_mut().into_iter().for_each(|table| {
            table.retain(|key, _| !["permission", "permissions", "tools"].contains(&&**key))
        });
    };
    drop_from(document);
    for key in ["agent", "agents", "mode"] {
        document
            .get_mut(key)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|agents| agents.values_mut())
            .for_each(drop_from);
    }
}

/// opencode 2 reads our entry for an agent only if the user has none in its own form.
fn restate_for_version_2(document: &mut Value) {
    let ours = document["agent"].clone();
    for (name, entry) in document.get_mut("agents").and_then(Value::as_object_mut).into_iter().flatten() {
        let rule = |(tool, effect): (&String, &Value)| {
            let renamed = [("bash", "shell"), ("task", "subagent")].into_iter().find(|(old, _)| old == tool);
            json!({ "action": renamed.map_or(&**tool, |(_, new)| new), "resource": "*", "effect": effect })
        };
        if let Some(rules) = ours[name]["permission"].as_object() {
            merge(entry, json!({ "permissions": Vec::from_iter(rules.iter().map(rule)) }));
        }
    }
}

/// What a running agent gets beside its configuration.
#[derive(Clone, Copy)]
pub struct Additions<'a> {
    /// The directory of our plugin.
    pub plugin: &'a Path,
    pub shell: &'a Path,
}

impl Additions<'_> {
    pub fn apply(self, environment: &mut BTreeMap<String, String>, prefix: &str) {
        let content = environment.entry(format!("{prefix}_CONFIG_CONTENT")).or_default();
        let mut document: Value = serde_json::from_str(content).unwrap_or_default();
        let ours = json!(format!("file://{}", self.plugin.display()));
        let plugins: Vec<_> = items(&document["plugin"]).cloned().chain([ours]).collect();
        merge(&mut document, json!({ "plugin": plugins, "shell": self.shell.to_string_lossy() }));
        *content = document.to_string();
        // With any plugin, opencode 1 starts only once it has fetched a package of its own. Offline, that would take minutes.
        let impatience = [("npm_config_fetch_retries", "0"), ("npm_config_fetch_timeout", "10000")];
        let added: Vec<_> =
            impatience.into_iter().filter(|(name, _)| !environment.contains_key(*name)).collect();
        let names: Vec<_> = added.iter().map(|(name, _)| *name).chain([UNTIL_STARTED]).collect();
        environment.insert(UNTIL_STARTED.to_owned(), names.join(" "));
        environment.extend(added.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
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
    // By name too, since a rule for one of them in the user's own file would outrank `*`.
    for tool in ["bash", "edit", "glob", "grep", "list", "read", "webfetch", "websearch"] {
        permission[tool] = "ask".into();
    }
    // With these opencode 2 could move its session to another directory, or call MCP tools from a script, for which
    // it asks leave without saying which.
    for tool in ["opencode_*", "execute"] {
        permission[tool] = "deny".into();
    }
    // These wait for an answer that the protocol never carries, and would hang the turn.
    for tool in ["task", "question", "suggest", "plan_enter", "plan_exit", "interactive_terminal"] {
        permission[tool] = "deny".into();
    }
    // Every request would be refused.
    if mode.is_some_and(|mode| !mode.has_group("command")) {
        permission["bash"] = "deny".into();
    }
    // Also for each mode, whose own rules would otherwise win.
    let mut agents: Value = profile
        .preset
        .iter()
        .flat_map(|preset| preset.modes)
        .chain(["plan"])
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

/// With the URL, or the key would go to any that the user's own file names for this provider.
fn options_for(route: &Route) -> Value {
    let (.., version) = in_opencode(route.provider);
    let (url, version) = (route.planned_url(), if route.is_agents_own { "" } else { version });
    json!({ "baseURL": format!("{}{version}", url.strip_suffix(version).unwrap_or(&url)), "apiKey": route.planned_key() })
}

/// The agent's id for a provider, and its entry under that id. With no `route`, it uses its own login.
fn provider_entry(
    provider: &Provider,
    choice: &ModelChoice,
    route: Option<&Route>,
) -> Result<(String, Value)> {
    let (own_id, package, _) = in_opencode(provider);
    let mut entry = route.map_or(json!({}), |route| json!({ "options": options_for(route) }));
    if let Some(id) = own_id.filter(|_| choice.base_url.is_none()) {
        return Ok((id.to_owned(), entry));
    }
    entry["npm"] = package.into();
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

pub const BETWEEN_TRIES: Duration = Duration::from_millis(250);

/// opencode 2 waits only some seconds for its own plugins, which a busy machine outlasts. It then refuses a
/// request that it would take a little later.
pub fn is_still_starting(error: &wire::Error) -> bool {
    error.data.as_ref().is_some_and(|data| data["errorName"] == "ServiceUnavailableError")
}
