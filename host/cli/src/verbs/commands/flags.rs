//! A command's fields as flags and arguments, from its schema.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};
use clap_complete::{ArgValueCandidates, CompletionCandidate};
use heck::{ToKebabCase, ToShoutySnakeCase};
use hotplate_client::host::CommandInfo;
use hotplate_client::media::{Bytes, Media};
use hotplate_protocol::json::{numbers_in, refuse_wide_integers};
use hotplate_subcommand::output::plain;
use serde_json::{Map, Number, Value, json};

use super::files;

/// A schema may refer to itself.
const DEEPEST_REFERENCE: usize = 8;
/// These belong to `hotplate` itself, so fields with these names can only be given as JSON.
const TAKEN: [&str; 6] = ["config", "connect", "data-dir", "help", "json", "socket"];
/// The ids of the arguments that are no field's.
const JSON: &str = "<json>";
const WHOLE: &str = "<whole>";
const YES: &str = "<yes>";
const OUTPUT: &str = "<output>";
const DETACH: &str = "<detach>";

/// The schemas that a value may have to satisfy: itself, and those that it refers to or offers.
pub fn alternatives<'a>(root: &'a Value, schema: &'a Value, depth: usize) -> Vec<&'a Value> {
    let referred = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    let offered = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let further = referred.into_iter().chain(offered).filter(|_| depth < DEEPEST_REFERENCE);
    std::iter::once(schema).chain(further.flat_map(|schema| alternatives(root, schema, depth + 1))).collect()
}

pub fn listed<'a>(schemas: &[&'a Value], key: &str) -> Vec<&'a str> {
    let one_or_many = |value: &'a Value| std::iter::once(value).chain(value.as_array().into_iter().flatten());
    schemas.iter().flat_map(|schema| one_or_many(&schema[key])).filter_map(Value::as_str).collect()
}

fn json_value(text: &str) -> Result<Value, String> {
    let value = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
    refuse_wide_integers(text.as_bytes()).map_err(|error| error.message)?;
    Ok(value)
}

fn number(text: &str) -> Result<Value, String> {
    text.parse::<Number>().map_err(|_| "it is not a number".to_owned()).and_then(|_| json_value(text))
}

/// Whether a number is written back as it was typed, here and by JavaScript, which has no `1.0`.
fn reads_back(literal: &str) -> bool {
    literal.parse::<Number>().is_ok_and(|number| number.to_string() == literal) && !literal.ends_with(".0")
}

/// JSON if that changes none of its numbers, and otherwise text, as for the version `1.10`.
fn json_or_text(text: &str) -> Value {
    let json = json_value(text).ok().filter(|_| text.trim() == text && numbers_in(text).all(reads_back));
    json.unwrap_or_else(|| text.into())
}

/// Makes `arg` read one value of `schema`.
fn typed(arg: Arg, root: &Value, schema: &Value) -> Arg {
    let schemas = alternatives(root, schema, 0);
    let (types, choices) =
        (listed(&schemas, "type"), [listed(&schemas, "enum"), listed(&schemas, "const")].concat());
    let text = |text: &str| Ok::<_, String>(Value::from(text));
    match types.iter().find(|kind| **kind != "null").copied() {
        Some("string") if !choices.is_empty() => {
            let choices = Vec::from_iter(choices.into_iter().map(plain));
            let arg = arg.value_name(choices.join("|")).value_parser(text);
            arg.add(ArgValueCandidates::new(move || choices.iter().map(CompletionCandidate::new).collect()))
        }
        Some("string") => arg.value_name("TEXT").value_hint(ValueHint::AnyPath).value_parser(text),
        Some("integer" | "number") if types.contains(&"string") => {
            let either = move |given: &str| if reads_back(given) { number(given) } else { text(given) };
            arg.value_name("NUMBER|TEXT").allow_negative_numbers(true).value_parser(either)
        }
        Some("integer" | "number") => {
            arg.value_name("NUMBER").allow_negative_numbers(true).value_parser(number)
        }
        Some("boolean") => {
            let arg =
                if arg.is_positional() { arg } else { arg.num_args(0..=1).default_missing_value("true") };
            arg.value_name("true|false").value_parser(|text: &str| text.parse::<bool>().map(Value::from))
        }
        Some(_) => arg.value_name("JSON").value_parser(json_value),
        None => arg
            .value_name("VALUE")
            .allow_negative_numbers(true)
            .value_parser(|text: &str| Ok::<_, String>(json_or_text(text))),
    }
}

