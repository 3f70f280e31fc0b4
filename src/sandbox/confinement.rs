//! The sandbox as a worker holds it.

use std::os::fd::{AsFd, BorrowedFd};

use rustix::{
    io::Errno,
    thread::{self, CapabilitySet, CapabilitySets},
};

use super::{
    Plan, Support,
    error::{SetupError, Step},
    files::Rules,
    mounts, syscalls,
};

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
    pub fn enter(plan: Plan, support: Support) -> Result<Self, SetupError> {
        if support.mounts {
            mounts::make_private(&plan)?;
        }
        drop_privileges().map_err(|errno| Step::DropPrivileges.failed(errno))?;
        syscalls::protect_other_processes()?;
        let rules = Rules::build(&plan, support, None)?;
        Ok(Self {
            plan,
            support,
            rules,
            single_use: false,
        })
    }

    /// Readies the ruleset for the next command, given its terminal if it has one. Returns whether
    /// it was replaced.
    pub fn refresh(&mut self, terminal: Option<BorrowedFd<'_>>) -> Result<bool, SetupError> {
        // With mounts of their own, commands are granted all of their terminals already.
        let terminal = if self.support.mounts { None } else { terminal };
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

fn drop_privileges() -> Result<(), Errno> {
    thread::set_no_new_privs(true)?;
    let held = thread::capabilities(None)?.permitted;
    if held.contains(CapabilitySet::SETPCAP) {
        narrow_bounding_set();
    }
    let kept = if rustix::process::geteuid().is_root() {
        held & FILE_WORK
    } else {
        CapabilitySet::empty()
    };
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    thread::set_capabilities(None, sets)
}

fn narrow_bounding_set() {
    for bit in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << bit);
        if FILE_WORK.contains(capability) {
            continue;
        }
        // This fails at the first number that the kernel does not know.
        if thread::remove_capability_from_bounding_set(capability).is_err() {
            break;
        }
    }
}
