//! A command's arguments in one spelling, so that an entry and a command can be compared.

use std::borrow::Cow;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::known::is_windows_style;
use super::name::{family_of, lower_case};
use super::spellings::{OPERAND_ALIASES, OPTIONAL_GROUPS, OperandAlias, SPELLINGS, Style};
use super::table::list_has;

#[derive(Debug)]
pub(in crate::policy) enum Argument<'a> {
    Flag {
        name: Cow<'a, str>,
        value: Option<&'a str>,
    },
    Operand {
        text: &'a str,
        /// It directly follows a flag that the tables do not know, which might take it as a value.
        may_be_value: bool,
    },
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
}

impl<'a> Arguments<'a> {
    /// Reads the arguments after the program's name.
    pub fn read(program: &str, args: &'a [impl AsRef<str>]) -> Self {
        let mut reader = Reader::new(program, args.iter().map(AsRef::as_ref));
        while let Some(word) = reader.words.next() {
            reader.read_word(word);
        }
        Self {
            items: reader.items,
            has_subcommands: reader.style.has_subcommands(),
            is_windows_style: reader.is_windows_style,
        }
    }
}

#[derive(Clone, Copy)]
struct Flag {
    /// One name, or several joined by `+`. Empty if the value is the name.
    names: &'static str,
    takes_value: bool,
}

/// The flags of one program or subcommand, by each of their spellings.
struct FlagTable {
    style: Style,
    flags: FxHashMap<&'static str, Flag>,
}

impl FlagTable {
    /// `definitions` are in the notation of [`SPELLINGS`].
    fn parse(style: Style, definitions: &'static str) -> Self {
        let mut flags = FxHashMap::default();
        for definition in definitions.split_ascii_whitespace() {
            let takes_value = definition.ends_with('=');
            let definition = definition.trim_end_matches('=');
            let first_spelling = definition.split(',').next().unwrap_or(definition);
            let (spellings, names) = definition
                .split_once('>')
                .unwrap_or((definition, first_spelling));
            for spelling in spellings.split(',') {
                flags.insert(spelling, Flag { names, takes_value });
            }
        }
        Self { style, flags }
    }
}

static TABLES: LazyLock<FxHashMap<&str, FlagTable>> = LazyLock::new(|| {
    let mut tables = FxHashMap::default();
    for &(programs, style, definitions) in SPELLINGS {
        for program in programs.split(' ') {
            tables.insert(program, FlagTable::parse(style, definitions));
        }
    }
    tables
});

struct Reader<'a, 'p, Words> {
    family: &'p str,
    style: Style,
    is_windows_style: bool,
    /// The subcommand's table, if there is one, comes first.
    tables: Vec<&'static FlagTable>,
    aliases: Vec<&'static OperandAlias>,
    /// The words not yet read.
    words: Words,
    items: Vec<Argument<'a>>,
    /// A `--` has been read.
    flags_ended: bool,
    awaits_subcommand: bool,
    /// The last word ended in a flag that the tables do not know, which might take a value.
    follows_unknown_flag: bool,
}

