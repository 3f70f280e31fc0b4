//! The shell's state at one point in the line: variables, functions and working directory.
//!
//! Subshells are frequent and change little, so changes are logged and undone instead of the state
//! being copied.

use std::collections::HashMap;
use std::sync::Arc;

use super::shell_value::{ELEMENT_BYTES, Value};
use crate::policy::programs::list_has;
use crate::policy::value::{MIN_ALLOCATION_BYTES, Taint, UNKNOWN_TEXT};

/// Names that the shell gives a value itself, whatever the environment holds.
const SHELL_VARIABLES: &str = "\
    _ COLUMNS DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD HOSTNAME HOSTTYPE \
    LINENO LINES MACHTYPE OLDPWD OPTARG OPTERR OPTIND OSTYPE PIPESTATUS PPID PS4 RANDOM SECONDS \
    SHELLOPTS SHLVL SRANDOM UID";

pub(super) const DEFAULT_IFS: &str = " \t\n";
/// A path of which only the name matters.
pub(super) const SOME_SHELL: &str = "\0/sh";
/// Where `$0` is kept, under a name that no variable can have.
pub(super) const ARGUMENT_ZERO: &str = "0";

/// Roughly the memory that a definition takes beside its text.
const DEFINITION_OVERHEAD_BYTES: usize = 64;

#[derive(Clone, Debug)]
struct Variable {
    /// `None` once it has been unset.
    value: Option<Value>,
    is_exported: bool,
    /// The level of the process that set it.
    process_level: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Function {
    /// Empty if there was no budget to keep it.
    pub source: Arc<str>,
    /// Its definition ran for sure, so that the name cannot reach a program.
    pub is_certain: bool,
    /// The level of the process that defined it.
    process_level: usize,
}

/// An entry of the log: a name, and what it stood for before it was changed.
#[derive(Clone, Debug)]
enum Change {
    Variable { name: String, old: Option<Variable> },
    Function { name: String, old: Option<Function> },
}

/// The part of the state that is cheap to copy.
#[derive(Clone, Debug, Default)]
pub(super) struct Frame {
    /// The working directory, or `None` if it is unknown.
    pub directory: Option<Arc<str>>,
    /// `$1` and on, or `None` if they are unknown.
    pub positional: Option<Value>,
    /// A variable that seems unset may not be: a file was sourced, or `set -u` would stop the
    /// command.
    pub unset_is_unknown: bool,
    /// `set -a` is on.
    pub exports_all: bool,
    /// How many processes lie between the line's own shell and this point.
    process_level: usize,
    /// If present, the variables of lower levels, and the request's environment, do not get here.
    first_visible_level: Option<usize>,
}

#[derive(Clone, Debug, Default)]
pub(in crate::policy) struct Scope {
    pub(super) frame: Frame,
    variables: HashMap<String, Variable>,
    functions: HashMap<String, Function>,
    pub(super) aliases: HashMap<String, Arc<str>>,
    changes: Vec<Change>,
    /// The memory of the values and sources that `changes` brought.
    value_bytes: usize,
}

/// A variable as it was before a temporary or `local` assignment.
pub(super) struct SavedVariable {
    name: String,
    variable: Option<Variable>,
}

/// A state that [`Scope::restore`] can go back to.
pub(super) struct Checkpoint {
    frame: Frame,
    change_count: usize,
    value_bytes: usize,
}

impl Scope {
    /// The state of a shell that has just started in `directory`.
    pub fn fresh(directory: &str) -> Self {
        let mut scope = Self::default();
        scope.frame.directory = Some(directory.into());
        scope.frame.positional = Some(Value::default());
        scope
    }

    /// The state of a shell whose environment and past are unknown.
    pub fn running(directory: &str) -> Self {
        let mut scope = Self::default();
        scope.frame.directory = Some(directory.into());
        scope.frame.first_visible_level = Some(0);
        scope
    }

