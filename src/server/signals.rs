//! The requests to shut down.

use std::io;

#[cfg(unix)]
pub struct Shutdown(Vec<tokio::signal::unix::Signal>);

#[cfg(unix)]
impl Shutdown {
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        // Handled and ignored, a file size limit on the server is a failed write instead of its death.
        _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
        let kinds = [
            SignalKind::terminate(),
            SignalKind::interrupt(),
            #[cfg(target_os = "linux")]
            SignalKind::hangup(),
        ];
        // A handler would undo `nohup`.
        #[cfg(target_os = "linux")]
        let kinds = kinds
            .into_iter()
            .filter(|&kind| kind != SignalKind::hangup() || !crate::sys::ignores_hangup());
        kinds
            .into_iter()
            .map(signal)
            .collect::<io::Result<_>>()
            .map(Self)
    }

    pub async fn requested(&mut self) {
        futures_util::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv())))
            .await;
    }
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
