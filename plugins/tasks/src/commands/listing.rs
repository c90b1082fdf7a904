//! `ListTasks`: the narrowest index gives candidates, and their records have the last word.

use std::collections::BTreeMap;
use std::path::Path;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use hotplate_sdk::Scan;
use hotplate_sdk::prelude::*;
use hotplate_standard::task::{DamagedTask, ListTasks, Task, TaskPage, TaskStatus};

use crate::commands::reading::standing;
use crate::store::indexing;
use crate::store::record::{self, Record};

/// How many candidates are read at a time, where some may not be wanted.
const WIDE_PAGE: usize = 500;

/// Newest first: each task's id, and its position in the order, which serves as a cursor.
type Listing = Vec<(String, String)>;

pub async fn list(context: Context, mut query: ListTasks) -> Result<TaskPage> {
    query.query.take_if(|words| words.trim().is_empty());
    if query.by_update && query.query.is_some() {
        return Err(Error::invalid("byUpdate", "a search by `query` is always newest first"));
    }
    query.directory_name = query.directory_name.map(|name| name.trim().to_lowercase());
    if let Some(path) = &mut query.directory {
        match context.enter(path).await {
            Ok(entered) => entered.caller().directory_str().clone_into(path),
            Err(error) if error.code() == ErrorCode::Forbidden => return Err(error),
            // A directory that has since been deleted still has its tasks.
            Err(_) => {}
        }
    }
    if query.query.is_some() || wants_only_unfinished(&query) {
        indexing::finish(&context).await?;
    }
    let limit = query.limit.unwrap_or(50).clamp(1, 500);
    let (mut page, mut count) = (TaskPage { tasks: Vec::new(), damaged: Vec::new(), next: None }, limit);
    loop {
        let (listing, next) = candidates(&context, &query, count).await?;
        let found = join_all(listing.iter().map(|(id, _)| standing(&context, id))).await;
        for (at, ((id, position), task)) in listing.iter().zip(found).enumerate() {
            match task {
                Ok(task) => page.tasks.extend(
                    task.filter(|task| is_wanted(&context, &query, task))
                        .map(|task| Task { plan: Vec::new(), ..task }),
                ),
                Err(error) if Record::read(&context, id).await?.is_ok() => return Err(error),
                // Its directory is not known, so it may be no business of this caller's.
                Err(_) if context.caller().directories().is_some() => {}
                Err(error) => {
                    page.damaged.push(DamagedTask { task_id: id.clone(), problem: error.to_string() })
                }
            }
            if page.tasks.len() + page.damaged.len() == limit {
                page.next = (at + 1 < listing.len() || next.is_some()).then(|| position.clone());
                return Ok(page);
            }
        }
        if next.is_none() {
            return Ok(page);
        }
        (query.cursor, count) = (next, WIDE_PAGE);
    }
}

fn wants_only_unfinished(query: &ListTasks) -> bool {
    !query.by_update && !query.status.is_empty() && !query.status.contains(&TaskStatus::Completed)
}

/// `part` is in lower case.
fn is_named(directory: &str, part: &str) -> bool {
    let repository = directory.split_once("/.hotplate-worktrees/").map(|(repository, _)| repository);
    let mut names = repository.into_iter().chain([directory]).filter_map(|path| path.rsplit('/').next());
    names.any(|name| name.to_lowercase().contains(part))
}

fn is_wanted(context: &Context, query: &ListTasks, task: &Task) -> bool {
    let own = Path::new(&task.directory);
    context.caller().may_enter(own)
        && query.directory_name.as_ref().is_none_or(|part| is_named(&task.directory, part))
        && !(query.by_update && task.status.is_active())
        && (query.status.is_empty() || query.status.contains(&task.status))
        && query
            .directory
            .as_ref()
            .is_none_or(|asked| own == asked || (query.below && own.starts_with(asked)))
}

/// Also returns the position after which there are more.
async fn candidates(context: &Context, query: &ListTasks, count: usize) -> Result<(Listing, Option<String>)> {
    let (cursor, by_status) =
        (query.cursor.as_deref(), query.query.is_none() && wants_only_unfinished(query));
    let prefix = match (&query.directory, context.caller().directories()) {
        _ if query.query.is_some() => record::index_prefix(None),
        _ if query.by_update => record::BY_UPDATE.to_owned(),
        _ if by_status => record::UNFINISHED.to_owned(),
        (None, Some(roots)) => return list_across(context, prefixes_below(roots), query, count).await,
        (None, None) if query.directory_name.is_some() => {
            return list_across(context, vec![record::BY_DIRECTORY.to_owned()], query, count).await;
        }
        (Some(directory), _) if query.below => {
            return list_across(context, prefixes_below(std::slice::from_ref(directory)), query, count).await;
        }
        (directory, _) => record::index_prefix(directory.as_deref()),
    };
    let scan =
        Scan::prefix(&prefix).reverse().after(cursor.map(|cursor| format!("{prefix}{cursor}"))).limit(count);
    let page = context.store().scan::<Value>(query.query.iter().fold(scan, Scan::with_words)).await?;
    let next = page.entries.last().filter(|_| page.more).map(|last| last.key[prefix.len()..].to_owned());
    // One that is stored as running may have been interrupted, or have failed.
    let may_match = |stored: &Value| {
        !by_status || query.status.iter().chain([&TaskStatus::Running]).any(|status| json!(status) == *stored)
    };
    let positions =
        page.entries.iter().filter(|entry| may_match(&entry.value)).map(|entry| &entry.key[prefix.len()..]);
    Ok((
        positions
            .filter_map(|position| Some((position.split_once('/')?.1.to_owned(), position.to_owned())))
            .collect(),
        next,
    ))
}

fn prefixes_below(roots: &[String]) -> Vec<String> {
    roots.iter().flat_map(|root| record::index_prefixes_below(root)).collect()
}

/// No index orders several directories by time, so this reads every index key under `prefixes` and sorts them.
async fn list_across(
    context: &Context,
    prefixes: Vec<String>,
    ListTasks { cursor, directory_name, .. }: &ListTasks,
    limit: usize,
) -> Result<(Listing, Option<String>)> {
    let mut newest = BTreeMap::new();
    for prefix in prefixes {
        let mut entries = context.store().entries::<String>(Scan::prefix(prefix));
        while let Some(entry) = entries.try_next().await? {
            let Some((directory, position)) = entry.key.split_once('\0') else { continue };
            if cursor.as_deref().is_none_or(|cursor| position < cursor)
                && directory_name.as_ref().is_none_or(|part| is_named(directory, part))
            {
                newest.insert(position.to_owned(), entry.value);
            }
            if newest.len() > limit + 1 {
                newest.pop_first();
            }
        }
    }
    let more = newest.len() > limit;
    let listing: Listing =
        newest.into_iter().rev().take(limit).map(|(position, id)| (id, position)).collect();
    let next = listing.last().filter(|_| more).map(|(_, position)| position.clone());
    Ok((listing, next))
}
