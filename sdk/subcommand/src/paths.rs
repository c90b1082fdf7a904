//! The paths that a verb is given, as its host needs them.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use hotplate_client::Client;

/// A path for the host to use. Over the network it is the host's own, and starts from its workspace.
pub fn path_on_host(client: &Client, path: &Path) -> Result<String> {
    if client.endpoint().socket().is_some() {
        directory(Some(path))
    } else {
        Ok(path.to_string_lossy().into_owned())
    }
}

/// `client`, with its calls made in `path`. By default that is the current directory, unless the host is elsewhere.
pub fn working_in(client: &Client, path: Option<&Path>) -> Result<Client> {
    match path.or(client.endpoint().socket().map(|_| Path::new("."))) {
        Some(path) => Ok(client.in_directory(&path_on_host(client, path)?)),
        None => Ok(client.clone()),
    }
}

/// The absolute form of `path`, or of the current directory, as the host needs it.
pub fn directory(path: Option<&Path>) -> Result<String> {
    let path =
        std::path::absolute(path.unwrap_or(Path::new("."))).context("cannot find the current directory")?;
    path.into_os_string()
        .into_string()
        .map_err(|path| anyhow!("the directory {} is not UTF-8", path.display()))
}
