//! MCP 2025-11-25, written by hand.

use super::network::Http;

pub const MCP_INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}"#;
pub const MCP_INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

pub fn mcp_tool_call(tool: &str, arguments: &str) -> String {
    format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#
    )
}

impl Http {
    pub fn for_mcp(&self) -> Self {
        self.with("accept: application/json, text/event-stream").with("content-type: application/json")
    }

    /// Opens a session, and sends its id from then on.
    #[track_caller]
    pub fn mcp_session(&self) -> Self {
        let opened = self.for_mcp().request("POST /mcp", MCP_INITIALIZE);
        let id = opened.head.lines().find(|line| line.starts_with("mcp-session-id")).map(String::from);
        let answer = opened.text();
        let session = self.for_mcp().with(&id.expect(&answer));
        assert_eq!(session.request("POST /mcp", MCP_INITIALIZED).status, 202);
        session
    }
}
