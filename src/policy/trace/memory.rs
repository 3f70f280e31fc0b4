//! The limit on the memory that a trace holds at one time.
//!
//! Trees, arguments and variables take up to a hundred times the size of their text. Whatever
//! builds them first counts them here, by an estimate on the high side. Past the limit the line is
//! refused, because leaving anything out would let it pass unjudged.

use super::observer::Flow;
use super::tracer::Tracer;
use crate::policy::syntax::{MAX_MEMORY_BYTES, Parser, Span};
use crate::policy::value::{Arg, MIN_ALLOCATION_BYTES, Taint};
use crate::policy::verdict::{Objection, Reason};

/// What finding and judging a command's options and operands takes for each argument, and for each
/// letter of `-abc` or switch of `/a/b/c`.
const READ_ARG_BYTES: usize = 192;
const READ_FLAG_BYTES: usize = 128;

impl<'t> Tracer<'t> {
    /// How much more memory may be taken.
    pub fn memory_left(&self) -> usize {
        let used = self.held_bytes
            + self.scope.memory_bytes()
            + self.numeric_use.memory_bytes()
            + self.captured_bytes();
        MAX_MEMORY_BYTES.saturating_sub(used)
    }

    /// What the enclosing pipe or substitution has received so far.
    pub(super) fn captured_bytes(&self) -> usize {
        let capture = self.output.as_ref();
        capture.map_or(0, |capture| 2 * capture.stream.text.len())
    }

    /// Objects unless `bytes` can be taken for a moment.
    pub(super) fn check_room(&self, bytes: usize, span: Span) -> Flow {
        if bytes >= self.memory_left() {
            return Err(Objection::new(Reason::TooLarge, span));
        }
        Ok(())
    }

    /// Counts `bytes` until the enclosing [`Self::releasing`] ends, as one does with each command.
    pub(super) fn hold(&mut self, bytes: usize, span: Span) -> Flow {
        self.check_room(bytes, span)?;
        self.held_bytes += bytes;
        Ok(())
    }

    /// Walks code while `bytes` more are held, and then releases those and all that it held.
    pub(super) fn releasing(&mut self, bytes: usize, walk: impl FnOnce(&mut Self) -> Flow) -> Flow {
        let held_before = self.held_bytes;
        self.held_bytes += bytes;
        let walked = walk(self);
        self.held_bytes = held_before;
        walked
    }

    /// Appends an argument, if there is room for it.
    pub(super) fn push_arg(&mut self, args: &mut Vec<Arg>, arg: Arg) -> Flow {
        self.hold(arg_bytes(arg.text.len(), &arg.taint), arg.span)?;
        args.push(arg);
        Ok(())
    }

    /// Counts a copy of `args`.
    pub(super) fn hold_args(&mut self, args: &[Arg], span: Span) -> Flow {
        let each = args.iter().map(|arg| arg_bytes(arg.text.len(), &arg.taint));
        self.hold(each.sum(), span)
    }

    /// Objects unless there is room to read `args` as a command.
    pub(super) fn check_room_to_read(&self, args: &[Arg], span: Span) -> Flow {
        let flags: usize = args.iter().map(|arg| most_flags_in(&arg.text)).sum();
        self.check_room(args.len() * READ_ARG_BYTES + flags * READ_FLAG_BYTES, span)
    }

    /// A parser for nested text, which builds no tree that there is no room for.
    pub(super) fn parser<'a>(&self, text: &'a str) -> Parser<'a> {
        let mut parser = Parser::new(text, self.depth);
        parser.limit_tree(self.memory_left());
        parser
    }
}

/// The memory of an argument, with the spare capacity of the list that it is in.
pub(super) fn arg_bytes(text_bytes: usize, taint: &Taint) -> usize {
    2 * size_of::<Arg>() + MIN_ALLOCATION_BYTES + 2 * text_bytes + taint.memory_bytes()
}

fn most_flags_in(word: &str) -> usize {
    match word.as_bytes() {
        [b'-', b'-', ..] => 0,
        [b'-' | b'+', letters @ ..] => letters.len(),
        [b'/', _, b'/' | b':', ..] => word.matches('/').count(),
        _ => 0,
    }
}
