//! Reading a word of the command line as a value of a schema.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ValueHint};
use clap_complete::{ArgValueCandidates, CompletionCandidate};
use hotplate_client::media::{Bytes, Media};
use hotplate_protocol::json::{as_text, numbers_in, refuse_wide_integers};
use hotplate_subcommand::output::plain;
use serde_json::{Number, Value, json};

use super::files;
use super::schemas::{alternatives, listed};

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

/// The values that `schemas` name, each with its word.
fn choices_in(schemas: &[&Value]) -> Vec<(String, Value)> {
    let named = schemas
        .iter()
        .flat_map(|schema| schema["enum"].as_array().into_iter().flatten().chain(schema.get("const")));
    let word = |value: &Value| plain(&as_text(value));
    named.filter(|value| !value.is_null()).map(|value| (word(value), value.clone())).collect()
}

/// For a value of several types: a choice, or else JSON if that is of one of them, or else text.
fn of_union(word: &str, choices: &[(String, Value)], types: &[String]) -> Value {
    if let Some((_, choice)) = choices.iter().find(|(name, _)| name == word) {
        return choice.clone();
    }
    let takes = |kind: &str| types.iter().any(|own| own == kind);
    let value = if takes("string") { json_or_text(word) } else { json_value(word).unwrap_or_default() };
    let fits = match value {
        Value::Bool(_) => takes("boolean"),
        Value::Number(_) => takes("integer") || takes("number"),
        Value::Array(_) => takes("array"),
        Value::Object(_) => takes("object"),
        _ => false,
    };
    if fits { value } else { word.into() }
}

/// Makes `arg` read one value of `schema`.
pub fn typed(arg: Arg, root: &Value, schema: &Value) -> Arg {
    let schemas = alternatives(root, schema, 0);
    let (mut types, choices) = (listed(&schemas, "type"), choices_in(&schemas));
    types.retain(|kind| *kind != "null");
    let words = Vec::from_iter(choices.iter().map(|(word, _)| word.clone()));
    let has_choices = !words.is_empty();
    let name = if has_choices { words.join("|") } else { "TEXT".to_owned() };
    let arg = match has_choices {
        true => {
            arg.add(ArgValueCandidates::new(move || words.iter().map(CompletionCandidate::new).collect()))
        }
        false => arg,
    };
    let are_all = |kinds: &[&str]| types.iter().all(|kind| kinds.contains(kind));
    match types.first().copied() {
        None => arg
            .value_name("VALUE")
            .allow_negative_numbers(true)
            .value_parser(|text: &str| Ok::<_, String>(json_or_text(text))),
        Some("string") if !has_choices || are_all(&["string"]) => arg
            .value_name(name)
            .value_hint(ValueHint::AnyPath)
            .value_parser(|text: &str| Ok::<_, String>(Value::from(text))),
        _ if are_all(&["integer", "number"]) => {
            arg.value_name("NUMBER").allow_negative_numbers(true).value_parser(number)
        }
        _ if are_all(&["boolean"]) => {
            let arg =
                if arg.is_positional() { arg } else { arg.num_args(0..=1).default_missing_value("true") };
            arg.value_name("true|false").value_parser(|text: &str| text.parse::<bool>().map(Value::from))
        }
        _ if are_all(&["array", "object"]) => arg.value_name("JSON").value_parser(json_value),
        Some(first) => {
            let is_switch = first == "boolean" && !arg.is_positional();
            let arg = if is_switch { arg.num_args(0..=1).default_missing_value("true") } else { arg };
            let types = Vec::from_iter(types.into_iter().map(String::from));
            let read = move |word: &str| Ok::<_, String>(of_union(word, &choices, &types));
            arg.value_name("VALUE").allow_negative_numbers(true).value_parser(read)
        }
    }
}

/// As [`typed`], but bytes come from a file of at most `largest_file`, a wrong choice is refused, and a switch does not take
/// the word after it.
pub fn typed_for_a_person(arg: Arg, root: &Value, schema: &Value, largest_file: usize) -> Arg {
    let schemas = alternatives(root, schema, 0);
    let is_media = schemas.iter().any(|schema| Media::is_described_by(schema));
    let is_base64 = schemas.iter().any(|schema| Bytes::is_described_by(schema));
    // That is pydantic's word for bytes, which it reads as UTF-8.
    if is_media || is_base64 || listed(&schemas, "format").contains(&"binary") {
        let read = move |path: &str| match files::read(path, largest_file)? {
            media if is_media => Ok(json!(media)),
            media if is_base64 => Ok(json!(media.bytes)),
            media => String::from_utf8(media.bytes.0)
                .map(Value::from)
                .map_err(|_| "this field takes only UTF-8".to_owned()),
        };
        return arg.value_name("FILE").value_hint(ValueHint::FilePath).value_parser(read);
    }
    let is_open =
        |one: &&Value| one.get("type").is_some_and(|kind| kind != "null") && choices_in(&[one]).is_empty();
    let choices = choices_in(&schemas);
    if !choices.is_empty() && !schemas.iter().any(is_open) {
        let words = PossibleValuesParser::new(choices.iter().map(|(word, _)| word.clone()));
        let read = words.map(move |word| of_union(&word, &choices, &[]));
        return arg.value_name("CHOICE").allow_negative_numbers(true).value_parser(read);
    }
    let arg = typed(arg, root, schema);
    let is_switch = arg.get_num_args().is_some_and(|count| count.min_values() == 0);
    arg.require_equals(is_switch)
}
