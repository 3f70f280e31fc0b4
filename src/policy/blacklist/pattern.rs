//! One command of an entry, and whether a call is that command.

use std::cell::OnceCell;

use crate::policy::path;
use crate::policy::programs::{self, Argument, Arguments, lower_case};
use crate::policy::trace::{OpenFile, Place};

/// Names for standard output, which a flag such as `wget -O` takes as `-`.
const STANDARD_OUTPUT: [&str; 3] = ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"];

/// For these, a lone `*` in an entry is the glob. For others, as in `curl * | sh`, it means "anything".
const TAKE_STAR: &str = "chgrp chmod chown cp del git mv rd rm rmdir shred";

/// An operand or a flag's value, in lower case.
#[derive(Debug)]
pub(super) enum Operand {
    /// This word or path, or everything in this directory.
    Exact(String),
    /// This directory or anything below it, written without its last slash.
    Under(String),
    Prefix(String),
    /// The pieces between wildcards.
    Glob(Vec<String>),
}

impl Operand {
    fn new(written: &str, is_windows_style: bool) -> Self {
        let text = comparable(written, is_windows_style);
        let (key, value) = split_key(&text);
        let path = [key, &path::normalise(value)].concat();
        if text.ends_with(['=', ':'])
            || (value.starts_with("/dev/") && !value.contains('*') && !value.ends_with('/'))
        {
            Self::Prefix(text)
        } else if value.ends_with('/')
            && (path::is_absolute(value) || value.starts_with('~'))
            && !path.ends_with(['/', '~'])
        {
            Self::Under(path)
        } else if path
            .split('/')
            .any(|component| component.contains('*') && component != "*")
        {
            Self::Glob(path.split('*').map(str::to_owned).collect())
        } else {
            Self::Exact(path)
        }
    }

    fn matches(&self, word: &Forms) -> bool {
        word.0.iter().any(|form| match self {
            Self::Exact(path) => {
                form == path
                    || matches!(form.strip_prefix(path.trim_end_matches('/')), Some("/*"))
                    || (path == "." && form == "*")
            }
            Self::Under(directory) => form
                .strip_prefix(directory)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/')),
            Self::Prefix(prefix) => form.starts_with(prefix),
            Self::Glob(pieces) => path::matches_glob(pieces, form),
        })
    }

    /// Path components that every matching word has.
    fn keys(&self) -> impl Iterator<Item = &str> {
        let path = match self {
            Self::Exact(path) | Self::Under(path) => path.as_str(),
            Self::Prefix(prefix) => prefix
                .rsplit_once(['/', '='])
                .map_or("", |(whole, _)| whole),
            Self::Glob(_) => "",
        };
        components(path)
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Exact(text) => format!("'{text}'"),
            Self::Under(directory) => format!("a path under '{directory}'"),
            Self::Prefix(prefix) => format!("an argument that begins with '{prefix}'"),
            Self::Glob(pieces) => format!("an argument like '{}'", pieces.join("*")),
        }
    }
}

fn components(path: &str) -> impl Iterator<Item = &str> {
    // These can stand in a normalised path without standing in the argument.
    path.split(['/', '\\', '='])
        .filter(|component| !matches!(*component, "" | "." | ".." | "*" | "~" | "-"))
}

/// `text` in lower case, with forward slashes.
fn comparable(text: &str, is_windows_style: bool) -> String {
    if is_windows_style {
        lower_case(text).replace('\\', "/")
    } else {
        lower_case(text).into_owned()
    }
}

/// Splits `of=/dev/sda` after its `=`, so that the rest can be read as a path.
fn split_key(text: &str) -> (&str, &str) {
    text.split_at(
        text.find('=')
            .filter(|&at| !text[..at].contains('/'))
            .map_or(0, |at| at + 1),
    )
}

/// An argument in each form that an entry may have: as given, normalised, absolute, relative, and from `~`.
struct Forms(Vec<String>);

impl Forms {
    fn new(written: &str, place: Place<'_>, is_windows_style: bool) -> Self {
        let text = comparable(written, is_windows_style);
        let (key, value) = split_key(&text);
        let absolute = comparable(&path::resolve(place.directory, value), is_windows_style);
        let from_home = path::abbreviate(&absolute, place.home);
        let directory = place.directory.map(lower_case);
        let from_here =
            directory.and_then(
                |directory| match absolute.strip_prefix(directory.as_ref())? {
                    "" => Some(".".to_owned()),
                    rest => rest.strip_prefix('/').map(str::to_owned),
                },
            );
        let standard_output = STANDARD_OUTPUT
            .contains(&absolute.as_str())
            .then(|| "-".to_owned());
        let paths = [
            Some(path::normalise(value)),
            Some(absolute),
            from_home,
            from_here,
            standard_output,
        ]
        .into_iter()
        .flatten();
        let mut forms: Vec<String> = paths
            .map(|path| {
                if key.is_empty() {
                    path
                } else {
                    [key, &path].concat()
                }
            })
            .collect();
        // A path that climbs, such as `/etc/../tmp`, is not under what it begins with.
        if !text.contains("..") {
            forms.push(text);
        }
        forms.dedup();
        Self(forms)
    }
}

