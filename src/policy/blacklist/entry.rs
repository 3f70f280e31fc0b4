//! How a plain string is read as a rule.

use regex::{Regex, RegexBuilder};
use unicode_normalization::UnicodeNormalization;

use super::file::{Access, FilePattern};
use super::pattern::Pattern;
use super::phrases::squeeze;
use crate::policy::Dialect;
use crate::policy::programs::{self, Grammar, lower_case};
use crate::policy::syntax::{Command, Line, Link, Part, Redirect, Step, Target, Word};

/// Caps the memory of one compiled regular expression.
const MAX_REGEX_BYTES: usize = 1 << 20;

/// These come along when an entry is pasted or exported, and would keep it from ever matching.
const INVISIBLE: [char; 5] = ['\0', '\u{ad}', '\u{200b}', '\u{2060}', '\u{feff}'];

/// An entry that begins with one of these, and is no plain command, is a piece of shell syntax.
const SYNTAX_CHARACTERS: &str = "&|;<>(){}#!\\'\"";
const SYNTAX_WORDS: &str = "while until for if case function time coproc do then [[";

/// Why an entry of the blacklist or the allowlist cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EntryError {
    /// Nothing follows `cmd:`, `text:` or `re:`.
    #[error("blacklist entry '{entry}' has nothing after its prefix")]
    Empty {
        /// The entry as written.
        entry: String,
    },
    /// What follows `cmd:` is not a plain command, pipeline or redirection.
    #[error("blacklist entry '{entry}' is not a plain command; use text: to match it as text")]
    NotACommand {
        /// The entry as written.
        entry: String,
    },
    /// What follows `re:` does not compile.
    #[error("blacklist entry '{entry}' is not a valid regular expression: {source}")]
    Regex {
        /// The entry as written.
        entry: String,
        /// What is wrong with it.
        source: regex::Error,
    },
    /// An allowlist entry is not one plain command.
    #[error(
        "commandAllowlist entry '{entry}' is not one plain command. An entry is a program and its \
         leading words, such as 'npm run', and covers any further arguments. It has no wildcards, \
         variables, pipes or redirections; quote such a character to mean it literally"
    )]
    NotListable {
        /// The entry as written.
        entry: String,
    },
    /// The entries that are searched as text are too many to search together.
    #[error("the blacklist's text entries are too large: {source}")]
    TooLarge {
        /// Which limit they passed.
        #[from]
        source: aho_corasick::BuildError,
    },
}

/// One way in which an entry can match.
pub(super) enum Reading {
    /// One command, or several in the order given.
    Commands(Vec<Pattern>),
    /// The output of each command reaching the next.
    Pipeline(Vec<Pattern>),
    File(FilePattern),
    ForkBomb,
    /// Words in what is handed to a program.
    Phrase(String),
    /// Shell syntax, which no program is handed, so that the line itself is searched.
    Syntax(String),
    Substring(String),
    Regex(Regex),
}

impl Reading {
    fn describe(&self) -> String {
        match self {
            Self::Commands(patterns) => describe_all(patterns, ", followed by "),
            Self::Pipeline(patterns) => match patterns.split_last() {
                Some((last, earlier)) if last.is_any_shell() => {
                    let source = describe_all(earlier, " reaching ");
                    format!("output of {source} reaching any shell")
                }
                _ => format!("output of {}", describe_all(patterns, " reaching ")),
            },
            Self::File(file) => file.describe(),
            Self::ForkBomb => "a fork bomb by any name".to_owned(),
            Self::Phrase(words) => format!("the words '{words}' in anything handed to a program"),
            Self::Syntax(words) => format!("the words '{words}' anywhere in the line"),
            Self::Substring(text) => format!("the text '{text}' anywhere"),
            Self::Regex(regex) => format!("anything that matches the regular expression '{regex}'"),
        }
    }

    /// Whether it begins with a word that may as well be text as the name of a program.
    fn has_unknown_program(&self) -> bool {
        let (Self::Commands(patterns) | Self::Pipeline(patterns)) = self else {
            return false;
        };
        patterns.first().is_some_and(|first| {
            let name = first.stem().unwrap_or(&first.program);
            !name.is_empty() && !programs::is_well_known(name)
        })
    }
}

