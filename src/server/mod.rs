//! The running service: check the configuration, bind, serve, drain.

#[cfg(unix)]
mod authority;
mod banner;
mod connections;
mod listen;
mod options;
mod signals;
mod start;
mod telemetry;
mod temporary;
mod tls;

use std::{
    io::{self, Write},
    path::PathBuf,
    pin::pin,
    sync::Arc,
    thread,
    time::Duration,
};

use connections::Connections;
use futures_util::{FutureExt, future::FusedFuture};
pub use listen::Address;
use listen::Listener;
use opentelemetry_sdk::trace::SdkTracer;
pub use options::{DEFAULT_ADDRESS, LogOptions, ServeOptions, SiteOptions, StateOptions};
use signals::Shutdown;
pub use start::start;
use telemetry::Telemetry;
use tls::Tls;
use tokio::time::{sleep, timeout};
use tonic_health::ServingStatus;

use crate::{
    api::{Api, mcp},
    auth::{Authenticator, TokenFiles},
    host::Host,
    site::Site,
};

/// The policy's analysis of a deeply nested line needs it.
const STACK_SIZE: usize = 4 << 20;
const MAX_THREADS: usize = 8;
/// More than can ever wait for the disk at once, even with the most jobs that can be configured.
const MAX_BLOCKING_THREADS: usize = 8192;
const LAST_ANSWERS_TIME: Duration = Duration::from_secs(2);

/// Runs `main` on the server's runtime, with the log and the span exporter set up.
pub fn run<F>(log: &LogOptions, main: impl FnOnce(Option<SdkTracer>) -> F) -> io::Result<()>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    crate::sys::use_one_heap();
    // Most of the work is the commands', so they get most of the cores. Idle threads would only
    // wake each other.
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads((cores / 2).clamp(1, MAX_THREADS))
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()?;
    let entered = runtime.enter();
    let telemetry = Telemetry::start(log)?;
    drop(entered);
    let result = runtime.block_on(runtime.spawn(main(telemetry.tracer())));
    drop(telemetry);
    // A read of standard input cannot be interrupted, and must not hold up the exit.
    runtime.shutdown_background();
    result?
}

pub async fn serve(options: ServeOptions, tracer: Option<SdkTracer>) -> io::Result<()> {
    let mut shutdown = Shutdown::listen()?;
    let token_files = options.site.state.token_files()?;
    let tls_files = options.tls.files()?;
    let tls = tls_files.clone().map(Tls::load).transpose()?.map(Arc::new);
    let started = start(options.site()?, &options.site, tracer).await?;
    let host = &started.host;

    token_files.make_missing(&host.site().state)?;
    let authenticator = Arc::new(Authenticator::new(
        token_files.load()?,
        options.tls.certificate_roles(),
        started.default_workspace.clone(),
    ));
    let may_be_remote = tls.is_some() || options.tls.allow_plaintext;
    let mut listeners = Vec::new();
    for address in &options.listen {
        listeners.push(Listener::bind(address, may_be_remote)?);
    }

    let api = Arc::new(Api::new(host.clone(), authenticator.clone()).await);
    let mut max_connections = options.max_connections.get();
    if let Some(open_files) = started.open_files {
        // Half of the descriptors are kept for commands.
        max_connections = max_connections.min(open_files as usize / 2);
    }
    let connections = Connections::new(api.clone(), host.budget().clone(), max_connections);
    let mut addresses = Vec::new();
    for listener in listeners {
        addresses.push(listener.address.clone());
        let tls = match listener.address {
            Address::Tcp(_) => tls.clone(),
            Address::Unix(_) => None,
        };
        connections.accept_from(listener, tls);
    }
    let banner = banner::banner(host, &addresses, &token_files.agent, tls_files.as_ref());
    host.watch(credential_files(host.site()), move || {
        reload_credentials(&token_files, &authenticator, tls.as_deref());
    })?;
    _ = io::stdout().write_all(banner.as_bytes());
    tracing::info!(address = %addresses[0], sandbox = host.support().summary(), "ready");

    shutdown.requested().await;
    api.set_health(ServingStatus::NotServing).await;
    drain(host, &connections, &mut shutdown, options.grace_seconds).await;
    Ok(())
}

async fn drain(host: &Host, connections: &Connections, shutdown: &mut Shutdown, grace: Duration) {
    tracing::info!(
        grace_seconds = grace.as_secs_f64(),
        "draining; a second signal stops commands now"
    );
    let mut grace_over = pin!(timeout(grace, shutdown.requested()).fuse());
    host.drain(&mut grace_over).await;
    // Readers have the rest of the grace, and a little more for the results of commands that had to
    // be stopped.
    let time_is_up = async {
        if !grace_over.is_terminated() {
            _ = grace_over.await;
        }
        sleep(LAST_ANSWERS_TIME).await;
    };
    tokio::select! {
        () = connections.close() => {}
        () = time_is_up => {}
    }
}

/// Serves MCP on standard input and output, with a host of its own.
pub async fn serve_stdio(options: SiteOptions, tracer: Option<SdkTracer>) -> io::Result<()> {
    let mut shutdown = Shutdown::listen()?;
    let started = start(options.site()?, &options, tracer).await?;
    let (host, workspace) = (&started.host, &started.default_workspace);
    workspace.approvals().refuse_all();
    host.watch(Vec::new(), || {})?;
    let served = tokio::select! {
        served = mcp::serve_stdio(workspace.clone(), host.draining().clone()) => served,
        () = shutdown.requested() => Ok(()),
    };
    host.drain(async {}).await;
    served
}

fn credential_files(site: &Site) -> Vec<PathBuf> {
    let files = site.secrets.iter().chain(&site.guarded);
    files.map(|(path, _)| path.clone()).collect()
}

fn reload_credentials(files: &TokenFiles, authenticator: &Authenticator, tls: Option<&Tls>) {
    match files.load() {
        Ok(tokens) => {
            let have_changed = authenticator.replace_tokens(tokens);
            if have_changed {
                tracing::info!("reloaded the tokens");
            }
        }
        Err(error) => {
            tracing::error!(%error, "the tokens were not loaded; the last good ones stay in force");
        }
    }
    if let Some(tls) = tls
        && let Err(error) = tls.reload()
    {
        tracing::error!(%error, "the TLS files were not loaded; the last good ones stay in force");
    }
}
