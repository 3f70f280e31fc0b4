//! The value of a shell variable.

use std::sync::Arc;

use super::regions::Region;
use crate::policy::value::{Arg, MIN_ALLOCATION_BYTES, Taint, UNKNOWN_TEXT};

/// The memory that an element takes beside its text.
pub(super) const ELEMENT_BYTES: usize = size_of::<String>() + MIN_ALLOCATION_BYTES;

/// One text, or the elements of an array. The default has no elements.
#[derive(Clone, Debug, Default)]
pub(super) struct Value {
    pub texts: Arc<[String]>,
    pub taint: Taint,
    pub if_skipped: Option<IfSkipped>,
}

/// What a variable holds if the `region` that assigned it was skipped.
#[derive(Clone, Debug)]
pub(super) struct IfSkipped {
    pub texts: Arc<[String]>,
    pub region: Region,
}

impl Value {
    pub fn array(texts: Arc<[String]>, taint: Taint) -> Self {
        Self {
            texts,
            taint,
            if_skipped: None,
        }
    }

    pub fn from_args(args: &[Arg]) -> Self {
        let texts = args.iter().map(|arg| arg.text.clone()).collect();
        Self::array(texts, Taint::of_all(args))
    }

    pub fn scalar(text: impl Into<String>, taint: Taint) -> Self {
        Self::array(Arc::new([text.into()]), taint)
    }

    /// One text that came from no command and no input.
    pub fn plain(text: impl Into<String>) -> Self {
        Self::scalar(text, Taint::default())
    }

    pub fn unknown() -> Self {
        Self::plain(UNKNOWN_TEXT)
    }

    /// The first element, which is what `$name` gives.
    pub fn text(&self) -> &str {
        self.texts.first().map_or("", String::as_str)
    }

    /// Whether nothing at all is known of [`Self::text`].
    pub fn is_unknown(&self) -> bool {
        self.text() == UNKNOWN_TEXT
    }

    pub fn memory_bytes(&self) -> usize {
        let elements = self.texts.len() * ELEMENT_BYTES + self.total_len();
        MIN_ALLOCATION_BYTES + elements + self.taint.memory_bytes()
    }

    /// The bytes in the elements, counting a separator after each.
    pub fn total_len(&self) -> usize {
        self.texts.iter().map(|text| text.len() + 1).sum()
    }
}
