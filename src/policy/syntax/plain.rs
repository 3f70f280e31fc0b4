//! Text that is exactly one line, or exactly one plain command.
//!
//! Direct execution and the entries of every list all decide that here, so that they cannot differ.

use super::{Command, Link, List, Modifiers, Parser, Word};
use crate::policy::Dialect;

/// All of a text that holds one line of commands.
pub(in crate::policy) struct Line<'a> {
    /// Never empty.
    pub steps: List<'a>,
    /// It uses syntax that a plain POSIX shell reads differently.
    pub has_bashism: bool,
    /// A `time`, a `!` or a comment stands before its first command.
    pub has_preamble: bool,
}

/// A program and its arguments: no assignment, redirection, `&` or second command.
pub(in crate::policy) struct PlainCommand<'a> {
    /// Never empty.
    pub words: Box<[Word<'a>]>,
    /// Text with a `time` or `!` says more than its words do, and no user of them may ignore that.
    pub modifiers: Modifiers,
}

impl<'a> Line<'a> {
    /// `None` if the text does not parse, or holds no command or a second line of them.
    pub fn parse(text: &'a str, dialect: Dialect) -> Option<Self> {
        let mut parser = Parser::new(text, 0);
        if dialect == Dialect::Cmd {
            let steps = parser.cmd_list().ok()?;
            return (!steps.is_empty()).then_some(Self {
                steps,
                has_bashism: false,
                has_preamble: false,
            });
        }
        let steps = parser.next_line().ok()??;
        if parser.next_line().ok()?.is_some() {
            return None;
        }
        let preamble = text.get(..steps.first()?.span.start)?;
        Some(Self {
            steps,
            has_preamble: !preamble.trim_ascii().is_empty(),
            has_bashism: parser.bashism().is_some(),
        })
    }

    /// The line's command, if it is exactly one plain command. A `;` after it changes nothing.
    pub fn into_plain_command(self) -> Option<PlainCommand<'a>> {
        let [step] = *Box::<[_; 1]>::try_from(self.steps).ok()?;
        let Command::Simple { assignments, words } = step.command else {
            return None;
        };
        let is_plain = !words.is_empty()
            && assignments.is_empty()
            && step.redirects.is_empty()
            && step.link == Link::Sequence;
        is_plain.then_some(PlainCommand {
            words,
            modifiers: step.modifiers,
        })
    }
}
