//! A command's arguments in one spelling, so that an entry and a command can be compared.

use std::borrow::Cow;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::spellings::{OPERAND_ALIASES, OPTIONAL_GROUPS, SPELLINGS, Style};
use super::{family_of, is_windows_style, lists, lower_case};

#[derive(Clone, Copy)]
struct Flag {
    /// One name, or several joined by `+`. Empty if the value is the name.
    names: &'static str,
    takes_value: bool,
}

struct Table {
    style: Style,
    flags: FxHashMap<&'static str, Flag>,
}

static TABLES: LazyLock<FxHashMap<&str, Table>> = LazyLock::new(|| {
    let rows = SPELLINGS.iter().flat_map(|&(programs, style, flags)| {
        programs.split(' ').map(move |it| (it, style, flags))
    });
    rows.map(|(program, style, flags)| {
        (
            program,
            Table {
                style,
                flags: flags.split_ascii_whitespace().flat_map(spellings).collect(),
            },
        )
    })
    .collect()
});

fn spellings(row: &'static str) -> impl Iterator<Item = (&'static str, Flag)> {
    let list = row.trim_end_matches('=');
    let (list, names) = list
        .split_once('>')
        .unwrap_or((list, list.split(',').next().unwrap_or(list)));
    list.split(',').map(move |spelling| {
        (
            spelling,
            Flag {
                names,
                takes_value: row.ends_with('='),
            },
        )
    })
}

#[derive(Debug)]
pub(in crate::policy) enum Argument<'a> {
    Flag {
        name: Cow<'a, str>,
        value: Option<&'a str>,
    },
    /// `may_be_value` if it directly follows a flag that the tables do not know, which might take it as its value.
    Operand { text: &'a str, may_be_value: bool },
}

impl<'a> Argument<'a> {
    /// The operand, or the flag's value.
    pub fn text(&self) -> Option<&'a str> {
        match *self {
            Self::Flag { value, .. } => value,
            Self::Operand { text, .. } => Some(text),
        }
    }
}

pub(in crate::policy) struct Arguments<'a> {
    pub items: Vec<Argument<'a>>,
    pub has_subcommands: bool,
    pub is_windows_style: bool,
    /// The subcommand's table, if there is one, comes first.
    tables: Vec<&'static Table>,
}

impl<'a> Arguments<'a> {
    /// Reads the arguments after the program's name.
    pub fn read(program: &str, args: &'a [impl AsRef<str>]) -> Self {
        let family = family_of(program);
        let table = TABLES.get(program).or_else(|| TABLES.get(family));
        let style = table.map_or(Style::Plain, |table| table.style);
        let mut read = Self {
            items: Vec::with_capacity(args.len() + 2),
            has_subcommands: matches!(style, Style::Subcommands | Style::SingleDashSubcommands),
            is_windows_style: is_windows_style(family),
            tables: table.into_iter().collect(),
        };
        let single_dash = matches!(style, Style::SingleDash | Style::SingleDashSubcommands);
        let (mut flags_ended, mut may_be_value, mut wants_subcommand) =
            (false, false, read.has_subcommands);
        let aliases: Vec<_> = OPERAND_ALIASES
            .iter()
            .filter(|row| row.0.contains(family) && lists(row.0, family))
            .collect();
        let unaliased = |word| {
            aliases
                .iter()
                .find(|row| lists(row.2, word))
                .map_or(word, |row| row.1)
        };
        let mut words = args.iter().map(AsRef::as_ref);
        while let Some(word) = words.next() {
            let follows_unknown_flag = std::mem::take(&mut may_be_value);
            match word
                .strip_prefix('-')
                .filter(|rest| !rest.is_empty() && !flags_ended)
            {
                Some("-") => flags_ended = true,
                Some(rest) if single_dash || rest.starts_with('-') => {
                    may_be_value =
                        !read.long(rest.trim_start_matches('-'), !single_dash, &mut words);
                }
                Some(letters) => may_be_value = !read.cluster(letters, &mut words),
                None if read.is_windows_style && is_switches(word) => read.switches(word),
                // `cargo +nightly publish`
                None if wants_subcommand && word.starts_with('+') => {}
                None if wants_subcommand => {
                    if OPTIONAL_GROUPS
                        .iter()
                        .any(|(programs, groups)| lists(programs, family) && lists(groups, word))
                    {
                        continue;
                    }
                    let text = unaliased(word);
                    let table = TABLES.get(format!("{family}:{}", lower_case(text)).as_str());
                    wants_subcommand = follows_unknown_flag && table.is_none();
                    read.tables.splice(..0, table);
                    let operand = |text| Argument::Operand {
                        text,
                        may_be_value: follows_unknown_flag,
                    };
                    match text.split_once(' ').filter(|_| text != word) {
                        Some((group, verb)) => read.items.extend([group, verb].map(operand)),
                        None => read.items.push(operand(text)),
                    }
                }
                None if read.known("+").is_some() => read.refspec(word, follows_unknown_flag),
                None => read.items.push(Argument::Operand {
                    text: unaliased(word),
                    may_be_value: follows_unknown_flag,
                }),
            }
        }
        read
    }

