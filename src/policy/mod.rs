//! Decides whether a command may run. Pure: a command and rules go in, and a [`Verdict`] comes out.
//!
//! `syntax` parses the line. `trace` follows it as the shell would, through variables, wrappers and
//! nested shells, using the tables in `programs`, and reports each command that it would run.
//! `blacklist` and `gate` judge those reports. The blacklist asks what the line is likely to
//! run and passes what cannot be known; the allowlist asks what it could run and refuses what
//! cannot be known.
//!
//! Judging never panics, takes time linear in the request's size, and uses a bounded stack and less
//! than 100 MiB of memory.

#![forbid(unsafe_code)]

mod allowlist;
mod blacklist;
mod direct;
mod gate;
mod input;
mod listing;
mod path;
mod programs;
mod request;
mod syntax;
mod trace;
mod value;
mod variables;
mod verdict;

pub use blacklist::EntryError;
pub use input::ShellInput;
pub use request::{Invocation, Subject, quote};
pub use syntax::is_name as is_variable_name;
pub use variables::name_matches;
pub use verdict::{Permit, Refusal, RefusalKind, Verdict};

use self::allowlist::Allowlist;
use self::blacklist::{Blacklist, Judge};
use self::gate::Gate;
use self::syntax::Span;
use self::trace::{Flow, Mode, Observer, Scope, Tracer};
use self::variables::Variables;
use self::verdict::{Objection, Reason};

/// The longest input that may be read as code, and the longest write to a running shell.
///
/// Longer input is allowed only to commands that take it as data.
pub const MAX_SCRIPT_BYTES: usize = 2 << 20;

/// The blacklist in force when the configuration names none.
pub const DEFAULT_BLACKLIST: [&str; 18] = [
    "rm -rf /",
    "rm -rf /*",
    ":(){",
    "mkfs.",
    "dd if=",
    ">/dev/sd",
    "chmod -R 777 /",
    "chown -R",
    "wget -O-",
    "curl | sh",
    "format ",
    "del /s /q",
    "rd /s /q",
    "format c:",
    "format d:",
    "shutdown /",
    "reg delete",
    "sudo ",
];

/// The syntax of the shell that runs command lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Default)]
pub enum Dialect {
    /// bash.
    #[default]
    Bash,
    /// A POSIX shell that may not be bash. Judged like bash, but an allowlist also refuses syntax
    /// on which they differ.
    Sh,
    /// `cmd.exe`, with `&`, `|`, `^` and `%NAME%`.
    Cmd,
}

/// The operator's rules, as the configuration gives them.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// What may not run.
    pub blacklist: Vec<String>,
    /// If present, all that may run.
    pub allowlist: Option<Vec<String>>,
    /// If present, commands need confirmation, except these.
    pub whitelist: Option<Vec<String>>,
    /// Variables that a caller may set under an allowlist or confirmation, as patterns for
    /// [`name_matches`].
    pub settable: Vec<String>,
    /// The syntax of command lines.
    pub dialect: Dialect,
}

impl Rules {
    /// For each blacklist entry, one sentence on how it is read in this dialect, or why it cannot
    /// be used.
    pub fn blacklist_readings(&self) -> Vec<String> {
        let describe = |entry: &String| {
            blacklist::describe(entry, self.dialect).unwrap_or_else(|error| error.to_string())
        };
        self.blacklist.iter().map(describe).collect()
    }

    /// The program and leading words that an allowlist entry stands for, with `home` for `~`. A
    /// blank entry has none.
    ///
    /// # Errors
    ///
    /// If the entry is not one plain command.
    pub fn listed_words(&self, entry: &str, home: &str) -> Result<Vec<String>, EntryError> {
        listing::words(entry, self.dialect, home)
    }
}

/// [`Rules`], compiled for judging.
#[derive(Debug)]
pub struct Policy {
    blacklist: Blacklist,
    allowlist: Option<Allowlist>,
    whitelist: Option<Allowlist>,
    variables: Variables,
    dialect: Dialect,
}

