//! Puts the present SDK through every kind of message, one at a time, and writes down what is said.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use hotplate_sdk::__export::{Port, open};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Attempt, Batch, Cron, Output, Process, Reporter, Ruling, SandboxMode, Scan, Step};

use super::stage::{LONG, Stage, read_message, to_json};
use crate::support::{self, Peer, wait_until};

async fn keys(context: Context, (): ()) -> Result<Value> {
    let mut seen = Vec::new();
    for store in [context.store(), context.memory()] {
        let mut batch = Batch::new();
        batch.expect("a/1", None).put("a/1", &1)?.put("a/2", &2)?.put("a/3", &3)?.put("b/1", &4)?;
        batch.delete("a/3").delete_prefix("b/").emit(Publication::new("noted", &"stored"));
        store.commit(batch).await?;
        let mut clash = Batch::new();
        clash.expect("a/1", None);
        seen.push(json!(store.commit(clash).await.unwrap_err().code()));
        seen.push(json!([store.get::<u8>("a/1").await?, store.get::<u8>("b/1").await?]));
        let page = store.scan::<u8>(Scan::prefix("a/").after(Some("a/9".into())).reverse().limit(1)).await?;
        seen.push(json!([page.entries[0].key, page.more]));
    }
    Ok(seen.into())
}

async fn words(context: Context, (): ()) -> Result<usize> {
    let mut batch = Batch::new();
    batch.put("w/1", &1)?.put("w/2", &2)?.add_words("w/1", "Some words");
    context.store().commit(batch).await?;
    context.own_directory()?;
    context.as_host().call::<String>("Hooked", &"allow").await?;
    Ok(context.store().scan::<u8>(Scan::prefix("w/").with_words("WORD")).await?.entries.len())
}

async fn events(context: Context, (): ()) -> Result<Value> {
    let mut subscription = context.subscribe_about(&["no*"], "a subject").await?;
    context.emit(Publication::new("noted", &"for all").about("a subject")).await?;
    let heard = subscription.next().await?.payload;
    context.emit(Publication::new("noted", &"for the caller").to_caller()).await?;
    warn!("a line for the log");
    Ok(heard)
}

async fn outer(context: Context, (): ()) -> Result<Value> {
    let mut call = context.sandboxed(SandboxMode::ReadOnly)?.enter("..").await?.begin("Inner", &()).await?;
    loop {
        match call.next().await? {
            Step::Question(_, answer) => answer.send(Ok("this")),
            Step::Done(result) => return result.parse(),
            _ => {}
        }
    }
}

async fn inner(context: Context, (): ()) -> Result<Value> {
    context.progress(&"asking").await?;
    Ok(json!([context.ask::<String>(&"which?").await?, context.caller().directory_str()]))
}

async fn children(context: Context, (): ()) -> Result<String> {
    let shell =
        |script| Process::new("/bin/sh").args(["-c", script]).envs([("WORD", "out")]).at_most(1, "group");
    let mut first =
        context.spawn(shell("echo $WORD; read line; echo $line >&2; read line").piped_input()).await;
    while !matches!(first.next().await?, Output::Stdout(_)) {}
    first.input().answer_for_host("a.test:443".to_owned(), false).await?;
    let second =
        shell("exit 3").merged_output().writable(["/nowhere"]).scratch(["/nowhere"]).readable(["/nowhere"]);
    let mut second = context.spawn(second.reachable("a.test".parse()).ask_for_hosts()).await;
    second.next().await?;
    first.input().write(b"err\n").await?;
    first.next().await?;
    drop(first);
    loop {
        if let Output::Exit(exit) = second.next().await? {
            return Ok(exit.to_string());
        }
    }
}

async fn terminal(context: Context, (): ()) -> Result<bool> {
    let script = r#"stty -echo; printf .; read _; [ "$(stty size)" = "3 4" ]"#;
    let mut child = context
        .spawn(Process::new("/bin/sh").args(["-c", script]).envs([("PATH", "/usr/bin:/bin")]).terminal(2, 1))
        .await;
    while !matches!(child.next().await?, Output::Stdout(_)) {}
    child.input().resize(4, 3).await?;
    child.input().write(b"\n").await?;
    Ok(matches!(child.next().await?, Output::Exit(exit) if exit.success()))
}

