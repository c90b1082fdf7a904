//! Slash commands: Markdown files whose text a prompt can call up by name.

use std::collections::{BTreeMap, BTreeSet};

use hotplate_sdk::Caller;
use hotplate_sdk::prelude::*;

use crate::{front_matter, init, text};

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SlashCommand {
    pub name: String,
    /// `project`, `global` or `built-in`.
    pub source: &'static str,
    pub file_path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub argument_hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    #[serde(skip)]
    pub body: String,
}

/// The `wanted` commands in order of name, and what is wrong with their files.
pub fn load(caller: &Caller, wanted: impl Fn(&str) -> bool) -> (Vec<SlashCommand>, Vec<String>) {
    let (workspace, mut commands, mut problems) = (caller.directory(), BTreeMap::new(), Vec::new());
    let roots = [Some(("project", workspace.to_owned())), std::env::home_dir().map(|home| ("global", home))];
    for (source, root) in roots.into_iter().flatten() {
        let mut paths: Vec<_> = root
            .join(".roo/commands")
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .collect();
        paths.sort();
        for path in paths.iter().filter(|path| {
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) && !path.is_dir()
        }) {
            let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            if !wanted(&name) || commands.contains_key(&name) {
                continue;
            }
            let file_path = path.display().to_string();
            // A sandboxed task could have made the link, to a file that it may not read.
            let is_confined = source == "project" && !caller.sandbox().is_off();
            let read = if is_confined { text::read_within(workspace, path) } else { text::read(path) };
            let problem = read.and_then(|content| {
                let (command, problem) = parse(&content.unwrap_or_default());
                commands.insert(
                    name.clone(),
                    SlashCommand { name, source, file_path: file_path.clone(), ..command },
                );
                problem.map_or(Ok(()), Err)
            });
            problems.extend(problem.err().map(|problem| format!("{file_path}: {problem}")));
        }
    }
    if wanted("init") && !commands.contains_key("init") {
        let (name, file_path) = ("init".to_owned(), "<built-in:init>".to_owned());
        let (command, _) = parse(init::FILE);
        commands.insert(name.clone(), SlashCommand { name, source: "built-in", file_path, ..command });
    }
    (commands.into_values().collect(), problems)
}

/// With broken front matter the whole file is the body, and the problem is returned too. A mode that it names holds even then.
fn parse(content: &str) -> (SlashCommand, Option<String>) {
    let whole = SlashCommand { body: content.trim().to_owned(), ..SlashCommand::default() };
    let lines: Vec<&str> = content.trim_start().lines().collect();
    let is_fence = |line: &&str| line.trim_end() == "---";
    let Some((_, rest)) = lines.split_first().filter(|(first, _)| is_fence(first)) else {
        return (whole, None);
    };
    let end = rest.iter().position(is_fence);
    let head = &rest[..end.unwrap_or(rest.len())];
    let mut fields = front_matter::read(head);
    let is_prose =
        fields.is_empty() && head.iter().any(|line| !line.trim().is_empty() && !line.contains([':', '#']));
    // Two different ones make a name that no mode has.
    let mode = fields.remove("mode").map(|modes| Vec::from_iter(BTreeSet::from_iter(modes)).join(" and "));
    let mut field = |key: &str| fields.remove(key)?.pop();
    let command = SlashCommand {
        description: field("description"),
        argument_hint: field("argument-hint"),
        mode,
        ..whole
    };
    let problem = match end {
        None => "no `---` closes it",
        Some(_) if is_prose => "it is not a list of `key: value` lines",
        Some(end) => {
            return (SlashCommand { body: rest[end + 1..].join("\n").trim().to_owned(), ..command }, None);
        }
    };
    (command, Some(format!("its front matter is broken, so the whole file is its text: {problem}")))
}

/// The commands that `prompt` names, each once, in the order that it names them.
pub fn used_in(caller: &Caller, prompt: &str) -> (Vec<SlashCommand>, Vec<String>) {
    let names: Vec<&str> = prompt.split_whitespace().filter_map(|word| word.strip_prefix('/')).collect();
    if names.is_empty() {
        return Default::default();
    }
    let (mut commands, problems) = load(caller, |name| names.contains(&name));
    commands.sort_by_cached_key(|command| names.iter().position(|name| *name == command.name));
    (commands, problems)
}

pub fn expand(prompt: &str, commands: &[SlashCommand]) -> String {
    let bodies = commands
        .iter()
        .map(|SlashCommand { name, body, .. }| format!("\n\n<command name=\"{name}\">\n{body}\n</command>"));
    std::iter::once(prompt.to_owned()).chain(bodies).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_matter_is_read_or_else_is_part_of_the_body() {
        let (command, problem) = parse(
            "---\ndescription: “Ship: now”\nargument-hint: [file]\nmode: ask\n---\n\nIt’s time.\n---\nMore\n",
        );
        let fields = [command.description, command.argument_hint, command.mode, Some(command.body), problem];
        assert_eq!(json!(fields), json!(["Ship: now", "[file]", "ask", "It’s time.\n---\nMore", null]));
        assert_eq!(
            parse("---\n---\nText"),
            (SlashCommand { body: "Text".into(), ..Default::default() }, None)
        );
        assert_eq!(parse("---\nmode: ask\nText").0.mode.as_deref(), Some("ask"));
        for broken in ["---\nText", "---\nJust a rule\n---\nText"] {
            let (command, problem) = parse(broken);
            assert_eq!((&*command.body, problem.is_some()), (broken, true));
        }
    }
}
