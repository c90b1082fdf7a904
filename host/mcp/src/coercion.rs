//! Models often send `"3"` for 3, or a list as a string of JSON.

use hotplate_protocol::Error;
use hotplate_protocol::json::refuse_wide_integers;
use serde_json::Value;

use crate::portable::{alternatives, has_type, schema_of_field};

/// Reads as JSON each string in `value` that can be no string by any of these portable schemas, if it then has their type.
pub fn coerce(value: &mut Value, schemas: &[&Value]) -> Result<(), Error> {
    let all = Vec::from_iter(
        schemas.iter().filter(|schema| ***schema != false).flat_map(|schema| alternatives(schema)),
    );
    let is_choice = |value: &Value, schema: &Value| {
        schema["enum"].as_array().is_none_or(|choices| choices.contains(value))
    };
    let takes = |value: &Value| all.iter().any(|schema| has_type(value, schema) && is_choice(value, schema));
    if let Some(text) = value.as_str().filter(|_| !takes(value))
        && let Some(meant) = serde_json::from_str(text).ok().filter(takes)
    {
        refuse_wide_integers(text.as_bytes())?;
        *value = meant;
    }
    let fitting = Vec::from_iter(all.iter().filter(|schema| has_type(value, schema)));
    match value {
        Value::Array(items) => {
            let schemas = Vec::from_iter(fitting.iter().map(|array| &array["items"]));
            items.iter_mut().try_for_each(|item| coerce(item, &schemas))
        }
        Value::Object(fields) => fields.iter_mut().try_for_each(|(key, field)| {
            coerce(field, &Vec::from_iter(fitting.iter().map(|object| schema_of_field(object, key))))
        }),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::portable::portable;

    fn coerced(schema: Value, mut value: Value) -> Result<Value, Error> {
        coerce(&mut value, &[&portable(&schema)]).map(|()| value)
    }

    #[test]
    fn a_string_is_read_as_json_only_where_it_can_be_no_string() {
        let numbers = json!({ "type": "array", "items": { "type": "integer" } });
        let with = |kind: &str| json!({ "type": "object", "properties": { "a": { "type": kind } } });
        for (schema, given, wanted) in [
            (json!({ "type": "integer" }), json!("3"), json!(3)),
            (json!({ "type": ["boolean", "null"] }), json!("null"), json!(null)),
            (json!({ "anyOf": [{ "enum": ["auto"] }, { "type": "integer" }] }), json!("5"), json!(5)),
            (numbers.clone(), json!(r#"[1, "2"]"#), json!([1, 2])),
            (with("number"), json!({ "a": "1.5", "b": "2" }), json!({ "a": 1.5, "b": "2" })),
        ] {
            assert_eq!(coerced(schema, given).unwrap(), wanted);
        }
        for (schema, given) in [
            (json!({ "type": "integer" }), json!("3.5")),
            (json!({ "type": "integer" }), json!("007")),
            (json!({ "type": ["string", "null"] }), json!("null")),
            (json!({ "anyOf": [numbers, { "type": "string" }] }), json!("[1]")),
            (json!({ "oneOf": [with("integer"), with("string")] }), json!({ "a": "1" })),
            (json!({}), json!({ "a": "1" })),
        ] {
            assert_eq!(coerced(schema, given.clone()).unwrap(), given);
        }
        assert!(coerced(json!({ "type": "integer" }), json!("18446744073709551616")).is_err());
    }
}
