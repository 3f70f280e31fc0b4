//! Lists, pipelines, compound commands and redirections.

use std::rc::Rc;

use super::arithmetic::yields_number;
use super::invoke::Lookup;
use super::scope::Items;
use super::{Flow, OpenFile, Place, Reach, Stance, Tracer};
use crate::policy::path;
use crate::policy::syntax::{
    Assignment, Command, Descriptor, ForLoop, Link, List, Part, Redirect, Span, Step, Target, Word,
};
use crate::policy::value::{Arg, Marks, Stream, UNKNOWN};

/// Redirections past this many are still reported, but are not offered again with each command under them.
const MAX_FILES_IN_EFFECT: usize = 16;
/// Entries match the start of a path, so this much of it is enough to offer again.
const MAX_PATH_IN_EFFECT: usize = 256;
/// Builtins whose `name=value` arguments expand as assignments do, without being split.
const DECLARATIONS: [&str; 5] = ["declare", "export", "local", "readonly", "typeset"];

/// Where a command's redirections send its standard output.
enum Sink<'s, 'a> {
    Unchanged,
    Elsewhere,
    Process(&'s List<'a>),
}

impl Tracer<'_> {
    pub(super) fn list(&mut self, list: &[Step<'_>]) -> Flow {
        for chain in
            list.split_inclusive(|step| matches!(step.link, Link::Sequence | Link::Background))
        {
            if chain
                .last()
                .is_some_and(|step| step.link == Link::Background)
            {
                self.forked(|tracer| tracer.chain(chain))?;
            } else {
                self.chain(chain)?;
            }
        }
        Ok(())
    }

    fn forked(&mut self, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        self.forks += 1;
        let walked = self.isolated(walk);
        self.forks -= 1;
        walked
    }

    /// Pipelines joined by `&&` and `||`.
    fn chain(&mut self, chain: &[Step<'_>]) -> Flow {
        let mut pipelines = chain.split_inclusive(|step| step.link != Link::Pipe);
        pipelines
            .next()
            .map_or(Ok(()), |first| self.pipeline(first))?;
        self.conditionally(|tracer| pipelines.try_for_each(|pipeline| tracer.pipeline(pipeline)))
    }

    fn pipeline(&mut self, pipeline: &[Step<'_>]) -> Flow {
        let Some((last, earlier)) = pipeline.split_last() else {
            return Ok(());
        };
        if earlier.is_empty() {
            return self.step(last);
        }
        self.forked(|tracer| {
            for step in earlier {
                tracer.input =
                    Rc::new(tracer.captured(|tracer| tracer.isolated(|tracer| tracer.step(step)))?);
            }
            tracer.step(last)
        })
    }

    pub(super) fn step(&mut self, step: &Step<'_>) -> Flow {
        let span = self.locate(step.span);
        let doubtful_uses = self.branches.doubtful_uses;
        // The words of a simple command expand before its redirections apply.
        let args = match &step.command {
            Command::Simple { words, .. } => self.command_words(words)?,
            _ => Vec::new(),
        };
        if self.branches.doubtful_uses > doubtful_uses {
            self.with_other_values(step)?;
        }
        if step.redirects.is_empty() {
            return self.command(&step.command, &args, span);
        }
        let (input, files) = (Rc::clone(&self.input), self.files.len());
        let mut sink = Sink::Unchanged;
        for redirect in &step.redirects {
            self.redirect(redirect, &mut sink)?;
        }
        let run = |tracer: &mut Self| match step.command {
            Command::Simple { .. } if args.first().is_none_or(|name| name.text != "eval") => {
                tracer.command(&step.command, &args, span)
            }
            // A redirection that fails skips the definitions under it.
            _ => tracer.conditionally(|tracer| tracer.command(&step.command, &args, span)),
        };
        match sink {
            Sink::Unchanged => run(self)?,
            Sink::Elsewhere => {
                let output = self.output.take();
                run(self)?;
                self.output = output;
            }
            Sink::Process(body) => {
                let written = self.captured(run)?;
                self.fed(body, written, span)?;
            }
        }
        self.files.truncate(files);
        if !matches!(&args[..], [only] if only.text == "exec") {
            self.input = input;
        }
        Ok(())
    }

    /// Walks the body of `>(…)`.
    pub(super) fn fed(&mut self, body: &List<'_>, input: Stream, span: Span) -> Flow {
        self.forked(|tracer| {
            tracer.input = Rc::new(Stream {
                approximate: true,
                ..input
            });
            tracer.nested(span, |tracer| {
                tracer.conditionally(|tracer| tracer.list(body))
            })
        })
    }

    fn redirect<'s, 'a>(&mut self, redirect: &'s Redirect<'a>, sink: &mut Sink<'s, 'a>) -> Flow {
        let span = self.locate(redirect.span);
        let input = match &redirect.target {
            Target::HereDocument(body) => Rc::new(
                body.get()
                    .map(|body| self.text_of(body))
                    .transpose()?
                    .unwrap_or_default()
                    .into(),
            ),
            Target::HereString(word) => {
                let mut text = self.text_of(word)?;
                text.text.push('\n');
                Rc::new(text.into())
            }
            Target::Write(Word { parts, .. })
                if let [Part::Process { body, reads: true }] = &parts[..]
                    && redirect.descriptor == Descriptor::Stdout
                    && !matches!(sink, Sink::Process(_)) =>
            {
                *sink = Sink::Process(body);
                return Ok(());
            }
            Target::Read(word) | Target::Write(word) | Target::Duplicate(word) => {
                let mut names = Vec::new();
                self.expand(word, &mut names)?;
                let name = Arg {
                    content: names.first().and_then(|name| name.content.clone()),
                    ..Arg::join(&names)
                };
                let is_descriptor = matches!(redirect.target, Target::Duplicate(_))
                    && name
                        .text
                        .bytes()
                        .all(|byte| byte.is_ascii_digit() || byte == b'-');
                if !is_descriptor {
                    self.open(
                        &name.text,
                        !matches!(redirect.target, Target::Read(_)),
                        span,
                    )?;
                }
                if path::is_standard_input(&name.text) {
                    Rc::clone(&self.input)
                } else {
                    let from_caller = is_descriptor || name.text == "/dev/tty";
                    name.content.unwrap_or_else(|| {
                        Rc::new(Stream::unknown(Marks {
                            from_caller,
                            ..name.marks
                        }))
                    })
                }
            }
        };
        match redirect.descriptor {
            Descriptor::Stdin => self.input = input,
            Descriptor::Stdout if matches!(sink, Sink::Unchanged) => {
                // It may be `>&1` or `>/dev/stdout`, so what a pipe receives is no longer certain.
                self.output
                    .iter_mut()
                    .for_each(|capture| capture.stream.approximate = true);
                *sink = Sink::Elsewhere;
            }
            Descriptor::Variable(name) => {
                self.assign(name, Some(Items::unknown()), Reach::Shell, span)?
            }
            _ => self
                .output
                .iter_mut()
                .for_each(|capture| capture.stream.approximate |= self.stance == Stance::Certain),
        }
        Ok(())
    }

    fn open(&mut self, name: &str, writes: bool, span: Span) -> Flow {
        let place = Place {
            directory: self.scope.frame.directory.as_deref(),
            home: (self.environment)("HOME"),
        };
        let mut file = OpenFile {
            path: path::resolve(place.directory, name),
            writes,
            span,
        };
        self.observer.opens(&file, place)?;
        if self.files.len() < MAX_FILES_IN_EFFECT && file.path != "/dev/null" {
            file.path
                .truncate(file.path.floor_char_boundary(MAX_PATH_IN_EFFECT));
            self.files.push(file);
        }
        Ok(())
    }

    fn command_words(&mut self, words: &[Word<'_>]) -> Flow<Vec<Arg>> {
        let mut args: Vec<Arg> = Vec::with_capacity(words.len());
        let first = words.first().map(|first| &first.parts[..]);
        let declares = matches!(first, Some([Part::Bare(name)]) if DECLARATIONS.contains(name));
        for word in words {
            match word.parts[..] {
                [Part::Bare(name), Part::Array(ref elements)] if declares => {
                    let elements = Some(self.array(elements)?.into());
                    args.push(Arg {
                        elements,
                        ..Arg::new(name, self.locate(word.span))
                    });
                }
                [Part::Bare(text), ..] if declares && text.contains('=') && !text.contains('{') => {
                    args.push(self.text_of(word)?);
                }
                _ => self.expand(word, &mut args)?,
            }
        }
        if args
            .first()
            .is_some_and(|name| matches!(name.text.as_str(), "[" | "test"))
        {
            self.doubt_tested(words);
        }
        Ok(args)
    }

    fn command(&mut self, command: &Command<'_>, args: &[Arg], span: Span) -> Flow {
        match command {
            Command::Simple { assignments, words } => {
                let name_vanished = words.first().zip(args.first()).is_some_and(|(word, arg)| {
                    matches!(word.parts[..], [Part::Parameter(_)])
                        && self.locate(word.span).end < arg.span.start
                });
                self.simple(
                    assignments,
                    args,
                    span,
                    if name_vanished {
                        Lookup::AnythingOrTask
                    } else {
                        Lookup::Anything
                    },
                )
            }
            Command::Group(list) => self.nested(span, |tracer| tracer.list(list)),
            Command::Subshell(list) => {
                self.nested(span, |tracer| tracer.isolated(|tracer| tracer.list(list)))
            }
            Command::Branches { head, arms } => {
                self.nested(span, |tracer| tracer.branches(head, arms))
            }
            Command::For(for_loop) => self.nested(span, |tracer| tracer.for_loop(for_loop, span)),
            Command::Test(words) => {
                self.note_guard();
                self.test(words)
            }
            Command::Arithmetic(expression) => {
                self.note_guard();
                self.arithmetic(expression)
            }
            Command::Function { name, body, source } => self.define(name, body, source, span),
            Command::Coprocess { name, body } => {
                if let Some(name) = name {
                    self.assign(name, Some(Items::unknown()), Reach::Shell, span)?;
                }
                self.forked(|tracer| {
                    tracer.input = Rc::new(Stream::unknown(Marks::default()));
                    tracer.nested(span, |tracer| tracer.step(body))
                })
            }
        }
    }

    fn simple(
        &mut self,
        assignments: &[Assignment<'_>],
        args: &[Arg],
        span: Span,
        lookup: Lookup,
    ) -> Flow {
        if args.is_empty() {
            return assignments
                .iter()
                .try_for_each(|assignment| self.assignment(assignment, Reach::Shell));
        }
        let mut shadowed = Vec::new();
        for assignment in assignments {
            shadowed.push(self.scope.save(&assignment.name));
            self.assignment(assignment, Reach::Programs)?;
        }
        self.invoke(args, span, lookup)?;
        shadowed
            .into_iter()
            .rev()
            .for_each(|saved| self.scope.put_back(saved));
        Ok(())
    }

    fn assignment(&mut self, assignment: &Assignment<'_>, reach: Reach) -> Flow {
        let Assignment {
            name,
            index,
            append,
            value,
            span,
        } = assignment;
        let is_array = matches!(value.parts[..], [Part::Array(_)]);
        let mut items = match &value.parts[..] {
            [Part::Array(elements)] => Items::from(&self.array(elements)?[..]),
            _ => Items::from(&[self.text_of(value)?][..]),
        };
        if self.stance == Stance::Certain && value.parts.iter().all(yields_number) {
            items = self.some_number();
        }
        if let Some(index) = index {
            let position = self
                .subscript(index)?
                .parse::<usize>()
                .ok()
                .filter(|_| !append);
            let old = self.variable(name).unwrap_or_else(|| Items::from(&[][..]));
            items.texts =
                match position.filter(|&at| at <= old.texts.len() && self.afford_items(&old)) {
                    Some(at) => [
                        &old.texts[..at],
                        &items.texts,
                        old.texts.get(at + 1..).unwrap_or_default(),
                    ]
                    .concat()
                    .into(),
                    None => Items::unknown().texts,
                };
        } else if *append
            && self.stance == Stance::Likely
            && let Some(old) = self.variable(name)
        {
            items.marks.merge(&old.marks);
            items.texts = match (self.afford_items(&old), is_array) {
                (false, _) => Items::unknown().texts,
                (true, true) => old
                    .texts
                    .iter()
                    .chain(items.texts.iter())
                    .cloned()
                    .collect(),
                (true, false) => [[old.first(), items.first()].concat()].into(),
            };
        }
        self.assign(name, Some(items), reach, self.locate(*span))
    }

    fn for_loop(&mut self, for_loop: &ForLoop<'_>, span: Span) -> Flow {
        self.input.disturbed.set(true);
        let mut values = Vec::new();
        match &for_loop.values {
            Some(words) => words
                .iter()
                .try_for_each(|word| self.expand(word, &mut values))?,
            None => values = self.positional_args(span),
        }
        let passes = values.len().saturating_sub(1);
        let unrolls = self.stance == Stance::Likely
            && self.afford(passes.saturating_mul(for_loop.weight).min(usize::MAX / 2));
        let is_numeric = for_loop
            .values
            .as_ref()
            .is_some_and(|words| words.iter().flat_map(|word| &word.parts).all(yields_number));
        let values: Vec<Items> = match unrolls && !values.is_empty() {
            true => values.chunks(1).map(Items::from).collect(),
            false if is_numeric => vec![self.some_number()],
            false => vec![Items::one(UNKNOWN, Arg::join(&values).marks)],
        };
        self.conditionally(|tracer| {
            values.into_iter().try_for_each(|value| {
                tracer.assign(&for_loop.name, Some(value), Reach::Shell, span)?;
                tracer.list(&for_loop.body)
            })
        })
    }
}
