//! TLS and mutual TLS. New connections use whatever the files held when they last loaded.

use std::{
    error::Error,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::RwLock;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        crypto::{CryptoProvider, ring},
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::{WebPkiClientVerifier, danger::ClientCertVerifier},
    },
};

use super::listen::Io;
use crate::error::with_path;

#[derive(Clone)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub client_authorities: Option<PathBuf>,
}

pub struct Tls {
    files: TlsFiles,
    acceptor: RwLock<TlsAcceptor>,
}

impl Tls {
    pub fn load(files: TlsFiles) -> io::Result<Self> {
        Ok(Self {
            acceptor: RwLock::new(load_acceptor(&files)?),
            files,
        })
    }

    /// On an error, such as a key that has not caught up with its certificate, the last good files
    /// stay in use.
    pub fn reload(&self) -> io::Result<()> {
        let reloaded = load_acceptor(&self.files)?;
        *self.acceptor.write() = reloaded;
        Ok(())
    }

    /// Also returns the DNS names and URIs in the client's verified certificate.
    pub async fn accept(&self, stream: Box<dyn Io>) -> io::Result<(Box<dyn Io>, Vec<String>)> {
        let acceptor = self.acceptor.read().clone();
        let stream = acceptor.accept(stream).await?;
        let (_, connection) = stream.get_ref();
        let names = match connection.peer_certificates() {
            Some([leaf, ..]) => names_in(leaf),
            _ => Vec::new(),
        };
        Ok((Box::new(stream), names))
    }
}

fn names_in(certificate: &CertificateDer<'_>) -> Vec<String> {
    let Ok(parsed) = webpki::EndEntityCert::try_from(certificate) else {
        return Vec::new();
    };
    let names = parsed.valid_dns_names().chain(parsed.valid_uri_names());
    names.map(String::from).collect()
}

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but the other provider is a large C build"
)]
pub fn cryptography() -> CryptoProvider {
    ring::default_provider()
}

fn file_error(path: &Path, error: impl Into<Box<dyn Error + Send + Sync>>) -> io::Error {
    with_path(path, io::Error::other(error))
}

fn load_certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let sections = CertificateDer::pem_file_iter(path).map_err(|error| file_error(path, error))?;
    let mut certificates = Vec::new();
    for section in sections {
        certificates.push(section.map_err(|error| file_error(path, error))?);
    }
    if certificates.is_empty() {
        return Err(file_error(path, "there is no PEM certificate in it"));
    }
    Ok(certificates)
}

fn load_client_verifier(authorities: &Path) -> io::Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    for root in load_certificates(authorities)? {
        roots
            .add(root)
            .map_err(|error| file_error(authorities, error))?;
    }
    WebPkiClientVerifier::builder_with_provider(roots.into(), cryptography().into())
        .build()
        .map_err(|error| file_error(authorities, error))
}

fn load_acceptor(files: &TlsFiles) -> io::Result<TlsAcceptor> {
    let verifier = match &files.client_authorities {
        Some(path) => load_client_verifier(path)?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let key =
        PrivateKeyDer::from_pem_file(&files.key).map_err(|error| file_error(&files.key, error))?;
    let chain = load_certificates(&files.certificate)?;
    let builder = ServerConfig::builder_with_provider(cryptography().into())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let mut config = builder
        .with_client_cert_verifier(verifier)
        .with_single_cert(chain, key)
        .map_err(|error| file_error(&files.key, error))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
