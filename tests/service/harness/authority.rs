//! A throwaway certificate authority.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, SanType};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use super::{Client, Server, Setup};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate and its key.
    pub fn issue(&self, name: &str) -> (String, String) {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
        let kind = if name.contains("://") {
            SanType::URI
        } else {
            SanType::DnsName
        };
        params.subject_alt_names = vec![kind(name.try_into().unwrap())];
        (
            params.signed_by(&key, &self.0).unwrap().pem(),
            key.serialize_pem(),
        )
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn install(&self, setup: &Setup) {
        let (certificate, key) = self.issue("localhost");
        setup
            .write("tls/server.pem", certificate)
            .write("tls/server.key", key)
            .write("tls/ca.pem", self.pem());
    }

    pub fn client(
        &self,
        server: &Server,
        identity: Option<(String, String)>,
        token: Option<&str>,
    ) -> Client {
        let mut tls = ClientTlsConfig::new()
            .domain_name("localhost")
            .ca_certificate(Certificate::from_pem(self.pem()));
        if let Some((certificate, key)) = identity {
            tls = tls.identity(Identity::from_pem(certificate, key));
        }
        let endpoint = Endpoint::from_shared(format!("https://{}", server.addresses[0])).unwrap();
        Client::new(endpoint.tls_config(tls).unwrap().connect_lazy(), token)
    }
}

/// The flags for what `install` writes.
pub const TLS: [&str; 4] = [
    "--tls-cert",
    "tls/server.pem",
    "--tls-key",
    "tls/server.key",
];
