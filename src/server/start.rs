//! Sets up a host on this machine: its folders, its config and its spawner.

use std::{io, sync::Arc};

use opentelemetry_sdk::trace::SdkTracer;

use super::{options::SiteOptions, temporary::Temporary};
use crate::{
    host::{Host, Store},
    sandbox::Support,
    site::{Containment, Site},
    spawn::{Portable, Spawner},
    workspace::{Workspace, copy_toolchain_settings},
};

/// Dropping it closes the audit log and removes the commands' temporary folder.
pub struct Started {
    pub host: Arc<Host>,
    pub default_workspace: Arc<Workspace>,
    /// How many descriptors the server may have open.
    pub open_files: Option<u64>,
    _temporary: Option<Temporary>,
}

pub async fn start(
    mut site: Site,
    options: &SiteOptions,
    tracer: Option<SdkTracer>,
) -> io::Result<Started> {
    let landlock = options.landlock();
    if landlock == 0 && !options.no_sandbox {
        return Err(io::Error::other(
            "this system has no Landlock (Linux 5.13 or later, with it enabled), so commands \
             cannot be confined. To run them with all of this user's rights, start with \
             --no-sandbox",
        ));
    }
    let has_sandbox = site.containment == Containment::Sandbox;
    let mut temporary = None;
    if has_sandbox {
        let folder = temporary.insert(Temporary::make()?);
        site.temporary = Some(folder.path().to_owned());
    }
    // The config is checked first, so that a mistake in it leaves no folders behind.
    let store = Store::open(site)?;
    store.site().make_folders()?;
    if has_sandbox {
        copy_toolchain_settings(&store.site().cache)?;
    }

    let open_files = raise_open_file_limit();
    let (spawner, support) = spawner(&store, landlock, open_files.inherited).await?;
    let (host, default_workspace) =
        Host::start(store, spawner, support, open_files.raised, tracer)?;
    Ok(Started {
        host,
        default_workspace,
        open_files: open_files.raised,
        _temporary: temporary,
    })
}

impl Drop for Started {
    fn drop(&mut self) {
        self.host.records().close();
    }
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
    let plan = store.profile().sandbox.clone();
    let workers = crate::spawn::Workers::start(plan, landlock, open_files)
        .await
        .map_err(|error| {
            crate::error::with_context("cannot start a worker", io::Error::other(error))
        })?;
    Ok((workers.spawner(), workers.support()))
}

#[cfg(not(target_os = "linux"))]
async fn spawner(_: &Store, _: u32, _: Option<u64>) -> io::Result<(Arc<dyn Spawner>, Support)> {
    Ok((Arc::new(Portable), Support::default()))
}

/// The soft limit on descriptors. `None` is no limit.
#[derive(Default)]
struct OpenFileLimit {
    /// Commands get this one, since `select` breaks above 1024.
    inherited: Option<u64>,
    raised: Option<u64>,
}

#[cfg(unix)]
fn raise_open_file_limit() -> OpenFileLimit {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let inherited = getrlimit(Resource::Nofile);
    let highest = Rlimit {
        current: inherited.maximum,
        ..inherited
    };
    // If this fails, the server works within what it has.
    _ = setrlimit(Resource::Nofile, highest);
    OpenFileLimit {
        inherited: inherited.current,
        raised: getrlimit(Resource::Nofile).current,
    }
}

#[cfg(not(unix))]
fn raise_open_file_limit() -> OpenFileLimit {
    OpenFileLimit::default()
}
