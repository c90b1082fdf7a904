//! A runner: `hotplate run --runner shout hello`.

use hotplate_runner::{Outcome, Turn, Update, runner};
use hotplate_sdk::prelude::*;

async fn shout(context: Context, turn: Turn) -> Result<Outcome> {
    let loud = turn.prompt.to_uppercase();
    context.progress(&Update::Text(loud.clone())).await?;
    Ok(Outcome::new(loud))
}

hotplate_sdk::export!(|plugin| plugin.command(runner("shout"), shout));
