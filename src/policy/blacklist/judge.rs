//! Holds what a trace finds against the blacklist.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::pattern::{Candidate, FilePattern};
use super::{Blacklist, Order, Rule, long_input};
use crate::policy::programs::{self, Arguments, lists};
use crate::policy::syntax::Span;
use crate::policy::trace::{Call, Flow, Observer, OpenFile, Place, Reach};
use crate::policy::value::{Arg, Marks, Stage};
use crate::policy::verdict::{Objection, Reason};
use crate::policy::{MAX_SCRIPT_BYTES, path};

/// Programs whose name alone more often means a project's own task.
const TASK_NAMES: &str = "format";

pub(in crate::policy) struct Judge<'a> {
    list: &'a Blacklist,
    line: &'a str,
    /// For entries such as `a && b`, how many of their commands the line has had.
    progress: FxHashMap<usize, usize>,
    /// The caller's input reaches a program that may act on a phrase in it.
    is_input_handed: bool,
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

    fn refuse(&self, entry: usize, resolved: Option<String>, span: Span) -> Flow {
        let entry = self.list.entries.get(entry).cloned().unwrap_or_default();
        Err(Objection::new(
            Reason::Blacklisted { entry, resolved },
            span,
        ))
    }

    /// Applies the entries that match any text to the request's input.
    pub fn check_raw_input(&self, input: &[u8]) -> Flow {
        let nowhere = Span::default();
        if input.len() <= MAX_SCRIPT_BYTES {
            return self.raw_text(&String::from_utf8_lossy(input), nowhere);
        }
        if !self.list.substrings.is_empty() {
            let text = long_input::lower_case(input);
            if let Some((entry, range)) = self.list.substrings.find_in_lower_case(&text) {
                return self.refuse(entry, Some(text[range].to_owned()), nowhere);
            }
        }
        if !self.list.regexes.is_empty() {
            let text = long_input::text(input);
            if let Some((entry, range)) = self.list.regexes.find(&text) {
                return self.refuse(entry, Some(text[range].to_owned()), nowhere);
            }
        }
        Ok(())
    }

    /// Searches the request's input for phrases, if the trace saw it handed to a program.
    pub fn check_handed_input(&self, input: &[u8]) -> Flow {
        if !self.is_input_handed {
            return Ok(());
        }
        match self
            .list
            .phrases
            .find_in_squeezed(&long_input::squeezed(input))
        {
            Some((entry, words)) => self.refuse_words(entry, words, Span::default()),
            None => Ok(()),
        }
    }

    /// Applies the entries that match any text, whatever it is for. `span` is where the text came from.
    fn raw_text(&self, text: &str, span: Span) -> Flow {
        let Some((entry, range)) = self
            .list
            .substrings
            .find(text)
            .or_else(|| self.list.regexes.find(text))
        else {
            return Ok(());
        };
        let found = text.get(range.clone()).map(str::to_owned);
        let is_in_line = found.is_some()
            && !range.is_empty()
            && self.line.get(span.start..span.end) == Some(text);
        self.refuse(
            entry,
            found,
            if is_in_line {
                Span::new(span.start + range.start, span.start + range.end)
            } else {
                span
            },
        )
    }

    fn handed(&self, text: &str, span: Span) -> Flow {
        self.list
            .phrases
            .find_words(text)
            .map_or(Ok(()), |(entry, words)| {
                self.refuse_words(entry, words, span)
            })
    }

    /// Narrows the span to the words if they stand in the line as they are.
    fn refuse_words(&self, entry: usize, words: String, span: Span) -> Flow {
        let around = self
            .line
            .get(span.start..span.end)
            .unwrap_or_default()
            .to_ascii_lowercase();
        let narrowed = around
            .find(&words)
            .map(|at| Span::new(span.start + at, span.start + at + words.len()));
        self.refuse(entry, Some(words), narrowed.unwrap_or(span))
    }

    fn handed_path(&self, name: &str, place: Place<'_>, span: Span) -> Flow {
        if self.list.paths.is_empty() {
            return Ok(());
        }
        let find = |path: &str| {
            self.list.paths.find_words(path).or_else(|| {
                self.list
                    .paths
                    .find_words(&path::abbreviate(path, place.home)?)
            })
        };
        let Some((entry, words)) = find(&path::resolve(place.directory, name)) else {
            return Ok(());
        };
        // In a listed directory every word would resolve to a match, whether or not it is a path.
        let is_inherited = !path::is_absolute(name)
            && place
                .directory
                .and_then(find)
                .is_some_and(|it| it.0 == entry);
        if is_inherited {
            Ok(())
        } else {
            self.refuse_words(entry, words, span)
        }
    }

    fn text_entries(&mut self, call: &Call<'_>) -> Flow {
        let list = self.list;
        if list.substrings.is_empty() && list.regexes.is_empty() && list.phrases.is_empty() {
            return Ok(());
        }
        let whole = Arg::join(call.args).text;
        self.raw_text(&whole, call.span)?;
        if list.phrases.is_empty() {
            return Ok(());
        }
        let own = call
            .own_args
            .and_then(|own| call.args.get(..own))
            .unwrap_or(call.args);
        let inline = call.inline_code;
        let live = |text, is_code: bool| match inline.filter(|_| is_code) {
            Some(inline) => Cow::Owned(
                inline
                    .language
                    .without_quiet_text(text, call.output_is_read),
            ),
            None => Cow::Borrowed(text),
        };
        // Picking out the arguments that count takes longer than ruling out all of them.
        if !list.paths.is_empty() || list.phrases.find_words(&whole).is_some() {
            let handed = programs::handed_args(call.program, own);
            let code: FxHashSet<&str> = inline
                .iter()
                .flat_map(|it| &it.texts)
                .map(Arg::as_ref)
                .collect();
            let texts: Vec<_> = handed
                .iter()
                .map(|arg| live(arg.text.as_str(), code.contains(arg.text.as_str())))
                .collect();
            self.handed(&texts.join(" "), call.span)?;
            handed
                .iter()
                .zip(&texts)
                .skip(1)
                .try_for_each(|(arg, text)| self.handed_path(text, call.place, arg.span))?;
        }
        if own.iter().any(|arg| arg.marks.from_caller) {
            let handed = programs::handed_args(call.program, own);
            self.is_input_handed |= handed.iter().any(|arg| arg.marks.from_caller);
        }
        if call.own_args.is_none() && programs::searches_input(call.program, call.args) {
            for stream in call
                .args
                .iter()
                .filter_map(|arg| arg.content.as_deref())
                .chain([call.input])
            {
                self.is_input_handed |= stream.marks.from_caller;
                if !stream.searched.replace(true) {
                    let is_code =
                        inline.is_some_and(|it| it.reads_input) && std::ptr::eq(stream, call.input);
                    self.handed(&live(&stream.text, is_code), stream.span)?;
                }
            }
        }
        Ok(())
    }

    fn command_entries(
        &mut self,
        call: &Call<'_>,
        program: &str,
        args: &[Arg],
        output: &mut Marks,
    ) -> Flow {
        let list = self.list;
        let family = programs::family_of(program);
        let names = [
            Some(program),
            Some(family).filter(|family| *family != program),
            programs::dotted_prefix(program),
            Some(""),
        ];
        let (mut candidate, mut wrapper) = (None, None);
        let prepare = |args| Candidate::new(Arguments::read(program, args), call.place);
        let mut rules: Vec<usize> = Vec::new();
        for shelf in names
            .into_iter()
            .flatten()
            .filter_map(|name| list.shelves.get(name))
        {
            rules.extend(&shelf.unkeyed);
            if !shelf.by_key.is_empty() {
                let mut filed: Vec<&Vec<usize>> = Vec::new();
                candidate
                    .get_or_insert_with(|| prepare(args))
                    .for_each_key(|key| filed.extend(shelf.by_key.get(key)));
                filed.sort_unstable_by_key(|rules| rules.first());
                filed.dedup_by_key(|rules| rules.first());
                rules.extend(filed.into_iter().flatten());
            }
        }
        // In the list's own order, so that the first entry to match is the one named.
        rules.sort_unstable();
        rules.dedup();
        for rule in rules.into_iter().filter_map(|rule| list.rules.get(rule)) {
            if call.may_be_namesake && rule.pattern.is_bare() && lists(TASK_NAMES, program) {
                continue;
            }
            let Some(earlier) = self.earlier_commands(rule, call) else {
                continue;
            };
            let has_arguments = match call.inner_command.and_then(|start| call.args.get(1..start)) {
                _ if rule.pattern.is_bare() => true,
                // The entry `sudo -i` means sudo's own flag, not the one in `sudo sed -i`.
                Some(own) if rule.pattern.has_only_flags() => rule
                    .pattern
                    .matches_arguments(wrapper.get_or_insert_with(|| prepare(own))),
                _ => rule
                    .pattern
                    .matches_arguments(candidate.get_or_insert_with(|| prepare(args))),
            };
            if has_arguments && rule.pattern.matches_files(call.files, call.place) {
                let span = earlier.cover(call.span);
                match rule.order {
                    _ if rule.is_last => {
                        return self.refuse(
                            rule.entry,
                            Some(Arg::join(call.args).text).filter(|_| rule.index == 0),
                            span,
                        );
                    }
                    Order::ReadsFrom => output.add(Stage {
                        entry: rule.entry,
                        index: rule.index,
                        span,
                    }),
                    Order::Follows => drop(self.progress.insert(rule.entry, rule.index + 1)),
                }
            }
        }
        Ok(())
    }

    /// Where the entry's commands before `rule` matched, or `None` if they have not.
    fn earlier_commands(&self, rule: &Rule, call: &Call<'_>) -> Option<Span> {
        match (rule.index.checked_sub(1), rule.order) {
            (None, _) => Some(Span::default()),
            (Some(_), Order::Follows) => {
                (self.progress.get(&rule.entry) >= Some(&rule.index)).then(Span::default)
            }
            (Some(previous), Order::ReadsFrom) => {
                let marks = call
                    .args
                    .iter()
                    .map(|arg| &arg.marks)
                    .chain([&call.input.marks]);
                marks
                    .flat_map(|marks| &marks.stages)
                    .find(|it| (it.entry, it.index) == (rule.entry, previous))
                    .map(|it| it.span)
            }
        }
    }

    fn file_entries(&self, path: &str, writes: bool, place: Place<'_>, span: Span) -> Flow {
        let prefixes = if writes {
            &self.list.written
        } else {
            &self.list.read
        };
        if prefixes.entries.is_empty() {
            return Ok(());
        }
        let entry = FilePattern::forms(path, place)
            .iter()
            .find_map(|form| prefixes.find(form));
        entry.map_or(Ok(()), |entry| {
            self.refuse(entry, Some(path.to_owned()), span)
        })
    }
}

