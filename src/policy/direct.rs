//! Recognises lines that need no shell.

use super::Dialect;
use super::programs::is_builtin;
use super::syntax::{Line, Part, Word};

/// The kernel's limit on one argument; a longer line could not be given to the shell either way.
const MAX_LINE_BYTES: usize = 128 * 1024;

/// The program and its arguments, if bash and dash would both do nothing but start it with exactly
/// these.
pub(super) fn argv(text: &str) -> Option<Vec<String>> {
    if text.len() > MAX_LINE_BYTES || text.contains('\0') || text.ends_with('\\') {
        return None;
    }
    let line = Line::parse(text, Dialect::Bash)?;
    if line.has_bashism || line.has_preamble {
        return None;
    }
    let words = line.into_plain_command()?.words;
    if words.iter().any(may_expand) {
        return None;
    }
    let argv: Vec<String> = words.iter().map(Word::literal).collect::<Option<_>>()?;
    let program = argv.first()?;
    // `%1` resumes a job, and a leading sign would be an option of the shell.
    if program.is_empty() || is_builtin(program) || program.starts_with(['%', '-', '+']) {
        return None;
    }
    Some(argv)
}

/// Whether the word's unquoted text could be a glob, braces or a home directory.
fn may_expand(word: &Word<'_>) -> bool {
    if matches!(word.parts[..], [Part::Bare("{}")]) {
        return false;
    }
    word.parts.iter().any(|part| match part {
        Part::Bare(text) => text.contains(['*', '?', '[', '(', '{', '$']) || has_live_tilde(text),
        _ => false,
    })
}

fn has_live_tilde(text: &str) -> bool {
    text.starts_with('~') || text.contains("=~") || text.contains(":~")
}
