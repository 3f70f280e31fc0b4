//! The blacklist: entries compiled into indexes, so that a verdict costs about the same however
//! many there are.

mod candidate;
mod command_entries;
mod entry;
mod file;
mod judge;
mod long_input;
mod operand;
mod pattern;
mod phrases;
mod text_entries;

use std::iter;

use rustc_hash::FxHashMap;

pub use entry::EntryError;
pub(super) use entry::describe;
pub(super) use judge::Judge;

use self::entry::Reading;
use self::file::FileIndex;
use self::pattern::Pattern;
use self::phrases::{OfEntry, Phrases, Regexes};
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
    /// Its position among all rules, which are in the order of their entries.
    id: usize,
    pattern: Pattern,
    entry: usize,
    /// Its position among the entry's commands.
    index: usize,
    is_last: bool,
    order: Order,
}

/// The ids of the rules for one program. Each is filed under one flag or path component that a
/// matching call must have.
#[derive(Debug, Default)]
struct ProgramRules {
    by_key: FxHashMap<String, Vec<usize>>,
    unkeyed: Vec<usize>,
}

impl ProgramRules {
    /// Files a rule under whichever of its keys has the fewest rules so far.
    fn add(&mut self, rule: &Rule) {
        let rules_under = |key: &&str| self.by_key.get(*key).map_or(0, Vec::len);
        match rule.pattern.keys().min_by_key(rules_under) {
            Some(key) => self.by_key.entry(key.to_owned()).or_default().push(rule.id),
            None => self.unkeyed.push(rule.id),
        }
    }
}

/// An entry is named by its position in `entries`.
#[derive(Debug, Default)]
pub(super) struct Blacklist {
    entries: Vec<String>,
    rules: Vec<Rule>,
    /// The empty name holds the rules for any program.
    by_program: FxHashMap<String, ProgramRules>,
    /// For each entry that ends in `| sh`, the position of the command whose output must not reach
    /// a shell.
    into_shell: FxHashMap<usize, usize>,
    files: FileIndex,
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
        let mut phrases = Vec::new();
        let mut syntax = Vec::new();
        let mut substrings = Vec::new();
        let mut regexes = Vec::new();
        for (entry, text) in entries.iter().enumerate() {
            for reading in entry::read_each_encoding(text, dialect)? {
                match reading {
                    Reading::Commands(patterns) => list.add(entry, patterns, Order::Follows),
                    Reading::Pipeline(patterns) => list.add(entry, patterns, Order::ReadsFrom),
                    Reading::File(file) => list.files.add(entry, file),
                    Reading::ForkBomb => list.fork_bomb = list.fork_bomb.or(Some(entry)),
                    Reading::Phrase(value) => phrases.push(OfEntry { entry, value }),
                    Reading::Syntax(value) => syntax.push(OfEntry { entry, value }),
                    Reading::Substring(value) => substrings.push(OfEntry { entry, value }),
                    Reading::Regex(value) => regexes.push(OfEntry { entry, value }),
                }
            }
        }
        list.phrases = Phrases::words(&phrases)?;
        list.syntax = Phrases::words(&syntax)?;
        list.substrings = Phrases::literal(&substrings)?;
        list.regexes = Regexes::new(regexes);
        phrases.retain(|phrase| phrase.value.starts_with(['/', '~']));
        list.paths = Phrases::words(&phrases)?;
        Ok(list)
    }

    fn add(&mut self, entry: usize, mut patterns: Vec<Pattern>, order: Order) {
        let count = patterns.len();
        let ends_in_shell = patterns.last().is_some_and(Pattern::is_any_shell);
        if order == Order::ReadsFrom && count > 1 && ends_in_shell {
            patterns.pop();
            self.into_shell.insert(entry, count - 2);
        }
        for (index, pattern) in patterns.into_iter().enumerate() {
            let rule = Rule {
                id: self.rules.len(),
                pattern,
                entry,
                index,
                is_last: index + 1 == count,
                order,
            };
            for name in iter::once(rule.pattern.program.as_str()).chain(rule.pattern.stem()) {
                let program_rules = self.by_program.entry(name.to_owned()).or_default();
                program_rules.add(&rule);
            }
            self.rules.push(rule);
        }
    }
}
