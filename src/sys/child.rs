//! A command's first process, from its creation to its `execve`.

use std::{
    cell::UnsafeCell,
    convert::Infallible,
    ffi::{CStr, c_char, c_int, c_void},
    io,
    mem::MaybeUninit,
    os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd},
    ptr,
    rc::Rc,
    sync::atomic::{
        AtomicPtr, AtomicU32,
        Ordering::{Acquire, Release},
    },
};

use rustix::{
    process::{self, Pid, Resource, Rlimit, Signal},
    thread::futex,
};
use seccompiler::BpfProgramRef;

use super::{SoleThread, checked, reap, signals};

/// 32 KiB, in units that align it.
const STACK_WORDS: usize = 2048;
/// The exit code of a child that loaded no program.
const NOT_EXECUTED: c_int = 127;

/// Everything that a child does between its order and its program.
pub struct Exec<'a> {
    pub program: &'a CStr,
    pub arguments: &'a [&'a CStr],
    pub environment: &'a [&'a CStr],
    pub directory: BorrowedFd<'a>,
    /// Each is copied to its number, in order. No source may be the target of an earlier one.
    pub descriptors: &'a [(BorrowedFd<'a>, RawFd)],
    /// Whether standard input becomes the controlling terminal.
    pub take_terminal: bool,
    pub limits: &'a [(Resource, Rlimit)],
    pub seccomp: Option<BpfProgramRef<'a>>,
}

/// A step of starting a command, in words that follow "cannot".
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Step {
    #[strum(to_string = "make a process")]
    Fork,
    #[strum(to_string = "start a session")]
    NewSession,
    #[strum(to_string = "enter a Landlock domain")]
    EnterLandlock,
    #[strum(to_string = "enter the working directory")]
    EnterDirectory,
    #[strum(to_string = "set resource limits")]
    SetLimits,
    #[strum(to_string = "install a seccomp filter")]
    InstallFilter,
    #[strum(to_string = "pass on descriptors")]
    PassDescriptors,
    #[strum(to_string = "attach the terminal")]
    TakeTerminal,
    #[strum(to_string = "unblock signals")]
    UnblockSignals,
    #[strum(to_string = "load the program")]
    Exec,
}

impl Step {
    /// For `map_err`.
    pub fn failed<E: Into<io::Error>>(self) -> impl Fn(E) -> Failure {
        move |error| Failure::At(self, error.into())
    }
}

/// Why no program was loaded.
#[derive(Debug)]
pub enum Failure {
    At(Step, io::Error),
    /// The child was killed before it read its order.
    Killed,
}

struct Order<'a> {
    exec: &'a Exec<'a>,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    failure: Option<Failure>,
}

/// What a [`Child`] and its parent both use.
struct Shared {
    parent: Pid,
    /// A copy of our own, so the number names this ruleset for as long as the child may use it.
    landlock: Option<OwnedFd>,
    order: AtomicPtr<c_void>,
    has_order: AtomicU32,
    /// The kernel clears this, and wakes the parent, when the child has called execve or died.
    uses_our_memory: AtomicU32,
    stack: UnsafeCell<[MaybeUninit<u128>; STACK_WORDS]>,
}

/// A child in a new session and Landlock domain, which waits to be told its program. It can be
/// made ahead of time.
///
/// As after `vfork`, it runs on this process's memory, so no page table is copied.
pub struct Child {
    /// `None` once it has loaded its program.
    pid: Option<Pid>,
    shared: Rc<Shared>,
}

