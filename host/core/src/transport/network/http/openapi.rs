//! `GET /openapi.json`: the fixed routes of routes.json, and one for each command that the caller may use now.

use std::collections::BTreeMap;

use axum::Extension;
use axum::response::Response;
use hotplate_protocol::host::{CommandInfo, Describe, Description, Owned};
use hotplate_protocol::{Command, Error, decode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::attached::Attached;
use super::response::{self, Failure, STATUSES};
use super::visit::Visit;
use hotplate_router::Manner;
use hotplate_router::is_for_connections;

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');

pub async fn document(Extension(visit): Extension<Visit>) -> Result<Response, Failure> {
    let attached = Attached::new(&visit, Manner::Request)?;
    let description = decode(&attached.call(Describe::NAME, "{}".to_owned(), None).await?)?;
    Ok(response::json(
        attached.into_body(build(description, visit.router().identity().version)?.to_string().into()),
    ))
}

fn build(description: Description, version: &str) -> Result<Value, Error> {
    let mut document: Value = decode(include_bytes!("routes.json"))?;
    let mut schemas = Schemas::default();
    let error = json!({ "type": "object", "required": ["error"], "properties": { "error": schemas.add("Error", Error::schema()) } });
    let failure = schemas.add("Failure", error);
    for Owned { plugin, info } in description.commands {
        if !info.internal && !is_for_connections(&info.name) {
            let path = format!("/commands/{}", utf8_percent_encode(&info.name, ESCAPED_IN_PATHS));
            document["paths"][path] = json!({ "post": operation(&mut schemas, plugin, info) });
        }
    }
    let events = description.events.into_iter().map(|Owned { info, .. }| {
        let payload = schemas.add(&format!("{}.payload", info.name), info.payload);
        let text = json!({ "type": "string" });
        let fields = json!({ "eventName": { "const": info.name }, "payload": payload, "seq": { "type": "integer" }, "directory": text, "subject": text });
        json!({ "type": "object", "required": ["eventName", "payload"], "properties": fields })
    });
    let event = json!({ "anyOf": events.collect::<Vec<_>>() });
    schemas.add("Event", event);

    let mut codes = BTreeMap::from([(408, vec!["timeout".to_owned()])]);
    STATUSES.iter().for_each(|(code, status)| codes.entry(*status).or_default().push(code.to_string()));
    for (status, codes) in &codes {
        document["components"]["responses"][status.to_string()] = json!({ "description": codes.join(", "), "content": { "application/json": { "schema": failure } } });
    }
    let routes = document["paths"].as_object_mut().into_iter().flat_map(Map::values_mut);
    for operation in routes.filter_map(Value::as_object_mut).flat_map(Map::values_mut) {
        for status in codes.keys() {
            operation["responses"][status.to_string()] =
                json!({ "$ref": format!("#/components/responses/{status}") });
        }
    }
    document["info"]["version"] = version.into();
    document["components"]["schemas"] = schemas.0.into();
    Ok(document)
}

fn operation(schemas: &mut Schemas, plugin: Option<String>, command: CommandInfo) -> Value {
    let CommandInfo { name, description, input, output, grant, .. } = command;
    let content = |schema: Value| json!({ "application/json": { "schema": schema } });
    let needs = grant.map(|grant| format!("\n\nNeeds the grant `{grant}`.")).unwrap_or_default();
    let is_required = input["required"].as_array().is_some_and(|fields| !fields.is_empty());
    json!({
        "operationId": name,
        "description": format!("{description}{needs}").trim(),
        "tags": [plugin.as_deref().unwrap_or("host")],
        "parameters": (["directory", "directoryHeader"].map(|name| json!({ "$ref": format!("#/components/parameters/{name}") }))),
        "requestBody": { "required": is_required, "content": content(schemas.add(&format!("{name}.input"), input)) },
        "responses": { "200": { "description": "The result.", "content": content(schemas.add(&format!("{name}.output"), output)) } },
    })
}

/// Each plugin's schema is a document of its own, whose references must be made to fit into this one.
#[derive(Default)]
struct Schemas(Map<String, Value>);

impl Schemas {
    /// Returns a reference to it.
    fn add(&mut self, name: &str, mut schema: Value) -> Value {
        let name = component_name(name);
        relink(&mut schema, &name);
        if let Some(fields) = schema.as_object_mut() {
            fields.remove("$schema");
            if let Some(Value::Object(definitions)) = fields.remove("$defs") {
                self.0.extend(
                    definitions
                        .into_iter()
                        .map(|(own, schema)| (format!("{name}.{}", component_name(&own)), schema)),
                );
            }
        }
        let reference = json!({ "$ref": format!("#/components/schemas/{name}") });
        self.0.insert(name, if schema.is_object() || schema.is_boolean() { schema } else { json!({}) });
        reference
    }
}

/// OpenAPI allows only letters, digits and `._-`.
fn component_name(name: &str) -> String {
    let spell = |c: char| {
        if c.is_ascii_alphanumeric() || "._-".contains(c) {
            c.to_string()
        } else {
            format!("-{:x}-", u32::from(c))
        }
    };
    name.chars().map(spell).collect()
}

fn relink(schema: &mut Value, root: &str) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| relink(item, root)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| relink(field, root));
            let Some(Value::String(target)) = fields.get_mut("$ref") else { return };
            if let Some(pointer) = target.strip_prefix("#/$defs/") {
                let own = percent_encoding::percent_decode_str(pointer)
                    .decode_utf8_lossy()
                    .replace("~1", "/")
                    .replace("~0", "~");
                *target = format!("#/components/schemas/{root}.{}", component_name(&own));
            } else if target == "#" {
                *target = format!("#/components/schemas/{root}");
            }
        }
        _ => {}
    }
}
