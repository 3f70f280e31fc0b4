//! The requests to shut down.

use std::io;

#[cfg(unix)]
pub struct Shutdown(Vec<tokio::signal::unix::Signal>);

#[cfg(unix)]
impl Shutdown {
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        // Handled and ignored, a file size limit on the server is a failed write instead of its
        // death. The handler outlasts the stream that is dropped here.
        let file_too_large = SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw());
        drop(signal(file_too_large)?);

        let mut signals = vec![
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ];
        if stops_on_hangup() {
            signals.push(signal(SignalKind::hangup())?);
        }
        Ok(Self(signals))
    }

    pub async fn requested(&mut self) {
        let arrivals = self.0.iter_mut().map(|signal| Box::pin(signal.recv()));
        futures_util::future::select_all(arrivals).await;
    }
}

/// A handler would undo `nohup`, so there is one only where we can tell that it was not used.
#[cfg(unix)]
fn stops_on_hangup() -> bool {
    #[cfg(target_os = "linux")]
    return !crate::sys::ignores_hangup();
    #[cfg(not(target_os = "linux"))]
    return false;
}

#[cfg(windows)]
pub struct Shutdown(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Shutdown {
    pub fn listen() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub async fn requested(&mut self) {
        self.0.recv().await;
    }
}
