//! Reaching a host over TCP, TLS or a WebSocket, or saying precisely why that fails.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use futures_util::StreamExt;
use hotplate_protocol::Command;
use hotplate_protocol::host::Authenticate;
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{self, AlertDescription, ClientConfig, RootCertStore};
use tokio_tungstenite::tungstenite;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;

use crate::endpoint::{Credentials, Endpoint, Remote};
use crate::error::Error;
use crate::frames::{Duplex, Frames, Writer, frame, over_bytes};

pub(crate) async fn open(endpoint: &Endpoint, remote: &Remote) -> Result<(Frames, Writer), Error> {
    let addresses = tokio::net::lookup_host((&*remote.hostname, remote.port)).await;
    let addresses: Vec<_> = addresses
        .map_err(|error| endpoint.unusable(format_args!("its name cannot be resolved: {error}")))?
        .collect();
    let socket = TcpStream::connect(&addresses[..]).await.map_err(|error| match error.kind() {
        ErrorKind::ConnectionRefused => endpoint.absent("the connection was refused"),
        _ => endpoint.unusable(error),
    })?;
    let _ = socket.set_nodelay(true);
    let _ = rustix::net::sockopt::set_socket_keepalive(&socket, true);
    let _ = rustix::net::sockopt::set_tcp_keepidle(&socket, std::time::Duration::from_secs(60));
    let stream: Box<dyn Duplex> = if remote.is_secure {
        let config =
            tls_config(&endpoint.credentials).map_err(|problem| endpoint.bad_certificate(problem))?;
        let name = ServerName::try_from(remote.hostname.clone()).map_err(|error| endpoint.unusable(error))?;
        let secured = tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, socket).await;
        Box::new(secured.map_err(|error| explain(endpoint, &error))?)
    } else {
        Box::new(socket)
    };
    let token = endpoint.credentials.token.clone();
    let Some(url) = &remote.websocket else {
        let (frames, mut writer) = over_bytes(stream);
        // Without a token, the host's refusal of this comes at once, and says that it needs one.
        let first = match token {
            Some(token) => frame(Authenticate::NAME, &Authenticate { token }, None, None)?,
            None => frame("Subscribe", &serde_json::json!({ "events": [] }), None, None)?,
        };
        // If this fails, the reason is what will be read.
        writer.write(&[first]).await;
        return Ok((frames, writer));
    };
    let mut request = url.into_client_request().map_err(|error| endpoint.unusable(error))?;
    if let Some(token) = token {
        let header = format!("Bearer {token}")
            .parse()
            .map_err(|_| endpoint.unusable("the token has characters that no token has"))?;
        request.headers_mut().insert("authorization", header);
    }
    let config = WebSocketConfig::default().max_message_size(None).max_frame_size(None);
    let (socket, _) = tokio_tungstenite::client_async_with_config(request, stream, Some(config))
        .await
        .map_err(|error| refusal(endpoint, error))?;
    let (sink, messages) = socket.split();
    Ok((Frames::Messages(messages), Writer::Messages(sink)))
}

fn refusal(endpoint: &Endpoint, error: tungstenite::Error) -> Error {
    match error {
        tungstenite::Error::Http(response) => {
            let mut body: serde_json::Value =
                serde_json::from_slice(response.body().as_deref().unwrap_or_default()).unwrap_or_default();
            let error = body.get_mut("error").and_then(|error| serde_json::from_value(error.take()).ok());
            error.map_or_else(
                || endpoint.unusable(format_args!("it answers {}", response.status())),
                Error::Call,
            )
        }
        tungstenite::Error::Io(error) => explain(endpoint, &error),
        error => endpoint.unusable(format_args!("{MISMATCH} ({error})")),
    }
}

pub(crate) const MISMATCH: &str = "it does not answer in this protocol; check the URL's scheme against what `hotplate serve` printed, and the listener's allow-list";

pub(crate) fn explain(endpoint: &Endpoint, error: &std::io::Error) -> Error {
    endpoint.bad_certificate(match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
        Some(rustls::Error::AlertReceived(AlertDescription::CertificateRequired)) => {
            "it requires a client certificate".to_owned()
        }
        Some(rustls::Error::AlertReceived(alert)) => {
            format!("it refused the TLS handshake or the client certificate ({alert:?})")
        }
        Some(rustls::Error::InvalidCertificate(problem))
            if format!("{problem:?}").contains("CaUsedAsEndEntity") =>
        {
            "its certificate is an authority's; a server's own needs basicConstraints=CA:FALSE".to_owned()
        }
        Some(rustls::Error::InvalidCertificate(problem)) => {
            format!("its certificate is not trusted: {problem}")
        }
        _ => return endpoint.unusable(format_args!("{MISMATCH} ({error})")),
    })
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))
}

fn tls_config(credentials: &Credentials) -> Result<ClientConfig, String> {
    let trusted = credentials
        .authority
        .as_deref()
        .map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted);
    let builder =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots);
    let Some((certificate, key)) = &credentials.identity else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_file(key)
        .map_err(|_| format!("cannot read a private key in PEM form from {}", key.display()))?;
    builder
        .with_client_auth_cert(certificates(certificate)?, key)
        .map_err(|error| format!("the client certificate cannot be used: {error}"))
}
