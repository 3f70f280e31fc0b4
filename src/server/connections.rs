//! Accepts and serves connections, within bounds that a caller with no token cannot use up: when
//! room runs out, the oldest connection that has not authenticated is closed.

use std::{
    collections::BTreeMap,
    future::{pending, poll_fn},
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    listen::{Io, Listener},
    tls::{ClientCertificate, Tls},
};
use crate::{
    api::{Api, Connection},
    budget::Budget,
};

const MAX_ANONYMOUS: usize = 1024;
/// For the TLS handshake and the first request's headers together.
const FIRST_CALL_PATIENCE: Duration = Duration::from_secs(10);
/// Also how long an HTTP/1 connection may be idle. It is above what proxies use, so that they are
/// the ones to close.
const HEADER_PATIENCE: Duration = Duration::from_secs(620);
const MAX_HEADER_BYTES: u32 = 32 << 10;
const MAX_STREAMS: u32 = 1024;
const RECEIVE_WINDOW: u32 = 1 << 20;
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(60);
const KEEPALIVE_PATIENCE: Duration = Duration::from_secs(30);
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// At shutdown, a connection that is owed no answer is closed once it has been quiet this long.
const QUIET_TIME: Duration = Duration::from_millis(400);
/// Closing a listener resets the connections that wait in it, so they get this long to come in.
const BACKLOG_TIME: Duration = Duration::from_millis(5);

pub struct Connections {
    api: Arc<Api>,
    budget: Budget,
    http: Builder<TokioExecutor>,
    limit: usize,
    open: Mutex<Open>,
    listeners: Tasks,
    connections: Tasks,
}

/// Tasks that end together.
#[derive(Default)]
struct Tasks {
    tracker: TaskTracker,
    closing: CancellationToken,
}

