//! What a command writes, for the few whose output follows from their arguments and input.

use std::rc::Rc;

use super::print::{echo, printf};
use super::tracer::{Mode, Tracer};
use crate::policy::path;
use crate::policy::programs::{self, Options, Output};
use crate::policy::request::quote;
use crate::policy::syntax::Span;
use crate::policy::value::{Arg, Stream, Taint, UNKNOWN};

/// The options with which `ls` prints nothing but names.
const NAME_ONLY_LS_OPTIONS: &str = "-1aAdrStU";

impl Tracer<'_> {
    /// Adds to what the enclosing pipe or substitution receives.
    pub(super) fn emit(&mut self, mut written: Stream) {
        if let Some(capture) = &mut self.output {
            let may_be_skipped = self.regions.depth() > capture.region_depth;
            written.approximate |= may_be_skipped;
            capture.stream.append(written);
        }
    }

    pub(super) fn emit_unknown(&mut self) {
        self.emit(Stream::unknown(Taint::default()));
    }

    /// Emits what a command writes. `args` are those after its name, and `taint` is what the
    /// observer gave it.
    pub(super) fn write_output(
        &mut self,
        program: &str,
        args: &[Arg],
        mut taint: Taint,
        span: Span,
    ) {
        if self.output.is_none() {
            return;
        }
        let kind = programs::output_of(program);
        let mut written = self.output_of_kind(kind, args, span);
        // Shells disagree on escapes and options, and any program may go by these names.
        if self.mode == Mode::Certain {
            let is_exact = matches!(kind, Output::Arguments | Output::Files)
                && args.iter().all(is_plain_operand);
            written.approximate |= !is_exact;
        }
        for arg in args {
            taint.merge(&arg.taint);
        }
        written.taint.merge(&taint);
        self.emit(written);
    }

    fn output_of_kind(&mut self, kind: Output, args: &[Arg], span: Span) -> Stream {
        let text = |text: Option<String>| {
            let text = text.unwrap_or_else(|| UNKNOWN.into());
            Stream::new(text, span, Taint::default())
        };
        let line = |line: Option<String>| text(line.map(|line| line + "\n"));
        let directory = self.scope.directory();
        let last = args.last().map(|arg| arg.text.as_str());
        match kind {
            Output::Nothing => Stream::default(),
            Output::Arguments => text(Some(echo(args, self.grammar))),
            Output::Format => text(printf(Options::parse(args, "-v").operands)),
            Output::Directory => line(directory.map(str::to_owned)),
            Output::Location => line(last.map(|name| format!("{UNKNOWN}/{name}"))),
            Output::Path => line(last.map(|name| path::resolve(directory, name))),
            Output::Parent => line(last.map(|name| path::parent(name).to_owned())),
            Output::Listing => {
                line(listed_by_ls(args).and_then(|path| self.absolute_listed_path(path)))
            }
            Output::Found => {
                let found = programs::surely_found(args);
                line(found.and_then(|path| self.absolute_listed_path(&path)))
            }
            Output::Input => self.copy_of_input(),
            Output::Files => self.concatenation(Options::parse(args, "").operands),
            Output::Selection => Stream {
                approximate: true,
                ..self.copy_of_input()
            },
            Output::Unknown => Stream::unknown(Taint {
                from_caller: false,
                ..self.input.taint.clone()
            }),
        }
    }

    /// A path or glob that `ls` or `find` lists, made absolute.
    ///
    /// A glob that stands for listed names must keep its directory, or `/$name` would be taken for
    /// `/*`. That is done only where the line chose the directory, since text entries would find
    /// words in it that nobody wrote.
    pub(super) fn absolute_listed_path(&self, listed: &str) -> Option<String> {
        let is_chosen = |directory: &str| {
            let first = self.first_directory.as_deref();
            directory == "/" || first.is_some_and(|first| !directory.starts_with(first))
        };
        // A name that needs quotes would be split or globbed where the output is used.
        let is_usable = |directory: &&str| is_chosen(directory) && quote(directory) == *directory;
        let path = path::resolve(self.scope.directory().filter(is_usable), listed);
        path::is_absolute(&path).then_some(path)
    }

    /// What `cat` writes.
    fn concatenation(&mut self, files: &[Arg]) -> Stream {
        if files.is_empty() {
            return self.copy_of_input();
        }
        let mut all = Stream::default();
        for file in files {
            let part = if let Some(content) = &file.content {
                self.copy_of(content)
            } else if file.text == "-" || path::is_standard_input(&file.text) {
                self.copy_of_input()
            } else {
                Stream::new(format!("{UNKNOWN}\n"), Span::default(), Taint::default())
            };
            all.append(part);
        }
        all
    }

    pub(super) fn copy_of_input(&mut self) -> Stream {
        self.copy_of(&Rc::clone(&self.input))
    }

    /// What a command that reads `stream` gets, as far as the budget allows.
    fn copy_of(&mut self, stream: &Stream) -> Stream {
        let taint = stream.taint.clone();
        if !self.budget.afford(stream.text.len()) {
            return Stream::unknown(taint);
        }
        let may_lack_start = self.mode == Mode::Certain && stream.partly_read.get();
        Stream {
            approximate: stream.approximate || may_lack_start,
            ..Stream::new(&stream.text, stream.span, taint)
        }
    }
}

/// Whether every `echo` or `cat` takes the argument as it is.
fn is_plain_operand(arg: &Arg) -> bool {
    arg.is_known() && !arg.text.contains('\\') && !arg.text.starts_with('-')
}

/// The path or glob that `ls` prints, if it prints only names that hold in the working directory.
fn listed_by_ls(args: &[Arg]) -> Option<&str> {
    let options = Options::parse(args, "");
    let mut letters = options.own.iter().flat_map(|option| option.text.chars());
    if !letters.all(|letter| NAME_ONLY_LS_OPTIONS.contains(letter)) {
        return None;
    }
    let path = match options.operands {
        [] => ".",
        [only] => &only.text,
        _ => return None,
    };
    match path {
        _ if options.has("-d") => Some(path),
        "." | "./" => Some("*"),
        _ => None,
    }
}
