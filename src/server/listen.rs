//! Addresses, and the TCP and Unix sockets that listen on them.

use std::{
    fmt, io,
    net::{SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    str::FromStr,
};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpSocket},
};

const BACKLOG: u32 = 4096;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Tcp(String),
    Unix(PathBuf),
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unix_path = text.strip_prefix("unix://").or(text.strip_prefix("unix:"));
        if let Some(path) = unix_path {
            let path = std::path::absolute(path).map_err(|error| error.to_string())?;
            return Ok(Self::Unix(path));
        }
        if !is_host_and_port(text) {
            return Err("expected HOST:PORT or unix:PATH".to_owned());
        }
        Ok(Self::Tcp(text.to_owned()))
    }
}

fn is_host_and_port(text: &str) -> bool {
    let Some((host, port)) = text.rsplit_once(':') else {
        return false;
    };
    !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => formatter.write_str(address),
            Self::Unix(path) => write!(formatter, "unix:{}", path.display()),
        }
    }
}

pub struct Listener {
    /// With the real port, if port 0 was asked for.
    pub address: Address,
    socket: Socket,
}

enum Socket {
    Tcp(TcpListener),
    #[cfg(unix)]
    Unix(tokio::net::UnixListener),
}

impl Listener {
    /// Unless `may_be_remote`, only loopback will do.
    pub fn bind(address: &Address, may_be_remote: bool) -> io::Result<Self> {
        let bound = match address {
            Address::Tcp(name) => bind_tcp(name, may_be_remote),
            Address::Unix(path) => bind_unix(path),
        };
        bound.map_err(|error| {
            io::Error::new(error.kind(), format!("cannot listen on {address}: {error}"))
        })
    }

    /// Returns the stream and a name for its peer.
    pub async fn accept(&self) -> io::Result<(Box<dyn Io>, String)> {
        match &self.socket {
            Socket::Tcp(listener) => {
                let (stream, peer) = listener.accept().await?;
                _ = stream.set_nodelay(true);
                Ok((Box::new(stream), peer.to_string()))
            }
            #[cfg(unix)]
            Socket::Unix(listener) => {
                let (stream, _) = listener.accept().await?;
                let peer = match stream.peer_cred() {
                    Ok(credentials) => format!("unix:uid={}", credentials.uid()),
                    Err(_) => "unix".to_owned(),
                };
                let (reader, writer) = stream.into_split();
                let reader = super::authority::AuthorityRewriter::new(reader);
                Ok((Box::new(tokio::io::join(reader, writer)), peer))
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.address {
            _ = std::fs::remove_file(path);
        }
    }
}

fn bind_tcp(name: &str, may_be_remote: bool) -> io::Result<Listener> {
    let addresses = name.to_socket_addrs()?;
    let ipv4_first = addresses.min_by_key(SocketAddr::is_ipv6);
    let address = ipv4_first.ok_or(io::ErrorKind::AddrNotAvailable)?;
    if !may_be_remote && !address.ip().to_canonical().is_loopback() {
        return Err(io::Error::other(
            "tokens would cross the network in plain text. Give --tls-cert and --tls-key, or \
             --allow-plaintext if a sidecar encrypts",
        ));
    }
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // On Windows this option would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    let listener = socket.listen(BACKLOG)?;
    Ok(Listener {
        address: Address::Tcp(listener.local_addr()?.to_string()),
        socket: Socket::Tcp(listener),
    })
}

#[cfg(unix)]
fn bind_unix(path: &Path) -> io::Result<Listener> {
    if is_abandoned_socket(path) {
        std::fs::remove_file(path)?;
    }
    let listener = tokio::net::UnixListener::bind(path)?;
    Ok(Listener {
        address: Address::Unix(path.to_owned()),
        socket: Socket::Unix(listener),
    })
}

/// Whether `path` is what a server that was killed has left behind.
#[cfg(unix)]
fn is_abandoned_socket(path: &Path) -> bool {
    use std::os::unix::{fs::FileTypeExt, net::UnixStream};
    let found = path.symlink_metadata();
    if !found.is_ok_and(|found| found.file_type().is_socket()) {
        return false;
    }
    UnixStream::connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

#[cfg(not(unix))]
fn bind_unix(_: &Path) -> io::Result<Listener> {
    Err(io::ErrorKind::Unsupported.into())
}
