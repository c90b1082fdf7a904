//! `mcp`.

mod of_host;
mod of_plugin;

use anyhow::Result;
use hotplate_subcommand::{Global, Purpose, Session as _};
use of_host::OfHost;
use of_plugin::OfPlugin;

use crate::args::Mcp;
use crate::session::Session;

pub async fn serve(global: &Global, mcp: Mcp) -> Result<()> {
    if let Some(socket) = &mcp.tool_link {
        return Ok(hotplate_mcp::serve_stdio(OfPlugin::connect(socket).await?).await?);
    }
    let session = Session::open(global, Purpose::RunWork).await?;
    let serving = async { Ok(hotplate_mcp::serve_stdio(OfHost::new(&session, mcp).await?).await?) };
    let outcome = serving.await;
    session.close().await;
    outcome
}
