//! How the client commands reach the service.

use std::{
    env,
    error::Error,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity},
};

use crate::{
    auth::read_token,
    caller::Role,
    error::with_path,
    proto::{job_service_client::JobServiceClient, terminal_service_client::TerminalServiceClient},
    server::{Address, DEFAULT_ADDRESS, StateOptions},
};

/// For a connection, and for a health check.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// Large enough that the server does not wait for credit while output is being printed.
const RECEIVE_WINDOW: u32 = 4 << 20;
const MAX_FRAME_BYTES: u32 = 256 << 10;

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct ClientOptions {
    /// HOST:PORT or unix:PATH [default: the first of TERMINALD_LISTEN, else 127.0.0.1:50051]
    #[arg(long, alias = "listen", env = "TERMINALD_ADDRESS", global = true)]
    address: Option<Address>,
    #[command(flatten)]
    pub state: StateOptions,
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, env = "TERMINALD_CA_CERT", value_name = "FILE", global = true)]
    ca_cert: Option<PathBuf>,
    /// The name in the server's certificate, if it is not the address's host
    #[arg(
        long,
        env = "TERMINALD_SERVER_NAME",
        requires = "ca_cert",
        value_name = "NAME",
        global = true
    )]
    server_name: Option<String>,
    /// A client certificate, in PEM
    #[arg(
        long,
        env = "TERMINALD_CLIENT_CERT",
        requires_all = ["ca_cert", "client_key"],
        value_name = "FILE",
        global = true
    )]
    client_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(
        long,
        env = "TERMINALD_CLIENT_KEY",
        requires = "client_cert",
        value_name = "FILE",
        global = true
    )]
    client_key: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(token) = &self.0 {
            request
                .metadata_mut()
                .insert("authorization", token.clone());
        }
        Ok(request)
    }
}

pub struct Clients {
    pub terminal: TerminalServiceClient<InterceptedService<Channel, Bearer>>,
    pub jobs: JobServiceClient<InterceptedService<Channel, Bearer>>,
}

impl ClientOptions {
    pub fn address(&self) -> io::Result<Address> {
        if let Some(address) = &self.address {
            return Ok(address.clone());
        }
        let listen = env::var("TERMINALD_LISTEN").unwrap_or_else(|_| DEFAULT_ADDRESS.to_owned());
        let first = listen.split(',').next().unwrap_or_default();
        first.parse().map_err(io::Error::other)
    }

    pub fn url(&self) -> io::Result<String> {
        Ok(match self.address()? {
            Address::Tcp(address) if self.ca_cert.is_some() => format!("https://{address}"),
            Address::Tcp(address) => format!("http://{address}"),
            Address::Unix(path) => format!("unix://{}", path.display()),
        })
    }

    pub async fn channel(&self) -> io::Result<Channel> {
        let url = self.url()?;
        let mut endpoint = Endpoint::from_shared(url.clone())
            .map_err(io::Error::other)?
            .connect_timeout(ANSWER_TIMEOUT)
            .initial_stream_window_size(RECEIVE_WINDOW)
            .initial_connection_window_size(RECEIVE_WINDOW)
            .max_frame_size(MAX_FRAME_BYTES);
        if let Some(authorities) = &self.ca_cert
            && let Address::Tcp(_) = self.address()?
        {
            let tls = self.tls_config(authorities)?;
            endpoint = endpoint.tls_config(tls).map_err(io::Error::other)?;
        }
        endpoint.connect().await.map_err(|error| {
            let cause = explain_connect_error(&error);
            io::Error::other(format!("cannot reach the service at {url}: {cause}"))
        })
    }

    pub async fn connect(&self, role: Role) -> io::Result<Clients> {
        let channel = self.channel().await?;
        let service = InterceptedService::new(channel, self.bearer(role)?);
        let terminal = TerminalServiceClient::new(service.clone());
        Ok(Clients {
            terminal: terminal.max_decoding_message_size(usize::MAX),
            jobs: JobServiceClient::new(service),
        })
    }

    fn tls_config(&self, authorities: &Path) -> io::Result<ClientTlsConfig> {
        let read = |path: &Path| fs::read(path).map_err(|error| with_path(path, error));
        let authorities = Certificate::from_pem(read(authorities)?);
        let mut tls = ClientTlsConfig::new().ca_certificate(authorities);
        if let Some(certificate) = &self.client_cert
            && let Some(key) = &self.client_key
        {
            tls = tls.identity(Identity::from_pem(read(certificate)?, read(key)?));
        }
        if let Some(name) = &self.server_name {
            tls = tls.domain_name(name);
        }
        Ok(tls)
    }

    fn bearer(&self, role: Role) -> io::Result<Bearer> {
        let files = self.state.token_files()?;
        let file = if role == Role::Admin {
            &files.admin
        } else {
            &files.agent
        };
        match read_token(file) {
            Ok(token) => {
                let header = format!("Bearer {token}").parse();
                Ok(Bearer(Some(header.map_err(io::Error::other)?)))
            }
            // The certificate may stand for it.
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.client_cert.is_some() => {
                Ok(Bearer(None))
            }
            Err(error) => Err(io::Error::other(format!(
                "cannot read the token (see --state): {error}"
            ))),
        }
    }
}

/// The outer errors say only that the transport failed.
fn explain_connect_error(error: &dyn Error) -> String {
    let mut innermost = error;
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    let cause = innermost.to_string();
    // `openssl req -x509` makes such a certificate unless it is told otherwise.
    if cause.contains("CaUsedAsEndEntity") {
        return "its certificate is marked as an authority's. Make one with \
                basicConstraints=critical,CA:FALSE"
            .to_owned();
    }
    cause
}
