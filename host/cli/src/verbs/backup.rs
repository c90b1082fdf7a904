//! `backup`.

use std::path::Path;

use anyhow::{Result, anyhow};
use hotplate_subcommand::{Global, output};

use crate::session;

pub fn back_up(global: &Global, destination: &Path) -> Result<()> {
    let data_dir = session::load_settings(global)?.config.data_dir;
    hotplate_core::back_up(&data_dir, destination).map_err(|problem| anyhow!(problem))?;
    output::note(format_args!(
        "copied {} to {}; to restore it, stop the host and put the copy in its place",
        data_dir.display(),
        destination.display()
    ));
    Ok(())
}