impl Observer for Judge<'_> {
    fn call(&mut self, call: &Call<'_>, output: &mut Marks) -> Flow {
        let [_, args @ ..] = call.args else {
            return Ok(());
        };
        self.command_entries(call, call.program, args, output)?;
        // `cat < FILE` is `cat FILE`.
        let mut inputs = call.files.iter().filter(|file| !file.writes).peekable();
        if inputs.peek().is_some() && programs::reads_input_as_operand(call.program) {
            let args: Vec<Arg> = args
                .iter()
                .cloned()
                .chain(inputs.map(|file| Arg::new(&file.path, file.span)))
                .collect();
            self.command_entries(call, call.program, &args, output)?;
        }
        if let Some((program, args)) = programs::hosted(call.program, args) {
            self.command_entries(
                &Call {
                    inner_command: None,
                    ..*call
                },
                program,
                args,
                output,
            )?;
        }
        for name in programs::written_files(call.program, args) {
            let slash = if name.ends_with('/') { "/" } else { "" };
            self.file_entries(
                &(path::resolve(call.place.directory, name) + slash),
                true,
                call.place,
                call.span,
            )?;
        }
        self.text_entries(call)
    }

    fn opens(&mut self, file: &OpenFile, place: Place<'_>) -> Flow {
        self.file_entries(&file.path, file.writes, place, file.span)?;
        if self.list.phrases.is_empty() {
            return Ok(());
        }
        let inside = place
            .directory
            .and_then(|directory| file.path.strip_prefix(directory)?.strip_prefix('/'));
        self.handed(inside.unwrap_or(&file.path), file.span)?;
        self.handed_path(inside.unwrap_or(&file.path), place, file.span)
    }

    fn sets(&mut self, name: &str, value: &str, reach: Reach, span: Span) -> Flow {
        if reach == Reach::Shell || self.list.phrases.is_empty() {
            return Ok(());
        }
        self.handed(&format!("{name}={value}"), span)
    }

    fn script(&mut self, text: &str, span: Span) -> Flow {
        self.raw_text(text, span)?;
        self.list
            .syntax
            .find_words(text)
            .map_or(Ok(()), |(entry, words)| {
                self.refuse_words(entry, words, span)
            })
    }

    fn runs_marked(&mut self, marks: &Marks, span: Span) -> Flow {
        let stage = marks
            .stages
            .iter()
            .find(|stage| self.list.into_shell.get(&stage.entry) == Some(&stage.index));
        stage.map_or(Ok(()), |stage| {
            self.refuse(stage.entry, None, stage.span.cover(span))
        })
    }

    fn fork_bomb(&mut self, span: Span) -> Flow {
        self.list
            .fork_bomb
            .map_or(Ok(()), |entry| self.refuse(entry, None, span))
    }
}
