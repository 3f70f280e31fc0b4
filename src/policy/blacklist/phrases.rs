//! Searching text for many entries at once.

use std::ops::Range;

use aho_corasick::{AhoCorasick, BuildError};
use regex::{Regex, RegexSet, RegexSetBuilder};

use crate::policy::programs::lower_case;

/// More expressions than this in one set outgrow the cache of its automaton.
const REGEXES_PER_SET: usize = 256;

/// `text` in lower case, with each run of white space as one space.
pub(super) fn squeeze(text: &str) -> String {
    let mut squeezed = String::with_capacity(text.len());
    for word in lower_case(text).split_whitespace() {
        squeezed.extend([if squeezed.is_empty() { "" } else { " " }, word]);
    }
    squeezed
}

/// A set of strings, each belonging to an entry.
#[derive(Debug, Default)]
pub(super) struct Phrases {
    automaton: Option<AhoCorasick>,
    entries: Vec<usize>,
    /// For each phrase, whether a `*` at its start and at its end lifted the word boundary there.
    open_ends: Vec<(bool, bool)>,
}

impl Phrases {
    /// Takes the strings as they are, for [`Self::find`].
    pub fn literal(strings: &[(usize, String)]) -> Result<Self, BuildError> {
        Self::build(strings, |text| text)
    }

    /// Takes a `*` at either end of a phrase, as in `*.pem`, as a wildcard. For [`Self::find_words`].
    pub fn words(phrases: &[(usize, String)]) -> Result<Self, BuildError> {
        Self::build(phrases, |text| {
            Some(text.trim_matches('*').trim())
                .filter(|it| it.contains(char::is_alphanumeric))
                .unwrap_or(text)
        })
    }

    fn build(phrases: &[(usize, String)], core: fn(&str) -> &str) -> Result<Self, BuildError> {
        let cores = phrases.iter().map(|(_, text)| core(text));
        Ok(Self {
            automaton: (!phrases.is_empty())
                .then(|| AhoCorasick::new(cores))
                .transpose()?,
            entries: phrases.iter().map(|&(entry, _)| entry).collect(),
            open_ends: phrases
                .iter()
                .map(|(_, text)| (text.starts_with('*'), text.ends_with('*')))
                .collect(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entry of a string that occurs in `text`, and where in the lower-case text.
    pub fn find(&self, text: &str) -> Option<(usize, Range<usize>)> {
        if self.is_empty() {
            return None;
        }
        self.find_in_lower_case(&lower_case(text))
    }

    /// [`Self::find`], for text that is in lower case already.
    pub fn find_in_lower_case(&self, text: &str) -> Option<(usize, Range<usize>)> {
        let found = self.automaton.as_ref()?.find(text)?;
        Some((self.entries[found.pattern()], found.range()))
    }

    /// The entry of a phrase that occurs in `text` at word boundaries, and the phrase.
    pub fn find_words(&self, text: &str) -> Option<(usize, String)> {
        if self.is_empty() {
            return None;
        }
        self.find_in_squeezed(&squeeze(text))
    }

    /// [`Self::find_words`], for text that has been through [`squeeze`] already.
    pub fn find_in_squeezed(&self, text: &str) -> Option<(usize, String)> {
        let automaton = self.automaton.as_ref()?;
        let found = automaton
            .find_overlapping_iter(text)
            .find(|found| stands_alone(text, found.range(), self.open_ends[found.pattern()]))?;
        Some((
            self.entries[found.pattern()],
            text[found.range()].to_owned(),
        ))
    }
}

fn stands_alone(text: &str, range: Range<usize>, (open_start, open_end): (bool, bool)) -> bool {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let (before, phrase, after) = (
        &text[..range.start],
        &text[range.clone()],
        &text[range.end..],
    );
    // A leading dot or dash is part of the word: `.env` is not in `process.env`.
    let joins_before = phrase.starts_with(|first| is_word(first) || matches!(first, '.' | '-'))
        && before.ends_with(is_word);
    let joins_after = phrase.ends_with(is_word) && after.starts_with(is_word);
    // The letter of an escape (`\nDROP`) or of an option (`-cDROP`) is no part of the word after it.
    let follows_letter = matches!(
        before.as_bytes(),
        [.., b'\\', b'n' | b'r' | b't'] | [.., b' ', b'-', b'c' | b'e']
    );
    (!joins_before || open_start || follows_letter) && (!joins_after || open_end)
}

/// Regular expressions, each belonging to an entry. One pass over the text rules out a whole set of them.
#[derive(Debug, Default)]
pub(super) struct Regexes {
    regexes: Vec<(usize, Regex)>,
    /// `None` where the expressions are too large to combine, and are tried one by one.
    sets: Vec<Option<RegexSet>>,
}

impl Regexes {
    pub fn new(regexes: Vec<(usize, Regex)>) -> Self {
        let combine = |chunk: &[(usize, Regex)]| {
            RegexSetBuilder::new(chunk.iter().map(|(_, regex)| regex.as_str()))
                .case_insensitive(true)
                .build()
                .ok()
        };
        Self {
            sets: regexes.chunks(REGEXES_PER_SET).map(combine).collect(),
            regexes,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.regexes.is_empty()
    }

    /// The entry of an expression that matches in `text`, and where.
    pub fn find(&self, text: &str) -> Option<(usize, Range<usize>)> {
        let chunks = self.regexes.chunks(REGEXES_PER_SET).zip(&self.sets);
        let hopeful = chunks.filter(|(_, set)| set.as_ref().is_none_or(|set| set.is_match(text)));
        hopeful
            .flat_map(|(chunk, _)| chunk)
            .find_map(|(entry, regex)| Some((*entry, regex.find(text)?.range())))
    }
}
