//! How a plain string is read as a rule.

use regex::{Regex, RegexBuilder};
use unicode_normalization::UnicodeNormalization;

use super::pattern::{FilePattern, Pattern};
use super::phrases::squeeze;
use crate::policy::Dialect;
use crate::policy::programs::{self, Grammar, lower_case};
use crate::policy::syntax::{Command, Link, List, Parser, Part, Step, Target, Word, parse_cmd};

/// Caps the memory of one compiled regular expression.
const MAX_REGEX_BYTES: usize = 1 << 20;

/// These come along when an entry is pasted or exported, and would keep it from ever matching.
const INVISIBLE: [char; 5] = ['\0', '\u{ad}', '\u{200b}', '\u{2060}', '\u{feff}'];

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
        "commandAllowlist entry '{entry}' is not one plain command. An entry is a program and its leading words, such \
         as 'npm run', and covers any further arguments. It has no wildcards, variables, pipes or redirections; \
         quote such a character to mean it literally"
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
        let all = |patterns: &[Pattern], joiner| {
            patterns
                .iter()
                .map(Pattern::describe)
                .collect::<Vec<_>>()
                .join(joiner)
        };
        match self {
            Self::Commands(patterns) => all(patterns, ", followed by "),
            Self::Pipeline(patterns) => match patterns.split_last() {
                Some((last, earlier)) if last.is_any_shell() => {
                    format!(
                        "output of {} reaching any shell",
                        all(earlier, " reaching ")
                    )
                }
                _ => format!("output of {}", all(patterns, " reaching ")),
            },
            Self::File(file) => file.describe(),
            Self::ForkBomb => "a fork bomb by any name".to_owned(),
            Self::Phrase(words) => format!("the words '{words}' in anything handed to a program"),
            Self::Syntax(words) => format!("the words '{words}' anywhere in the line"),
            Self::Substring(text) => format!("the text '{text}' anywhere"),
            Self::Regex(regex) => format!("anything that matches the regular expression '{regex}'"),
        }
    }
}

/// Says in one sentence how an entry is read.
pub(in crate::policy) fn describe(entry: &str, dialect: Dialect) -> Result<String, EntryError> {
    let readings: Vec<String> = read(entry, dialect)?
        .iter()
        .map(Reading::describe)
        .collect();
    Ok(if readings.is_empty() {
        "Blank, so it matches nothing.".to_owned()
    } else {
        format!("Refuses {}.", readings.join(", and "))
    })
}

/// An accented letter can be one character or two, and the entry's author cannot see which.
pub(super) fn read_each_encoding(
    entry: &str,
    dialect: Dialect,
) -> Result<Vec<Reading>, EntryError> {
    let mut readings = read(entry, dialect)?;
    // In a regular expression, taking a letter apart would change what `[é]` means.
    if !entry.is_ascii() && !matches!(readings[..], [Reading::Regex(_)]) {
        let others: [String; 2] = [entry.nfc().collect(), entry.nfd().collect()];
        readings.extend(
            others
                .iter()
                .filter(|it| *it != entry)
                .flat_map(|it| read(it, dialect))
                .flatten(),
        );
    }
    Ok(readings)
}

/// Every reading of an entry. Only a blank one has none.
fn read(entry: &str, dialect: Dialect) -> Result<Vec<Reading>, EntryError> {
    let owned = || entry.to_owned();
    let (prefix, rest) = entry
        .trim_start()
        .split_once(':')
        .map_or((String::new(), ""), |(it, rest)| {
            (it.to_ascii_lowercase(), rest)
        });
    let reading = match prefix.as_str() {
        "cmd" | "text" | "re" if rest.trim().is_empty() => {
            return Err(EntryError::Empty { entry: owned() });
        }
        "cmd" => command(rest.trim(), dialect)
            .ok_or_else(|| EntryError::NotACommand { entry: owned() })?,
        "text" => Reading::Substring(lower_case(rest).into_owned()),
        "re" => {
            let regex = RegexBuilder::new(rest)
                .case_insensitive(true)
                .size_limit(MAX_REGEX_BYTES)
                .build();
            Reading::Regex(regex.map_err(|source| EntryError::Regex {
                entry: owned(),
                source,
            })?)
        }
        _ => return Ok(plain(entry.replace(INVISIBLE, "").trim(), dialect)),
    };
    Ok(vec![reading])
}

fn plain(entry: &str, dialect: Dialect) -> Vec<Reading> {
    if entry.is_empty() {
        return Vec::new();
    }
    let words = squeeze(&entry.replace("${HOME}", "~").replace("$HOME", "~"));
    match command(entry, dialect) {
        Some(reading) => match &reading {
            Reading::Commands(patterns) | Reading::Pipeline(patterns)
                if patterns.first().is_some_and(|it| {
                    !it.program.is_empty()
                        && !programs::is_well_known(it.stem().unwrap_or(&it.program))
                }) =>
            {
                // A quoted entry is handed to a program without its quotes.
                let unquoted = ['"', '\'']
                    .into_iter()
                    .find_map(|quote| words.strip_prefix(quote)?.strip_suffix(quote));
                let phrase = unquoted
                    .filter(|inner| !inner.trim().is_empty())
                    .unwrap_or(&words)
                    .to_owned();
                vec![reading, Reading::Phrase(phrase)]
            }
            _ => vec![reading],
        },
        None if is_shell_syntax(entry) => vec![Reading::Syntax(squeeze(entry))],
        None => vec![Reading::Phrase(words)],
    }
}

