//! TLS and mutual TLS. New connections use whatever the files held when they last loaded. An open
//! one is affected only if its client's authority has been taken out of them.

use std::{
    error::Error,
    future::pending,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::sync::watch;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        crypto::{CryptoProvider, ring},
        pki_types::{CertificateDer, PrivateKeyDer, UnixTime, pem::PemObject},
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
    loaded: watch::Sender<Loaded>,
}

struct Loaded {
    acceptor: TlsAcceptor,
    client_verifier: Arc<dyn ClientCertVerifier>,
}

/// A client's certificate, verified in its handshake.
pub struct ClientCertificate {
    leaf: CertificateDer<'static>,
    intermediates: Vec<CertificateDer<'static>>,
    verified_at: UnixTime,
    reloads: watch::Receiver<Loaded>,
}

impl Tls {
    pub fn load(files: TlsFiles) -> io::Result<Self> {
        Ok(Self {
            loaded: watch::Sender::new(load(&files)?),
            files,
        })
    }

    /// On an error, such as a key that has not caught up with its certificate, the last good files
    /// stay in use.
    pub fn reload(&self) -> io::Result<()> {
        self.loaded.send_replace(load(&self.files)?);
        Ok(())
    }

    pub async fn accept(
        &self,
        stream: Box<dyn Io>,
    ) -> io::Result<(Box<dyn Io>, Option<ClientCertificate>)> {
        // Before the handshake, so that a reload during it is not missed.
        let mut reloads = self.loaded.subscribe();
        let acceptor = reloads.borrow_and_update().acceptor.clone();
        let stream = acceptor.accept(stream).await?;
        let (_, connection) = stream.get_ref();
        let certificate = match connection.peer_certificates() {
            Some([leaf, intermediates @ ..]) => Some(ClientCertificate {
                leaf: leaf.clone(),
                intermediates: intermediates.to_vec(),
                verified_at: UnixTime::now(),
                reloads,
            }),
            _ => None,
        };
        Ok((Box::new(stream), certificate))
    }
}

impl ClientCertificate {
    /// Its DNS names and URIs.
    pub fn names(&self) -> Vec<String> {
        let Ok(parsed) = webpki::EndEntityCert::try_from(&self.leaf) else {
            return Vec::new();
        };
        let names = parsed.valid_dns_names().chain(parsed.valid_uri_names());
        names.map(String::from).collect()
    }

    /// Returns once the files no longer hold an authority that vouches for it.
    pub async fn until_distrusted(mut self) {
        while self.reloads.changed().await.is_ok() {
            let verifier = self.reloads.borrow_and_update().client_verifier.clone();
            // As of the handshake, since a mesh's connections outlive its short-lived certificates.
            let verified =
                verifier.verify_client_cert(&self.leaf, &self.intermediates, self.verified_at);
            if verified.is_err() {
                return;
            }
        }
        pending().await
    }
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

fn load(files: &TlsFiles) -> io::Result<Loaded> {
    let client_verifier = match &files.client_authorities {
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
        .with_client_cert_verifier(client_verifier.clone())
        .with_single_cert(chain, key)
        .map_err(|error| file_error(&files.key, error))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Loaded {
        acceptor: Arc::new(config).into(),
        client_verifier,
    })
}
