//! Finding the user's hosts from a process that has lost `XDG_RUNTIME_DIR`, as under an MCP client, cron or sudo.
//!
//! Every lead starts from the home or the data directory, so a process that has its own finds nobody else's host.

use std::path::{Path, PathBuf};

use hotplate_core::config::{Settings, runtime_dir, runtime_dir_is_named};
use hotplate_core::{live_hosts, socket_holder};
use uzers::os::unix::UserExt;

/// Where a host has its socket by default, under any runtime directory. One that was told of another serves whoever
/// told it, and is not the user's usual host.
fn is_usual_socket(path: &Path) -> bool {
    let fallback = format!("hotplate-{}/hotplate.sock", uzers::get_effective_uid());
    path.ends_with("hotplate/hotplate.sock") || path.ends_with(fallback)
}

/// The runtime directory that this user's logins get, if the home is the account's own.
fn login_runtime_dir() -> Option<PathBuf> {
    let user = uzers::get_user_by_uid(uzers::get_effective_uid())?;
    let is_own_home = std::env::home_dir()?.canonicalize().ok()? == user.home_dir().canonicalize().ok()?;
    is_own_home.then(|| format!("/run/user/{}/hotplate", user.uid()).into())
}

/// The usual host's socket, if that is not where this process would expect it.
pub fn usual_socket_elsewhere(settings: &Settings) -> Option<PathBuf> {
    let expected = &settings.config.socket;
    if runtime_dir_is_named() || !settings.is_default("socket") || socket_holder(expected).is_some() {
        return None;
    }
    let urls = live_hosts(&settings.config.data_dir);
    let mut sockets = urls.iter().filter_map(|url| url.strip_prefix("unix://")).map(PathBuf::from);
    // Its data directory may be named by a variable that is lost too, or systemd may be yet to start it.
    let of_login = || Some(login_runtime_dir()?.join(expected.file_name()?)).filter(|path| path.exists());
    sockets.find(|socket| is_usual_socket(socket)).or_else(of_login).filter(|found| found != expected)
}

/// The address of each of this user's live hosts.
pub fn host_urls(settings: &Settings) -> Vec<String> {
    let mut directories = vec![runtime_dir()];
    if !runtime_dir_is_named() {
        directories.push(settings.config.data_dir.clone());
        directories.extend(login_runtime_dir());
    }
    let mut urls: Vec<_> = directories.iter().flat_map(|directory| live_hosts(directory)).collect();
    urls.sort();
    urls.dedup();
    urls
}
