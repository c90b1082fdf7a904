//! Rewriting a JSON Schema in the part of that language which every client and model API takes. One that does not
//! refuses the whole list of tools.
//!
//! What comes out has no references, `allOf`, `oneOf`, tuples, lists of types or boolean schemas, and every array has
//! `items`. It may allow more than the original, which the command itself still checks.

use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
const ANNOTATIONS: [&str; 3] = ["description", "default", "title"];
const CONSTRAINTS: [&str; 8] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];
const FORMATS: [&str; 9] =
    ["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"];
/// Types that share other types would grow exponentially. Past this, a reference keeps only its target's type.
const MOST_SUBSCHEMAS: usize = 1000;
const DEEPEST: usize = 32;

pub fn portable(schema: &Value) -> Value {
    Rewriter { root: schema, entered: vec!["#"], room: MOST_SUBSCHEMAS, depth: 0 }.rewrite(schema).into()
}

/// The members of a portable schema's `anyOf`, or else itself.
pub fn alternatives(schema: &Value) -> &[Value] {
    schema["anyOf"].as_array().map_or(std::slice::from_ref(schema), Vec::as_slice)
}

/// Whether `value` has the `type` of a portable schema that has no alternatives.
pub fn has_type(value: &Value, schema: &Value) -> bool {
    schema["type"].as_str().is_none_or(|wanted| match value {
        Value::Null => wanted == "null",
        Value::Bool(_) => wanted == "boolean",
        Value::Number(number) => {
            wanted == "number"
                || (wanted == "integer" && number.as_f64().is_some_and(|number| number.fract() == 0.0))
        }
        Value::String(_) => wanted == "string",
        Value::Array(_) => wanted == "array",
        Value::Object(_) => wanted == "object",
    })
}

/// The schema of an object's field. It is null where anything will do, and false where the field is refused.
pub fn schema_of_field<'a>(object: &'a Value, key: &str) -> &'a Value {
    object["properties"].get(key).unwrap_or(&object["additionalProperties"])
}

struct Rewriter<'a> {
    root: &'a Value,
    /// The references that lead to where it is.
    entered: Vec<&'a str>,
    room: usize,
    depth: usize,
}

fn list<'a>(schema: &'a Value, key: &str) -> &'a [Value] {
    schema[key].as_array().map_or(&[], Vec::as_slice)
}

fn any_of(members: impl IntoIterator<Item = Schema>) -> Schema {
    let mut distinct = Vec::new();
    for member in members.into_iter().map(Value::Object) {
        for one in alternatives(&member) {
            if !distinct.contains(one) {
                distinct.push(one.clone());
            }
        }
    }
    match &distinct[..] {
        [] => Schema::new(),
        [Value::Object(only)] => only.clone(),
        _ => Schema::from_iter([("anyOf".to_owned(), distinct.into())]),
    }
}

/// What satisfies both. Where they say different things of one keyword, `first` counts.
fn both(mut first: Schema, mut second: Schema) -> Schema {
    let says_something = |schema: &Schema| schema.keys().any(|key| !ANNOTATIONS.contains(&&**key));
    if says_something(&first) && says_something(&second) {
        if first.contains_key("anyOf") {
            // Joining each member with each would multiply them.
            second.remove("anyOf");
            std::mem::swap(&mut first, &mut second);
        }
        if let Some(Value::Array(members)) = second.remove("anyOf") {
            // Members that only say which fields go together would hide the fields themselves.
            if members.iter().all(|member| member.get("type").is_none()) {
                return first;
            }
            let members =
                members.iter().filter_map(Value::as_object).map(|member| both(member.clone(), first.clone()));
            second.extend(any_of(members));
            return second;
        }
    }
    for (key, more) in second {
        match (&*key, first.get_mut(&key), more) {
            ("properties", Some(Value::Object(fields)), Value::Object(more)) => fields.extend(more),
            ("required", Some(Value::Array(names)), Value::Array(more)) => {
                names.retain(|name| !more.contains(name));
                names.extend(more);
            }
            (_, Some(_), _) => {}
            (_, None, more) => _ = first.insert(key, more),
        }
    }
    first
}

fn type_of(value: &Value) -> Option<&str> {
    TYPES.into_iter().find(|kind| has_type(value, &json!({ "type": kind })))
}

impl<'a> Rewriter<'a> {
    fn rewrite(&mut self, schema: &'a Value) -> Schema {
        if self.depth >= DEEPEST {
            return Schema::new();
        }
        self.room = self.room.saturating_sub(1);
        self.depth += 1;
        let mut rewritten = self.without_combinations(schema);
        if let Some(reference) = schema["$ref"].as_str() {
            rewritten = both(rewritten, self.follow(reference));
        }
        for part in list(schema, "allOf") {
            rewritten = both(rewritten, self.rewrite(part));
        }
        for key in ["anyOf", "oneOf"] {
            rewritten = both(rewritten, any_of(list(schema, key).iter().map(|member| self.rewrite(member))));
        }
        self.depth -= 1;
        rewritten
            .extend(ANNOTATIONS.iter().filter_map(|&key| Some((key.to_owned(), schema.get(key)?.clone()))));
        rewritten
    }

    fn follow(&mut self, reference: &'a str) -> Schema {
        let Some(target) = reference.strip_prefix('#').and_then(|path| self.root.pointer(path)) else {
            return Schema::new();
        };
        if self.room > 0 && !self.entered.contains(&reference) {
            self.entered.push(reference);
            let rewritten = self.rewrite(target);
            self.entered.pop();
            return rewritten;
        }
        let name = reference.rsplit_once('/').map_or("the whole", |(_, name)| name);
        let mut stub =
            Schema::from_iter([("description".to_owned(), format!("Has the form of {name}.").into())]);
        if let Some(kind) = target["type"].as_str().filter(|kind| TYPES.iter().any(|known| known == kind)) {
            stub.insert("type".to_owned(), kind.into());
            stub.extend((kind == "array").then(|| ("items".to_owned(), json!({}))));
        }
        stub
    }

