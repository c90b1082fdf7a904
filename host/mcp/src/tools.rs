//! A command as a tool. A tool's arguments and structured result are objects, and a command's need not be.

use std::sync::Arc;

use hotplate_protocol::Error;
use hotplate_protocol::host::CommandInfo;
use hotplate_protocol::tool_link::{CALL_TOOL, DESCRIBE_TOOL};
use rmcp::model::{CallToolResult, ContentBlock, JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

const DATA: &str = "data";
const RESULT: &str = "result";

#[derive(Clone, Copy, PartialEq)]
enum Form {
    AsItIs,
    /// It takes no data.
    Nothing,
    /// It is the one field of an object.
    Wrapped,
    /// Of a result that has no schema: an object is as it is, and anything else is wrapped.
    Unknown,
}

pub struct Offered {
    pub info: CommandInfo,
    pub tool: Tool,
    data: Form,
    result: Form,
}

fn object(value: Value) -> JsonObject {
    if let Value::Object(object) = value { object } else { JsonObject::new() }
}

/// Models' APIs refuse alternatives at the top of a schema.
fn is_plain_object(schema: &Value) -> bool {
    schema["type"] == "object" && ["anyOf", "oneOf"].iter().all(|key| schema.get(key).is_none())
}

/// The object that data may always be, as where it may also be null or a bare id.
fn object_form_of(schema: &Value) -> Option<Value> {
    let resolved = |alternative: &'_ Value| {
        let target = alternative["$ref"].as_str().and_then(|path| schema.pointer(path.strip_prefix('#')?));
        target.unwrap_or(alternative).clone()
    };
    let mut objects = schema["anyOf"].as_array()?.iter().map(resolved).filter(is_plain_object);
    let mut only = objects.next().filter(|_| objects.next().is_none())?;
    schema.get("$defs").into_iter().for_each(|definitions| only["$defs"] = definitions.clone());
    Some(only)
}

/// Makes the references to a schema's own parts follow it into `field`. Its definitions stay at the top.
fn move_references(schema: &mut Value, field: &str) {
    match schema {
        Value::Object(members) => members.iter_mut().for_each(|(key, value)| match value.as_str() {
            Some(path) if key == "$ref" && path.starts_with('#') && !path.starts_with("#/$defs/") => {
                *value = format!("#/properties/{field}{}", &path[1..]).into();
            }
            _ => move_references(value, field),
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| move_references(item, field)),
        _ => {}
    }
}

fn wrapped(schema: &Value, field: &str) -> JsonObject {
    let mut inner = if schema.is_object() { schema.clone() } else { json!({}) };
    move_references(&mut inner, field);
    let mut inner = object(inner);
    let kept: Vec<_> = ["$defs", "$schema"].iter().filter_map(|key| inner.remove_entry(*key)).collect();
    let mut outer = object(json!({ "type": "object", "properties": { field: inner } }));
    outer.extend(kept);
    outer
}

/// Some clients want `properties` on every object, and refuse the schema `true` among them.
fn tidied(mut schema: JsonObject) -> Arc<JsonObject> {
    if let Value::Object(properties) = schema.entry("properties").or_insert_with(|| json!({})) {
        properties.values_mut().filter(|property| **property == true).for_each(|any| *any = json!({}));
    }
    Arc::new(schema)
}

impl Offered {
    pub fn new(info: CommandInfo) -> Self {
        let (data, input) = match &info.input {
            schema if is_plain_object(schema) => (Form::AsItIs, object(schema.clone())),
            schema if schema["type"] == "null" => (Form::Nothing, object(json!({ "type": "object" }))),
            schema if let Some(form) = object_form_of(schema) => (Form::AsItIs, object(form)),
            schema => (Form::Wrapped, wrapped(schema, DATA)),
        };
        let says_something = |key: &String| !["description", "title", "$schema"].contains(&&**key);
        let (result, output) = match &info.output {
            schema if schema["type"] == "object" => (Form::AsItIs, Some(object(schema.clone()))),
            Value::Object(schema) if schema.keys().any(says_something) => {
                (Form::Wrapped, Some(wrapped(&info.output, RESULT)))
            }
            _ => (Form::Unknown, None),
        };
        let about = if info.description.is_empty() { &info.name } else { &info.description };
        let mut tool = Tool::new(info.name.clone(), about.clone(), tidied(input));
        tool.output_schema = output.map(tidied);
        Self { info, tool, data, result }
    }

    /// One that is not can still be called through the fixed pair.
    pub fn has_a_tools_name(&self) -> bool {
        let name = &*self.info.name;
        name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
            && ![DESCRIBE_TOOL, CALL_TOOL].contains(&name)
    }

    pub fn data_in(&self, mut arguments: JsonObject) -> Result<Value, Error> {
        match self.data {
            Form::Nothing => Ok(Value::Null),
            Form::Wrapped => match (arguments.remove(DATA), arguments.keys().next()) {
                (_, Some(other)) => {
                    Err(Error::invalid(other, "there is no such argument; this tool has only `data`"))
                }
                (data, None) => Ok(data.unwrap_or_default()),
            },
            _ => Ok(arguments.into()),
        }
    }

    pub fn answer(&self, result: Value) -> CallToolResult {
        answer(result, self.result == Form::Wrapped)
    }
}

pub fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub fn answer(result: Value, must_wrap: bool) -> CallToolResult {
    let mut answer = CallToolResult::success(vec![ContentBlock::text(as_text(&result))]);
    answer.structured_content =
        Some(if must_wrap || !result.is_object() { json!({ RESULT: result }) } else { result });
    answer
}

/// It is not structured, since clients hold even an error's structure to the schema of the result.
pub fn failure(error: &Error) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(format!("{}: {}", error.code, error.message))])
}

