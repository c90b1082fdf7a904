//! `console`: serves the web console on loopback, and opens it.
//!
//! The page reaches its host through this process, so any host will do, whether or not it has an HTTP listener.

mod server;

use std::io::Write;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result};
use hotplate_authoring::console;
use hotplate_client::Client;
use hotplate_core::config::{create_private_dir, runtime_dir};
use hotplate_subcommand::{Global, Interrupts, output, paths};
use server::Site;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;

use super::serve;
use crate::args::Console;
use crate::linked::EXECUTABLE;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

pub async fn build() -> Result<()> {
    output::note(format_args!(
        "the console is in {}; `hotplate console` opens it",
        console::build(&EXECUTABLE).await?.display()
    ));
    Ok(())
}

pub async fn open(global: &Global, options: Console) -> Result<ExitCode> {
    let mut interrupts = Interrupts::catch()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, options.port)).await.with_context(|| {
        format!("cannot listen on --port {}; leave it out for any that is free", options.port)
    })?;
    let files = match options.files {
        Some(files) => files,
        None => tokio::select! {
            biased;
            code = interrupts.next() => return Ok(code),
            built = console::build(&EXECUTABLE) => built?,
        },
    };
    let (client, own_host) = serve::find_or_start_host(global).await?;
    let outcome = tokio::select! {
        code = interrupts.next() => Ok(code),
        outcome = show(client, &files, listener, !options.no_open) => outcome.map(|()| ExitCode::SUCCESS),
    };
    // Waiting for it closes its input, which is its signal to stop.
    if let Some(mut host) = own_host {
        host.wait().await?;
    }
    outcome
}

async fn show(client: Client, files: &Path, listener: TcpListener, in_browser: bool) -> Result<()> {
    let site = Site::new(files, client.endpoint().clone())?;
    // After the `#`, which a browser sends to nobody.
    let mut fragment = form_urlencoded::Serializer::new(String::new());
    fragment.append_pair("token", site.token());
    if client.endpoint().socket().is_some() {
        fragment.append_pair("directory", &paths::directory(None)?);
    }
    drop(client);
    let url = format!("http://{}/#{}", listener.local_addr()?, fragment.finish());
    output::line(&url)?;
    output::note("whoever has this address can do all that you can; Ctrl-C closes the console");
    let _signpost = in_browser.then(|| {
        open_browser(&url)
            .inspect_err(|error| output::note(format_args!("{error:#}; open the address yourself")))
    });
    site.serve(listener).await
}

/// By way of a private file, since any user can read a program's arguments.
fn open_browser(url: &str) -> Result<NamedTempFile> {
    create_private_dir(&runtime_dir())?;
    let mut signpost =
        tempfile::Builder::new().prefix("console-").suffix(".html").tempfile_in(runtime_dir())?;
    write!(
        signpost,
        r#"<!doctype html><meta http-equiv="refresh" content="0;url={}">"#,
        url.replace('&', "&amp;")
    )?;
    let program =
        std::env::var("BROWSER").ok().filter(|name| !name.is_empty()).unwrap_or_else(|| OPENER.to_owned());
    let mut command = tokio::process::Command::new(&program);
    command.arg(signpost.path()).env_remove(hotplate_client::access::TOKEN_VARIABLE);
    // Its own group, so that Ctrl-C does not close the user's browser.
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    let mut opener = command.spawn().with_context(|| format!("cannot start `{program}`"))?;
    tokio::spawn(async move {
        if opener.wait().await.is_ok_and(|status| !status.success()) {
            output::note(format_args!("`{program}` failed; open the address yourself"));
        }
    });
    Ok(signpost)
}
