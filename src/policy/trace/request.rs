//! Where a trace starts: with a request, or with text typed into a running shell.

use std::rc::Rc;

use super::invoke::Lookup;
use super::observer::Flow;
use super::script::OnError;
use super::tracer::Tracer;
use crate::policy::programs::Grammar;
use crate::policy::request::{Invocation, Subject, quote};
use crate::policy::syntax::{List, Span};
use crate::policy::value::{Arg, Stream, UNKNOWN};
use crate::policy::{Dialect, MAX_SCRIPT_BYTES};

impl Tracer<'_> {
    /// Traces a whole request. Returns whether a shell in it takes commands from the caller's
    /// input.
    pub fn request(mut self, subject: &Subject<'_>, dialect: Dialect) -> Flow<bool> {
        if let Some(stdin) = subject.stdin {
            self.set_request_input(stdin);
        }
        match subject.invocation {
            Invocation::Line(line) => self.parse_and_walk(line, dialect.into(), OnError::Refuse)?,
            Invocation::Argv(argv) => {
                let whole = Span::new(0, self.line.len());
                let args = self.located(argv)?;
                self.invoke(&args, whole, Lookup::Program)?;
            }
        }
        self.check_numeric_use()?;
        Ok(self.shell_reads_stdin)
    }

    /// Traces commands parsed from typed text, which may be meant for another program and so need
    /// not parse throughout.
    pub fn typed(&mut self, list: &List<'_>, tree_bytes: usize) -> Flow {
        self.tolerates_syntax_errors = true;
        self.releasing(tree_bytes, |tracer| tracer.list(list))
    }

    /// Traces typed text as `cmd.exe` would read it.
    pub fn cmd_lines(&mut self) -> Flow {
        self.tolerates_syntax_errors = true;
        self.parse_and_walk(self.line, Grammar::Cmd, OnError::Skip)
    }

    fn set_request_input(&mut self, stdin: &[u8]) {
        let taint = self.input.taint.clone();
        self.is_input_too_long = stdin.len() > MAX_SCRIPT_BYTES;
        if self.is_input_too_long {
            self.input = Rc::new(Stream::unknown(taint));
            return;
        }
        self.budget.grow(stdin.len());
        // A shell drops the NULs that it reads.
        let text = String::from_utf8_lossy(stdin).replace(UNKNOWN, "");
        self.held_bytes += text.capacity();
        self.input = Rc::new(Stream::new(text, Span::default(), taint));
    }

    /// The words as arguments, each with its span in [`Invocation::text`].
    fn located(&mut self, argv: &[String]) -> Flow<Vec<Arg>> {
        let mut args = Vec::new();
        let mut start = 0;
        for word in argv {
            let end = start + quote(word).len();
            self.push_arg(&mut args, Arg::new(word, Span::new(start, end)))?;
            start = end + 1;
        }
        Ok(args)
    }
}
