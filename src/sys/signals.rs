//! Signal masks and dispositions.

use std::{
    ffi::c_void,
    io, mem,
    os::fd::{FromRawFd, OwnedFd},
    ptr,
};

use super::checked;

/// Whether this process ignores SIGHUP, as under `nohup`.
pub fn ignores_hangup() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call changes nothing.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGHUP, ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

pub(super) fn signal_set(fill: impl FnOnce(*mut libc::sigset_t)) -> libc::sigset_t {
    // SAFETY: all zeroes is the empty set.
    let mut set = unsafe { mem::zeroed() };
    fill(&raw mut set);
    set
}

/// Blocks every signal and gives each its default action, which is what children then inherit. Returns a descriptor
/// that is readable after a child has changed state.
pub fn take_over_signals() -> io::Result<OwnedFd> {
    // SAFETY: every set is valid for the call that gets it, no handler is installed, and `signalfd` returns a
    // descriptor that nothing else owns.
    unsafe {
        let all = signal_set(|set| _ = libc::sigfillset(set));
        checked(libc::sigprocmask(
            libc::SIG_SETMASK,
            &raw const all,
            ptr::null_mut(),
        ))?;
        // The raw call also reaches the two signals that glibc keeps for itself, and leaves ignored after a spawn.
        let default_action = [0u64; 4];
        for signal in 1..=libc::SIGRTMAX() {
            libc::syscall(
                libc::SYS_rt_sigaction,
                signal,
                default_action.as_ptr(),
                ptr::null::<c_void>(),
                8usize,
            );
        }
        let child = signal_set(|set| _ = libc::sigaddset(set, libc::SIGCHLD));
        let descriptor = checked(libc::signalfd(
            -1,
            &raw const child,
            libc::SFD_CLOEXEC | libc::SFD_NONBLOCK,
        ))?;
        Ok(OwnedFd::from_raw_fd(descriptor))
    }
}
