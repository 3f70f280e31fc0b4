//! Changes one list in the text of `terminal.json`, and leaves the rest as its author wrote it.

use std::collections::HashSet;

use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObjectProp, CstRootNode};

use super::{
    default_blacklist,
    parse::{ParseError, SYNTAX},
};

#[derive(Clone, Debug)]
pub enum BlacklistEdit {
    Change {
        add: Vec<String>,
        remove: Vec<String>,
    },
    Replace(Vec<String>),
    Reset,
}

impl BlacklistEdit {
    /// The new list, or `None` for the default one. New entries are trimmed, and entries that stay
    /// keep their bytes.
    pub fn apply(&self, current: &[String]) -> Option<Vec<String>> {
        match self {
            Self::Reset => None,
            Self::Change { add, remove } => {
                let removed: HashSet<_> = remove.iter().map(|entry| identity(entry)).collect();
                let mut kept = current.to_vec();
                kept.retain(|entry| !removed.contains(&identity(entry)));
                Some(with_new(kept, add.iter().map(|entry| entry.trim())))
            }
            Self::Replace(entries) => {
                // A default entry that comes back, as after "reset" in an editor, gets its bytes
                // back too.
                let defaults = default_blacklist();
                let known: HashSet<_> = current.iter().chain(&defaults).collect();
                let spellings = entries.iter().map(|entry| {
                    if known.contains(entry) {
                        entry.as_str()
                    } else {
                        entry.trim()
                    }
                });
                Some(with_new(Vec::new(), spellings))
            }
        }
    }
}

/// Adds the entries that are neither blank nor in the list already.
fn with_new<'a>(mut list: Vec<String>, entries: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen: HashSet<_> = list.iter().map(|entry| identity(entry)).collect();
    for entry in entries.filter(|entry| !entry.trim().is_empty()) {
        if seen.insert(identity(entry)) {
            list.push(entry.to_owned());
        }
    }
    list
}

/// Entries match in any letter case, but in a regular expression `\s` and `\S` are opposites.
fn identity(entry: &str) -> String {
    let entry = entry.trim();
    let lower = entry.to_lowercase();
    if lower.starts_with("re:") && lower.contains('\\') {
        entry.to_owned()
    } else {
        lower
    }
}

/// `text` with the list under `key` set, or removed if `None`.
pub fn with_list(text: &str, key: &str, list: Option<&[String]>) -> Result<String, ParseError> {
    let root = CstRootNode::parse(text, &SYNTAX)
        .map_err(|error| ParseError::at(text, error.range().start, error.kind()))?;
    let object = root.object_value_or_set();
    object.ensure_multiline();
    let has_key = |property: &CstObjectProp| {
        property
            .decoded_name()
            .is_some_and(|name| name.eq_ignore_ascii_case(key))
    };
    match (object.properties().into_iter().find(has_key), list) {
        (Some(property), Some(list)) => set_list(&property, key, list),
        (None, Some(list)) => set_list(&object.append(key, CstInputValue::Null), key, list),
        (Some(property), None) => property.remove(),
        (None, None) => {}
    }
    Ok(root.to_string())
}

fn set_list(property: &CstObjectProp, key: &str, list: &[String]) {
    if let Some(name) = property.name().and_then(|name| name.as_string_lit()) {
        name.set_raw_value(format!("{key:?}"));
    }
    // Entry by entry is slower, and is only needed to keep comments.
    if let Some(array) = property.array_value()
        && array.children().iter().any(CstNode::is_comment)
    {
        edit_entry_by_entry(&array, list);
        return;
    }
    let entries = list.iter().map(|entry| entry.as_str().into());
    property.set_value(CstInputValue::Array(entries.collect()));
    if !list.is_empty()
        && let Some(array) = property.array_value()
    {
        array.ensure_multiline();
    }
}

fn edit_entry_by_entry(array: &CstArray, list: &[String]) {
    let mut wanted = list.iter().peekable();
    for element in array.elements() {
        let value = element
            .as_string_lit()
            .and_then(|literal| literal.decoded_value().ok());
        if wanted
            .peek()
            .is_some_and(|&next| Some(next) == value.as_ref())
        {
            wanted.next();
        } else {
            element.remove();
        }
    }
    for entry in wanted {
        array.append(entry.as_str().into());
    }
}
