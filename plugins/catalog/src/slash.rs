//! Slash commands: Markdown files whose text a prompt can call up by name.

use std::collections::BTreeMap;
use std::path::Path;

use hotplate_sdk::prelude::*;

use crate::text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SlashCommand {
    pub name: String,
    /// `project` or `global`.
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
pub fn load(workspace: &Path, wanted: impl Fn(&str) -> bool) -> (Vec<SlashCommand>, Vec<String>) {
    let (mut commands, mut problems) = (BTreeMap::new(), Vec::new());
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
            let problem = text::read(path).and_then(|content| {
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
    (commands.into_values().collect(), problems)
}

/// With broken front matter the whole file is the body, and the problem is returned too.
fn parse(content: &str) -> (SlashCommand, Option<String>) {
    let whole = SlashCommand { body: content.trim().to_owned(), ..SlashCommand::default() };
    let broken = |problem: &str| {
        (whole.clone(), Some(format!("its front matter is broken, so the whole file is its text: {problem}")))
    };
    let lines: Vec<&str> = content.trim_start().lines().collect();
    let is_fence = |line: &&str| line.trim_end() == "---";
    let Some((_, rest)) = lines.split_first().filter(|(first, _)| is_fence(first)) else {
        return (whole, None);
    };
    let Some(end) = rest.iter().position(is_fence) else { return broken("no `---` closes it") };
    let fields = match text::parse(&rest[..end].join("\n")) {
        Ok(fields @ (Value::Object(_) | Value::Null)) => fields,
        Ok(_) => return broken("it is not a list of `key: value` lines"),
        Err(problem) => return broken(&problem),
    };
    let field = |key: &str| match &fields[key] {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        // `argument-hint: [file]` is a list to YAML, and was not meant as one.
        Value::Array(items) => {
            Some(format!("[{}]", items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", ")))
        }
        _ => None,
    };
    let body = rest[end + 1..].join("\n").trim().to_owned();
    (
        SlashCommand {
            description: field("description"),
            argument_hint: field("argument-hint"),
            mode: field("mode"),
            body,
            ..whole
        },
        None,
    )
}

/// The commands that `prompt` names, each once, in the order that it names them.
pub fn used_in(workspace: &Path, prompt: &str) -> (Vec<SlashCommand>, Vec<String>) {
    let names: Vec<&str> = prompt.split_whitespace().filter_map(|word| word.strip_prefix('/')).collect();
    if names.is_empty() {
        return Default::default();
    }
    let (mut commands, problems) = load(workspace, |name| names.contains(&name));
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
        for broken in ["---\ndescription: [open\n---\nText", "---\nText", "---\nJust a rule\n---\nText"] {
            let (command, problem) = parse(broken);
            assert_eq!((&*command.body, problem.is_some()), (broken, true));
        }
    }
}
