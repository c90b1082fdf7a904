//! Network clients that share no code with the product, each made to look like a socket to a [`Peer`].

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use super::*;

/// Under `[listeners.<name>]`, with the files of [`Sandbox::certify`].
pub const TLS: &str = "tls_cert = '../../../server.pem'\ntls_key = '../../../server.key'";

impl Sandbox {
    pub fn token(&self, args: &[&str]) -> String {
        self.run(&[&["token", "create"], args].concat()).succeeded().trim_end().to_owned()
    }

    /// Writes `ca.pem`, and from that authority a `.pem` and a `.key` for `server` and `client`. `stranger`'s are
    /// from none.
    pub fn certify(&self) -> &Self {
        let named = |name: &str| {
            let mut params =
                rcgen::CertificateParams::new(["localhost", "127.0.0.1"].map(String::from)).unwrap();
            params.distinguished_name.push(rcgen::DnType::CommonName, name);
            (params, rcgen::KeyPair::generate().unwrap())
        };
        let (mut params, key) = named("ca");
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let authority = rcgen::CertifiedIssuer::self_signed(params, key).unwrap();
        self.write("ca.pem", authority.pem());
        for name in ["server", "client", "stranger"] {
            let (params, key) = named(name);
            let certificate = if name == "stranger" {
                params.self_signed(&key)
            } else {
                params.signed_by(&key, &authority)
            };
            self.write(&format!("{name}.pem"), certificate.unwrap().pem());
            self.write(&format!("{name}.key"), key.serialize_pem());
        }
        self
    }

    /// Runs a verb against the host at `url`.
    pub fn run_remote(&self, url: &str, token: &str, args: &[&str]) -> Finished {
        Finished::of(self.command(&[&["--connect", url], args].concat()).env("HOTPLATE_TOKEN", token))
    }
}

impl Host {
    pub fn url(&self, scheme: &str) -> &str {
        self.listeners.iter().find(|url| url.starts_with(&format!("{scheme}://"))).unwrap()
    }

    pub fn address(&self, scheme: &str) -> &str {
        &self.url(scheme)[scheme.len() + 3..]
    }

    /// A TCP connection on which nothing has been said.
    pub fn knock(&self) -> Peer {
        // Reads and writes are the same calls on either kind of socket.
        Peer::over(OwnedFd::from(TcpStream::connect(self.address("tcp")).unwrap()).into())
    }

    pub fn connect_with(&self, token: &str) -> Peer {
        self.knock().authenticated(token)
    }

    pub fn http(&self, token: &str) -> Http {
        Http {
            address: self.address("http").to_owned(),
            headers: vec![format!("authorization: Bearer {token}")],
        }
    }
}

impl Peer {
    pub fn authenticated(mut self, token: &str) -> Self {
        let request = self.send("Authenticate", json!({ "token": token }));
        let mut peer = self.greeted();
        peer.result(request);
        peer
    }
}

#[derive(Clone)]
pub struct Http {
    pub address: String,
    pub headers: Vec<String>,
}

pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: BufReader<TcpStream>,
}

impl Http {
    /// With this header instead of any of its name; with no value, without it.
    pub fn with(&self, header: &str) -> Self {
        let name = header.split(':').next().unwrap();
        let others = self.headers.iter().filter(|other| !other.starts_with(name)).cloned();
        Self {
            headers: others.chain(header.contains(':').then(|| header.to_owned())).collect(),
            ..self.clone()
        }
    }

    /// HTTP/1.0, so that a body is neither chunked nor followed by anything.
    pub fn send(&self, line: &str, length: usize, body: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let host = (!self.headers.iter().any(|header| header.starts_with("host")))
            .then(|| format!("host: {}", self.address));
        let headers: String =
            self.headers.iter().chain(&host).map(|header| format!("{header}\r\n")).collect();
        let line = if line.contains(" HTTP/") { line.to_owned() } else { format!("{line} HTTP/1.0") };
        stream
            .write_all(format!("{line}\r\n{headers}content-length: {length}\r\n\r\n{body}").as_bytes())
            .unwrap();
        stream
    }

    pub fn request(&self, line: &str, body: &str) -> Response {
        Response::from(self.send(line, body.len(), body))
    }

    pub fn get(&self, path: &str) -> Response {
        self.request(&format!("GET {path}"), "")
    }

    pub fn call(&self, command: &str, data: Value) -> Response {
        self.request(&format!("POST /commands/{command}"), &data.to_string())
    }

    /// Returns once the handshake has been answered.
    pub fn upgrade(&self, path: &str) -> Response {
        let headers = [
            "connection: upgrade",
            "upgrade: websocket",
            "sec-websocket-version: 13",
            "sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==",
        ];
        headers
            .iter()
            .fold(self.clone(), |http, header| http.with(header))
            .request(&format!("GET {path} HTTP/1.1"), "")
    }
}

impl From<TcpStream> for Response {
    fn from(stream: TcpStream) -> Self {
        let mut body = BufReader::new(stream);
        let lines: Vec<_> =
            (&mut body).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        Self { status: lines[0][9..12].parse().unwrap(), head: lines.join("\n").to_lowercase(), body }
    }
}

impl Response {
    pub fn text(mut self) -> String {
        let mut body = Vec::new();
        let _ = self.body.read_to_end(&mut body);
        String::from_utf8_lossy(&body).into_owned()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let (status, text) = (self.status, self.text());
        assert_eq!(status, 200, "{text}");
        serde_json::from_str(&text).unwrap()
    }

