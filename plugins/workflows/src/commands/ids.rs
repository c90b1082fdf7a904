//! Finding a run by the start or the end of its id.

use futures_util::TryStreamExt;
use hotplate_sdk::Scan;
use hotplate_sdk::prelude::*;

use crate::store::{self, RUNS};

/// Fewer would too easily match a run that was not meant.
const SHORTEST: usize = 4;
const WHOLE: usize = uuid::fmt::Hyphenated::LENGTH;

pub async fn resolve(context: &Context, given: &str) -> Result<String> {
    let part = given.trim().to_lowercase();
    if !(SHORTEST..WHOLE).contains(&part.len()) {
        return Ok(part);
    }
    let (mut found, mut runs) = (None, context.store().entries::<Value>(Scan::prefix(RUNS)));
    while let Some(entry) = runs.try_next().await? {
        let id = &entry.key[RUNS.len()..];
        if (id.starts_with(&part) || id.ends_with(&part))
            && store::read(id, entry.value)
                .is_ok_and(|record| context.caller().may_enter(record.starter.directory()))
            && let Some(other) = found.replace(id.to_owned())
        {
            return Err(Error::invalid(
                "runId",
                format_args!("`{part}` is part of both {other} and {id}; give more of it"),
            ));
        }
    }
    found.ok_or_else(|| store::not_found(given))
}
