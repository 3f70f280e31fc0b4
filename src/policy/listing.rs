//! How an entry of the allowlist or the whitelist is read: as a program and its leading words.

use super::syntax::{Command, Link, Parser, Part, Word, parse_cmd};
use super::{Dialect, EntryError};

/// The words of an entry, with `home` for a leading `~`. A blank entry has none.
pub(super) fn words(entry: &str, dialect: Dialect, home: &str) -> Result<Vec<String>, EntryError> {
    match entry.trim() {
        "" => Ok(Vec::new()),
        // Alone, the reserved word can only mean the program.
        "time" => Ok(vec!["time".to_owned()]),
        _ => plain_command(entry, dialect, home).ok_or_else(|| EntryError::NotListable {
            entry: entry.to_owned(),
        }),
    }
}

fn plain_command(entry: &str, dialect: Dialect, home: &str) -> Option<Vec<String>> {
    let steps = match dialect {
        Dialect::Bash | Dialect::Sh => {
            let mut parser = Parser::new(entry, 0);
            let first = parser.next_line().ok()??;
            parser.next_line().ok()?.is_none().then_some(first)?
        }
        Dialect::Cmd => parse_cmd(entry, 0).ok()?,
    };
    let [step] = &steps[..] else { return None };
    let Command::Simple { assignments, words } = &step.command else {
        return None;
    };
    let read = |word: &Word<'_>| match dialect {
        Dialect::Bash | Dialect::Sh => shell_word(word, home),
        Dialect::Cmd => cmd_word(word, entry.get(word.span.start..word.span.end)?),
    };
    let words: Vec<String> = words.iter().map(read).collect::<Option<_>>()?;
    let is_alone =
        assignments.is_empty() && step.redirects.is_empty() && step.link == Link::Sequence;
    (is_alone && !words.first()?.is_empty()).then_some(words)
}

fn shell_word(word: &Word<'_>, home: &str) -> Option<String> {
    if word
        .parts
        .iter()
        .any(|part| matches!(part, Part::Bare(text) if has_wildcard(text)))
    {
        return None;
    }
    let text = word.literal()?;
    let is_in_home = matches!(word.parts[..], [Part::Bare("~")])
        || matches!(word.parts[..], [Part::Bare(start), ..] if start.starts_with("~/"));
    Some(if is_in_home {
        text.replacen('~', home, 1)
    } else {
        text
    })
}

fn cmd_word(word: &Word<'_>, written: &str) -> Option<String> {
    if has_wildcard(&written.replace('(', "")) && !written.contains('"') {
        return None;
    }
    // A lone `%`, as in `--format=%H`, is a variable only inside a `for` loop.
    word.literal()
        .or_else(|| (written.matches(['%', '!']).count() == 1).then(|| written.replace('"', "")))
}

/// Whether unquoted text is meant to stand for other words. `.[dev]`, `@{u}` and a URL's `?a=b` mean themselves.
fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '('])
        || text
            .rsplit_once('?')
            .is_some_and(|(_, after)| !after.contains('='))
        || text.split('{').skip(1).any(|after| {
            after
                .split_once('}')
                .is_some_and(|(list, _)| list.contains(','))
        })
}
