//! `hotplate doctor`: what this machine has of what tasks and plugins need.

use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::Result;
use hotplate_subcommand::{Finding, Global, Health, output};
use tokio::process::Command;

use crate::session;

/// A version manager's stand-in may try to download the program.
const VERSION_TIMEOUT: Duration = Duration::from_secs(10);

struct Program {
    name: &'static str,
    /// Each least version, oldest first, and what needs it.
    needs: &'static [([u32; 2], &'static str)],
    source: &'static str,
}

const PROGRAMS: [Program; 4] = [
    Program { name: "git", needs: &[([2, 38], "worktrees and undo")], source: "your package manager" },
    Program { name: "python3", needs: &[([3, 10], "plugins in Python")], source: "your package manager" },
    Program {
        name: "node",
        needs: &[([20, 0], "plugins in JavaScript"), ([22, 18], "plugins in TypeScript")],
        source: "https://nodejs.org",
    },
    Program {
        name: "uv",
        needs: &[([0, 0], "a Python plugin's packages")],
        source: "https://docs.astral.sh/uv",
    },
];

pub async fn run(global: &Global) -> Result<ExitCode> {
    let empty = tempfile::tempdir()?;
    let mut findings = Vec::new();
    if let Err(problem) = session::load_settings(global) {
        let broken = Finding::ok("configuration", format_args!("{problem:#}"));
        findings.push(broken.but(Health::Problem, "mend that, since no host starts without it"));
    } else {
        #[cfg(feature = "verbs")]
        match hotplate_verbs::check_agents::<session::Session>(global, &empty.path().to_string_lossy()).await
        {
            Ok(of_agents) => findings.extend(of_agents),
            Err(error) => {
                let unknown = Finding::ok("agents", format_args!("the host cannot be asked: {error:#}"));
                findings
                    .push(unknown.but(Health::Problem, "mend that; `hotplate config check` may say more"));
            }
        }
    }
    findings.push(sandbox());
    for program in &PROGRAMS {
        findings.push(check(program, empty.path()).await);
    }
    if global.json {
        output::json(&findings)?;
    } else {
        output::table(findings.iter().flat_map(|finding| {
            let remedies =
                finding.remedies.iter().map(|remedy| [String::new(), String::new(), format!("-> {remedy}")]);
            [[output::word(&finding.health), finding.subject.clone(), finding.found.clone()]]
                .into_iter()
                .chain(remedies)
        }))?;
    }
    Ok(u8::from(findings.iter().any(|finding| finding.health == Health::Problem)).into())
}

fn sandbox() -> Finding {
    let (found, lack) = match [true, false].map(hotplate_core::check_sandbox_support) {
        [Ok(()), _] => return Finding::ok("sandbox", "confines writing, secrets, signals and the network"),
        [Err(lack), Ok(())] => ("confines writing, secrets and signals, but cannot close the network", lack),
        [_, Err(lack)] => ("cannot be had, so a task that asks for one fails", lack),
    };
    Finding::ok("sandbox", found).but(Health::Warning, lack)
}

async fn check(program: &Program, directory: &std::path::Path) -> Finding {
    let Program { name, needs, source } = program;
    let mut command = Command::new(name);
    command.arg("--version").current_dir(directory).stdin(Stdio::null()).kill_on_drop(true);
    let (version, found) = match tokio::time::timeout(VERSION_TIMEOUT, command.output()).await {
        Ok(Err(error)) if error.kind() == std::io::ErrorKind::NotFound => (None, "not on PATH".to_owned()),
        Ok(Ok(said)) if let Some(version) = version_in(&String::from_utf8_lossy(&said.stdout)) => {
            (Some(version), format!("{}.{}", version[0], version[1]))
        }
        _ => (None, format!("`{name} --version` tells no version")),
    };
    let unmet = Vec::from_iter(needs.iter().filter(|(least, _)| version < Some(*least)));
    let Some((least, _)) = unmet.last() else { return Finding::ok(name, found) };
    let which =
        if *least == [0, 0] { "it".to_owned() } else { format!("{}.{} or later", least[0], least[1]) };
    let purposes = Vec::from_iter(unmet.iter().map(|(_, purpose)| *purpose)).join(" and ");
    let health = if version.is_some() { Health::Warning } else { Health::Absent };
    Finding::ok(name, found).but(health, format_args!("for {purposes}, install {which} from {source}"))
}

fn version_in(said: &str) -> Option<[u32; 2]> {
    said.split_whitespace().find_map(|word| {
        let mut numbers = word.trim_start_matches('v').split('.').map(|number| number.parse().ok());
        Some([numbers.next()??, numbers.next()??])
    })
}
