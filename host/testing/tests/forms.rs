//! Stored values that change form, between builds that are loaded in any order.

use hotplate_sdk::prelude::*;
use hotplate_testing::Host;
use serde::de::DeserializeOwned;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Second {
    count: u64,
    note: String,
}

fn keeping<T>(plugin: Plugin) -> Plugin
where
    T: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static,
{
    async fn all<T: DeserializeOwned>(context: Context, prefix: String) -> Result<Vec<T>> {
        Ok(context.store().all(&prefix).await?.into_iter().map(|entry| entry.value).collect())
    }
    plugin
        .command("Put", async |context: Context, (key, value): (String, T)| {
            context.store().put(&key, &value).await
        })
        .command("Get", async |context: Context, key: String| context.store().get::<T>(&key).await)
        .command("All", all::<T>)
}

fn second_form(plugin: Plugin) -> Plugin {
    plugin.new_form("run/", |count| Second { count, note: "none".into() }, |second| second.count)
}

fn third_form(plugin: Plugin) -> Plugin {
    second_form(plugin).new_form(
        "run/",
        |Second { count, note }| (note, count, false),
        |(note, count, _)| Second { count, note },
    )
}

#[test]
fn every_build_reads_what_any_other_wrote() -> Result<()> {
    let host = Host::start([])?;
    let load = |build| match build {
        1 => host.load_with("ci", keeping::<u64>),
        2 => host.load_with("ci", |plugin| keeping::<Second>(second_form(plugin))),
        _ => host.load_with("ci", |plugin| keeping::<(String, u64, bool)>(third_form(plugin))),
    };
    for (build, value) in [(1, json!(1)), (2, json!({ "count": 2, "note": "b" })), (3, json!(["c", 3, true]))]
    {
        load(build)?;
        host.call("Put", (format!("run/{build}"), value))?;
    }
    let seconds =
        [(1, "none"), (2, "b"), (3, "c")].map(|(count, note)| json!({ "count": count, "note": note }));
    let thirds = json!([["none", 1, false], ["b", 2, false], ["c", 3, true]]);
    for (build, values) in [(1, json!([1, 2, 3])), (3, thirds), (2, json!(seconds))] {
        load(build)?;
        assert_eq!(host.call("All", "run/")?, values);
        assert_eq!(host.call("Get", "run/3")?, values[2]);
    }
    Ok(())
}

#[test]
fn a_value_that_does_not_decode_is_named_by_its_key_and_not_shown() -> Result<()> {
    let host = Host::start([])?;
    host.load_with("ci", keeping::<Value>)?;
    host.call("Put", ("other/7", json!({ "count": "planted-secret", "note": "" })))?;
    host.call("Put", ("run/7", "planted-secret"))?;
    host.load_with("ci", |plugin| keeping::<Second>(second_form(plugin)))?;
    let problem = |command, data| host.call(command, data).unwrap_err().to_string();
    let expected = "the stored value `other/7` cannot be read: count: expected u64, found string";
    assert_eq!([problem("Get", "other/7"), problem("All", "other/")], [expected; 2]);
    assert_eq!(
        problem("Get", "run/7"),
        "the stored value `run/7` cannot be read: expected u64, found string"
    );
    Ok(())
}

#[test]
fn all_goes_past_the_end_of_a_page() -> Result<()> {
    let host = Host::start([])?;
    host.load_with("ci", |plugin| {
        keeping::<u64>(plugin).on_start(async |context: Context| {
            let mut batch = hotplate_sdk::Batch::new();
            (0..2500).try_for_each(|number| batch.put(&format!("run/{number:04}"), &number).map(drop))?;
            context.store().commit(batch).await
        })
    })?;
    assert_eq!(host.call("All", "run/")?, json!(Vec::from_iter(0..2500)));
    Ok(())
}

#[test]
fn a_form_of_a_build_that_was_given_up_is_passed_over() -> Result<()> {
    let host = Host::start([])?;
    host.load_with("ci", |plugin| keeping::<Second>(second_form(plugin)))?;
    host.call("Put", ("run/1", json!({ "count": 1, "note": "a" })))?;
    host.load_with("ci", |plugin| {
        keeping::<(u64, bool)>(plugin.new_form("run/", |count: u64| (count, true), |(count, _)| count))
    })?;
    assert_eq!(host.call("Get", "run/1")?, json!([1, true]));
    Ok(())
}
