//! Plugins that do for the test what a client may not: call an internal command, and publish an event.

use hotplate_sdk::Step;
use hotplate_sdk::prelude::*;

pub const NAME: &str = "test.relay";

pub fn setup(plugin: Plugin) -> Plugin {
    plugin.command(Command::new(NAME).no_timeout(), relay)
}

async fn relay(context: Context, (command, data): (String, Value)) -> Result<Value> {
    let mut call = context.begin(&command, &data).await?;
    loop {
        match call.next().await? {
            Step::Progress(value) => context.progress(&value.parse::<Value>()?).await?,
            Step::Done(result) => return result.parse(),
            _ => {}
        }
    }
}

/// Its `command` publishes `event`.
pub fn publisher(plugin: Plugin, command: &str, event: &str) -> Plugin {
    let name = event.to_owned();
    plugin.event::<Value>(event).command(
        command,
        move |context: Context, (subject, payload): (Option<String>, Value)| {
            let event =
                subject.iter().fold(Publication::new(&name, &payload), |event, subject| event.about(subject));
            async move { context.emit(event).await }
        },
    )
}
