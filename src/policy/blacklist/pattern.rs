//! One command of an entry.

use super::file::FilePattern;
use super::operand::{Operand, PathStyle};
use crate::policy::programs::{self, Argument, Arguments};
use crate::policy::trace::{OpenFile, Place};

/// For these, a lone `*` in an entry is the glob. For others, as in `curl * | sh`, it means
/// "anything".
const TAKE_STAR: &str = "chgrp chmod chown cp del git mv rd rm rmdir shred";

/// The name of the flag that a bare `/` is read as. It stands for every Windows switch.
pub(super) const ANY_SWITCH: &str = "/";

/// An argument that a matching call must have.
#[derive(Debug)]
pub(super) enum Requirement {
    Flag {
        name: String,
        value: Option<Operand>,
    },
    /// The call's first operand, apart from those that may be the values of flags.
    Subcommand(Operand),
    Operand(Operand),
    /// It follows a flag that the tables do not know, and so may be that flag's value.
    OperandOrValue(Operand),
}

impl Requirement {
    fn describe(&self) -> String {
        match self {
            Self::Flag { name, value: None } => describe_flag(name),
            Self::Flag {
                name,
                value: Some(value),
            } => format!("{} set to {}", describe_flag(name), value.describe()),
            Self::Subcommand(operand) | Self::Operand(operand) | Self::OperandOrValue(operand) => {
                operand.describe()
            }
        }
    }

    fn operand(&self) -> Option<&Operand> {
        match self {
            Self::Flag { value, .. } => value.as_ref(),
            Self::Subcommand(operand) | Self::Operand(operand) | Self::OperandOrValue(operand) => {
                Some(operand)
            }
        }
    }

    fn flag_name(&self) -> Option<&str> {
        match self {
            Self::Flag { name, .. } => Some(name),
            _ => None,
        }
    }
}

fn describe_flag(name: &str) -> String {
    if name == ANY_SWITCH {
        "any /switch".to_owned()
    } else if name.starts_with('/') {
        name.to_owned()
    } else if name.chars().count() == 1 {
        format!("-{name}")
    } else {
        format!("--{name}")
    }
}

#[derive(Debug, Default)]
pub(super) struct Pattern {
    /// Empty for any program. With a dot at the end, as in `mkfs.`, it is a prefix.
    pub program: String,
    /// The operands, then the flags.
    pub requirements: Vec<Requirement>,
    pub files: Vec<FilePattern>,
}

impl Pattern {
    pub fn new(mut program: &str, mut args: &[String], files: Vec<FilePattern>) -> Self {
        if program.ends_with(".*") {
            program = &program[..program.len() - 1];
        }
        if let [first, rest @ ..] = args
            && let Some(plugin) = programs::plugin(program, first)
        {
            program = plugin;
            args = rest;
        }
        Self {
            program: program.to_owned(),
            requirements: requirements(program, &Arguments::read(program, args)),
            files,
        }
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

    /// Whether it has no arguments.
    pub fn is_bare(&self) -> bool {
        self.requirements.is_empty()
    }

    /// Whether it has flags, and no operand but a subcommand.
    pub fn has_only_flags(&self) -> bool {
        matches!(
            self.requirements[..],
            [Requirement::Flag { .. }, ..]
                | [Requirement::Subcommand(_), Requirement::Flag { .. }, ..]
        )
    }

    /// Flags and path components that every matching call has.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let operands = self.requirements.iter().filter_map(Requirement::operand);
        let flags = self.requirements.iter().filter_map(Requirement::flag_name);
        operands
            .flat_map(Operand::keys)
            .chain(flags.filter(|name| *name != ANY_SWITCH))
    }

    pub fn matches_files(&self, files: &[OpenFile], place: Place<'_>) -> bool {
        self.files
            .iter()
            .all(|wanted| files.iter().any(|file| wanted.matches(file, place)))
    }

    pub fn describe(&self) -> String {
        let program = match self.stem() {
            Some(stem) => format!("the command '{stem}' or '{stem}.*'"),
            None if self.program.is_empty() => "any command".to_owned(),
            None => format!("the command '{}'", self.program),
        };
        let arguments = self.requirements.iter().map(Requirement::describe);
        let files = self.files.iter().map(FilePattern::describe);
        let details: Vec<String> = arguments.chain(files).collect();
        if details.is_empty() {
            return program;
        }
        format!("{program} with {}", details.join(", "))
    }
}

fn requirements(program: &str, arguments: &Arguments<'_>) -> Vec<Requirement> {
    let style = PathStyle::of(arguments);
    let mut operands = Vec::new();
    let mut flags = Vec::new();
    for item in &arguments.items {
        match item {
            Argument::Flag { name, value } => {
                let value = value.filter(|value| !value.is_empty());
                flags.push(Requirement::Flag {
                    name: name.to_string(),
                    value: value.map(|value| Operand::new(value, style)),
                });
            }
            Argument::Operand { text: "*", .. } if !programs::list_has(TAKE_STAR, program) => {}
            Argument::Operand { text, may_be_value } => {
                let operand = Operand::new(text, style);
                operands.push(if *may_be_value {
                    Requirement::OperandOrValue(operand)
                } else if arguments.has_subcommands && operands.is_empty() {
                    Requirement::Subcommand(operand)
                } else {
                    Requirement::Operand(operand)
                });
            }
        }
    }
    operands.append(&mut flags);
    operands
}
