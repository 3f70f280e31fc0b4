//! Holds what a trace finds against the allowlist or the whitelist.

use std::borrow::Cow;
use std::mem;

use super::allowlist::{Allowlist, Coverage};
use super::programs::{self, list_has};
use super::syntax::Span;
use super::trace::{Call, Flow, Observer, OpenFile, Place, Reach};
use super::value::{Arg, Taint, UNKNOWN};
use super::variables::{self, Variables};
use super::verdict::{Objection, Reason};
use super::{Dialect, quote};

const NOT_FILES: &str = "/dev/null /dev/stdout /dev/stderr";

/// "Always allow" is for commands that a person has read; past these sizes it is not offered.
const MAX_ADDITIONS: usize = 64;
const MAX_ADDITION_BYTES: usize = 4096;

pub(super) struct Gate<'a> {
    list: &'a Allowlist,
    variables: &'a Variables,
    /// If present, unlisted commands are collected here as entries instead of being objected to.
    additions: Option<Vec<String>>,
    inner_entry: InnerEntry,
    has_listed_command: bool,
    first_write: Option<Span>,
}

/// The words that the last call's entry had beyond a wrapper's own. They are an entry for the next
/// call only: `uv run pytest` lists the `pytest` in it.
#[derive(Default)]
struct InnerEntry {
    words: Vec<String>,
    /// The wrapper's entry is one of the additions.
    is_addition: bool,
}

impl InnerEntry {
    fn covers(&self, args: &[Arg]) -> bool {
        let leading = args.iter().take(self.words.len()).map(|arg| &arg.text);
        !self.words.is_empty() && leading.eq(&self.words)
    }
}

impl<'a> Gate<'a> {
    /// A gate that objects to an unlisted command.
    pub fn refusing(list: &'a Allowlist, variables: &'a Variables) -> Self {
        Self {
            list,
            variables,
            additions: None,
            inner_entry: InnerEntry::default(),
            has_listed_command: false,
            first_write: None,
        }
    }

    /// A gate that collects an entry for each unlisted command, and objects if there can be none.
    pub fn collecting(list: &'a Allowlist, variables: &'a Variables) -> Self {
        Self {
            additions: Some(Vec::new()),
            ..Self::refusing(list, variables)
        }
    }

    /// Builtins need no listing because they change nothing, which does not hold for `: > file`.
    pub fn finish(&self) -> Flow {
        if let Some(span) = self.first_write
            && !self.has_listed_command
        {
            let command = ">".to_owned();
            return Err(Objection::new(Reason::NotListed { command }, span));
        }
        Ok(())
    }

    pub fn into_additions(self) -> Vec<String> {
        self.additions.unwrap_or_default()
    }

    /// Collects the entry that spells out an unlisted command, or else objects to the command.
    fn add_or_object(&mut self, call: &Call<'_>, shared: usize) -> Flow {
        let dialect = self.list.dialect();
        let Some(additions) = &mut self.additions else {
            return Err(not_listed(call.args, shared));
        };
        if call.args[0].text.is_empty() || !is_spelt_out(call, dialect) {
            return Err(not_listed(call.args, shared));
        }
        let entry = entry_for(call.args, dialect);
        if additions.contains(&entry) {
            return Ok(());
        }
        if additions.len() >= MAX_ADDITIONS || entry.len() > MAX_ADDITION_BYTES {
            return Err(not_listed(call.args, shared));
        }
        additions.push(entry);
        Ok(())
    }

    /// A script on disk is a command too. The shell's entry must name it, or it must be listed by
    /// its path.
    fn check_script_file(&mut self, call: &Call<'_>, listed_words: usize) -> Flow {
        let Some(position) = call.script.filter(|&position| position >= listed_words) else {
            return Ok(());
        };
        let Some(script @ [path, ..]) = call.args.get(position..) else {
            return Ok(());
        };
        let coverage = self.list.find(script, call.place.home);
        if path.text.contains('/') && matches!(coverage, Coverage::Listed { .. }) {
            return Ok(());
        }
        self.add_or_object(call, position)
    }
}

