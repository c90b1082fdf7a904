//! `GET /metrics`, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use axum::Extension;
use axum::response::{IntoResponse, Response};
use hotplate_protocol::Command;
use hotplate_protocol::host::{GetStatus, PluginState};

use super::attached::Attached;
use super::response::Failure;
use super::visit::Visit;
use hotplate_router::{Manner, Router};

pub async fn report(Extension(visit): Extension<Visit>) -> Result<Response, Failure> {
    // For a token's limits and for hooks, this is `GetStatus`.
    Attached::new(&visit, Manner::Request)?.call(GetStatus::NAME, "{}".to_owned(), None).await?;
    let text = visit.router().read(render);
    Ok(([("content-type", "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}

fn label(name: &str, value: &str) -> String {
    format!(r#"{name}="{}""#, value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n"))
}

struct Page(String);

impl Page {
    /// A name that ends in `_total` is a counter's.
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, impl Display)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = write!(self.0, "# HELP hotplate_{name} {help}\n# TYPE hotplate_{name} {kind}\n");
        for (labels, value) in samples {
            let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
            let _ = writeln!(self.0, "hotplate_{name}{labels} {value}");
        }
    }

    fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }
}

fn render(router: &Router) -> String {
    let (status, mut page) = (router.status(), Page(String::new()));
    page.family("info", "The host's version.", [(label("version", &status.version), 1)]);
    page.single("uptime_seconds", "Time since the host started.", status.uptime_ms / 1000);

    let mut transports = BTreeMap::<_, usize>::new();
    status
        .clients
        .iter()
        .for_each(|client| *transports.entry(label("transport", &client.transport)).or_default() += 1);
    page.family("clients", "Connected clients.", transports);
    page.single(
        "client_buffer_bytes",
        "What counts against limits.all_clients.",
        router.occupancy().client_bytes,
    );
    let disconnects = status.disconnects.iter().map(|(reason, count)| (label("reason", reason), count));
    page.family("disconnects_total", "Connections that have ended or been refused.", disconnects);

    let tallies: BTreeMap<_, _> =
        router.tallies().map(|(command, tally)| (label("command", command), tally)).collect();
    let outcomes = tallies.iter().flat_map(|(command, tally)| {
        [("ok", tally.succeeded), ("error", tally.failed)]
            .map(|(outcome, count)| (format!("{command},{}", label("outcome", outcome)), count))
    });
    page.family("calls_total", "Calls that have had their outcome.", outcomes);
    let times = tallies.iter().map(|(command, tally)| (command.clone(), tally.time.as_secs_f64()));
    page.family("call_seconds_total", "Time that those calls took.", times);
    page.single("calls_in_flight", "Calls that have no outcome yet.", status.calls_in_flight);
    page.single("events_total", "Events that have been published.", status.seq);

    let plugins = || status.plugins.iter().map(|plugin| (label("plugin", &plugin.name), plugin));
    let up = plugins().map(|(name, plugin)| (name, u8::from(plugin.state == PluginState::Active)));
    page.family("plugin_up", "Whether a plugin is serving.", up);
    page.family(
        "plugin_loads_total",
        "A plugin's loads and restarts.",
        plugins().map(|(name, plugin)| (name, plugin.generation)),
    );
    page.single(
        "draining_generations",
        "Replaced generations that are finishing work.",
        status.draining.len(),
    );
    page.single("jobs", "Jobs that are running or waiting to.", status.jobs.len());
    page.single("children", "Processes that plugins have started.", status.children);
    page.single(
        "log_lines_dropped_total",
        "Lines lost because nothing read the log.",
        status.log_lines_dropped,
    );
    page.0
}
