//! Lists of the commands that may run: the allowlist, and the whitelist of those that need no confirmation.

use rustc_hash::FxHashMap;

use super::programs::{self, lists};
use super::syntax::Span;
use super::trace::{Call, Flow, Observer, OpenFile, Place, Reach};
use super::value::{Arg, Marks, UNKNOWN, UNKNOWN_TEXT};
use super::variables::{self, Variables};
use super::verdict::{Objection, Reason};
use super::{Dialect, EntryError, listing, quote};

/// Builtins that need no listing. What they assign or run is judged separately. `echo` and `printf` are not among
/// them, because they could write any text to a listed program's configuration.
const HARMLESS: &str = ": [ break builtin cd command continue declare dirs eval exec exit export false getopts let \
    local popd pushd pwd read readonly return set shift test true type typeset unset wait";
const HARMLESS_IN_CMD: &str = "cd chdir exit popd pushd set";
const NOT_FILES: &str = "/dev/null /dev/stdout /dev/stderr";

/// Stands for `~` in the tree, because no known argument can spell it.
const HOME: &str = UNKNOWN_TEXT;

/// "Always allow" is for commands that a person has read; past these sizes it is not offered.
const MAX_ADDITIONS: usize = 64;
const MAX_ADDITION_BYTES: usize = 4096;

/// A tree of words: an entry is a path from the root to a node that is `listed`.
#[derive(Debug, Default)]
struct Node {
    listed: bool,
    next: FxHashMap<String, usize>,
}

#[derive(Debug)]
pub(super) struct Allowlist {
    nodes: Vec<Node>,
    dialect: Dialect,
}

impl Allowlist {
    /// An entry that is not one plain command is an error.
    pub fn strict(entries: &[String], dialect: Dialect) -> Result<Self, EntryError> {
        let read = entries
            .iter()
            .map(|entry| listing::words(entry, dialect, HOME));
        Ok(Self::of(read.collect::<Result<Vec<_>, _>>()?, dialect))
    }

    /// Such an entry is taken as its words between spaces.
    pub fn lenient(entries: &[String], dialect: Dialect) -> Self {
        let read = |entry: &String| {
            listing::words(entry, dialect, HOME)
                .unwrap_or_else(|_| entry.split_whitespace().map(str::to_owned).collect())
        };
        Self::of(entries.iter().map(read), dialect)
    }

    fn of(entries: impl IntoIterator<Item = Vec<String>>, dialect: Dialect) -> Self {
        let mut list = Self {
            nodes: vec![Node::default()],
            dialect,
        };
        for words in entries.into_iter().filter(|words| !words.is_empty()) {
            let mut node = 0;
            for (at, word) in words.iter().enumerate() {
                let (key, fresh) = (list.key(word, at), list.nodes.len());
                node = *list.nodes[node].next.entry(key).or_insert(fresh);
                if node == fresh {
                    list.nodes.push(Node::default());
                }
            }
            list.nodes[node].listed = true;
        }
        list
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.len() == 1
    }

    /// Windows finds programs in any letter case.
    fn key(&self, word: &str, position: usize) -> String {
        if position == 0 && self.dialect == Dialect::Cmd {
            word.to_ascii_lowercase()
        } else {
            word.to_owned()
        }
    }

    /// How many leading words the longest matching entry has, or else how many any entry shares with the command.
    fn find(&self, args: &[Arg], home: Option<&str>) -> Result<usize, usize> {
        self.walk(args, None)
            .or_else(|shared| self.walk(args, home).map_err(|in_home| in_home.max(shared)))
    }

    /// With `home`, paths in that directory are looked up the way entries with `~` are filed.
    fn walk(&self, args: &[Arg], home: Option<&str>) -> Result<usize, usize> {
        let (mut node, mut found) = (&self.nodes[0], Err(0));
        for (at, arg) in args.iter().enumerate() {
            let key = match home.and_then(|home| arg.text.strip_prefix(home)) {
                Some(rest) if rest.is_empty() || rest.starts_with('/') => [HOME, rest].concat(),
                _ => self.key(&arg.text, at),
            };
            let Some(&next) = node.next.get(&key).filter(|_| !arg.text.contains(UNKNOWN)) else {
                break;
            };
            node = &self.nodes[next];
            found = if node.listed {
                Ok(at + 1)
            } else {
                found.or(Err(at + 1))
            };
        }
        found
    }

    fn needs_no_listing(&self, call: &Call<'_>) -> bool {
        let harmless = if self.dialect == Dialect::Cmd {
            HARMLESS_IN_CMD
        } else {
            HARMLESS
        };
        call.by_shell
            && call
                .args
                .first()
                .is_some_and(|name| lists(harmless, &self.key(&name.text, 0)))
    }
}

/// Holds what a trace finds against a list.
pub(super) struct Gate<'a> {
    list: &'a Allowlist,
    variables: &'a Variables,
    /// If present, unlisted commands are collected here as entries instead of being objected to.
    additions: Option<Vec<String>>,
    /// The words that the last call's entry had beyond a wrapper's own: `uv run pytest` lists the `pytest` in it.
    vouched: Vec<String>,
    /// That entry is one of the additions.
    addition_vouches: bool,
    has_listed_command: bool,
    first_write: Option<Span>,
}