/// As [`typed`], but bytes come from a file of at most `largest_file`, and a switch does not take the word after it.
fn typed_for_a_person(arg: Arg, root: &Value, schema: &Value, largest_file: usize) -> Arg {
    let schemas = alternatives(root, schema, 0);
    let is_media = schemas.iter().any(|schema| Media::is_described_by(schema));
    if is_media || schemas.iter().any(|schema| Bytes::is_described_by(schema)) {
        let read = move |path: &str| {
            files::read(path, largest_file)
                .map(|media| if is_media { json!(media) } else { json!(media.bytes) })
        };
        return arg.value_name("FILE").value_hint(ValueHint::FilePath).value_parser(read);
    }
    let arg = typed(arg, root, schema);
    let is_switch = arg.get_num_args().is_some_and(|count| count.min_values() == 0);
    arg.require_equals(is_switch)
}

/// One of the data's fields.
struct Field<'a> {
    name: &'a str,
    /// Of its value, or of each of them if it is a list.
    schema: &'a Value,
    is_list: bool,
    is_required: bool,
    about: String,
}

impl Field<'_> {
    fn arg(&self, id: String) -> Arg {
        Arg::new(id).help(self.about.clone()).action(if self.is_list {
            ArgAction::Append
        } else {
            ArgAction::Set
        })
    }
}

/// The required ones come first, as they were declared. `None` if the data is no object with known fields.
fn fields_of(root: &Value) -> Option<Vec<Field<'_>>> {
    let object = alternatives(root, root, 0).into_iter().find(|schema| schema["properties"].is_object())?;
    let required = listed(&[object], "required");
    let mut fields = Vec::new();
    for (name, schema) in object["properties"].as_object()? {
        let schemas = alternatives(root, schema, 0);
        let items = schemas
            .iter()
            .map(|schema| &schema["items"])
            .find(|items| items.is_object() || items.is_boolean());
        let default = Some(&schema["default"]).filter(|value| !value.is_null() && **value != false);
        let notes = [
            listed(&schemas, "description").first().map(|about| about.to_string()),
            items.map(|_| "[may be repeated]".to_owned()),
            default.map(|value| format!("[default: {value}]")),
        ];
        // A plugin's words go to a terminal.
        let about = plain(&Vec::from_iter(notes.into_iter().flatten()).join(" "));
        let is_required = required.contains(&name.as_str());
        fields.push(Field {
            name,
            schema: items.unwrap_or(schema),
            is_list: items.is_some(),
            is_required,
            about,
        });
    }
    fields.sort_by_key(|field| required.iter().position(|name| *name == field.name).unwrap_or(usize::MAX));
    Some(fields)
}

#[derive(Default)]
pub struct Parsed {
    /// The data as JSON, which `call` lays the fields over.
    pub json: Option<String>,
    pub fields: Map<String, Value>,
    /// Data that has no fields.
    pub whole: Option<Value>,
    pub yes: bool,
    pub output: Option<PathBuf>,
    pub detach: bool,
}

impl Parsed {
    /// For a plugin's verb.
    pub fn take_data(&mut self, info: &CommandInfo) -> Value {
        let fields = || fields_of(&info.input).map(|_| std::mem::take(&mut self.fields).into());
        self.whole.take().or_else(fields).unwrap_or_default()
    }
}

pub struct Flags {
    grammar: Command,
    /// The id of each argument, with its field's name and whether that is a list.
    fields: Vec<(String, String, bool)>,
}

impl Flags {
    fn new(words: String, info: &CommandInfo) -> Self {
        let grammar = Command::new(words).about(plain(&info.description));
        Self { grammar, fields: Vec::new() }
    }

    fn add(&mut self, arg: Arg) {
        self.grammar = std::mem::take(&mut self.grammar).arg(arg);
    }

    fn add_field(&mut self, field: &Field<'_>, arg: Arg) {
        self.fields.push((arg.get_id().to_string(), field.name.to_owned(), field.is_list));
        self.add(arg);
    }

