//! What a plugin asks of the store and of memory.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::server::EventHead;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Space {
    Store,
    Memory,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scan {
    pub prefix: String,
    /// Starts past this key, in the direction of the scan.
    pub after: Option<String>,
    pub reverse: bool,
    pub limit: Option<usize>,
    /// Only the keys that have been given each word of this text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub words: Option<String>,
}

/// A stored value.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry<T> {
    pub key: String,
    pub value: T,
    /// Changes with every write, and is never used twice for one key.
    pub revision: u64,
}

impl<T> Entry<T> {
    #[doc(hidden)]
    pub fn new(key: String, value: T, revision: u64) -> Self {
        Self { key, value, revision }
    }
}

/// The field that marks a value as [`Forms`].
pub const FORMS: &str = "$hotplate.forms.1";

/// One value in each form that builds of its plugin have given it, oldest first. A generation whose manifest does not
/// say `forms` is given only the first.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forms {
    #[serde(rename = "$hotplate.forms.1")]
    pub forms: Vec<Box<RawValue>>,
}

impl Forms {
    /// A plain value has one form.
    pub fn of(value: Box<RawValue>) -> Vec<Box<RawValue>> {
        let marked = value.get().strip_prefix("{\"").is_some_and(|rest| rest.starts_with(FORMS));
        let parsed = marked.then(|| serde_json::from_str::<Self>(value.get()).ok()).flatten();
        parsed.map(|parsed| parsed.forms).filter(|forms| !forms.is_empty()).unwrap_or_else(|| vec![value])
    }
}

/// Part of a scan, in key order.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page<T> {
    pub entries: Vec<Entry<T>>,
    /// The page ended at its limit, in entries or in bytes, and more keys match.
    pub more: bool,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), more: false }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Batch {
    /// Keys and the revisions they must have; null for a key that must be absent.
    pub expect: Vec<(String, Option<u64>)>,
    pub writes: Vec<Write>,
    pub events: Vec<(PublishHead, Box<RawValue>)>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Write {
    Put(String, Box<RawValue>),
    Delete(String),
    DeletePrefix(String),
    /// A key, and a text by whose words it can be found until it is deleted.
    AddWords(String, String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PublishHead {
    pub event: EventHead,
    /// A client id, for an event that only that connection gets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
}
