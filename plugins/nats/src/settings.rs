//! The `[plugins.nats]` table.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use async_nats::{ConnectOptions, ServerAddr};
use hotplate_protocol::from_home;
use hotplate_sdk::prelude::*;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Several are separated by commas, as NATS's own tools take them.
    url: Option<String>,
    pub fleet: String,
    pub name: Option<String>,
    pub capacity: usize,
    pub grants: Vec<String>,
    pub commands: Vec<String>,
    pub events: Vec<String>,
    pub max_attempts: NonZeroU64,
    #[serde(with = "humantime_serde")]
    pub task_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub approval_timeout: Duration,
    token: Option<Secret>,
    user: Option<String>,
    password: Option<Secret>,
    nkey: Option<Secret>,
    credentials: Option<Secret>,
    tls_ca: Option<PathBuf>,
    tls_cert: Option<PathBuf>,
    tls_key: Option<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: None,
            fleet: "hotplate".to_owned(),
            name: None,
            capacity: 0,
            grants: Vec::new(),
            commands: Vec::new(),
            events: Vec::new(),
            max_attempts: const { NonZeroU64::new(5).unwrap() },
            task_timeout: None,
            approval_timeout: Duration::from_secs(300),
            token: None,
            user: None,
            password: None,
            nkey: None,
            credentials: None,
            tls_ca: None,
            tls_cert: None,
            tls_key: None,
        }
    }
}

pub fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_".contains(character)
}

impl Settings {
    pub fn of(plugin: &Plugin) -> Result<Self> {
        let settings: Self = plugin.config()?;
        settings.url.as_deref().map(parse_servers).transpose()?;
        for (key, name) in [("fleet", Some(&settings.fleet)), ("name", settings.name.as_ref())] {
            if name
                .is_some_and(|name| !(1..=64).contains(&name.len()) || !name.chars().all(is_name_character))
            {
                return Err(Error::invalid(
                    key,
                    "it is part of a subject, so use 1 to 64 letters, digits, - and _",
                ));
            }
        }
        let Self { user, password, tls_ca, tls_cert, tls_key, .. } = &settings;
        for (key, other, is_alone) in [
            ("user", "password", user.is_some() != password.is_some()),
            ("tls_cert", "tls_key", tls_cert.is_some() != tls_key.is_some()),
        ] {
            if is_alone {
                return Err(Error::invalid(key, format_args!("`{key}` and `{other}` must be set together")));
            }
        }
        for (key, path) in [("tls_ca", tls_ca), ("tls_cert", tls_cert), ("tls_key", tls_key)] {
            if path.as_deref().is_some_and(|path| from_home(path).is_relative()) {
                return Err(Error::invalid(key, "the path must be absolute, or start with ~/"));
            }
        }
        Ok(settings)
    }

    pub fn url(&self) -> Result<&str> {
        self.url.as_deref().ok_or_else(|| {
            Error::new(ErrorCode::Unavailable, "this host is in no fleet; set plugins.nats.url")
        })
    }

    pub fn servers(&self) -> Result<Vec<ServerAddr>> {
        parse_servers(self.url()?)
    }

    pub fn connect_options(&self) -> Result<ConnectOptions> {
        let text = |secret: &Secret| secret.expose().to_owned();
        let mut options = ConnectOptions::new();
        options = self.token.iter().map(text).fold(options, ConnectOptions::token);
        options = self.nkey.iter().map(text).fold(options, ConnectOptions::nkey);
        if let Some((user, password)) = self.user.clone().zip(self.password.as_ref()) {
            options = options.user_and_password(user, text(password));
        }
        if let Some(credentials) = &self.credentials {
            // Not the parser's own words, which might quote the file.
            let problem =
                r#"plugins.nats.credentials is not the text of a .creds file; write { file = "…" }"#;
            options = options
                .credentials(&format!("{}\n", credentials.expose()))
                .map_err(|_| Error::failed(problem))?;
        }
        if let Some(authority) = &self.tls_ca {
            options = options.add_root_certificates(from_home(authority)).require_tls(true);
        }
        if let Some((certificate, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            options =
                options.add_client_certificate(from_home(certificate), from_home(key)).require_tls(true);
        }
        Ok(options)
    }
}

fn parse_servers(urls: &str) -> Result<Vec<ServerAddr>> {
    if urls.contains('@') {
        return Err(Error::invalid(
            "url",
            "it is shown in logs, so put credentials in `user` and `password`, or `token`",
        ));
    }
    let parse = |url: &str| {
        let is_supported = url.split_once("://").is_none_or(|(scheme, _)| ["nats", "tls"].contains(&scheme));
        let server = url
            .parse::<ServerAddr>()
            .ok()
            .filter(|_| is_supported && !url.is_empty() && !url.ends_with("//"));
        server.ok_or_else(|| {
            Error::invalid("url", format_args!("expected nats://HOST:PORT or tls://HOST:PORT, found `{url}`"))
        })
    };
    urls.split(',').map(str::trim).map(parse).collect()
}
