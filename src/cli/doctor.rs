//! `terminald doctor`: checks the real configuration, starts a real worker, and reports what it
//! could enforce.

use std::{io, path::Path, sync::Arc};

use super::print_line;
use crate::{
    caller::Caller,
    error::Error,
    host::Store,
    policy::Invocation,
    sandbox::Support,
    server::{self, SiteOptions},
    site::{Containment, Site},
    workspace::{Profile, Request, Workspace},
};

pub async fn run(options: SiteOptions) -> io::Result<()> {
    let site = options.site()?;
    let store = Store::open(site.clone());
    match &store {
        Ok(_) => print_line(format!("config     {}", site.describe_config()))?,
        Err(error) => print_line(format!("config     {error}"))?,
    }

    // Doctor leaves nothing behind, and writes nothing to a running server's audit log.
    let scratch = tempfile::tempdir()?;
    let trial_site = site_in(scratch.path(), site.containment);
    let started = server::start(trial_site, &options, None).await;
    let support = match &started {
        Ok(started) => started.host.support(),
        Err(_) => Support::default(),
    };
    print_protections(support, site.containment)?;

    let started = started?;
    let failure = try_a_command(&started.default_workspace).await;
    if let Some(failure) = failure.unwrap_or_else(|refusal| Some(refusal.message)) {
        let message = format!("a test command failed: {failure}");
        return Err(io::Error::other(message));
    }
    let Ok(store) = store else {
        let message = "the configuration must be fixed before the server can start";
        return Err(io::Error::other(message));
    };
    print_profile(&store.profile())
}

fn site_in(folder: &Path, containment: Containment) -> Site {
    Site {
        config: folder.join("json"),
        state: folder.join("state"),
        workspace: folder.join("work"),
        cache: folder.join("cache"),
        temporary: None,
        secrets: Vec::new(),
        guarded: Vec::new(),
        containment,
    }
}

/// Returns its report if it ran and failed.
async fn try_a_command(workspace: &Arc<Workspace>) -> Result<Option<String>, Error> {
    let request = Request::new(Invocation::Line("exit 0".to_owned()));
    let mut ticket = workspace.execute(request, Caller::local("doctor")).await?;
    let completed = ticket.answer().await?;
    Ok((!completed.success()).then(|| completed.report()))
}

fn print_protections(support: Support, containment: Containment) -> io::Result<()> {
    print_line(format!("sandbox    {}", support.summary()))?;
    for protection in support.protections() {
        print_protection(protection.enforced, protection.name, protection.needs)?;
    }
    print_protection(
        containment != Containment::Group,
        "limits hold, the network can be turned off, and no process outlives its call",
        "Linux",
    )
}

fn print_protection(is_enforced: bool, name: &str, needs: &str) -> io::Result<()> {
    if is_enforced {
        print_line(format!("  yes  {name}"))
    } else {
        print_line(format!("  NO   {name} (needs {needs})"))
    }
}

fn print_profile(profile: &Profile) -> io::Result<()> {
    print_line(format!("shell      {}", profile.shell.path))?;
    let processes = profile.limits.processes;
    let limits = match profile.limits.memory_mib() {
        _ if profile.containment == Containment::Group => "none".to_owned(),
        Some(memory) => format!("{memory} MiB of memory, {processes} processes"),
        None => format!("{processes} processes"),
    };
    print_line(format!("limits     {limits}"))?;
    if let Some(plan) = &profile.sandbox {
        for path in plan.writable.iter().chain(&plan.shared) {
            print_line(format!("writable   {}", path.display()))?;
        }
    }
    Ok(())
}
