//! Refusing a tool's arguments if they have an integer that rmcp would round.
//!
//! That shows only in the message's text, which rmcp keeps to itself. So the arguments are replaced with the error before
//! rmcp reads them, and the server answers with it as it does any other failure of a tool.

use hotplate_protocol::{Error, json};
use rmcp::model::JsonObject;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

const REFUSAL: &str = "$hotplate.refusal";

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: &'a RawValue,
}

fn with_refusal(message: &[u8]) -> Option<Vec<u8>> {
    json::refuse_wide_integers(message).err()?;
    let Message { params } = serde_json::from_slice(message).ok()?;
    let error = json::refuse_wide_integers(params.arguments.get().as_bytes()).err()?;
    let mut message: Value = serde_json::from_slice(message).ok()?;
    *message.pointer_mut("/params/arguments")? = json!({ REFUSAL: error });
    Some(format!("{message}\n").into_bytes())
}

pub fn screened(message: Vec<u8>) -> Vec<u8> {
    with_refusal(&message).unwrap_or(message)
}

/// What [`screened`] has put in their place.
pub fn refusal_in(arguments: &JsonObject) -> Option<Error> {
    Error::deserialize(arguments.get(REFUSAL)?).ok()
}
