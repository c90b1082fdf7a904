//! `mcp`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub struct Mcp {
    /// Offer the commands that match; may be repeated [default: the plugins' commands, except hidden ones such as the standard plugins']
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    pub commands: Vec<String>,
    /// Let the agent use what needs this grant; may be repeated [default: none, or with --connect its token's]
    #[arg(long = "grant", value_name = "NAME", value_delimiter = ',')]
    pub grants: Vec<String>,
    /// The directory of its calls [default: the current directory]
    #[arg(long, short, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// How a plugin's child starts it.
    #[arg(long = hotplate_protocol::tool_link::FLAG, hide = true)]
    pub tool_link: Option<PathBuf>,
}