    fn known(&self, spelling: &str) -> Option<Flag> {
        self.tables
            .iter()
            .find_map(|table| table.flags.get(spelling))
            .copied()
    }

    fn push(&mut self, flag: Flag, value: Option<&'a str>) {
        if flag.names.is_empty() {
            let name = lower_case(value.unwrap_or_default());
            let name = self.known(&name).map_or(name, |named| named.names.into());
            return self.items.push(Argument::Flag { name, value: None });
        }
        self.items
            .extend(flag.names.split('+').map(|name| Argument::Flag {
                name: name.into(),
                value,
            }));
    }

    /// Returns whether it is settled that the next word is not this flag's value.
    fn long(
        &mut self,
        word: &'a str,
        may_abbreviate: bool,
        words: &mut impl Iterator<Item = &'a str>,
    ) -> bool {
        let (name, value) = word
            .split_once('=')
            .map_or((word, None), |(name, value)| (name, Some(value)));
        let name = lower_case(name);
        // Only for tools that follow GNU in accepting any prefix; the others have more flags than the tables list.
        let abbreviated = || {
            let flags = self
                .tables
                .iter()
                .filter(|_| may_abbreviate && !self.has_subcommands && name.len() > 2);
            let mut longer = flags
                .flat_map(|table| &table.flags)
                .filter(|(spelling, _)| spelling.starts_with(&*name));
            longer
                .next()
                .filter(|_| longer.next().is_none())
                .map(|(_, flag)| *flag)
        };
        match self.known(&name).or_else(abbreviated) {
            Some(flag) => self.push(
                flag,
                value.or_else(|| flag.takes_value.then(|| words.next()).flatten()),
            ),
            None => {
                self.items.push(Argument::Flag { name, value });
                return value.is_some();
            }
        }
        true
    }

    /// Reads `-abc`. Returns the same as [`Self::long`].
    fn cluster(&mut self, letters: &'a str, words: &mut impl Iterator<Item = &'a str>) -> bool {
        // No program has `-` or `=` among its letters, so without a table this is a long flag with one dash.
        if self.tables.is_empty() && letters.contains(['-', '=']) {
            return self.long(letters, false, words);
        }
        let mut settled = true;
        for (at, letter) in letters.char_indices() {
            let (spelling, rest) = letters[at..].split_at(letter.len_utf8());
            let other_case = if letter.is_ascii_uppercase() {
                letter.to_ascii_lowercase()
            } else {
                letter.to_ascii_uppercase()
            };
            let flag = self
                .known(spelling)
                .or_else(|| self.known(other_case.encode_utf8(&mut [0; 4])));
            settled = flag.is_some();
            match flag {
                Some(flag) if flag.takes_value => {
                    self.push(
                        flag,
                        if rest.is_empty() {
                            words.next()
                        } else {
                            Some(rest.strip_prefix('=').unwrap_or(rest))
                        },
                    );
                    break;
                }
                Some(flag) => self.push(flag, None),
                None => self.items.push(Argument::Flag {
                    name: lower_case(spelling),
                    value: None,
                }),
            }
        }
        settled
    }

    /// Reads git's `+source:target` as the target, and the flags that its signs stand for.
    fn refspec(&mut self, word: &'a str, may_be_value: bool) {
        for sign in ["+", ":"] {
            if let Some(flag) = self.known(sign).filter(|_| word.starts_with(sign)) {
                self.push(flag, None);
            }
        }
        let is_address = word.contains('@') || word.contains("://");
        let target = word
            .split_once(':')
            .filter(|_| !is_address)
            .map_or(word.trim_start_matches('+'), |it| it.1);
        self.items.push(Argument::Operand {
            text: target.trim_start_matches("refs/heads/"),
            may_be_value,
        });
    }

    /// Reads `/s`, `/s/q` or `/fs:ntfs`. The names keep their slash, so that `/s` is not `-s`.
    fn switches(&mut self, word: &'a str) {
        for switch in word.split('/').skip(1) {
            let (name, value) = switch
                .split_once(':')
                .map_or((switch, None), |(name, value)| (name, Some(value)));
            self.items.push(Argument::Flag {
                name: format!("/{}", lower_case(name)).into(),
                value,
            });
        }
    }
}

fn is_switches(word: &str) -> bool {
    let Some(switches) = word
        .strip_prefix('/')
        .filter(|_| !word.contains(['*', '\\']))
    else {
        return false;
    };
    // Only single letters run together; anything else is a path, as in `rmdir /tmp/s`.
    !switches.contains('/')
        || switches
            .split('/')
            .all(|switch| switch.split(':').next().is_some_and(|it| it.len() == 1))
}
