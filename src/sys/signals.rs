//! Signal masks and dispositions.

use std::{
    ffi::c_void,
    fs, io,
    marker::PhantomData,
    mem,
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

/// Proof that this is the process's main thread, that it was the only one when this was made, and
/// that every signal is blocked and has its default action. It cannot pass to another thread.
pub struct SoleThread(PhantomData<*const ()>);

impl SoleThread {
    /// Takes over the signals. It fails in a process with other threads, which may rely on them.
    pub fn claim() -> io::Result<Self> {
        // Only a thread can start another, so a count of one stays true.
        if fs::read_dir("/proc/self/task")?.count() != 1 {
            return Err(io::Error::other("the process has more than one thread"));
        }
        let mut all = empty_set();
        // SAFETY: `all` is valid for writing.
        unsafe { libc::sigfillset(&raw mut all) };
        set_mask(&all)?;
        for signal in 1..=libc::SIGRTMAX() {
            restore_default_action(signal);
        }
        Ok(Self(PhantomData))
    }

    /// A descriptor that is readable after a child has changed state.
    pub fn watch_children(&self) -> io::Result<OwnedFd> {
        let mut set = empty_set();
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: `set` is valid for both calls, and nothing else owns the new descriptor.
        unsafe {
            libc::sigaddset(&raw mut set, libc::SIGCHLD);
            let descriptor = checked(libc::signalfd(-1, &raw const set, flags))?;
            Ok(OwnedFd::from_raw_fd(descriptor))
        }
    }
}

pub(super) fn unblock_all() -> io::Result<()> {
    set_mask(&empty_set())
}

fn empty_set() -> libc::sigset_t {
    // SAFETY: all zeroes is the empty set.
    unsafe { mem::zeroed() }
}

fn set_mask(blocked: &libc::sigset_t) -> io::Result<()> {
    // SAFETY: the set is valid for reading, and the old one is not asked for.
    checked(unsafe { libc::sigprocmask(libc::SIG_SETMASK, blocked, ptr::null_mut()) })?;
    Ok(())
}

/// The raw call also reaches the two signals that glibc keeps for itself, and leaves ignored after
/// a spawn. It fails for KILL and STOP, which have no other action.
fn restore_default_action(signal: i32) {
    const SET_SIZE: usize = 8;
    let default_action = [0u64; 4];
    // SAFETY: the action is as large as the kernel's, and all zeroes installs no handler.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigaction,
            signal,
            default_action.as_ptr(),
            ptr::null::<c_void>(),
            SET_SIZE,
        )
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_with_other_threads_gets_no_proof() {
        let claim = std::thread::spawn(|| SoleThread::claim().err());
        let refusal = claim.join().unwrap().unwrap();
        assert!(refusal.to_string().contains("more than one thread"));
    }
}