    /// Prepares the state to be kept between commands, forgetting what was defined if it exceeds
    /// `max_bytes`.
    pub fn prepare_to_keep(&mut self, max_bytes: usize) {
        self.changes = Vec::new();
        self.value_bytes = 0;
        if self.size_in_bytes() > max_bytes {
            self.variables = HashMap::new();
            self.functions = HashMap::new();
            self.aliases = HashMap::new();
            self.frame.positional = None;
        }
        let variables = self.variables.values_mut();
        let values = variables.filter_map(|variable| variable.value.as_mut());
        for value in values.chain(&mut self.frame.positional) {
            // Taint names entries by position, and the policy may be another by the next command.
            value.taint = Taint::default();
            // A region means nothing outside the trace that numbered it.
            value.if_skipped = None;
        }
    }

    fn size_in_bytes(&self) -> usize {
        let mut bytes = 0;
        for (name, variable) in &self.variables {
            let value_bytes = variable.value.as_ref().map_or(0, Value::total_len);
            bytes += DEFINITION_OVERHEAD_BYTES + name.len() + value_bytes;
        }
        for (name, function) in &self.functions {
            bytes += DEFINITION_OVERHEAD_BYTES + name.len() + function.source.len();
        }
        for (name, replacement) in &self.aliases {
            bytes += DEFINITION_OVERHEAD_BYTES + name.len() + replacement.len();
        }
        if let Some(positional) = &self.frame.positional {
            bytes += DEFINITION_OVERHEAD_BYTES + positional.total_len();
        }
        bytes
    }

    /// The memory that the state takes, estimated on the high side and in constant time.
    pub(super) fn memory_bytes(&self) -> usize {
        // A list may be half empty, and a table that grows is there twice for a moment.
        const CHANGE_BYTES: usize = 2 * size_of::<Change>() + MIN_ALLOCATION_BYTES;
        const NAME_BYTES: usize = 3 * size_of::<(String, Variable)>() + MIN_ALLOCATION_BYTES;
        let names = self.variables.len() + self.functions.len() + self.aliases.len();
        self.changes.len() * CHANGE_BYTES
            + names * NAME_BYTES
            + self.value_bytes
            + self.positional_bytes()
    }

    pub(super) fn positional_bytes(&self) -> usize {
        let positional = self.frame.positional.as_ref();
        positional.map_or(0, |all| all.texts.len() * ELEMENT_BYTES)
    }

