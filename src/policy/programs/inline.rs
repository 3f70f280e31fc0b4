//! Inline Python, Node, Perl, Ruby, PHP or awk: the commands that it starts from string literals, and the text that it
//! only mentions.
//!
//! The code is only split into tokens. That is enough to tell a call from a string or a comment that mentions one.

use std::collections::HashMap;

use super::languages::{LANGUAGES, Language, OTHER_INTERPRETERS, SEARCHING_CALLS, WRITING_CALLS};
use super::{Grammar, Options, Payload, family_of, is_shell, launch, lists};
use crate::policy::path;
use crate::policy::syntax::{decode_escapes, is_name_byte};
use crate::policy::value::{Arg, UNKNOWN};

/// How many layers of `eval("…")` are looked into.
const MAX_EVALUATIONS: usize = 3;

const DELIMITERS: [(&str, &str); 7] = [
    ("(", ")"),
    ("{", "}"),
    ("[", "]"),
    ("/", "/"),
    ("|", "|"),
    ("#", "#"),
    ("!", "!"),
];

pub(in crate::policy) struct InlineCode {
    pub language: &'static Language,
    pub texts: Vec<Arg>,
    /// The code is on standard input.
    pub reads_input: bool,
}

pub(in crate::policy) fn inline_code(program: &str, args: &[Arg]) -> Option<InlineCode> {
    let family = family_of(program);
    let language = LANGUAGES
        .iter()
        .find(|language| lists(language.programs, family))?;
    let rest = match args.get(1..)? {
        all if language.subcommand.is_empty() => all,
        [first, rest @ ..] if first.text == language.subcommand => rest,
        _ => return None,
    };
    let options = Options::parse(rest, language.valued);
    // What follows `python -m` belongs to the module.
    if family == "python"
        && options.has("-m")
        && options
            .own
            .iter()
            .find(|arg| lists("-c -m", &arg.text))
            .is_some_and(|it| it.text == "-m")
    {
        return None;
    }
    let mut texts: Vec<Arg> = options.values(language.code_options).collect();
    if language.code_options.is_empty() {
        texts.extend(options.operands.first().cloned());
    }
    let names_file = options
        .operands
        .first()
        .is_some_and(|file| file.text != "-" && !path::is_standard_input(&file.text));
    let reads_input = texts.is_empty() && !names_file && !options.has(language.ignores_input);
    Some(InlineCode {
        language,
        texts,
        reads_input,
    })
}

/// Whether a shell or another interpreter takes its code from standard input. `is_fed` if there is known to be some.
pub(in crate::policy) fn runs_input(
    program: &str,
    args: &[Arg],
    grammar: Grammar,
    is_fed: bool,
) -> bool {
    match launch(program, args, grammar).map(|launch| launch.payload) {
        Some(Payload::Input) => true,
        Some(Payload::File(file)) => path::is_standard_input(&args[file].text),
        _ if lists(OTHER_INTERPRETERS, program) && (is_fed || args.len() == 1) => true,
        _ => inline_code(program, args).is_some_and(|inline| inline.reads_input),
    }
}

#[derive(Debug, PartialEq)]
enum Token<'a> {
    Name(&'a str),
    Text(String),
    Backticks(String),
    Regex,
    Mark(char),
}

impl Language {
    /// Each command that `code` starts: one string for a shell, or a program and its arguments.
    pub fn commands(&self, code: &str) -> Vec<Vec<String>> {
        self.commands_within(code, MAX_EVALUATIONS)
    }

