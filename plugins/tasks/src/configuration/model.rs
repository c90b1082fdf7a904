//! Which model a turn uses, and whose key goes where.

use hotplate_runner::{ModelChoice, ModelInfo, Prices};
use hotplate_sdk::prelude::*;
use hotplate_standard::provider::{PROVIDERS, Provider};

use super::keys::{Effective, HEADERS, MODEL_INFO, PRICES};

/// `variable` reads the host's environment.
pub fn choose_model(
    settings: &Effective<'_>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<ModelChoice> {
    let Effective { task, host, .. } = settings;
    // A key from settings wins over one from an environment variable.
    let find_key = |provider: &Provider, may_use_hosts: bool| {
        let hosts = |key| host.text(key).filter(|_| may_use_hosts);
        let given = task
            .text(provider.key)
            .or(hosts(provider.key))
            .or(task.text(provider.key_variable))
            .or(hosts(provider.key_variable));
        given.map(Into::into).or_else(|| variable(provider.key_variable).filter(|_| may_use_hosts))
    };
    let mut choice = ModelChoice::default();
    choice.prices = settings.parsed(PRICES);
    choice.reasoning_effort = settings
        .parsed("reasoningEffort")
        .filter(|_| settings.parsed("enableReasoningEffort") != Some(false));
    let Some(name) = settings.text("apiProvider") else {
        // With no provider named, the agent uses the providers' official servers. Withhold keys meant for a custom one.
        for provider in PROVIDERS
            .iter()
            .filter(|provider| provider.name != "openai" && settings.get(provider.base_url).is_none())
        {
            let key = find_key(provider, true);
            choice.keys.extend(key.map(|key| (provider.key_variable.to_owned(), key)));
        }
        choice.model = [task, host]
            .iter()
            .find_map(|given| given.text("model").or(given.text("apiModelId")))
            .map(Into::into);
        return Ok(choice);
    };
    let provider = Provider::named(name).map_err(Error::failed)?;
    // The host's default model applies only with the host's default provider.
    let sources =
        if host.text("apiProvider").is_none_or(|own| own == name) { &[task, host][..] } else { &[task] };
    choice.model =
        sources.iter().find_map(|given| given.text("model").or(given.text(provider.model))).map(Into::into);
    choice.provider = Some(name.to_owned());
    choice.base_url = settings.parsed(provider.base_url);

    let is_hosts_server =
        task.get(provider.base_url).is_none_or(|url| host.get(provider.base_url) == Some(url));
    let key = find_key(&provider, is_hosts_server);
    let headers = task.get(HEADERS).or(host.get(HEADERS).filter(|_| is_hosts_server));
    let is_compatible_server = provider.name == "openai";
    let needs = [
        (provider.base_url, task.get(provider.base_url).is_some()),
        (provider.key, key.is_some()),
        (provider.key_variable, key.is_some()),
        (HEADERS, headers.is_some() || !is_compatible_server),
    ];
    if let Some((lost, _)) =
        needs.iter().find(|(name, is_there)| !is_there && settings.expected_secrets.contains(*name))
    {
        return Err(Error::new(
            ErrorCode::Unavailable,
            format_args!(
                "`{lost}` is missing: secrets are not stored, so after the host restarts, the base URL changes or many other tasks \
             have run it must be given again, in ResumeTask's `configuration` (`hotplate resume --provider {name}` reads {})",
                provider.key_variable
            ),
        ));
    }
    choice.keys.extend(key.map(|key| (provider.key_variable.to_owned(), key)));
    if is_compatible_server {
        choice.headers =
            headers.and_then(|headers| serde_json::from_value(headers.clone()).ok()).unwrap_or_default();
        choice.info = settings.parsed(MODEL_INFO);
        choice.prices = choice.prices.or(choice.info.as_ref().and_then(prices_in));
    }
    Ok(choice)
}

/// Roo Code's form has 0 for a price that nobody has filled in.
fn prices_in(info: &ModelInfo) -> Option<Prices> {
    let given = |price: Option<f64>| price.filter(|price| *price > 0.0);
    let (input, output) = (given(info.input_price), given(info.output_price));
    input.or(output).map(|_| Prices {
        input: input.unwrap_or_default(),
        output: output.unwrap_or_default(),
        cache_read: given(info.cache_reads_price),
        cache_write: given(info.cache_writes_price),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::configuration::given;

    fn choose(task: Value, host: Value, expected: &[&str]) -> Result<ModelChoice> {
        let expected_secrets = &expected.iter().map(ToString::to_string).collect();
        let environment =
            |name: &str| (name == "OPENROUTER_API_KEY").then(|| "from the environment".to_owned());
        choose_model(&Effective { task: &given(task), host: &given(host), expected_secrets }, environment)
    }

    fn keys(task: Value, host: Value) -> Vec<String> {
        choose(task, host, &[]).unwrap().keys.into_values().collect()
    }

    #[test]
    fn a_key_from_the_host_never_goes_to_a_clients_server() {
        let host = json!({ "openAiBaseUrl": "https://host.example", "openAiApiKey": "the host's", "openAiHeaders": { "a": "b" } });
        let at = |url| json!({ "apiProvider": "openai", "openAiBaseUrl": url });
        assert_eq!(keys(at("https://host.example"), host.clone()), ["the host's"]);
        let elsewhere = choose(at("https://client.example"), host, &[]).unwrap();
        assert!(elsewhere.keys.is_empty() && elsewhere.headers.is_empty());

        assert_eq!(keys(json!({ "apiProvider": "openrouter" }), json!({})), ["from the environment"]);
        assert_eq!(
            keys(
                json!({ "openRouterBaseUrl": "https://client.example" }),
                json!({ "apiProvider": "openrouter" })
            ),
            [""; 0]
        );
    }

    #[test]
    fn a_key_from_a_clients_environment_does_not_displace_the_hosts_own() {
        let host = json!({ "apiProvider": "openai", "openAiBaseUrl": "https://host.example", "openAiApiKey": "the host's" });
        assert_eq!(keys(json!({ "OPENAI_API_KEY": "exported" }), host.clone()), ["the host's"]);
        assert_eq!(
            keys(json!({ "OPENAI_API_KEY": "exported", "openAiBaseUrl": "https://client.example" }), host),
            ["exported"]
        );
    }

    #[test]
    fn a_lost_secret_comes_from_the_host_or_is_named() {
        assert!(
            choose(json!({ "apiProvider": "openrouter" }), json!({}), &["openRouterApiKey", "geminiApiKey"])
                .is_ok()
        );
        for lost in ["apiKey", "anthropicBaseUrl"] {
            let error = choose(json!({ "apiProvider": "anthropic" }), json!({}), &[lost]).err().unwrap();
            assert!(error.to_string().starts_with(&format!("`{lost}` is missing")));
        }
    }

    #[test]
    fn the_hosts_model_is_not_used_with_another_provider() {
        let host = json!({ "apiProvider": "anthropic", "apiModelId": "the host's" });
        let model = |task| choose(task, host.clone(), &[]).unwrap().model;
        assert_eq!(
            [json!({}), json!({ "model": "mine" }), json!({ "apiProvider": "gemini" })].map(model),
            [Some("the host's".into()), Some("mine".into()), None]
        );
    }
}
