//! The text in inline code that is only mentioned, so that a phrase in it does no harm.

use super::languages::{Language, SEARCHING_CALLS, WRITING_CALLS};
use super::lexer::Lexer;
use super::lexer::Token::{self, Name, Regex, Symbol, Text};
use crate::policy::programs::table::list_has;
use crate::policy::value::UNKNOWN;

/// Methods of these take a path or feed a program, unlike their namesakes on strings and files.
const ACTING_RECEIVERS: &str = "os File IO Bun stdin";
/// How far back the filter looks.
const CONTEXT_TOKENS: usize = 3;

impl Language {
    /// `code` without its comments, its patterns, and the strings that it only searches for or
    /// writes out. With `output_is_read`, what it writes may reach another program, and is kept.
    pub fn without_inert_text(&self, code: &str, output_is_read: bool) -> String {
        let mut filter = Filter {
            output_is_read,
            ..Filter::default()
        };
        let mut lexer = Lexer::new(self, code);
        while let Some(lexeme) = lexer.advance() {
            if lexeme.is_comment {
                filter.leave_out();
            } else {
                filter.add(lexer.tokens(), lexeme.source);
            }
            lexer.keep_last(CONTEXT_TOKENS);
        }
        filter.kept
    }
}

#[derive(Default)]
struct Filter {
    output_is_read: bool,
    kept: String,
    /// For each open bracket, whether it holds the arguments of an inert function.
    inert_brackets: Vec<bool>,
    previous: Previous,
}

/// What the token before the current one was.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Previous {
    /// The name of a function that only searches for its arguments or writes them out.
    InertFunction,
    /// A string, which begins at this offset of the kept text.
    KeptString(usize),
    #[default]
    Other,
}

impl Filter {
    fn leave_out(&mut self) {
        self.kept.push(' ');
        self.previous = Previous::Other;
    }

    /// Keeps or leaves out the last of `tokens`, which is written as `source`.
    fn add(&mut self, tokens: &[Token<'_>], source: &str) {
        let previous = std::mem::take(&mut self.previous);
        let follows_inert_function = previous == Previous::InertFunction;
        let is_inert_argument = follows_inert_function || self.inert_brackets.last() == Some(&true);
        match tokens {
            // What is filled into a string is code.
            [.., Text(text)] if text.contains(UNKNOWN) => {}
            [.., Text(_)] if !is_inert_argument => {
                self.previous = Previous::KeptString(self.kept.len())
            }
            [.., Text(_) | Regex] => {
                self.leave_out();
                return;
            }
            // `"text" in line` only searches.
            [.., Name("in" | "not")] => {
                if let Previous::KeptString(start) = previous {
                    self.kept.truncate(start);
                }
            }
            [.., Name(receiver), Symbol('.'), Name(_)] if list_has(ACTING_RECEIVERS, receiver) => {}
            [.., Name(name)] if self.is_inert_function(name) => {
                self.previous = Previous::InertFunction
            }
            [.., Symbol('(' | '[' | '{')] => self.inert_brackets.push(follows_inert_function),
            [.., Symbol(')' | ']' | '}')] => {
                self.inert_brackets.pop();
            }
            _ => {}
        }
        self.kept.push_str(source);
    }

    fn is_inert_function(&self, name: &str) -> bool {
        list_has(SEARCHING_CALLS, name) || (!self.output_is_read && list_has(WRITING_CALLS, name))
    }
}