pub fn fixed_pair() -> [Tool; 2] {
    let name = |about: &str| json!({ "type": "string", "description": about });
    let describe = Tool::new(
        DESCRIBE_TOOL,
        "Lists the commands that are offered right now, with their schemas. They change as people edit them, so use this \
         if a tool seems to be missing or out of date.",
        object(json!({ "type": "object", "properties": { "name": name("Only this command.") } })),
    );
    let fields =
        json!({ "name": name("The command."), DATA: { "description": "As its `input` schema says." } });
    let call = Tool::new(
        CALL_TOOL,
        format!(
            "Calls any command that {DESCRIBE_TOOL} lists, even one that is newer than your list of tools."
        ),
        object(json!({ "type": "object", "properties": fields, "required": ["name"] })),
    );
    [describe.with_annotations(ToolAnnotations::new().read_only(true)), call]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offered(input: Value, output: Value) -> Offered {
        Offered::new(CommandInfo { name: "A".into(), input, output, ..CommandInfo::default() })
    }

    #[test]
    fn a_schema_that_refers_to_itself_still_does_once_it_is_wrapped() {
        let tree = json!({ "type": "array", "items": { "anyOf": [{ "$ref": "#" }, { "$ref": "#/$defs/Leaf" }] }, "$defs": { "Leaf": {} } });
        let schema = json!(offered(tree, json!({})).tool.input_schema);
        let alternatives = &schema["properties"]["data"]["items"]["anyOf"];
        assert_eq!(*alternatives, json!([{ "$ref": "#/properties/data" }, { "$ref": "#/$defs/Leaf" }]));
        assert_eq!(schema["$defs"], json!({ "Leaf": {} }));
    }

    #[test]
    fn a_result_always_has_the_form_that_its_schema_promises() {
        let structured =
            |output, result| offered(json!({}), output).answer(result).structured_content.unwrap();
        let optional = json!({ "anyOf": [{ "type": "object" }, { "type": "null" }] });
        assert_eq!(structured(optional, json!({ "a": 1 })), json!({ "result": { "a": 1 } }));
        assert_eq!(structured(json!(true), json!({ "a": 1 })), json!({ "a": 1 }));
        assert_eq!(structured(json!(true), json!(1)), json!({ "result": 1 }));
    }
}