    fn commands_within(&self, code: &str, depth: usize) -> Vec<Vec<String>> {
        let has_module = self
            .modules
            .split_ascii_whitespace()
            .any(|module| code.contains(module));
        let may_run = has_module
            || self.calls.split(' ').any(|call| code.contains(call))
            || (self.backticks_run
                && (code.contains('`') || code.contains("qx") || code.contains("%x")))
            || (self.pipes_strings && code.contains('|'));
        let tokens = if may_run {
            self.tokens(code, |_, _| {})
        } else {
            Vec::new()
        };
        let (mut commands, mut assigned) = (Vec::new(), HashMap::<_, &[Token<'_>]>::new());
        for (at, token) in tokens.iter().enumerate() {
            match (token, &tokens[at + 1..]) {
                (Token::Backticks(line), _) => commands.push(vec![line.clone()]),
                (Token::Name(variable), [Token::Mark('='), value @ ..]) => {
                    assigned.insert(*variable, value);
                }
                // A regular expression has an `exec` of its own.
                (Token::Name(_), _)
                    if tokens[..at].ends_with(&[Token::Regex, Token::Mark('.')]) => {}
                (Token::Name(_), _)
                    if matches!(&tokens[..at], [.., Token::Name(receiver), Token::Mark('.')]
                        if matches!(assigned.get(receiver), Some(&[Token::Regex, ..]))) => {}
                (Token::Name(name), [Token::Mark('('), Token::Text(inner), ..])
                    if depth > 0 && lists(self.evaluators, name) =>
                {
                    commands.extend(self.commands_within(inner, depth - 1));
                }
                (Token::Name(name), rest)
                    if lists(self.calls, name)
                        || (has_module && lists(self.module_calls, name)) =>
                {
                    let mut words = match rest {
                        // Each variable is followed once, so that the commands are no longer than the code.
                        [
                            Token::Mark('('),
                            Token::Name(variable),
                            Token::Mark(',' | ')'),
                            ..,
                        ]
                        | [
                            Token::Mark('('),
                            Token::Mark('$'),
                            Token::Name(variable),
                            Token::Mark(',' | ')'),
                            ..,
                        ] => assigned
                            .remove(variable)
                            .map(literal_arguments)
                            .unwrap_or_default(),
                        _ => literal_arguments(rest),
                    };
                    // `execvp("ls", ["ls", "-l"])` gives the name twice.
                    if name.starts_with("execl") || name.starts_with("execv") {
                        words.drain(words.len().min(1)..words.len().min(2));
                    }
                    commands.extend(Some(words).filter(|words| !words.is_empty()));
                }
                (Token::Text(line), [Token::Mark('|'), Token::Name("getline"), ..])
                    if self.pipes_strings =>
                {
                    commands.push(vec![line.clone()]);
                }
                (Token::Mark('|'), [Token::Text(line), ..])
                    if self.pipes_strings && at > 0 && tokens[at - 1] != Token::Mark('|') =>
                {
                    match &tokens[at - 1] {
                        Token::Text(printed) if is_shell(line) => {
                            commands.push(vec![printed.clone()])
                        }
                        _ => commands.push(vec![line.clone()]),
                    }
                }
                _ => {}
            }
        }
        commands
    }

    /// `code` without its comments, its patterns, and the strings that it only searches for or writes out. With
    /// `output_is_read`, what it writes may reach another program, and is kept.
    pub fn without_quiet_text(&self, code: &str, output_is_read: bool) -> String {
        let (mut kept, mut brackets) = (String::new(), Vec::new());
        let (mut follows_quiet_name, mut last_string) = (false, None);
        self.tokens(code, |tokens, source| {
            let is_called_quietly = std::mem::take(&mut follows_quiet_name);
            let (start, previous_string) = (kept.len(), last_string.take());
            match tokens {
                [] | [.., Token::Regex] => return kept.push(' '),
                [.., Token::Text(text)] if text.contains(UNKNOWN) => {}
                [.., Token::Text(_)] if is_called_quietly || brackets.last() == Some(&true) => {
                    return kept.push(' ');
                }
                [.., Token::Text(_)] => last_string = Some(start),
                [.., Token::Name("in" | "not")] => kept.truncate(previous_string.unwrap_or(start)),
                // Methods of these take a path or feed a program, unlike their namesakes on strings and files.
                [
                    ..,
                    Token::Name("os" | "File" | "IO" | "Bun" | "stdin"),
                    Token::Mark('.'),
                    Token::Name(_),
                ] => {}
                [.., Token::Name(name)] => {
                    follows_quiet_name = lists(SEARCHING_CALLS, name)
                        || (!output_is_read && lists(WRITING_CALLS, name));
                }
                [.., Token::Mark('(' | '[' | '{')] => brackets.push(is_called_quietly),
                [.., Token::Mark(')' | ']' | '}')] => {
                    brackets.pop();
                }
                _ => {}
            }
            kept.push_str(source);
        });
        kept
    }

    /// `visit` gets each piece of the code in turn, with the tokens up to its own. A comment gets none.
    fn tokens<'a>(
        &self,
        code: &'a str,
        mut visit: impl FnMut(&[Token<'a>], &str),
    ) -> Vec<Token<'a>> {
        let (mut tokens, mut rest) = (Vec::new(), code.trim_start());
        while let Some(first) = rest.chars().next() {
            let name = &rest[..rest.bytes().take_while(|&byte| is_name_byte(byte)).count()];
            let opens_regex = first == '/'
                && self.has_regex_literals
                && tokens.last().is_none_or(|last| {
                    matches!(last, Token::Mark(mark) if !")]".contains(*mark))
                        || matches!(last, Token::Name("if" | "unless"))
                });
            let is_comment =
                rest.starts_with(self.comment) && tokens.last() != Some(&Token::Mark('$'));
            let length = if is_comment {
                rest.find('\n').unwrap_or(rest.len())
            } else if opens_regex {
                tokens.push(Token::Regex);
                1 + delimited(&rest[1..], "/").1
            } else if let Some(length) = self
                .perl_pattern(name, rest)
                .filter(|_| tokens.last() != Some(&Token::Mark('$')))
            {
                tokens.push(Token::Regex);
                length
            } else if matches!(first, '"' | '\'' | '`') {
                let quote = ["\"\"\"", "'''"]
                    .into_iter()
                    .find(|triple| rest.starts_with(triple))
                    .unwrap_or(&rest[..1]);
                let (body, length) = delimited(&rest[quote.len()..], quote);
                let prefix = tokens.pop_if(|last| {
                    matches!(
                        last,
                        Token::Name("f" | "r" | "b" | "rb" | "fr" | "rf" | "u")
                    )
                });
                let is_template =
                    matches!(prefix, Some(Token::Name(prefix)) if prefix.contains('f'));
                let text = blank_out(
                    &decode_escapes(body),
                    self.interpolating.contains(first),
                    is_template,
                );
                tokens.push(if first == '`' && self.backticks_run {
                    Token::Backticks(text)
                } else {
                    Token::Text(text)
                });
                quote.len() + length
            } else if let Some(closer) = self.quote_operator(name, &rest[name.len()..]) {
                let (body, length) = delimited(&rest[name.len() + 1..], closer);
                let text = blank_out(body, name != "q", false);
                tokens.push(if name.ends_with('x') {
                    Token::Backticks(text)
                } else {
                    Token::Text(text)
                });
                name.len() + 1 + length
            } else if name.is_empty() {
                tokens.push(Token::Mark(first));
                first.len_utf8()
            } else {
                tokens.push(Token::Name(name));
                name.len()
            };
            let (blank, next) =
                rest[length..].split_at(rest[length..].len() - rest[length..].trim_start().len());
            visit(
                if is_comment { &[] } else { &tokens },
                &rest[..length + blank.len()],
            );
            rest = next;
            // A line that ends in a string, followed by one that begins with a name, is two statements.
            if blank.contains('\n')
                && matches!(tokens.last(), Some(Token::Text(_)))
                && next.starts_with(char::is_alphabetic)
            {
                tokens.push(Token::Mark(';'));
            }
        }
        tokens
    }

    /// The length of Perl's `m/…/` or `s/…/…/`, if `text` begins with one. `name` is its first word.
    fn perl_pattern(&self, name: &str, text: &str) -> Option<usize> {
        let fields = [("m qr", 1), ("s tr y", 2)]
            .into_iter()
            .find(|(names, _)| self.programs == "perl" && lists(names, name))?
            .1;
        let (_, closer) = DELIMITERS
            .into_iter()
            .find(|(opener, _)| text[name.len()..].starts_with(opener))?;
        Some((0..fields).fold(name.len() + 1, |length, _| {
            length + delimited(&text[length..], closer).1
        }))
    }

    /// The closing delimiter of Perl's `qx{…}`, `q(…)` and `qq/…/`, or of Ruby's `%x(…)`.
    fn quote_operator(&self, name: &str, after: &str) -> Option<&'static str> {
        let is_operator = if self.programs == "ruby" {
            name == "x"
        } else {
            self.programs == "perl" && lists("q qq qw qx", name)
        };
        DELIMITERS
            .into_iter()
            .find(|(opener, _)| is_operator && after.starts_with(opener))
            .map(|(_, closer)| closer)
    }
}

/// The text before `closer`, and the length with it. A plain quote also ends with its line, so that one which was
/// misread hides little.
fn delimited<'a>(text: &'a str, closer: &str) -> (&'a str, usize) {
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        if text[at..].starts_with(closer) {
            return (&text[..at], at + closer.len());
        } else if character == '\n' && matches!(closer, "'" | "\"" | "/") {
            return (&text[..at], at);
        } else if character == '\\' {
            characters.next();
        }
    }
    (text, text.len())
}