    /// `name` as a flag, if it can be one and no other has that.
    fn free_flag(&self, name: &str) -> Option<String> {
        let flag = name.to_kebab_case();
        let is_usable =
            flag.starts_with(char::is_alphanumeric) && flag.chars().all(|c| c.is_alphanumeric() || c == '-');
        let is_taken =
            TAKEN.contains(&&*flag) || self.grammar.get_arguments().any(|arg| arg.get_long() == Some(&flag));
        (is_usable && !is_taken).then_some(flag)
    }

    /// One of ours. A field of the same name keeps the long form.
    fn add_own(&mut self, id: &'static str, short: char, arg: impl FnOnce(Arg) -> Arg) {
        let long = self.free_flag(id.trim_matches(['<', '>']));
        self.add(arg(long.into_iter().fold(Arg::new(id).short(short), Arg::long)));
    }

    fn add_yes(&mut self, info: &CommandInfo) {
        if info.is_destructive() {
            self.add_own(YES, 'y', |arg| {
                arg.action(ArgAction::SetTrue).help("Run it without asking, though it is destructive")
            });
        }
    }

    /// For `hotplate call COMMAND`.
    pub fn of_call(info: &CommandInfo) -> Self {
        let mut flags = Self::new(format!("hotplate call {}", info.name), info);
        let about = "All of the data, or `-` to read it from standard input; flags are laid over it";
        flags.add(Arg::new(JSON).value_name("JSON").help(about));
        for field in fields_of(&info.input).unwrap_or_default() {
            let Some(flag) = flags.free_flag(field.name) else { continue };
            let about = format!("{}{}", field.about, if field.is_required { " [required]" } else { "" });
            let arg = field.arg(format!("--{flag}")).long(flag).help(about.trim_start().to_owned());
            flags.add_field(&field, typed(arg, &info.input, field.schema));
        }
        flags.add_yes(info);
        flags
    }

    /// For `hotplate PLUGIN COMMAND`, of which `words` are the last two.
    pub fn of_verb(words: &str, info: &CommandInfo, is_workflow: bool, largest_file: usize) -> Self {
        let (mut flags, root) = (Self::new(format!("hotplate {words}"), info), &info.input);
        let mut usage = format!("hotplate {words} [OPTIONS]");
        let typed = |arg, schema| typed_for_a_person(arg, root, schema, largest_file);
        let fields = fields_of(root);
        if fields.is_none() && root["type"] != "null" {
            flags.add(typed(Arg::new(WHOLE).help("Its data"), root).value_name("DATA"));
            usage += " [DATA]";
        }
        let fields = fields.unwrap_or_default();
        for (index, field) in fields.iter().enumerate() {
            let flag = flags.free_flag(field.name).map(|flag| field.arg(format!("--{flag}")).long(flag));
            let flag = flag.map(|flag| typed(flag, field.schema));
            // A list takes all the words that are left.
            let is_last = fields.get(index + 1).is_none_or(|next| !next.is_required);
            if !field.is_required || (field.is_list && !is_last) {
                if let Some(flag) = flag {
                    usage.extend(field.is_required.then(|| format!(" {} <VALUE>...", flag.get_id())));
                    flags.add_field(field, flag.required(field.is_required));
                }
                continue;
            }
            let arg = typed(field.arg(format!("<{index}>")), field.schema);
            let (name, kind) =
                (field.name.to_shouty_snake_case(), arg.get_value_names().unwrap_or_default().join(""));
            let note = if kind == "TEXT" { String::new() } else { format!(" [{kind}]") };
            usage += &format!(" <{name}>{}", if field.is_list { "..." } else { "" });
            let mut arg = arg.value_name(name).help(format!("{}{note}", field.about).trim_start().to_owned());
            arg = arg
                .required_unless_present_any(flag.iter().map(Arg::get_id).chain([&clap::Id::from("help")]));
            // A script may rather name it.
            if let Some(flag) = flag {
                arg = arg.conflicts_with(flag.get_id());
                flags.add_field(field, flag.hide(true));
            }
            flags.add_field(field, arg);
        }
        flags.add_yes(info);
        if is_workflow {
            flags.add_own(DETACH, 'd', |arg| arg.action(ArgAction::SetTrue).help("Only start its run"));
        }
        let about = "Save a file that it returns here, or with `-` print it [default: under its own name]";
        flags.add_own(OUTPUT, 'o', |arg| {
            arg.value_name("PATH").value_parser(clap::value_parser!(PathBuf)).help(about)
        });
        flags.grammar =
            flags.grammar.override_usage(usage).after_help("With --json it prints the result as JSON.");
        flags
    }