/// A call's arguments, prepared once for all the patterns that may match it.
pub(super) struct Candidate<'a> {
    arguments: Arguments<'a>,
    place: Place<'a>,
    /// For each item, its text as an operand or its value as a flag. Most calls match no key and never need these.
    words: OnceCell<Vec<Option<Forms>>>,
}

impl<'a> Candidate<'a> {
    pub fn new(arguments: Arguments<'a>, place: Place<'a>) -> Self {
        Self {
            arguments,
            place,
            words: OnceCell::new(),
        }
    }

    /// Offers every key under which a matching pattern may be filed.
    pub fn for_each_key(&self, mut offer: impl FnMut(&str)) {
        for item in &self.arguments.items {
            if let Argument::Flag { name, .. } = item {
                offer(name);
            }
        }
        for text in self
            .arguments
            .items
            .iter()
            .filter_map(Argument::text)
            .chain(self.place.directory)
        {
            components(&lower_case(text)).for_each(&mut offer);
        }
    }

    fn words(&self) -> &[Option<Forms>] {
        let word = |item: &Argument<'_>| {
            Some(Forms::new(
                item.text()?,
                self.place,
                self.arguments.is_windows_style,
            ))
        };
        self.words
            .get_or_init(|| self.arguments.items.iter().map(word).collect())
    }

    fn items(&self) -> impl Iterator<Item = (&Argument<'a>, Option<&Forms>)> {
        self.arguments
            .items
            .iter()
            .zip(self.words().iter().map(Option::as_ref))
    }

    fn has_flag(&self, wanted: &str, value: Option<&Operand>) -> bool {
        self.items().enumerate().any(|(at, (item, word))| {
            let Argument::Flag { name, .. } = item else {
                return false;
            };
            // A bare `/` is the prefix of every Windows switch.
            let is_named = name == wanted || (wanted == "/" && name.starts_with('/'));
            let next = || match self.arguments.items.get(at + 1)? {
                Argument::Operand {
                    may_be_value: true, ..
                } => self.words().get(at + 1)?.as_ref(),
                _ => None,
            };
            is_named
                && value
                    .is_none_or(|value| word.or_else(next).is_some_and(|word| value.matches(word)))
        })
    }

    fn has_operand(&self, wanted: &Operand, or_value: bool) -> bool {
        self.items().any(|(item, word)| {
            (or_value || matches!(item, Argument::Operand { .. }))
                && word.is_some_and(|word| wanted.matches(word))
        })
    }

    fn has_subcommand(&self, wanted: &Operand) -> bool {
        for (item, word) in self.items() {
            match item {
                Argument::Operand { .. } if word.is_some_and(|word| wanted.matches(word)) => {
                    return true;
                }
                Argument::Operand {
                    may_be_value: false,
                    ..
                } => return false,
                _ => {}
            }
        }
        false
    }
}

/// A redirection in an entry. Its path is a prefix, in lower case.
#[derive(Debug)]
pub(super) struct FilePattern {
    pub writes: bool,
    pub prefix: String,
}

impl FilePattern {
    pub fn new(written: &str, writes: bool) -> Self {
        let text = lower_case(written.trim_end_matches('*'));
        let mut prefix = path::normalise(&text);
        if text.ends_with('/') && !prefix.ends_with('/') {
            prefix.push('/');
        }
        Self { writes, prefix }
    }

    /// The forms of an opened path that a prefix may begin: absolute, from `~`, and each relative tail.
    pub fn forms(path: &str, place: Place<'_>) -> Vec<String> {
        let path = lower_case(path).into_owned();
        let tails = path
            .rmatch_indices('/')
            .take(8)
            .map(|(slash, _)| path[slash + 1..].to_owned());
        let mut forms: Vec<String> = tails.chain(path::abbreviate(&path, place.home)).collect();
        forms.push(path);
        forms
    }

    fn matches(&self, file: &OpenFile, place: Place<'_>) -> bool {
        file.writes == self.writes
            && Self::forms(&file.path, place)
                .iter()
                .any(|form| form.starts_with(&self.prefix))
    }