async fn relay(context: Context, (): ()) -> Result<Value> {
    let refusal = context.for_outsider(&["shell".into()]).call::<Value>("Inner", &()).await.unwrap_err();
    let replayed = context.subscribe_after(&["announced"], 0).await?.next().await?;
    Ok(json!([refusal.code(), replayed.payload]))
}

async fn post(context: Context, message: String) -> Result<Value> {
    let answer: Value = context.job("job", "key").request(&message).await?;
    let refusal = context.job("job", "key").start(&message).await.unwrap_err().code();
    Ok(json!([answer, refusal, context.job("job", "key").owner().await?]))
}

async fn job(_: Context, mut mailbox: Mailbox<String>) -> Result<()> {
    while let Some(mail) = mailbox.recv().await {
        mail.answer.send(Ok(mail.message));
    }
    Ok(())
}

async fn streaming(_: Context, how: String, job: Reporter<String>) -> Result<String> {
    job.report("begun".into()).await?;
    match &*how {
        "fail" => Err(Error::failed("it went wrong")),
        "hang" => std::future::pending().await,
        _ => Ok(how),
    }
}

async fn forms(context: Context, (): ()) -> Result<Option<String>> {
    context.store().put("formed", &"text").await?;
    context.store().get("formed").await
}

async fn hook(context: Context, attempt: Attempt) -> Result<Ruling> {
    Ok(match attempt.data.as_str() {
        Some("locate") => Ruling::Deny(context.directory_of(&attempt).await?.display().to_string()),
        Some("deny") => Ruling::Deny("denied".into()),
        Some("rewrite") => Ruling::Rewrite(Attempt::new("Hooked", json!("rewritten"))),
        _ => Ruling::Allow,
    })
}

fn setup(plugin: Plugin) -> Result<Plugin> {
    plugin.config::<Value>()?;
    Ok(plugin
        .command(Command::new("Keys").ordered(), keys)
        .command(Command::new("Events").timeout(support::PATIENCE), events)
        .command("Outer", outer)
        .command(Command::new("Inner").internal(), inner)
        .command("Children", children)
        .command("Terminal", terminal)
        .command("Relay", relay)
        .command("Post", post)
        .command("Hooked", async |_, text: String| Ok(text))
        .command("Fail", async |_, (): ()| Err::<(), _>(Error::invalid("field", "is wrong")))
        .command("Long", async |context: Context, text: String| context.publish("noted", &text).await)
        .command(Command::new("Wait").no_timeout(), async |context: Context, text: String| {
            context.progress(&text).await?;
            std::future::pending::<Result<()>>().await
        })
        .command("Announce", async |context: Context, (): ()| context.publish("announced", &1).await)
        .command("Run", async |context: Context, how: String| {
            context.job("streaming", "key").run::<String>(&how).await
        })
        .command("Forms", forms)
        .command("Words", words)
        .new_form("formed", |length: usize| "?".repeat(length), |text| text.len())
        .streaming_job("streaming", streaming)
        .every(std::time::Duration::from_secs(3600), async |_| Ok(()))
        .cron(Cron::new("0 0 29 2 *").tz("Europe/Berlin").catch_up().shared(), async |_| Ok(()))
        .on_command_loaded("Never*", async |_| Ok(()))
        .__webhook("hook", async |_, _| Ok(Value::Null))
        .locate("Hooked", async |_, _: String| Ok("/elsewhere".into()))
        .hook(hook)
        .default_event::<String>("noted")
        .event::<u8>("announced")
        .shared_job("job", job)
        .on("announced", async |context, _| context.publish("noted", &"heard").await)
        .on_gap(async |context| context.publish("noted", &"a gap").await)
        .on_job_lost(async |context, lost| context.publish("noted", &lost.key).await))
}

