//! Clients in other directories, and with tokens.

use hotplate_sdk::prelude::*;
use hotplate_testing::{Host, Token};

#[test]
fn a_token_has_its_grants_commands_and_directories() -> Result<()> {
    async fn here(context: Context, (): ()) -> Result<String> {
        context.publish("visited", &()).await?;
        Ok(context.caller().directory().file_name().unwrap_or_default().display().to_string())
    }
    let host = Host::start([])?;
    host.load_with("ci", |plugin| {
        let require = async |context: Context, grant: String| context.require(&grant, "this");
        plugin.command("Here", here).command("Require", require).event::<()>("visited")
    })?;
    let limited = host.with_token(Token::new().grant("ci").directory("shop"))?;
    assert_eq!(host.in_directory("blog")?.call("Here", ())?, "blog");
    assert!(limited.events().is_empty());
    assert_eq!(limited.call("Here", ())?, "shop");
    assert_eq!(limited.events()[0].name, "visited");
    limited.call("Require", "ci")?;

    let only_here = host.with_token(Token::new().command("H*"))?;
    only_here.call("Here", ())?;
    let refusals = [
        limited.in_directory("../blog").call("Here", ()),
        limited.call("Require", "shell"),
        only_here.call("Require", "ci"),
    ];
    assert_eq!(refusals.map(|outcome| outcome.unwrap_err().code()), [ErrorCode::Forbidden; 3]);
    Ok(())
}
