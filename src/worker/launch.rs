//! Starts a command's first process, with its descriptors, limits and sandbox.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd},
};

use libc::{STDERR_FILENO, STDIN_FILENO, STDOUT_FILENO};
use rustix::process::{Pid, Resource, Rlimit};
use seccompiler::BpfProgram;

use super::{directory, program::Program, protocol::Run, terminal::Terminal};
use crate::{
    command::{Command, Exit, Limits, NotExecuted, StartError, is_shortage},
    sandbox::{self, Confinement},
    sys::{Child, Exec, Failure, SoleThread, Step},
};

/// Above every number that a command's descriptors get.
const FIRST_FREE_DESCRIPTOR: RawFd = 10;

pub struct Launcher {
    forker: Forker,
    /// Opened in the worker's own mounts, so that a command cannot change the device's mode
    /// through it.
    null: File,
    /// Compiled for the first command that has no network.
    offline_filter: Option<BpfProgram>,
}

pub struct Launched {
    pub first: First,
    /// The master side, for the server.
    pub terminal: Option<OwnedFd>,
    /// Our copies of its pipes or its terminal, kept until its end is reported. That spares the
    /// server a wake-up for each pipe, and keeps a terminal readable while the command has it
    /// closed.
    pub outputs: Vec<OwnedFd>,
}

/// What became of a command's first process.
pub enum First {
    Running(Pid),
    /// The program could not be loaded, which is a result too.
    NotExecuted(Exit),
}

/// A descriptor from the server, with the number that it has in the command.
struct Given {
    descriptor: OwnedFd,
    target: RawFd,
}

impl Launcher {
    pub fn new(thread: SoleThread, confinement: Option<Confinement>) -> Result<Self, StartError> {
        let null = File::options().read(true).write(true).open("/dev/null");
        Ok(Self {
            forker: Forker {
                thread,
                confinement,
                spare: None,
            },
            null: null.map_err(|error| StartError::cannot("open /dev/null", error))?,
            offline_filter: None,
        })
    }

    /// Takes the fork and the entry into the sandbox off the next command's time. Call only when no
    /// command runs.
    pub fn prepare(&mut self) {
        if self.forker.spare.is_none() {
            self.forker.spare = self.forker.fork().ok();
        }
    }

    /// Takes a process through the steps that every command needs, up to loading a program.
    pub fn rehearse(&mut self) -> Result<(), StartError> {
        let root = directory::open("/")?;
        let limits = Limits {
            file_size_bytes: u64::MAX,
            ..Limits::default()
        };
        let no_program = Exec {
            program: c"",
            arguments: &[c""],
            environment: &[],
            directory: root.as_fd(),
            descriptors: &descriptor_table(self.null.as_fd(), &[]),
            take_terminal: false,
            limits: &kernel_limits(&limits),
            seccomp: None,
        };
        match self.forker.exec(&no_program) {
            Ok(_) | Err(Failure::At(Step::Exec, _)) => Ok(()),
            Err(failure) => Err(failure.into()),
        }
    }

    pub fn launch(
        &mut self,
        run: &Run<'_>,
        descriptors: Vec<OwnedFd>,
    ) -> Result<Launched, StartError> {
        let command = &*run.command;
        let given = pair_up(descriptors, &run.targets)?;
        let directory = directory::open(&command.directory)?;
        let terminal = command.terminal.map(Terminal::open).transpose();
        let terminal = terminal.map_err(|error| StartError::cannot("open a terminal", error))?;
        let slave = terminal.as_ref().map(|terminal| terminal.slave.as_fd());
        self.forker.refresh(slave)?;

        let mut seccomp = None;
        if !command.limits.network {
            if self.offline_filter.is_none() {
                self.offline_filter = Some(sandbox::offline_filter()?);
            }
            seccomp = self.offline_filter.as_deref();
        }
        let descriptors = descriptor_table(slave.unwrap_or(self.null.as_fd()), &given);
        let surroundings = Exec {
            program: c"",
            arguments: &[],
            environment: &[],
            directory: directory.as_fd(),
            descriptors: &descriptors,
            take_terminal: slave.is_some(),
            limits: &kernel_limits(&command.limits),
            seccomp,
        };
        let first = match self.forker.start(command, &surroundings) {
            Ok(pid) => First::Running(pid),
            Err(failure) => {
                let NotExecuted { exit, message } = explain(command, failure)?;
                let (stderr, _) = descriptors[STDERR_FILENO as usize];
                _ = rustix::io::write(stderr, message.as_bytes());
                First::NotExecuted(exit)
            }
        };

        let mut launched = Launched {
            first,
            terminal: None,
            outputs: Vec::new(),
        };
        for Given { descriptor, target } in given {
            if matches!(target, STDOUT_FILENO | STDERR_FILENO) {
                launched.outputs.push(descriptor);
            }
        }
        if let Some(Terminal { master, slave }) = terminal {
            launched.terminal = Some(master);
            launched.outputs.push(slave);
        }
        Ok(launched)
    }
}

