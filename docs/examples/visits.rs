//! Stored state that has changed form.

use hotplate_sdk::prelude::*;

/// Counts a visit to a page.
#[derive(Deserialize, JsonSchema)]
struct Visit {
    page: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Page {
    visits: u64,
    last_visitor: Option<String>,
}

async fn visit(context: Context, Visit { page }: Visit) -> Result<Page> {
    let count = |before: Option<Page>| Page {
        visits: before.map_or(0, |page| page.visits) + 1,
        last_visitor: context.caller().client().map(String::from),
    };
    context.store().update(&format!("page/{page}"), count).await
}

fn setup(plugin: Plugin) -> Plugin {
    plugin
        // The first version kept a bare number.
        .new_form("page/", |visits| Page { visits, last_visitor: None }, |page| page.visits)
        .command("Visit", visit)
}

hotplate_sdk::export!(setup);

#[test]
fn no_visit_is_lost_by_an_upgrade_or_a_rollback() -> Result<()> {
    async fn visit_as_at_first(context: Context, Visit { page }: Visit) -> Result<u64> {
        context.store().update(&format!("page/{page}"), |visits| visits.unwrap_or(0) + 1).await
    }
    let (host, home) = (hotplate_testing::Host::start([])?, json!({ "page": "home" }));
    for visits in [1, 3] {
        host.load_with("visits", |plugin| plugin.command("Visit", visit_as_at_first))?;
        assert_eq!(host.call("Visit", &home)?, visits);
        host.load(PLUGIN)?;
        assert_eq!(host.call("Visit", &home)?["visits"], visits + 1);
    }
    Ok(())
}
