//! A plugin that makes a call for the test, since clients may not call internal commands.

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
