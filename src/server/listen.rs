//! Addresses, and the TCP and Unix sockets that listen on them.

use std::{fmt, io, net::ToSocketAddrs, path::PathBuf, str::FromStr};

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
        if let Some(path) = text
            .strip_prefix("unix://")
            .or_else(|| text.strip_prefix("unix:"))
        {
            return std::path::absolute(path)
                .map(Self::Unix)
                .map_err(|error| error.to_string());
        }
        match text.rsplit_once(':') {
            Some((host, port))
                if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() =>
            {
                Ok(Self::Tcp(text.to_owned()))
            }
            _ => Err("expected HOST:PORT or unix:PATH".to_owned()),
        }
    }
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
            Address::Unix(path) => bind_unix(path).map(|socket| Self {
                address: address.clone(),
                socket,
            }),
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
                let peer = stream
                    .peer_cred()
                    .map_or_else(|_| "unix".to_owned(), |it| format!("unix:uid={}", it.uid()));
                let (reader, writer) = stream.into_split();
                Ok((
                    Box::new(tokio::io::join(
                        super::authority::MendedAuthority::new(reader),
                        writer,
                    )),
                    peer,
                ))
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
    let address = name
        .to_socket_addrs()?
        .min_by_key(|it| it.is_ipv6())
        .ok_or(io::ErrorKind::AddrNotAvailable)?;
    if !may_be_remote && !address.ip().to_canonical().is_loopback() {
        return Err(io::Error::other(
            "tokens would cross the network in plain text. Give --tls-cert and --tls-key, or --allow-plaintext if a \
             sidecar encrypts",
        ));
    }
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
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
fn bind_unix(path: &std::path::Path) -> io::Result<Socket> {
    use std::os::unix::{fs::FileTypeExt, net::UnixStream};
    let is_socket = path
        .symlink_metadata()
        .is_ok_and(|it| it.file_type().is_socket());
    // What a server that was killed has left behind.
    if is_socket
        && UnixStream::connect(path)
            .is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    {
        std::fs::remove_file(path)?;
    }
    tokio::net::UnixListener::bind(path).map(Socket::Unix)
}

#[cfg(not(unix))]
fn bind_unix(_: &std::path::Path) -> io::Result<Socket> {
    Err(io::ErrorKind::Unsupported.into())
}
