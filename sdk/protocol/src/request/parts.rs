//! What either reading of a frame gives.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::refuse_wide_integers;

/// A client's own label for a call, echoed in its progress and reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string or a number")]
pub enum RequestId {
    Number(serde_json::Number),
    Text(String),
}

/// One command from a client. Its data is checked to be JSON and otherwise left as it came.
#[derive(Debug)]
pub struct Request<'a> {
    pub command: Cow<'a, str>,
    pub data: &'a str,
    pub id: Option<RequestId>,
    pub directory: Option<Cow<'a, str>>,
}

impl RequestId {
    pub(super) fn parse(json: &str) -> Option<Self> {
        // It would come back as another number.
        refuse_wide_integers(json.as_bytes()).ok()?;
        json.parse::<u64>()
            .map(|number| Self::Number(number.into()))
            .or_else(|_| serde_json::from_str(json))
            .ok()
    }
}
