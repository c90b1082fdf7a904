//! What a script says that it has, as a plugin whose handlers run the script's.

use std::sync::Arc;

use hotplate_protocol::host::{CommandInfo, EventInfo};
use hotplate_protocol::link::{self, Schedule};
use hotplate_sdk::prelude::*;
use hotplate_sdk::{Attempt, FailedJob, Reporter, Ruling};

use crate::requests::Scope;
use crate::session::{Handler, Session};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Declaration {
    version: String,
    pub reads_settings: bool,
    /// Importing it has left a thread, a timer, a process or the like at work.
    is_working: bool,
    parts: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(tag = "part", rename_all = "camelCase")]
enum Part {
    Command(CommandInfo),
    Job(link::JobKind),
    Schedule(Schedule),
    Webhook { name: String, secret: String },
    Event(EventInfo),
    On { glob: String },
    OnGap,
    OnStart,
    OnJobFailed,
    Hook,
    OnDemand,
}

impl Part {
    /// What messages call its handler.
    fn name(&self) -> String {
        match self {
            Self::Command(info) => format!("the command `{}`", info.name),
            Self::Job(kind) => format!("the job `{}`", kind.name),
            Self::Schedule(schedule) => format!("the schedule `{}`", schedule.name),
            Self::Webhook { name, .. } => format!("the webhook `{name}`"),
            Self::Event(info) => format!("the event `{}`", info.name),
            Self::On { glob } => format!("the handler of `{glob}`"),
            Self::OnGap => "the handler of gaps".into(),
            Self::OnStart => "the handler of its start".into(),
            Self::OnJobFailed => "the handler of failed jobs".into(),
            Self::Hook => "the hook".into(),
            Self::OnDemand => "that it runs on demand".into(),
        }
    }

    fn add_to(self, plugin: Plugin, handler: Handler) -> Result<Plugin> {
        Ok(match self {
            Self::Command(info) => plugin
                .command(&*info.name, move |context, data: Value| handler.run(Scope::of_call(context), data))
                .__amend(|manifest| replace_last(&mut manifest.commands, info)),
            Self::Job(kind) => {
                let run = move |context, data: Value, job: Reporter<Value>| {
                    handler.run(Scope::of_job(context, Some(job)), data)
                };
                plugin
                    .streaming_job(&*kind.name, run)
                    .__amend(|manifest| replace_last(&mut manifest.jobs, kind))
            }
            Self::Webhook { name, secret } => hotplate_webhook::receive(plugin, &name, &secret)?,
            Self::Schedule(schedule) => plugin.__schedule(&schedule.name.clone(), schedule, move |context| {
                handler.notify(Scope::of_job(context, None), Value::Null)
            }),
            Self::Event(info) => plugin.__amend(|manifest| manifest.events.push(info)),
            Self::On { glob } => plugin.on(&glob, move |context, Event { name, payload, subject, .. }| {
                handler.notify(
                    Scope::of_call(context),
                    json!({ "name": name, "payload": payload, "subject": subject }),
                )
            }),
            Self::OnGap => plugin.on_gap(move |context| handler.notify(Scope::of_call(context), Value::Null)),
            Self::OnStart => plugin.on_start(move |context: Context| {
                handler.session().keep_context(&context);
                handler.notify(Scope::of_call(context), Value::Null)
            }),
            Self::OnJobFailed => plugin.on_job_failed(move |context, FailedJob { kind, key, error, .. }| {
                handler.notify(
                    Scope::of_call(context),
                    json!({ "kind": kind, "key": key, "error": error.__wire() }),
                )
            }),
            Self::OnDemand => plugin.on_demand(),
            Self::Hook => plugin.hook(move |context, attempt: Attempt| {
                let ruling = handler.run(Scope::of_call(context), json!(attempt));
                async { Ok(Ruling::deserialize(ruling.await?)?) }
            }),
        })
    }
}

/// The Rust SDK has described it by the bridge's types, which say nothing.
fn replace_last<T>(described: &mut Vec<T>, declared: T) {
    described.pop();
    described.push(declared);
}

impl Declaration {
    pub fn apply(self, plugin: Plugin, session: &Arc<Session>) -> Result<Plugin> {
        if self.parts.is_empty() {
            return Err(Error::failed("it declares no command, or anything else"));
        }
        let starting = session.clone();
        let is_passive = !self.is_working && !self.parts.iter().any(|part| matches!(part, Part::OnStart));
        let mut plugin = plugin
            .__amend(|manifest| (manifest.version, manifest.passive) = (self.version, is_passive))
            .on_start(move |context| {
                starting.keep_context(&context);
                async { Ok(()) }
            });
        let mut names = Vec::new();
        for (number, part) in (0..).zip(self.parts) {
            let name = part.name();
            if names.contains(&name) && !matches!(part, Part::On { .. } | Part::Schedule(_)) {
                return Err(Error::failed(format_args!("it declares {name} twice")));
            }
            plugin = part.add_to(plugin, Handler::new(session, number, &name))?;
            names.push(name);
        }
        Ok(plugin)
    }
}
