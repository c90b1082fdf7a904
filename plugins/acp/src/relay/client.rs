//! The relay's connections to providers.

use std::collections::BTreeMap;
use std::time::Duration;

use hotplate_sdk::Result;
use reqwest::{Certificate, Client, NoProxy, Proxy};

use super::route::Route;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// It uses the proxy and the certificates that the agent would have, with this `environment`.
pub fn client_for(routes: &[Route], environment: &BTreeMap<String, String>) -> Result<Client> {
    let variable = |name: &str| {
        environment.get(name).or(environment.get(&name.to_uppercase())).filter(|value| !value.is_empty())
    };
    let mut client = Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    let proxies = [
        variable("https_proxy").map(Proxy::https),
        variable("http_proxy").map(Proxy::http),
        variable("all_proxy").map(Proxy::all),
    ];
    for proxy in proxies.into_iter().flatten() {
        client =
            client.proxy(proxy?.no_proxy(variable("no_proxy").and_then(|list| NoProxy::from_string(list))));
    }
    if !routes.iter().any(Route::is_encrypted) {
        // A machine need not have any, and reading them takes time.
        return Ok(client.tls_certs_only([]).build()?);
    }
    let extra = variable("NODE_EXTRA_CA_CERTS").and_then(|file| std::fs::read(file).ok()).unwrap_or_default();
    Ok(client.tls_certs_merge(Certificate::from_pem_bundle(&extra)?).build()?)
}
