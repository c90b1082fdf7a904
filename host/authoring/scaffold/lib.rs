use hotplate_sdk::prelude::*;

/// Greets someone by name.
#[derive(Deserialize, JsonSchema)]
struct Greet {
    name: String,
}

async fn greet(_: Context, Greet { name }: Greet) -> Result<String> {
    Ok(format!("Hello, {name}!"))
}

hotplate_sdk::export!(|plugin| plugin.command("Greet", greet));

#[test]
fn greets_by_name() -> Result<()> {
    let host = hotplate_testing::Host::start([PLUGIN])?;
    assert_eq!(host.call("Greet", json!({ "name": "Ada" }))?, "Hello, Ada!");
    Ok(())
}
