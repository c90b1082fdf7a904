//! Where one provider's requests go, and what an agent is told in place of that.

use std::collections::BTreeMap;

use hotplate_runner::Prices;
use hotplate_sdk::prelude::*;
use hotplate_standard::provider::Provider;
use reqwest::Url;

/// An agent's variables are planned with these, before its relay has a port and a secret.
pub const ORIGIN_TO_COME: &str = "http://hotplate-relay.invalid";
pub const SECRET_TO_COME: &str = "hotplate-relay-secret";

#[derive(Clone, PartialEq)]
pub struct Route {
    pub provider: &'static Provider,
    pub key: String,
    pub headers: BTreeMap<String, String>,
    pub prices: Option<Prices>,
    /// Its URL is from the agent's own settings, and so in the form that the agent takes.
    pub is_agents_own: bool,
    base: Url,
}

impl Route {
    /// `setting` names where `base` came from.
    pub fn new(provider: &'static Provider, key: &str, base: &str, setting: &str) -> Result<Self> {
        // Agents fill in `${…}` and `{file:…}`, which would let a URL carry the host's secrets away.
        let parsed = Url::parse(base)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()) && !base.contains('{'));
        let base = parsed.ok_or_else(|| {
            Error::failed(format_args!("`{setting}` must be a plain http:// or https:// URL"))
        })?;
        Ok(Self {
            provider,
            key: key.trim().to_owned(),
            headers: BTreeMap::new(),
            prices: None,
            is_agents_own: false,
            base,
        })
    }

    fn base_path(&self) -> &str {
        self.base.path().trim_end_matches('/')
    }

    pub fn planned_key(&self) -> String {
        self.stand_in(SECRET_TO_COME)
    }

    pub fn planned_url(&self) -> String {
        format!("{ORIGIN_TO_COME}{}", self.base_path())
    }

    pub(super) fn stand_in(&self, secret: &str) -> String {
        format!("{secret}-{}", self.provider.key_variable.to_lowercase())
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.base.scheme() == "https"
    }

    /// `None` unless it is below the base URL.
    pub(super) fn url_of(&self, path: &str, query: Option<&str>) -> Option<Url> {
        let mut url = self.base.clone();
        // This resolves `..`, but a server may also find one behind an escaped slash.
        url.set_path(path);
        let below = url
            .path()
            .strip_prefix(self.base_path())
            .filter(|below| below.is_empty() || below.starts_with('/'))?;
        if below.to_lowercase().replace("%2e", ".").contains("..") {
            return None;
        }
        let queries = Vec::from_iter([self.base.query(), query].into_iter().flatten());
        url.set_query(Some(&*queries.join("&")).filter(|query| !query.is_empty()));
        Some(url)
    }
}

#[test]
fn a_request_goes_only_below_the_base_url() {
    let route = Route::new(
        &hotplate_standard::provider::PROVIDERS[0],
        "k",
        "https://a.example/team/v1/?version=2",
        "url",
    )
    .unwrap();
    assert_eq!(route.planned_url(), "http://hotplate-relay.invalid/team/v1");
    let url = route.url_of("/team/v1/chat", Some("beta=true")).unwrap();
    assert_eq!(url.as_str(), "https://a.example/team/v1/chat?version=2&beta=true");
    for path in [
        "/",
        "/team/v10",
        "/team/v1/../admin",
        "/team/v1/%2e%2e/admin",
        "/team/v1/..%2fadmin",
        "//b.example/team/v1",
    ] {
        assert_eq!(route.url_of(path, None), None, "{path}");
    }
}
