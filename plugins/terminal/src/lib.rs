//! Terminals: real PTYs that any permitted client can type in, watch, leave and come back to.
//!
//! Each is a job, so it lives through reloads. Its output goes only to those who attach, and never onto the bus, where
//! callers without the grant could read it.

#![forbid(unsafe_code)]

mod commands;
mod keyboard;
mod modes;
mod register;
mod scrollback;
mod session;
mod settings;
#[cfg(test)]
mod tests;
mod viewers;

use hotplate_sdk::grant;
use hotplate_sdk::prelude::*;

hotplate_sdk::export!(|plugin| setup(plugin.on_demand().hidden_from_mcp()));

fn setup(plugin: Plugin) -> Result<Plugin> {
    let settings = settings::Settings::of(&plugin)?;
    let command = |name| Command::new(name).grant(grant::TERMINAL);
    let attending = |name| command(name).while_draining();
    let by_id = ["AttachTerminal", "WriteTerminal", "ResizeTerminal", "CloseTerminal"];
    Ok(by_id
        .into_iter()
        .fold(plugin, |plugin, command| plugin.locate(command, register::directory_of))
        .state(settings)
        .command(command("OpenTerminal"), commands::open)
        .command(command("ListTerminals").effect(Effect::Read).not_audited(), commands::list)
        .command(attending("AttachTerminal").no_timeout(), commands::attach)
        .command(attending("WriteTerminal").ordered().not_audited(), commands::write)
        .command(attending("ResizeTerminal").ordered().not_audited(), commands::resize)
        .command(attending("CloseTerminal"), commands::close)
        .event::<register::TerminalRef>(register::OPENED)
        .event::<register::TerminalRef>(register::CLOSED)
        .job(session::KIND, session::run)
        .on_job_lost(async |context, lost| register::strike(&context, &lost.key).await))
}
