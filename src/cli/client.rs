//! How the client commands reach the service.

use std::{env, error::Error, fs, io, path::PathBuf, time::Duration};

use clap::Args;
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity},
};

use crate::{
    config::{about, read_token},
    engine::Role,
    proto::{job_service_client::JobServiceClient, terminal_service_client::TerminalServiceClient},
    server::{Address, DEFAULT_ADDRESS, StateOptions},
};

pub const PATIENCE: Duration = Duration::from_secs(5);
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
    #[arg(long, env = "TERMINALD_CLIENT_CERT", requires_all = ["ca_cert", "client_key"], value_name = "FILE", global = true)]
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
        self.0
            .clone()
            .map(|token| request.metadata_mut().insert("authorization", token));
        Ok(request)
    }
}

pub struct Clients {
    pub terminal: TerminalServiceClient<InterceptedService<Channel, Bearer>>,
    pub jobs: JobServiceClient<InterceptedService<Channel, Bearer>>,
}

impl ClientOptions {
    pub fn address(&self) -> io::Result<Address> {
        let listen = env::var("TERMINALD_LISTEN").unwrap_or_else(|_| DEFAULT_ADDRESS.to_owned());
        self.address.clone().map_or_else(
            || {
                listen
                    .split(',')
                    .next()
                    .unwrap_or_default()
                    .parse()
                    .map_err(io::Error::other)
            },
            Ok,
        )
    }

    pub fn url(&self) -> io::Result<String> {
        Ok(match self.address()? {
            Address::Tcp(address) => format!(
                "http{}://{address}",
                if self.ca_cert.is_some() { "s" } else { "" }
            ),
            Address::Unix(path) => format!("unix://{}", path.display()),
        })
    }

    pub async fn channel(&self) -> io::Result<Channel> {
        let url = self.url()?;
        let mut endpoint = Endpoint::from_shared(url.clone())
            .map_err(io::Error::other)?
            .connect_timeout(PATIENCE);
        if let (Some(authorities), Address::Tcp(_)) = (&self.ca_cert, self.address()?) {
            let read = |path: &PathBuf| fs::read(path).map_err(|error| about(path, error));
            let mut tls =
                ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(authorities)?));
            if let Some((certificate, key)) =
                self.client_cert.as_ref().zip(self.client_key.as_ref())
            {
                tls = tls.identity(Identity::from_pem(read(certificate)?, read(key)?));
            }
            tls = self
                .server_name
                .iter()
                .fold(tls, ClientTlsConfig::domain_name);
            endpoint = endpoint.tls_config(tls).map_err(io::Error::other)?;
        }
        let endpoint = endpoint
            .initial_stream_window_size(RECEIVE_WINDOW)
            .initial_connection_window_size(RECEIVE_WINDOW);
        endpoint.max_frame_size(MAX_FRAME_BYTES).connect().await.map_err(|error| {
            let cause = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
            let cause = cause.unwrap_or(&error).to_string();
            // `openssl req -x509` makes such a one unless it is told otherwise.
            let cause = if cause.contains("CaUsedAsEndEntity") {
                "its certificate is marked as an authority's. Make one with basicConstraints=critical,CA:FALSE"
            } else {
                &cause
            };
            io::Error::other(format!("cannot reach the service at {url}: {cause}"))
        })
    }

    pub async fn connect(&self, role: Role) -> io::Result<Clients> {
        let channel = self.channel().await?;
        let files = self.state.token_files()?;
        let token = match read_token(if role == Role::Admin {
            &files.admin
        } else {
            &files.agent
        }) {
            // The certificate may stand for it.
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.client_cert.is_some() => {
                None
            }
            Err(error) => {
                return Err(io::Error::other(format!(
                    "cannot read the token (see --state): {error}"
                )));
            }
            Ok(token) => Some(
                format!("Bearer {token}")
                    .parse()
                    .map_err(io::Error::other)?,
            ),
        };
        let service = InterceptedService::new(channel, Bearer(token));
        Ok(Clients {
            terminal: TerminalServiceClient::new(service.clone())
                .max_decoding_message_size(usize::MAX),
            jobs: JobServiceClient::new(service),
        })
    }
}
