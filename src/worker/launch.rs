//! Starts a command's first process: finds its program, and gives it its descriptors, limits and sandbox.

use std::{
    ffi::{CStr, CString},
    fs::File,
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd, RawFd},
        unix::ffi::OsStringExt,
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::Access,
    process::{Pid, Resource, Rlimit},
    pty::{self, OpenptFlags},
    termios::{self, Winsize},
};
use seccompiler::BpfProgram;

use crate::{
    command::{Command, Exit, Limits, StartError, TerminalSize},
    sandbox::{self, Confinement},
    sys::{Child, Exec, Step},
};

/// Above every number that a command's descriptors get.
const FIRST_FREE_DESCRIPTOR: RawFd = 10;

type Spawned = Result<Pid, (Step, io::Error)>;

pub struct Launcher {
    confinement: Option<Confinement>,
    /// Opened in the worker's own mounts, so that a command cannot change the device's mode through it.
    null: File,
    offline: Option<BpfProgram>,
    /// Made while the worker was idle, in the present ruleset.
    spare: Option<Child>,
}

pub struct Launched {
    /// `Err` is a result too: the program could not be loaded.
    pub process: Result<Pid, Exit>,
    /// The master side, for the server.
    pub terminal: Option<OwnedFd>,
    /// Our copies of its pipes or its terminal, kept until its end is reported. That spares the server a wake-up for
    /// each pipe, and keeps a terminal readable while the command has it closed.
    pub outputs: Vec<OwnedFd>,
}

impl Launcher {
    pub fn new(confinement: Option<Confinement>) -> io::Result<Self> {
        Ok(Self {
            confinement,
            null: File::options().read(true).write(true).open("/dev/null")?,
            offline: None,
            spare: None,
        })
    }

    /// Takes the fork and the entry into the sandbox off the next command's time. Call only when no command runs.
    pub fn prepare(&mut self) {
        if self.spare.is_none() {
            self.spare = Child::new(self.confinement.as_ref().map(Confinement::ruleset)).ok();
        }
    }

    pub fn launch(
        &mut self,
        command: &Command,
        mut given: Vec<(OwnedFd, RawFd)>,
    ) -> Result<Launched, StartError> {
        let mut spare = self.spare.take().filter(Child::is_alive);
        let (master, held_slave) = command.terminal.map(open_terminal).transpose()?.unzip();
        let slave = held_slave.as_ref().map(AsFd::as_fd);
        for (descriptor, _) in given.iter_mut().filter(|(_, target)| *target > 2) {
            *descriptor = rustix::io::fcntl_dupfd_cloexec(&descriptor, FIRST_FREE_DESCRIPTOR)
                .map_err(io::Error::from)?;
        }
        let mut descriptors: Vec<_> = (0..3)
            .map(|target| (slave.unwrap_or(self.null.as_fd()), target))
            .collect();
        for (descriptor, target) in &given {
            match descriptors.iter_mut().find(|(_, known)| known == target) {
                Some((source, _)) => *source = descriptor.as_fd(),
                None => descriptors.push((descriptor.as_fd(), *target)),
            }
        }
        if !command.limits.network && self.offline.is_none() {
            rustix::thread::set_no_new_privs(true).map_err(io::Error::from)?;
            self.offline = Some(sandbox::offline_filter()?);
        }
        if self
            .confinement
            .as_mut()
            .map(|it| it.refresh(slave).map_err(io::Error::from))
            .transpose()?
            == Some(true)
        {
            spare = None;
        }
        let ruleset = self.confinement.as_ref().map(Confinement::ruleset);
        let mut spawn = |exec: &Exec<'_>| {
            spare
                .take()
                .map_or_else(|| Child::new(ruleset), Ok)
                .map_err(|error| (Step::Fork, error))?
                .exec(exec)
        };
        let exec = Exec {
            program: c"",
            arguments: &[],
            environment: &[],
            directory: &c_string(command.directory.as_str())?,
            descriptors: &descriptors,
            take_terminal: slave.is_some(),
            limits: &backstops(&command.limits),
            seccomp: self.offline.as_deref().filter(|_| !command.limits.network),
        };

        // Whatever keeps the shortcut from starting, the shell knows the right message or remedy.
        let shortcut = command
            .shortcut
            .as_ref()
            .and_then(|it| start(command, it, true, &exec, &mut spawn).ok());
        let process = match shortcut.map_or_else(
            || start(command, &command.argv, false, &exec, &mut spawn),
            Ok,
        ) {
            Ok(pid) => Ok(pid),
            Err(failure) => Err(explain(command, failure, descriptors[2].0)?),
        };
        let outputs = given
            .into_iter()
            .filter(|(_, target)| matches!(target, 1 | 2))
            .map(|(pipe, _)| pipe);
        Ok(Launched {
            process,
            terminal: master,
            outputs: outputs.chain(held_slave).collect(),
        })
    }
}

