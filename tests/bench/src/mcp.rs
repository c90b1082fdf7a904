//! A tool call over stdio: through `hotplate mcp` to a Rust plugin, beside FastMCP.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;

use anyhow::Result;
use hotplate_client::Client;
use serde_json::{Value, json};

use crate::home::Home;
use crate::load::{IN_FLIGHT, Line, PATIENCE, text};
use crate::peers::Peer;
use crate::processes::Running;
use crate::samples::{median, rounds, shown, spread};

pub const PYTHON: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/fastmcp/bin/python");
pub const FUNCTION: &str = "def greet(name: str) -> str:\n    return f'Hello, {name}!'\n";

/// One call at a time, and many, after a warm-up. `request` is given a number that no other has had.
pub fn rates(mut line: Line, request: impl Fn(u64) -> Vec<u8>) -> Result<[f64; 2]> {
    let mut numbers = 1..;
    let mut requests = |count| numbers.by_ref().take(count).map(&request).collect::<Vec<_>>().concat();
    line.calls_per_second(IN_FLIGHT, &mut requests)?;
    Ok([line.calls_per_second(1, &mut requests)?, line.calls_per_second(IN_FLIGHT, &mut requests)?])
}

fn over_stdio(server: &mut Command, call: &Value, copies: usize) -> Result<[f64; 2]> {
    let (socket, theirs) = UnixStream::pair()?;
    let _server = Running::start_as_it_is(
        server.stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs)),
    )?;
    let message = |id: u64, method: &str, params: &Value| {
        format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
            .into_bytes()
    };
    let client = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "bench", "version": "1" } });
    Line::greeted(socket.try_clone()?, &(message(0, "initialize", &client), "serverInfo"))?;
    let ready = b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n";
    let mut line = Line::greeted(socket, &(ready.into(), ""))?;
    line.copies = copies;
    let rest = format!(r#","method":"tools/call","params":{call}}}"#);
    rates(line, |id| format!("{{\"jsonrpc\":\"2.0\",\"id\":{id}{rest}\n").into_bytes())
}

pub fn fastmcp(function: &str) -> Result<[f64; 2]> {
    // Without a schema of its result, it sends the text only once.
    let server = format!(
        "from fastmcp import FastMCP\nmcp = FastMCP('greet')\n@mcp.tool(output_schema=None)\n{function}mcp.run(show_banner=False)"
    );
    let (home, mut python) = (Home::new()?, Command::new(PYTHON));
    python.args(["-c", &server]).env("HOME", home.path("")).env("FASTMCP_CHECK_FOR_UPDATES", "off");
    over_stdio(&mut python, &json!({ "name": "greet", "arguments": { "name": text() } }), 1)
}

/// A Rust plugin in a worker, over the socket.
pub fn over_socket() -> Result<[f64; 2]> {
    let (server, _) = Peer::Worker.start()?;
    rates(Line::open(&server, &server.dialect.greet)?, |_| server.dialect.echo.clone())
}

async fn hotplate() -> Result<[f64; 2]> {
    let home = Home::new()?;
    home.install("libhotplate_echo.so")?;
    let _host = Running::start(&mut home.hotplate(&["serve"])?)?;
    Client::connect_within(home.socket(), PATIENCE).await?;
    // The result comes as text and as a structure.
    let call = json!({ "name": "Echo", "arguments": { "text": text() } });
    over_stdio(&mut home.hotplate(&["mcp"])?, &call, 2)
}

pub async fn measure() -> Result<()> {
    let mut samples = Vec::new();
    for _ in 0..rounds()? {
        // FastMCP is faster with an async function.
        samples.push([hotplate().await?, fastmcp(&format!("async {FUNCTION}"))?, over_socket()?]);
    }
    println!("| In flight | Tool calls/s | FastMCP | The socket | Median ratio to the socket | Range |");
    println!("|---|---|---|---|---|---|");
    for (at, in_flight) in [1, IN_FLIGHT].into_iter().enumerate() {
        let middle = |side: usize| shown(median(samples.iter().map(|sample| sample[side][at]).collect()));
        let ratio = spread(samples.iter().map(|[ours, _, socket]| ours[at] / socket[at]).collect());
        println!("| {in_flight} | {} | {} | {} | {ratio} |", middle(0), middle(1), middle(2));
    }
    println!();
    Ok(())
}
