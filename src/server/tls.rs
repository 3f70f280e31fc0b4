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
        server::WebPkiClientVerifier,
    },
};

use super::listen::Io;
use crate::config;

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
            acceptor: RwLock::new(acceptor(&files)?),
            files,
        })
    }

    /// On an error, such as a key that has not caught up with its certificate, the last good files stay in use.
    pub fn reload(&self) -> io::Result<()> {
        acceptor(&self.files).map(|acceptor| *self.acceptor.write() = acceptor)
    }

    /// Also returns the DNS names and URIs in the client's verified certificate.
    pub async fn accept(&self, stream: Box<dyn Io>) -> io::Result<(Box<dyn Io>, Vec<String>)> {
        let acceptor = self.acceptor.read().clone();
        let stream = acceptor.accept(stream).await?;
        let leaf = stream
            .get_ref()
            .1
            .peer_certificates()
            .and_then(<[_]>::first);
        let leaf = leaf.and_then(|leaf| webpki::EndEntityCert::try_from(leaf).ok());
        let names = leaf
            .iter()
            .flat_map(|leaf| leaf.valid_dns_names().chain(leaf.valid_uri_names()))
            .map(String::from)
            .collect();
        Ok((Box::new(stream), names))
    }
}

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but the other provider is a large C build"
)]
pub fn cryptography() -> CryptoProvider {
    ring::default_provider()
}

fn about<E: Into<Box<dyn Error + Send + Sync>>>(path: &Path) -> impl Fn(E) -> io::Error {
    move |error| config::about(path, io::Error::other(error))
}

fn certificates(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(about(path))?;
    if found.is_empty() {
        Err(about(path)("there is no PEM certificate in it"))
    } else {
        Ok(found)
    }
}

fn acceptor(files: &TlsFiles) -> io::Result<TlsAcceptor> {
    let verifier = match &files.client_authorities {
        Some(path) => {
            let mut roots = RootCertStore::empty();
            certificates(path)?
                .into_iter()
                .try_for_each(|root| roots.add(root))
                .map_err(about(path))?;
            WebPkiClientVerifier::builder_with_provider(roots.into(), cryptography().into())
                .build()
                .map_err(about(path))?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let key = PrivateKeyDer::from_pem_file(&files.key).map_err(about(&files.key))?;
    let builder = ServerConfig::builder_with_provider(cryptography().into())
        .with_safe_default_protocol_versions();
    let builder = builder
        .map_err(io::Error::other)?
        .with_client_cert_verifier(verifier);
    let mut config = builder
        .with_single_cert(certificates(&files.certificate)?, key)
        .map_err(about(&files.key))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}
