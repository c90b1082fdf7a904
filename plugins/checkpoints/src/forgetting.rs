//! Freeing the checkpoints of tasks that have been deleted.

use std::collections::BTreeMap;
use std::time::Duration;

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Entry};

use crate::history::History;
use crate::packing::{Packer, until_stop};
use crate::vault::{self, Vault};
use crate::writing;

pub const JOB: &str = "sweep";
/// With a task's id, the key of the directory whose vault may still hold that task's checkpoints.
const FORGOTTEN: &str = "\0forgotten/";
/// Tasks are often deleted in a run.
const BETWEEN_DELETIONS: Duration = Duration::from_millis(200);

pub async fn forget(context: Context, task: String) -> Result<()> {
    let Some(History { directory, .. }) = History::load(&context, &task).await? else { return Ok(()) };
    // Only the history says whether an interrupted undo was done.
    let vault = writing::open_settled(&context, &directory).await?;
    let mut batch = Batch::new();
    batch.delete(&task).put(&format!("{FORGOTTEN}{task}"), &directory)?;
    context.store().commit(batch).await?;
    drop(vault);
    // At once, unless a backup or packing is under way.
    let free = async {
        vault::between_backups(&context).await?;
        Packer::of(&context, &directory).await
    };
    if let Ok(Ok(Some(_packer))) = tokio::time::timeout(BETWEEN_DELETIONS, free).await {
        Vault::open(&context, &directory).await?.release(&task).await?;
    }
    context.job(JOB, "all").send(&()).await
}

/// Once for however many tasks have been deleted meanwhile, and for those whose sweep was cut short.
pub async fn sweep(context: Context, mut mailbox: Mailbox<()>) -> Result<()> {
    mailbox.recv().await;
    while let Ok(Some(_)) = tokio::time::timeout(BETWEEN_DELETIONS, mailbox.recv()).await {}
    let mut tasks = BTreeMap::<String, Vec<String>>::new();
    for Entry { key, value, .. } in context.store().all::<String>(FORGOTTEN).await? {
        tasks.entry(value).or_default().extend(key.strip_prefix(FORGOTTEN).map(str::to_owned));
    }
    for (directory, tasks) in tasks {
        match sweep_one(&context, &directory, &tasks).await {
            Ok(true) => {}
            Ok(false) => break,
            Err(error) => {
                warn!(directory, "the checkpoints of its deleted tasks are freed another time: {error}");
                continue;
            }
        }
        let mut batch = Batch::new();
        for task in tasks {
            batch.delete(&format!("{FORGOTTEN}{task}"));
        }
        context.store().commit(batch).await?;
    }
    Ok(())
}

/// Returns false if the host has stopped first.
async fn sweep_one(context: &Context, directory: &str, tasks: &[String]) -> Result<bool> {
    let free = async {
        // A backup that is under way may list these tasks. No later one does.
        vault::between_backups(context).await?;
        Packer::of(context, directory).await
    };
    let packer = match until_stop(context, free).await.transpose()? {
        Some(Some(packer)) => packer,
        waited => return Ok(waited.is_some()),
    };
    let sweep = async {
        for task in tasks {
            // An import may have brought its id back.
            if History::load(context, task).await?.is_none()
                && !Vault::open(context, directory).await?.release(task).await?
            {
                return Ok(());
            }
        }
        if packer.is_large() {
            // The search for differences is the slow part, and checkpoints need not wait for it.
            packer.repack(context, &[]).await?;
        }
        let vault = Vault::open(context, directory).await?;
        packer.remove_leftovers(&vault);
        packer.git.bytes(&["gc", "--quiet", "--prune=now"]).await.map(drop)
    };
    packer.run(context, sweep).await
}
