//! Seccomp filters, for the ways to reach another process or the network that Landlock leaves open.

use std::{collections::BTreeMap, env::consts::ARCH, io};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction,
    SeccompCmpArgLen::{Dword, Qword},
    SeccompCmpOp::{Eq, Ne},
    SeccompCondition as Condition, SeccompFilter, SeccompRule,
};

/// On x86-64, each call has a second number with this bit set.
const X32: i64 = 0x4000_0000;
const IOPRIO_WHO_USER: u64 = 3;

/// A call, and the alternative sets of conditions under which it is caught. With none, it always is.
type Catch = (i64, Vec<Vec<Result<Condition, BackendError>>>);

/// Keeps this process and its descendants from changing the limits or scheduling of any other process, and from the
/// kernel's key rings.
pub fn protect_other_processes() -> io::Result<()> {
    // Zero means "the caller" in all of these calls.
    let names_a_process = |argument| Condition::new(argument, Dword, Ne, 0);
    let sets_a_limit = || Condition::new(2, Qword, Ne, 0);
    // The limit by which a worker knows its descendants.
    let names_the_mark = |argument| Condition::new(argument, Dword, Eq, libc::RLIMIT_LOCKS as u64);
    let others_or_user = |user| {
        vec![
            vec![names_a_process(1)],
            vec![Condition::new(0, Dword, Eq, user)],
        ]
    };
    let refused = vec![
        (
            libc::SYS_prlimit64,
            vec![
                vec![names_a_process(0), sets_a_limit()],
                vec![names_the_mark(1), sets_a_limit()],
            ],
        ),
        (libc::SYS_setrlimit, vec![vec![names_the_mark(0)]]),
        (
            libc::SYS_setpriority,
            others_or_user(libc::PRIO_USER as u64),
        ),
        (libc::SYS_ioprio_set, others_or_user(IOPRIO_WHO_USER)),
        (libc::SYS_sched_setscheduler, vec![vec![names_a_process(0)]]),
        (libc::SYS_sched_setparam, vec![vec![names_a_process(0)]]),
        (libc::SYS_sched_setattr, vec![vec![names_a_process(0)]]),
        (libc::SYS_add_key, vec![]),
        (libc::SYS_keyctl, vec![]),
        (libc::SYS_request_key, vec![]),
    ];
    // Threads are pinned by id too, and `pthread_create` fails if that does. So this one succeeds and does nothing.
    let ignored = vec![(libc::SYS_sched_setaffinity, vec![vec![names_a_process(0)]])];
    for filter in [compile(refused, libc::EPERM)?, compile(ignored, 0)?] {
        seccompiler::apply_filter(&filter).map_err(io::Error::other)?;
    }
    Ok(())
}

/// A filter that leaves a command only the sockets that stay on this machine.
pub fn offline_filter() -> io::Result<BpfProgram> {
    let not_local =
        [libc::AF_UNIX, libc::AF_NETLINK].map(|family| Condition::new(0, Dword, Ne, family as u64));
    // A ring can open sockets without the system call.
    compile(
        vec![
            (libc::SYS_socket, vec![not_local.into()]),
            (libc::SYS_io_uring_setup, vec![]),
        ],
        libc::EPERM,
    )
}

fn compile(catches: Vec<Catch>, errno: i32) -> io::Result<BpfProgram> {
    let build = || -> Result<BpfProgram, BackendError> {
        let mut calls = BTreeMap::new();
        for (call, alternatives) in catches {
            let rules = alternatives
                .into_iter()
                .map(|all| SeccompRule::new(all.into_iter().collect::<Result<_, _>>()?));
            let rules = rules.collect::<Result<Vec<_>, _>>()?;
            if cfg!(target_arch = "x86_64") {
                calls.insert(call | X32, rules.clone());
            }
            calls.insert(call, rules);
        }
        SeccompFilter::new(
            calls,
            SeccompAction::Allow,
            SeccompAction::Errno(errno as u32),
            ARCH.try_into()?,
        )?
        .try_into()
    };
    build().map_err(io::Error::other)
}
