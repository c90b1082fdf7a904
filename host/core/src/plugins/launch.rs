//! Starting a generation and shaking hands with it. Nothing here changes the host.

use std::sync::{Arc, Weak};

use hotplate_protocol::access::TOKEN_VARIABLE;
use hotplate_protocol::host::{Isolation, PluginInfo, PluginState};
use hotplate_protocol::link::{self, Credit, HostHello, Kind, Lane, Level, Manifest, Message, PluginHello};
use hotplate_protocol::{Error, ErrorCode};
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;

use super::link::Link;
use super::log::PluginLog;
use super::sources::Source;
use super::{open, swap};
use crate::config::{ConfigError, Settings};
use crate::state::{Identity, State};

/// A plugin's code, and the configuration to start it with.
#[derive(Clone)]
pub struct Recipe {
    pub plugin: String,
    pub source: Source,
    pub settings: Arc<Settings>,
}

impl Recipe {
    fn table(&self) -> serde_json::Map<String, serde_json::Value> {
        self.settings.config.plugins.get(&self.plugin).map(|table| table.rest.clone()).unwrap_or_default()
    }

    /// Whether both would give the same generation.
    pub fn is_same(&self, other: &Self) -> bool {
        // A variable that has become another plugin's secret must leave this one's worker.
        let secrets = |recipe: &Self| recipe.settings.config.secret_variables(|_| true);
        self.source.has_same_code(&other.source)
            && self.table() == other.table()
            && secrets(self) == secrets(other)
    }
}

pub enum Purpose {
    Serve(Weak<Mutex<State>>),
    /// Whether it would start here.
    Check,
    /// Whether it would start where its secrets can be had, which may not be here.
    Inspect,
}

/// Why a source did not load.
pub enum Refusal {
    /// The plugin rejected its table of the configuration.
    Settings(ConfigError),
    /// The message completes "cannot load <source>: …".
    Code(Error),
}

impl Refusal {
    pub fn into_error(self, source: &Source) -> Error {
        let (code, problem) = match self {
            Self::Settings(problem) => (ErrorCode::Failed, problem.to_string()),
            Self::Code(error) => (error.code, error.message),
        };
        let one_line = problem.split_whitespace().collect::<Vec<_>>().join(" ");
        match source {
            Source::Builtin(builtin) => {
                Error::new(code, format_args!("cannot load the built-in `{}`: {one_line}", builtin.name))
            }
            Source::Embedded(_) => Error::new(code, one_line),
            _ => Error::new(code, format_args!("cannot load {}: {one_line}", source.label())),
        }
    }
}

fn failed(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Failed, problem)
}

/// A plugin that has not loaded yet.
pub fn attempt_info(plugin: &str, source: &Source, isolation: Isolation) -> PluginInfo {
    let (name, source) = (plugin.to_owned(), source.label());
    PluginInfo {
        name,
        version: String::new(),
        generation: 0,
        state: PluginState::Failed,
        isolation,
        pid: None,
        source,
        error: None,
    }
}

pub async fn launch(
    identity: &Identity,
    purpose: Purpose,
    recipe: &Recipe,
    isolation: Isolation,
) -> Result<(Link, Manifest), Refusal> {
    let Recipe { plugin, source, settings } = recipe;
    let withhold_secrets = matches!(purpose, Purpose::Inspect);
    let host = if let Purpose::Serve(host) = purpose { host } else { Weak::new() };
    let log = PluginLog { plugin: plugin.as_str().into(), host };
    let mut link = start(recipe, &log, isolation).await.map_err(|problem| Refusal::Code(failed(problem)))?;
    let hello = HostHello {
        protocol: link::VERSION,
        // A test's handler may well wait for the test, which may be waiting for its host.
        capabilities: Vec::from_iter(
            (!matches!(source, Source::Embedded(_))).then(|| link::INLINE_CALLS.to_owned()),
        ),
        host_id: identity.id.clone(),
        name: plugin.to_owned(),
        config: recipe.table().into(),
        secret_variables: settings.config.secret_variables(|_| true),
        withhold_secrets,
        caller: identity.caller.clone(),
        frame_limit: identity.limits().frame,
        log_level: if source.is_on_trial() { log_level().max(Level::Debug) } else { log_level() },
        owns_statics: isolation == Isolation::Worker || matches!(source, Source::Library { .. }),
    };
    let patience = identity.limits().plugin_start;
    let error = match tokio::time::timeout(patience, shake_hands(&mut link, &hello, &log)).await {
        Ok(Ok(Some(manifest))) => return Ok((link, manifest)),
        Ok(Ok(None)) => {
            return Err(Refusal::Code(failed(format_args!("it {} while starting", link.kill().await))));
        }
        Ok(Err(error)) => error,
        Err(_) => failed(format_args!(
            "it did not start in {} (limits.plugin_start)",
            humantime::format_duration(patience)
        )),
    };
    link.kill().await;
    Err(match error.code {
        ErrorCode::InvalidData => Refusal::Settings(settings.blame(&format!("plugins.{plugin}."), &error)),
        _ => Refusal::Code(failed(error)),
    })
}