impl<'a, 'p, Words: ExactSizeIterator<Item = &'a str>> Reader<'a, 'p, Words> {
    fn new(program: &'p str, words: Words) -> Self {
        let family = family_of(program);
        let table = TABLES.get(program).or_else(|| TABLES.get(family));
        let style = table.map_or(Style::Plain, |table| table.style);
        // The search for a substring is quicker, and rules out most rows.
        let applies = |alias: &&OperandAlias| {
            alias.programs.contains(family) && list_has(alias.programs, family)
        };
        Self {
            family,
            style,
            is_windows_style: is_windows_style(family),
            tables: table.into_iter().collect(),
            aliases: OPERAND_ALIASES.iter().filter(applies).collect(),
            // A word such as `-rf` is more than one item.
            items: Vec::with_capacity(words.len() + 2),
            words,
            flags_ended: false,
            awaits_subcommand: style.has_subcommands(),
            follows_unknown_flag: false,
        }
    }

    fn read_word(&mut self, word: &'a str) {
        let may_be_value = std::mem::take(&mut self.follows_unknown_flag);
        if !self.flags_ended && word.starts_with('-') && word != "-" {
            self.read_flags(word);
        } else if self.is_windows_style && is_switches(word) {
            self.read_switches(word);
        } else if self.awaits_subcommand {
            self.read_subcommand(word, may_be_value);
        } else if self.takes_refspecs() {
            self.read_refspec(word, may_be_value);
        } else {
            let text = self.unaliased(word);
            self.items.push(Argument::Operand { text, may_be_value });
        }
    }

    /// Reads a word that begins with a dash.
    fn read_flags(&mut self, word: &'a str) {
        let after_dash = &word[1..];
        if word == "--" {
            self.flags_ended = true;
        } else if word.starts_with("--") || self.style.is_single_dash() {
            self.read_long(word.trim_start_matches('-'));
        } else if self.tables.is_empty() && after_dash.contains(['-', '=']) {
            // No program has `-` or `=` among its letters, so this is a long flag with one dash.
            self.read_long(after_dash);
        } else {
            self.read_letters(after_dash);
        }
    }

    /// Reads `name` or `name=value`.
    fn read_long(&mut self, word: &'a str) {
        let (name, mut value) = split_value(word, '=');
        let name = lower_case(name);
        let Some(flag) = self.flag(&name).or_else(|| self.abbreviated_flag(&name)) else {
            self.follows_unknown_flag = value.is_none();
            self.items.push(Argument::Flag { name, value });
            return;
        };
        if flag.takes_value && value.is_none() {
            value = self.words.next();
        }
        self.push_flag(flag, value);
    }

    /// Reads the `abc` of `-abc`.
    fn read_letters(&mut self, letters: &'a str) {
        for (at, letter) in letters.char_indices() {
            let (spelling, rest) = letters[at..].split_at(letter.len_utf8());
            let flag = self
                .flag(spelling)
                .or_else(|| self.flag_in_other_case(letter));
            self.follows_unknown_flag = flag.is_none();
            match flag {
                Some(flag) if flag.takes_value => {
                    let value = match rest {
                        "" => self.words.next(),
                        _ => Some(rest.strip_prefix('=').unwrap_or(rest)),
                    };
                    self.push_flag(flag, value);
                    return;
                }
                Some(flag) => self.push_flag(flag, None),
                None => self.items.push(Argument::Flag {
                    name: lower_case(spelling),
                    value: None,
                }),
            }
        }
    }

    /// Reads `/s`, `/s/q` or `/fs:ntfs`. The names keep their slash, so that `/s` is not `-s`.
    fn read_switches(&mut self, word: &'a str) {
        for switch in word.split('/').skip(1) {
            let (name, value) = split_value(switch, ':');
            let name = format!("/{}", lower_case(name)).into();
            self.items.push(Argument::Flag { name, value });
        }
    }

    fn read_subcommand(&mut self, word: &'a str, may_be_value: bool) {
        // As in `cargo +nightly publish`.
        let is_toolchain = word.starts_with('+');
        if is_toolchain || is_optional_group(self.family, word) {
            return;
        }
        let name = self.unaliased(word);
        let key = format!("{}:{}", self.family, lower_case(name));
        if let Some(table) = TABLES.get(key.as_str()) {
            self.tables.insert(0, table);
            self.awaits_subcommand = false;
        } else {
            // If this word was a flag's value, the subcommand is still to come.
            self.awaits_subcommand = may_be_value;
        }
        let operand = |text| Argument::Operand { text, may_be_value };
        // An alias may stand for two words, as `rmi` does for `image rm`.
        if name != word
            && let Some((group, verb)) = name.split_once(' ')
        {
            self.items.extend([operand(group), operand(verb)]);
        } else {
            self.items.push(operand(name));
        }
    }

    fn takes_refspecs(&self) -> bool {
        self.flag("+").is_some()
    }

    /// Reads git's `+source:target` as the target, and the flags that its signs stand for.
    fn read_refspec(&mut self, word: &'a str, may_be_value: bool) {
        for sign in ["+", ":"] {
            if word.starts_with(sign)
                && let Some(flag) = self.flag(sign)
            {
                self.push_flag(flag, None);
            }
        }
        let is_address = word.contains('@') || word.contains("://");
        let target = match word.split_once(':') {
            Some((_source, target)) if !is_address => target,
            _ => word.trim_start_matches('+'),
        };
        let text = target.trim_start_matches("refs/heads/");
        self.items.push(Argument::Operand { text, may_be_value });
    }

    fn push_flag(&mut self, flag: Flag, value: Option<&'a str>) {
        if flag.names.is_empty() {
            // The value names the flag: `kill -s KILL` is `kill -9`.
            let spelling = lower_case(value.unwrap_or_default());
            let name = match self.flag(&spelling) {
                Some(named) => named.names.into(),
                None => spelling,
            };
            self.items.push(Argument::Flag { name, value: None });
            return;
        }
        for name in flag.names.split('+') {
            let name = name.into();
            self.items.push(Argument::Flag { name, value });
        }
    }

    fn flag(&self, spelling: &str) -> Option<Flag> {
        self.tables
            .iter()
            .find_map(|table| table.flags.get(spelling).copied())
    }

    fn flag_in_other_case(&self, letter: char) -> Option<Flag> {
        let other_case = if letter.is_ascii_uppercase() {
            letter.to_ascii_lowercase()
        } else {
            letter.to_ascii_uppercase()
        };
        self.flag(other_case.encode_utf8(&mut [0; 4]))
    }

    /// The one flag that begins with `prefix`. This is only for tools that follow GNU in accepting
    /// any prefix; the others have more flags than the tables list.
    fn abbreviated_flag(&self, prefix: &str) -> Option<Flag> {
        if self.style != Style::Plain || prefix.len() <= 2 {
            return None;
        }
        let flags = self.tables.iter().flat_map(|table| &table.flags);
        let mut candidates = flags.filter(|(spelling, _)| spelling.starts_with(prefix));
        let (_, &flag) = candidates.next()?;
        let is_unambiguous = candidates.next().is_none();
        is_unambiguous.then_some(flag)
    }

    fn unaliased(&self, word: &'a str) -> &'a str {
        let alias = self
            .aliases
            .iter()
            .find(|alias| list_has(alias.other_names, word));
        alias.map_or(word, |alias| alias.name)
    }
}

/// Splits a flag into its name and the value after `separator`, if it has one.
fn split_value(flag: &str, separator: char) -> (&str, Option<&str>) {
    match flag.split_once(separator) {
        Some((name, value)) => (name, Some(value)),
        None => (flag, None),
    }
}

fn is_optional_group(family: &str, word: &str) -> bool {
    OPTIONAL_GROUPS
        .iter()
        .any(|(programs, groups)| list_has(programs, family) && list_has(groups, word))
}

/// Whether a Windows program takes `word` as one or more switches.
fn is_switches(word: &str) -> bool {
    let Some(switches) = word.strip_prefix('/') else {
        return false;
    };
    if switches.contains(['*', '\\']) {
        return false;
    }
    // Only single letters run together; anything else is a path, as in `rmdir /tmp/s`.
    let is_one_letter = |switch| {
        let (name, _value) = split_value(switch, ':');
        name.len() == 1
    };
    !switches.contains('/') || switches.split('/').all(is_one_letter)
}
