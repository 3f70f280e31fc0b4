//! The options before a command's first operand, read the way `getopt` reads them.

use super::lists;
use crate::policy::value::Arg;

/// Shell options under which the same words run other commands or set other variables.
const PARSING_OPTIONS: &str = "-a -k -H -i --rcfile --init-file --posix -O";
const PARSING_OPTION_NAMES: &str = "allexport keyword histexpand history posix";

struct Parsed<'a> {
    /// With its dashes.
    name: String,
    value: Option<(&'a Arg, &'a str)>,
}

pub(in crate::policy) struct Options<'a> {
    options: Vec<Parsed<'a>>,
    /// The arguments that were options or their values.
    pub own: &'a [Arg],
    pub operands: &'a [Arg],
    /// Whether `--` ended the options.
    pub ended: bool,
}

impl<'a> Options<'a> {
    /// `valued` lists the options that take a value. With `?` after it, an option takes one only in the same word.
    /// `--*` stands for every long option that is not listed.
    pub fn parse(args: &'a [Arg], valued: &str) -> Self {
        Self::read(args, valued, false)
    }

    /// For shells, where `+x` is an option too and a value always comes from the next word.
    pub fn parse_with_plus(args: &'a [Arg], valued: &str) -> Self {
        Self::read(args, valued, true)
    }

    fn read(args: &'a [Arg], valued: &str, is_shell: bool) -> Self {
        let (mut options, mut rest, mut ended) = (Vec::new(), args.iter(), false);
        let is_option = |arg: &Arg| {
            arg.text.len() > 1
                && (arg.text.starts_with('-') || (is_shell && arg.text.starts_with('+')))
        };
        while !ended && let Some(arg) = rest.as_slice().first().filter(|arg| is_option(arg)) {
            rest.next();
            let mut next_word = || rest.next().map(|next| (next, next.text.as_str()));
            let text = arg.text.as_str();
            if text == "--" {
                ended = true;
            } else if text.starts_with("--") || (text.len() > 2 && lists(valued, text)) {
                let (name, attached) = text
                    .split_once('=')
                    .map_or((text, None), |(name, value)| (name, Some((arg, value))));
                let full = unabbreviated(name, valued);
                let value = attached.or_else(|| {
                    full.filter(|full| !full.ends_with('?'))
                        .and_then(|_| next_word())
                });
                options.push(Parsed {
                    name: full
                        .map_or(name, |full| full.trim_end_matches('?'))
                        .to_owned(),
                    value,
                });
            } else {
                for (at, letter) in text.char_indices().skip(1) {
                    let name = format!("{}{letter}", &text[..1]);
                    let attached = Some((arg, &text[at + letter.len_utf8()..]))
                        .filter(|(_, it)| !it.is_empty() && !is_shell);
                    let value = match valued
                        .split_ascii_whitespace()
                        .find_map(|it| it.strip_prefix(&name).filter(|it| matches!(*it, "" | "?")))
                    {
                        Some("") => attached.or_else(&mut next_word),
                        Some(_) => attached,
                        None => None,
                    };
                    options.push(Parsed { name, value });
                    if value.is_some() && !is_shell {
                        break;
                    }
                }
            }
        }
        let operands = rest.as_slice();
        Self {
            options,
            own: &args[..args.len() - operands.len()],
            operands,
            ended,
        }
    }

    pub fn has(&self, names: &str) -> bool {
        self.options.iter().any(|option| lists(names, &option.name))
    }

    /// The values given to any of the options in `names`.
    pub fn values<'s>(&'s self, names: &'s str) -> impl Iterator<Item = Arg> + 's {
        let named = self
            .options
            .iter()
            .filter(move |option| lists(names, &option.name));
        named
            .filter_map(|option| option.value)
            .map(|(arg, text)| arg.with_text(text))
    }

    /// Whether unknown text among them could spell other options. A quoted value of its own could not.
    pub fn are_computed(&self) -> bool {
        self.own
            .iter()
            .any(|arg| arg.loose || (arg.text.starts_with('-') && !arg.is_known()))
    }

    /// Whether the options of `set` or of a shell turn on a setting, by its letter or as `-o name`.
    pub fn turns_on(&self, letter: &str, name: &str) -> bool {
        self.has(letter) || self.values("-o").any(|value| value.text == name)
    }

    /// For the options of `set` or of a shell.
    pub fn changes_parsing(&self) -> bool {
        self.has(PARSING_OPTIONS)
            || self.own.iter().any(|arg| !arg.is_known())
            || self
                .values("-o")
                .any(|name| lists(PARSING_OPTION_NAMES, &name.text))
    }
}

/// The option in `valued` that `name` is, or abbreviates.
fn unabbreviated<'v>(name: &'v str, valued: &'v str) -> Option<&'v str> {
    let all = || valued.split_ascii_whitespace();
    all()
        .find(|option| option.trim_end_matches('?') == name)
        .or_else(|| {
            if lists(valued, "--*") {
                Some(name)
            } else {
                all().find(|option| option.starts_with(name))
            }
        })
}
