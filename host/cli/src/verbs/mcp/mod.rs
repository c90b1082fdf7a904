//! `mcp`.

mod of_host;
mod of_task;

use anyhow::Result;
use of_host::OfHost;
use of_task::OfTask;

use crate::args::{Global, Mcp};
use crate::session::{Purpose, Session};

pub async fn serve(global: &Global, mcp: Mcp) -> Result<()> {
    if let Some(socket) = &mcp.tool_link {
        return Ok(hotplate_mcp::serve_stdio(OfTask::connect(socket).await?).await?);
    }
    let session = Session::open(global, Purpose::RunTask).await?;
    let serving = async { Ok(hotplate_mcp::serve_stdio(OfHost::new(&session, mcp).await?).await?) };
    let outcome = serving.await;
    session.close().await;
    outcome
}
