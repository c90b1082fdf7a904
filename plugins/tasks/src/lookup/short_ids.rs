//! Finding a task by the start or the end of its id.

use futures_util::TryStreamExt;
use hotplate_sdk::Scan;
use hotplate_sdk::prelude::*;

use crate::lookup::access;
use crate::store::record::{self, Record};

/// Fewer would too easily match a task that was not meant.
const SHORTEST: usize = 4;
const WHOLE: usize = uuid::fmt::Hyphenated::LENGTH;
const MOST_NAMED: usize = 5;

/// `given` itself, unless it is part of just one id among the tasks that the caller may see.
pub async fn completed(context: &Context, given: String) -> Result<String> {
    // An imported task's id may have any length.
    if !(SHORTEST..WHOLE).contains(&given.len()) || !matches!(Record::read(context, &given).await?, Ok(None))
    {
        return Ok(given);
    }
    let part = given.to_lowercase();
    let mut matches = Vec::new();
    let mut ids = context.store().entries::<String>(Scan::prefix(record::index_prefix(None)).reverse());
    while matches.len() < MOST_NAMED
        && let Some(id) = ids.try_next().await?.map(|entry| entry.value)
    {
        if (id.starts_with(&part) || id.ends_with(&part))
            && (context.caller().directories().is_none() || access::load_task(context, &id).await.is_ok())
        {
            matches.push(id);
        }
    }
    if matches.len() > 1 {
        let problem = format!(
            "`{given}` is part of several tasks' ids, such as {}; give more of it",
            matches.join(", ")
        );
        return Err(Error::invalid("taskId", problem));
    }
    Ok(matches.pop().unwrap_or(given))
}
