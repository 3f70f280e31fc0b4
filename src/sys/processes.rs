//! Looking at other processes, and reaping children.

use std::{io, mem, os::unix::process::ExitStatusExt, process::ExitStatus, ptr, time::Duration};

use rustix::process::Pid;

use super::checked;

/// The processor time that a process has used, to the nanosecond. `None` if it is gone.
pub fn processor_time(pid: Pid) -> Option<Duration> {
    // The kernel's encoding of "the scheduler's clock for this process".
    let clock = (!pid.as_raw_pid() << 3) | 2;
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for writing.
    checked(unsafe { libc::clock_gettime(clock, &raw mut time) }).ok()?;
    Some(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// How often this process has touched a page that was not resident. It cannot grow otherwise.
pub fn own_page_faults() -> u64 {
    // SAFETY: all zeroes is a valid `rusage`.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: `usage` is valid for writing. With these arguments the call cannot fail.
    unsafe { libc::getrusage(libc::RUSAGE_SELF, &raw mut usage) };
    usage.ru_minflt as u64 + usage.ru_majflt as u64
}

/// A process's hard limit on file locks. `None` if it is gone or another user's.
pub fn hard_limit_on_locks(pid: Pid) -> Option<u64> {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is valid for writing, and with no new limit the call changes nothing.
    checked(unsafe {
        libc::prlimit64(
            pid.as_raw_pid(),
            libc::RLIMIT_LOCKS,
            ptr::null(),
            &raw mut limit,
        )
    })
    .ok()?;
    Some(limit.rlim_max)
}

/// What [`peek_child`] found.
pub enum Children {
    /// This one has ended and can be reaped.
    Ended { pid: Pid, exit_code: Option<i32> },
    /// All are running.
    Running,
    /// There are none.
    None,
}

/// Looks for an ended child without reaping it, so that its `/proc` entry can still be read.
pub fn peek_child() -> Children {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: `info` is zeroed plain data, and the fields read are the ones that `waitid` fills.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        if libc::waitid(libc::P_ALL, 0, &raw mut info, flags) < 0 {
            return Children::None;
        }
        match Pid::from_raw(info.si_pid()) {
            Some(pid) => Children::Ended {
                pid,
                exit_code: (info.si_code == libc::CLD_EXITED).then(|| info.si_status()),
            },
            None => Children::Running,
        }
    }
}

/// A reaped child, with what it and the descendants that it waited for used.
pub struct Reaped {
    pub status: ExitStatus,
    pub processor_time: Duration,
    /// Of the largest of them, in bytes.
    pub peak_memory: u64,
    /// To files on disk.
    pub written_bytes: u64,
}

/// Waits for one child and reaps it.
pub fn reap(pid: Pid) -> io::Result<Reaped> {
    let mut status = 0;
    // SAFETY: all zeroes is a valid `rusage`.
    let mut usage: libc::rusage = unsafe { mem::zeroed() };
    // SAFETY: both pointers are valid for writing.
    checked(unsafe {
        libc::wait4(
            pid.as_raw_pid(),
            &raw mut status,
            libc::__WALL,
            &raw mut usage,
        )
    })?;
    Ok(Reaped {
        status: ExitStatus::from_raw(status),
        processor_time: duration(usage.ru_utime) + duration(usage.ru_stime),
        peak_memory: usage.ru_maxrss as u64 * 1024,
        written_bytes: usage.ru_oublock as u64 * 512,
    })
}

fn duration(time: libc::timeval) -> Duration {
    Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000)
}