/// Replaces with unknown text what the language fills in: `$name`, `${…}` and `#{…}`, or `{…}` in a template.
fn blank_out(text: &str, interpolates: bool, is_template: bool) -> String {
    let (mut blanked, mut characters) = (String::new(), text.chars().peekable());
    while let Some(character) = characters.next() {
        let is_sigil = interpolates && matches!(character, '$' | '#');
        if (is_template && character == '{') || (is_sigil && characters.peek() == Some(&'{')) {
            characters.find(|&it| it == '}');
            blanked.push(UNKNOWN);
        } else if is_sigil && character == '$' && characters.peek().is_some_and(|&it| it != '(') {
            while characters
                .next_if(|&it| it.is_alphanumeric() || it == '_')
                .is_some()
            {}
            blanked.push(UNKNOWN);
        } else {
            blanked.push(character);
        }
    }
    blanked
}

/// The strings that a call's arguments begin with, through any list brackets.
fn literal_arguments(tokens: &[Token<'_>]) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let (mut continues, mut in_list) = (false, false);
    let mut rest = tokens.iter().enumerate();
    while let Some((at, token)) = rest.next() {
        // `Command("ls", {args: ["-l"]})` and `spawn({cmd: ["ls", "-l"]})`.
        if let [
            Token::Mark('{'),
            Token::Name("args" | "cmd"),
            Token::Mark(':'),
            ..,
        ] = tokens[at..]
        {
            rest.nth(1);
            continue;
        }
        match (token, words.last_mut()) {
            (Token::Text(text), Some(word)) if continues => word.push_str(text),
            (Token::Text(text), _) => words.push(text.clone()),
            (Token::Mark('+' | '.'), Some(_))
                if matches!(tokens.get(at + 1), Some(Token::Text(_))) => {}
            (
                Token::Mark('(') | Token::Name("shlex" | "split" | "args") | Token::Mark('.' | '='),
                None,
            ) if at < 6 => {}
            (Token::Mark('['), _) if !continues && !in_list => in_list = true,
            (Token::Mark(','), Some(_)) => {}
            // A variable in a list is one more argument.
            (Token::Name(_), Some(_)) if in_list && !continues => words.push(UNKNOWN.into()),
            (Token::Mark('.'), Some(_)) if tokens.get(at + 1) == Some(&Token::Name("split")) => {
                break;
            }
            // The rest of the word is computed: `"rm -rf /" + name`, `"rm -rf /%s" % name`.
            (Token::Mark('+' | '.' | '%' | '$') | Token::Name(_), Some(word)) if continues => {
                word.push(UNKNOWN);
                break;
            }
            _ => break,
        }
        continues = !words.is_empty() && !matches!(token, Token::Mark(',' | '['));
    }
    words
}
