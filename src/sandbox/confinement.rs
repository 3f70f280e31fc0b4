//! The sandbox as a worker holds it.

use std::{
    io,
    os::fd::{AsFd, BorrowedFd},
};

use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::{Plan, Support, files::Rules, mounts, syscalls};

/// Enough for root to build in, and unpack archives into, a workspace that another user owns.
const FILE_WORK: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER);

pub struct Confinement {
    plan: Plan,
    support: Support,
    rules: Rules,
    /// Whether `rules` grant one command's terminal, and so are good for no other.
    single_use: bool,
}

impl Confinement {
    /// Confines this process in all the ways that its children inherit.
    pub fn enter(plan: Plan, support: Support) -> io::Result<Self> {
        let step = |what: &'static str| {
            move |error: io::Error| io::Error::other(format!("cannot {what}: {error}"))
        };
        if support.mounts {
            mounts::make_private(&plan).map_err(step("make read-only mounts"))?;
        }
        drop_privileges().map_err(step("drop privileges"))?;
        syscalls::protect_other_processes().map_err(step("install a seccomp filter"))?;
        let rules = Rules::build(&plan, support, None).map_err(step("build a Landlock ruleset"))?;
        Ok(Self {
            plan,
            support,
            rules,
            single_use: false,
        })
    }

    /// Readies the ruleset for the next command, given its terminal if it has one. Returns whether it was replaced.
    pub fn refresh(&mut self, terminal: Option<BorrowedFd<'_>>) -> io::Result<bool> {
        let terminal = terminal.filter(|_| !self.support.mounts);
        let is_stale = terminal.is_some() || self.single_use || !self.rules.is_current();
        if is_stale {
            self.rules = Rules::build(&self.plan, self.support, terminal)?;
            self.single_use = terminal.is_some();
        }
        Ok(is_stale)
    }

    pub fn ruleset(&self) -> BorrowedFd<'_> {
        self.rules.ruleset.as_fd()
    }
}

fn drop_privileges() -> io::Result<()> {
    thread::set_no_new_privs(true)?;
    let held = thread::capabilities(None)?.permitted;
    if held.contains(CapabilitySet::SETPCAP) {
        // Up to the first number that this kernel does not know.
        let others = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
        _ = others
            .filter(|it| !FILE_WORK.contains(*it))
            .try_for_each(thread::remove_capability_from_bounding_set);
    }
    let kept = if rustix::process::geteuid().is_root() {
        held & FILE_WORK
    } else {
        CapabilitySet::empty()
    };
    let inheritable = CapabilitySet::empty();
    Ok(thread::set_capabilities(
        None,
        CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable,
        },
    )?)
}