    pub fn into_grammar(self) -> Command {
        self.grammar
    }

    /// The error may be the help.
    pub fn parse(self, args: &[String]) -> Result<Parsed, clap::Error> {
        let mut matches: ArgMatches = self.grammar.no_binary_name(true).try_get_matches_from(args)?;
        let given = |(id, field, is_list): (String, String, bool)| {
            let mut values = matches.remove_many::<Value>(&id)?;
            Some((field, if is_list { values.collect() } else { values.next()? }))
        };
        let fields = self.fields.into_iter().filter_map(given).collect();
        let is_on = |id| matches.try_get_one(id).ok().flatten() == Some(&true);
        Ok(Parsed {
            fields,
            yes: is_on(YES),
            detach: is_on(DETACH),
            json: matches.try_remove_one(JSON).ok().flatten(),
            whole: matches.try_remove_one(WHOLE).ok().flatten(),
            output: matches.try_remove_one(OUTPUT).ok().flatten(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(args: &str) -> Result<Value, clap::Error> {
        let input = json!({
            "properties": {
                "taskId": { "type": ["string", "null"] },
                "task_id": { "type": "string" },
                "count": { "type": "integer" },
                "dry_run": { "type": "boolean" },
                "levels": { "type": "array", "items": { "$ref": "#/$defs/Level" } },
                "nested": { "anyOf": [{ "$ref": "#" }, { "type": "null" }] },
                "anything": true,
                "release": { "type": ["number", "string"] },
                "help": { "type": "string" },
                "odd name": { "type": "string" },
            },
            "type": "object",
            "$defs": { "Level": { "type": "string", "enum": ["low", "high"] } },
        });
        let args: Vec<String> = args.split(' ').map(Into::into).collect();
        Ok(Flags::of_call(&CommandInfo { input, ..CommandInfo::default() }).parse(&args)?.fields.into())
    }

    #[test]
    fn each_flag_has_its_fields_type() {
        let parsed = parse(r#"--task-id 007 --count -3 --dry-run --levels low --levels high --nested {"a":1} --anything word"#).unwrap();
        assert_eq!(
            parsed,
            json!({ "taskId": "007", "count": -3, "dry_run": true, "levels": ["low", "high"], "nested": { "a": 1 }, "anything": "word" })
        );
        assert_eq!(
            parse("--dry-run false --anything [1]").unwrap(),
            json!({ "dry_run": false, "anything": [1] })
        );
    }

    #[test]
    fn an_untyped_flag_is_text_unless_it_reads_back_as_typed() {
        for text in [
            "1.10",
            "1.0",
            "1e3",
            "-0",
            "007",
            "1e999",
            "18446744073709551616",
            "0.10000000000000001",
            "[1.10]",
        ] {
            let parsed = parse(&format!("--anything {text} --release {text}")).unwrap();
            assert_eq!(parsed, json!({ "anything": text, "release": text }));
        }
        for json in ["1.1", "-3", "9007199254740993", "true", "null", r#"{"a":["1.10",2]}"#] {
            assert_eq!(parse(&format!("--anything {json}")).unwrap()["anything"].to_string(), json);
        }
        assert_eq!(parse("--release 2").unwrap()["release"], 2);
    }

    #[test]
    fn a_mistake_names_the_flag() {
        for (args, part) in [
            ("--count many", "not a number"),
            ("--nested {", "not JSON"),
            ("--cuont 1", "'--count'"),
            ("--count 18446744073709551616", "'--count <NUMBER>': this integer does not fit"),
            (r#"--nested {"count":18446744073709551616}"#, "count: this integer does not fit"),
        ] {
            assert!(parse(args).unwrap_err().to_string().contains(part), "{args}");
        }
    }
}
