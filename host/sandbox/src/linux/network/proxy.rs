//! A child's HTTP proxy. It passes on tunnels and plain requests, and reads nothing that is encrypted.

use std::collections::{BTreeMap, HashSet};
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hotplate_protocol::HostPattern;
use http_body_util::{Either, Empty, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{CONNECTION, HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::http::uri::Authority;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};

use super::gate::Gate;
use super::policy::LOCALHOST;

/// For each of a host's addresses.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);
const TUNNEL_BUFFER: usize = 256 * 1024;

type Answer = Response<Either<Incoming, Full<Bytes>>>;
/// A status, and a text for whoever reads the program's output.
type Failure = (StatusCode, String);

/// It serves only the connections that the supervisor has made, and not the machine's other programs.
pub struct Proxy {
    pub address: SocketAddr,
    expected_ports: Arc<Mutex<HashSet<u16>>>,
}

impl Proxy {
    pub fn expect(&self, port: u16) {
        self.expected_ports.lock().insert(port);
    }
}

/// What tells programs to use the proxy at `address`.
pub fn variables(address: SocketAddr) -> impl Iterator<Item = (String, String)> {
    let url = format!("http://{address}");
    let values = [
        ("http", url.clone()),
        ("https", url.clone()),
        ("all", url),
        ("no", "localhost,127.0.0.1,::1,0.0.0.0".to_owned()),
    ];
    let in_both_cases = |(kind, value): (&str, String)| {
        [(format!("{kind}_proxy"), value.clone()), (format!("{}_PROXY", kind.to_uppercase()), value)]
    };
    values.into_iter().flat_map(in_both_cases).chain([("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned())])
}

/// The proxy that the child would have used, or else the host's.
pub fn users_own(childs: &BTreeMap<String, String>, hosts: &BTreeMap<String, String>) -> Matcher {
    let value = |kind: &str| {
        let names = [format!("{kind}_proxy"), format!("{}_PROXY", kind.to_uppercase())];
        [childs, hosts]
            .iter()
            .find_map(|all| names.iter().find_map(|name| all.get(name)))
            .cloned()
            .unwrap_or_default()
    };
    Matcher::builder().all(value("all")).http(value("http")).https(value("https")).no(value("no")).build()
}

pub fn start(listener: std::net::TcpListener, users_own: Matcher, gate: Arc<Gate>) -> io::Result<Proxy> {
    listener.set_nonblocking(true)?;
    let proxy = Proxy { address: listener.local_addr()?, expected_ports: Arc::default() };
    let (listener, expected_ports) = (TcpListener::from_std(listener)?, proxy.expected_ports.clone());
    let forwarder = Arc::new(Forwarder { users_own, gate });
    tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, peer))
                    if peer.ip() == LOCALHOST[0] && expected_ports.lock().remove(&peer.port()) =>
                {
                    tokio::spawn(serve(stream, forwarder.clone()));
                }
                Ok(_) => {}
                Err(_) => tokio::time::sleep(AFTER_FAILED_ACCEPT).await,
            }
        }
    });
    Ok(proxy)
}

