//! Starting a generation and shaking hands with it. Nothing here changes the host.

use std::path::Path;

use hotplate_protocol::access::TOKEN_VARIABLE;
use hotplate_protocol::host::Isolation;
use hotplate_protocol::link::{self, Credit, HostHello, Kind, Lane, Level, Manifest, Message, PluginHello};
use hotplate_protocol::{Error, ErrorCode};
use hotplate_router::{Handshake, Identity, check_manifest};
use tracing::level_filters::LevelFilter;

use super::recipe::Recipe;
use super::sources::Source;
use crate::blocking::off_thread;
use crate::link::{Link, PluginLog, load_library};
use crate::shared_router::SharedRouter;

pub enum Purpose<'a> {
    Serve(&'a SharedRouter),
    /// Whether it would start here.
    Check,
    /// Whether it would start where its secrets can be had, which may not be here.
    Inspect,
}

fn failed(problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Failed, problem)
}

/// The error completes "cannot load <source>: …". If it is over the plugin's settings, the recipe has that too.
pub async fn launch(
    identity: &Identity,
    purpose: Purpose<'_>,
    recipe: &Recipe,
    isolation: Isolation,
) -> Result<(Link, Handshake), Error> {
    let Recipe { plugin, source, settings, rejected_settings } = recipe;
    let withhold_secrets = matches!(purpose, Purpose::Inspect);
    let router = if let Purpose::Serve(router) = purpose { Some(router.clone()) } else { None };
    let log = PluginLog { plugin: plugin.as_str().into(), router };
    let mut link = start(recipe, &log, isolation).await.map_err(failed)?;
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
        frame_limit: identity.limits.frame,
        log_level: if source.is_on_trial() { log_level().max(Level::Debug) } else { log_level() },
        owns_statics: isolation == Isolation::Worker || matches!(source, Source::Library { .. }),
    };
    let patience = identity.limits.plugin_start;
    let error = match tokio::time::timeout(patience, shake_hands(&mut link, &hello, &log)).await {
        Ok(Ok(Some(handshake))) => return Ok((link, handshake)),
        Ok(Ok(None)) => {
            return Err(failed(format_args!("it {} while starting", link.kill().await)));
        }
        Ok(Err(error)) => error,
        Err(_) => failed(format_args!(
            "it did not start in {} (limits.plugin_start)",
            humantime::format_duration(patience)
        )),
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
) -> Result<Option<Handshake>, Error> {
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
    let Some(PluginHello { protocol, capabilities, manifest }) = answer else { return Ok(None) };
    if protocol > link::VERSION {
        return Err(failed(format_args!(
            "it speaks plugin protocol {protocol}, and this host {}; upgrade Hotplate",
            link::VERSION
        )));
    }
    check_manifest(&manifest)?;
    if logged > 0 {
        out.clear();
        link::write(&mut out, Kind::Credit, 0, &Credit { lane: Lane::Sends, bytes: logged }, b"");
        link.writer.write(&out).await;
    }
    Ok(Some(Handshake {
        manifest: Manifest { name: hello.name.clone(), ..manifest },
        pid: link.pid().unwrap_or_else(std::process::id),
        reports_start: capabilities.iter().any(|capability| capability == link::REPORTS_START),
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
