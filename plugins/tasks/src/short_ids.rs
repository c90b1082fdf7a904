//! Finding a task by the start or the end of its id.

use hotplate_sdk::Scan;
use hotplate_sdk::prelude::*;

use crate::access;
use crate::record::{self, Record};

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
    let (part, mut matches, mut after) = (given.to_lowercase(), Vec::new(), None);
    loop {
        let scan = Scan::prefix(record::index_prefix(None)).reverse().after(after.take());
        let page = context.store().scan::<String>(scan).await?;
        after = page.entries.last().filter(|_| page.more).map(|last| last.key.clone());
        for id in page.entries.into_iter().map(|entry| entry.value) {
            if matches.len() < MOST_NAMED
                && (id.starts_with(&part) || id.ends_with(&part))
                && (context.caller().directories().is_none() || access::load_task(context, &id).await.is_ok())
            {
                matches.push(id);
            }
        }
        if after.is_none() || matches.len() == MOST_NAMED {
            break;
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