async fn serve(stream: TcpStream, forwarder: Arc<Forwarder>) {
    let _ = stream.set_nodelay(true);
    let answer = hyper::service::service_fn(|request| async {
        Ok::<_, Infallible>(
            forwarder.forward(request).await.unwrap_or_else(|(status, text)| own_answer(status, text + "\n")),
        )
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    let _ = server.half_close(true).serve_connection(TokioIo::new(stream), answer).with_upgrades().await;
}

fn own_answer(status: StatusCode, text: String) -> Answer {
    let mut response = Response::new(Either::Right(Full::from(text)));
    *response.status_mut() = status;
    response
}

fn unreachable(what: impl std::fmt::Display, error: impl std::fmt::Display) -> Failure {
    (StatusCode::BAD_GATEWAY, format!("The sandbox's proxy cannot reach {what}: {error}"))
}

/// The host as the policy takes it, and the port.
fn target_of(request: &Request<Incoming>) -> Option<(String, u16)> {
    let uri = request.uri();
    let port = match (request.method(), uri.scheme_str()) {
        (&Method::CONNECT, _) => uri.port_u16()?,
        (_, Some("http")) => uri.port_u16().unwrap_or(80),
        _ => return None,
    };
    let host = uri.host()?.trim_matches(['[', ']']).trim_end_matches('.').to_lowercase();
    // Anything else could mean more than one host to a person who is asked about it, or to the policy afterwards.
    (HostPattern::is_name(&host) || host.parse::<std::net::IpAddr>().is_ok()).then_some((host, port))
}

/// Whether it is this machine, or may be an address in another spelling, which the user's proxy would take for an allowed name.
fn needs_screening_here(host: &str) -> bool {
    let last = host.rsplit('.').next().unwrap_or_default();
    let is_odd_name = || last == "localhost" || last.starts_with(|first: char| first.is_ascii_digit());
    host.parse()
        .map_or_else(|_| is_odd_name(), |address: std::net::IpAddr| address.to_canonical().is_loopback())
}

struct Forwarder {
    users_own: Matcher,
    gate: Arc<Gate>,
}

impl Forwarder {
    async fn forward(&self, mut request: Request<Incoming>) -> Result<Answer, Failure> {
        let malformed =
            || (StatusCode::BAD_REQUEST, "The sandbox's proxy takes CONNECT, or an http:// URL.".to_owned());
        let (host, port) = target_of(&request).ok_or_else(malformed)?;
        self.gate.admit(&host, port).await.map_err(|why| (StatusCode::FORBIDDEN, why))?;
        let is_tunnel = request.method() == Method::CONNECT;
        let bracketed = if host.contains(':') { format!("[{host}]") } else { host.clone() };
        let named = if is_tunnel || port != 80 { format!("{bracketed}:{port}") } else { bracketed };
        let authority: Authority = named.parse().map_err(|_| malformed())?;
        let path = request
            .uri()
            .path_and_query()
            .filter(|_| !is_tunnel)
            .map_or("/", |path| path.as_str())
            .to_owned();
        let url =
            Uri::builder().scheme(if is_tunnel { "https" } else { "http" }).authority(authority.clone());
        let url = url.path_and_query(&*path).build().map_err(|_| malformed())?;

        let users_own = self.users_own.intercept(&url).filter(|_| !needs_screening_here(&host));
        let stream = match &users_own {
            Some(proxy) => connect_to_proxy(proxy.uri()).await?,
            None => self.connect(&host, port).await?,
        };
        let _ = stream.set_nodelay(true);
        let from_child = hyper::upgrade::on(&mut request);
        if is_tunnel && users_own.is_none() {
            tokio::spawn(tunnel(from_child, stream));
            return Ok(own_answer(StatusCode::OK, String::new()));
        }

        let headers = request.headers_mut();
        headers.remove("proxy-connection");
        headers.remove(PROXY_AUTHORIZATION);
        // Another would reach some other site that shares the server.
        headers.insert(HOST, HeaderValue::from_str(&named).map_err(|_| malformed())?);
        headers.extend(
            users_own.as_ref().and_then(|proxy| Some((PROXY_AUTHORIZATION, proxy.basic_auth()?.clone()))),
        );
        if is_tunnel {
            headers.remove(CONNECTION);
            *request.uri_mut() = authority.into();
            return exchange(stream, request.map(|_| Empty::<Bytes>::new()), from_child).await;
        }
        *request.uri_mut() = if users_own.is_some() { url } else { path.parse().map_err(|_| malformed())? };
        exchange(stream, request, from_child).await
    }

    /// To the very addresses that were checked, since a second lookup may give others.
    async fn connect(&self, host: &str, port: u16) -> Result<TcpStream, Failure> {
        let resolved = match host {
            "localhost" => LOCALHOST.map(|address| SocketAddr::new(address, port)).to_vec(),
            _ => tokio::net::lookup_host((host, port))
                .await
                .map_err(|error| unreachable(host, error))?
                .collect(),
        };
        let mut last_error = io::Error::from(io::ErrorKind::AddrNotAvailable);
        for address in self.gate.screen(host, resolved).map_err(|why| (StatusCode::FORBIDDEN, why))? {
            match tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
                Ok(Ok(stream)) => return Ok(stream),
                Ok(Err(error)) => last_error = error,
                Err(elapsed) => last_error = elapsed.into(),
            }
        }
        Err(unreachable(host, last_error))
    }
}

async fn connect_to_proxy(proxy: &Uri) -> Result<TcpStream, Failure> {
    let host = proxy.host().filter(|_| proxy.scheme_str() == Some("http"));
    let host = host.ok_or_else(|| unreachable("your proxy", "only one with an http:// URL is supported"))?;
    let address = (host.trim_matches(['[', ']']), proxy.port_u16().unwrap_or(80));
    TcpStream::connect(address).await.map_err(|error| unreachable("your proxy", error))
}

/// Sends one request, and joins the two connections if its answer says so.
async fn exchange<B>(stream: TcpStream, request: Request<B>, from_child: OnUpgrade) -> Result<Answer, Failure>
where
    B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    let (failed, is_tunnel) = (|error| unreachable("the server", error), request.method() == Method::CONNECT);
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(failed)?;
    tokio::spawn(connection.with_upgrades());
    let mut response = sender.send_request(request).await.map_err(failed)?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS || (is_tunnel && response.status().is_success()) {
        let to_server: Upgraded = hyper::upgrade::on(&mut response).await.map_err(failed)?;
        tokio::spawn(tunnel(from_child, TokioIo::new(to_server)));
    }
    Ok(response.map(Either::Left))
}

async fn tunnel(
    from_child: OnUpgrade,
    mut to_server: impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin,
) {
    if let Ok(from_child) = from_child.await {
        let mut from_child = TokioIo::new(from_child);
        let _ = tokio::io::copy_bidirectional_with_sizes(
            &mut from_child,
            &mut to_server,
            TUNNEL_BUFFER,
            TUNNEL_BUFFER,
        )
        .await;
    }
}
