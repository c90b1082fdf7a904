//! `fleet wait`: a progress bar, and then a summary.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use hotplate_client::{Client, Command, Step};
use hotplate_standard::fleet::{FleetNews, Outcome, OutcomeStatus, Queue, WaitForFleet};
use hotplate_subcommand::{Global, Interrupts, output};
use serde_json::json;

use super::file;

const BAR_WIDTH: usize = 30;
/// In a log, as of CI.
const BETWEEN_LINES: Duration = Duration::from_secs(10);
const MOST_LISTED: usize = 50;
const STATUSES: [OutcomeStatus; 4] =
    [OutcomeStatus::Completed, OutcomeStatus::Failed, OutcomeStatus::Cancelled, OutcomeStatus::Dead];

#[derive(Default)]
struct Tally {
    ids: Option<Vec<String>>,
    outcomes: BTreeMap<String, Outcome>,
    queue: Queue,
    last_shown: Option<Instant>,
}

pub async fn wait(
    global: &Global,
    client: &Client,
    file: Option<&Path>,
    timeout: Option<Duration>,
) -> Result<ExitCode> {
    let ids_in = |path| {
        let (lines, problems) = file::read(path)?;
        file::refuse(path, problems, "nothing is waited for")
            .map(|()| lines.into_iter().map(|line| line.task.id).collect())
    };
    let mut tally = Tally { ids: file.map(ids_in).transpose()?, ..Tally::default() };
    let mut interrupts = Interrupts::catch()?;
    let cut_short = tokio::select! {
        followed = tally.follow(client, global.json) => followed.map(|()| None),
        () = tokio::time::sleep(timeout.unwrap_or(Duration::MAX)) => Ok(Some(ExitCode::FAILURE)),
        code = interrupts.next() => Ok(Some(code)),
    };
    clear_bar();
    let cut_short = cut_short?;
    tally.sum_up(global, cut_short.is_some())?;
    let is_success = tally.count(OutcomeStatus::Completed) == tally.total();
    Ok(cut_short.unwrap_or(if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }))
}

fn clear_bar() {
    if std::io::stderr().is_terminal() {
        let _ = write!(std::io::stderr(), "\r\x1b[K");
    }
}

impl Tally {
    fn count(&self, status: OutcomeStatus) -> usize {
        self.outcomes.values().filter(|outcome| outcome.status == status).count()
    }

    fn total(&self) -> usize {
        self.ids
            .as_ref()
            .map_or(self.outcomes.len() + (self.queue.queued + self.queue.taken) as usize, Vec::len)
    }

    async fn follow(&mut self, client: &Client, keep_results: bool) -> Result<()> {
        let mut call = client.begin(WaitForFleet::NAME, &WaitForFleet { ids: self.ids.clone() })?;
        while let Step::Progress(news) = call.next().await? {
            match serde_json::from_value(news) {
                Ok(FleetNews::Outcome(outcome)) => {
                    let result = outcome.result.filter(|_| keep_results);
                    self.outcomes.insert(outcome.id.clone(), Outcome { result, ..outcome });
                }
                Ok(FleetNews::Queue(queue)) => {
                    self.queue = queue;
                    self.show();
                }
                Ok(FleetNews::Problem(problem)) => {
                    clear_bar();
                    output::note(format_args!("still waiting: {problem}"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn show(&mut self) {
        let (done, total) = (self.outcomes.len(), self.total());
        let words = format!(
            "{done}/{total}, {} not completed, {} taken",
            done - self.count(OutcomeStatus::Completed),
            self.queue.taken
        );
        if std::io::stderr().is_terminal() {
            let filled = BAR_WIDTH * done / total.max(1);
            let _ = write!(std::io::stderr(), "\r\x1b[K[{:<BAR_WIDTH$}] {words}", "#".repeat(filled));
        } else if self.last_shown.is_none_or(|last| last.elapsed() >= BETWEEN_LINES) {
            self.last_shown = Some(Instant::now());
            output::note(words);
        }
    }

    fn sum_up(&self, global: &Global, was_cut_short: bool) -> Result<()> {
        let without: Vec<&String> =
            self.ids.iter().flatten().filter(|id| !self.outcomes.contains_key(*id)).collect();
        let unfinished = self.total() - self.outcomes.len();
        if global.json {
            let mut summary =
                json!({ "unfinished": unfinished, "outcomes": Vec::from_iter(self.outcomes.values()) });
            STATUSES.into_iter().for_each(|status| summary[status.to_string()] = self.count(status).into());
            return output::json(&summary);
        }
        let why_none = if was_cut_short { "unfinished" } else { "never submitted" };
        let failures =
            self.outcomes.values().filter(|outcome| outcome.status != OutcomeStatus::Completed).map(
                |outcome| {
                    let Outcome { id, status, host, attempt, error, .. } = outcome;
                    [
                        id.clone(),
                        status.to_string(),
                        host.clone(),
                        attempt.to_string(),
                        format!("{:.200}", error.as_deref().unwrap_or_default()),
                    ]
                },
            );
        let missing = without.iter().map(|id| [id, why_none, "", "", ""].map(String::from));
        let rows: Vec<_> = failures.chain(missing).collect();
        if rows.len() > MOST_LISTED {
            output::note(format_args!(
                "these are the first {MOST_LISTED} of {}; --json has every outcome",
                rows.len()
            ));
        }
        if !rows.is_empty() {
            output::headed_table(
                ["ID", "STATUS", "HOST", "ATTEMPT", "ERROR"],
                rows.into_iter().take(MOST_LISTED),
            )?;
        }
        let counts = STATUSES
            .map(|status| (self.count(status), status.to_string()))
            .into_iter()
            .chain([(unfinished, why_none.to_owned())]);
        let counts = counts.enumerate().filter(|(index, (count, _))| *index == 0 || *count > 0);
        let mut parts: Vec<String> = counts.map(|(_, (count, what))| format!("{count} {what}")).collect();
        let cost: f64 = self.outcomes.values().map(|outcome| outcome.token_usage.total_cost).sum();
        parts.extend((cost > 0.0).then(|| format!("costing ${cost:.4}")));
        Ok(output::line(parts.join(", "))?)
    }
}
