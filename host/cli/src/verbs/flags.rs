//! A command's data as flags, made from its JSON Schema.

use clap::{Arg, ArgAction, ArgMatches, Command};
use heck::ToKebabCase;
use hotplate_client::host::CommandInfo;
use hotplate_protocol::json::{numbers_in, refuse_wide_integers};
use serde_json::{Map, Number, Value};

/// A schema may refer to itself.
const DEEPEST_REFERENCE: usize = 8;
/// These belong to `hotplate` itself, so fields with these names can only be given as JSON.
const TAKEN: [&str; 5] = ["config", "data-dir", "help", "json", "socket"];

/// The schemas that a value may have to satisfy: itself, and those that it refers to or offers.
fn alternatives<'a>(root: &'a Value, schema: &'a Value, depth: usize) -> Vec<&'a Value> {
    let referred = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    let offered = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let further = referred.into_iter().chain(offered).filter(|_| depth < DEEPEST_REFERENCE);
    std::iter::once(schema).chain(further.flat_map(|schema| alternatives(root, schema, depth + 1))).collect()
}

fn listed<'a>(schemas: &[&'a Value], key: &str) -> Vec<&'a str> {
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
        Some("string") if !choices.is_empty() => arg.value_name(choices.join("|")).value_parser(text),
        Some("string") => arg.value_name("TEXT").value_parser(text),
        Some("integer" | "number") if types.contains(&"string") => {
            let either = move |given: &str| if reads_back(given) { number(given) } else { text(given) };
            arg.value_name("NUMBER|TEXT").allow_negative_numbers(true).value_parser(either)
        }
        Some("integer" | "number") => {
            arg.value_name("NUMBER").allow_negative_numbers(true).value_parser(number)
        }
        Some("boolean") => arg
            .value_name("true|false")
            .num_args(0..=1)
            .default_missing_value("true")
            .value_parser(|text: &str| text.parse::<bool>().map(Value::from)),
        Some(_) => arg.value_name("JSON").value_parser(json_value),
        None => arg
            .value_name("VALUE")
            .allow_negative_numbers(true)
            .value_parser(|text: &str| Ok::<_, String>(json_or_text(text))),
    }
}

pub struct Flags {
    grammar: Command,
    /// Each field's name, and whether it is a list.
    fields: Vec<(String, bool)>,
}

impl Flags {
    pub fn of(info: &CommandInfo) -> Self {
        let root = &info.input;
        let data = Arg::new("<data>")
            .value_name("JSON")
            .help("All of the data, or `-` to read it from standard input; flags are laid over it");
        // A plugin's words go to a terminal.
        let about = hotplate_subcommand::output::plain(&info.description);
        let mut grammar =
            Command::new(format!("hotplate call {}", info.name)).no_binary_name(true).about(about).arg(data);
        let mut fields = Vec::new();
        let object = alternatives(root, root, 0)
            .into_iter()
            .find(|schema| schema["properties"].is_object())
            .unwrap_or(&Value::Null);
        for (field, schema) in object["properties"].as_object().into_iter().flatten() {
            let flag = field.to_kebab_case();
            let is_usable = flag.starts_with(char::is_alphanumeric)
                && flag.chars().all(|c| c.is_alphanumeric() || c == '-');
            if !is_usable
                || TAKEN.contains(&&*flag)
                || grammar.get_arguments().any(|arg| arg.get_long() == Some(&flag))
            {
                continue;
            }
            let schemas = alternatives(root, schema, 0);
            let items = schemas.iter().map(|schema| &schema["items"]).find(|items| !items.is_null());
            let is_required = listed(&[object], "required").contains(&field.as_str());
            let notes = [
                listed(&schemas, "description").first().copied(),
                items.map(|_| "[may be repeated]"),
                is_required.then_some("[required]"),
            ];
            let arg = Arg::new(field.clone()).long(flag).help(hotplate_subcommand::output::plain(
                &notes.into_iter().flatten().collect::<Vec<_>>().join(" "),
            ));
            grammar = grammar.arg(typed(arg, root, items.unwrap_or(schema)).action(if items.is_some() {
                ArgAction::Append
            } else {
                ArgAction::Set
            }));
            fields.push((field.clone(), items.is_some()));
        }
        Self { grammar, fields }
    }

    /// The JSON argument, if there is one, and the fields that the flags set. The error may be the help.
    pub fn parse(self, args: &[String]) -> Result<(Option<String>, Map<String, Value>), clap::Error> {
        let mut matches: ArgMatches = self.grammar.try_get_matches_from(args)?;
        let data = matches.remove_one("<data>");
        let given = |(field, is_list): (String, bool)| {
            let mut values = matches.remove_many::<Value>(&field)?;
            Some((field, if is_list { values.collect() } else { values.next()? }))
        };
        Ok((data, self.fields.into_iter().filter_map(given).collect()))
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
                "help": { "type": "string" },
                "odd name": { "type": "string" },
            },
            "type": "object",
            "$defs": { "Level": { "type": "string", "enum": ["low", "high"] } },
        });
        let args: Vec<String> = args.split(' ').map(Into::into).collect();
        Ok(Flags::of(&CommandInfo { input, ..CommandInfo::default() }).parse(&args)?.1.into())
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
