//! Recognises lines that need no shell.

use super::programs::is_builtin;
use super::syntax::{Command, Link, Parser, Part, Word};

/// The kernel's limit on one argument; a longer line could not be given to the shell either way.
const MAX_LINE_BYTES: usize = 128 * 1024;

/// The program and its arguments, if bash and dash would both do nothing but start it with exactly these.
pub(super) fn argv(line: &str) -> Option<Vec<String>> {
    if line.len() > MAX_LINE_BYTES || line.contains('\0') || line.ends_with('\\') {
        return None;
    }
    let mut parser = Parser::new(line, 0);
    let steps = parser.next_line().ok()??;
    let [step] = &steps[..] else { return None };
    let Command::Simple { assignments, words } = &step.command else {
        return None;
    };
    // The parser skips a leading `time` or `!`, and the shell must not.
    let is_alone = line.get(..step.span.start)?.trim_ascii().is_empty()
        && step.link == Link::Sequence
        && parser.next_line().ok()?.is_none();
    if !is_alone
        || !assignments.is_empty()
        || !step.redirects.is_empty()
        || parser.bashism().is_some()
    {
        return None;
    }
    let argv: Vec<String> = words
        .iter()
        .map(|word| word.literal().filter(|_| !expands(word)))
        .collect::<Option<_>>()?;
    let program = argv.first()?;
    // `%1` resumes a job, and a leading sign would be an option of the shell.
    (!program.is_empty() && !is_builtin(program) && !program.starts_with(['%', '-', '+']))
        .then_some(argv)
}

fn expands(word: &Word<'_>) -> bool {
    word.parts.iter().any(|part| match part {
        Part::Bare("{}") if word.parts.len() == 1 => false,
        Part::Bare(text) => {
            text.contains(['*', '?', '[', '(', '{', '$'])
                || text.starts_with('~')
                || text.contains("=~")
                || text.contains(":~")
        }
        _ => false,
    })
}
