//! The blacklist: entries compiled into indexes, so that a verdict costs about the same however many there are.

mod entry;
mod judge;
mod long_input;
mod pattern;
mod phrases;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

pub use entry::EntryError;
pub(super) use entry::describe;
pub(super) use judge::Judge;

use self::entry::Reading;
use self::pattern::Pattern;
use self::phrases::{Phrases, Regexes};
use super::Dialect;

/// How a command depends on the one before it in its entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Order {
    Follows,
    ReadsFrom,
}

/// One command of an entry.
#[derive(Debug)]
struct Rule {
    pattern: Pattern,
    entry: usize,
    /// Its position among the entry's commands.
    index: usize,
    is_last: bool,
    order: Order,
}

/// The rules for one program. Each is filed under one flag or path component that a matching call must have.
#[derive(Debug, Default)]
struct Shelf {
    by_key: FxHashMap<String, Vec<usize>>,
    unkeyed: Vec<usize>,
}

/// Path prefixes, looked up once for each length that occurs.
#[derive(Debug, Default)]
struct Prefixes {
    entries: FxHashMap<String, usize>,
    lengths: BTreeSet<usize>,
}

impl Prefixes {
    fn find(&self, path: &str) -> Option<usize> {
        self.lengths
            .range(..=path.len())
            .find_map(|&length| self.entries.get(path.get(..length)?).copied())
    }
}

#[derive(Debug, Default)]
pub(super) struct Blacklist {
    entries: Vec<String>,
    rules: Vec<Rule>,
    /// By program; the empty name holds the rules for any program.
    shelves: FxHashMap<String, Shelf>,
    /// For each entry that ends in `| sh`, the position of the command whose output must not reach a shell.
    into_shell: FxHashMap<usize, usize>,
    written: Prefixes,
    read: Prefixes,
    fork_bomb: Option<usize>,
    phrases: Phrases,
    /// Those phrases again that are absolute paths, which a relative argument can also name.
    paths: Phrases,
    syntax: Phrases,
    substrings: Phrases,
    regexes: Regexes,
}

impl Blacklist {
    pub fn compile(entries: &[String], dialect: Dialect) -> Result<Self, EntryError> {
        let mut list = Self {
            entries: entries.to_vec(),
            ..Self::default()
        };
        let (mut phrases, mut syntax, mut substrings, mut regexes) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (entry, text) in entries.iter().enumerate() {
            for reading in entry::read_each_encoding(text, dialect)? {
                match reading {
                    Reading::Commands(patterns) => list.add(entry, patterns, Order::Follows),
                    Reading::Pipeline(patterns) => list.add(entry, patterns, Order::ReadsFrom),
                    Reading::File(file) => {
                        let prefixes = if file.writes {
                            &mut list.written
                        } else {
                            &mut list.read
                        };
                        prefixes.lengths.insert(file.prefix.len());
                        prefixes.entries.entry(file.prefix).or_insert(entry);
                    }
                    Reading::ForkBomb => list.fork_bomb = list.fork_bomb.or(Some(entry)),
                    Reading::Phrase(words) => phrases.push((entry, words)),
                    Reading::Syntax(words) => syntax.push((entry, words)),
                    Reading::Substring(text) => substrings.push((entry, text)),
                    Reading::Regex(regex) => regexes.push((entry, regex)),
                }
            }
        }
        list.phrases = Phrases::words(&phrases)?;
        list.syntax = Phrases::words(&syntax)?;
        list.substrings = Phrases::literal(&substrings)?;
        phrases.retain(|(_, words)| words.starts_with(['/', '~']));
        list.paths = Phrases::words(&phrases)?;
        list.regexes = Regexes::new(regexes);
        Ok(list)
    }

    fn add(&mut self, entry: usize, mut patterns: Vec<Pattern>, order: Order) {
        let count = patterns.len();
        if order == Order::ReadsFrom
            && count > 1
            && patterns.pop_if(|last| last.is_any_shell()).is_some()
        {
            self.into_shell.insert(entry, count - 2);
        }
        for (index, pattern) in patterns.into_iter().enumerate() {
            for name in std::iter::once(pattern.program.as_str()).chain(pattern.stem()) {
                let shelf = self.shelves.entry(name.to_owned()).or_default();
                match pattern
                    .keys()
                    .min_by_key(|key| shelf.by_key.get(*key).map_or(0, Vec::len))
                {
                    Some(key) => shelf
                        .by_key
                        .entry(key.to_owned())
                        .or_default()
                        .push(self.rules.len()),
                    None => shelf.unkeyed.push(self.rules.len()),
                }
            }
            self.rules.push(Rule {
                pattern,
                entry,
                index,
                is_last: index + 1 == count,
                order,
            });
        }
    }
}
