//! A listener's certificate, and the authority that its clients' must come from.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig, crypto};

use crate::config::Listener;

fn unusable(key: &str, path: &Path, problem: impl Display) -> String {
    format!("cannot use {key}, {}: {problem}", path.display())
}

fn certificates(key: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(chain) if chain.is_empty() => Err(unusable(key, path, "it holds no certificate in PEM form")),
        read => read.map_err(|error| unusable(key, path, error)),
    }
}

pub fn acceptor(settings: &Listener) -> Result<Option<TlsAcceptor>, String> {
    let (Some(cert_path), Some(key_path)) = (&settings.tls_cert, &settings.tls_key) else { return Ok(None) };
    let chain = certificates("tls_cert", cert_path)?;
    let key = PrivateKeyDer::from_pem_file(key_path).map_err(|error| match error {
        pem::Error::Io(error) => unusable("tls_key", key_path, error),
        // The parser's own message may quote the file.
        _ => unusable("tls_key", key_path, "it holds no unencrypted private key in PEM form"),
    })?;
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let clients = match &settings.tls_client_ca {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let mut roots = RootCertStore::empty();
            for certificate in certificates("tls_client_ca", path)? {
                roots.add(certificate).map_err(|error| unusable("tls_client_ca", path, error))?;
            }
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build();
            verifier.map_err(|error| unusable("tls_client_ca", path, error))?
        }
    };
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_client_cert_verifier(clients).with_single_cert(chain, key))
        .map_err(|error| format!("tls_key and tls_cert do not go together: {error}"))?;
    Ok(Some(Arc::new(config).into()))
}
