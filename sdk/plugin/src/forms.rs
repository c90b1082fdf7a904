//! Stored values that have changed form. Each is kept in all its forms, so any build of the plugin can read it.

use hotplate_protocol::json::to_raw;
use hotplate_protocol::link::Forms;
use hotplate_protocol::{check_exact, decode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::error::{Error, Result};

type Convert = Box<dyn Fn(&str, &RawValue) -> Result<Box<RawValue>> + Send + Sync>;

struct Change {
    prefix: String,
    up: Convert,
    down: Convert,
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct Changes(Vec<Change>);

fn parse<T: DeserializeOwned>(key: &str, value: &RawValue) -> Result<T> {
    let json = value.get().as_bytes();
    let problem = match serde_json::from_slice(json).map(|read| check_exact::<T>(json).map(|()| read)) {
        Ok(Ok(read)) => return Ok(read),
        Ok(Err(inexact)) => inexact.message,
        // This names the field, and leaves out the value, which may be a secret.
        Err(failure) => decode::<T>(json).err().map_or_else(|| failure.to_string(), |error| error.message),
    };
    Err(Error::failed(format_args!("the stored value `{key}` cannot be read: {problem}")))
}

fn converter<From: DeserializeOwned, To: Serialize>(
    convert: impl Fn(From) -> To + Send + Sync + 'static,
) -> Convert {
    Box::new(move |key, value| Ok(to_raw(&convert(parse(key, value)?))?))
}

impl Changes {
    pub fn add<Old, New>(
        &mut self,
        prefix: &str,
        up: impl Fn(Old) -> New + Send + Sync + 'static,
        down: impl Fn(New) -> Old + Send + Sync + 'static,
    ) where
        Old: Serialize + DeserializeOwned,
        New: Serialize + DeserializeOwned,
    {
        self.0.push(Change { prefix: prefix.to_owned(), up: converter(up), down: converter(down) });
    }

    fn of<'a>(&'a self, key: &'a str) -> impl DoubleEndedIterator<Item = &'a Change> {
        self.0.iter().filter(move |change| key.starts_with(&change.prefix))
    }

    /// What is stored at `key`, in this build's form. It may have been written by an earlier build, or by a later.
    pub fn read<T: DeserializeOwned>(&self, key: &str, stored: Box<RawValue>) -> Result<T> {
        if self.0.is_empty() {
            return parse(key, &stored);
        }
        let mut forms = Forms::of(stored);
        forms.truncate(self.of(key).count() + 1);
        let read_from = |(index, form): (usize, Box<RawValue>)| {
            parse(key, &self.of(key).skip(index).try_fold(form, |value, change| (change.up)(key, &value))?)
        };
        // A build that was rolled back may have had another idea of the next form.
        let mut readings = forms.into_iter().enumerate().rev().map(read_from);
        let nearest = readings.next().unwrap_or_else(|| parse(key, RawValue::NULL));
        nearest.or_else(|error| readings.find(Result::is_ok).unwrap_or(Err(error)))
    }

    /// What to store at `key`, for a value in this build's form.
    pub fn write(&self, key: &str, mut value: Box<RawValue>) -> Result<Box<RawValue>> {
        let mut forms = Vec::new();
        for change in self.of(key).rev() {
            let earlier = (change.down)(key, &value)?;
            forms.insert(0, std::mem::replace(&mut value, earlier));
        }
        if forms.is_empty() {
            return Ok(value);
        }
        forms.insert(0, value);
        Ok(to_raw(&Forms { forms })?)
    }
}
