//! Sets up an engine on this machine: its folders, its spawner and its reloading.

use std::{io, sync::Arc};

use opentelemetry_sdk::trace::SdkTracer;

use super::{options::SiteOptions, temporary::Temporary};
use crate::{
    config::{self, ConfigError, Containment, Site, Store},
    engine::Engine,
    sandbox::Support,
    spawn::{Portable, Spawner},
};

/// Dropping it closes the audit log and removes the commands' temporary folder.
pub struct Host {
    pub engine: Arc<Engine>,
    /// How many descriptors the server may have open.
    pub open_files: Option<u64>,
    _temporary: Option<Temporary>,
}

impl Host {
    pub async fn start(
        mut site: Site,
        options: &SiteOptions,
        tracer: Option<SdkTracer>,
    ) -> io::Result<Self> {
        let landlock = options.landlock();
        if landlock == 0 && !options.no_sandbox {
            return Err(io::Error::other(
                "this system has no Landlock (Linux 5.13 or later, with it enabled), so commands cannot be confined. \
                 To run them with all of this user's rights, start with --no-sandbox",
            ));
        }
        let temporary = (site.containment == Containment::Sandbox)
            .then(Temporary::make)
            .transpose()?;
        site.temporary = temporary.as_ref().map(|it| it.path().to_owned());
        let store = open_store(site)?;
        store.prepare()?;

        let (inherited_open_files, open_files) = raise_open_file_limit();
        let (spawner, support) = spawner(&store, landlock, inherited_open_files).await?;
        let engine = Engine::start(store, spawner, support, open_files, tracer)?;
        Ok(Self {
            engine,
            open_files,
            _temporary: temporary,
        })
    }

    /// Reloads `terminal.json`, and calls `reload_others`, when it or one of `others` changes.
    pub fn watch(
        &self,
        mut others: Vec<std::path::PathBuf>,
        reload_others: impl Fn() + Send + 'static,
    ) -> io::Result<()> {
        let engine = self.engine.clone();
        others.push(engine.store.site().config.clone());
        config::watch(others, move || {
            engine.reload();
            reload_others();
            engine.store.snapshot().error.is_none()
        })
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.engine.records.close();
    }
}

pub fn open_store(site: Site) -> io::Result<Store> {
    let path = site.config.clone();
    Store::open(site).map_err(|error| match error {
        ConfigError::Layout(error) => io::Error::other(error),
        error => config::about(&path, io::Error::other(error)),
    })
}

#[cfg(target_os = "linux")]
async fn spawner(
    store: &Store,
    landlock: u32,
    open_files: Option<u64>,
) -> io::Result<(Arc<dyn Spawner>, Support)> {
    if store.site().containment == Containment::Group {
        return Ok((Arc::new(Portable), Support::default()));
    }
    let workers =
        crate::spawn::Workers::start(store.config().sandbox.clone(), landlock, open_files).await;
    let workers =
        workers.map_err(|error| io::Error::other(format!("cannot start a worker: {error}")))?;
    Ok((workers.spawner(), workers.support()))
}

#[cfg(not(target_os = "linux"))]
async fn spawner(_: &Store, _: u32, _: Option<u64>) -> io::Result<(Arc<dyn Spawner>, Support)> {
    Ok((Arc::new(Portable), Support::default()))
}

/// Returns the limit before and after. Commands get the one from before, since `select` breaks above 1024.
#[cfg(unix)]
fn raise_open_file_limit() -> (Option<u64>, Option<u64>) {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let before = getrlimit(Resource::Nofile);
    _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: before.maximum,
            ..before
        },
    );
    (before.current, getrlimit(Resource::Nofile).current)
}

#[cfg(not(unix))]
fn raise_open_file_limit() -> (Option<u64>, Option<u64>) {
    (None, None)
}