fn describe_all(patterns: &[Pattern], separator: &str) -> String {
    let descriptions: Vec<String> = patterns.iter().map(Pattern::describe).collect();
    descriptions.join(separator)
}

/// Says in one sentence how an entry is read.
pub(in crate::policy) fn describe(entry: &str, dialect: Dialect) -> Result<String, EntryError> {
    let readings = read(entry, dialect)?;
    if readings.is_empty() {
        return Ok("Blank, so it matches nothing.".to_owned());
    }
    let descriptions: Vec<String> = readings.iter().map(Reading::describe).collect();
    Ok(format!("Refuses {}.", descriptions.join(", and ")))
}

/// An accented letter can be one character or two, and the entry's author cannot see which.
pub(super) fn read_each_encoding(
    entry: &str,
    dialect: Dialect,
) -> Result<Vec<Reading>, EntryError> {
    let mut readings = read(entry, dialect)?;
    // In a regular expression, taking a letter apart would change what `[é]` means.
    if entry.is_ascii() || matches!(readings[..], [Reading::Regex(_)]) {
        return Ok(readings);
    }
    let encodings: [String; 2] = [entry.nfc().collect(), entry.nfd().collect()];
    for encoding in encodings {
        // The entry as written can be used, so a fault in another encoding is not the author's.
        if encoding != entry
            && let Ok(more) = read(&encoding, dialect)
        {
            readings.extend(more);
        }
    }
    Ok(readings)
}

/// Every reading of an entry. Only a blank one has none.
fn read(entry: &str, dialect: Dialect) -> Result<Vec<Reading>, EntryError> {
    let (prefix, rest) = entry.trim_start().split_once(':').unwrap_or_default();
    let reading = match prefix.to_ascii_lowercase().as_str() {
        "cmd" | "text" | "re" if rest.trim().is_empty() => Err(EntryError::Empty {
            entry: entry.to_owned(),
        }),
        "cmd" => read_command(rest.trim(), dialect).ok_or_else(|| EntryError::NotACommand {
            entry: entry.to_owned(),
        }),
        "text" => Ok(Reading::Substring(lower_case(rest).into_owned())),
        "re" => read_regex(rest).map_err(|source| EntryError::Regex {
            entry: entry.to_owned(),
            source,
        }),
        _ => return Ok(read_unprefixed(entry, dialect)),
    };
    Ok(vec![reading?])
}

fn read_regex(expression: &str) -> Result<Reading, regex::Error> {
    let mut builder = RegexBuilder::new(expression);
    builder.case_insensitive(true).size_limit(MAX_REGEX_BYTES);
    Ok(Reading::Regex(builder.build()?))
}

fn read_unprefixed(entry: &str, dialect: Dialect) -> Vec<Reading> {
    let visible = entry.replace(INVISIBLE, "");
    let entry = visible.trim();
    if entry.is_empty() {
        return Vec::new();
    }
    let words = squeeze(&replace_home(entry, "~"));
    match read_command(entry, dialect) {
        Some(reading) if reading.has_unknown_program() => {
            // A quoted entry is handed to a program without its quotes.
            vec![reading, Reading::Phrase(unquoted(&words).to_owned())]
        }
        Some(reading) => vec![reading],
        None if is_shell_syntax(entry) => vec![Reading::Syntax(squeeze(entry))],
        None => vec![Reading::Phrase(words)],
    }
}

fn replace_home(entry: &str, replacement: &str) -> String {
    entry
        .replace("${HOME}", replacement)
        .replace("$HOME", replacement)
}

/// What is inside the quotes around `text`, if it has any and that is not blank.
fn unquoted(text: &str) -> &str {
    let inside = ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    match inside {
        Some(inside) if !inside.trim().is_empty() => inside,
        _ => text,
    }
}

/// Whether an entry that is no plain command is made of things that the shell consumes before any
/// program sees them.
fn is_shell_syntax(entry: &str) -> bool {
    let first_word = lower_case(entry.split_whitespace().next().unwrap_or(entry));
    let has_expansion = replace_home(entry, "").contains(['$', '`']);
    let redirects_descriptor =
        entry.starts_with(|first: char| first.is_ascii_digit()) && entry.contains(['<', '>']);
    has_expansion
        || redirects_descriptor
        || entry.starts_with(|first| SYNTAX_CHARACTERS.contains(first))
        || programs::is_well_known(&first_word)
        || programs::list_has(SYNTAX_WORDS, &first_word)
}

