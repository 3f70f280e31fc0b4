//! Redirections: the files that they open, and what they do to a command's input and output.

use std::rc::Rc;

use super::observer::{Flow, OpenFile, Place, Reach};
use super::shell_value::Value;
use super::tracer::{Mode, Tracer};
use crate::policy::path;
use crate::policy::syntax::{Command, Descriptor, List, Part, Redirect, Span, Step, Target, Word};
use crate::policy::value::{Arg, Stream, Taint};

/// Redirections past this many are still reported, but are not offered again with each command
/// under them.
const MAX_FILES_IN_EFFECT: usize = 16;
/// Entries match the start of a path, so this much of it is enough to offer again.
const MAX_PATH_IN_EFFECT: usize = 256;

/// Where a command's redirections send its standard output.
enum Sink<'s, 'a> {
    Unchanged,
    /// To a file or another descriptor.
    Elsewhere,
    /// To the commands in `> >(…)`.
    Process(&'s List<'a>),
}

impl Tracer<'_> {
    /// Walks a step that has redirections. `args` are its expanded words.
    pub(super) fn redirected_command(&mut self, step: &Step<'_>, args: &[Arg], span: Span) -> Flow {
        let outer_input = Rc::clone(&self.input);
        let outer_file_count = self.files.len();
        let sink = self.apply_redirects(&step.redirects)?;
        // A redirection that fails skips the definitions under it.
        let may_define = !matches!(step.command, Command::Simple { .. })
            || args.first().is_some_and(|name| name.text == "eval");
        let walk = |tracer: &mut Self| {
            if may_define {
                tracer.conditionally(|tracer| tracer.command(step, args, span))
            } else {
                tracer.command(step, args, span)
            }
        };
        match sink {
            Sink::Unchanged => walk(self)?,
            Sink::Elsewhere => self.uncaptured(walk)?,
            Sink::Process(body) => {
                let written = self.captured(walk)?;
                self.reading_process(body, written, span)?;
            }
        }
        self.files.truncate(outer_file_count);
        // `exec < file` changes the input of all that follows.
        let is_permanent = matches!(args, [only] if only.text == "exec");
        if !is_permanent {
            self.input = outer_input;
        }
        Ok(())
    }

    /// Walks the body of `>(…)`, which reads something like `input`.
    pub(super) fn reading_process(
        &mut self,
        body: &List<'_>,
        mut input: Stream,
        span: Span,
    ) -> Flow {
        input.approximate = true;
        self.forked(|tracer| {
            tracer.input = Rc::new(input);
            tracer.nested(span, |tracer| {
                tracer.conditionally(|tracer| tracer.list(body))
            })
        })
    }

    fn apply_redirects<'s, 'a>(&mut self, redirects: &'s [Redirect<'a>]) -> Flow<Sink<'s, 'a>> {
        let mut sink = Sink::Unchanged;
        for redirect in redirects {
            if !matches!(sink, Sink::Process(_))
                && let Some(body) = process_on_stdout(redirect)
            {
                sink = Sink::Process(body);
                continue;
            }
            let span = self.locate(redirect.span);
            let content = self.open_target(&redirect.target, span)?;
            match redirect.descriptor {
                Descriptor::Stdin => self.input = content,
                Descriptor::Stdout if matches!(sink, Sink::Unchanged) => {
                    // It may be `>&1` or `>/dev/stdout`, so what a pipe receives is no longer
                    // certain.
                    self.make_output_approximate();
                    sink = Sink::Elsewhere;
                }
                Descriptor::Variable(name) => {
                    self.assign(name, Some(Value::unknown()), Reach::Shell, span)?;
                }
                // After `2>&1`, a pipe receives the errors too.
                Descriptor::Stdout | Descriptor::Other => {
                    if self.mode == Mode::Certain {
                        self.make_output_approximate();
                    }
                }
            }
        }
        Ok(sink)
    }

    fn make_output_approximate(&mut self) {
        if let Some(capture) = &mut self.output {
            capture.stream.approximate = true;
        }
    }

    /// Expands a redirection's target, and returns what reading from it would yield.
    fn open_target(&mut self, target: &Target<'_>, span: Span) -> Flow<Rc<Stream>> {
        match target {
            Target::HereDocument(document) => {
                let body = match document.get() {
                    Some(body) => self.expand_unsplit(body)?,
                    None => Arg::default(),
                };
                Ok(Rc::new(body.into()))
            }
            Target::HereString(word) => {
                let mut line = self.expand_unsplit(word)?;
                line.text.push('\n');
                Ok(Rc::new(line.into()))
            }
            Target::Read(word) | Target::Write(word) | Target::Duplicate(word) => {
                let name = self.expand_file_name(word)?;
                self.open_named(target, name, span)
            }
        }
    }

    fn expand_file_name(&mut self, word: &Word<'_>) -> Flow<Arg> {
        let mut fields = Vec::new();
        self.expand(word, &mut fields)?;
        let mut name = Arg::join(&fields);
        name.content = fields.first().and_then(|first| first.content.clone());
        Ok(name)
    }

    /// Opens a file or a descriptor, and returns what reading from it would yield.
    fn open_named(&mut self, target: &Target<'_>, name: Arg, span: Span) -> Flow<Rc<Stream>> {
        let is_in_descriptor = |byte: u8| byte.is_ascii_digit() || byte == b'-';
        let is_descriptor =
            matches!(target, Target::Duplicate(_)) && name.text.bytes().all(is_in_descriptor);
        if !is_descriptor {
            self.report_file(OpenFile {
                path: path::resolve(self.scope.directory(), &name.text),
                writes: !matches!(target, Target::Read(_)),
                span,
            })?;
        }
        if path::is_standard_input(&name.text) {
            return Ok(Rc::clone(&self.input));
        }
        if let Some(content) = name.content {
            return Ok(content);
        }
        // Another descriptor may be a copy of the caller's input, and the terminal is the caller's.
        let from_caller = is_descriptor || name.text == "/dev/tty";
        Ok(Rc::new(Stream::unknown(Taint {
            from_caller,
            ..name.taint
        })))
    }

    fn report_file(&mut self, mut file: OpenFile) -> Flow {
        let place = Place {
            directory: self.scope.directory(),
            home: (self.environment)("HOME"),
        };
        self.observer.opens(&file, place)?;
        if self.files.len() < MAX_FILES_IN_EFFECT && file.path != "/dev/null" {
            let kept = file.path.floor_char_boundary(MAX_PATH_IN_EFFECT);
            file.path.truncate(kept);
            self.files.push(file);
        }
        Ok(())
    }
}

/// The commands in the redirection, if it is `> >(…)`.
fn process_on_stdout<'s, 'a>(redirect: &'s Redirect<'a>) -> Option<&'s List<'a>> {
    if redirect.descriptor == Descriptor::Stdout
        && let Target::Write(word) = &redirect.target
        && let [Part::Process { body, reads: true }] = &word.parts[..]
    {
        Some(body)
    } else {
        None
    }
}