impl<'a> Gate<'a> {
    pub fn refusing(list: &'a Allowlist, variables: &'a Variables) -> Self {
        Self {
            list,
            variables,
            additions: None,
            vouched: Vec::new(),
            addition_vouches: false,
            has_listed_command: false,
            first_write: None,
        }
    }

    pub fn collecting(list: &'a Allowlist, variables: &'a Variables) -> Self {
        Self {
            additions: Some(Vec::new()),
            ..Self::refusing(list, variables)
        }
    }

    /// Builtins need no listing because they change nothing, which does not hold for `: > file`.
    pub fn finish(&self) -> Flow {
        match self.first_write.filter(|_| !self.has_listed_command) {
            Some(span) => Err(Objection::new(
                Reason::NotListed {
                    command: ">".to_owned(),
                },
                span,
            )),
            None => Ok(()),
        }
    }

    pub fn into_additions(self) -> Vec<String> {
        self.additions.unwrap_or_default()
    }

    /// Objects to a command, or collects the entry that spells it out.
    fn unlisted(&mut self, call: &Call<'_>, shared: usize) -> Flow {
        let entry = self.entry_for(call.args);
        match &mut self.additions {
            Some(_) if call.args[0].text.is_empty() || !is_spelt_out(call, self.list.dialect) => {
                Err(not_listed(call.args, shared))
            }
            Some(additions) if additions.contains(&entry) => Ok(()),
            Some(additions)
                if additions.len() < MAX_ADDITIONS && entry.len() <= MAX_ADDITION_BYTES =>
            {
                additions.push(entry);
                Ok(())
            }
            _ => Err(not_listed(call.args, shared)),
        }
    }

    fn entry_for(&self, args: &[Arg]) -> String {
        let quoted = args
            .iter()
            .map(|arg| arg.text.as_str())
            .map(|word| match self.list.dialect {
                Dialect::Bash | Dialect::Sh => quote(word),
                Dialect::Cmd
                    if word.is_empty() || word.contains(|it| " \t,;=&|<>()^*?".contains(it)) =>
                {
                    format!("\"{word}\"").into()
                }
                Dialect::Cmd => word.into(),
            });
        quoted.collect::<Vec<_>>().join(" ")
    }
}

/// Whether the command's words say all that it does. If not, an entry made of them would cover far more than the
/// command that was approved: `git $(echo status)` would list all of `git`.
fn is_spelt_out(call: &Call<'_>, dialect: Dialect) -> bool {
    call.args
        .iter()
        .all(|arg| !arg.text.contains(UNKNOWN) && arg.content.is_none())
        && !programs::runs_input(
            call.program,
            call.args,
            dialect.into(),
            !call.input.text.is_empty(),
        )
}

/// Names the words that some entry shares with the command, and the first that none does.
fn not_listed(args: &[Arg], shared: usize) -> Box<Objection> {
    let named = Arg::join(args.get(..=shared).unwrap_or(args));
    Objection::new(
        Reason::NotListed {
            command: named.text,
        },
        named.span,
    )
}

impl Observer for Gate<'_> {
    fn call(&mut self, call: &Call<'_>, _output: &mut Marks) -> Flow {
        let vouched = std::mem::take(&mut self.vouched);
        let is_vouched = !vouched.is_empty()
            && call
                .args
                .get(..vouched.len())
                .is_some_and(|args| args.iter().map(|arg| &arg.text).eq(&vouched));
        let mut is_addition = is_vouched && self.addition_vouches;
        let listed_words = match self.list.find(call.args, call.place.home) {
            Err(shared) if is_addition && !is_spelt_out(call, self.list.dialect) => {
                return Err(not_listed(call.args, shared));
            }
            found if is_vouched => found.unwrap_or(0).max(vouched.len()),
            Ok(words) => words,
            Err(_) if self.list.needs_no_listing(call) => 0,
            Err(shared) => {
                self.unlisted(call, shared)?;
                is_addition = true;
                call.args.len()
            }
        };
        self.has_listed_command |= listed_words > 0;
        // The entry for `find -exec` says which files its command gets, which that for `xargs` does not.
        self.addition_vouches = is_addition && call.inner_command.is_some();
        // A script on disk is a command too. The shell's entry must name it, or it must be listed by its path.
        if let Some(at) = call.script.filter(|&at| at >= listed_words)
            && let Some(script) = call.args.get(at..)
            && !(script[0].text.contains('/') && self.list.find(script, call.place.home).is_ok())
        {
            self.unlisted(call, at)?;
        }
        if let Some(inner) = call
            .own_args
            .and_then(|own| call.args.get(own..listed_words))
        {
            self.vouched = inner
                .iter()
                .map(|arg| arg.text.clone())
                .take_while(|word| !word.contains("{}"))
                .collect();
        }
        Ok(())
    }

    fn opens(&mut self, file: &OpenFile, _place: Place<'_>) -> Flow {
        if file.writes && !lists(NOT_FILES, &file.path) {
            self.first_write.get_or_insert(file.span);
        }
        Ok(())
    }

    fn sets(&mut self, name: &str, _value: &str, reach: Reach, span: Span) -> Flow {
        // `IFS= read` is the usual way to read a line, and unknown text is never trusted however it is split.
        if name == "IFS" || (reach == Reach::Shell && variables::is_private(name)) {
            return Ok(());
        }
        self.variables.check_settable(name, span)
    }

    fn opaque(&mut self, why: &'static str, span: Span) -> Flow {
        Err(Objection::new(Reason::Unknowable { why }, span))
    }
}
