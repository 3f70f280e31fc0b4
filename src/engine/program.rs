//! Decides what is really started for a request: the program itself, or the shell and what it is told.

use std::{
    fs::File,
    io::{self, Seek, Write},
    path::Path,
    sync::Arc,
};

use super::{
    admit::{Admitted, Environment},
    error::{Error, Reason, invalid},
    shell_state::StateCapture,
};
use crate::{command::StartError, config::ShellKind, policy::Invocation, spawn::CMD_FLAGS};

/// Linux caps one argument at 128 KiB, so a longer script is read from a descriptor.
const LONGEST_ARGUMENT: usize = 120 << 10;
const LONGEST_CMD_LINE: usize = 8000;
const SCRIPT_DESCRIPTOR: i32 = 8;

/// bash changes these, or behaves differently for them, as it does for any name that begins with `BASH`.
#[rustfmt::skip]
const SHELL_VARIABLES: [&str; 20] = [
    "_", "SHLVL", "SHELLOPTS", "POSIXLY_CORRECT", "EXECIGNORE", "IFS", "PS1", "PS2", "PS4", "OPTIND", "OPTERR", "PPID",
    "RANDOM", "SRANDOM", "SECONDS", "LINENO", "HISTCMD", "EPOCHSECONDS", "EPOCHREALTIME", "COMP_WORDBREAKS",
];

#[derive(Default)]
pub struct Program {
    pub argv: Vec<String>,
    pub shortcut: Option<Vec<String>>,
    pub files: Vec<(Arc<File>, i32)>,
    pub state: Option<StateCapture>,
}

impl Program {
    pub fn choose(
        invocation: &Invocation,
        admitted: &mut Admitted,
        in_session: bool,
    ) -> Result<Self, Error> {
        let line = match invocation {
            Invocation::Argv(argv) => {
                return Ok(Self {
                    argv: argv.clone(),
                    ..Self::default()
                });
            }
            Invocation::Line(line) => line,
        };
        let shell = &admitted.config.shell;
        if shell.kind == ShellKind::Cmd {
            return if in_session {
                Err(Reason::Unsupported
                    .because("session_id needs a POSIX shell, and this server's is cmd.exe."))
            } else if line.encode_utf16().count() > LONGEST_CMD_LINE
                || line.trim_end().contains('\n')
            {
                Err(invalid(format!(
                    "cmd.exe runs one line of at most {LONGEST_CMD_LINE} characters. Join with &&."
                )))
            } else {
                let argv = [shell.path.as_str()]
                    .into_iter()
                    .chain(CMD_FLAGS)
                    .chain([line.as_str()]);
                Ok(Self {
                    argv: argv.map(String::from).collect(),
                    ..Self::default()
                })
            };
        }

        let mut program = Self::default();
        // One external program cannot change a session's state.
        let is_simple = admitted.permit.direct.is_some();
        // bash replaces itself with a lone program. Other shells may stay, and then report its death in their own way.
        if shell.kind == ShellKind::Bash
            && line.len() <= LONGEST_ARGUMENT
            && passes_through(&admitted.environment)
        {
            program.shortcut = admitted.permit.direct.take();
        }
        let script = program
            .script(line, in_session && !is_simple)
            .map_err(StartError::from)?;
        // `--` keeps a line that begins with a dash from being taken for the shell's own options.
        let guard = line.starts_with(['-', '+']).then(|| "--".to_owned());
        program.argv = [shell.path.clone(), "-c".to_owned()]
            .into_iter()
            .chain(guard)
            .chain([script])
            .collect();
        Ok(program)
    }

    fn script(&mut self, line: &str, capture_state: bool) -> io::Result<String> {
        let mut script = line.to_owned();
        if capture_state {
            let state = self.state.insert(StateCapture::new(anonymous_file()?)?);
            self.files.push(state.descriptor());
            script = StateCapture::wrap(line);
        }
        if script.len() <= LONGEST_ARGUMENT {
            return Ok(script);
        }
        let mut file = anonymous_file()?;
        write!(file, "exec {SCRIPT_DESCRIPTOR}<&-; {script}")?;
        file.rewind()?;
        self.files.push((Arc::new(file), SCRIPT_DESCRIPTOR));
        Ok(format!(". /dev/fd/{SCRIPT_DESCRIPTOR}"))
    }
}

/// Whether bash would search the same way as we do, and hand this environment to the program as it is.
fn passes_through(environment: &Environment) -> bool {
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
