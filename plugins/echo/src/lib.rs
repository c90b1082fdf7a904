//! An example plugin: one command that answers, and one that publishes.

#![forbid(unsafe_code)]

#[cfg(test)]
mod tests;

use hotplate_sdk::prelude::*;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Text {
    text: String,
}

async fn echo(_: Context, text: Text) -> Result<Text> {
    Ok(text)
}

async fn announce(context: Context, text: Text) -> Result<()> {
    context.publish("announced", &text).await
}

hotplate_sdk::export!(|plugin| {
    plugin
        .command(Command::new("Echo").about("Returns its text."), echo)
        .command(Command::new("Announce").about("Publishes its text as `announced`."), announce)
        .event::<Text>("announced")
});
