//! The shell's state at one point in the line: variables, functions and working directory.
//!
//! Subshells are frequent and change little, so changes are logged and undone instead of the state being copied.

use std::collections::HashMap;
use std::sync::Arc;

use super::branches::Otherwise;
use crate::policy::value::{Arg, Marks, UNKNOWN_TEXT};

/// Names that the shell gives a value itself, whatever the environment holds.
const SHELL_VARIABLES: &str = "_ COLUMNS DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD HOSTNAME \
    HOSTTYPE LINENO LINES MACHTYPE OLDPWD OPTARG OPTERR OPTIND OSTYPE PIPESTATUS PPID PS4 RANDOM SECONDS \
    SHELLOPTS SHLVL SRANDOM UID";

/// A path of which only the name matters.
pub(super) const SOME_SHELL: &str = "\0/sh";

/// The value of a variable: one item, or the elements of an array.
#[derive(Clone, Debug)]
pub(super) struct Items {
    pub texts: Arc<[String]>,
    pub marks: Marks,
    pub otherwise: Option<Otherwise>,
}

impl From<&[Arg]> for Items {
    fn from(args: &[Arg]) -> Self {
        let mut marks = Marks::default();
        args.iter().for_each(|arg| marks.merge(&arg.marks));
        Self::new(args.iter().map(|arg| arg.text.clone()).collect(), marks)
    }
}

impl Items {
    pub fn new(texts: Arc<[String]>, marks: Marks) -> Self {
        Self {
            texts,
            marks,
            otherwise: None,
        }
    }

    pub fn one(text: impl Into<String>, marks: Marks) -> Self {
        Self::new(Arc::new([text.into()]), marks)
    }

    pub fn unknown() -> Self {
        Self::one(UNKNOWN_TEXT, Marks::default())
    }

    pub fn first(&self) -> &str {
        self.texts.first().map_or("", String::as_str)
    }

    pub fn weight(&self) -> usize {
        self.texts.iter().map(|text| text.len() + 1).sum()
    }
}

#[derive(Clone, Debug)]
struct Variable {
    /// `None` once it has been unset.
    value: Option<Items>,
    exported: bool,
    shell: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Function {
    pub source: Arc<str>,
    /// Its definition ran for sure, so that the name cannot reach a program.
    pub certain: bool,
    shell: usize,
}

#[derive(Clone, Debug)]
enum Change {
    Variable(String, Option<Variable>),
    Function(String, Option<Function>),
}

/// The part of the state that is cheap to copy.
#[derive(Clone, Debug, Default)]
pub(super) struct Frame {
    pub directory: Option<Arc<str>>,
    /// `None` if unknown.
    pub positional: Option<Items>,
    /// A variable that seems unset may not be: a file was sourced, or `set -u` would stop the command.
    pub uncertain: bool,
    pub exports_all: bool,
    /// How many processes lie between the line's own shell and this point.
    shell: usize,
    /// Shells before this one, and the request's environment, are out of sight.
    horizon: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub(in crate::policy) struct Scope {
    pub(super) frame: Frame,
    variables: HashMap<String, Variable>,
    functions: HashMap<String, Function>,
    pub(super) aliases: HashMap<String, Arc<str>>,
    changes: Vec<Change>,
}

pub(super) struct Saved(String, Option<Variable>);

pub(super) struct Checkpoint {
    frame: Frame,
    changes: usize,
}

impl Scope {
    /// The state of a shell that has just started in `directory`.
    pub fn fresh(directory: &str) -> Self {
        let positional = Some(Items::new(Arc::new([]), Marks::default()));
        Self {
            frame: Frame {
                directory: Some(directory.into()),
                positional,
                ..Frame::default()
            },
            ..Self::default()
        }
    }

    /// The state of a shell whose environment and past are unknown.
    pub fn running(directory: &str) -> Self {
        let frame = Frame {
            directory: Some(directory.into()),
            horizon: Some(0),
            ..Frame::default()
        };
        Self {
            frame,
            ..Self::default()
        }
    }

    /// Prepares the state to be kept between commands, forgetting what was defined if it exceeds `max_bytes`.
    pub fn settle(&mut self, max_bytes: usize) {
        const ENTRY_BYTES: usize = 64;
        let variables = self
            .variables
            .iter()
            .map(|(name, it)| name.len() + it.value.as_ref().map_or(0, Items::weight));
        let functions = self
            .functions
            .iter()
            .map(|(name, function)| name.len() + function.source.len());
        let aliases = self
            .aliases
            .iter()
            .map(|(name, value)| name.len() + value.len());
        let sizes = variables
            .chain(functions)
            .chain(aliases)
            .chain(self.frame.positional.iter().map(Items::weight));
        if sizes.map(|bytes| bytes + ENTRY_BYTES).sum::<usize>() > max_bytes {
            (
                self.variables,
                self.functions,
                self.aliases,
                self.frame.positional,
            ) = Default::default();
        }
        self.changes = Vec::new();
        // Marks name entries by position, and the policy may be another by the next command.
        for items in self
            .variables
            .values_mut()
            .filter_map(|it| it.value.as_mut())
            .chain(&mut self.frame.positional)
        {
            *items = Items::new(Arc::clone(&items.texts), Marks::default());
        }
    }

