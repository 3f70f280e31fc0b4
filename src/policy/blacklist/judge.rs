//! Holds what a trace finds against the blacklist.

use rustc_hash::FxHashMap;

use super::Blacklist;
use super::file::Access;
use crate::policy::syntax::Span;
use crate::policy::trace::{Call, Flow, Observer, OpenFile, Place, Reach};
use crate::policy::value::{Arg, Taint};
use crate::policy::verdict::{Objection, Reason};
use crate::policy::{path, programs};

pub(in crate::policy) struct Judge<'a> {
    pub(super) list: &'a Blacklist,
    /// The text that spans refer to.
    pub(super) line: &'a str,
    /// For entries such as `a && b`, how many of their commands the line has had.
    pub(super) progress: FxHashMap<usize, usize>,
    /// The caller's input reaches a program that may act on a phrase in it.
    pub(super) is_input_handed: bool,
}

impl<'a> Judge<'a> {
    /// `line` is the text that spans refer to.
    pub fn new(list: &'a Blacklist, line: &'a str) -> Self {
        Self {
            list,
            line,
            progress: FxHashMap::default(),
            is_input_handed: false,
        }
    }

    /// `resolved` is what matched the entry, after quotes and variables were seen through.
    pub(super) fn refuse(&self, entry: usize, resolved: Option<String>, span: Span) -> Flow {
        let entry = self.list.entries.get(entry).cloned().unwrap_or_default();
        let reason = Reason::Blacklisted { entry, resolved };
        Err(Objection::new(reason, span))
    }

    fn check_file(&self, path: &str, access: Access, place: Place<'_>, span: Span) -> Flow {
        match self.list.files.find(path, access, place) {
            Some(entry) => self.refuse(entry, Some(path.to_owned()), span),
            None => Ok(()),
        }
    }

    /// Checks the files that a program such as `tee` writes as if they were redirections.
    fn check_written_files(&self, call: &Call<'_>, args: &[Arg]) -> Flow {
        for name in programs::written_files(call.program, args) {
            let mut path = path::resolve(call.place.directory, name);
            if name.ends_with('/') {
                path.push('/');
            }
            self.check_file(&path, Access::Write, call.place, call.span)?;
        }
        Ok(())
    }
}

impl Observer for Judge<'_> {
    fn call(&mut self, call: &Call<'_>, output: &mut Taint) -> Flow {
        let [_, args @ ..] = call.args else {
            return Ok(());
        };
        self.check_command(call, call.program, args, output)?;
        if let Some(args) = with_inputs_as_operands(call, args) {
            self.check_command(call, call.program, &args, output)?;
        }
        if let Some((program, args)) = programs::hosted(call.program, args) {
            let hosted = Call {
                inner_command: None,
                ..*call
            };
            self.check_command(&hosted, program, args, output)?;
        }
        self.check_written_files(call, args)?;
        self.check_text_of_call(call)
    }

    fn opens(&mut self, file: &OpenFile, place: Place<'_>) -> Flow {
        self.check_file(&file.path, Access::of(file), place, file.span)?;
        if self.list.phrases.is_empty() {
            return Ok(());
        }
        // Nobody wrote the words in the working directory's own path.
        let relative = place
            .directory
            .and_then(|directory| file.path.strip_prefix(directory)?.strip_prefix('/'));
        let name = relative.unwrap_or(&file.path);
        self.check_phrases(name, file.span)?;
        self.check_path_phrases(name, place, file.span)
    }

    fn sets(&mut self, name: &str, value: &str, reach: Reach, span: Span) -> Flow {
        if reach == Reach::Shell || self.list.phrases.is_empty() {
            return Ok(());
        }
        self.check_phrases(&format!("{name}={value}"), span)
    }

    fn script(&mut self, text: &str, span: Span) -> Flow {
        self.check_raw_text(text, span)?;
        match self.list.syntax.find_words(text) {
            Some(found) => self.refuse_phrase(found, span),
            None => Ok(()),
        }
    }

    fn runs_tainted(&mut self, taint: &Taint, span: Span) -> Flow {
        for stage in &taint.stages {
            if self.list.into_shell.get(&stage.entry) == Some(&stage.index) {
                return self.refuse(stage.entry, None, stage.span.cover(span));
            }
        }
        Ok(())
    }

    fn fork_bomb(&mut self, span: Span) -> Flow {
        match self.list.fork_bomb {
            Some(entry) => self.refuse(entry, None, span),
            None => Ok(()),
        }
    }
}

/// `cat < FILE` is `cat FILE`. `None` if the call has no such reading.
fn with_inputs_as_operands(call: &Call<'_>, args: &[Arg]) -> Option<Vec<Arg>> {
    let mut inputs = call.files.iter().filter(|file| !file.writes).peekable();
    if inputs.peek().is_none() || !programs::reads_input_as_operand(call.program) {
        return None;
    }
    let mut operands = Vec::with_capacity(args.len() + call.files.len());
    operands.extend_from_slice(args);
    operands.extend(inputs.map(|file| Arg::new(&file.path, file.span)));
    Some(operands)
}
