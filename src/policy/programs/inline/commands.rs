//! The commands that inline code starts from string literals.

use std::collections::HashMap;

use super::languages::Language;
use super::lexer::Token::{Backticks, Name, Regex, Symbol, Text};
use super::lexer::{Lexer, Token};
use crate::policy::programs::grammar::is_shell;
use crate::policy::programs::table::list_has;
use crate::policy::value::UNKNOWN;

/// How many layers of `eval("…")` are looked into.
const MAX_EVALUATIONS: usize = 3;
/// How many tokens, such as `(args=shlex.split(`, may stand before a call's first string.
const MAX_LEADING_TOKENS: usize = 6;

/// One string for a shell, or a program and its arguments.
type Command = Vec<String>;

/// For each variable, the tokens after the `=` of its latest assignment.
type Assignments<'t> = HashMap<&'t str, &'t [Token<'t>]>;

impl Language {
    /// Each command that `code` starts: one string for a shell, or a program and its arguments.
    /// `None` if finding them would take more than `max_bytes` of memory.
    pub fn commands(&self, code: &str, mut max_bytes: usize) -> Option<Vec<Command>> {
        self.commands_within(code, MAX_EVALUATIONS, &mut max_bytes)
    }

    fn commands_within(
        &self,
        code: &str,
        evaluations_left: usize,
        bytes_left: &mut usize,
    ) -> Option<Vec<Command>> {
        let has_module = mentions_any(code, self.modules);
        if !has_module && !self.may_start_command(code) {
            return Some(Vec::new());
        }
        let starts_command =
            |name| list_has(self.calls, name) || (has_module && list_has(self.module_calls, name));
        let tokens = Lexer::new(self, code).finish(bytes_left)?;
        let mut commands = Vec::new();
        let mut assignments = Assignments::new();
        for (at, token) in tokens.iter().enumerate() {
            let before = &tokens[..at];
            let after = &tokens[at + 1..];
            match (token, after) {
                (Backticks(line), _) => commands.push(vec![line.clone()]),
                (Name(variable), [Symbol('='), value @ ..]) => {
                    assignments.insert(variable, value);
                }
                // A regular expression has an `exec` of its own.
                (Name(_), _) if is_regex_method(before, &assignments) => {}
                (Name(function), [Symbol('('), Text(inner), ..])
                    if evaluations_left > 0 && list_has(self.evaluators, function) =>
                {
                    commands.extend(self.commands_within(
                        inner,
                        evaluations_left - 1,
                        bytes_left,
                    )?);
                }
                (Name(function), _) if starts_command(function) => {
                    commands.extend(called_command(function, after, &mut assignments));
                }
                _ if self.pipes_strings => commands.extend(piped_command(before, token, after)),
                _ => {}
            }
        }
        Some(commands)
    }

    /// A quick search, which spares most code from being split into tokens.
    fn may_start_command(&self, code: &str) -> bool {
        mentions_any(code, self.calls)
            || (self.backticks_run && mentions_any(code, "` qx %x"))
            || (self.pipes_strings && code.contains('|'))
    }
}

fn mentions_any(code: &str, list: &str) -> bool {
    list.split_ascii_whitespace()
        .any(|word| code.contains(word))
}

/// Whether the name that follows `before` is a method of a regular expression.
fn is_regex_method(before: &[Token<'_>], assignments: &Assignments<'_>) -> bool {
    match before {
        [.., Regex, Symbol('.')] => true,
        [.., Name(receiver), Symbol('.')] => matches!(assignments.get(receiver), Some([Regex, ..])),
        _ => false,
    }
}

/// The command in a call of `function`. `arguments` are all the tokens after its name.
fn called_command<'t>(
    function: &str,
    arguments: &'t [Token<'t>],
    assignments: &mut Assignments<'t>,
) -> Option<Command> {
    let value = match variable_argument(arguments) {
        // Each variable is followed once, so that the commands are no longer than the code.
        Some(variable) => assignments.remove(variable)?,
        None => arguments,
    };
    let mut words = literal_arguments(value);
    // `execvp("ls", ["ls", "-l"])` gives the name twice.
    if (function.starts_with("execl") || function.starts_with("execv")) && words.len() > 1 {
        words.remove(1);
    }
    (!words.is_empty()).then_some(words)
}

/// The variable that is the whole of a call's first argument.
fn variable_argument<'t>(arguments: &[Token<'t>]) -> Option<&'t str> {
    let inside = arguments.strip_prefix(&[Symbol('(')])?;
    match inside.strip_prefix(&[Symbol('$')]).unwrap_or(inside) {
        [Name(variable), Symbol(',' | ')'), ..] => Some(variable),
        _ => None,
    }
}

/// The command in awk's `"command" | getline` or `print … | "command"`.
fn piped_command(before: &[Token<'_>], token: &Token<'_>, after: &[Token<'_>]) -> Option<Command> {
    let line = match (token, after) {
        (Text(line), [Symbol('|'), Name("getline"), ..]) => line,
        (Symbol('|'), [Text(reader), ..]) => match before.last()? {
            // This is `||`.
            Symbol('|') => return None,
            Text(printed) if is_shell(reader) => printed,
            _ => reader,
        },
        _ => return None,
    };
    Some(vec![line.clone()])
}

/// The strings that a call's arguments begin with, through any list brackets.
fn literal_arguments(tokens: &[Token<'_>]) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    // No comma has ended the last word yet.
    let mut is_in_word = false;
    let mut is_in_list = false;
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        // `Command("ls", {args: ["-l"]})` and `spawn({cmd: ["ls", "-l"]})`.
        if let [Symbol('{'), Name("args" | "cmd"), Symbol(':'), ..] = tokens[at..] {
            at += 3;
            continue;
        }
        let next = tokens.get(at + 1);
        match (token, words.last_mut()) {
            (Text(text), Some(word)) if is_in_word => word.push_str(text),
            (Text(text), _) => words.push(text.clone()),
            // Two strings are joined.
            (Symbol('+' | '.'), Some(_)) if matches!(next, Some(Text(_))) => {}
            (Symbol('(' | '.' | '=') | Name("shlex" | "split" | "args"), None)
                if at < MAX_LEADING_TOKENS => {}
            (Symbol('['), _) if !is_in_word && !is_in_list => is_in_list = true,
            (Symbol(','), Some(_)) => {}
            // A variable in a list is one more argument.
            (Name(_), Some(_)) if is_in_list && !is_in_word => words.push(UNKNOWN.into()),
            // `"ls -l".split()` adds no text.
            (Symbol('.'), Some(_)) if next == Some(&Name("split")) => break,
            // The rest of the word is computed: `"rm -rf /" + name`, `"rm -rf /%s" % name`.
            (Symbol('+' | '.' | '%' | '$') | Name(_), Some(word)) if is_in_word => {
                word.push(UNKNOWN);
                break;
            }
            _ => break,
        }
        is_in_word = !words.is_empty() && !matches!(token, Symbol(',' | '['));
        at += 1;
    }
    words
}
