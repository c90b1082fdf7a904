//! Each server: how it is started, and what its requests look like.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::home::Home;
use crate::load::{Dialect, PATIENCE, text};
use crate::processes::Running;

pub const FLOOR_ROLE: &str = "--floor";

#[derive(Clone, Copy, PartialEq)]
pub enum Peer {
    Floor,
    Redis,
    Nats,
    Node,
    Worker,
    InProcess,
}

pub struct Server {
    pub process: Running,
    pub dialect: Dialect,
    /// For the one peer that has no Unix socket.
    port: Option<SocketAddr>,
    home: Home,
}

pub fn frame(name: &str, data: Value) -> Vec<u8> {
    frame_in(None, name, data)
}

pub fn frame_in(directory: Option<&str>, name: &str, data: Value) -> Vec<u8> {
    let mut command = json!({ "commandName": name, "data": data, "requestId": 1 });
    directory.into_iter().for_each(|directory| command["directory"] = directory.into());
    let message = format!(r#"{{"type":"TaskCommand","origin":"client","clientId":"1","data":{command}}}"#);
    format!("{{\"type\":\"message\",\"data\":{message}}}\x0c").into()
}

impl Peer {
    pub const ALL: [Self; 6] =
        [Self::Floor, Self::Redis, Self::Nats, Self::Node, Self::Worker, Self::InProcess];

    pub fn name(self) -> &'static str {
        ["bare socket", "Redis", "NATS", "Node server", "Hotplate, worker", "Hotplate, in-process"]
            [self as usize]
    }

    fn dialect(self) -> Dialect {
        let text = text();
        let redis = |words: &[&str]| {
            words
                .iter()
                .fold(format!("*{}\r\n", words.len()), |all, word| {
                    format!("{all}${}\r\n{word}\r\n", word.len())
                })
                .into_bytes()
        };
        let publish = |subject| format!("PUB {subject} {}\r\n{text}\r\n", text.len()).into_bytes();
        let hello =
            |subject| format!("CONNECT {{\"verbose\":false}}\r\nSUB {subject} 1\r\nPING\r\n").into_bytes();
        let hotplate_echo = frame("Echo", json!({ "text": text }));
        match self {
            Self::Floor => Dialect { echo: hotplate_echo, ..Dialect::default() },
            Self::Redis => Dialect {
                echo: redis(&["ECHO", &text]),
                announce: redis(&["PUBLISH", "announced", &text]),
                subscribe: (redis(&["SUBSCRIBE", "announced"]), ":1\r\n"),
                ..Dialect::default()
            },
            // It has no echo, but a client hears what it publishes.
            Self::Nats => Dialect {
                greet: (hello("echo"), "PONG"),
                echo: publish("echo"),
                announce: publish("announced"),
                subscribe: (hello("announced"), "PONG"),
            },
            Self::Node => Dialect {
                greet: (Vec::new(), "Ack"),
                echo: frame("SendMessage", json!({ "text": text })),
                announce: frame("ResumeTask", json!(text)),
                subscribe: (Vec::new(), "Ack"),
            },
            Self::Worker | Self::InProcess => Dialect {
                greet: (Vec::new(), "Ack"),
                echo: hotplate_echo,
                announce: frame("Announce", json!({ "text": text })),
                subscribe: (frame("Subscribe", json!({ "events": ["announced"] })), "complete"),
            },
        }
    }

    /// Also returns the moment at which its process was started.
    pub fn start(self) -> Result<(Server, Instant)> {
        self.start_in(Home::new()?)
    }

    pub fn start_in(self, home: Home) -> Result<(Server, Instant)> {
        let port =
            (self == Self::Nats).then(|| TcpListener::bind("127.0.0.1:0")?.local_addr()).transpose()?;
        let program = |program: &Path, args: &[&str]| {
            let mut command = Command::new(program);
            command.args(args).current_dir(home.path(""));
            command
        };
        let socket = home.socket().display().to_string();
        let mut command = match self {
            Self::Floor => program(&std::env::current_exe()?, &[FLOOR_ROLE, &socket]),
            Self::Redis => {
                program("redis-server".as_ref(), &["--port", "0", "--save", "", "--unixsocket", &socket])
            }
            Self::Nats => program(
                "nats-server".as_ref(),
                &["-a", "127.0.0.1", "-p", &port.map_or(0, |port| port.port()).to_string()],
            ),
            Self::Node => program(
                "node".as_ref(),
                &[concat!(env!("CARGO_MANIFEST_DIR"), "/../node/bench-server.js"), &socket],
            ),
            Self::Worker | Self::InProcess => {
                home.install("libhotplate_echo.so")?;
                // As at every start but the very first, the store is there.
                ensure!(
                    home.hotplate(&["task", "list"])?.output()?.status.success(),
                    "hotplate does not start"
                );
                let mut serve = home.hotplate(&["serve"])?;
                serve.env(
                    "HOTPLATE_PLUGINS__ECHO__ISOLATION",
                    if self == Self::Worker { "worker" } else { "in-process" },
                );
                serve
            }
        };
        let (dialect, started) = (self.dialect(), Instant::now());
        Ok((Server { process: Running::start(&mut command)?, dialect, port, home }, started))
    }
}

impl Server {
    /// Waits for it to listen.
    pub fn connect(&self) -> Result<UnixStream> {
        let started = Instant::now();
        loop {
            let connected = match self.port {
                // Reads and writes are the same calls on either kind of socket.
                Some(port) => TcpStream::connect(port)
                    .and_then(|tcp| tcp.set_nodelay(true).map(|()| OwnedFd::from(tcp).into())),
                None => UnixStream::connect(self.home.socket()),
            };
            match connected {
                Err(_) if started.elapsed() < PATIENCE => std::thread::sleep(Duration::from_micros(250)),
                connected => return Ok(connected?),
            }
        }
    }
}

/// Sends back whatever it reads, to one client at a time.
pub fn serve_floor(socket: &Path) -> Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    for client in UnixListener::bind(socket)?.incoming() {
        let mut client = client?;
        while let Ok(length @ 1..) = client.read(&mut buffer) {
            let _ = client.write_all(&buffer[..length]);
        }
    }
    Ok(())
}
