//! Text that a shell parses and runs: the line itself, `eval`, `sh -c`, a script on standard input.

use std::rc::Rc;

use super::budget::STEP_COST;
use super::observer::Flow;
use super::tracer::{Mode, Origin, Tracer};
use crate::policy::programs::Grammar;
use crate::policy::syntax::{Command, Problem, Span, Step, SyntaxError};
use crate::policy::value::{Arg, Stream, UNKNOWN, UNKNOWN_TEXT};
use crate::policy::verdict::{Objection, Reason};

/// How much quoting may surround a nested script for it to be still looked for in the line.
const MAX_QUOTING_BYTES: usize = 256;
/// How many characters of an unexpected token a message shows.
const MAX_SHOWN_TOKEN: usize = 20;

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
        self.report_script(code, grammar)?;
        let is_guess = code.text.contains(UNKNOWN) || grammar == Grammar::Foreign;
        let on_error = if is_guess { OnError::Skip } else { on_error };
        let outer_origin = self.origin;
        let outer_taint = self.script_taint.clone();
        self.origin = self.origin_of(code);
        self.script_taint.merge(&code.taint);
        let walked = self.nested(code.span, |tracer| {
            let walk = |tracer: &mut Self| tracer.parse_and_walk(&code.text, grammar, on_error);
            tracer.releasing(code.text.len(), walk)
        });
        self.origin = outer_origin;
        self.script_taint = outer_taint;
        walked
    }

    fn report_script(&mut self, code: &Arg, grammar: Grammar) -> Flow {
        self.check_input_length(&code.taint, code.span)?;
        self.budget.charge(code.text.len() + STEP_COST, code.span)?;
        self.observer.script(&code.text, code.span)?;
        if !code.is_known() {
            let why = "the text that a shell would run is computed";
            self.observer.opaque(why, code.span)?;
        }
        if grammar == Grammar::Foreign {
            let why = "that shell has a syntax of its own";
            self.observer.opaque(why, code.span)?;
        }
        Ok(())
    }

    /// Finds nested code in the line, so that a refusal can point to the part at fault.
    fn origin_of(&self, code: &Arg) -> Origin {
        if let Some(written) = self.line.get(code.span.start..code.span.end)
            && written.len() <= code.text.len() + MAX_QUOTING_BYTES
            && let Some(offset) = written.find(code.text.trim_end_matches('\n'))
        {
            Origin::Offset(code.span.start + offset)
        } else {
            Origin::Within(code.span)
        }
    }

    /// Walks the commands that the shell at `reader` reads from a pipe, a here-document or the
    /// request's input.
    pub(super) fn script_from(
        &mut self,
        stream: &Rc<Stream>,
        grammar: Grammar,
        reader: Span,
    ) -> Flow {
        self.check_input_length(&stream.taint, reader)?;
        self.shell_reads_stdin |= stream.taint.from_caller;
        self.observer.runs_tainted(&stream.taint, reader)?;
        // A command that reads some of the script changes how the rest is parsed. That may have
        // been an earlier command, or be one of the script's own lines.
        let was_partly_read = stream.partly_read.replace(true);
        let has_several_lines = stream.text.trim_end_matches('\n').contains('\n');
        if stream.approximate || has_several_lines || (was_partly_read && !stream.text.is_empty()) {
            let why = "a shell would read commands from its input";
            self.observer.opaque(why, reader)?;
        }
        self.budget.charge(stream.text.len(), reader)?;
        let mut code = Arg::new(&stream.text, stream.span);
        code.taint = stream.taint.clone();
        let on_error = if stream.approximate {
            OnError::Skip
        } else {
            OnError::Refuse
        };
        let outer_input = Rc::clone(&self.input);
        // The script's commands must not find the script itself on their input.
        if Rc::ptr_eq(&outer_input, stream) {
            self.input = Rc::default();
        }
        let walked = self.script(&code, grammar, on_error);
        self.input = outer_input;
        walked
    }

    /// Walks the substitutions in text that the shell expands once more.
    pub(super) fn expand_again(&mut self, text: &str, span: Span) -> Flow {
        self.budget.charge(text.len(), span)?;
        let mut parser = self.parser(text);
        let word = match parser.document() {
            Ok(word) => word,
            Err(error) if matches!(error.problem, Problem::TooLarge) => {
                return Err(Objection::new(Reason::TooLarge, span));
            }
            Err(_) => return Ok(()),
        };
        self.hold(parser.tree_bytes(), span)?;
        let outer_origin = std::mem::replace(&mut self.origin, Origin::Within(span));
        let walked = self.nested(span, |tracer| tracer.expand_unsplit(&word));
        self.origin = outer_origin;
        walked?;
        Ok(())
    }

    /// Walks the code in a variable that the shell itself expands or runs.
    pub(super) fn follow_prompt(&mut self, name: &str, value: &str, span: Span) -> Flow {
        // An allowlist refuses these variables by name.
        if self.mode == Mode::Certain {
            return Ok(());
        }
        match name {
            "PS0" | "PS1" | "PS2" | "PS4" => {
                self.deferred(|tracer| tracer.expand_again(value, span))
            }
            "PROMPT_COMMAND" => self.deferred(|tracer| {
                tracer.script(&Arg::new(value, span), Grammar::Bash, OnError::Skip)
            }),
            _ => Ok(()),
        }
    }

    /// Walks text that has already been paid for and reported.
    pub(super) fn parse_and_walk(
        &mut self,
        text: &str,
        grammar: Grammar,
        on_error: OnError,
    ) -> Flow {
        let outer_grammar = std::mem::replace(&mut self.grammar, grammar);
        let walked = if grammar == Grammar::Cmd {
            self.cmd_text(text, on_error)
        } else {
            self.shell_text(text, on_error)
        };
        self.grammar = outer_grammar;
        walked
    }

    fn shell_text(&mut self, text: &str, on_error: OnError) -> Flow {
        let is_definition = |step: &Step<'_>| matches!(step.command, Command::Function { .. });
        let mut parser = self.parser(text);
        let mut line_start = self.scope.checkpoint();
        let mut has_only_definitions = true;
        loop {
            match parser.next_line() {
                Ok(Some(list)) => {
                    self.releasing(parser.tree_bytes(), |tracer| tracer.list(&list))?;
                    has_only_definitions &= list.iter().all(is_definition);
                }
                Ok(None) => break,
                Err(error) => {
                    self.syntax_error(text, &error, on_error)?;
                    parser.recover();
                }
            }
            parser.limit_tree(self.memory_left());
            if self.mode == Mode::Certain && !parser.is_mid_line() {
                // After an error such as `$((1/0))`, bash skips the definitions left on the line
                // and runs the next one.
                if !has_only_definitions {
                    self.scope.doubt_functions_since(&line_start);
                }
                line_start = self.scope.checkpoint();
                has_only_definitions = true;
            }
        }
        if self.grammar == Grammar::Sh
            && let Some(at) = parser.bashism()
        {
            let span = self.locate(character_at(text, at));
            self.observer
                .opaque("sh and bash read it differently", span)?;
        }
        Ok(())
    }

    fn cmd_text(&mut self, text: &str, on_error: OnError) -> Flow {
        let whole = self.locate(Span::new(0, text.len()));
        if text.matches('%').count() > 1 {
            let why = "cmd replaces %variables% before it parses the line";
            self.observer.opaque(why, whole)?;
        }
        if text.contains('^') && text.contains('|') {
            let why = "cmd parses each side of a pipe again, without its ^ escapes";
            self.observer.opaque(why, whole)?;
        }
        let expanded = match self.mode {
            Mode::Likely => self.replace_cmd_variables(text),
            Mode::Certain => None,
        };
        let outer_origin = self.origin;
        if expanded.is_some() {
            self.origin = Origin::Within(whole);
        }
        let text = expanded.as_deref().unwrap_or(text);
        let mut parser = self.parser(text);
        let walked = match parser.cmd_list() {
            Ok(list) => self.releasing(parser.tree_bytes(), |tracer| tracer.list(&list)),
            Err(error) => self.syntax_error(text, &error, on_error),
        };
        self.origin = outer_origin;
        walked
    }

    /// The text with each known `%NAME%` replaced, or `None` if there is none.
    fn replace_cmd_variables(&mut self, text: &str) -> Option<String> {
        let mut expanded = String::new();
        let mut rest = text;
        let mut has_replaced = false;
        while let Some((before, after_opener)) = rest.split_once('%')
            && let Some((reference, after_closer)) = after_opener.split_once('%')
        {
            expanded.push_str(before);
            if let Some(value) = self.cmd_variable(reference) {
                expanded.push_str(&value);
                rest = after_closer;
                has_replaced = true;
            } else {
                // The second `%` may yet open a reference.
                expanded.push('%');
                rest = after_opener;
            }
        }
        has_replaced.then(|| expanded + rest)
    }

    /// What `%NAME%` or `%NAME:edit%` becomes, if the variable is known.
    fn cmd_variable(&mut self, reference: &str) -> Option<String> {
        let name = reference.split(':').next()?;
        let value = self
            .variable(&name.to_ascii_uppercase())
            .or_else(|| self.variable(name))?;
        if value.is_unknown() || !self.budget.afford_texts(&value.texts) {
            return None;
        }
        let is_edited = reference.contains(':');
        let text = if is_edited {
            UNKNOWN_TEXT
        } else {
            value.text()
        };
        Some(text.to_owned())
    }

    fn syntax_error(&mut self, text: &str, error: &SyntaxError, on_error: OnError) -> Flow {
        let span = self.locate(character_at(text, error.at));
        let problem = match &error.problem {
            Problem::TooDeep => return Err(Objection::new(Reason::TooDeep, span)),
            Problem::TooLarge => return Err(Objection::new(Reason::TooLarge, span)),
            _ if on_error == OnError::Skip || self.tolerates_syntax_errors => {
                return self.observer.opaque("a nested script does not parse", span);
            }
            Problem::Missing(closer) => describe_missing(closer, text, error.at),
            Problem::Unexpected => describe_unexpected(text, error.at),
        };
        Err(Objection::new(Reason::Syntax { problem }, span))
    }
}

fn describe_missing(closer: &str, text: &str, at: usize) -> String {
    if closer.is_empty() {
        "the text ends in the middle of a command".to_owned()
    } else if at < text.len() {
        let Span { start, end } = character_at(text, at);
        let opener = text.get(start..end).unwrap_or_default();
        format!("this {opener} is never closed")
    } else {
        format!("the text ends before the closing {closer}")
    }
}

fn describe_unexpected(text: &str, at: usize) -> String {
    let rest = text.get(at..).unwrap_or_default();
    let token = rest.split([' ', '\n']).next().unwrap_or_default();
    if token.is_empty() {
        return "unexpected end of line".to_owned();
    }
    let shown: String = token.chars().take(MAX_SHOWN_TOKEN).collect();
    format!("unexpected {shown}")
}

/// The character at `at`, or the last one if the text has ended.
fn character_at(text: &str, at: usize) -> Span {
    let last_byte = text.len().saturating_sub(1);
    let start = text.floor_char_boundary(at.min(last_byte));
    Span::new(start, text.ceil_char_boundary(start + 1))
}
