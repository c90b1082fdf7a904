//! JSON to typed values, with errors that name the field.

use serde::de::{self, DeserializeOwned, Deserializer, Visitor};

use crate::error::{Error, ErrorCode};
use crate::json::refuse_rounded;

/// serde quotes the offending value, which may be megabytes long.
const LONGEST_PROBLEM: usize = 400;

/// Reads `json` as a `T`. Absent data (`null`) also serves for a type whose fields are all optional, and `{}`
/// for `()`.
pub fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    // serde would take its items for the fields in order, and a hook that looks at fields would not.
    if json.trim_ascii_start().starts_with(b"[") && shape_of::<T>() == Shape::Struct {
        return Err(Error::new(ErrorCode::InvalidData, "expected an object, found an array"));
    }
    // Tracking the path costs time, so only a failure is read again with it.
    let track = |json: &[u8]| {
        serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json)).err()
    };
    let mut json = json;
    loop {
        match serde_json::from_slice(json) {
            Ok(value) => return check_exact::<T>(json).map(|()| value),
            Err(failure) => json = retry_or_explain(json, shape_of::<T>(), failure, &track)?,
        }
    }
}

/// For `json` that has been read as a `T`. Fails if that has rounded an integer in an untyped field.
pub fn check_exact<T: DeserializeOwned>(json: &[u8]) -> Result<(), Error> {
    refuse_rounded(json, &|json| serde_json::from_slice::<T>(json).is_ok())
}

type TrackedFailure = serde_path_to_error::Error<serde_json::Error>;

/// The other way to say "nothing", if that is what the type wants. Not generic, or it would be built for every type.
fn retry_or_explain(
    json: &[u8],
    wanted: Shape,
    failure: serde_json::Error,
    track: &dyn Fn(&[u8]) -> Option<TrackedFailure>,
) -> Result<&'static [u8], Error> {
    let json = match (json.trim_ascii(), wanted) {
        (b"{}", Shape::Unit) if track(b"null").is_none() => return Ok(b"null"),
        (b"null", Shape::Struct | Shape::Map) if track(b"{}").is_none() => return Ok(b"{}"),
        (b"null", Shape::Struct | Shape::Map) => b"{}",
        _ => json,
    };
    Err(track(json).map_or_else(|| Error::new(ErrorCode::InvalidData, failure), explain))
}

/// serde has no types for its failures, so this rewords its text. The tests notice if that changes.
fn explain(failure: TrackedFailure) -> Error {
    let mut path = failure.path().to_string();
    let text = failure.inner().to_string();
    let mut problem = text.rsplit_once(" at line ").map_or(&*text, |(problem, _)| problem).to_owned();
    let mut hint = String::new();
    let quoted: Vec<&str> = text.split('`').skip(1).step_by(2).collect();
    if let (true, Some(field)) = (problem.starts_with("missing field"), quoted.first()) {
        path = if path == "." { (*field).to_owned() } else { format!("{path}.{field}") };
        problem = "this field is required".to_owned();
    } else if let (true, Some((given, valid))) = (problem.starts_with("unknown "), quoted.split_first()) {
        hint = did_you_mean(given, valid.iter().copied());
    } else if let Some((found, expected)) =
        problem.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "))
    {
        // The value itself stays out of the message: it may be a secret.
        let found = found.split(['`', '"']).next().unwrap_or(found).trim_end();
        let expected = if expected.starts_with("struct ") { "an object" } else { expected };
        problem = format!("expected {expected}, found {found}");
    }
    if problem.len() > LONGEST_PROBLEM {
        problem.replace_range(problem.floor_char_boundary(LONGEST_PROBLEM).., "…");
    }
    problem.push_str(&hint);
    if path == "." { Error::new(ErrorCode::InvalidData, problem) } else { Error::invalid(path, problem) }
}

/// What a type asks its deserializer for.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("{self:?}")]
enum Shape {
    Struct,
    /// Also a struct that has a flattened field.
    Map,
    Unit,
    Other,
}

impl de::Error for Shape {
    fn custom<T>(_: T) -> Self {
        Self::Other
    }
}

fn shape_of<T: DeserializeOwned>() -> Shape {
    T::deserialize(Probe).err().unwrap_or(Shape::Other)
}

/// Fails at once, with the shape that was wanted.
struct Probe;

impl<'de> Deserializer<'de> for Probe {
    type Error = Shape;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Other)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], _: V) -> Result<V::Value, Shape> {
        Err(Shape::Struct)
    }

    fn deserialize_map<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Map)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Unit)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &str, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Unit)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, inner: V) -> Result<V::Value, Shape> {
        inner.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option seq tuple tuple_struct enum
        identifier ignored_any
    }
}

/// The candidate that `given` is most likely a misspelling of.
pub fn nearest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing is quadratic, and no name is this long.
    let given = given[..given.floor_char_boundary(128)].to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&given, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)))
        .map(|(_, candidate)| candidate)
}

/// ``; did you mean `x`?``, or nothing when no candidate is near.
pub fn did_you_mean<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(given, candidates).map_or_else(String::new, |name| format!("; did you mean `{name}`?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    #[allow(dead_code)]
    struct Outer {
        text: String,
        inner: Option<Box<Outer>>,
    }

    fn problem(json: &str) -> String {
        decode::<Outer>(json.as_bytes()).unwrap_err().message
    }

    #[test]
    fn errors_name_the_field() {
        assert_eq!(problem(r#"{"text":7}"#), "text: expected a string, found integer");
        assert_eq!(problem(r#"{"text":"","inner":{}}"#), "inner.text: this field is required");
        assert_eq!(problem("null"), "text: this field is required");
        assert_eq!(problem(r#""secret""#), "expected an object, found string");
        assert!(problem(r#"{"txet":""}"#).ends_with("did you mean `text`?"));
    }

    #[test]
    fn absent_data_serves_for_optional_fields() {
        #[derive(serde::Deserialize)]
        struct Optional {
            limit: Option<u8>,
        }
        #[derive(serde::Deserialize)]
        struct Flattened {
            #[serde(flatten)]
            inner: Optional,
        }
        #[derive(serde::Deserialize)]
        #[serde(expecting = "other words")]
        struct Reworded {}
        assert_eq!(decode::<Optional>(b"null").unwrap().limit, None);
        assert_eq!(decode::<Flattened>(b"null").unwrap().inner.limit, None);
        assert!(decode::<Reworded>(b"null").is_ok() && decode::<()>(b"{}").is_ok());
        assert!(decode::<Vec<u8>>(b"null").is_err() && decode::<()>(br#"{"a":1}"#).is_err());
    }
}