impl Tasks {
    async fn close(&self) {
        self.closing.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

#[derive(Default)]
struct Open {
    count: usize,
    next_number: u64,
    /// Oldest first. Some may have authenticated since they were last looked at.
    anonymous: BTreeMap<u64, Anonymous>,
}

struct Anonymous {
    connection: Arc<Connection>,
    eviction: CancellationToken,
}

impl Open {
    /// Takes the oldest off the list. Returns whether it was still anonymous, and so is closing.
    fn evict_oldest(&mut self) -> bool {
        let Some((_, oldest)) = self.anonymous.pop_first() else {
            return false;
        };
        if oldest.connection.is_authenticated() {
            return false;
        }
        oldest.eviction.cancel();
        true
    }

    /// Returns whether there was an anonymous connection to close.
    fn make_room(&mut self) -> bool {
        while !self.anonymous.is_empty() {
            if self.evict_oldest() {
                return true;
            }
        }
        false
    }
}

impl Connections {
    pub fn new(api: Arc<Api>, budget: Budget, limit: usize) -> Arc<Self> {
        let mut http = Builder::new(TokioExecutor::new());
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_PATIENCE)
            .max_buf_size(2 * MAX_HEADER_BYTES as usize)
            // Otherwise a reply may be copied to a buffer that the budget knows nothing of.
            .writev(true);
        http.http2()
            .timer(TokioTimer::new())
            .max_concurrent_streams(MAX_STREAMS)
            .max_header_list_size(MAX_HEADER_BYTES)
            // A client may well cancel all of its calls at once.
            .max_pending_accept_reset_streams(MAX_STREAMS as usize)
            .initial_stream_window_size(RECEIVE_WINDOW)
            .initial_connection_window_size(RECEIVE_WINDOW)
            .keep_alive_interval(KEEPALIVE_INTERVAL)
            .keep_alive_timeout(KEEPALIVE_PATIENCE);
        Arc::new(Self {
            api,
            budget,
            http,
            limit,
            open: Mutex::default(),
            listeners: Tasks::default(),
            connections: Tasks::default(),
        })
    }

    pub fn accept_from(self: &Arc<Self>, listener: Listener, tls: Option<Arc<Tls>>) {
        let accepting = self.clone().accept_until_closed(listener, tls);
        self.listeners.tracker.spawn(accepting);
    }

    async fn accept_until_closed(self: Arc<Self>, listener: Listener, tls: Option<Arc<Tls>>) {
        let mut closed = pin!(async {
            self.listeners.closing.cancelled().await;
            sleep(BACKLOG_TIME).await;
        });
        loop {
            let accepted = tokio::select! {
                biased;
                () = &mut closed => return,
                accepted = listener.accept() => accepted,
            };
            match accepted {
                Ok((stream, peer)) => self.add(stream, peer, tls.clone()),
                // Most likely the server is out of descriptors.
                Err(error) => {
                    tracing::debug!(%error, "cannot accept a connection");
                    sleep(ACCEPT_RETRY_INTERVAL).await;
                }
            }
        }
    }

    /// Stops listening, lets each connection send what it has, and closes it.
    pub async fn close(&self) {
        // A proxy dials again as soon as a connection closes, and must then find the port shut.
        self.listeners.close().await;
        self.connections.close().await;
    }

    fn add(self: &Arc<Self>, stream: Box<dyn Io>, peer: String, tls: Option<Arc<Tls>>) {
        let mut open = self.open.lock();
        if open.count >= self.limit && !open.make_room() {
            tracing::warn!(
                limit = self.limit,
                "refused a connection: the limit is reached"
            );
            return;
        }
        if open.anonymous.len() >= MAX_ANONYMOUS {
            open.evict_oldest();
        }
        let number = open.next_number;
        let connection = Arc::new(Connection::new(peer));
        let eviction = CancellationToken::new();
        let anonymous = Anonymous {
            connection: connection.clone(),
            eviction: eviction.clone(),
        };
        open.anonymous.insert(number, anonymous);
        open.next_number += 1;
        open.count += 1;

        let this = self.clone();
        self.connections.tracker.spawn(async move {
            tokio::select! {
                biased;
                () = eviction.cancelled() => {}
                () = this.serve(stream, tls, &connection) => {}
                () = until_first_call_is_late(&connection) => {}
                () = connection.until_in_the_way(&this.budget) => {
                    let peer = &*connection.peer;
                    tracing::warn!(peer, "closed a connection whose unread replies held memory");
                }
            }
            let mut open = this.open.lock();
            open.anonymous.remove(&number);
            open.count -= 1;
        });
    }

    async fn serve(
        &self,
        mut stream: Box<dyn Io>,
        tls: Option<Arc<Tls>>,
        connection: &Arc<Connection>,
    ) {
        let mut closing = pin!(async {
            self.connections.closing.cancelled().await;
            // Its first call may be on the way, and should be told that nothing ran.
            if !connection.has_called() {
                sleep(QUIET_TIME).await;
            }
        });
        let mut certificate = None;
        if let Some(tls) = tls {
            let accepted = tokio::select! {
                biased;
                accepted = Box::pin(tls.accept(stream)) => accepted,
                () = &mut closing => return,
            };
            match accepted {
                Ok(secured) => (stream, certificate) = secured,
                Err(error) => {
                    tracing::debug!(%error, peer = &*connection.peer, "TLS failed");
                    return;
                }
            }
        }
        if let Some(certificate) = &certificate {
            _ = connection.certificate_names.set(certificate.names());
        }
        let service = service_fn(|request| self.api.handle(request, connection));
        let mut serving = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            () = until_distrusted(certificate) => {
                let peer = &*connection.peer;
                tracing::warn!(peer, "closed a connection whose client authority was removed");
                return;
            }
            _ = &mut serving => return,
            () = closing => {}
        }
        serving.as_mut().graceful_shutdown();
        if connection.is_owed_an_answer() {
            _ = serving.await;
        } else {
            _ = timeout(QUIET_TIME * 3, serve_until_quiet(serving)).await;
        }
    }
}

/// Never ready for a client with no certificate.
async fn until_distrusted(certificate: Option<ClientCertificate>) {
    match certificate {
        Some(certificate) => certificate.until_distrusted().await,
        None => pending().await,
    }
}

/// Never ready if the first call comes in time.
async fn until_first_call_is_late(connection: &Connection) {
    sleep(FIRST_CALL_PATIENCE).await;
    if connection.has_called() {
        pending().await
    }
}

async fn serve_until_quiet(mut serving: Pin<&mut impl Future>) {
    let mut quiet = pin!(sleep(QUIET_TIME));
    poll_fn(|context| {
        if quiet.as_mut().poll(context).is_ready() || serving.as_mut().poll(context).is_ready() {
            return Poll::Ready(());
        }
        // Any wake-up that is not the timer's is traffic.
        quiet.as_mut().reset(Instant::now() + QUIET_TIME);
        quiet.as_mut().poll(context)
    })
    .await;
}
