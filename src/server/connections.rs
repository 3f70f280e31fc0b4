//! Accepts and serves connections, within bounds that a caller with no token cannot use up: when room runs out, the
//! oldest connection that has not authenticated is closed.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    future::poll_fn,
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Poll,
    time::Duration,
};

use futures_util::{
    StreamExt,
    future::{Either, select},
};
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto::Builder,
};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::body::Body;

use super::{
    listen::{Io, Listener},
    tls::Tls,
};
use crate::api::{Api, Connection};

const MAX_ANONYMOUS: usize = 1024;
/// For the TLS handshake and the first request's headers together.
const FIRST_CALL_PATIENCE: Duration = Duration::from_secs(10);
/// Also how long an HTTP/1 connection may be idle. It is above what proxies use, so that they are the ones to close.
const HEADER_PATIENCE: Duration = Duration::from_secs(620);
const MAX_HEADER_BYTES: u32 = 32 << 10;
const MAX_STREAMS: u32 = 1024;
const RECEIVE_WINDOW: u32 = 1 << 20;
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(60);
const KEEPALIVE_PATIENCE: Duration = Duration::from_secs(30);
const ACCEPT_RETRY_INTERVAL: Duration = Duration::from_millis(20);
/// At shutdown, a connection that is owed no answer is closed once it has been quiet for this long.
const QUIET_TIME: Duration = Duration::from_millis(400);
/// Closing a listener resets the connections that wait in it, so those get this long to be accepted.
const BACKLOG_TIME: Duration = Duration::from_millis(5);

pub struct Connections {
    api: Arc<Api>,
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
    anonymous: BTreeMap<u64, (Arc<Connection>, CancellationToken)>,
}

impl Open {
    /// Takes the oldest off the list. Returns whether it was anonymous, and so is now closing.
    fn retire_oldest(&mut self) -> Option<bool> {
        let (_, (connection, evicted)) = self.anonymous.pop_first()?;
        Some(
            (!connection.is_authenticated.load(Relaxed))
                .then(|| evicted.cancel())
                .is_some(),
        )
    }

    fn evict_one(&mut self) -> bool {
        std::iter::from_fn(|| self.retire_oldest()).any(|evicted| evicted)
    }
}

impl Connections {
    pub fn new(api: Arc<Api>, limit: usize) -> Arc<Self> {
        let mut http = Builder::new(TokioExecutor::new());
        http.http1()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_PATIENCE)
            .max_buf_size(2 * MAX_HEADER_BYTES as usize);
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
            http,
            limit,
            open: Mutex::default(),
            listeners: Tasks::default(),
            connections: Tasks::default(),
        })
    }

    pub fn accept_from(self: &Arc<Self>, listener: Listener, tls: Option<Arc<Tls>>) {
        let this = self.clone();
        self.listeners.tracker.spawn(async move {
            let last_call = async {
                this.listeners.closing.cancelled().await;
                sleep(BACKLOG_TIME).await;
            };
            let mut accepting = pin!(
                futures_util::stream::repeat(())
                    .then(|()| listener.accept())
                    .take_until(last_call)
            );
            while let Some(accepted) = accepting.next().await {
                match accepted {
                    Ok((stream, peer)) => this.admit(stream, peer, tls.clone()),
                    // Most likely the server is out of descriptors.
                    Err(error) => {
                        tracing::debug!(%error, "cannot accept a connection");
                        sleep(ACCEPT_RETRY_INTERVAL).await;
                    }
                }
            }
        });
    }

    /// Stops listening, lets each connection send what it has, and closes it.
    pub async fn close(&self) {
        // A proxy dials again the moment that a connection closes, and must then find the port shut.
        self.listeners.close().await;
        self.connections.close().await;
    }

    fn admit(self: &Arc<Self>, stream: Box<dyn Io>, peer: String, tls: Option<Arc<Tls>>) {
        let mut open = self.open.lock();
        if open.count >= self.limit && !open.evict_one() {
            return tracing::warn!(
                limit = self.limit,
                "refused a connection: the limit is reached"
            );
        }
        if open.anonymous.len() >= MAX_ANONYMOUS {
            open.retire_oldest();
        }
        let (number, connection, evicted) = (
            open.next_number,
            Arc::new(Connection::new(peer)),
            CancellationToken::new(),
        );
        open.anonymous
            .insert(number, (connection.clone(), evicted.clone()));
        open.next_number += 1;
        open.count += 1;

        let this = self.clone();
        self.connections.tracker.spawn(async move {
            let too_slow = async {
                sleep(FIRST_CALL_PATIENCE).await;
                !connection.has_called.load(Relaxed)
            };
            tokio::select! {
                biased;
                () = evicted.cancelled() => {}
                () = this.serve(stream, tls, &connection) => {}
                true = too_slow => {}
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
            if !connection.has_called.load(Relaxed) {
                sleep(QUIET_TIME).await;
            }
        });
        if let Some(tls) = tls {
            match select(Box::pin(tls.accept(stream)), &mut closing).await {
                Either::Left((Ok((secured, names)), _)) => {
                    (stream, _) = (secured, connection.names.set(names))
                }
                Either::Left((Err(error), _)) => {
                    return tracing::debug!(%error, peer = &*connection.peer, "TLS failed");
                }
                Either::Right(_) => return,
            }
        }
        let (api, for_calls) = (self.api.clone(), connection.clone());
        let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
            let (api, connection) = (api.clone(), for_calls.clone());
            async move { Ok::<_, Infallible>(api.handle(request.map(Body::new), connection).await) }
        });
        let mut serving = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        if let Either::Left(_) = select(&mut serving, closing).await {
            return;
        }
        serving.as_mut().graceful_shutdown();
        if connection.answers_owed.load(Relaxed) > 0 {
            return drop(serving.await);
        }
        let mut quiet = pin!(sleep(QUIET_TIME));
        let until_quiet = poll_fn(|context| {
            // Any wake-up that is not the timer's is traffic.
            if quiet.as_mut().poll(context).is_ready() || serving.as_mut().poll(context).is_ready()
            {
                return Poll::Ready(());
            }
            quiet.as_mut().reset(Instant::now() + QUIET_TIME);
            quiet.as_mut().poll(context)
        });
        _ = timeout(QUIET_TIME * 3, until_quiet).await;
    }
}
