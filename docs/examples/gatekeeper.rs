//! A hook that denies some calls and rewrites others.

use hotplate_sdk::prelude::*;
use hotplate_sdk::{Attempt, Ruling};

async fn check(context: Context, attempt: Attempt) -> Result<Ruling> {
    Ok(match &*attempt.command {
        _ if context.caller().directory().ends_with("frozen") => {
            Ruling::Deny("this directory is frozen".into())
        }
        "Hello" => Ruling::Rewrite(Attempt::new("Echo", attempt.data)),
        _ => Ruling::Allow,
    })
}

hotplate_sdk::export!(|plugin| plugin.hook(check));
