//! The agents' part of `hotplate doctor`.

use anyhow::Result;
use hotplate_client::ErrorCode;
use hotplate_standard::agent_check::{AgentCheck, CheckAgents, Login};
use hotplate_subcommand::{Finding, Global, Health, Purpose, Session};

/// Asks the host that `run` would use. In `directory`, so that no repository's settings are in the way.
pub async fn check_agents<S: Session>(global: &Global, directory: &str) -> Result<Vec<Finding>> {
    let session = S::open(global, Purpose::Quiet).await?;
    let checks = session.client().in_directory(directory).call(&CheckAgents {}).await;
    session.close().await;
    let mut checks = match checks {
        Err(error) if error.code() == Some(ErrorCode::UnknownCommand) => Vec::new(),
        checks => checks?,
    };
    for check in checks.iter_mut().filter(|check| matches!(check.login, Login::Missing | Login::Unknown)) {
        // `run` sends a running host a key, if only one could serve.
        let is_set = |variable: &&String| std::env::var_os(variable).is_some_and(|key| !key.is_empty());
        let keys = Vec::from_iter(check.key_variables.iter().filter(is_set).cloned());
        if keys.len() == 1 {
            check.login = Login::Keys(keys);
        }
    }
    let mut findings = Vec::from_iter(checks.iter().map(finding));
    let may_work =
        |check: &AgentCheck| check.path.is_some() && check.problem.is_none() && check.login != Login::Missing;
    let lack = match checks.iter().find(|check| check.is_default && !may_work(check)) {
        _ if checks.is_empty() => Some((
            "the host offers none".to_owned(),
            "restart it if Hotplate has been upgraded, and see that `hotplate plugin list` has tasks and acp",
        )),
        _ if !checks.iter().any(may_work) => Some((
            "none can run a prompt".to_owned(),
            "install one of those above where the host's PATH has it, and log in",
        )),
        Some(default) => Some((
            format!("a task gets {}, which cannot run a prompt", default.name),
            "mend that, or name another with --runner or plugins.tasks.default_runner",
        )),
        None => None,
    };
    findings.extend(lack.map(|(found, remedy)| Finding::ok("agents", found).but(Health::Problem, remedy)));
    Ok(findings)
}

fn finding(check: &AgentCheck) -> Finding {
    let AgentCheck { name, tested, .. } = check;
    let install = match (&check.package, tested.first()) {
        (Some(package), Some(version)) => format!("run `npm install -g {package}@{version}`"),
        _ => format!("mend plugins.acp.agents.{name}.command"),
    };
    let Some(path) = &check.path else {
        return Finding::ok(name, "not on the host's PATH").but(Health::Absent, install);
    };
    if let Some(problem) = &check.problem {
        return Finding::ok(name, format_args!("{path} cannot be used: {problem}"))
            .but(Health::Warning, format_args!("mend that, or {install}"));
    }
    let is_tested = check.version.as_ref().is_some_and(|version| tested.contains(version));
    let login = match &check.login {
        Login::Keys(variables) => format!("with the key for {}", variables.join(" or ")),
        Login::Own(way) => format!("logged in ({way})"),
        Login::Missing => "not logged in".to_owned(),
        Login::Unknown => "it does not say whether it is logged in".to_owned(),
    };
    let (version, standing) =
        (check.version.as_deref().unwrap_or("no version"), if is_tested { "tested" } else { "not tested" });
    let role = if check.is_default { ", the default" } else { "" };
    let mut finding = Finding::ok(name, format_args!("{version} ({standing}) at {path}{role}; {login}"));
    if !is_tested && !tested.is_empty() {
        finding = finding.but(Health::Warning, format_args!("for a version that is tested, {install}"));
    }
    let key = Some(&check.key_variables)
        .filter(|all| !all.is_empty())
        .map(|all| format!("set {}", all.join(" or ")));
    let ways = Vec::from_iter(check.how_to_log_in.iter().cloned().chain(key)).join(", or ");
    match check.login {
        Login::Missing => finding.but(Health::Warning, ways),
        Login::Unknown if check.how_to_log_in.is_some() => {
            finding.but(Health::Warning, format_args!("if it is not, {ways}"))
        }
        _ => finding,
    }
}
