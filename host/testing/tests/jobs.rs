//! Streaming jobs: following, failing, cancelling, and who may.

use hotplate_sdk::prelude::*;
use hotplate_sdk::{JobKind, Reporter};
use hotplate_testing::{Call, Host, Token};

/// Reports "begun", and then does as its input says.
async fn work(context: Context, how: String, job: Reporter<String>) -> Result<String> {
    let mut gates = context.subscribe(&["gate"]).await?;
    job.report("begun".into()).await?;
    match &*how {
        "fail" => return Err(Error::new(ErrorCode::NotFound, "no such branch")),
        "panic" => panic!("out of bounds"),
        "ignore the cancel" => std::future::pending().await,
        "heed the cancel" => return Err(context.cancelled().await),
        "call" => context.call("Forever", &()).await?,
        "flood" => {
            for _ in 0..300 {
                job.report("x".repeat(10_000)).await?;
            }
        }
        "wait" => drop(gates.next().await?),
        _ => {}
    }
    job.report("ended".into()).await?;
    Ok(how)
}

async fn run(context: Context, (key, how): (String, String)) -> Result<String> {
    context.job("work", &key).run(&how).await
}

fn setup(plugin: Plugin) -> Plugin {
    let command = |name| Command::new(name).no_timeout();
    plugin
        .streaming_job("work", work)
        .streaming_job(JobKind::new("secret").grant("auditor"), work)
        .job("plain", async |_, mut mailbox: Mailbox<()>| {
            while mailbox.recv().await.is_some() {}
            Ok(())
        })
        .command(command("Run"), run)
        .command(command("RunGranted").grant("ci"), run)
        .command("Start", async |context: Context, (kind, input): (String, Value)| {
            context.job(&kind, "key").send(&input).await
        })
        .command("Cancel", async |context: Context, kind: String| context.job(&kind, "key").cancel().await)
        .command(command("Follow"), async |context: Context, (): ()| {
            context.job("work", "key").follow::<String>().await
        })
        .command(command("Forever"), async |_, (): ()| std::future::pending::<Result<()>>().await)
        .command("Failure", async |context: Context, key: String| context.store().get::<Value>(&key).await)
        .on_job_failed(async |context, job| {
            context.store().put(&job.key, &json!([job.error.code(), job.error.to_string()])).await?;
            context.publish("failed", &job.key).await
        })
        .event::<String>("failed")
}

fn start() -> Result<Host> {
    let host = Host::start([])?;
    host.load_with("ci", setup).map(|()| host)
}

fn address(kind: &str, key: &str) -> Value {
    json!({ "kind": kind, "key": key })
}

fn begun(call: Call) -> Call {
    assert_eq!(call.progress(), Some(json!("begun")));
    call
}

#[test]
fn a_late_follower_gets_earlier_progress_and_the_outcome_across_a_reload_and_the_starters_leaving()
-> Result<()> {
    let host = start()?;
    let starter = begun(host.begin("Run", ("key", "wait")));
    assert_eq!(host.call("Run", ("key", "wait")).unwrap_err().code(), ErrorCode::Conflict);
    assert_eq!(starter.cancel().unwrap_err().code(), ErrorCode::Cancelled);
    host.reload("ci")?;
    let followers =
        [host.begin("FollowPluginJob", address("work", "key")), host.begin("Follow", ())].map(begun);
    let listed = &host.call("ListPluginJobs", ())?[0];
    assert_eq!(
        json!([listed["state"], listed["generation"], listed["progress"]["type"]]),
        json!(["running", 1, "string"])
    );
    host.publish("gate", None, ())?;
    for follower in followers {
        assert_eq!(follower.progress(), Some(json!("ended")));
        assert_eq!(follower.finish()?, "wait");
    }
    assert_eq!(host.call("FollowPluginJob", address("work", "key")).unwrap_err().code(), ErrorCode::NotFound);
    Ok(())
}

#[test]
fn no_progress_is_lost_when_it_fills_the_links_windows() -> Result<()> {
    let host = start()?;
    let call = host.begin("Run", ("key", "flood"));
    assert_eq!(std::iter::from_fn(|| call.progress()).count(), 302);
    Ok(())
}

#[test]
fn a_failure_is_stored_by_the_plugin_before_followers_hear_of_it() -> Result<()> {
    let host = start()?;
    for (how, code, words) in [("fail", "not_found", "no such branch"), ("panic", "failed", "out of bounds")]
    {
        let error = host.call("Run", (how, how)).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
        assert_eq!(host.call("Failure", how)?, json!([code, error.to_string()]));
    }
    host.call("Start", ("work", 7))?;
    while host.event("failed").payload != "key" {}
    assert_eq!(
        host.call("Failure", "key")?[1],
        "the job cannot read its input: expected a string, found integer"
    );
    Ok(())
}

#[test]
fn a_crash_reaches_followers_and_the_next_generation() -> Result<()> {
    let host = start()?;
    host.call("Start", ("work", "wait"))?;
    let follower = begun(host.begin("FollowPluginJob", address("work", "key")));
    host.crash("ci")?;
    assert_eq!(follower.finish().unwrap_err().code(), ErrorCode::PluginCrashed);
    host.event("failed");
    assert_eq!(host.call("Failure", "key")?[0], "plugin_crashed");
    Ok(())
}