/// Whether an entry that is no plain command is made of things that the shell consumes before any program sees them.
fn is_shell_syntax(entry: &str) -> bool {
    let first = lower_case(entry.split_whitespace().next().unwrap_or(entry));
    let has_expansion = entry
        .replace("${HOME}", "")
        .replace("$HOME", "")
        .contains(['$', '`']);
    has_expansion
        || entry.starts_with([
            '&', '|', ';', '<', '>', '(', ')', '{', '}', '#', '!', '\\', '\'', '"',
        ])
        || entry.starts_with(|first: char| first.is_ascii_digit()) && entry.contains(['<', '>'])
        || programs::is_well_known(&first)
        || programs::lists(
            "while until for if case function time coproc do then [[",
            &first,
        )
}

fn is_fork_bomb(entry: &str) -> bool {
    let compact: String = entry.split_whitespace().collect();
    compact.split_once("(){").is_some_and(|(name, body)| {
        !name.is_empty()
            && ((name == ":" && body.is_empty()) || body.starts_with(&format!("{name}|{name}")))
    }) || compact == ":()"
}

fn command(entry: &str, dialect: Dialect) -> Option<Reading> {
    if is_fork_bomb(entry) {
        return Some(Reading::ForkBomb);
    }
    // `| sh` is anything reaching a shell.
    let (from_anything, text) = entry
        .strip_prefix('|')
        .map_or((false, entry), |rest| (true, rest));
    let first = programs::name_of(text.split_whitespace().next()?, Grammar::Cmd);
    let is_cmd = dialect == Dialect::Cmd || programs::is_windows_style(programs::family_of(&first));
    let steps = if is_cmd {
        parse_cmd(text, 0).ok()?
    } else {
        only_line(text)?
    };
    let grammar = if is_cmd { Grammar::Cmd } else { Grammar::Bash };
    let mut patterns: Vec<Pattern> = steps
        .iter()
        .map(|step| pattern(step, grammar))
        .collect::<Option<_>>()?;
    let pipes = steps.iter().filter(|step| step.link == Link::Pipe).count();
    if from_anything {
        patterns.insert(0, Pattern::default());
    }
    match &mut patterns[..] {
        [] => None,
        [only] if only.program.is_empty() && only.files.len() == 1 => {
            only.files.pop().map(Reading::File)
        }
        [_] if !from_anything => Some(Reading::Commands(patterns)),
        _ if pipes + 1 == steps.len() => Some(Reading::Pipeline(patterns)),
        _ if from_anything => None,
        _ => Some(Reading::Commands(patterns)),
    }
}

fn only_line(text: &str) -> Option<List<'_>> {
    let mut parser = Parser::new(text, 0);
    let line = parser.next_line().ok()??;
    // The parser skips a leading `time` or `!`, which here is the very thing that the entry names.
    let starts_at_once = line.first()?.span.start == text.len() - text.trim_start().len();
    (starts_at_once && parser.next_line().ok()?.is_none()).then_some(line)
}

fn pattern(step: &Step<'_>, grammar: Grammar) -> Option<Pattern> {
    let Command::Simple { assignments, words } = &step.command else {
        return None;
    };
    let words: Vec<String> = words.iter().map(written).collect::<Option<_>>()?;
    let files = step
        .redirects
        .iter()
        .map(|redirect| match &redirect.target {
            Target::Write(word) => Some(FilePattern::new(&written(word)?, true)),
            Target::Read(word) => Some(FilePattern::new(&written(word)?, false)),
            _ => None,
        });
    let files = files
        .collect::<Option<Vec<_>>>()
        .filter(|_| assignments.is_empty())?;
    let Some((name, args)) = words.split_first() else {
        return Some(Pattern::new("", &[], files));
    };
    let program = programs::name_of(name, grammar);
    // A path such as `/etc/passwd` or `secrets/` is a file to keep away from, not the program `passwd`.
    let is_program_path = name
        .rsplit_once('/')
        .is_none_or(|(directory, _)| directory.ends_with("bin") || directory == ".");
    (!program.is_empty() && (is_program_path || !args.is_empty()))
        .then(|| Pattern::new(&program, args, files))
}

/// A word of an entry without its quotes. The home directory is `~`; any other expansion cannot be compared.
fn written(word: &Word<'_>) -> Option<String> {
    let text = |part| match part {
        &Part::Bare(text) => Some(text),
        Part::Quoted(text) => Some(text.as_ref()),
        Part::Parameter(parameter) if parameter.name.eq_ignore_ascii_case("HOME") => Some("~"),
        _ => None,
    };
    word.parts.iter().map(text).collect()
}
