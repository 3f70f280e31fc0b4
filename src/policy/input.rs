//! Text typed into a shell that is already running.

use std::borrow::Cow;

use super::blacklist::Judge;
use super::syntax::{Parser, Problem, Span};
use super::trace::{Flow, Observer, Scope, Stance, Tracer};
use super::verdict::{Objection, Reason};
use super::{Dialect, Policy, Refusal};

/// The longest command that may be left unfinished between writes.
const MAX_PENDING_BYTES: usize = 2 << 20;
/// How much is remembered of the variables and functions that earlier commands set.
const MAX_SCOPE_BYTES: usize = 16 << 10;
/// An unfinished command is parsed again when a line may complete it. Each byte typed pays for this many bytes of
/// that, on top of a fixed allowance, which keeps the total linear.
const REREADS_PER_BYTE: usize = 64;
const BASE_REREADS: usize = 16 << 20;
const SHORT_COMMAND_BYTES: usize = 4096;

const INTERRUPT: u8 = 0x03;
const END_OF_FILE: u8 = 0x04;
const BACKSPACE: u8 = 0x08;
const KILL_LINE: u8 = 0x15;
const ERASE_WORD: u8 = 0x17;
const DELETE: u8 = 0x7f;
/// What a terminal sends around pasted text.
const PASTE_BRACKETS: [&[u8]; 2] = [b"\x1b[200~", b"\x1b[201~"];

/// Checks what is written to a shell against the blacklist, a complete command at a time.
///
/// It follows the terminal's own editing keys, but not history, completion or cursor movement.
#[derive(Clone, Debug, Default)]
pub struct ShellInput {
    /// Whole lines that do not yet make a complete command.
    lines: String,
    /// The line being typed.
    typed: Vec<u8>,
    state: State,
}

#[derive(Clone, Debug, Default)]
struct State {
    /// `lines` stays incomplete until a line holds this.
    awaited: Cow<'static, str>,
    rereads: usize,
    scope: Option<Scope>,
}

/// The effect of one write, kept apart until all of it has passed. It borrows what was pending, so that a small
/// write costs little however much that is.
struct Draft<'a> {
    policy: &'a Policy,
    directory: &'a str,
    old_lines: &'a str,
    new_lines: String,
    old_typed: &'a [u8],
    new_typed: Vec<u8>,
    /// How much of `new_lines` has been looked at.
    checked: usize,
    state: Cow<'a, State>,
}

impl ShellInput {
    /// Takes one write. `directory` is where the shell started.
    ///
    /// # Errors
    ///
    /// If the write would complete a command that the blacklist refuses. None of it may then be forwarded, and the
    /// guard is as it was before. Text that does not parse passes, because it may be meant for another program.
    pub fn admit(&mut self, policy: &Policy, directory: &str, text: &[u8]) -> Result<(), Refusal> {
        let mut draft = self.draft(policy, directory);
        for &byte in text {
            draft.key(byte)?;
        }
        draft.check_lines()?;
        if draft.old_lines.len()
            + draft.new_lines.len()
            + draft.old_typed.len()
            + draft.new_typed.len()
            > MAX_PENDING_BYTES
        {
            return Err(Objection::new(Reason::Unfinished, Span::default()).explain(""));
        }
        let Draft {
            old_lines,
            new_lines,
            old_typed,
            new_typed,
            state,
            ..
        } = draft;
        let (kept_lines, kept_typed) = (old_lines.len(), old_typed.len());
        if let Cow::Owned(state) = state {
            self.state = state;
        }
        self.lines.truncate(kept_lines);
        self.lines.push_str(&new_lines);
        self.typed.truncate(kept_typed);
        self.typed.extend(new_typed);
        Ok(())
    }

    /// Checks what the shell would run if its input were closed now: a last line needs no newline.
    ///
    /// # Errors
    ///
    /// If the blacklist refuses that; the input should then stay open.
    pub fn admit_close(&self, policy: &Policy, directory: &str) -> Result<(), Refusal> {
        self.draft(policy, directory).check_end()
    }

    fn draft<'a>(&'a self, policy: &'a Policy, directory: &'a str) -> Draft<'a> {
        Draft {
            policy,
            directory,
            old_lines: &self.lines,
            new_lines: String::new(),
            old_typed: &self.typed,
            new_typed: Vec::new(),
            checked: 0,
            state: Cow::Borrowed(&self.state),
        }
    }
}

