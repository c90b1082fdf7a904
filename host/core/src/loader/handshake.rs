//! Starting a generation and shaking hands with it. Nothing here changes the host.

use std::path::Path;
use std::time::{Duration, Instant};

use hotplate_protocol::access::TOKEN_VARIABLE;
use hotplate_protocol::host::Isolation;
use hotplate_protocol::link::{
    self, Credit, HostHello, Kind, Lane, Level, Log, Manifest, Message, PluginHello,
};
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Handshake, Identity, check_manifest};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

use super::recipe::Recipe;
use super::sources::Source;
use crate::blocking::off_thread;
use crate::link::{Link, PluginLog, load_library};
use crate::lock_file::hex;
use crate::shared_router::SharedRouter;

/// One that keeps saying that it is at work gets this many times the limit of one that does not.
const PREPARING_FACTOR: u32 = 30;

pub enum Purpose<'a> {
    Serve(&'a SharedRouter),
    /// To serve, where the host has its schemas already or will ask for them later.
    ServeUndescribed(&'a SharedRouter),
    /// Whether it would start here.
    Check,
    /// Whether it would start where its secrets can be had, which may not be here.
    Inspect,
}

fn failed(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Failed, problem)
}

fn too_late(limit: Duration) -> Error {
    failed(format_args!("it did not start in {} (limits.plugin_start)", humantime::format_duration(limit)))
}

/// The error completes "cannot load <source>: …". If it is over the plugin's settings, the recipe has that too.
pub async fn launch(
    identity: &Identity,
    purpose: Purpose<'_>,
    recipe: &Recipe,
    isolation: Isolation,
) -> Result<(Link, Handshake), Error> {
    let Recipe { plugin, source, settings, rejected_settings, .. } = recipe;
    let withhold_secrets = matches!(purpose, Purpose::Inspect);
    let router = if let Purpose::Serve(router) | Purpose::ServeUndescribed(router) = purpose {
        Some(router.clone())
    } else {
        None
    };
    let log = PluginLog { plugin: plugin.as_str().into(), router };
    let mut link = start(recipe, &log, isolation).await.map_err(failed)?;
    // A busy machine can hold up any handler for a moment, which only its developer wants to hear of.
    let blocked_after = Duration::from_millis(if source.is_on_trial() { 200 } else { 2000 });
    // A test's handler may well wait for the test, which may be waiting for its host.
    let inline_calls = (!matches!(source, Source::Embedded(_))).then_some(link::INLINE_CALLS);
    let hello = HostHello {
        protocol: link::VERSION,
        capabilities: link::OF_EVERY_HOST
            .into_iter()
            .chain(inline_calls)
            .chain(matches!(purpose, Purpose::ServeUndescribed(_)).then_some(link::SKIP_SCHEMAS))
            .map(str::to_owned)
            .collect(),
        host_id: identity.id.clone(),
        private_host: identity.private,
        name: plugin.to_owned(),
        config: recipe.table().into(),
        secret_variables: settings.config.secret_variables(|_| true),
        withhold_secrets,
        caller: identity.caller.clone(),
        frame_limit: identity.limits.frame,
        own_directory: format!("{}/files/{plugin}", identity.data_dir),
        log_level: if source.is_on_trial() { log_level().max(Level::Debug) } else { log_level() },
        owns_statics: isolation == Isolation::Worker || matches!(source, Source::Library { .. }),
        blocked_after_ms: blocked_after
            .min(identity.limits.plugin_unresponsive / 2)
            .as_millis()
            .try_into()
            .ok(),
    };
    let longest = identity.limits.plugin_start.saturating_mul(PREPARING_FACTOR);
    let error =
        match timeout(longest, shake_hands(&mut link, &hello, &log, identity, &recipe.is_preparing)).await {
            Ok(Ok(Some(mut handshake))) => {
                if let Some(script) = source.script().filter(|_| handshake.manifest.version.is_empty()) {
                    handshake.manifest.version = hex(&script.hash[..4]);
                }
                handshake.lacks_schemas = matches!(purpose, Purpose::ServeUndescribed(_));
                // Its interpreter starts processes by itself.
                handshake.keeps_to_sandbox = source.script().is_none();
                return Ok((link, handshake));
            }
            Ok(Ok(None)) => {
                return Err(failed(format_args!("it {} while starting", link.kill().await)));
            }
            Ok(Err(error)) => error,
            Err(_) => too_late(longest),
        };
    link.kill().await;
    Err(match error.code {
        ErrorCode::InvalidData => {
            failed(rejected_settings.get_or_init(|| settings.blame(&format!("plugins.{plugin}."), &error)))
        }
        _ => failed(error),
    })
}