/// Makes processes in the worker's present ruleset.
struct Forker {
    thread: SoleThread,
    confinement: Option<Confinement>,
    /// Made while the worker was idle.
    spare: Option<Child>,
}

impl Forker {
    fn fork(&self) -> io::Result<Child> {
        let ruleset = self.confinement.as_ref().map(Confinement::ruleset);
        Child::new(&self.thread, ruleset)
    }

    /// Readies the ruleset for the next command, given its terminal if it has one.
    fn refresh(&mut self, terminal: Option<BorrowedFd<'_>>) -> Result<(), StartError> {
        if let Some(confinement) = &mut self.confinement {
            let was_replaced = confinement.refresh(terminal)?;
            if was_replaced {
                self.spare = None;
            }
        }
        Ok(())
    }

    fn start(&mut self, command: &Command, surroundings: &Exec<'_>) -> Result<Pid, Failure> {
        let directory = surroundings.directory;
        // Whatever keeps the shortcut from starting, the shell knows the right message or remedy.
        if let Some(shortcut) = &command.shortcut
            && let Ok(program) = Program::find(shortcut, command, directory)
            && let Ok(program) = program.with_variables_of_bash()
            && let Ok(pid) = self.load(&program, surroundings)
        {
            return Ok(pid);
        }
        let program =
            Program::find(&command.argv, command, directory).map_err(Step::Exec.failed())?;
        self.load(&program, surroundings)
    }

    fn load(&mut self, program: &Program<'_>, surroundings: &Exec<'_>) -> Result<Pid, Failure> {
        self.exec(&Exec {
            program: &program.path,
            arguments: &program.arguments(),
            environment: &program.environment(),
            ..*surroundings
        })
    }

    fn exec(&mut self, exec: &Exec<'_>) -> Result<Pid, Failure> {
        let child = match self.spare.take() {
            Some(spare) if spare.is_alive() => spare,
            _ => self.fork().map_err(Step::Fork.failed())?,
        };
        child.exec(exec)
    }
}

fn pair_up(descriptors: Vec<OwnedFd>, targets: &[RawFd]) -> Result<Vec<Given>, StartError> {
    // The kernel drops those for which there is no room.
    if descriptors.len() != targets.len() {
        let cause = "the worker is out of file descriptors";
        return Err(StartError::Resources(cause.to_owned()));
    }
    let mut given = Vec::with_capacity(targets.len());
    for (mut descriptor, &target) in descriptors.into_iter().zip(targets) {
        // Copying one such descriptor to its number must not overwrite another.
        if target > STDERR_FILENO {
            descriptor = rustix::io::fcntl_dupfd_cloexec(&descriptor, FIRST_FREE_DESCRIPTOR)
                .map_err(|errno| StartError::cannot(Step::PassDescriptors, errno))?;
        }
        given.push(Given { descriptor, target });
    }
    Ok(given)
}

/// The three standard streams come first, and are `otherwise` unless they were given.
fn descriptor_table<'a>(
    otherwise: BorrowedFd<'a>,
    given: &'a [Given],
) -> Vec<(BorrowedFd<'a>, RawFd)> {
    let standard = STDIN_FILENO..=STDERR_FILENO;
    let mut table: Vec<_> = standard.map(|target| (otherwise, target)).collect();
    for Given { descriptor, target } in given {
        let entry = (descriptor.as_fd(), *target);
        if *target <= STDERR_FILENO {
            table[*target as usize] = entry;
        } else {
            table.push(entry);
        }
    }
    table
}

/// A program that cannot be loaded has a result, as in a shell. Any other failure is a refusal.
fn explain(command: &Command, failure: Failure) -> Result<NotExecuted, StartError> {
    match failure {
        Failure::At(Step::EnterDirectory, error) => {
            Err(directory::cannot_enter(&command.directory, error))
        }
        Failure::At(Step::Exec, error) if error.raw_os_error() == Some(libc::E2BIG) => {
            let message = "The arguments and variables together pass the system's limit.";
            Err(StartError::Invalid(message.to_owned()))
        }
        Failure::At(Step::Exec, error) if !is_shortage(&error) => {
            Ok(NotExecuted::new(command, &error))
        }
        failure => Err(failure.into()),
    }
}

impl From<Failure> for StartError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::At(step, error) => Self::cannot(step, error),
            Failure::Killed => Self::Resources("its process was killed".to_owned()),
        }
    }
}

/// Per-process limits, which the kernel enforces between the meter's samples.
fn kernel_limits(limits: &Limits) -> Vec<(Resource, Rlimit)> {
    let mut all = vec![within_ours(Resource::Fsize, limits.file_size_bytes)];
    if let Some(time) = limits.processor_time {
        // At least a second late, so that the meter is usually first and names the limit.
        all.push(within_ours(Resource::Cpu, time.as_secs() + 2));
    }
    all
}

fn within_ours(resource: Resource, wanted: u64) -> (Resource, Rlimit) {
    let ours = rustix::process::getrlimit(resource).maximum;
    let value = wanted.min(ours.unwrap_or(u64::MAX));
    let limit = Rlimit {
        current: Some(value),
        maximum: Some(value),
    };
    (resource, limit)
}