/// `like_bash` adds the two variables that bash exports to a program.
fn start(
    command: &Command,
    argv: &[String],
    like_bash: bool,
    exec: &Exec<'_>,
    spawn: impl FnOnce(&Exec<'_>) -> Spawned,
) -> Spawned {
    let failed = |error| (Step::Exec, error);
    let name = argv.first().map_or("", String::as_str);
    let program = c_string(
        find_program(name, command)
            .map_err(failed)?
            .into_os_string()
            .into_vec(),
    )
    .map_err(failed)?;
    let arguments = argv
        .iter()
        .map(|it| c_string(it.as_str()))
        .collect::<io::Result<Vec<_>>>()
        .map_err(failed)?;
    let arguments: Vec<_> = arguments.iter().map(CString::as_c_str).collect();

    let variables = command
        .environment
        .as_bytes()
        .split_inclusive(|&byte| byte == 0);
    let mut environment: Vec<_> = variables
        .filter_map(|it| CStr::from_bytes_with_nul(it).ok())
        .collect();
    let underscore = c_string([b"_=", program.as_bytes()].concat()).map_err(failed)?;
    if like_bash {
        environment.extend([c"SHLVL=0", &underscore]);
    }
    spawn(&Exec {
        program: &program,
        arguments: &arguments,
        environment: &environment,
        ..*exec
    })
}

/// Searches `PATH` as a shell does: the first executable file, else the first file, so that the error says why.
fn find_program(name: &str, command: &Command) -> io::Result<PathBuf> {
    if name.contains('/') {
        return Ok(name.into());
    }
    let search = command
        .variables()
        .find_map(|(name, value)| (name == "PATH").then_some(value));
    let mut unusable = None;
    for folder in search.into_iter().flat_map(|it| it.split(':')) {
        let candidate = Path::new(if folder.is_empty() { "." } else { folder }).join(name);
        let absolute = Path::new(&command.directory).join(&candidate);
        if absolute.is_file() {
            if rustix::fs::access(&absolute, Access::EXEC_OK).is_ok() {
                return Ok(candidate);
            }
            unusable.get_or_insert(candidate);
        }
    }
    unusable.ok_or_else(|| io::ErrorKind::NotFound.into())
}

fn explain(
    command: &Command,
    (step, error): (Step, io::Error),
    stderr: BorrowedFd<'_>,
) -> Result<Exit, StartError> {
    match (step, error.raw_os_error()) {
        (Step::EnterDirectory, _) => Err(StartError::Invalid(format!(
            "Working directory '{}' cannot be entered: {error}.",
            command.directory
        ))),
        (Step::Exec, Some(libc::E2BIG)) => Err(StartError::Invalid(
            "The arguments and variables together pass the system's limit.".to_owned(),
        )),
        (Step::Fork | Step::Prepare, _)
        | (_, Some(libc::ENOMEM | libc::EAGAIN | libc::EMFILE | libc::ENFILE)) => Err(error.into()),
        (Step::Exec, _) => {
            let (exit, message) = Exit::not_executed(command, &error);
            _ = rustix::io::write(stderr, message.as_bytes());
            Ok(exit)
        }
    }
}

/// Per-process limits, which the kernel enforces between the meter's samples.
fn backstops(limits: &Limits) -> Vec<(Resource, Rlimit)> {
    // A second late, so that the meter is usually first and names the limit.
    let seconds = limits
        .processor_time
        .map(|time| (Resource::Cpu, time.as_secs() + 2));
    let within_ours = |(resource, wanted): (Resource, u64)| {
        let value = Some(
            rustix::process::getrlimit(resource)
                .maximum
                .map_or(wanted, |ours| ours.min(wanted)),
        );
        (
            resource,
            Rlimit {
                current: value,
                maximum: value,
            },
        )
    };
    seconds
        .into_iter()
        .chain([(Resource::Fsize, limits.file_size_bytes)])
        .map(within_ours)
        .collect()
}

fn open_terminal(size: TerminalSize) -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags)?;
    pty::unlockpt(&master)?;
    resize_terminal(master.as_fd(), size)?;
    let slave = pty::ioctl_tiocgptpeer(&master, flags)?;
    Ok((master, slave))
}

pub fn resize_terminal(master: BorrowedFd<'_>, size: TerminalSize) -> io::Result<()> {
    Ok(termios::tcsetwinsize(
        master,
        Winsize {
            ws_row: size.rows,
            ws_col: size.columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        },
    )?)
}

fn c_string(bytes: impl Into<Vec<u8>>) -> io::Result<CString> {
    Ok(CString::new(bytes)?)
}
