//! How an entry of the allowlist or the whitelist is read: as a program and its leading words.

use super::syntax::{Line, Part, PlainCommand, Word};
use super::{Dialect, EntryError};

/// The words of an entry, with `home` for a leading `~`. A blank entry has none.
pub(super) fn words(entry: &str, dialect: Dialect, home: &str) -> Result<Vec<String>, EntryError> {
    match entry.trim() {
        "" => Ok(Vec::new()),
        // Alone, the reserved word can only mean the program.
        "time" => Ok(vec!["time".to_owned()]),
        _ => command_words(entry, dialect, home).ok_or_else(|| EntryError::NotListable {
            entry: entry.to_owned(),
        }),
    }
}

fn command_words(entry: &str, dialect: Dialect, home: &str) -> Option<Vec<String>> {
    let PlainCommand { words, modifiers } = Line::parse(entry, dialect)?.into_plain_command()?;
    // The entry `time make` does not list a bare `make`.
    let mut listed: Vec<String> = modifiers.words().iter().map(|&word| word.into()).collect();
    for (position, word) in words.iter().enumerate() {
        let text = match dialect {
            Dialect::Bash | Dialect::Sh => shell_word(word, home)?,
            Dialect::Cmd => cmd_word(word, word.span.of(entry))?,
        };
        if position == 0 && text.is_empty() {
            return None;
        }
        listed.push(text);
    }
    Some(listed)
}

fn shell_word(word: &Word<'_>, home: &str) -> Option<String> {
    let is_wildcard = |part: &Part<'_>| matches!(part, Part::Bare(text) if has_wildcard(text));
    if word.parts.iter().any(is_wildcard) {
        return None;
    }
    let text = word.literal()?;
    let is_in_home = match word.parts[..] {
        [Part::Bare("~")] => true,
        [Part::Bare(start), ..] => start.starts_with("~/"),
        _ => false,
    };
    if is_in_home {
        return Some(text.replacen('~', home, 1));
    }
    Some(text)
}

fn cmd_word(word: &Word<'_>, written: &str) -> Option<String> {
    if has_wildcard(&written.replace('(', "")) && !written.contains('"') {
        return None;
    }
    if let Some(text) = word.literal() {
        return Some(text);
    }
    // A lone `%`, as in `--format=%H`, is a variable only inside a `for` loop.
    let signs = written.matches(['%', '!']).count();
    (signs == 1).then(|| written.replace('"', ""))
}

/// Whether unquoted text is meant to stand for other words. `.[dev]`, `@{u}` and a URL's `?a=b`
/// mean themselves.
fn has_wildcard(text: &str) -> bool {
    let has_question_mark = text
        .rsplit_once('?')
        .is_some_and(|(_, after)| !after.contains('='));
    text.contains(['*', '(']) || has_question_mark || has_brace_list(text)
}

fn has_brace_list(text: &str) -> bool {
    let after_braces = text.split('{').skip(1);
    after_braces
        .filter_map(|rest| rest.split_once('}'))
        .any(|(inside, _)| inside.contains(','))
}