#[test]
fn a_cancel_ends_a_job_however_it_waits_and_leaves_the_others() -> Result<()> {
    let host = Host::configured("limits.job_grace = '1s'", [])?;
    host.load_with("ci", setup)?;
    let other = begun(host.begin("Run", ("other", "wait")));
    let heeded = "the job was cancelled";
    let endings = [
        ("call", heeded),
        ("heed the cancel", heeded),
        ("ignore the cancel", "the job was ended, because it ignored a cancel"),
    ];
    for (how, ending) in endings {
        let call = begun(host.begin("Run", (how, how)));
        host.call("CancelPluginJob", address("work", how))?;
        assert_eq!(host.call("Failure", how)?, json!(["cancelled", ending]));
        assert_eq!(call.finish().unwrap_err().code(), ErrorCode::Cancelled);
    }
    host.publish("gate", None, ())?;
    assert_eq!(other.finish()?, "wait");
    Ok(())
}

#[test]
fn a_job_that_is_dropped_is_lost_to_a_plugin_that_knows_only_of_lost_jobs() -> Result<()> {
    let host = Host::configured("limits.job_grace = '1s'", [])?;
    host.load_with("old", |plugin| {
        plugin
            .job("loop", async |_, _: Mailbox<()>| std::future::pending().await)
            .on_start(async |context: Context| context.job("loop", "key").start(&()).await)
            .on_job_lost(async |context, lost| context.publish("lost", &lost.reason).await)
            .event::<String>("lost")
            .command("Started", async |_, (): ()| Ok(()))
    })?;
    host.call("Started", ())?;
    host.call("CancelPluginJob", address("loop", "key"))?;
    assert_eq!(host.event("lost").payload, "the job was ended, because it ignored a cancel");
    Ok(())
}

#[test]
fn a_handler_of_failures_that_hangs_costs_no_other_job() -> Result<()> {
    let host = Host::configured("limits.job_grace = '2s'", [])?;
    host.load_with("ci", |plugin| setup(plugin).on_job_failed(async |_, _| std::future::pending().await))?;
    let other = begun(host.begin("Run", ("other", "wait")));
    let cancelled = begun(host.begin("Run", ("cancelled", "heed the cancel")));
    host.call("CancelPluginJob", address("work", "cancelled"))?;
    assert_eq!(cancelled.finish().unwrap_err().code(), ErrorCode::Cancelled);
    host.publish("gate", None, ())?;
    assert_eq!(other.finish()?, "wait");
    Ok(())
}

#[test]
fn messages_to_a_streaming_job_take_turns() -> Result<()> {
    let host = start()?;
    host.call("Start", ("work", "wait"))?;
    let first = begun(host.begin("FollowPluginJob", address("work", "key")));
    host.call("Start", ("work", "fail"))?;
    host.publish("gate", None, ())?;
    assert_eq!(first.finish()?, "wait");
    assert_eq!(host.event("failed").payload, "key");
    Ok(())
}

#[test]
fn a_job_is_open_to_those_who_could_have_started_it() -> Result<()> {
    let host = start()?;
    let shop = host.in_directory("shop")?;
    let _calls =
        [shop.begin("Run", ("open", "wait")), shop.begin("RunGranted", ("granted", "wait"))].map(begun);
    shop.call("Start", ("secret", "wait"))?;
    shop.call("Start", ("plain", ()))?;
    let seen = |token: Token| -> Result<Vec<String>> {
        let jobs = host.with_token(token)?.call("ListPluginJobs", ())?;
        Ok(jobs
            .as_array()
            .unwrap()
            .iter()
            .map(|job| format!("{} {}", job["kind"], job["key"]).replace('"', ""))
            .collect())
    };
    assert_eq!(seen(Token::new())?, ["work open"]);
    assert_eq!(seen(Token::new().grant("ci").directory("shop"))?, ["work granted", "work open"]);
    assert_eq!(seen(Token::new().grant("auditor"))?, ["secret key", "work open"]);
    assert_eq!(seen(Token::new().grant("admin"))?.len(), 4);
    assert!(seen(Token::new().grant("admin").directory("blog"))?.is_empty());

    let (anyone, stranger) =
        (host.with_token(Token::new())?, host.with_token(Token::new().directory("blog"))?);
    for command in ["FollowPluginJob", "CancelPluginJob"] {
        for (kind, key) in [("work", "granted"), ("secret", "key"), ("plain", "key")] {
            assert_eq!(anyone.call(command, address(kind, key)).unwrap_err().code(), ErrorCode::Forbidden);
        }
        assert_eq!(stranger.call(command, address("work", "open")).unwrap_err().code(), ErrorCode::NotFound);
    }
    // For a plain job the plugin's own command decides on grants, and the host still keeps to the caller's directories.
    assert_eq!(anyone.call("Cancel", "secret").unwrap_err().code(), ErrorCode::Forbidden);
    assert_eq!(stranger.call("Cancel", "plain").unwrap_err().code(), ErrorCode::NotFound);
    anyone.call("Cancel", "plain")?;
    Ok(())
}

#[test]
fn two_plugins_with_the_same_job_are_told_apart() -> Result<()> {
    let host = start()?;
    host.call("Start", ("work", "wait"))?;
    host.load_with("other", |plugin| {
        plugin.streaming_job("work", work).command("Also", async |context: Context, (): ()| {
            context.job("work", "key").start(&"heed the cancel").await
        })
    })?;
    host.call("Also", ())?;
    let problem = host.call("CancelPluginJob", address("work", "key")).unwrap_err();
    assert_eq!(problem.to_string(), "both `ci` and `other` are running work key; name the plugin");
    host.call("CancelPluginJob", json!({ "kind": "work", "key": "key", "plugin": "other" }))?;
    assert_eq!(host.call("ListPluginJobs", ())?[0]["plugin"], "ci");
    Ok(())
}

#[test]
fn a_plugin_cannot_have_a_command_of_the_hosts() -> Result<()> {
    let refusal = Host::start([])?.stand_in("ListPluginJobs", async |_, (): ()| Ok("mine")).unwrap_err();
    assert!(refusal.to_string().contains("`ListPluginJobs` belongs to the host"), "{refusal}");
    Ok(())
}
