//! The running service: check the configuration, bind, serve, drain.

#[cfg(unix)]
mod authority;
mod banner;
mod connections;
mod host;
mod listen;
mod options;
mod signals;
mod telemetry;
mod temporary;
mod tls;

use std::{
    io::{self, Write},
    path::{PathBuf, absolute},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use connections::Connections;
use futures_util::{FutureExt, future::FusedFuture};
pub use host::{Host, open_store};
pub use listen::Address;
use listen::Listener;
use opentelemetry_sdk::trace::SdkTracer;
use options::TlsOptions;
pub use options::{DEFAULT_ADDRESS, LogOptions, ServeOptions, SiteOptions, StateOptions};
use signals::Shutdown;
use telemetry::Telemetry;
use tls::{Tls, TlsFiles};
use tokio::time::{sleep, timeout};
use tonic_health::ServingStatus;

use crate::{
    api::{Api, Authenticator, mcp},
    config::{Site, TokenFiles},
    engine::Role,
};

/// The policy's analysis of a deeply nested line needs it.
const STACK_SIZE: usize = 4 << 20;
const MAX_THREADS: usize = 8;
const LAST_ANSWERS_TIME: Duration = Duration::from_secs(2);

/// Runs `main` on the server's runtime, with the log and the span exporter set up.
pub fn run<F>(log: &LogOptions, main: impl FnOnce(Option<SdkTracer>) -> F) -> io::Result<()>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    // Most of the work is the commands', so they get most of the cores. Idle threads would only wake each other.
    let threads = std::thread::available_parallelism()
        .map_or(1, |cores| (cores.get() / 2).clamp(1, MAX_THREADS));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()?;
    let telemetry = (runtime.enter(), Telemetry::start(log)?).1;
    let result = runtime.block_on(runtime.spawn(main(telemetry.tracer())));
    drop(telemetry);
    // A read of standard input cannot be interrupted, and must not hold up the exit.
    runtime.shutdown_background();
    result?
}

pub async fn serve(options: ServeOptions, tracer: Option<SdkTracer>) -> io::Result<()> {
    let mut shutdown = Shutdown::listen()?;
    let (token_files, tls_files) = (options.site.state.token_files()?, tls_files(&options.tls)?);
    let tls = tls_files.clone().map(Tls::load).transpose()?.map(Arc::new);
    let site = site(&options, tls_files.as_ref())?;
    let credentials: Vec<_> = site
        .secrets
        .iter()
        .chain(&site.guarded)
        .map(|(path, _)| path.clone())
        .collect();
    let host = Host::start(site, &options.site, tracer).await?;
    let engine = &host.engine;

    token_files.make_missing(&engine.store.site().state)?;
    let admins = options
        .tls
        .tls_admin_name
        .iter()
        .map(|name| (name.clone(), Role::Admin));
    let agents = options
        .tls
        .tls_agent_name
        .iter()
        .map(|name| (name.clone(), Role::Agent));
    let authenticator = Arc::new(Authenticator::new(
        token_files.load()?,
        admins.chain(agents).collect(),
    ));
    let bind = |address| Listener::bind(address, tls.is_some() || options.tls.allow_plaintext);
    let listeners = options
        .listen
        .iter()
        .map(bind)
        .collect::<io::Result<Vec<_>>>()?;
    let addresses: Vec<_> = listeners
        .iter()
        .map(|listener| listener.address.clone())
        .collect();

    let api = Arc::new(Api::new(engine.clone(), authenticator.clone()).await);
    // Half of the descriptors are kept for commands.
    let room = host
        .open_files
        .map_or(usize::MAX, |files| files as usize / 2);
    let connections = Connections::new(api.clone(), options.max_connections.get().min(room));
    for listener in listeners {
        let tls = tls
            .clone()
            .filter(|_| matches!(listener.address, Address::Tcp(_)));
        connections.accept_from(listener, tls);
    }
    let banner = banner::banner(engine, &addresses, &token_files.agent, tls_files.as_ref());
    host.watch(credentials, move || {
        reload_credentials(&token_files, &authenticator, tls.as_deref())
    })?;
    _ = io::stdout().write_all(banner.as_bytes());
    tracing::info!(address = %addresses[0], sandbox = engine.support.summary(), "ready");

    shutdown.requested().await;
    tracing::info!(
        grace_seconds = options.grace_seconds.as_secs_f64(),
        "draining; a second signal stops commands now"
    );
    api.set_health(ServingStatus::NotServing).await;
    let mut grace_over = pin!(timeout(options.grace_seconds, shutdown.requested()).fuse());
    engine.drain(&mut grace_over).await;
    // Readers have the rest of the grace, and a little more for the results of commands that had to be stopped.
    let last_call = async {
        if !grace_over.is_terminated() {
            _ = grace_over.await;
        }
        sleep(LAST_ANSWERS_TIME).await;
    };
    tokio::select! {
        () = connections.close() => {}
        () = last_call => {}
    }
    Ok(())
}

/// Serves MCP on standard input and output, with an engine of its own.
pub async fn serve_stdio(options: SiteOptions, tracer: Option<SdkTracer>) -> io::Result<()> {
    let mut shutdown = Shutdown::listen()?;
    let host = Host::start(options.site()?, &options, tracer).await?;
    host.engine.approvals.refuse_all();
    host.watch(Vec::new(), || {})?;
    let served = tokio::select! {
        served = mcp::serve_stdio(host.engine.clone()) => served,
        () = shutdown.requested() => Ok(()),
    };
    host.engine.drain(async {}).await;
    served
}

fn tls_files(options: &TlsOptions) -> io::Result<Option<TlsFiles>> {
    let path = |path: &Option<PathBuf>| path.as_ref().map(absolute).transpose();
    let client_authorities = path(&options.tls_client_ca)?;
    let pair = path(&options.tls_cert)?.zip(path(&options.tls_key)?);
    Ok(pair.map(|(certificate, key)| TlsFiles {
        certificate,
        key,
        client_authorities,
    }))
}

fn site(options: &ServeOptions, tls: Option<&TlsFiles>) -> io::Result<Site> {
    let mut site = options.site.site()?;
    if let Some(TlsFiles {
        certificate,
        key,
        client_authorities,
    }) = tls.cloned()
    {
        site.secrets.push((key, "--tls-key"));
        site.guarded.push((certificate, "--tls-cert"));
        site.guarded
            .extend(client_authorities.map(|path| (path, "--tls-client-ca")));
    }
    for address in &options.listen {
        if let Address::Unix(path) = address {
            site.guarded.push((path.clone(), "--listen"));
        }
    }
    Ok(site)
}

fn reload_credentials(files: &TokenFiles, authenticator: &Authenticator, tls: Option<&Tls>) {
    match files
        .load()
        .map(|tokens| authenticator.replace_tokens(tokens))
    {
        Ok(true) => tracing::info!("reloaded the tokens"),
        Ok(false) => {}
        Err(error) => {
            tracing::error!(%error, "the tokens were not loaded; the last good ones stay in force")
        }
    }
    if let Some(Err(error)) = tls.map(Tls::reload) {
        tracing::error!(%error, "the TLS files were not loaded; the last good ones stay in force");
    }
}
