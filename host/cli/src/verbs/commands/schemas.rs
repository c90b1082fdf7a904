//! What a command's JSON Schema says of a value.

use serde_json::Value;

/// A schema may refer to itself.
const DEEPEST_REFERENCE: usize = 8;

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