impl Observer for Gate<'_> {
    fn call(&mut self, call: &Call<'_>, _output: &mut Taint) -> Flow {
        let inner_entry = mem::take(&mut self.inner_entry);
        let is_inner = inner_entry.covers(call.args);
        let mut is_addition = is_inner && inner_entry.is_addition;
        let listed_words = match self.list.find_call(call) {
            Coverage::Listed { words } if is_inner => words.max(inner_entry.words.len()),
            Coverage::Listed { words } => words,
            Coverage::Unlisted { shared } if is_inner => {
                if is_addition && !is_spelt_out(call, self.list.dialect()) {
                    return Err(not_listed(call.args, shared));
                }
                inner_entry.words.len()
            }
            Coverage::Unlisted { .. } if self.list.needs_no_listing(call) => 0,
            Coverage::Unlisted { shared } => {
                self.add_or_object(call, shared)?;
                is_addition = true;
                call.args.len()
            }
        };
        self.has_listed_command |= listed_words > 0;
        self.check_script_file(call, listed_words)?;
        self.inner_entry = InnerEntry {
            words: inner_words(call, listed_words),
            // The entry for `find -exec` says which files its command gets, which that for `xargs`
            // does not.
            is_addition: is_addition && call.inner_command.is_some(),
        };
        Ok(())
    }

    fn opens(&mut self, file: &OpenFile, _place: Place<'_>) -> Flow {
        if file.writes && !list_has(NOT_FILES, &file.path) {
            self.first_write.get_or_insert(file.span);
        }
        Ok(())
    }

    fn sets(&mut self, name: &str, _value: &str, reach: Reach, span: Span) -> Flow {
        // `IFS= read` is the usual way to read a line, and unknown text is never trusted however it
        // is split.
        if name == "IFS" || (reach == Reach::Shell && variables::is_private(name)) {
            return Ok(());
        }
        self.variables.check_settable(name, span)
    }

    fn opaque(&mut self, why: &'static str, span: Span) -> Flow {
        Err(Objection::new(Reason::Unknowable { why }, span))
    }
}

/// The listed words after a wrapper's own, up to one that the wrapper would replace.
fn inner_words(call: &Call<'_>, listed_words: usize) -> Vec<String> {
    let Some(own_args) = call.own_args else {
        return Vec::new();
    };
    let inner = call.args.get(own_args..listed_words).unwrap_or_default();
    let fixed = inner.iter().take_while(|arg| !arg.text.contains("{}"));
    fixed.map(|arg| arg.text.clone()).collect()
}

/// Whether the command's words say all that it does. If not, an entry made of them would cover far
/// more than the command that was approved: `git $(echo status)` would list all of `git`.
fn is_spelt_out(call: &Call<'_>, dialect: Dialect) -> bool {
    let is_known = |arg: &Arg| !arg.text.contains(UNKNOWN) && arg.content.is_none();
    let is_fed = !call.input.text.is_empty();
    call.args.iter().all(is_known)
        && !programs::runs_input(call.program, call.args, dialect.into(), is_fed)
}

/// The entry that is read back as exactly these words.
fn entry_for(args: &[Arg], dialect: Dialect) -> String {
    let quoted = args.iter().map(|arg| match dialect {
        Dialect::Bash | Dialect::Sh => quote(&arg.text),
        Dialect::Cmd => quote_for_cmd(&arg.text),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

fn quote_for_cmd(word: &str) -> Cow<'_, str> {
    let is_special = |character| " \t,;=&|<>()^*?".contains(character);
    if word.is_empty() || word.contains(is_special) {
        return format!("\"{word}\"").into();
    }
    word.into()
}

/// Names the words that some entry shares with the command, and the first that none does.
fn not_listed(args: &[Arg], shared: usize) -> Box<Objection> {
    let named = Arg::join(args.get(..=shared).unwrap_or(args));
    let command = named.text;
    Objection::new(Reason::NotListed { command }, named.span)
}
