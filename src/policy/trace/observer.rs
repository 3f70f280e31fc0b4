//! What a trace reports, and to whom.

use crate::policy::programs::InlineCode;
use crate::policy::syntax::{Modifiers, Span};
use crate::policy::value::{Arg, Stream, Taint};
use crate::policy::verdict::Objection;

/// The first objection ends the trace.
pub(in crate::policy) type Flow<T = ()> = Result<T, Box<Objection>>;

// Reasons for [`Observer::opaque`] that several parts of the shell share.
pub(super) const NAME_IS_CODE: &str = "a variable's name is evaluated as code";
pub(super) const VALUE_IS_CODE: &str = "a variable's value is evaluated as code";

/// A program or builtin that the line would run.
pub(in crate::policy) struct Call<'a> {
    /// The program's name in lower case, without directory or `.exe`.
    pub program: &'a str,
    /// Never empty: the first is the program as written.
    pub args: &'a [Arg],
    /// For a wrapper or a shell, how many arguments are its own. The rest, and its input, are
    /// reported again with the commands that it runs.
    pub own_args: Option<usize>,
    /// Where a wrapper's command begins, if all the remaining arguments are that command's.
    pub inner_command: Option<usize>,
    /// The position of the script file that a shell would run.
    pub script: Option<usize>,
    /// The code that an interpreter such as Python is given.
    pub inline_code: Option<&'a InlineCode>,
    /// The shell looks the name up, so that it may be a builtin.
    pub by_shell: bool,
    /// The `time` or `!` that stands directly before it.
    pub modifiers: Modifiers,
    /// The name may be a project's own script or task, such as `bin/format` or `uv run format`.
    pub may_be_task: bool,
    /// Its standard input.
    pub input: &'a Stream,
    /// A pipe or a substitution takes its standard output.
    pub output_is_read: bool,
    /// The redirections in effect.
    pub files: &'a [OpenFile],
    pub place: Place<'a>,
    pub span: Span,
}

/// What relative paths and `~` mean, where that is known.
#[derive(Clone, Copy)]
pub(in crate::policy) struct Place<'a> {
    pub directory: Option<&'a str>,
    pub home: Option<&'a str>,
}

/// A file that a redirection opens.
pub(in crate::policy) struct OpenFile {
    /// Normalised, and absolute if the directory is known.
    pub path: String,
    pub writes: bool,
    pub span: Span,
}

/// How far an assignment reaches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::policy) enum Reach {
    /// Only the shell sees it.
    Shell,
    /// It is in the environment of the programs that the shell starts.
    Programs,
}

/// Judges what a trace finds. Every method but `call` accepts by default.
pub(in crate::policy) trait Observer {
    /// A command would run. This may add taint to the call's `output`.
    fn call(&mut self, call: &Call<'_>, output: &mut Taint) -> Flow;

    /// A redirection would open a file.
    fn opens(&mut self, _file: &OpenFile, _place: Place<'_>) -> Flow {
        Ok(())
    }

    /// A variable would be assigned, or unset with an empty `value`.
    fn sets(&mut self, _name: &str, _value: &str, _reach: Reach, _span: Span) -> Flow {
        Ok(())
    }

    /// A nested shell is about to run this text.
    fn script(&mut self, _text: &str, _span: Span) -> Flow {
        Ok(())
    }

    /// A shell would run text that is unknown but for its taint.
    fn runs_tainted(&mut self, _taint: &Taint, _span: Span) -> Flow {
        Ok(())
    }

    /// Something may run that the trace cannot name. `why` completes "…cannot be known, because".
    fn opaque(&mut self, _why: &'static str, _span: Span) -> Flow {
        Ok(())
    }

    /// A function would start copies of itself without end.
    fn fork_bomb(&mut self, _span: Span) -> Flow {
        Ok(())
    }
}
