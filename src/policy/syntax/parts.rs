//! The parts of a word, stored compactly.

use std::ops::{Deref, DerefMut};
use std::{mem, slice};

use super::{Part, compact};

/// A list of parts. Most words have only one, which then needs no allocation.
#[derive(Debug)]
pub(in crate::policy) enum Parts<'a> {
    One(Part<'a>),
    Many(Vec<Part<'a>>),
}

impl<'a> Parts<'a> {
    /// Quoted text joins the quoted text before it, so that escapes do not each take a part.
    pub(super) fn push(&mut self, part: Part<'a>) {
        if let Part::Quoted(text) = &part
            && let Some(Part::Quoted(before)) = self.last_mut()
        {
            if !text.is_empty() {
                before.to_mut().push_str(text);
            }
            return;
        }
        if self.is_empty() {
            *self = Self::One(part);
            return;
        }
        *self = match mem::take(self) {
            Self::One(first) => Self::Many(vec![first, part]),
            Self::Many(mut parts) => {
                parts.push(part);
                Self::Many(parts)
            }
        };
    }

    pub(super) fn append(&mut self, other: Self) {
        match other {
            Self::One(part) => self.push(part),
            Self::Many(parts) => {
                for part in parts {
                    self.push(part);
                }
            }
        }
    }

    pub(super) fn shrink_to_fit(&mut self) {
        if let Self::Many(parts) = self
            && parts.len() < parts.capacity()
        {
            *parts = compact(mem::take(parts)).into_vec();
        }
    }
}

impl Default for Parts<'_> {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl<'a> Deref for Parts<'a> {
    type Target = [Part<'a>];

    fn deref(&self) -> &Self::Target {
        match self {
            Self::One(part) => slice::from_ref(part),
            Self::Many(parts) => parts,
        }
    }
}

impl DerefMut for Parts<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::One(part) => slice::from_mut(part),
            Self::Many(parts) => parts,
        }
    }
}

impl<'p, 'a> IntoIterator for &'p Parts<'a> {
    type Item = &'p Part<'a>;
    type IntoIter = slice::Iter<'p, Part<'a>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
