//! Text that a shell parses and runs: the line itself, `eval`, `sh -c`, a script on standard input.

use std::rc::Rc;

use super::{Flow, Origin, STEP_COST, Stance, Tracer};
use crate::policy::programs::Grammar;
use crate::policy::syntax::{Command, List, Parser, Problem, Span, SyntaxError, parse_cmd};
use crate::policy::value::{Arg, Stream, UNKNOWN, UNKNOWN_TEXT};
use crate::policy::verdict::{Objection, Reason};

/// How much quoting may surround a nested script for it to be still looked for in the line.
const MAX_WRAPPING: usize = 256;

/// What to do about a line of a script that does not parse.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnError {
    Refuse,
    /// For text that is only a guess at what the shell gets: judge the lines that do parse.
    Skip,
}

impl Tracer<'_> {
    /// Walks nested code in the current shell.
    pub(super) fn script(&mut self, code: &Arg, grammar: Grammar, on_error: OnError) -> Flow {
        self.check_input_length(&code.marks, code.span)?;
        self.charge(code.text.len() + STEP_COST, code.span)?;
        self.observer.script(&code.text, code.span)?;
        if !code.is_known() {
            self.observer
                .opaque("the text that a shell would run is computed", code.span)?;
        }
        if grammar == Grammar::Foreign {
            self.observer
                .opaque("that shell has a syntax of its own", code.span)?;
        }
        let is_guess = code.text.contains(UNKNOWN) || grammar == Grammar::Foreign;
        let origin = self.origin_of(code);
        let outer = (
            std::mem::replace(&mut self.origin, origin),
            self.script_marks.clone(),
        );
        self.script_marks.merge(&code.marks);
        let on_error = if is_guess { OnError::Skip } else { on_error };
        let walked = self.nested(code.span, |tracer| {
            tracer.source(&code.text, grammar, on_error)
        });
        (self.origin, self.script_marks) = outer;
        walked
    }

    /// Walks the commands that a shell reads from a pipe, a here-document or the request's input.
    pub(super) fn script_from(
        &mut self,
        stream: &Rc<Stream>,
        grammar: Grammar,
        reader: Span,
    ) -> Flow {
        self.check_input_length(&stream.marks, reader)?;
        self.shell_reads_stdin |= stream.marks.from_caller;
        self.observer.runs_marked(&stream.marks, reader)?;
        // A command that reads some of the script changes how the rest is parsed.
        let may_shift =
            stream.disturbed.replace(true) || stream.text.trim_end_matches('\n').contains('\n');
        if stream.approximate || (may_shift && !stream.text.is_empty()) {
            self.observer
                .opaque("a shell would read commands from its input", reader)?;
        }
        self.charge(stream.text.len(), reader)?;
        let code = Arg {
            marks: stream.marks.clone(),
            ..Arg::new(&stream.text, stream.span)
        };
        let input = std::mem::take(&mut self.input);
        if !Rc::ptr_eq(&input, stream) {
            self.input = Rc::clone(&input);
        }
        let walked = self.script(
            &code,
            grammar,
            if stream.approximate {
                OnError::Skip
            } else {
                OnError::Refuse
            },
        );
        self.input = input;
        walked
    }

    /// Walks the substitutions in text that the shell expands once more.
    pub(super) fn expand_again(&mut self, text: &str, span: Span) -> Flow {
        self.charge(text.len(), span)?;
        let Ok(word) = Parser::new(text, self.depth).into_document() else {
            return Ok(());
        };
        let origin = std::mem::replace(&mut self.origin, Origin::Within(span));
        let walked = self.nested(span, |tracer| tracer.text_of(&word));
        self.origin = origin;
        walked.map(drop)
    }

    /// Walks the code in a variable that the shell itself expands or runs. An allowlist refuses these by name.
    pub(super) fn prompt(&mut self, name: &str, value: &str, span: Span) -> Flow {
        match name {
            _ if self.stance == Stance::Certain => Ok(()),
            "PS0" | "PS1" | "PS2" | "PS4" => {
                self.deferred(|tracer| tracer.expand_again(value, span))
            }
            "PROMPT_COMMAND" => self.deferred(|tracer| {
                tracer.script(&Arg::new(value, span), Grammar::Bash, OnError::Skip)
            }),
            _ => Ok(()),
        }
    }

    fn origin_of(&self, code: &Arg) -> Origin {
        let Span { start, end } = code.span;
        let around = self
            .line
            .get(start..end)
            .filter(|around| around.len() <= code.text.len() + MAX_WRAPPING);
        let offset = around.and_then(|around| around.find(code.text.trim_end_matches('\n')));
        offset.map_or(Origin::Within(code.span), |offset| {
            Origin::Offset(start + offset)
        })
    }

    pub(super) fn source(&mut self, text: &str, grammar: Grammar, on_error: OnError) -> Flow {
        let outer = std::mem::replace(&mut self.grammar, grammar);
        let walked = if grammar == Grammar::Cmd {
            self.cmd_source(text, on_error)
        } else {
            self.shell_source(text, on_error)
        };
        self.grammar = outer;
        walked
    }

    fn shell_source(&mut self, text: &str, on_error: OnError) -> Flow {
        let mut parser = Parser::new(text, self.depth);
        loop {
            match parser.next_line() {
                Ok(Some(list)) => self.line(&list)?,
                Ok(None) => break,
                Err(error) => {
                    self.syntax_error(text, &error, on_error)?;
                    parser.recover();
                }
            }
        }
        match parser.bashism().filter(|_| self.grammar == Grammar::Sh) {
            Some(at) => self.observer.opaque(
                "sh and bash read it differently",
                self.locate(character_at(text, at)),
            ),
            None => Ok(()),
        }
    }

    fn line(&mut self, list: &List<'_>) -> Flow {
        let start = self.scope.checkpoint();
        self.list(list)?;
        // After an error such as `$((1/0))`, bash skips the definitions left on the line and runs the next one.
        if self.stance == Stance::Certain
            && !list
                .iter()
                .all(|step| matches!(step.command, Command::Function { .. }))
        {
            self.scope.doubt_functions_since(&start);
        }
        Ok(())
    }

    fn cmd_source(&mut self, text: &str, on_error: OnError) -> Flow {
        let whole = self.locate(Span::new(0, text.len()));
        if text.matches('%').nth(1).is_some() {
            self.observer
                .opaque("cmd replaces %variables% before it parses the line", whole)?;
        }
        if text.contains('^') && text.contains('|') {
            self.observer.opaque(
                "cmd parses each side of a pipe again, without its ^ escapes",
                whole,
            )?;
        }
        let expanded = self.replace_percents(text);
        let origin = self.origin;
        if expanded.is_some() {
            self.origin = Origin::Within(whole);
        }
        let text = expanded.as_deref().unwrap_or(text);
        let walked = match parse_cmd(text, self.depth) {
            Ok(list) => self.list(&list),
            Err(error) => self.syntax_error(text, &error, on_error),
        };
        self.origin = origin;
        walked
    }

    /// The text with each known `%NAME%` replaced, or `None` if there is none.
    fn replace_percents(&mut self, text: &str) -> Option<String> {
        let (mut expanded, mut rest, mut changed) = (String::new(), text, false);
        while self.stance == Stance::Likely
            && let Some((before, after)) = rest.split_once('%')
            && let Some((reference, tail)) = after.split_once('%')
        {
            let (name, edit) = reference
                .split_once(':')
                .map_or((reference, None), |(name, edit)| (name, Some(edit)));
            let value = self
                .variable(&name.to_ascii_uppercase())
                .or_else(|| self.variable(name));
            match value.filter(|value| value.first() != UNKNOWN_TEXT && self.afford_items(value)) {
                Some(value) => {
                    expanded.extend([
                        before,
                        if edit.is_some() {
                            UNKNOWN_TEXT
                        } else {
                            value.first()
                        },
                    ]);
                    (rest, changed) = (tail, true);
                }
                None => {
                    expanded.extend([before, "%"]);
                    rest = after;
                }
            }
        }
        changed.then(|| expanded + rest)
    }

    fn syntax_error(&mut self, text: &str, error: &SyntaxError, on_error: OnError) -> Flow {
        let here = character_at(text, error.at);
        let span = self.locate(here);
        let problem = match &error.problem {
            Problem::TooDeep => return Err(Objection::new(Reason::TooDeep, span)),
            _ if on_error == OnError::Skip || self.tolerant => {
                return self.observer.opaque("a nested script does not parse", span);
            }
            Problem::Missing(closer) if closer.is_empty() => {
                "the text ends in the middle of a command".to_owned()
            }
            Problem::Missing(_) if error.at < text.len() => {
                format!(
                    "this {} is never closed",
                    text.get(here.start..here.end).unwrap_or_default()
                )
            }
            Problem::Missing(closer) => format!("the text ends before the closing {closer}"),
            Problem::Unexpected => match text
                .get(error.at..)
                .and_then(|rest| rest.split([' ', '\n']).next())
            {
                Some(token) if !token.is_empty() => {
                    format!("unexpected {}", token.chars().take(20).collect::<String>())
                }
                _ => "unexpected end of line".to_owned(),
            },
        };
        Err(Objection::new(Reason::Syntax { problem }, span))
    }
}

/// The character at `at`, or the last one if the text has ended.
fn character_at(text: &str, at: usize) -> Span {
    let start = text.floor_char_boundary(at.min(text.len().saturating_sub(1)));
    Span::new(start, text.ceil_char_boundary(start + 1))
}
