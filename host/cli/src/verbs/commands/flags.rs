//! A command's fields as flags and arguments, from its schema.

use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command};
use heck::{ToKebabCase, ToShoutySnakeCase};
use hotplate_client::host::CommandInfo;
use hotplate_subcommand::output::plain;
use serde_json::{Map, Value};

use super::schemas::{alternatives, listed};
use super::values::{typed, typed_for_a_person};

/// These belong to `hotplate` itself, so a field of such a name has the flag `--field-NAME`.
const TAKEN: [&str; 6] = ["config", "connect", "data-dir", "help", "json", "socket"];
/// The ids of the arguments that are no field's.
const JSON: &str = "<json>";
const WHOLE: &str = "<whole>";
const YES: &str = "<yes>";
const OUTPUT: &str = "<output>";
const DETACH: &str = "<detach>";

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
        // A tuple is given whole, as JSON.
        let lists = schemas.iter().filter(|schema| schema.get("prefixItems").is_none());
        let items = lists.map(|list| &list["items"]).find(|items| items.is_object() || **items == true);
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

/// The fields of a verb. Data that may be one of several objects is given whole.
fn fields_for_a_person(root: &Value) -> Option<Vec<Field<'_>>> {
    let schemas = alternatives(root, root, 0);
    fields_of(root).filter(|_| schemas.iter().filter(|schema| schema["properties"].is_object()).count() == 1)
}

/// One of our own flags among `args` that the user may have meant for a field. The command must not run without that.
pub fn ambiguous_flag(info: &CommandInfo, args: &[String]) -> Option<String> {
    let given = args
        .iter()
        .take_while(|word| *word != "--")
        .filter_map(|word| word.strip_prefix("--")?.split('=').next());
    let fields = fields_of(&info.input)?;
    let mut ours = given.filter(|flag| *flag != "help" && TAKEN.contains(flag));
    ours.find(|flag| fields.iter().any(|field| field.name.to_kebab_case() == *flag)).map(Into::into)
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
        let fields = || fields_for_a_person(&info.input).map(|_| std::mem::take(&mut self.fields).into());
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
        let mut flag = name.to_kebab_case();
        if TAKEN.contains(&&*flag) {
            flag.insert_str(0, "field-");
        }
        let is_usable =
            flag.starts_with(char::is_alphanumeric) && flag.chars().all(|c| c.is_alphanumeric() || c == '-');
        (is_usable && self.grammar.get_arguments().all(|arg| arg.get_long() != Some(&flag))).then_some(flag)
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
        let fields = fields_for_a_person(root);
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
            let note =
                if ["TEXT", "CHOICE"].contains(&&*kind) { String::new() } else { format!(" [{kind}]") };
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
    use serde_json::json;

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
                "workers": { "anyOf": [{ "type": "string", "enum": ["auto"] }, { "type": "integer" }] },
                "colour": { "type": ["boolean", "string"] },
                "pair": { "type": "array", "prefixItems": [{}, {}], "items": false },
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
    fn each_member_of_a_union_and_each_field_can_be_given() {
        for (args, data) in [
            ("--workers auto --colour", json!({ "workers": "auto", "colour": true })),
            ("--workers 5 --colour=red", json!({ "workers": 5, "colour": "red" })),
            (r#"--pair ["a",1] --field-help me"#, json!({ "pair": ["a", 1], "help": "me" })),
        ] {
            assert_eq!(parse(args).unwrap(), data);
        }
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
