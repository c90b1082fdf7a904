//! The tool through which an agent gives the result that its task's `outputSchema` asks for.

use hotplate_protocol::host::CommandInfo;
use hotplate_sdk::prelude::*;

pub const NAME: &str = "SubmitResult";
pub const INSTRUCTION: &str = "When you have finished, give your result to the tool SubmitResult, of the MCP server \
                               `hotplate`. A program reads that result, and nothing else that you write.";

/// `hotplate mcp` wraps a schema that is not that of an object.
pub fn describe(schema: &Value) -> CommandInfo {
    let description = "Gives the task's result. Call it once, when the work is done.".to_owned();
    CommandInfo { name: NAME.to_owned(), description, input: schema.clone(), ..CommandInfo::default() }
}

pub async fn call(context: &Context, result: Value) -> Result<Value> {
    hotplate_runner::submit(context, result).await?;
    Ok("The result is accepted. You may end your turn.".into())
}
