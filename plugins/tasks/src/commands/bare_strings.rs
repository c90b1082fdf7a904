//! Data that Roo Code's clients send as a bare string, and others as an object.

use std::borrow::Cow;
use std::marker::PhantomData;

use hotplate_sdk::prelude::schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use hotplate_standard::task::{
    CancelTask, CloseTask, DeleteQueuedMessage, DeleteTask, GetTask, ResumeTask, WaitTask,
};
use serde::de::value::{MapAccessDeserializer, MapDeserializer};
use serde::de::{Deserialize, DeserializeOwned, Deserializer, Error, MapAccess, Visitor};

/// Names the field that a bare string stands for.
pub trait Bare: DeserializeOwned + JsonSchema {
    const FIELD: &'static str = "taskId";
}

impl Bare for CancelTask {}
impl Bare for CloseTask {}
impl Bare for GetTask {}
impl Bare for ResumeTask {}
impl Bare for WaitTask {}
impl Bare for DeleteTask {}
impl Bare for DeleteQueuedMessage {
    const FIELD: &'static str = "messageId";
}

/// A command's data, or a bare string for its main field.
/// With an untagged enum, errors would lose the path of the field at fault.
pub struct OrBare<T>(pub T);

struct OrBareVisitor<T>(PhantomData<T>);

impl<'de, T: Bare> Visitor<'de> for OrBareVisitor<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "an object, or a {} as a string", T::FIELD)
    }

    fn visit_unit<E: Error>(self) -> Result<T, E> {
        T::deserialize(MapDeserializer::new(std::iter::empty::<((), ())>()))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        serde_json::from_value(serde_json::json!({ T::FIELD: text })).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
    }
}

impl<'de, T: Bare> Deserialize<'de> for OrBare<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OrBareVisitor(PhantomData)).map(Self)
    }
}

impl<T: Bare> JsonSchema for OrBare<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut object = T::json_schema(generator);
        let description = object.remove("description");
        json_schema!({ "description": description, "anyOf": [object, { "type": "string" }] })
    }
}