fn is_fork_bomb(entry: &str) -> bool {
    let compact: String = entry.split_whitespace().collect();
    if matches!(compact.as_str(), ":()" | ":(){") {
        return true;
    }
    let Some((name, body)) = compact.split_once("(){") else {
        return false;
    };
    !name.is_empty() && body.starts_with(&format!("{name}|{name}"))
}

/// The entry as commands, a pipeline or a redirection, if it is one.
fn read_command(entry: &str, dialect: Dialect) -> Option<Reading> {
    if is_fork_bomb(entry) {
        return Some(Reading::ForkBomb);
    }
    // `| sh` is anything reaching a shell.
    let after_pipe = entry.strip_prefix('|');
    let text = after_pipe.unwrap_or(entry);
    let dialect = dialect_of(text, dialect)?;
    let line = Line::parse(text, dialect)?;
    // A leading `time` or `!` is the very thing that the entry names, and no pattern could hold it.
    if line.has_preamble {
        return None;
    }
    let mut patterns = Vec::new();
    for step in &line.steps {
        patterns.push(pattern(step, dialect.into())?);
    }
    let pipes = line.steps.iter().filter(|step| step.link == Link::Pipe);
    let is_one_pipeline = pipes.count() + 1 == line.steps.len();
    if after_pipe.is_some() {
        patterns.insert(0, Pattern::default());
        return is_one_pipeline.then_some(Reading::Pipeline(patterns));
    }
    match &mut patterns[..] {
        [only] if only.program.is_empty() && only.files.len() == 1 => {
            Some(Reading::File(only.files.remove(0)))
        }
        [_, _, ..] if is_one_pipeline => Some(Reading::Pipeline(patterns)),
        _ => Some(Reading::Commands(patterns)),
    }
}

/// The syntax to read an entry in. One for a Windows program is in cmd's, whatever the shell is.
fn dialect_of(entry: &str, shell: Dialect) -> Option<Dialect> {
    let program = programs::name_of(entry.split_whitespace().next()?, Grammar::Cmd);
    if shell == Dialect::Cmd || programs::is_windows_style(programs::family_of(&program)) {
        Some(Dialect::Cmd)
    } else {
        Some(Dialect::Bash)
    }
}

fn pattern(step: &Step<'_>, grammar: Grammar) -> Option<Pattern> {
    let Command::Simple { assignments, words } = &step.command else {
        return None;
    };
    if !assignments.is_empty() {
        return None;
    }
    let words: Vec<String> = words.iter().map(text_of).collect::<Option<_>>()?;
    let files = step.redirects.iter().map(file_pattern);
    let files: Vec<FilePattern> = files.collect::<Option<_>>()?;
    let Some((name, args)) = words.split_first() else {
        return Some(Pattern::new("", &[], files));
    };
    let program = programs::name_of(name, grammar);
    // A path such as `/etc/passwd` or `secrets/` is a file to keep away from, not the program
    // `passwd`.
    let may_be_program = match name.rsplit_once('/') {
        Some((directory, _)) => directory.ends_with("bin") || directory == "." || !args.is_empty(),
        None => true,
    };
    if program.is_empty() || !may_be_program {
        return None;
    }
    Some(Pattern::new(&program, args, files))
}

fn file_pattern(redirect: &Redirect<'_>) -> Option<FilePattern> {
    match &redirect.target {
        Target::Write(word) => Some(FilePattern::new(&text_of(word)?, Access::Write)),
        Target::Read(word) => Some(FilePattern::new(&text_of(word)?, Access::Read)),
        _ => None,
    }
}

/// A word of an entry without its quotes. The home directory is `~`; any other expansion cannot be
/// compared.
fn text_of(word: &Word<'_>) -> Option<String> {
    let mut text = String::new();
    for part in &word.parts {
        text.push_str(match part {
            Part::Bare(text) => text,
            Part::Quoted(text) => text,
            Part::Parameter(parameter) if parameter.name.eq_ignore_ascii_case("HOME") => "~",
            _ => return None,
        });
    }
    Some(text)
}
