//! A task as Markdown.

use anyhow::Result;
use hotplate_standard::task::{Message, NOTICE, Task};
use hotplate_subcommand::output;

use crate::follow::{self, Transcript};

/// With a fence that nothing in `text` can close.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text))
}

/// On one line, and with no mark in it taken for Markdown or HTML.
fn literal(text: &str) -> String {
    let escaped = |letter: char| "\\`*_[]<>#&|~".contains(letter).then_some('\\').into_iter().chain([letter]);
    Vec::from_iter(text.split_whitespace()).join(" ").chars().flat_map(escaped).collect()
}

#[derive(Default)]
struct Writer {
    /// The text that was last written, which a result often repeats.
    last: String,
    has_begun: bool,
}

impl Writer {
    fn write(&mut self, message: Message) -> Result<()> {
        if message.text.is_empty() && message.images.is_empty() && message.outcome.is_none() {
            return Ok(());
        }
        let (text, is_first) = (&message.text, !std::mem::replace(&mut self.has_begun, true));
        let block = match message.kind.said() {
            said if is_first || said == Some("user_feedback") => {
                format!("## User\n\n{}", fenced("text", text))
            }
            Some("text") if let Some(notice) = text.strip_prefix(NOTICE) => format!("*{}*", literal(notice)),
            Some("text") => text.clone(),
            Some("completion_result") if self.last.ends_with(text) => return Ok(()),
            Some("completion_result") => format!("### Result\n\n{text}"),
            Some("reasoning") => text.lines().map(|line| format!("> {line}\n")).collect(),
            Some("error") => format!("**Error:** {}", literal(text)),
            Some("api_req_started") => return Ok(()),
            Some("image") => String::new(),
            Some(_) => fenced("text", &output::plain(text)),
            None => ask(&message),
        };
        let images: String = message
            .images
            .iter()
            .filter(|uri| uri.starts_with("data:image/"))
            .map(|uri| format!("\n\n![](<{}>)", uri.replace(['<', '>', '\n'], "")))
            .collect();
        self.last = message.text;
        Ok(output::line(format_args!("\n{}{images}", block.trim_end()))?)
    }
}

fn ask(message: &Message) -> String {
    let outcome = follow::outcome_of(message);
    if let Some(stop) = outcome.filter(|_| message.kind.to_string() == "ask:resume_task") {
        return format!("**Stopped:** {stop}");
    }
    let label = |name: &str| match outcome {
        Some(outcome) => format!("**{name}, {outcome}:**"),
        None => format!("**{name}:**"),
    };
    if let Some((question, _)) = follow::question_in(message) {
        return format!("{} {}", label("Question"), literal(&question));
    }
    if let Some(plan) = follow::plan_in(message) {
        return plan
            .iter()
            .map(|step| {
                format!(
                    "- [{}] {}\n",
                    if step.status == "completed" { 'x' } else { ' ' },
                    literal(&step.content)
                )
            })
            .collect();
    }
    match follow::describe(message) {
        _ if message.kind.to_string() == "ask:command" => {
            format!("{}\n\n{}", label("Command"), fenced("sh", &message.text))
        }
        Some((what, details)) if details.is_empty() => format!("{} {}", label("Tool"), literal(&what)),
        Some((what, details)) => format!(
            "{} {}\n\n{}",
            label("Tool"),
            literal(&what),
            fenced(if details.contains("\n@@ ") { "diff" } else { "text" }, &details)
        ),
        None => fenced("text", &message.text),
    }
}

pub async fn write(
    task: &Task,
    facts: impl Iterator<Item = [String; 2]>,
    transcript: Transcript<'_>,
) -> Result<()> {
    output::line(format_args!("# {}\n", literal(&task.title)))?;
    for [name, value] in facts {
        output::line(format_args!("- **{name}:** {}", literal(&value)))?;
    }
    let mut writer = Writer::default();
    transcript.for_each_joined(|message| writer.write(message)).await
}
