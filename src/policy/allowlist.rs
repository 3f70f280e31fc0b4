//! Lists of the commands that may run: the allowlist, and the whitelist of those that need no
//! confirmation.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::programs::list_has;
use super::trace::Call;
use super::value::{Arg, UNKNOWN, UNKNOWN_TEXT};
use super::{Dialect, EntryError, listing};

/// Builtins that need no listing. What they assign or run is judged separately. `echo` and `printf`
/// are not among them, because they could write any text to a listed program's configuration.
const HARMLESS: &str = ": [ break builtin cd command continue declare dirs eval exec exit export \
    false getopts let local popd pushd pwd read readonly return set shift test true type typeset \
    unset wait";
const HARMLESS_IN_CMD: &str = "cd chdir exit popd pushd set";

/// Stands for `~` in the tree, because no known argument can spell it.
const HOME: &str = UNKNOWN_TEXT;

/// The position of the tree's root among its nodes.
const ROOT: usize = 0;

/// A tree of words: an entry is a path from the root to a node that `ends_entry`.
#[derive(Debug, Default)]
struct Node {
    ends_entry: bool,
    next: FxHashMap<String, usize>,
}

/// How a command compares with a list.
#[derive(Clone, Copy)]
pub(super) enum Coverage {
    /// The longest entry that it begins with has this many words.
    Listed { words: usize },
    /// It begins with no entry, and shares at most this many leading words with one.
    Unlisted { shared: usize },
}

impl Coverage {
    /// The first of the two that is listed, or else the one that comes closest.
    fn or_else(self, other: impl FnOnce() -> Self) -> Self {
        let Self::Unlisted { shared: first } = self else {
            return self;
        };
        match other() {
            Self::Unlisted { shared } if shared < first => self,
            other => other,
        }
    }
}

#[derive(Debug)]
pub(super) struct Allowlist {
    nodes: Vec<Node>,
    dialect: Dialect,
}

impl Allowlist {
    /// An entry that is not one plain command is an error.
    pub fn strict(entries: &[String], dialect: Dialect) -> Result<Self, EntryError> {
        let mut list = Self::empty(dialect);
        for entry in entries {
            list.insert(&listing::words(entry, dialect, HOME)?);
        }
        Ok(list)
    }

    /// Such an entry is taken as its words between spaces.
    pub fn lenient(entries: &[String], dialect: Dialect) -> Self {
        let mut list = Self::empty(dialect);
        for entry in entries {
            let words = listing::words(entry, dialect, HOME)
                .unwrap_or_else(|_| entry.split_whitespace().map(str::to_owned).collect());
            list.insert(&words);
        }
        list
    }

    fn empty(dialect: Dialect) -> Self {
        Self {
            nodes: vec![Node::default()],
            dialect,
        }
    }

    fn insert(&mut self, words: &[String]) {
        if words.is_empty() {
            return;
        }
        let mut node = ROOT;
        for (position, word) in words.iter().enumerate() {
            let key = self.key(word, position).into_owned();
            let new_node = self.nodes.len();
            node = *self.nodes[node].next.entry(key).or_insert(new_node);
            if node == new_node {
                self.nodes.push(Node::default());
            }
        }
        self.nodes[node].ends_entry = true;
    }

    pub fn is_empty(&self) -> bool {
        self.nodes[ROOT].next.is_empty()
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// Windows finds programs in any letter case.
    fn key<'w>(&self, word: &'w str, position: usize) -> Cow<'w, str> {
        if position == 0 && self.dialect == Dialect::Cmd {
            word.to_ascii_lowercase().into()
        } else {
            word.into()
        }
    }

    /// Compares a call with the list. `time make` is covered by the entries `make` and `time make`;
    /// the words counted are those of the call's arguments.
    pub fn find_call(&self, call: &Call<'_>) -> Coverage {
        let coverage = self.find(call.args, call.place.home);
        if call.modifiers.is_empty() {
            return coverage;
        }
        let mut node = ROOT;
        for &word in call.modifiers.words() {
            match self.nodes[node].next.get(word) {
                Some(&next) => node = next,
                None => return coverage,
            }
        }
        match (coverage, self.find_from(node, call.args, call.place.home)) {
            // The longer entry may name a wrapper's command or a shell's script.
            (Coverage::Listed { words: plain }, Coverage::Listed { words }) => Coverage::Listed {
                words: plain.max(words),
            },
            (_, modified) => coverage.or_else(|| modified),
        }
    }

    pub fn find(&self, args: &[Arg], home: Option<&str>) -> Coverage {
        self.find_from(ROOT, args, home)
    }

    fn find_from(&self, node: usize, args: &[Arg], home: Option<&str>) -> Coverage {
        self.walk(node, args, None)
            .or_else(|| self.walk(node, args, home))
    }

    /// With `home`, paths in that directory are looked up the way entries with `~` are filed.
    fn walk(&self, mut node: usize, args: &[Arg], home: Option<&str>) -> Coverage {
        let mut coverage = Coverage::Unlisted { shared: 0 };
        for (position, arg) in args.iter().enumerate() {
            if arg.text.contains(UNKNOWN) {
                break;
            }
            let key = match home.and_then(|home| arg.text.strip_prefix(home)) {
                Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                    [HOME, rest].concat().into()
                }
                _ => self.key(&arg.text, position),
            };
            let Some(&next) = self.nodes[node].next.get(key.as_ref()) else {
                break;
            };
            node = next;
            let words = position + 1;
            if self.nodes[node].ends_entry {
                coverage = Coverage::Listed { words };
            } else if let Coverage::Unlisted { shared } = &mut coverage {
                *shared = words;
            }
        }
        coverage
    }

    pub fn needs_no_listing(&self, call: &Call<'_>) -> bool {
        let harmless = match self.dialect {
            Dialect::Bash | Dialect::Sh => HARMLESS,
            Dialect::Cmd => HARMLESS_IN_CMD,
        };
        let is_harmless = |name: &Arg| list_has(harmless, &self.key(&name.text, 0));
        call.by_shell && call.args.first().is_some_and(is_harmless)
    }
}
