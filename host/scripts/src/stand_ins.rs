//! A plugin whose commands are served by a script's test, which is a client. Only a test's host has it.
//!
//! The test lists the commands in a file, and reloads this. A call is then an event, which it answers with a command. A
//! plugin's folder keeps its own copy of the SDK, so these only gain optional fields.

use std::time::Duration;

use hotplate_abi::{Linked, Port};
use hotplate_sdk::prelude::*;

/// In the host's working directory.
const FILE: &str = "stand-ins-1.json";
const CALLED: &str = "test.called";
const READY: &str = "ready";
const BETWEEN_LOOKS: Duration = Duration::from_millis(5);
const ANSWERED: &str = "test.answered";

pub const STAND_INS: Linked = {
    extern "C" fn open(sink: Port) -> Port {
        hotplate_sdk::__export::open(sink, env!("CARGO_PKG_VERSION"), setup)
    }
    Linked::new("test_stand_ins", open)
};

#[derive(Serialize, Deserialize, JsonSchema)]
struct Answer {
    id: String,
    #[serde(default)]
    result: Value,
    error: Option<hotplate_protocol::Error>,
}

fn setup(plugin: Plugin) -> Result<Plugin> {
    let names: Vec<String> = serde_json::from_slice(&std::fs::read(FILE)?)?;
    let plugin =
        plugin.on_demand().hidden_from_mcp().event::<Value>(CALLED).event::<Answer>(ANSWERED).command(
            Command::new("test.answer").not_for_agents(),
            async |context: Context, answer: Answer| {
                context.emit(Publication::new(ANSWERED, &answer).about(&answer.id)).await
            },
        );
    let plugin = plugin
        .command(Command::new("test.ready").not_for_agents(), async |context: Context, (): ()| {
            context.memory().put(READY, &true).await
        });
    Ok(names.into_iter().fold(plugin, |plugin, name| {
        plugin.command(Command::new(&name).no_timeout(), move |context, data| {
            pass_on(context, name.clone(), data)
        })
    }))
}

async fn pass_on(context: Context, command: String, data: Value) -> Result<Value> {
    // After a restart, a run may go on before the test is listening again.
    while context.memory().get::<bool>(READY).await?.is_none() {
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    let id = uuid::Uuid::new_v4().to_string();
    let mut answers = context.subscribe_about(&[ANSWERED], &id).await?;
    let call =
        json!({ "id": id, "command": command, "data": data, "directory": context.caller().directory_str() });
    context.publish(CALLED, &call).await?;
    let Answer { result, error, .. } = serde_json::from_value(answers.next().await?.payload)?;
    error.map_or(Ok(result), |error| Err(error.into()))
}
