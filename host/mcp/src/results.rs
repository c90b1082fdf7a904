//! A command's result as a tool's.
//!
//! A client throws if that breaks the tool's output schema, though the command has run, and an agent then runs it again.
//! So that schema promises only what can be checked here, and there is a form that keeps the promise whatever comes back.

use hotplate_protocol::Error;
use hotplate_protocol::json::as_text;
use hotplate_protocol::media::{self, Bytes, Media};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

use crate::portable::{alternatives, has_type, portable, schema_of_field};

const RESULT: &str = "result";
/// The one field of a structured result that would not fit its schema. No schema has it.
const UNEXPECTED: &str = "unexpectedResult";
/// A model's API fails the whole request for a picture of any other type.
const PICTURES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// A validator in JavaScript finds these in every object.
const INHERITED: [&str; 5] = ["__proto__", "constructor", "hasOwnProperty", "toString", "valueOf"];

/// What a tool says of its structured result.
pub struct Promise {
    pub schema: Value,
    /// The command's result is the field `result`.
    wraps: bool,
}

impl Promise {
    /// `None` if there is nothing to say, or the result has media.
    pub fn of(output: &Value) -> Option<Self> {
        let described = portable(output);
        if has_media(&described) || Bytes::is_described_by(&described) {
            return None;
        }
        let wraps = described["type"] != "object";
        let mut schema = loosened(&described);
        if wraps {
            schema.get("type").or(schema.get("anyOf"))?;
            schema = json!({ "type": "object", "properties": { RESULT: schema } });
        }
        schema["properties"][UNEXPECTED] =
            json!({ "description": "The whole result, if it is not as described here." });
        Some(Self { schema, wraps })
    }
}

fn has_media(schema: &Value) -> bool {
    alternatives(schema).iter().filter(|one| one.is_object()).any(|one| {
        let fields = one["properties"].as_object().into_iter().flat_map(|fields| fields.values());
        Media::is_described_by(one)
            || fields.chain([&one["items"], &one["additionalProperties"]]).any(has_media)
    })
}

/// Only the types of a portable schema, which is all that [`fits`] knows.
fn loosened(schema: &Value) -> Value {
    let kept = schema.as_object().into_iter().flatten().filter_map(|(key, value)| {
        let value = match (&**key, value) {
            ("type" | "description", _) => value.clone(),
            ("enum", _) if schema["type"] == "string" => value.clone(),
            ("items" | "additionalProperties", Value::Object(_)) => loosened(value),
            ("anyOf", Value::Array(members)) => members.iter().map(loosened).collect(),
            ("properties", Value::Object(fields)) => {
                let field = |(key, field): (&String, &Value)| {
                    (key.clone(), if INHERITED.contains(&&**key) { json!({}) } else { loosened(field) })
                };
                fields.iter().map(field).collect()
            }
            _ => return None,
        };
        Some((key.clone(), value))
    });
    kept.collect()
}

fn fits(value: &Value, schema: &Value) -> bool {
    alternatives(schema).iter().filter(|one| has_type(value, one)).any(|one| match value {
        Value::Array(items) => items.iter().all(|item| fits(item, &one["items"])),
        Value::Object(fields) => fields.iter().all(|(key, field)| fits(field, schema_of_field(one, key))),
        _ => one["enum"].as_array().is_none_or(|choices| choices.contains(value)),
    })
}

fn block_of(Media { bytes, mime_type, name }: Media) -> ContentBlock {
    let mime_type = mime_type.to_ascii_lowercase().replace("image/jpg", "image/jpeg");
    if PICTURES.contains(&&*mime_type) {
        return ContentBlock::image(bytes.to_base64(), mime_type);
    }
    if mime_type.starts_with("audio/") {
        return ContentBlock::audio(bytes.to_base64(), mime_type);
    }
    let name = name
        .as_deref()
        .unwrap_or(RESULT)
        .replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
    let uri = format!("hotplate:///{name}");
    let is_text = mime_type.starts_with("text/") || mime_type.ends_with("json") || mime_type.ends_with("xml");
    let contents = match std::str::from_utf8(&bytes.0) {
        Ok(text) if is_text => ResourceContents::text(text, uri),
        _ => ResourceContents::blob(bytes.to_base64(), uri),
    };
    ContentBlock::resource(contents.with_mime_type(mime_type))
}

/// `output` is the command's own schema. The client may hold the result to any of `promises`, of which the first is today's.
pub fn answer(mut result: Value, output: &Value, promises: &[&Promise]) -> CallToolResult {
    let mut blocks = Vec::new();
    media::replace_in(&mut result, output, &mut |media| {
        let line = media.to_string();
        blocks.push(block_of(media));
        line
    });
    // Given a structured result, some clients show their model nothing else.
    let is_structured = blocks.is_empty() || !promises.is_empty();
    blocks.insert(0, ContentBlock::text(as_text(&result)));
    let mut answer = CallToolResult::success(blocks);
    answer.structured_content = is_structured.then(|| {
        let wraps = promises.first().map_or(!result.is_object(), |promise| promise.wraps);
        let mut structured = if wraps { json!({ RESULT: result }) } else { result };
        if promises.iter().all(|promise| fits(&structured, &promise.schema)) {
            return structured;
        }
        json!({ UNEXPECTED: if wraps { structured[RESULT].take() } else { structured } })
    });
    answer
}

/// It is not structured, since clients hold even an error's structure to the schema of the result.
pub fn failure(error: &Error) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(format!("{}: {}", error.code, error.message))])
}

#[test]
fn a_result_always_has_the_form_that_its_schema_promises() {
    let structured = |output: Value, result| {
        answer(result, &output, &Vec::from_iter(&Promise::of(&output))).structured_content.unwrap()
    };
    let counts = json!({ "type": "object", "additionalProperties": { "type": "integer" } });
    let optional = json!({ "anyOf": [counts, { "type": "null" }] });
    assert_eq!(structured(optional, json!({ "a": 1 })), json!({ "result": { "a": 1 } }));
    assert_eq!(structured(counts.clone(), json!({ "a": 1 })), json!({ "a": 1 }));
    assert_eq!(structured(counts.clone(), json!({ "a": "1" })), json!({ UNEXPECTED: { "a": "1" } }));
    assert_eq!(structured(counts, json!(null)), json!({ UNEXPECTED: null }));
    assert_eq!(structured(json!(true), json!({ "a": 1 })), json!({ "a": 1 }));
    assert_eq!(structured(json!(true), json!(1)), json!({ "result": 1 }));
}
