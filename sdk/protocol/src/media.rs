//! Bytes, pictures, sound and files in a command's data and result.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// The type of bytes of which nothing more is known.
pub const UNKNOWN_TYPE: &str = "application/octet-stream";

/// A string of base64 in JSON. The command line fills it from a file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bytes(pub Vec<u8>);

impl Bytes {
    /// As it is in JSON.
    pub fn to_base64(&self) -> String {
        BASE64.encode(&self.0)
    }

    /// Whether this JSON Schema is that of such a string.
    #[doc(hidden)]
    pub fn is_described_by(schema: &Value) -> bool {
        schema["contentEncoding"] == "base64" || schema["format"] == "base64"
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_base64())
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut text = String::deserialize(deserializer)?;
        // The `base64` program breaks its lines.
        text.retain(|c| !c.is_ascii_whitespace());
        BASE64.decode(text).map(Self).map_err(|_| serde::de::Error::custom("it is not base64"))
    }
}

impl JsonSchema for Bytes {
    fn schema_name() -> Cow<'static, str> {
        "Bytes".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "contentEncoding": "base64" })
    }
}

/// A picture, a recording or any other file.
// It is known by having these fields and no others, so that it needs no schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Media {
    /// Its content.
    #[serde(rename = "base64")]
    pub bytes: Bytes,
    /// Such as `image/png`.
    pub mime_type: String,
    /// A name for its file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl Media {
    /// With no name.
    pub fn new(bytes: impl Into<Vec<u8>>, mime_type: impl Into<String>) -> Self {
        Self { bytes: Bytes(bytes.into()), mime_type: mime_type.into(), name: None }
    }

    /// The command line saves it under this name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Whether this JSON Schema is that of one.
    #[doc(hidden)]
    pub fn is_described_by(schema: &Value) -> bool {
        ["base64", "mimeType"].iter().all(|field| schema["properties"].get(field).is_some())
    }
}

/// Puts a line of text in the place of each [`Media`] in a command's result. A result that is only [`Bytes`] counts as one.
#[doc(hidden)]
pub fn replace_in(result: &mut Value, schema: &Value, line_for: &mut dyn FnMut(Media) -> String) {
    let media = match &*result {
        Value::String(_) if Bytes::is_described_by(schema) => {
            Bytes::deserialize(&*result).ok().map(|bytes| Media::new(bytes.0, UNKNOWN_TYPE))
        }
        Value::Object(fields) if fields.contains_key("base64") => Media::deserialize(&*result).ok(),
        _ => None,
    };
    match (media, result) {
        (Some(media), result) => *result = line_for(media).into(),
        (None, Value::Array(items)) => {
            items.iter_mut().for_each(|item| replace_in(item, &Value::Null, line_for))
        }
        (None, Value::Object(fields)) => {
            fields.values_mut().for_each(|field| replace_in(field, &Value::Null, line_for))
        }
        _ => {}
    }
}

/// What stands for it in text.
impl std::fmt::Display for Media {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let name = self.name.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
        write!(formatter, "[{name}{}, {} bytes]", self.mime_type, self.bytes.0.len())
    }
}

#[test]
fn media_is_found_at_any_depth_and_nothing_is_taken_for_it_that_has_more_to_say() {
    use serde_json::json;
    let others =
        json!([{ "base64": "aGk=", "mimeType": "a/b", "size": 2 }, { "base64": "?", "mimeType": "a/b" }]);
    let mut result = json!({ "pages": [Media::new("hi", "image/png").named("a.png")], "others": others });
    replace_in(&mut result, &Value::Null, &mut |media| media.to_string());
    assert_eq!(result, json!({ "pages": ["[a.png, image/png, 2 bytes]"], "others": others }));
}
