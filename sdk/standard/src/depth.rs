//! A limit on how deeply the values that are stored for tasks and runs may nest.

use serde_json::Value;

/// JSON is read to a depth of 128, and a value must still fit inside the records and replies that carry it.
const DEEPEST: usize = 100;

fn fits(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|item| fits(item, levels - 1)),
        _ => true,
    }
}

/// The error is a sentence without its subject.
pub fn refuse_deep(value: &Value) -> Result<(), String> {
    if fits(value, DEEPEST) { Ok(()) } else { Err(format!("is nested more than {DEEPEST} deep")) }
}
