//! Stored state, and its migration.

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Batch, Scan};

/// Counts a visit to a page.
#[derive(Deserialize, JsonSchema)]
struct Visit {
    page: String,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
struct Page {
    visits: u64,
    last_visitor: Option<String>,
}

async fn visit(context: Context, Visit { page }: Visit) -> Result<Page> {
    let (store, key) = (context.store(), format!("page/{page}"));
    loop {
        let (before, revision) =
            store.entry::<Page>(&key).await?.map(|entry| (entry.value, entry.revision)).unzip();
        let last_visitor = context.caller().client().map(String::from);
        let page = Page { visits: before.unwrap_or_default().visits + 1, last_visitor };
        let mut batch = Batch::new();
        batch.expect(&key, revision).put(&key, &page)?;
        match store.commit(batch).await {
            // Another call got there first.
            Err(error) if error.code() == ErrorCode::Conflict => continue,
            outcome => return outcome.map(|()| page),
        }
    }
}

/// The first version kept a bare number under `count/<page>`.
async fn migrate(context: Context) -> Result<()> {
    let store = context.store();
    while let Some(old) = store.scan::<u64>(Scan::prefix("count/").limit(1)).await?.entries.pop() {
        let key = old.key.replacen("count/", "page/", 1);
        let (page, revision) =
            store.entry::<Page>(&key).await?.map(|entry| (entry.value, entry.revision)).unzip();
        let mut page = page.unwrap_or_default();
        page.visits += old.value;
        let mut batch = Batch::new();
        batch
            .expect(&old.key, Some(old.revision))
            .delete(&old.key)
            .expect(&key, revision)
            .put(&key, &page)?;
        match store.commit(batch).await {
            Err(error) if error.code() != ErrorCode::Conflict => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

hotplate_sdk::export!(|plugin| plugin.on_start(migrate).command("Visit", visit));

#[test]
fn counts_from_the_first_version_are_carried_over() -> Result<()> {
    let mut host = hotplate_testing::Host::start([])?;
    host.load_with("visits", |plugin| {
        plugin.command("Seed", async |context: Context, (): ()| context.store().put("count/home", &41).await)
    })?;
    host.call("Seed", ())?;
    host.load(PLUGIN)?;
    assert_eq!(host.call("Visit", json!({ "page": "home" }))?["visits"], 42);
    host.restart()?;
    assert_eq!(host.call("Visit", json!({ "page": "home" }))?["visits"], 43);
    Ok(())
}
