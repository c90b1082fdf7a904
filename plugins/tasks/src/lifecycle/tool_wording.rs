//! A tool in Roo Code's words.

use hotplate_approval::{Target, is_outside};
use hotplate_runner::{McpTool, Tool, ToolKind};
use hotplate_sdk::prelude::*;
use hotplate_standard::task::MessageKind;

/// A key of `toolUsage`. Roo Code's client drops the whole event over a name that it does not know.
pub fn roo_name(tool: &Tool) -> &'static str {
    match tool.kind {
        ToolKind::Read => "read_file",
        ToolKind::Search => "search_files",
        ToolKind::Edit if tool.creates => "write_to_file",
        ToolKind::Edit => "apply_diff",
        ToolKind::Execute => "execute_command",
        ToolKind::Subtask => "new_task",
        _ if tool.mcp.is_some() => "use_mcp_tool",
        _ => "custom_tool",
    }
}

/// The kind and text of the message that shows a tool.
pub fn ask_for(tool: &Tool, targets: &[Target]) -> (MessageKind, String) {
    let name = match tool.kind {
        ToolKind::Execute => return (MessageKind::ask("command"), command_line(tool, targets)),
        ToolKind::Read => "readFile",
        ToolKind::Search => "searchFiles",
        ToolKind::Edit if tool.creates => "newFileCreated",
        ToolKind::Edit => "editedExistingFile",
        ToolKind::Subtask => {
            let text = json!({ "tool": "newTask", "mode": tool.title, "content": tool.content });
            return (MessageKind::ask("tool"), text.to_string());
        }
        _ if let Some(McpTool { server, name, .. }) = &tool.mcp => {
            let mut text = json!({ "type": "use_mcp_tool", "serverName": server, "toolName": name, "arguments": tool.content });
            tool.effect.into_iter().for_each(|effect| text["effect"] = json!(effect));
            return (MessageKind::ask("use_mcp_server"), text.to_string());
        }
        _ => "customTool",
    };
    let paths: Vec<&str> =
        targets.iter().map(|target| if target.path.is_empty() { "." } else { &target.path }).collect();
    let text = json!({
        "tool": name,
        "title": tool.title,
        "path": paths.first().unwrap_or(&""),
        "paths": paths,
        "isOutsideWorkspace": is_outside(tool, targets),
        "content": tool.content,
    });
    (MessageKind::ask("tool"), text.to_string())
}

/// The command, with its directory if that is not the task's, since that changes what it does.
fn command_line(tool: &Tool, targets: &[Target]) -> String {
    let command = tool.command.as_ref().unwrap_or(&tool.title);
    match targets.iter().find(|target| !target.path.is_empty()) {
        Some(directory) => {
            format!("cd {} && {command}", shlex::try_quote(&directory.path).unwrap_or_default())
        }
        None => command.clone(),
    }
}
