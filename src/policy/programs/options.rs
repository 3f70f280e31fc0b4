//! The options before a command's first operand, read the way `getopt` reads them.

use super::table::list_has;
use crate::policy::value::Arg;

/// Shell options under which the same words run other commands or set other variables.
const PARSING_OPTIONS: &str = "-a -k -H -i --rcfile --init-file --posix -O";
const PARSING_OPTION_NAMES: &str = "allexport keyword histexpand history posix";

pub(in crate::policy) struct Options<'a> {
    options: Vec<ParsedOption<'a>>,
    /// The arguments that were options or their values.
    pub own: &'a [Arg],
    pub operands: &'a [Arg],
    /// Whether `--` ended the options.
    pub has_end_marker: bool,
}

struct ParsedOption<'a> {
    /// With its dashes.
    name: String,
    value: Option<Value<'a>>,
}

/// An option's value, which is the whole or the end of an argument.
#[derive(Clone, Copy)]
struct Value<'a> {
    arg: &'a Arg,
    text: &'a str,
}

impl<'a> Options<'a> {
    /// `valued` lists the options that take a value. With `?` after it, an option takes one only
    /// in the same word. `--*` stands for every long option that is not listed.
    pub fn parse(args: &'a [Arg], valued: &str) -> Self {
        Reader::new(args, valued, Convention::Getopt).read()
    }

    /// The same, for the options of a shell or of `set`.
    pub fn parse_for_shell(args: &'a [Arg], valued: &str) -> Self {
        Reader::new(args, valued, Convention::Shell).read()
    }

    /// Whether any of the options in `names` was given.
    pub fn has(&self, names: &str) -> bool {
        self.options
            .iter()
            .any(|option| list_has(names, &option.name))
    }

    /// The values given to any of the options in `names`.
    pub fn values(&self, names: &str) -> impl Iterator<Item = Arg> {
        self.options
            .iter()
            .filter(move |option| list_has(names, &option.name))
            .filter_map(|option| option.value)
            .map(|value| value.arg.with_text(value.text))
    }

    /// Whether unknown text among them could spell other options. A quoted value in a word of its
    /// own could not.
    pub fn are_computed(&self) -> bool {
        let is_computed =
            |arg: &Arg| arg.may_expand || (arg.text.starts_with('-') && !arg.is_known());
        self.own.iter().any(is_computed)
    }

    /// Whether the options of `set` or of a shell turn on a setting, by its letter or as `-o name`.
    pub fn turns_on(&self, letter: &str, name: &str) -> bool {
        self.has(letter) || self.values("-o").any(|value| value.text == name)
    }

    /// Whether the options of `set` or of a shell may change what later words mean.
    pub fn changes_parsing(&self) -> bool {
        let is_parsing_option = |name: Arg| list_has(PARSING_OPTION_NAMES, &name.text);
        self.has(PARSING_OPTIONS)
            || !self.own.iter().all(Arg::is_known)
            || self.values("-o").any(is_parsing_option)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Convention {
    Getopt,
    /// `+x` is an option too, and a letter's value always comes from the next word.
    Shell,
}

/// Whether a one-letter option takes a value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Nothing,
    AttachedValue,
    /// From the rest of its word, or else from the next.
    Value,
}

struct Reader<'a, 'v> {
    args: &'a [Arg],
    valued: &'v str,
    convention: Convention,
    unread: &'a [Arg],
    options: Vec<ParsedOption<'a>>,
}

impl<'a, 'v> Reader<'a, 'v> {
    fn new(args: &'a [Arg], valued: &'v str, convention: Convention) -> Self {
        Self {
            args,
            valued,
            convention,
            unread: args,
            options: Vec::new(),
        }
    }

    fn read(mut self) -> Options<'a> {
        let mut has_end_marker = false;
        while let [arg, rest @ ..] = self.unread
            && self.is_option(&arg.text)
        {
            self.unread = rest;
            let text = arg.text.as_str();
            if text == "--" {
                has_end_marker = true;
                break;
            }
            // A listed option such as node's `-pe` is one option, despite its single dash.
            if text.starts_with("--") || (text.len() > 2 && list_has(self.valued, text)) {
                self.read_long(arg);
            } else {
                self.read_letters(arg);
            }
        }
        Options {
            options: self.options,
            own: &self.args[..self.args.len() - self.unread.len()],
            operands: self.unread,
            has_end_marker,
        }
    }

    fn is_option(&self, text: &str) -> bool {
        let has_sign = text.starts_with('-')
            || (self.convention == Convention::Shell && text.starts_with('+'));
        has_sign && text.len() > 1
    }

    fn next_word(&mut self) -> Option<Value<'a>> {
        let arg = self.unread.split_off_first()?;
        Some(Value {
            arg,
            text: &arg.text,
        })
    }

    /// Reads `--name`, `--name=value` or `--name value`.
    fn read_long(&mut self, arg: &'a Arg) {
        let (mut name, mut value) = match arg.text.split_once('=') {
            Some((name, text)) => (name, Some(Value { arg, text })),
            None => (arg.text.as_str(), None),
        };
        if let Some(listed) = unabbreviated(name, self.valued) {
            if value.is_none() && !listed.ends_with('?') {
                value = self.next_word();
            }
            name = listed.trim_end_matches('?');
        }
        self.options.push(ParsedOption {
            name: name.to_owned(),
            value,
        });
    }

    /// Reads `-abc`, in which the first letter that takes a value takes the rest of the word.
    fn read_letters(&mut self, arg: &'a Arg) {
        let (sign, letters) = arg.text.split_at(1);
        for (at, letter) in letters.char_indices() {
            let name = format!("{sign}{letter}");
            let rest = &letters[at + letter.len_utf8()..];
            let takes = self.what_it_takes(&name);
            if takes != Takes::Nothing && self.convention == Convention::Getopt && !rest.is_empty()
            {
                let value = Some(Value { arg, text: rest });
                self.options.push(ParsedOption { name, value });
                return;
            }
            let value = match takes {
                Takes::Value => self.next_word(),
                Takes::AttachedValue | Takes::Nothing => None,
            };
            self.options.push(ParsedOption { name, value });
        }
    }

    fn what_it_takes(&self, name: &str) -> Takes {
        for listed in self.valued.split_ascii_whitespace() {
            match listed.strip_prefix(name) {
                Some("") => return Takes::Value,
                Some("?") => return Takes::AttachedValue,
                _ => {}
            }
        }
        Takes::Nothing
    }
}

/// The option in `valued` that `name` is, or abbreviates.
fn unabbreviated<'v>(name: &'v str, valued: &'v str) -> Option<&'v str> {
    let listed = || valued.split_ascii_whitespace();
    if let Some(exact) = listed().find(|option| option.trim_end_matches('?') == name) {
        Some(exact)
    } else if list_has(valued, "--*") {
        Some(name)
    } else {
        listed().find(|option| option.starts_with(name))
    }
}
