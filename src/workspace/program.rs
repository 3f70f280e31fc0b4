//! Decides what is really started for a request: the program itself, or the shell and what it is
//! told.

use std::{
    fs::File,
    io::{self, Seek, Write},
    path::Path,
    sync::Arc,
};

use super::{
    environment::Environment,
    judge::Allowed,
    profile::{Shell, ShellKind},
    sessions::StateCapture,
};
use crate::{
    command::StartError,
    error::{Error, Reason, invalid},
    policy::Invocation,
    spawn::CMD_FLAGS,
};

/// Linux caps one argument at 128 KiB, so a longer script is read from a descriptor.
const LONGEST_ARGUMENT: usize = 120 << 10;
const LONGEST_CMD_LINE: usize = 8000;
const SCRIPT_DESCRIPTOR: i32 = 8;

/// bash changes these, or behaves differently for them, as it does for any name that begins with
/// `BASH`.
#[rustfmt::skip]
const SHELL_VARIABLES: [&str; 20] = [
    "_", "SHLVL", "SHELLOPTS", "POSIXLY_CORRECT", "EXECIGNORE", "IFS", "PS1", "PS2", "PS4",
    "OPTIND", "OPTERR", "PPID", "RANDOM", "SRANDOM", "SECONDS", "LINENO", "HISTCMD", "EPOCHSECONDS",
    "EPOCHREALTIME", "COMP_WORDBREAKS",
];

#[derive(Default)]
pub struct Program {
    pub argv: Vec<String>,
    /// A simple command to try before `argv`.
    pub shortcut: Option<Vec<String>>,
    /// Each with the descriptor number that it gets.
    pub files: Vec<(Arc<File>, i32)>,
    /// Where the shell leaves its state for the session.
    pub state: Option<StateCapture>,
}

impl Program {
    /// This may look at the disk.
    pub fn choose(
        invocation: &Invocation,
        allowed: &Allowed,
        in_session: bool,
    ) -> Result<Self, Error> {
        let shell = &allowed.profile.shell;
        match invocation {
            Invocation::Argv(argv) => Ok(Self::plain(argv.clone())),
            Invocation::Line(line) if shell.kind == ShellKind::Cmd => {
                Self::for_cmd(shell, line, in_session)
            }
            Invocation::Line(line) => Self::for_posix_shell(allowed, line, in_session)
                .map_err(|error| StartError::from(error).into()),
        }
    }

    fn plain(argv: Vec<String>) -> Self {
        Self {
            argv,
            ..Self::default()
        }
    }

    fn for_cmd(shell: &Shell, line: &str, in_session: bool) -> Result<Self, Error> {
        if in_session {
            return Err(Reason::Unsupported
                .because("session_id needs a POSIX shell, and this server's is cmd.exe."));
        }
        if line.encode_utf16().count() > LONGEST_CMD_LINE || line.trim_end().contains('\n') {
            return Err(invalid(format!(
                "cmd.exe runs one line of at most {LONGEST_CMD_LINE} characters. Join with &&."
            )));
        }
        let mut argv = vec![shell.path.clone()];
        argv.extend(CMD_FLAGS.map(String::from));
        argv.push(line.to_owned());
        Ok(Self::plain(argv))
    }

    fn for_posix_shell(allowed: &Allowed, line: &str, in_session: bool) -> io::Result<Self> {
        let shell = &allowed.profile.shell;
        let lone_program = &allowed.permit.direct;
        let mut program = Self::plain(vec![shell.path.clone(), "-c".to_owned()]);
        if lone_program.is_some()
            && shell.can_be_skipped
            && line.len() <= LONGEST_ARGUMENT
            && passes_through_bash(&allowed.environment)
        {
            program.shortcut.clone_from(lone_program);
        }

        // One external program cannot change a session's state.
        let mut script = if in_session && lone_program.is_none() {
            let state = StateCapture::new(anonymous_file()?)?;
            program.files.push(state.descriptor());
            program.state = Some(state);
            StateCapture::wrap(line)
        } else {
            line.to_owned()
        };
        if script.len() > LONGEST_ARGUMENT {
            let mut file = anonymous_file()?;
            write!(file, "exec {SCRIPT_DESCRIPTOR}<&-; {script}")?;
            file.rewind()?;
            program.files.push((Arc::new(file), SCRIPT_DESCRIPTOR));
            script = format!(". /dev/fd/{SCRIPT_DESCRIPTOR}");
        }

        // This keeps a line that begins with a dash from being taken for the shell's own options.
        if line.starts_with(['-', '+']) {
            program.argv.push("--".to_owned());
        }
        program.argv.push(script);
        Ok(program)
    }
}

/// Whether bash would search the same way as we do, and hand this environment to the program as it
/// is.
fn passes_through_bash(environment: &Environment) -> bool {
    environment.iter().all(|(name, value)| match name {
        "PATH" => !value.contains('~'),
        "OLDPWD" => Path::new(value).is_dir(),
        _ => !name.starts_with("BASH") && !SHELL_VARIABLES.contains(&name),
    })
}

#[cfg(target_os = "linux")]
fn anonymous_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("terminald", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn anonymous_file() -> io::Result<File> {
    tempfile::tempfile()
}