    pub(super) fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            frame: self.frame.clone(),
            change_count: self.changes.len(),
            value_bytes: self.value_bytes,
        }
    }

    pub(super) fn restore(&mut self, checkpoint: Checkpoint) {
        self.frame = checkpoint.frame;
        self.value_bytes = checkpoint.value_bytes;
        for change in self.changes.drain(checkpoint.change_count..).rev() {
            match change {
                Change::Variable { name, old } => {
                    replace(&mut self.variables, name, old);
                }
                Change::Function { name, old } => {
                    replace(&mut self.functions, name, old);
                }
            }
        }
    }

    /// The working directory, if it is known.
    pub(super) fn directory(&self) -> Option<&str> {
        self.frame.directory.as_deref()
    }

    /// Moves into a child process, which sees only exported variables.
    pub(super) fn enter_process(&mut self) {
        self.frame.process_level += 1;
        self.frame.exports_all = false;
    }

    /// Moves to where nothing is known: another machine, another user, or a function before it is
    /// called.
    pub(super) fn enter_unknown(&mut self) {
        let process_level = self.frame.process_level + 1;
        self.frame = Frame {
            process_level,
            first_visible_level: Some(process_level),
            ..Frame::default()
        };
    }

    /// The variable's value, or `None` if it is certainly unset. `inherited` looks it up in the
    /// request's environment.
    pub(super) fn get(
        &self,
        name: &str,
        inherited: impl FnOnce() -> Option<Value>,
    ) -> Option<Value> {
        if let Some(variable) = self.variables.get(name)
            && self.is_visible(variable)
        {
            return variable.value.clone();
        }
        // The shell sets these when it starts.
        match name {
            "IFS" => return Some(Value::plain(DEFAULT_IFS)),
            "PWD" => return Some(Value::plain(self.directory().unwrap_or(UNKNOWN_TEXT))),
            _ => {}
        }
        let knows_environment = self.frame.first_visible_level.is_none();
        if knows_environment && let Some(value) = inherited() {
            return Some(value);
        }
        if matches!(name, "SHELL" | "BASH") {
            return Some(Value::plain(SOME_SHELL));
        }
        let is_shells_own = name.starts_with("BASH") || list_has(SHELL_VARIABLES, name);
        let may_be_set = !knows_environment || self.frame.unset_is_unknown || is_shells_own;
        may_be_set.then(Value::unknown)
    }

    fn is_visible(&self, variable: &Variable) -> bool {
        variable.process_level >= self.frame.first_visible_level.unwrap_or(0)
            && (variable.is_exported || variable.process_level == self.frame.process_level)
    }

    /// Sets a variable, or with no `value` unsets it. One that was exported stays so.
    pub(super) fn set(&mut self, name: &str, value: Option<Value>) {
        self.value_bytes += value.as_ref().map_or(0, Value::memory_bytes);
        let is_exported =
            self.frame.exports_all || self.variables.get(name).is_some_and(|old| old.is_exported);
        let variable = Variable {
            value,
            is_exported,
            process_level: self.frame.process_level,
        };
        self.replace_variable(name.to_owned(), Some(variable));
    }

    /// Like [`Self::set`], and exports the variable.
    pub(super) fn export(&mut self, name: &str, value: Option<Value>) {
        self.value_bytes += value.as_ref().map_or(0, Value::memory_bytes);
        let variable = Variable {
            value,
            is_exported: true,
            process_level: self.frame.process_level,
        };
        self.replace_variable(name.to_owned(), Some(variable));
    }

    /// Remembers one variable across an assignment that lasts for a single command or function.
    pub(super) fn save(&self, name: &str) -> SavedVariable {
        SavedVariable {
            name: name.to_owned(),
            variable: self.variables.get(name).cloned(),
        }
    }

    /// Goes backwards, so that a variable which was saved twice gets its oldest value.
    pub(super) fn put_back(&mut self, saved: Vec<SavedVariable>) {
        for SavedVariable { name, variable } in saved.into_iter().rev() {
            self.replace_variable(name, variable);
        }
    }

    fn replace_variable(&mut self, name: String, variable: Option<Variable>) {
        let old = replace(&mut self.variables, name.clone(), variable);
        self.changes.push(Change::Variable { name, old });
    }

    pub(super) fn function(&self, name: &str) -> Option<Function> {
        let mut function = self.functions.get(name)?.clone();
        // A child shell has it only after `export -f`.
        function.is_certain &= function.process_level == self.frame.process_level;
        Some(function)
    }

    pub(super) fn define_function(&mut self, name: &str, source: &str, is_certain: bool) {
        self.value_bytes += MIN_ALLOCATION_BYTES + source.len();
        let function = Function {
            source: source.into(),
            is_certain,
            process_level: self.frame.process_level,
        };
        self.replace_function(name.to_owned(), Some(function));
    }

    pub(super) fn remove_function(&mut self, name: &str) {
        self.replace_function(name.to_owned(), None);
    }

    fn replace_function(&mut self, name: String, function: Option<Function>) {
        let old = replace(&mut self.functions, name.clone(), function);
        self.changes.push(Change::Function { name, old });
    }

    /// Stops relying on the functions defined since `checkpoint`.
    pub(super) fn doubt_functions_since(&mut self, checkpoint: &Checkpoint) {
        for change in self.changes.iter().skip(checkpoint.change_count) {
            if let Change::Function { name, .. } = change
                && let Some(function) = self.functions.get_mut(name)
            {
                function.is_certain = false;
            }
        }
    }
}

/// Inserts `value`, or with none removes the name. Returns what was there.
fn replace<T>(map: &mut HashMap<String, T>, name: String, value: Option<T>) -> Option<T> {
    match value {
        Some(value) => map.insert(name, value),
        None => map.remove(&name),
    }
}
