//! Searching text for many entries at once.

use std::ops::Range;

use aho_corasick::{AhoCorasick, BuildError};
use regex::{Regex, RegexSet, RegexSetBuilder};

use crate::policy::programs::lower_case;

/// More expressions than this in one set outgrow the cache of its automaton.
const REGEXES_PER_SET: usize = 256;

/// Something that belongs to an entry: what it searches for, or what it found.
#[derive(Debug)]
pub(super) struct OfEntry<T> {
    pub entry: usize,
    pub value: T,
}

/// `text` in lower case, with each run of white space as one space.
pub(super) fn squeeze(text: &str) -> String {
    let mut squeezed = String::with_capacity(text.len());
    for word in lower_case(text).split_whitespace() {
        if !squeezed.is_empty() {
            squeezed.push(' ');
        }
        squeezed.push_str(word);
    }
    squeezed
}

/// Whether a `*` at either end of a phrase lifts the word boundary there.
#[derive(Clone, Copy, Debug)]
struct OpenEnds {
    start: bool,
    end: bool,
}

/// A set of strings, each belonging to an entry.
#[derive(Debug, Default)]
pub(super) struct Phrases {
    /// `None` if there are no strings.
    automaton: Option<AhoCorasick>,
    /// In the order of the automaton's patterns.
    phrases: Vec<OfEntry<OpenEnds>>,
}

impl Phrases {
    /// Takes the strings as they are, for [`Self::find`].
    pub fn literal(strings: &[OfEntry<String>]) -> Result<Self, BuildError> {
        Self::build(strings, |text| text)
    }

    /// Takes a `*` at either end of a phrase, as in `*.pem`, as a wildcard. For
    /// [`Self::find_words`].
    pub fn words(phrases: &[OfEntry<String>]) -> Result<Self, BuildError> {
        Self::build(phrases, without_wildcards)
    }

    fn build(texts: &[OfEntry<String>], sought: fn(&str) -> &str) -> Result<Self, BuildError> {
        if texts.is_empty() {
            return Ok(Self::default());
        }
        let automaton = AhoCorasick::new(texts.iter().map(|text| sought(&text.value)))?;
        let phrases = texts.iter().map(|text| OfEntry {
            entry: text.entry,
            value: OpenEnds {
                start: text.value.starts_with('*'),
                end: text.value.ends_with('*'),
            },
        });
        Ok(Self {
            automaton: Some(automaton),
            phrases: phrases.collect(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.phrases.is_empty()
    }

    /// Where one of the strings occurs in the lower-case form of `text`.
    pub fn find(&self, text: &str) -> Option<OfEntry<Range<usize>>> {
        if self.is_empty() {
            return None;
        }
        self.find_in_lower_case(&lower_case(text))
    }

    /// [`Self::find`], for text that is in lower case already.
    pub fn find_in_lower_case(&self, text: &str) -> Option<OfEntry<Range<usize>>> {
        let found = self.automaton.as_ref()?.find(text)?;
        Some(OfEntry {
            entry: self.phrases[found.pattern().as_usize()].entry,
            value: found.range(),
        })
    }

    /// A phrase that occurs in `text` at word boundaries.
    pub fn find_words(&self, text: &str) -> Option<OfEntry<String>> {
        if self.is_empty() {
            return None;
        }
        self.find_in_squeezed(&squeeze(text))
    }

    /// [`Self::find_words`], for text that has been through [`squeeze`] already.
    pub fn find_in_squeezed(&self, text: &str) -> Option<OfEntry<String>> {
        for found in self.automaton.as_ref()?.find_overlapping_iter(text) {
            let phrase = &self.phrases[found.pattern().as_usize()];
            if stands_alone(text, found.range(), phrase.value) {
                return Some(OfEntry {
                    entry: phrase.entry,
                    value: text[found.range()].to_owned(),
                });
            }
        }
        None
    }
}

/// In a phrase with no letter or digit, a `*` means itself.
fn without_wildcards(phrase: &str) -> &str {
    let inner = phrase.trim_matches('*').trim();
    if inner.contains(char::is_alphanumeric) {
        inner
    } else {
        phrase
    }
}

/// Whether the phrase at `range` is not part of a longer word.
fn stands_alone(text: &str, range: Range<usize>, open: OpenEnds) -> bool {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let before = &text[..range.start];
    let after = &text[range.end..];
    let phrase = &text[range];
    // A leading dot or dash is part of the word: `.env` is not in `process.env`.
    let starts_with_word = phrase.starts_with(is_word) || phrase.starts_with(['.', '-']);
    let joins_before = starts_with_word && before.ends_with(is_word);
    let joins_after = phrase.ends_with(is_word) && after.starts_with(is_word);
    // The letter of an escape (`\nDROP`) or of an option (`-cDROP`) is no part of the word after
    // it.
    let follows_letter = matches!(
        before.as_bytes(),
        [.., b'\\', b'n' | b'r' | b't'] | [.., b' ', b'-', b'c' | b'e']
    );
    (!joins_before || open.start || follows_letter) && (!joins_after || open.end)
}

/// Regular expressions, each belonging to an entry. One pass over the text rules out a whole set of
/// them.
#[derive(Debug, Default)]
pub(super) struct Regexes {
    regexes: Vec<OfEntry<Regex>>,
    /// `None` where the expressions are too large to combine, and are tried one by one.
    sets: Vec<Option<RegexSet>>,
}

impl Regexes {
    pub fn new(regexes: Vec<OfEntry<Regex>>) -> Self {
        let sets = regexes.chunks(REGEXES_PER_SET).map(combine).collect();
        Self { regexes, sets }
    }

    pub fn is_empty(&self) -> bool {
        self.regexes.is_empty()
    }

    /// Where the first expression that matches in `text` does so.
    pub fn find(&self, text: &str) -> Option<OfEntry<Range<usize>>> {
        for (regexes, set) in self.regexes.chunks(REGEXES_PER_SET).zip(&self.sets) {
            if set.as_ref().is_some_and(|set| !set.is_match(text)) {
                continue;
            }
            for regex in regexes {
                if let Some(found) = regex.value.find(text) {
                    return Some(OfEntry {
                        entry: regex.entry,
                        value: found.range(),
                    });
                }
            }
        }
        None
    }
}

fn combine(regexes: &[OfEntry<Regex>]) -> Option<RegexSet> {
    let mut builder = RegexSetBuilder::new(regexes.iter().map(|regex| regex.value.as_str()));
    builder.case_insensitive(true).build().ok()
}