    fn without_combinations(&mut self, schema: &'a Value) -> Schema {
        let choices = schema.get("const").map_or(list(schema, "enum"), std::slice::from_ref);
        let mut types =
            Vec::from_iter(list(schema, "type").iter().chain([&schema["type"]]).filter_map(Value::as_str));
        if types.is_empty() {
            types.extend(choices.iter().filter_map(type_of));
            types.extend(schema.get("properties").map(|_| "object"));
        }
        types.retain(|kind| TYPES.iter().any(|known| known == kind));
        any_of(types.into_iter().map(|kind| self.of_type(kind, schema, choices)))
    }

    fn of_type(&mut self, kind: &str, schema: &'a Value, choices: &[Value]) -> Schema {
        let mut typed = json!({ "type": kind });
        let choices = Vec::from_iter(choices.iter().filter(|choice| has_type(choice, &typed)));
        if !choices.is_empty() && kind != "null" {
            typed["enum"] = json!(choices);
        }
        for key in CONSTRAINTS.into_iter().filter(|key| schema[key].is_number() && kind != "null") {
            typed[key] = schema[key].clone();
        }
        match kind {
            "string" => add_text_rules(&mut typed, schema),
            "array" => typed["items"] = self.items_of(schema).into(),
            "object" => self.add_fields(&mut typed, schema),
            _ => {}
        }
        typed.as_object_mut().map(std::mem::take).unwrap_or_default()
    }

    fn items_of(&mut self, array: &'a Value) -> Schema {
        let leading = [list(array, "prefixItems"), list(array, "items")].into_iter().flatten();
        let rest = array.get("items").filter(|items| items.is_object());
        any_of(leading.chain(rest).map(|item| self.rewrite(item)))
    }

    fn add_fields(&mut self, typed: &mut Value, object: &'a Value) {
        let fields = object["properties"].as_object().into_iter().flatten();
        typed["properties"] =
            fields.map(|(key, field)| (key.clone(), Value::from(self.rewrite(field)))).collect();
        let is_field =
            |name: &&Value| name.as_str().is_some_and(|name| typed["properties"].get(name).is_some());
        let required = Vec::from_iter(list(object, "required").iter().filter(is_field));
        if !required.is_empty() {
            typed["required"] = json!(required);
        }
        match &object["additionalProperties"] {
            _ if object.get("patternProperties").is_some() => {}
            Value::Bool(false) => typed["additionalProperties"] = false.into(),
            others @ Value::Object(_) => typed["additionalProperties"] = self.rewrite(others).into(),
            _ => {}
        }
    }
}

fn add_text_rules(typed: &mut Value, schema: &Value) {
    // Not every dialect has look-arounds and Unicode classes.
    let is_plain = |pattern: &&str| !pattern.replace("(?:", "").contains("(?") && !pattern.contains("\\p");
    if hotplate_protocol::media::Bytes::is_described_by(schema) {
        typed["contentEncoding"] = "base64".into();
    } else if let Some(format) = schema["format"].as_str().filter(|format| FORMATS.contains(format)) {
        typed["format"] = format.into();
    } else if let Some(pattern) = schema["pattern"].as_str().filter(is_plain) {
        typed["pattern"] = pattern.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_written_out_until_they_repeat() {
        let node = json!({ "type": "object", "properties": { "below": { "type": "array", "items": { "$ref": "#/$defs/Node" } } } });
        let schema = json!({ "$ref": "#/$defs/Node", "description": "A tree.", "$defs": { "Node": node } });
        let below =
            json!({ "type": "array", "items": { "type": "object", "description": "Has the form of Node." } });
        assert_eq!(
            portable(&schema),
            json!({ "type": "object", "description": "A tree.", "properties": { "below": below } })
        );
    }

    #[test]
    fn tuples_lists_of_types_and_intersections_keep_their_meaning() {
        let [integer, text, nothing] = ["integer", "string", "null"].map(|kind| json!({ "type": kind }));
        let part = |key: &str| json!({ "type": "object", "properties": { key: true }, "required": [key] });
        for (schema, wanted) in [
            (
                json!({ "type": "array", "prefixItems": [integer, integer], "maxItems": 2 }),
                json!({ "type": "array", "items": integer, "maxItems": 2 }),
            ),
            (json!({ "type": "array" }), json!({ "type": "array", "items": {} })),
            (json!({ "type": ["string", "null"], "format": "path" }), json!({ "anyOf": [text, nothing] })),
            (json!({ "const": "a" }), json!({ "type": "string", "enum": ["a"] })),
            (
                json!({ "allOf": [part("a"), part("b"), { "anyOf": [{ "required": ["a"] }, { "required": ["b"] }] }] }),
                json!({ "type": "object", "properties": { "a": {}, "b": {} }, "required": ["a", "b"] }),
            ),
        ] {
            assert_eq!(portable(&schema), wanted);
        }
    }

    #[test]
    fn types_that_share_types_stay_small() {
        let level = |at: usize| {
            let next = json!({ "$ref": format!("#/$defs/{}", at + 1) });
            (at.to_string(), json!({ "type": "object", "properties": { "a": next, "b": next, "c": next } }))
        };
        let schema = json!({ "$ref": "#/$defs/0", "$defs": Map::from_iter((0..200).map(level)) });
        assert!(portable(&schema).to_string().len() < 100_000);
    }
}