impl Draft<'_> {
    fn key(&mut self, byte: u8) -> Result<(), Refusal> {
        match byte {
            b'\n' | b'\r' => {
                let line = self.typed_line();
                self.new_lines.extend([&line, "\n"]);
                self.clear_typed();
            }
            INTERRUPT => {
                self.check_lines()?;
                self.clear_typed();
                self.keep_lines(String::new(), "".into());
            }
            END_OF_FILE => self.check_end()?,
            KILL_LINE => self.clear_typed(),
            BACKSPACE | DELETE => {
                self.erase_while(|byte| byte & 0xc0 == 0x80, 3);
                self.erase_while(|_| true, 1);
            }
            ERASE_WORD => {
                self.erase_while(|byte| byte.is_ascii_whitespace(), usize::MAX);
                self.erase_while(|byte| !byte.is_ascii_whitespace(), usize::MAX);
            }
            // The shell drops it.
            0 => {}
            _ => {
                self.new_typed.push(byte);
                if let Some(bracket) = PASTE_BRACKETS
                    .iter()
                    .find(|it| byte == b'~' && self.new_typed.ends_with(it))
                {
                    self.new_typed
                        .truncate(self.new_typed.len() - bracket.len());
                }
            }
        }
        Ok(())
    }

    fn typed_line(&self) -> String {
        String::from_utf8_lossy(&[self.old_typed, &self.new_typed].concat()).into_owned()
    }

    fn clear_typed(&mut self) {
        self.old_typed = &[];
        self.new_typed.clear();
    }

    fn erase_while(&mut self, erases: impl Fn(u8) -> bool, at_most: usize) {
        for _ in 0..at_most {
            match (self.new_typed.last(), self.old_typed.split_last()) {
                (Some(&last), _) if erases(last) => {
                    self.new_typed.truncate(self.new_typed.len() - 1)
                }
                (None, Some((&last, rest))) if erases(last) => self.old_typed = rest,
                _ => return,
            }
        }
    }

    fn keep_lines(&mut self, lines: String, awaited: Cow<'static, str>) {
        (self.old_lines, self.checked, self.new_lines) = ("", lines.len(), lines);
        if !awaited.is_empty() || !self.state.awaited.is_empty() || self.state.rereads > 0 {
            let state = self.state.to_mut();
            state.awaited = awaited;
            state.rereads = if self.new_lines.is_empty() {
                0
            } else {
                state.rereads
            };
        }
    }

    /// Accounts for parsing `bytes` of unfinished text once more.
    fn reread(&mut self, bytes: usize) -> Result<(), Refusal> {
        let state = self.state.to_mut();
        state.rereads += bytes;
        if state.rereads > BASE_REREADS + REREADS_PER_BYTE * bytes {
            return Err(Objection::new(Reason::Unfinished, Span::default()).explain(""));
        }
        Ok(())
    }

    /// Judges the commands that the new lines complete.
    fn check_lines(&mut self) -> Result<(), Refusal> {
        let fresh = &self.new_lines[self.checked..];
        // A syntax error also ends a command, but only a short one is worth parsing again for that.
        let is_short = self.old_lines.len() + self.checked < SHORT_COMMAND_BYTES;
        // A continued line could split the awaited word.
        let may_complete = is_short
            || fresh.contains(self.state.awaited.as_ref())
            || fresh.contains("\\\n")
            || self.old_lines.ends_with("\\\n");
        if fresh.is_empty() || !may_complete {
            self.checked = self.new_lines.len();
            return Ok(());
        }
        self.reread(self.old_lines.len() + self.checked)?;
        let text = [self.old_lines, &self.new_lines].concat();
        let (unfinished, awaited, scope) = self.judge(&text, Parser::partial(&text))?;
        self.state.to_mut().scope = Some(scope);
        self.keep_lines(text[unfinished..].to_owned(), awaited);
        Ok(())
    }

    fn check_end(&mut self) -> Result<(), Refusal> {
        self.check_lines()?;
        let text = [self.old_lines, &self.new_lines, &self.typed_line()].concat();
        if text.is_empty() {
            return Ok(());
        }
        self.reread(text.len())?;
        self.judge(&text, Parser::new(&text, 0)).map(drop)
    }

    /// Returns where the unfinished rest of `text` starts, what it waits for, and the shell's state before it.
    fn judge(
        &self,
        text: &str,
        mut parser: Parser<'_>,
    ) -> Result<(usize, Cow<'static, str>, Scope), Refusal> {
        let scope = self
            .state
            .scope
            .clone()
            .unwrap_or_else(|| Scope::running(self.directory));
        let mut judge = Judge::new(&self.policy.blacklist, text);
        let mut tracer = Tracer::new(&mut judge, &|_| None, text, Stance::Likely, scope);
        let traced = match self.policy.dialect {
            Dialect::Bash | Dialect::Sh => complete_commands(&mut tracer, &mut parser),
            Dialect::Cmd if text.ends_with("^\n") => Ok((0, "".into())),
            Dialect::Cmd => tracer.cmd_lines().map(|()| (text.len(), "".into())),
        };
        let mut scope = tracer.into_scope();
        scope.settle(MAX_SCOPE_BYTES);
        let finished = traced.and_then(|(end, awaited)| {
            judge.script(&text[..end], Span::new(0, end))?;
            Ok((end, awaited, scope))
        });
        // The span would refer to text that the caller never sent in one piece.
        finished.map_err(|objection| Refusal {
            span: None,
            ..objection.explain(text)
        })
    }
}

fn complete_commands(
    tracer: &mut Tracer<'_>,
    parser: &mut Parser<'_>,
) -> Flow<(usize, Cow<'static, str>)> {
    loop {
        let start = parser.position();
        match parser.next_line() {
            Ok(Some(list)) => tracer.typed(&list)?,
            Ok(None) => return Ok((parser.position(), "".into())),
            Err(error) => match error.problem {
                Problem::Missing(awaited) => return Ok((start, awaited)),
                Problem::TooDeep => return Err(Objection::new(Reason::TooDeep, Span::default())),
                Problem::Unexpected => parser.recover(),
            },
        }
    }
}