impl Child {
    pub fn new(_: &SoleThread, landlock: Option<BorrowedFd<'_>>) -> io::Result<Self> {
        let landlock = landlock.map(|ruleset| ruleset.try_clone_to_owned());
        let shared = Rc::new(Shared {
            parent: process::getpid(),
            landlock: landlock.transpose()?,
            order: AtomicPtr::default(),
            has_order: AtomicU32::new(0),
            uses_our_memory: AtomicU32::new(1),
            stack: UnsafeCell::new([MaybeUninit::uninit(); STACK_WORDS]),
        });
        // With the descriptor table shared, it sees the pipes that arrive with a later command.
        let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_CHILD_CLEARTID | libc::SIGCHLD;
        let unused = ptr::null_mut::<c_void>();
        // SAFETY: `shared` outlives the child's use of it, since `exec` and `drop` both wait for
        // that to end. Only the child touches the stack, whose top is 16-byte aligned. By
        // `SoleThread`, no signal handler exists that could run on that stack, and the
        // thread-local storage that the child borrows is the main thread's, which is never freed.
        let pid = checked(unsafe {
            libc::clone(
                run_child,
                shared.stack.get().add(1).cast(),
                flags,
                Rc::as_ptr(&shared).cast_mut().cast(),
                unused,
                unused,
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
    pub fn exec(mut self, exec: &Exec<'_>) -> Result<Pid, Failure> {
        let mut order = Order {
            exec,
            arguments: null_terminated(exec.arguments),
            environment: null_terminated(exec.environment),
            failure: Some(Failure::Killed),
        };
        self.shared.order.store((&raw mut order).cast(), Release);
        self.shared.has_order.store(1, Release);
        _ = futex::wake(&self.shared.has_order, futex::Flags::PRIVATE, 1);
        while self.is_alive() {
            _ = futex::wait(&self.shared.uses_our_memory, futex::Flags::empty(), 1, None);
        }
        match order.failure {
            Some(failure) => Err(failure),
            None => self.pid.take().ok_or(Failure::Killed),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // It is our child and is not yet reaped, so the pid is its own.
        if let Some(pid) = self.pid {
            _ = process::kill_process(pid, Signal::KILL);
            _ = reap(pid);
        }
    }
}

fn null_terminated(strings: &[&CStr]) -> Vec<*const c_char> {
    let pointers = strings.iter().map(|string| string.as_ptr());
    pointers.chain([ptr::null()]).collect()
}

/// Runs in the child, on its parent's memory. Neither it nor the functions below may allocate,
/// lock or unwind.
extern "C" fn run_child(shared: *mut c_void) -> c_int {
    // SAFETY: `Child::new` passed a pointer to a `Shared` that stays alive.
    let shared = unsafe { &*shared.cast::<Shared>() };
    // This also covers the server and the worker being killed together, which leaves nobody to
    // clean up.
    let is_tied = process::set_parent_process_death_signal(Some(Signal::KILL)).is_ok();
    if !is_tied || process::getppid() != Some(shared.parent) {
        return NOT_EXECUTED;
    }
    let session = process::setsid();
    // The parent is running and shares `errno`, so the cause of a failure cannot be trusted yet.
    // The step is then tried again while the parent waits.
    let mut ruleset_to_enter = shared.landlock.as_ref();
    if let Some(ruleset) = ruleset_to_enter
        && enter_landlock(ruleset).is_ok()
    {
        ruleset_to_enter = None;
    }
    while shared.has_order.load(Acquire) == 0 {
        _ = futex::wait(&shared.has_order, futex::Flags::PRIVATE, 0, None);
    }

    // SAFETY: `Child::exec` stored a pointer to a live `Order`, and leaves it alone until this
    // process is done with it.
    let order = unsafe { &mut *shared.order.load(Acquire).cast::<Order<'_>>() };
    order.failure = None;
    let Err(failure) = match session {
        Ok(_) => carry_out(order, ruleset_to_enter),
        Err(error) => Err(Failure::At(Step::NewSession, error.into())),
    };
    order.failure = Some(failure);
    NOT_EXECUTED
}

fn carry_out(order: &Order<'_>, ruleset: Option<&OwnedFd>) -> Result<Infallible, Failure> {
    let exec = order.exec;
    if let Some(ruleset) = ruleset {
        enter_landlock(ruleset).map_err(Step::EnterLandlock.failed())?;
    }
    // Before descriptors are passed, since one of them may take the directory's number.
    process::fchdir(exec.directory).map_err(Step::EnterDirectory.failed())?;
    for &(resource, limit) in exec.limits {
        process::setrlimit(resource, limit).map_err(Step::SetLimits.failed())?;
    }
    pass_descriptors(exec.descriptors).map_err(Step::PassDescriptors.failed())?;
    if let Some(filter) = exec.seccomp {
        install_filter(filter).map_err(Step::InstallFilter.failed())?;
    }
    if exec.take_terminal {
        process::ioctl_tiocsctty(rustix::stdio::stdin()).map_err(Step::TakeTerminal.failed())?;
    }
    signals::unblock_all().map_err(Step::UnblockSignals.failed())?;
    // SAFETY: both arrays end in null and point at C strings that outlive the call.
    unsafe {
        libc::execve(
            exec.program.as_ptr(),
            order.arguments.as_ptr(),
            order.environment.as_ptr(),
        )
    };
    Err(Failure::At(Step::Exec, io::Error::last_os_error()))
}

fn enter_landlock(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })?;
    Ok(())
}

fn pass_descriptors(descriptors: &[(BorrowedFd<'_>, RawFd)]) -> io::Result<()> {
    // SAFETY: no call takes a pointer. The child first gets a descriptor table of its own, so
    // nothing that the parent owns is replaced.
    unsafe {
        // An empty range, for the flag's sake. Containers forbid `unshare`, and old kernels have
        // nothing else.
        let flag = libc::CLOSE_RANGE_UNSHARE;
        if libc::syscall(libc::SYS_close_range, u32::MAX, u32::MAX, flag) < 0 {
            checked(libc::unshare(libc::CLONE_FILES))?;
        }
        for &(source, target) in descriptors {
            checked(libc::dup2(source.as_raw_fd(), target))?;
        }
    }
    Ok(())
}

fn install_filter(filter: BpfProgramRef<'_>) -> io::Result<()> {
    // The kernel demands this first, and a worker without the sandbox has not set it.
    rustix::thread::set_no_new_privs(true)?;
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut().cast(),
    };
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: `program` is valid for the call, and seccompiler's instruction has the kernel's
    // layout.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, 0, &raw const program) })?;
    Ok(())
}
