//! A command's first process, from its creation to its `execve`.

use std::{
    cell::UnsafeCell,
    ffi::{CStr, c_char, c_int, c_void},
    io,
    mem::MaybeUninit,
    os::fd::{AsRawFd, BorrowedFd, RawFd},
    ptr,
    rc::Rc,
    sync::atomic::{
        AtomicPtr, AtomicU32,
        Ordering::{Acquire, Release},
    },
};

use rustix::{
    process::{Pid, Resource, Rlimit, Signal},
    thread::futex,
};

use super::{checked, reap, signals::signal_set};

/// Everything that a child does between its order and its program.
pub struct Exec<'a> {
    pub program: &'a CStr,
    pub arguments: &'a [&'a CStr],
    pub environment: &'a [&'a CStr],
    pub directory: &'a CStr,
    /// Each is copied to its number, in order. No source may be the target of an earlier one.
    pub descriptors: &'a [(BorrowedFd<'a>, RawFd)],
    /// Whether standard input becomes the controlling terminal.
    pub take_terminal: bool,
    pub limits: &'a [(Resource, Rlimit)],
    pub seccomp: Option<seccompiler::BpfProgramRef<'a>>,
}

/// The step of starting a command that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Fork,
    Prepare,
    EnterDirectory,
    Exec,
}

struct Order<'a> {
    exec: &'a Exec<'a>,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    /// Stays as it is if the child dies before it reads the order.
    failure: Option<(Step, io::Error)>,
}

/// What a [`Child`] and its parent both use.
struct Shared {
    parent: Pid,
    landlock: Option<RawFd>,
    order: AtomicPtr<c_void>,
    has_order: AtomicU32,
    /// The kernel clears this, and wakes the parent, when the child has called execve or died.
    uses_our_memory: AtomicU32,
    stack: UnsafeCell<[MaybeUninit<u128>; 2048]>,
}

/// A child in a new session and Landlock domain, which waits to be told its program. It can be made ahead of time.
///
/// As after `vfork`, it runs on this process's memory, so no page table is copied. Use it only in a single-threaded
/// process, after [`take_over_signals`](super::take_over_signals).
pub struct Child {
    /// `None` once it has loaded its program.
    pid: Option<Pid>,
    shared: Rc<Shared>,
}

impl Child {
    /// If `landlock` is closed before [`Child::exec`], drop the child instead.
    pub fn new(landlock: Option<BorrowedFd<'_>>) -> io::Result<Self> {
        let shared = Rc::new(Shared {
            parent: rustix::process::getpid(),
            landlock: landlock.map(|ruleset| ruleset.as_raw_fd()),
            order: AtomicPtr::default(),
            has_order: AtomicU32::new(0),
            uses_our_memory: AtomicU32::new(1),
            stack: UnsafeCell::new([MaybeUninit::uninit(); 2048]),
        });
        // With the descriptor table shared, it sees the pipes that arrive with a later command.
        let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_CHILD_CLEARTID | libc::SIGCHLD;
        let (argument, none) = (
            Rc::as_ptr(&shared).cast_mut().cast(),
            ptr::null_mut::<c_void>(),
        );
        // SAFETY: `shared` outlives the child's use of it, since `exec` and `drop` both wait for that to end. Only the
        // child touches the stack, whose top is 16-byte aligned. No signal handler exists that could run on it.
        let pid = checked(unsafe {
            libc::clone(
                child,
                shared.stack.get().add(1).cast(),
                flags,
                argument,
                none,
                none,
                shared.uses_our_memory.as_ptr(),
            )
        })?;
        Ok(Self {
            pid: Pid::from_raw(pid),
            shared,
        })
    }

    pub fn is_alive(&self) -> bool {
        self.shared.uses_our_memory.load(Acquire) == 1
    }

