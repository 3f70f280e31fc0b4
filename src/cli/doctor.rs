//! `terminald doctor`: starts a real worker with the real configuration, and reports what it could enforce.

use std::io;

use super::print_line;
use crate::{
    config::Containment,
    engine::{Caller, Request},
    policy::Invocation,
    server::{Host, SiteOptions},
};

pub async fn run(options: SiteOptions) -> io::Result<()> {
    // Doctor leaves nothing behind, and writes nothing to a running server's audit log.
    let scratch = tempfile::tempdir()?;
    let mut site = options.site()?;
    let config = crate::server::open_store(site.clone()).map(|store| store.config());
    print_line(format!(
        "config     {}",
        config
            .as_ref()
            .map_or_else(ToString::to_string, |_| site.describe_config())
    ))?;
    let inside = |name| scratch.path().join(name);
    (site.config, site.state, site.workspace, site.cache) = (
        inside("json"),
        inside("state"),
        inside("work"),
        inside("cache"),
    );
    (site.secrets, site.guarded) = Default::default();
    let has_workers = site.containment != Containment::Group;

    let host = Host::start(site, &options, None).await;
    let support = host
        .as_ref()
        .map(|host| host.engine.support)
        .unwrap_or_default();
    print_line(format!("sandbox    {}", support.summary()))?;
    let row = |enforced, name, needs| match enforced {
        true => print_line(format!("  yes  {name}")),
        false => print_line(format!("  NO   {name} (needs {needs})")),
    };
    support
        .protections()
        .iter()
        .try_for_each(|it| row(it.enforced, it.name, it.needs))?;
    row(
        has_workers,
        "limits hold, the network can be turned off, and no process outlives its call",
        "Linux",
    )?;

    let host = host?;
    let probe = host
        .engine
        .execute(
            Request::new(Invocation::Line("exit 0".to_owned())),
            Caller::local("doctor"),
        )
        .await;
    let failure = probe.map_or_else(
        |error| Some(error.message),
        |it| (!it.success()).then(|| it.report()),
    );
    if let Some(failure) = failure {
        return Err(io::Error::other(format!(
            "a test command failed: {failure}"
        )));
    }
    let config = config.map_err(|_| {
        io::Error::other("the configuration must be fixed before the server can start")
    })?;
    print_line(format!("shell      {}", config.shell.path))?;
    let processes = config.limits.processes;
    print_line(match config.limits.memory_mib() {
        _ if !has_workers => "limits     none".to_owned(),
        Some(memory) => format!("limits     {memory} MiB of memory, {processes} processes"),
        None => format!("limits     {processes} processes"),
    })?;
    let writable = config
        .sandbox
        .iter()
        .flat_map(|plan| plan.writable.iter().chain(&plan.shared));
    writable
        .into_iter()
        .try_for_each(|path| print_line(format!("writable   {}", path.display())))
}
