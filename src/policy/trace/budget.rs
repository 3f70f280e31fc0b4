//! The limits on work beyond one pass over the text. They are counted in bytes of text, and grow
//! with the size of the request.

use super::observer::Flow;
use crate::policy::syntax::Span;
use crate::policy::verdict::{Objection, Reason};

/// What even a short line may spend. Small, because short lines are judged on the async threads.
const BASE_PRECISION: usize = 32 * 1024;
const BASE_NESTED_CODE: usize = 128 * 1024;
/// What each byte of the request adds.
const PRECISION_PER_BYTE: usize = 3;
const NESTED_CODE_PER_BYTE: usize = 4;
/// What a step costs beside its text.
pub(super) const STEP_COST: usize = 16;

pub(super) struct Budget {
    /// For variables, braces, loop passes and function calls. Once it is spent, values are unknown.
    precision: usize,
    /// Once this is spent the line is refused, because skipping code would let it pass unjudged.
    nested_code: usize,
}

impl Budget {
    pub fn new(line_bytes: usize) -> Self {
        let mut budget = Self {
            precision: BASE_PRECISION,
            nested_code: BASE_NESTED_CODE,
        };
        budget.grow(line_bytes);
        budget
    }

    pub fn grow(&mut self, request_bytes: usize) {
        self.precision += PRECISION_PER_BYTE * request_bytes;
        self.nested_code += NESTED_CODE_PER_BYTE * request_bytes;
    }

    /// Pays for following `bytes` of text that could be left unknown, if there is enough left.
    #[must_use]
    pub fn afford(&mut self, bytes: usize) -> bool {
        let cost = bytes.saturating_add(STEP_COST);
        if cost > self.precision {
            return false;
        }
        self.precision -= cost;
        true
    }

    /// Pays for going through `texts` once, if there is enough left.
    #[must_use]
    pub fn afford_texts(&mut self, texts: &[String]) -> bool {
        // The count is paid first, because adding up the lengths takes that long.
        self.afford(texts.len()) && self.afford(texts.iter().map(|text| text.len() + 1).sum())
    }

    /// Pays for `bytes` of nested code, or objects to it.
    pub fn charge(&mut self, bytes: usize, span: Span) -> Flow {
        if bytes > self.nested_code {
            return Err(Objection::new(Reason::TooDeep, span));
        }
        self.nested_code -= bytes;
        Ok(())
    }
}
