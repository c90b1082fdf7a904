//! A real nats-server, and a client of it that shares no code with the plugin.

use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use async_nats::{ConnectOptions, HeaderMap, jetstream};

use super::*;

pub struct Nats {
    process: Option<Child>,
    port: String,
    runtime: tokio::runtime::Runtime,
    pub sandbox: Sandbox,
}

impl Nats {
    /// `settings` are lines of the server's configuration.
    pub fn start(settings: &str) -> Self {
        Self::without_jetstream(&format!("jetstream {{ store_dir: store }}\n{settings}"))
    }

    /// Below the range that the kernel picks from, so that nothing takes it while its server is down.
    pub fn free_port() -> u16 {
        let mut ports = std::iter::repeat_with(|| fastrand::u16(20_000..30_000));
        ports.find(|&port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
    }

    /// Three with JetStream, and then one without.
    pub fn cluster() -> [Self; 4] {
        let ports = [(); 4].map(|()| Self::free_port());
        let routes = json!(ports.map(|port| format!("nats://127.0.0.1:{port}"))[..3]);
        std::array::from_fn(|index| {
            let settings = format!(
                "server_name: s{index}\ncluster {{ name: c, listen: '127.0.0.1:{}', routes: {routes} }}",
                ports[index]
            );
            if index < 3 { Self::start(&settings) } else { Self::without_jetstream(&settings) }
        })
    }

    /// Keeps each stream on three servers, as an operator would.
    pub fn replicate(&self, streams: &[&str]) {
        for name in streams {
            wait_until("it has three replicas", || {
                self.with(async |client| {
                    let jetstream = jetstream::new(client);
                    let info = jetstream.get_stream(name).await.ok()?.cached_info().clone();
                    let followers = info.cluster?.replicas.iter().filter(|replica| replica.current).count();
                    if info.config.num_replicas < 3 {
                        jetstream
                            .update_stream(jetstream::stream::Config { num_replicas: 3, ..info.config })
                            .await
                            .ok()?;
                    }
                    Some(followers == 2)
                }) == Some(true)
            });
        }
    }

    pub fn without_jetstream(settings: &str) -> Self {
        let sandbox = Sandbox::new(&[]);
        sandbox.write("work/server.conf", format!("host: 127.0.0.1\nports_file_dir: \".\"\n{settings}"));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let mut nats = Self { process: None, port: Self::free_port().to_string(), runtime, sandbox };
        nats.resume();
        nats
    }

    pub fn resume(&mut self) {
        let mut command =
            self.sandbox.command_of(Path::new("nats-server"), &["-c", "server.conf", "-p", &self.port]);
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let process = command.env("PATH", path).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let listening: PathBuf = self.sandbox.path(&format!("work/nats-server_{}.ports", process.id()));
        self.process = Some(process);
        wait_until("nats-server listens", || listening.exists());
    }

    pub fn stop(&mut self, how: Signal) {
        if let Some(mut process) = self.process.take() {
            signal(process.id(), how);
            process.wait().unwrap();
        }
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    fn with<T>(&self, work: impl AsyncFnOnce(async_nats::Client) -> T) -> T {
        self.runtime.block_on(async {
            work(ConnectOptions::new().request_timeout(Some(PATIENCE)).connect(self.url()).await.unwrap())
                .await
        })
    }

    /// `None` if nobody is listening.
    pub fn request(&self, subject: &str, directory: Option<&str>, body: &str) -> Option<Value> {
        let mut headers = HeaderMap::new();
        directory.into_iter().for_each(|directory| headers.insert("Hotplate-Directory", directory));
        let reply = self.with(async |client| {
            client.request_with_headers(subject.to_owned(), headers, body.to_owned().into()).await
        });
        reply.ok().map(|reply| serde_json::from_slice(&reply.payload).unwrap())
    }

    /// Every message in a stream, with its subject.
    pub fn messages(&self, stream: &str) -> Vec<(String, Value)> {
        self.with(async |client| {
            let (stream, mut messages) =
                (jetstream::new(client).get_stream(stream).await.unwrap(), Vec::new());
            for sequence in 1..=stream.cached_info().state.last_sequence {
                if let Ok(message) = stream.get_raw_message(sequence).await {
                    let body = serde_json::from_slice(&message.payload)
                        .unwrap_or_else(|_| String::from_utf8_lossy(&message.payload).into());
                    messages.push((message.subject.to_string(), body));
                }
            }
            messages
        })
    }

    /// As an operator would, before any host has come.
    pub fn set_lease(&self, lease: Duration) {
        let stream =
            json!({ "name": "hotplate_tasks", "subjects": ["hotplate.task.>"], "retention": "workqueue" });
        self.request("$JS.API.STREAM.CREATE.hotplate_tasks", None, &stream.to_string()).unwrap();
        let config =
            json!({ "durable_name": "hosts", "ack_policy": "explicit", "ack_wait": lease.as_nanos() });
        let consumer = json!({ "stream_name": "hotplate_tasks", "config": config }).to_string();
        let made = self.request("$JS.API.CONSUMER.DURABLE.CREATE.hotplate_tasks.hosts", None, &consumer);
        assert_eq!(made.unwrap()["error"], Value::Null);
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.stop(Signal::KILL);
    }
}
