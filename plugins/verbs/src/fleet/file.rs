//! A file of tasks, one JSON object a line.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use hotplate_standard::fleet::FleetTask;
use hotplate_subcommand::output;
use serde_json::Value;

const MOST_PROBLEMS_SHOWN: usize = 20;

pub struct Line {
    pub number: usize,
    pub task: FleetTask,
}

/// With its line's number.
pub type Problem = (usize, String);

fn parse(line: &[u8]) -> Result<FleetTask, String> {
    let mut task: Value = serde_json::from_slice(line).map_err(|error| {
        let (column, words) = (error.column(), error.to_string());
        format!("it is not JSON: {} at column {column}", words.split(" at line ").next().unwrap_or_default())
    })?;
    hotplate_protocol::json::refuse_wide_integers(line).map_err(|error| error.message)?;
    if let Some(id) = task.get_mut("id").filter(|id| id.is_i64() || id.is_u64()) {
        *id = id.to_string().into();
    }
    hotplate_protocol::decode(task.to_string().as_bytes()).map_err(|error| error.message)
}

/// Blank lines, and lines that repeat an earlier one, are skipped.
pub fn read(path: &Path) -> Result<(Vec<Line>, Vec<Problem>)> {
    let mut bytes = Vec::new();
    let read = if path == "-" {
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(path)
    };
    let bytes = read.with_context(|| format!("cannot read {}", path.display()))?;
    if encoding_rs::Encoding::for_bom(&bytes).is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8) {
        bail!("{} is UTF-16; save it as UTF-8", path.display());
    }
    let (mut lines, mut problems, mut index_by_id) = (Vec::<Line>::new(), Vec::new(), HashMap::new());
    let texts = (1..).zip(bytes.split(|&byte| byte == b'\n').map(hotplate_protocol::frame::trim));
    for (number, text) in texts.filter(|(_, text)| !text.is_empty()) {
        match parse(text)
            .map(|task| (lines.get(*index_by_id.entry(task.id.clone()).or_insert(lines.len())), task))
        {
            Ok((None, task)) => lines.push(Line { number, task }),
            Ok((Some(earlier), task)) if earlier.task == task => {}
            Ok((Some(earlier), task)) => problems.push((
                number,
                format!("id: line {} has another task with the id `{:.200}`", earlier.number, task.id),
            )),
            Err(problem) => problems.push((number, problem)),
        }
    }
    if lines.is_empty() && problems.is_empty() {
        bail!("{} has no tasks", path.display());
    }
    Ok((lines, problems))
}

/// Fails if there are any.
pub fn refuse(path: &Path, mut problems: Vec<Problem>, consequence: &str) -> Result<()> {
    problems.sort();
    for (number, problem) in problems.iter().take(MOST_PROBLEMS_SHOWN) {
        output::note(format_args!("{}, line {number}: {problem}", path.display()));
    }
    match problems.len() {
        0 => Ok(()),
        1 => bail!("a line is wrong, so {consequence}"),
        count => bail!("{count} lines are wrong, so {consequence}"),
    }
}