async fn start(
    Recipe { plugin, source, settings, .. }: &Recipe,
    log: &PluginLog,
    isolation: Isolation,
) -> Result<Link, String> {
    let mut others_secrets = &settings.config.secret_variables(|_| true)
        - &settings.config.secret_variables(|name| name == plugin);
    others_secrets.insert(TOKEN_VARIABLE.to_owned());
    let to_worker = |library: Option<&Path>| {
        Link::to_worker(log, library, &others_secrets)
            .map_err(|error| format!("its worker cannot be started: {error}"))
    };
    match (source, isolation) {
        (Source::Broken { problem, .. }, _) => Err(problem.clone()),
        (Source::Builtin(_), Isolation::Worker) => to_worker(None),
        (Source::Library { library, .. }, Isolation::Worker) => {
            let library = library.clone();
            let copy = off_thread(move || library.copy().map(Path::to_owned)).await;
            to_worker(Some(&copy.map_err(|error| error.to_string())??))
        }
        (Source::Builtin(builtin), Isolation::InProcess) => Ok(Link::in_process(|sink| (builtin.open)(sink))),
        (Source::Embedded(open), _) => Ok(Link::in_process(&**open)),
        (Source::Library { library, .. }, Isolation::InProcess) => {
            let library = library.clone();
            let open = off_thread(move || load_library(library.copy()?, &library.plugin)).await;
            open.map_err(|error| error.to_string())?.map(|open| Link::in_process(|sink| open(sink)))
        }
    }
}

/// `None` if the link closed first.
async fn shake_hands(
    link: &mut Link,
    hello: &HostHello,
    log: &PluginLog,
    identity: &Identity,
    is_preparing: &CancellationToken,
) -> Result<Option<Handshake>, Error> {
    let mut out = Vec::new();
    link::write(&mut out, Kind::Hello, 0, hello, b"");
    let (time_limit, mut last_sign) = (identity.limits.plugin_start, Instant::now());
    timeout(time_limit, link.writer.write(&out)).await.map_err(|_| too_late(time_limit))?;
    let (mut answer, mut logged) = (None::<PluginHello>, 0);
    while answer.is_none() {
        let read = timeout(time_limit.saturating_sub(last_sign.elapsed()), link.reader.read()).await;
        let Some(mut messages) = read.map_err(|_| too_late(time_limit))?? else { return Ok(None) };
        while let Some(message) = Message::take(&mut messages)? {
            match message.kind {
                Kind::Hello => answer = Some(message.parse_head()?),
                Kind::Failure => _ = message.outcome()?,
                Kind::Log => {
                    log.write(message.parse_head()?);
                    logged += message.size();
                }
                Kind::Preparing => {
                    let Log { message, .. } = message.parse_head()?;
                    last_sign = Instant::now();
                    is_preparing.cancel();
                    // Someone is waiting for a private host, and sees only its warnings.
                    let level = if identity.private { Level::Warn } else { Level::Info };
                    if !message.is_empty() {
                        log.write(Log { level, message });
                    }
                }
                _ => {}
            }
        }
    }
    let Some(PluginHello { protocol, capabilities, manifest }) = answer else { return Ok(None) };
    if protocol > link::VERSION {
        return Err(failed(format_args!(
            "it speaks plugin protocol {protocol}, and this host {}; upgrade Hotplate",
            link::VERSION
        )));
    }
    if protocol < 2 && !capabilities.iter().any(|capability| capability == link::REPORTS_START) {
        return Err(failed(
            "its SDK is too old for this host, so run `hotplate plugin sdk` in its crate and rebuild it",
        ));
    }
    check_manifest(&manifest)?;
    if logged > 0 {
        out.clear();
        link::write(&mut out, Kind::Credit, 0, &Credit { lane: Lane::Sends, bytes: logged }, b"");
        link.writer.write(&out).await;
    }
    Ok(Some(Handshake {
        manifest: Manifest { name: hello.name.clone(), ..manifest },
        pid: Some(link.pid().unwrap_or_else(std::process::id)),
        ..Handshake::default()
    }))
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