    /// Returns once the program is loaded.
    pub fn exec(mut self, exec: &Exec<'_>) -> Result<Pid, (Step, io::Error)> {
        let pointers = |strings: &[&CStr]| {
            strings
                .iter()
                .map(|string| string.as_ptr())
                .chain([ptr::null()])
                .collect()
        };
        let died = || (Step::Fork, io::ErrorKind::Interrupted.into());
        let (arguments, environment) = (pointers(exec.arguments), pointers(exec.environment));
        let mut order = Order {
            exec,
            arguments,
            environment,
            failure: Some(died()),
        };
        self.shared.order.store((&raw mut order).cast(), Release);
        self.shared.has_order.store(1, Release);
        _ = futex::wake(&self.shared.has_order, futex::Flags::PRIVATE, 1);
        while self.is_alive() {
            _ = futex::wait(&self.shared.uses_our_memory, futex::Flags::empty(), 1, None);
        }
        order
            .failure
            .map_or_else(|| self.pid.take().ok_or_else(died), Err)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // It is our child and is not yet reaped, so the pid is its own.
        if let Some(pid) = self.pid {
            _ = rustix::process::kill_process(pid, Signal::KILL);
            _ = reap(pid);
        }
    }
}

/// Runs in the child, on its parent's memory: it must not allocate, lock or unwind.
extern "C" fn child(shared: *mut c_void) -> c_int {
    // SAFETY: `Child::new` passed a pointer to a `Shared` that stays alive.
    let shared = unsafe { &*shared.cast::<Shared>() };
    // This also covers the server and the worker being killed together, which leaves nobody to clean up.
    let is_tied = rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).is_ok();
    if !is_tied || rustix::process::getppid() != Some(shared.parent) {
        return 127;
    }
    // The parent is running, and shares `errno`. Only a failure writes it, and then nothing is executed.
    // SAFETY: the call takes no pointer.
    let enter = |ruleset: RawFd| {
        checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset, 0) })
    };
    let isolated = rustix::process::setsid()
        .map_err(io::Error::from)
        .and_then(|_| shared.landlock.map(enter).transpose());
    while shared.has_order.load(Acquire) == 0 {
        _ = futex::wait(&shared.has_order, futex::Flags::PRIVATE, 0, None);
    }

    // SAFETY: `Child::exec` stored a pointer to a live `Order`, and leaves it alone until this process is done with it.
    let order = unsafe { &mut *shared.order.load(Acquire).cast::<Order<'_>>() };
    order.failure = None;
    order.failure = Some(
        if let Err(error) = isolated.and_then(|_| prepare(order.exec)) {
            (Step::Prepare, error)
        } else if let Err(error) = rustix::process::chdir(order.exec.directory) {
            (Step::EnterDirectory, error.into())
        } else {
            // SAFETY: both arrays end in null and point at C strings that outlive the call.
            unsafe {
                libc::execve(
                    order.exec.program.as_ptr(),
                    order.arguments.as_ptr(),
                    order.environment.as_ptr(),
                )
            };
            (Step::Exec, io::Error::last_os_error())
        },
    );
    127
}

fn prepare(exec: &Exec<'_>) -> io::Result<()> {
    for &(resource, limit) in exec.limits {
        rustix::process::setrlimit(resource, limit)?;
    }
    // SAFETY: these calls change only the child's own kernel state (the first gives it a descriptor table), and each pointer
    // is valid for its call. seccompiler's instruction has the kernel's layout.
    unsafe {
        // An empty range, for the flag's sake. Containers forbid `unshare`, and old kernels have nothing else.
        checked(libc::syscall(
            libc::SYS_close_range,
            u32::MAX,
            u32::MAX,
            libc::CLOSE_RANGE_UNSHARE,
        ))
        .or_else(|_| checked(libc::unshare(libc::CLONE_FILES).into()))?;
        if let Some(filter) = exec.seccomp {
            let program = libc::sock_fprog {
                len: filter.len() as u16,
                filter: filter.as_ptr().cast_mut().cast(),
            };
            checked(libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                0,
                &raw const program,
            ))?;
        }
        for &(source, target) in exec.descriptors {
            checked(libc::dup2(source.as_raw_fd(), target))?;
        }
        if exec.take_terminal {
            checked(libc::ioctl(0, libc::TIOCSCTTY, 0))?;
        }
        let none = signal_set(|_| ());
        checked(libc::sigprocmask(
            libc::SIG_SETMASK,
            &raw const none,
            ptr::null_mut(),
        ))
        .map(drop)
    }
}