#[derive(Clone, Default)]
struct Transcript(Arc<Mutex<Vec<Value>>>);

impl Transcript {
    fn note(&self, step: Value) {
        self.0.lock().unwrap().push(step);
    }

    fn note_message(&self, link: usize, speaker: &str, message: &[u8]) {
        let message = to_json(message).unwrap();
        if message["kind"] != "Ping" && message["kind"] != "Pong" {
            self.note(json!({ "link": link, speaker: message }));
        }
    }

    fn attach(&self, number: usize, link: UnixStream) -> UnixStream {
        let (noter, writer, reader) = (self.clone(), link.try_clone().unwrap(), link.try_clone().unwrap());
        let sink = Port::new(move |mut bytes| {
            let whole = bytes;
            while let Some((length, _)) = bytes.split_first_chunk() {
                let (message, rest) = bytes.split_at(4 + u32::from_le_bytes(*length) as usize);
                noter.note_message(number, "plugin", message);
                bytes = rest;
            }
            let _ = (&writer).write_all(whole);
        });
        let (noter, plugin) = (self.clone(), open(sink, "1.0.0", setup));
        std::thread::spawn(move || {
            while let Some(message) = read_message(&reader) {
                noter.note_message(number, "host", &message);
                plugin.send(&message);
            }
        });
        link
    }

    fn send(&self, peer: &mut Peer, command: &str, data: Value) {
        self.note(json!({ "send": command, "data": data }));
        peer.send(command, data);
    }

    fn receive(&self, peer: &mut Peer, frames: usize) {
        (0..frames).for_each(|_| self.note(json!({ "receive": peer.next_frame().unwrap() })));
    }
}

pub fn record() -> String {
    let (mut stage, transcript) = (Stage::new(), Transcript::default());
    let first = transcript.attach(0, stage.next_link());
    let mut peer = Peer::connect(&stage.sandbox.socket());
    let long = "x".repeat(LONG);
    let calls = [
        ("Keys", json!(null), 3),
        ("Events", json!(null), 3),
        ("Outer", json!(null), 1),
        ("Children", json!(null), 1),
        ("Hooked", json!("allow"), 1),
        ("Hooked", json!("deny"), 1),
        ("Hooked", json!("rewrite"), 1),
        ("Fail", json!(null), 1),
        ("Long", json!(long), 2),
        ("Wait", json!(long), 1),
        ("CancelRequest", json!({ "requestId": 10 }), 2),
        ("Announce", json!(null), 2),
        ("Terminal", json!(null), 1),
        ("Relay", json!(null), 1),
        ("Hooked", json!("locate"), 1),
        ("Forms", json!(null), 1),
        ("Words", json!(null), 1),
        ("Run", json!("succeed"), 2),
        ("Run", json!("fail"), 2),
        ("Run", json!("hang"), 1),
        ("CancelPluginJob", json!({ "kind": "streaming", "key": "key" }), 3),
        ("Post", json!("first"), 1),
    ];
    for (command, data, frames) in calls {
        transcript.send(&mut peer, command, data);
        transcript.receive(&mut peer, frames);
    }
    transcript.note(json!({ "link": 0, "crash": true }));
    first.shutdown(Shutdown::Both).unwrap();
    transcript.attach(1, stage.next_link());
    transcript.receive(&mut peer, 2);
    transcript.send(&mut peer, "ReloadPlugin", json!({ "name": "recorded" }));
    transcript.attach(2, stage.next_link());
    transcript.receive(&mut peer, 1);
    wait_until("the old generation has gone", || stage.sandbox.count_named("hp:recorded") == 1);
    for (command, data) in [("Post", json!("second")), ("Shutdown", json!(null))] {
        transcript.send(&mut peer, command, data);
        transcript.receive(&mut peer, 1);
    }
    assert!(stage.host.wait().unwrap().success());
    let lines: String = transcript.0.lock().unwrap().iter().map(|step| format!("{step}\n")).collect();
    stage.variables(&peer.ack).iter().fold(lines, |lines, (word, value)| lines.replace(value, word))
}
