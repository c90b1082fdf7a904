//! Settings, shared state and an HTTP call.

use hotplate_sdk::prelude::*;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    url: String,
}

async fn health(context: Context, (): ()) -> Result<Value> {
    let (client, settings) = (context.state::<reqwest::Client>()?, context.state::<Settings>()?);
    Ok(client.get(&settings.url).send().await?.error_for_status()?.json().await?)
}

fn setup(plugin: Plugin) -> Result<Plugin> {
    let settings: Settings = plugin.config()?;
    Ok(plugin.state(settings).state(reqwest::Client::builder().build()?).command("Health", health))
}

hotplate_sdk::export!(setup);