    /// Returns the error's message.
    #[track_caller]
    pub fn failed(self, status: u16, code: &str) -> String {
        let (actual, body) = (self.status, serde_json::from_str::<Value>(&self.text()).unwrap());
        assert_eq!((actual, &body["error"]["code"]), (status, &json!(code)), "{body}");
        text(&body["error"]["message"])
    }

    /// The fields of the next server-sent event, with its data parsed.
    pub fn next_event(&mut self) -> Option<Value> {
        let lines = (&mut self.body).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let field = |line: String| match line.split_once(": ").unwrap() {
            ("data", json) => ("data".to_owned(), serde_json::from_str(json).unwrap()),
            (name, value) => (name.to_owned(), json!(value)),
        };
        Some(lines.map(field).collect::<Value>()).filter(|event| *event != json!({}))
    }
}

trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// Frames over TLS, or with `websocket_token` over a WebSocket.
pub fn bridge(address: &str, authority: Option<std::path::PathBuf>, websocket_token: Option<&str>) -> Peer {
    let ((ours, theirs), address) = (UnixStream::pair().unwrap(), address.to_owned());
    let authorization = websocket_token.map(|token| format!("Bearer {token}"));
    let relay = async move {
        theirs.set_nonblocking(true).unwrap();
        let mut local = tokio::net::UnixStream::from_std(theirs).unwrap();
        let socket = tokio::net::TcpStream::connect(&address).await.unwrap();
        let mut remote: Box<dyn Duplex> = match authority {
            None => Box::new(socket),
            Some(path) => {
                let mut roots = RootCertStore::empty();
                roots.add(CertificateDer::from_pem_file(path).unwrap()).unwrap();
                let config = ClientConfig::builder_with_provider(Arc::new(
                    tokio_rustls::rustls::crypto::aws_lc_rs::default_provider(),
                ))
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_no_client_auth();
                let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
                Box::new(connector.connect("localhost".try_into().unwrap(), socket).await.unwrap())
            }
        };
        let Some(authorization) = authorization else {
            return drop(tokio::io::copy_bidirectional(&mut local, &mut remote).await);
        };
        let mut request = format!("ws://{address}/ws").into_client_request().unwrap();
        request.headers_mut().insert("authorization", authorization.parse().unwrap());
        let (mut sink, mut messages) =
            tokio_tungstenite::client_async(request, remote).await.unwrap().0.split();
        let (reader, mut writer) = local.split();
        let mut frames = tokio::io::BufReader::new(reader).split(0x0c);
        let up = async {
            while let Ok(Some(frame)) = frames.next_segment().await {
                let _ = sink.send(Message::text(String::from_utf8(frame).unwrap())).await;
            }
            let _ = sink.close().await;
        };
        let down = async {
            while let Some(Ok(Message::Text(frame))) = messages.next().await {
                assert!(!frame.contains('\x0c'));
                let _ = writer.write_all(format!("{frame}\x0c").as_bytes()).await;
            }
            let _ = writer.shutdown().await;
        };
        tokio::join!(up, down);
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::spawn(move || runtime.block_on(Box::pin(relay)));
    Peer::over(ours)
}

/// Each command as a request, and `Subscribe` as an event stream.
pub fn bridge_to_http(http: Http) -> Peer {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let writer = Arc::new(std::sync::Mutex::new(theirs.try_clone().unwrap()));
    let serve = move |command: Value| {
        let say = |kind: &str, data: Value| {
            write!(writer.lock().unwrap(), "{}\x0c", json!({ "type": kind, "data": data })).is_ok()
        };
        let (id, data) = (&command["requestId"], &command["data"]);
        let http = command["directory"]
            .as_str()
            .map_or(http.clone(), |path| http.with(&format!("x-hotplate-directory: {path}")));
        if command["commandName"] != "Subscribe" {
            let response = http.call(&text(&command["commandName"]), data.clone());
            let (status, mut body) =
                (response.status, serde_json::from_str::<Value>(&response.text()).unwrap());
            let outcome = if status == 200 {
                json!({ "requestId": id, "result": body })
            } else {
                json!({ "requestId": id, "error": body["error"].take() })
            };
            say("reply", outcome);
            return;
        }
        let globs: Vec<_> = data["events"].as_array().unwrap().iter().map(text).collect();
        let since =
            data["since"].as_u64().map(|seq| format!("last-event-id: {}:{seq}", text(&data["hostId"])));
        let mut stream = since
            .map_or(http.clone(), |header| http.with(&header))
            .get(&format!("/global/event?events={}", globs.join(",")));
        say("reply", json!({ "requestId": id, "result": stream.next_event().unwrap()["data"] }));
        while let Some(Value::Object(event)) = stream.next_event() {
            let mut message = event["data"].clone();
            (message["type"], message["data"]) = (json!("TaskEvent"), event["data"].clone());
            if !event.contains_key("event") && !say("message", message) {
                return;
            }
        }
    };
    std::thread::spawn(move || {
        for frame in BufReader::new(theirs).split(0x0c).map_while(Result::ok) {
            let (serve, command) =
                (serve.clone(), serde_json::from_slice::<Value>(&frame).unwrap()["data"]["data"].take());
            std::thread::spawn(move || serve(command));
        }
    });
    Peer::over(ours)
}
