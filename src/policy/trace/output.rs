//! What a command writes, for the few whose output follows from their arguments and input.

use std::rc::Rc;

use super::{Stance, Tracer};
use crate::policy::programs::{self, Grammar, Options, Output};
use crate::policy::syntax::{Span, decode_escapes};
use crate::policy::value::{Arg, Marks, Stream, UNKNOWN};
use crate::policy::{path, quote};

/// `printf` repeats its format for spare arguments; past this many bytes of repeats the output counts as unknown.
const MAX_REPEATED_FORMAT: usize = 4096;

impl Tracer<'_> {
    /// Adds to what the enclosing pipe or substitution receives.
    pub(super) fn emit(&mut self, written: Stream) {
        let Some(capture) = &mut self.output else {
            return;
        };
        let stream = &mut capture.stream;
        if stream.text.is_empty() {
            stream.text = written.text;
        } else {
            stream.text.push_str(&written.text);
        }
        stream.span = stream.span.cover(written.span);
        stream.marks.merge(&written.marks);
        stream.approximate |= written.approximate || self.conditions > capture.conditions;
    }

    pub(super) fn copy_of(&mut self, stream: &Stream) -> Stream {
        let marks = stream.marks.clone();
        if !self.afford(stream.text.len()) {
            return Stream::unknown(marks);
        }
        let approximate =
            stream.approximate || (self.stance == Stance::Certain && stream.disturbed.get());
        Stream {
            text: stream.text.clone(),
            span: stream.span,
            marks,
            approximate,
            ..Stream::default()
        }
    }

    /// `marks` are those that the observer gave this call.
    pub(super) fn write_output(
        &mut self,
        program: &str,
        args: &[Arg],
        mut marks: Marks,
        span: Span,
    ) {
        if self.output.is_none() {
            return;
        }
        let args = args.get(1..).unwrap_or_default();
        args.iter().for_each(|arg| marks.merge(&arg.marks));
        let text = |text: Option<String>| Stream {
            text: text.unwrap_or_else(|| UNKNOWN.into()),
            span,
            ..Stream::default()
        };
        let input = Rc::clone(&self.input);
        let kind = programs::output_of(program);
        let mut written = match kind {
            Output::Nothing => Stream::default(),
            Output::Arguments if self.grammar == Grammar::Cmd => {
                text(Some(Arg::join(args).text + "\n"))
            }
            Output::Arguments => text(Some(echo(args, self.grammar))),
            Output::Format => text(printf(Options::parse(args, "-v").operands)),
            Output::Directory => text(
                self.scope
                    .frame
                    .directory
                    .as_ref()
                    .map(|directory| format!("{directory}\n")),
            ),
            Output::Location => text(args.last().map(|name| format!("{UNKNOWN}/{}\n", name.text))),
            Output::Path => text(args.last().map(|name| {
                path::resolve(self.scope.frame.directory.as_deref(), &name.text) + "\n"
            })),
            Output::Parent => text(
                args.last()
                    .map(|name| format!("{}\n", path::parent(&name.text))),
            ),
            Output::Listing => text(
                listed(args)
                    .and_then(|path| self.absolute(path))
                    .map(|path| path + "\n"),
            ),
            Output::Found => text(
                programs::surely_found(args)
                    .and_then(|path| self.absolute(&path))
                    .map(|path| path + "\n"),
            ),
            Output::Input => self.copy_of(&input),
            Output::Files => self.concatenation(args),
            Output::Selection => Stream {
                approximate: true,
                ..self.copy_of(&input)
            },
            Output::Unknown => Stream::unknown(Marks {
                from_caller: false,
                ..input.marks.clone()
            }),
        };
        // Shells disagree on escapes and options, and any program may go by these names.
        written.approximate |= self.stance == Stance::Certain
            && (!matches!(kind, Output::Arguments | Output::Files)
                || args.iter().any(|arg| {
                    !arg.is_known() || arg.text.contains('\\') || arg.text.starts_with('-')
                }));
        written.marks.merge(&marks);
        self.emit(written);
    }

    /// A glob that stands for listed names must keep its directory, or `/$name` would be taken for `/*`. That is
    /// done only where the line chose the directory, since text entries would find words in it that nobody wrote.
    pub(super) fn absolute(&self, listed: &str) -> Option<String> {
        let is_chosen = |directory: &&str| {
            *directory == "/"
                || self
                    .first_directory
                    .as_deref()
                    .is_some_and(|first| !directory.starts_with(first))
        };
        let directory = self
            .scope
            .frame
            .directory
            .as_deref()
            .filter(is_chosen)
            .filter(|it| quote(it) == *it);
        Some(path::resolve(directory, listed)).filter(|path| path::is_absolute(path))
    }

    fn concatenation(&mut self, args: &[Arg]) -> Stream {
        let input = Rc::clone(&self.input);
        let files = Options::parse(args, "").operands;
        if files.is_empty() {
            return self.copy_of(&input);
        }
        let mut all = Stream::default();
        for file in files {
            let part = match &file.content {
                Some(content) => self.copy_of(content),
                None if file.text == "-" || path::is_standard_input(&file.text) => {
                    self.copy_of(&input)
                }
                None => Stream {
                    text: format!("{UNKNOWN}\n"),
                    ..Stream::default()
                },
            };
            all.text.push_str(&part.text);
            all.span = all.span.cover(part.span);
            all.marks.merge(&part.marks);
            all.approximate |= part.approximate;
        }
        all
    }
}