    pub fn describe(&self) -> String {
        format!(
            "{} a path that begins with '{}'",
            if self.writes {
                "writing to"
            } else {
                "reading from"
            },
            self.prefix
        )
    }
}

#[derive(Debug, Default)]
pub(super) struct Pattern {
    /// Empty for any program. With a dot at the end, as in `mkfs.`, it is a prefix.
    pub program: String,
    pub flags: Vec<(String, Option<Operand>)>,
    /// Each with whether it may be the value of the flag before it.
    pub operands: Vec<(Operand, bool)>,
    pub files: Vec<FilePattern>,
    starts_with_subcommand: bool,
}

impl Pattern {
    pub fn new(program: &str, args: &[String], files: Vec<FilePattern>) -> Self {
        let program = program
            .strip_suffix('*')
            .filter(|prefix| prefix.ends_with('.'))
            .unwrap_or(program);
        let plugin = args
            .split_first()
            .and_then(|(first, rest)| Some((programs::plugin(program, first)?, rest)));
        let (program, args) = plugin.unwrap_or((program, args));
        let arguments = Arguments::read(program, args);
        let operand = |text| Operand::new(text, arguments.is_windows_style);
        let mut pattern = Self {
            program: program.to_owned(),
            files,
            ..Self::default()
        };
        for item in &arguments.items {
            match *item {
                Argument::Flag { ref name, value } => {
                    pattern.flags.push((
                        name.to_string(),
                        value.filter(|value| !value.is_empty()).map(operand),
                    ));
                }
                Argument::Operand { text: "*", .. } if !programs::lists(TAKE_STAR, program) => {}
                Argument::Operand { text, may_be_value } => {
                    pattern.operands.push((operand(text), may_be_value))
                }
            }
        }
        pattern.starts_with_subcommand =
            arguments.has_subcommands && matches!(pattern.operands[..], [(_, false), ..]);
        pattern
    }

    /// Whether it names a shell and nothing more that matters, as the end of `curl | sh` does.
    pub fn is_any_shell(&self) -> bool {
        programs::is_shell(&self.program)
    }

    /// The `mkfs` of `mkfs.`.
    pub fn stem(&self) -> Option<&str> {
        self.program
            .strip_suffix('.')
            .filter(|stem| stem.ends_with(char::is_alphanumeric))
    }

    pub fn is_bare(&self) -> bool {
        self.flags.is_empty() && self.operands.is_empty()
    }

    /// Whether it has flags, and no operand but a subcommand.
    pub fn has_only_flags(&self) -> bool {
        !self.flags.is_empty() && self.operands.len() == usize::from(self.starts_with_subcommand)
    }

    /// Keys that every matching call has among those of [`Candidate::for_each_key`].
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let values = self.flags.iter().filter_map(|(_, value)| value.as_ref());
        let operands = self
            .operands
            .iter()
            .map(|(operand, _)| operand)
            .chain(values)
            .flat_map(Operand::keys);
        operands.chain(
            self.flags
                .iter()
                .map(|(name, _)| name.as_str())
                .filter(|name| *name != "/"),
        )
    }

    pub fn matches_arguments(&self, candidate: &Candidate<'_>) -> bool {
        self.flags
            .iter()
            .all(|(name, value)| candidate.has_flag(name, value.as_ref()))
            && self
                .operands
                .iter()
                .enumerate()
                .all(|(at, (operand, may_be_value))| match at {
                    0 if self.starts_with_subcommand => candidate.has_subcommand(operand),
                    _ => candidate.has_operand(operand, *may_be_value),
                })
    }

    pub fn matches_files(&self, files: &[OpenFile], place: Place<'_>) -> bool {
        self.files
            .iter()
            .all(|wanted| files.iter().any(|file| wanted.matches(file, place)))
    }

    pub fn describe(&self) -> String {
        let flags = self.flags.iter().map(|(name, value)| {
            let flag = match name.chars().count() {
                _ if name == "/" => "any /switch".to_owned(),
                _ if name.starts_with('/') => name.clone(),
                1 => format!("-{name}"),
                _ => format!("--{name}"),
            };
            value.as_ref().map_or_else(
                || flag.clone(),
                |value| format!("{flag} set to {}", value.describe()),
            )
        });
        let operands = self.operands.iter().map(|(operand, _)| operand.describe());
        let details: Vec<String> = operands
            .chain(flags)
            .chain(self.files.iter().map(FilePattern::describe))
            .collect();
        let program = match self.stem() {
            _ if self.program.is_empty() => "any command".to_owned(),
            Some(stem) => format!("the command '{stem}' or '{stem}.*'"),
            None => format!("the command '{}'", self.program),
        };
        if details.is_empty() {
            program
        } else {
            format!("{program} with {}", details.join(", "))
        }
    }
}
