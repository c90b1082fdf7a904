//! A command as a tool. A tool's arguments are an object, and a command's data need not be.

use std::sync::Arc;

use hotplate_protocol::host::CommandInfo;
use hotplate_protocol::tool_link::{CALL_TOOL, DESCRIBE_TOOL};
use hotplate_protocol::{Effect, Error};
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

use crate::portable::{alternatives, portable};
use crate::results::Promise;

const DATA: &str = "data";

#[derive(Clone, Copy, PartialEq)]
enum Form {
    AsItIs,
    /// It takes no data.
    Nothing,
    /// It is the one field of an object.
    Wrapped,
}

pub struct Offered {
    pub info: CommandInfo,
    pub tool: Tool,
    /// The portable schema of its data.
    pub input: Value,
    pub promise: Option<Arc<Promise>>,
    data: Form,
}

fn object(value: Value) -> JsonObject {
    if let Value::Object(object) = value { object } else { JsonObject::new() }
}

/// The one object that data may be, as where it may also be null or a bare id. Models' APIs refuse alternatives at the top
/// of a schema, and some refuse other names of arguments than these.
fn object_form_of(schema: &Value) -> Option<&Value> {
    let is_plain = |name: &String| {
        (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    let mut objects = alternatives(schema).iter().filter(|one| one["type"] == "object");
    let only = objects.next().filter(|_| objects.next().is_none())?;
    only["properties"].as_object()?.keys().all(is_plain).then_some(only)
}

fn annotations_of(effect: Effect) -> ToolAnnotations {
    ToolAnnotations::new().read_only(effect == Effect::Read).destructive(effect == Effect::Destructive)
}

impl Offered {
    pub fn new(info: CommandInfo, name: String) -> Self {
        let input = portable(&info.input);
        let (data, arguments) = match object_form_of(&input) {
            Some(form) => (Form::AsItIs, form.clone()),
            None if input["type"] == "null" => (Form::Nothing, json!({ "type": "object", "properties": {} })),
            None => (Form::Wrapped, json!({ "type": "object", "properties": { DATA: input } })),
        };
        let about = if info.description.is_empty() { &info.name } else { &info.description };
        let promise = Promise::of(&info.output).map(Arc::new);
        let mut tool = Tool::new(name, about.clone(), object(arguments));
        tool.output_schema = promise.as_ref().map(|promise| Arc::new(object(promise.schema.clone())));
        tool.annotations = info.effect.map(annotations_of);
        Self { info, tool, input, promise, data }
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
            Form::AsItIs => Ok(arguments.into()),
        }
    }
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
    [describe.with_annotations(annotations_of(Effect::Read)), call]
}
