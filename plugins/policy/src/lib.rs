//! An example hook: it denies commands by rule, and keeps an audit log.

#![forbid(unsafe_code)]

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Attempt, Ruling};
use wildmatch::WildMatch;

/// The fields in which the standard commands carry keys.
const SECRET_FIELDS: [&str; 4] = ["configuration", "keys", "headers", "baseUrl"];

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Policy {
    deny: Vec<Rule>,
    audit_log: Option<PathBuf>,
    audit_data: bool,
}

/// Denies a call that meets all of its conditions.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    commands: Vec<String>,
    /// The call is made, or would act, in or below one of these.
    directories: Option<Vec<PathBuf>>,
    #[serde(default)]
    data: BTreeMap<String, Pattern>,
    reason: Option<String>,
}

/// A glob for a field of the data, or patterns for that field's own fields.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a glob in quotes")]
enum Pattern {
    Glob(String),
    Fields(BTreeMap<String, Pattern>),
}

fn fields_match(patterns: &BTreeMap<String, Pattern>, data: &Value) -> bool {
    patterns.iter().all(|(name, pattern)| match (data, pattern, &data[name]) {
        // Some commands also take a bare value. Which field it stands for cannot be told, so it may be this one.
        (Value::String(text), Pattern::Glob(glob), _) => WildMatch::new(glob).matches(text),
        (Value::Array(_), ..) => true,
        (_, _, Value::Null) => false,
        (_, Pattern::Fields(patterns), field) => fields_match(patterns, field),
        (_, Pattern::Glob(glob), field) => {
            WildMatch::new(glob).matches(&field.as_str().map_or_else(|| field.to_string(), Into::into))
        }
    })
}

impl Rule {
    fn applies_to(&self, attempt: &Attempt, places: &[PathBuf]) -> bool {
        // A call's directory has its symlinks resolved, so a rule's must too.
        let holds_the_call = |parent: &PathBuf| {
            let real = parent.canonicalize();
            places.iter().any(|place| place.starts_with(real.as_ref().unwrap_or(parent)))
        };
        self.commands.iter().any(|glob| WildMatch::new(glob).matches(&attempt.command))
            && self.directories.as_ref().is_none_or(|directories| directories.iter().any(holds_the_call))
            && fields_match(&self.data, &attempt.data)
    }
}

hotplate_sdk::export!(setup);

fn setup(plugin: Plugin) -> Result<Plugin> {
    let policy: Policy = plugin.config()?;
    let directories =
        policy.deny.iter().flat_map(|rule| rule.directories.iter().flatten()).map(|path| ("deny", path));
    if let Some((key, path)) = directories
        .chain(policy.audit_log.iter().map(|path| ("audit_log", path)))
        .find(|(_, path)| path.is_relative())
    {
        return Err(Error::invalid(key, format_args!("{} must be an absolute path", path.display())));
    }
    Ok(plugin.state(policy).hook(check))
}

async fn check(context: Context, attempt: Attempt) -> Result<Ruling> {
    let policy: &Policy = context.state()?;
    let mut places = vec![context.caller().directory().to_owned()];
    if policy.deny.iter().any(|rule| rule.directories.is_some()) {
        places.push(context.directory_of(&attempt).await?);
    }
    let rule = policy.deny.iter().find(|rule| rule.applies_to(&attempt, &places));
    let denial =
        rule.map(|rule| rule.reason.as_deref().unwrap_or("a rule in plugins.policy.deny forbids it"));
    if let Some(path) = &policy.audit_log {
        // An error here refuses the call, so nothing runs unrecorded.
        let line = audit_line(&context, attempt, denial, policy.audit_data);
        append(path, &line)
            .map_err(|error| Error::failed(format_args!("cannot write {}: {error}", path.display())))?;
    }
    Ok(denial.map_or(Ruling::Allow, |reason| Ruling::Deny(reason.to_owned())))
}

fn audit_line(
    context: &Context,
    Attempt { command, mut data, .. }: Attempt,
    denial: Option<&str>,
    with_data: bool,
) -> Value {
    let mut line = json!({
        "time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        "client": context.caller().client(),
        "directory": context.caller().directory_str(),
        "command": command,
        "allowed": denial.is_none(),
    });
    if let Some(reason) = denial {
        line["reason"] = reason.into();
    }
    if let Some(token) = context.caller().token() {
        line["token"] = token.into();
    }
    // Keys cannot be found in an array.
    if with_data && !data.is_array() {
        data.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|name, _| !SECRET_FIELDS.contains(&name.as_str())));
        line["data"] = data;
    }
    line
}

/// Opened for each line, so that the log can be rotated by moving it.
fn append(path: &Path, line: &Value) -> std::io::Result<()> {
    OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?
        .write_all(format!("{line}\n").as_bytes())
}