    pub(super) fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            frame: self.frame.clone(),
            changes: self.changes.len(),
        }
    }

    pub(super) fn restore(&mut self, checkpoint: Checkpoint) {
        self.frame = checkpoint.frame;
        for change in self.changes.drain(checkpoint.changes..).rev() {
            match change {
                Change::Variable(name, old) => drop(replace(&mut self.variables, name, old)),
                Change::Function(name, old) => drop(replace(&mut self.functions, name, old)),
            }
        }
    }

    /// Moves into a child process, which sees only exported variables.
    pub(super) fn enter_process(&mut self) {
        self.frame.shell += 1;
        self.frame.exports_all = false;
    }

    /// Moves to where nothing is known: another machine, another user, or a function before it is called.
    pub(super) fn enter_unknown(&mut self) {
        let shell = self.frame.shell + 1;
        self.frame = Frame {
            shell,
            horizon: Some(shell),
            ..Frame::default()
        };
    }

    /// The variable's value, or `None` if it is certainly unset.
    pub(super) fn get(
        &self,
        name: &str,
        inherited: impl FnOnce() -> Option<Items>,
    ) -> Option<Items> {
        let Frame { shell, horizon, .. } = self.frame;
        let known = |text: &str| Some(Items::one(text, Marks::default()));
        match self
            .variables
            .get(name)
            .filter(|variable| variable.shell >= horizon.unwrap_or(0))
        {
            Some(variable) if variable.shell == shell || variable.exported => {
                return variable.value.clone();
            }
            _ if name == "IFS" => return known(" \t\n"),
            _ if name == "PWD" => {
                return known(self.frame.directory.as_deref().unwrap_or(UNKNOWN_TEXT));
            }
            _ => {}
        }
        if horizon.is_none()
            && let Some(items) = inherited()
        {
            return Some(items);
        }
        if matches!(name, "SHELL" | "BASH") {
            return known(SOME_SHELL);
        }
        let is_shells_own =
            name.starts_with("BASH") || SHELL_VARIABLES.split(' ').any(|own| own == name);
        (horizon.is_some() || self.frame.uncertain || is_shells_own).then(Items::unknown)
    }

    pub(super) fn set(&mut self, name: &str, value: Option<Items>, export: bool) {
        let exported = export
            || self.frame.exports_all
            || self.variables.get(name).is_some_and(|old| old.exported);
        let variable = Variable {
            value,
            exported,
            shell: self.frame.shell,
        };
        self.put_back(Saved(name.to_owned(), Some(variable)));
    }

    /// Remembers one variable across an assignment that lasts for a single command.
    pub(super) fn save(&self, name: &str) -> Saved {
        Saved(name.to_owned(), self.variables.get(name).cloned())
    }

    pub(super) fn put_back(&mut self, Saved(name, variable): Saved) {
        let old = replace(&mut self.variables, name.clone(), variable);
        self.changes.push(Change::Variable(name, old));
    }

    pub(super) fn function(&self, name: &str) -> Option<Function> {
        let function = self.functions.get(name)?;
        // A child shell has it only after `export -f`.
        Some(Function {
            certain: function.certain && function.shell == self.frame.shell,
            ..function.clone()
        })
    }

    /// Stops relying on the functions defined since `checkpoint`.
    pub(super) fn doubt_functions_since(&mut self, checkpoint: &Checkpoint) {
        for change in self.changes.iter().skip(checkpoint.changes) {
            if let Change::Function(name, _) = change
                && let Some(function) = self.functions.get_mut(name)
            {
                function.certain = false;
            }
        }
    }

    /// Defines a function, or with no `source` removes it.
    pub(super) fn define(&mut self, name: &str, source: Option<&str>, certain: bool) {
        let function = source.map(|source| Function {
            source: source.into(),
            certain,
            shell: self.frame.shell,
        });
        let old = replace(&mut self.functions, name.to_owned(), function);
        self.changes.push(Change::Function(name.to_owned(), old));
    }
}

fn replace<T>(map: &mut HashMap<String, T>, name: String, value: Option<T>) -> Option<T> {
    match value {
        Some(value) => map.insert(name, value),
        None => map.remove(&name),
    }
}