/// The path or glob that `ls` prints, if it prints only names that hold in the working directory.
fn listed(args: &[Arg]) -> Option<&str> {
    let options = Options::parse(args, "");
    let prints_names = options.own.iter().all(|option| {
        option
            .text
            .chars()
            .all(|letter| "-1aAdrStU".contains(letter))
    });
    let path = match options.operands {
        [] => ".",
        [only] => &only.text,
        _ => return None,
    };
    let listed = if options.has("-d") {
        Some(path)
    } else {
        matches!(path, "." | "./").then_some("*")
    };
    listed.filter(|_| prints_names)
}

fn echo(args: &[Arg], grammar: Grammar) -> String {
    let is_option = |arg: &&Arg| {
        arg.text.strip_prefix('-').is_some_and(|letters| {
            !letters.is_empty() && letters.chars().all(|it| "neE".contains(it))
        })
    };
    let (options, words) = args.split_at(args.iter().take_while(is_option).count());
    let has = |letter| options.iter().any(|option| option.text.contains(letter));
    let text = Arg::join(words).text;
    let text = if has('e') || grammar != Grammar::Bash {
        decode_escapes(&text)
    } else {
        text
    };
    if has('n') { text } else { text + "\n" }
}

/// What `printf FORMAT ARG…` prints, with unknown text for conversions other than plain strings.
pub(super) fn printf(args: &[Arg]) -> Option<String> {
    let (format, values) = args.split_first()?;
    // A NUL separates items for `xargs -0`, and must not be taken for unknown text.
    let format = decode_escapes(&format.text.replace(r"%s\0", r"%s\n"));
    let mut values = values.iter().map(|value| value.text.as_str());
    let mut printed = String::new();
    let mut allowance = MAX_REPEATED_FORMAT + 8 * values.len();
    loop {
        let unused = values.len();
        let mut rest = format.as_str();
        while let Some((before, conversion)) = rest.split_once('%') {
            printed.push_str(before);
            let letter = conversion.find(|it: char| it.is_ascii_alphabetic() || it == '%')?;
            match &conversion[..=letter] {
                "%" => printed.push('%'),
                "s" | "d" => printed.push_str(values.next().unwrap_or_default()),
                "b" => printed.push_str(&decode_escapes(values.next().unwrap_or_default())),
                "q" => printed.push_str(&quote(values.next().unwrap_or_default())),
                _ => {
                    values.next();
                    printed.push(UNKNOWN);
                }
            }
            rest = &conversion[letter + 1..];
        }
        printed.push_str(rest);
        if values.len() == 0 || values.len() == unused {
            return Some(printed);
        }
        allowance = allowance.checked_sub(format.len())?;
    }
}
