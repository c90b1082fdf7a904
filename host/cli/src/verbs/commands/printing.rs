//! A command's result, for a person.

use std::io;

use heck::ToShoutySnakeCase;
use hotplate_subcommand::output;
use serde_json::{Map, Value};

use super::schemas::{alternatives, listed};

/// As a line of progress, or a table's cell.
pub fn on_one_line(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.iter().all(is_scalar) => joined(items.iter().map(on_one_line).collect()),
        Value::Object(fields) if fields.values().all(is_scalar) => {
            joined(fields.iter().map(|(key, field)| format!("{key}: {}", on_one_line(field))).collect())
        }
        other => other.to_string(),
    }
}

fn is_scalar(value: &Value) -> bool {
    !value.is_array() && !value.is_object()
}

/// A cell would change it, or hide its form.
fn needs_lines(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim_end().contains('\n'),
        Value::Array(items) => items.iter().any(|item| !is_scalar(item) || needs_lines(item)),
        Value::Object(fields) => fields.values().any(|field| !is_scalar(field) || needs_lines(field)),
        _ => false,
    }
}

pub fn print(result: &Value, schema: &Value) -> io::Result<()> {
    Printer { root: schema }.print(result, schema)
}

struct Printer<'a> {
    root: &'a Value,
}

impl<'a> Printer<'a> {
    fn part(&self, schema: &'a Value, pick: impl Fn(&'a Value) -> &'a Value) -> &'a Value {
        alternatives(self.root, schema, 0)
            .into_iter()
            .map(pick)
            .find(|part| !part.is_null())
            .unwrap_or(&Value::Null)
    }

    /// An object's fields arrive sorted. Its schema lists the required ones as they were declared.
    fn keys<'v>(&self, objects: &[&'v Map<String, Value>], schema: &'a Value) -> Vec<&'v str> {
        let declared = listed(&alternatives(self.root, schema, 0), "required");
        let keys: std::collections::BTreeSet<_> = objects.iter().flat_map(|object| object.keys()).collect();
        let mut keys = Vec::from_iter(keys.into_iter().map(String::as_str));
        keys.sort_by_key(|key| declared.iter().position(|name| name == key).unwrap_or(usize::MAX));
        keys
    }

    fn print(&self, value: &Value, schema: &'a Value) -> io::Result<()> {
        match value {
            Value::Null => Ok(()),
            Value::String(text) if text.is_empty() => Ok(()),
            Value::String(text) => output::line(text.strip_suffix('\n').unwrap_or(text)),
            Value::Array(items) => self.print_list(items, self.part(schema, |list| &list["items"])),
            Value::Object(fields) => self.print_fields(fields, schema),
            other => output::line(other),
        }
    }

    fn print_list(&self, items: &[Value], schema: &'a Value) -> io::Result<()> {
        if let Some(rows) = items.iter().map(Value::as_array).collect::<Option<Vec<_>>>() {
            return output::table(rows.into_iter().map(|row| row.iter().map(on_one_line)));
        }
        let Some(rows) = items.iter().map(Value::as_object).collect::<Option<Vec<_>>>() else {
            return items
                .iter()
                .map(on_one_line)
                .try_for_each(|line| output::line(line.strip_suffix('\n').unwrap_or(&line)));
        };
        let keys = self.keys(&rows, schema);
        let cells = |row: &Map<String, Value>| {
            Vec::from_iter(keys.iter().map(|&key| on_one_line(row.get(key).unwrap_or(&Value::Null))))
        };
        let is_name = |key: &str| key.chars().all(|c| c.is_alphanumeric() || c == '_');
        let heading =
            keys.iter().map(|&key| if is_name(key) { key.to_shouty_snake_case() } else { key.into() });
        output::table([heading.collect()].into_iter().chain(rows.iter().copied().map(cells)))
    }

    fn print_fields(&self, fields: &Map<String, Value>, schema: &'a Value) -> io::Result<()> {
        let (long, short): (Vec<_>, Vec<_>) =
            self.keys(&[fields], schema).into_iter().partition(|&key| needs_lines(&fields[key]));
        output::table(short.iter().map(|&key| [key.to_owned(), on_one_line(&fields[key])]))?;
        for (index, key) in long.into_iter().enumerate() {
            output::line(format_args!("{}{key}:", if index + short.len() > 0 { "\n" } else { "" }))?;
            self.print(&fields[key], self.part(schema, |object| &object["properties"][key]))?;
        }
        Ok(())
    }
}