async fn start(
    Recipe { plugin, source, settings }: &Recipe,
    log: &PluginLog,
    isolation: Isolation,
) -> Result<Link, String> {
    let mut others_secrets = &settings.config.secret_variables(|_| true)
        - &settings.config.secret_variables(|name| name == plugin);
    others_secrets.insert(TOKEN_VARIABLE.to_owned());
    let to_worker = |library| {
        Link::to_worker(log, library, &others_secrets)
            .map_err(|error| format!("its worker cannot be started: {error}"))
    };
    match (source, isolation) {
        (Source::Broken { problem, .. }, _) => Err(problem.clone()),
        (Source::Builtin(_), Isolation::Worker) => to_worker(None),
        (Source::Library { library, .. }, Isolation::Worker) => to_worker(Some(&library.copy)),
        (Source::Builtin(builtin), Isolation::InProcess) => Ok(Link::in_process(|sink| (builtin.open)(sink))),
        (Source::Embedded(open), _) => Ok(Link::in_process(&**open)),
        (Source::Library { library, .. }, Isolation::InProcess) => {
            let library = library.clone();
            let loaded =
                tokio::task::spawn_blocking(move || open::load(&library.copy, &library.plugin)).await;
            loaded.map_err(|error| error.to_string())?.map(|open| Link::in_process(|sink| open(sink)))
        }
    }
}

/// `None` if the link closed first.
async fn shake_hands(link: &mut Link, hello: &HostHello, log: &PluginLog) -> Result<Option<Manifest>, Error> {
    let mut out = Vec::new();
    link::write(&mut out, Kind::Hello, 0, hello, b"");
    link.writer.write(&out).await;
    let (mut answer, mut logged) = (None::<PluginHello>, 0);
    while answer.is_none() {
        let Some(mut messages) = link.reader.read().await? else { return Ok(None) };
        while let Some(message) = Message::take(&mut messages)? {
            match message.kind {
                Kind::Hello => answer = Some(message.parse_head()?),
                Kind::Failure => _ = message.outcome()?,
                Kind::Log => {
                    log.write(message.parse_head()?);
                    logged += message.size();
                }
                _ => {}
            }
        }
    }
    let Some(PluginHello { protocol, manifest, .. }) = answer else { return Ok(None) };
    if protocol > link::VERSION {
        return Err(failed(format_args!(
            "it speaks plugin protocol {protocol}, and this host {}; upgrade Hotplate",
            link::VERSION
        )));
    }
    swap::check_manifest(&manifest)?;
    if logged > 0 {
        out.clear();
        link::write(&mut out, Kind::Credit, 0, &Credit { lane: Lane::Sends, bytes: logged }, b"");
        link.writer.write(&out).await;
    }
    Ok(Some(Manifest { name: hello.name.clone(), ..manifest }))
}

fn log_level() -> Level {
    match LevelFilter::current() {
        LevelFilter::TRACE => Level::Trace,
        LevelFilter::DEBUG => Level::Debug,
        LevelFilter::INFO => Level::Info,
        LevelFilter::WARN => Level::Warn,
        _ => Level::Error,
    }
}
