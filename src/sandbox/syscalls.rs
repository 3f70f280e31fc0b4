//! Seccomp filters, for the ways to reach another process or the network that Landlock leaves open.

use std::{collections::BTreeMap, env::consts::ARCH};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction,
    SeccompCmpArgLen::{Dword, Qword},
    SeccompCmpOp::{Eq, Ne},
    SeccompCondition, SeccompFilter, SeccompRule,
};

use super::error::{SetupError, Step};

/// On x86-64, each call has a second number with this bit set.
const X32: i64 = 0x4000_0000;
const IOPRIO_WHO_USER: u64 = 3;

/// A test of the argument at an index.
#[derive(Clone, Copy)]
enum Argument {
    Is(u8, u64),
    IsNot(u8, u64),
    IsNotNull(u8),
}

/// A call, which is caught if all of the tests hold. A call may be listed more than once.
type Catch = (i64, &'static [Argument]);

const ALWAYS: &[Argument] = &[];
/// The third argument of `prlimit64` is the new limit.
const SETS_A_LIMIT: Argument = Argument::IsNotNull(2);

/// Zero means "the caller" in all of these calls.
const fn names_a_process(index: u8) -> Argument {
    Argument::IsNot(index, 0)
}

/// The limit by which a worker knows its descendants.
const fn names_the_mark(index: u8) -> Argument {
    Argument::Is(index, libc::RLIMIT_LOCKS as u64)
}

const REFUSED: &[Catch] = &[
    (libc::SYS_prlimit64, &[names_a_process(0), SETS_A_LIMIT]),
    (libc::SYS_prlimit64, &[names_the_mark(1), SETS_A_LIMIT]),
    (libc::SYS_setrlimit, &[names_the_mark(0)]),
    (libc::SYS_setpriority, &[names_a_process(1)]),
    (
        libc::SYS_setpriority,
        &[Argument::Is(0, libc::PRIO_USER as u64)],
    ),
    (libc::SYS_ioprio_set, &[names_a_process(1)]),
    (libc::SYS_ioprio_set, &[Argument::Is(0, IOPRIO_WHO_USER)]),
    (libc::SYS_sched_setscheduler, &[names_a_process(0)]),
    (libc::SYS_sched_setparam, &[names_a_process(0)]),
    (libc::SYS_sched_setattr, &[names_a_process(0)]),
    (libc::SYS_add_key, ALWAYS),
    (libc::SYS_keyctl, ALWAYS),
    (libc::SYS_request_key, ALWAYS),
];

/// Threads are pinned by id too, and `pthread_create` fails if that does. So this call succeeds and
/// does nothing.
const IGNORED: &[Catch] = &[(libc::SYS_sched_setaffinity, &[names_a_process(0)])];

const NOT_A_LOCAL_FAMILY: &[Argument] = &[
    Argument::IsNot(0, libc::AF_UNIX as u64),
    Argument::IsNot(0, libc::AF_NETLINK as u64),
];

const REFUSED_OFFLINE: &[Catch] = &[
    (libc::SYS_socket, NOT_A_LOCAL_FAMILY),
    // A ring can open sockets without the system call.
    (libc::SYS_io_uring_setup, ALWAYS),
];

/// Keeps this process and its descendants from changing the limits or scheduling of any other
/// process, and from the kernel's key rings.
pub fn protect_other_processes() -> Result<(), SetupError> {
    install(REFUSED, libc::EPERM)?;
    install(IGNORED, 0)
}

/// A filter that leaves a command only the sockets that stay on this machine.
pub fn offline_filter() -> std::io::Result<BpfProgram> {
    compile(REFUSED_OFFLINE, libc::EPERM).map_err(|error| Step::CompileFilter.failed(error).into())
}

#[cfg(test)]
pub fn fail_on_this_thread(call: i64, errno: i32) {
    install(&[(call, ALWAYS)], errno).unwrap();
}

fn install(catches: &[Catch], errno: i32) -> Result<(), SetupError> {
    let filter = compile(catches, errno).map_err(|error| Step::CompileFilter.failed(error))?;
    seccompiler::apply_filter(&filter).map_err(|error| Step::InstallFilter.failed(error))
}

fn compile(catches: &[Catch], errno: i32) -> Result<BpfProgram, BackendError> {
    let mut calls: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
    for &(call, tests) in catches {
        // To seccompiler, a call with no rules is always caught.
        let rules = calls.entry(call).or_default();
        if !tests.is_empty() {
            let conditions = tests.iter().map(|test| test.condition());
            rules.push(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?);
        }
    }
    if cfg!(target_arch = "x86_64") {
        for (call, rules) in calls.clone() {
            calls.insert(call | X32, rules);
        }
    }
    let when_caught = SeccompAction::Errno(errno as u32);
    SeccompFilter::new(calls, SeccompAction::Allow, when_caught, ARCH.try_into()?)?.try_into()
}

impl Argument {
    fn condition(self) -> Result<SeccompCondition, BackendError> {
        match self {
            Self::Is(index, value) => SeccompCondition::new(index, Dword, Eq, value),
            Self::IsNot(index, value) => SeccompCondition::new(index, Dword, Ne, value),
            Self::IsNotNull(index) => SeccompCondition::new(index, Qword, Ne, 0),
        }
    }
}