impl Policy {
    /// Reads and indexes the rules.
    ///
    /// # Errors
    ///
    /// For the first blacklist or allowlist entry that cannot be used. The whitelist may come from
    /// another program's file, so any entry of it loads.
    pub fn compile(rules: &Rules) -> Result<Self, EntryError> {
        let allowlist = match &rules.allowlist {
            Some(entries) => Some(Allowlist::strict(entries, rules.dialect)?),
            None => None,
        };
        let whitelist = rules
            .whitelist
            .as_ref()
            .map(|entries| Allowlist::lenient(entries, rules.dialect));
        Ok(Self {
            allowlist,
            whitelist,
            blacklist: Blacklist::compile(&rules.blacklist, rules.dialect)?,
            variables: Variables::new(&rules.settable, rules.dialect),
            dialect: rules.dialect,
        })
    }

    /// Decides whether the command may run. Nothing is executed.
    pub fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let line = subject.invocation.text();
        match self.permit(subject, &line) {
            Ok(permit) => Verdict::Allow(permit),
            Err(objection) => Verdict::Refuse(objection.explain(&line)),
        }
    }

    /// Whether a request could give a variable this value, without being refused or needing
    /// confirmation for it.
    pub fn may_set(&self, name: &str, value: Option<&str>) -> bool {
        !variables::runs_code(name, value)
            && (!self.is_restrictive() || self.variables.is_settable(name))
    }

    /// Whether an allowlist or confirmation is on.
    pub fn is_restrictive(&self) -> bool {
        self.allowlist.is_some() || self.whitelist.is_some()
    }

    fn permit(&self, subject: &Subject<'_>, line: &str) -> Flow<Permit> {
        variables::check_for_code(subject)?;
        let mut permit = Permit {
            shell_reads_stdin: self.check_blacklist(subject, line)?,
            ..Permit::default()
        };
        if let Some(allowlist) = &self.allowlist {
            let mut gate = Gate::refusing(allowlist, &self.variables);
            permit.shell_reads_stdin |= self.check_listed(&mut gate, subject, line)?;
            if allowlist.is_empty() {
                let command = line.to_owned();
                let whole = Span::new(0, line.len());
                return Err(Objection::new(Reason::NotListed { command }, whole));
            }
        }
        if let Some(whitelist) = &self.whitelist {
            let mut gate = Gate::collecting(whitelist, &self.variables);
            let can_be_listed = self.check_listed(&mut gate, subject, line).is_ok();
            if can_be_listed {
                permit.whitelist_additions = gate.into_additions();
            }
            permit.needs_confirmation = !can_be_listed || !permit.whitelist_additions.is_empty();
        }
        if let Invocation::Line(line) = subject.invocation
            && self.dialect != Dialect::Cmd
        {
            permit.direct = direct::argv(line);
        }
        Ok(permit)
    }

    /// Returns the same as [`Self::trace`].
    fn check_blacklist(&self, subject: &Subject<'_>, line: &str) -> Flow<bool> {
        let stdin = subject.stdin.unwrap_or_default();
        let mut judge = Judge::new(&self.blacklist, line);
        judge.script(line, Span::new(0, line.len()))?;
        if subject.stdin.is_some() {
            judge.check_raw_input(stdin)?;
        }
        let shell_reads_stdin = self.trace(&mut judge, Mode::Likely, subject, line)?;
        // The trace does not carry a copy of such input to the programs that read it.
        if stdin.len() > MAX_SCRIPT_BYTES {
            judge.check_handed_input(stdin)?;
        }
        Ok(shell_reads_stdin)
    }

    /// Holds the request against the allowlist or the whitelist. Returns the same as
    /// [`Self::trace`].
    fn check_listed(&self, gate: &mut Gate<'_>, subject: &Subject<'_>, line: &str) -> Flow<bool> {
        for name in subject.caller_variables {
            self.variables.check_settable(name, Span::default())?;
        }
        let shell_reads_stdin = self.trace(gate, Mode::Certain, subject, line)?;
        gate.finish()?;
        Ok(shell_reads_stdin)
    }

    /// Returns whether a shell takes commands from the caller's input.
    fn trace(
        &self,
        observer: &mut dyn Observer,
        mode: Mode,
        subject: &Subject<'_>,
        line: &str,
    ) -> Flow<bool> {
        let environment = |name: &str| (subject.variable)(name);
        let scope = match self.dialect {
            Dialect::Bash | Dialect::Sh => Scope::fresh(subject.directory),
            Dialect::Cmd => Scope::fresh(&subject.directory.replace('\\', "/")),
        };
        Tracer::new(observer, &environment, line, mode, scope).request(subject, self.dialect)
    }
}
