//! Lists in a command's data.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(given: D) -> Result<Vec<T>, D::Error> {
    let all = match Value::deserialize(given)? {
        Value::Null => Vec::new(),
        Value::Array(many) => many,
        one => vec![one],
    };
    all.into_iter().map(|one| T::deserialize(one).map_err(Error::custom)).collect()
}
