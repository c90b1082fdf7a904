use hotplate_sdk::prelude::*;
use hotplate_testing::Host;

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    step: u64,
}

async fn count(context: Context, (): ()) -> Result<Value> {
    let step = context.state::<Settings>()?.step.max(1);
    let mut totals = Vec::new();
    for space in [context.store(), context.memory()] {
        let total = space.get::<u64>("total").await?.unwrap_or(0) + step;
        space.put("total", &total).await?;
        totals.push(total);
    }
    Ok(totals.into())
}

async fn wait(context: Context, (): ()) -> Result<&'static str> {
    context.progress(&"waiting").await?;
    context.retiring().await;
    Ok("retired")
}

fn setup(plugin: Plugin) -> Result<Plugin> {
    let settings: Settings = plugin.config()?;
    Ok(plugin
        .state(settings)
        .command("Count", count)
        .command("Wait", wait)
        .command(Command::new("Inner").internal(), wait)
        .command("Panic", async |_, (): ()| -> Result<()> { panic!("on purpose") })
        .command("Idle", async |context: Context, (): ()| context.job("idle", "one").request::<()>(&()).await)
        .job("idle", async |_, mut mailbox: Mailbox<()>| {
            while let Some(mail) = mailbox.recv().await {
                mail.answer.send(Ok(()));
            }
            Ok(())
        })
        .event::<String>("lost")
        .on_job_lost(async |context, job| context.publish("lost", &job.key).await))
}

hotplate_sdk::export!(setup);

#[test]
fn memory_survives_a_reload_and_only_the_store_a_restart() -> Result<()> {
    let mut host = Host::start([PLUGIN])?;
    assert_eq!(host.call("Count", ())?, json!([1, 1]));
    host.reload(PLUGIN.name)?;
    assert_eq!(host.call("Count", ())?, json!([2, 2]));
    host.restart()?;
    assert_eq!(host.call("Count", ())?, json!([3, 1]));
    Ok(())
}

#[test]
fn a_call_finishes_in_the_old_generation_or_is_cancelled() -> Result<()> {
    let host = Host::start([PLUGIN])?;
    let (kept, cancelled) = (host.begin("Wait", ()), host.begin("Wait", ()));
    assert_eq!(kept.progress(), Some(json!("waiting")));
    assert_eq!(cancelled.cancel().unwrap_err().code(), ErrorCode::Cancelled);
    host.reload(PLUGIN.name)?;
    assert_eq!(kept.progress(), None);
    assert_eq!(kept.finish()?, "retired");
    assert_eq!(host.events().iter().map(|event| &*event.name).collect::<Vec<_>>(), ["pluginLoaded"]);
    Ok(())
}

#[test]
fn a_crash_fails_calls_and_loses_jobs() -> Result<()> {
    let host = Host::start([PLUGIN])?;
    host.call("Idle", ())?;
    let call = host.begin("Wait", ());
    call.progress();
    host.crash(PLUGIN.name)?;
    assert_eq!(call.finish().unwrap_err().code(), ErrorCode::PluginCrashed);
    assert_eq!(host.event("lost").payload, "one");
    assert!(host.crash("absent").is_err());
    Ok(())
}

#[test]
fn settings_are_checked_and_can_be_edited() -> Result<()> {
    let refusal = Host::configured("plugins.host.stepp = 2", [PLUGIN]).err().unwrap().to_string();
    assert!(refusal.contains("plugins.host.stepp") && refusal.contains("did you mean `step`"), "{refusal}");
    let mut host = Host::configured("plugins.host.step = 2", [PLUGIN])?;
    assert_eq!(host.call("Count", ())?[0], 2);
    assert!(host.configure("plugins.host.step = 'many'").is_err());
    assert_eq!(host.call("Count", ())?[0], 4);
    host.configure("plugins.host.step = 10")?;
    assert_eq!(host.call("Count", ())?[0], 14);
    Ok(())
}

#[test]
fn a_stand_in_can_be_replaced_but_cannot_take_a_loaded_plugins_command() -> Result<()> {
    let host = Host::start([PLUGIN])?;
    assert_eq!(host.call("Other", ()).unwrap_err().code(), ErrorCode::UnknownCommand);
    for answer in 1..3 {
        host.stand_in("Other", move |_, (): ()| async move { Ok(answer) })?;
        assert_eq!(host.call("Other", ())?, answer);
    }
    assert_eq!(host.stand_in("Count", async |_, (): ()| Ok(())).unwrap_err().code(), ErrorCode::Conflict);
    Ok(())
}

#[tokio::test]
async fn internal_commands_and_panics_are_reached_even_from_an_async_test() -> Result<()> {
    let host = Host::start([PLUGIN])?;
    assert_eq!(host.call("Inner", ()).unwrap_err().code(), ErrorCode::Forbidden);
    assert_eq!(host.begin_as_plugin("Inner", ()).progress(), Some(json!("waiting")));
    let panic = host.call("Panic", ()).unwrap_err().to_string();
    assert!(panic.contains("tests/host.rs:") && panic.contains("on purpose"), "{panic}");
    Ok(())
}
