//! Text typed into a shell that is already running.

use std::borrow::Cow;

use super::blacklist::Judge;
use super::syntax::{Parser, Problem, Span};
use super::trace::{Flow, Mode, Observer, Scope, Tracer};
use super::verdict::{Objection, Reason};
use super::{Dialect, MAX_SCRIPT_BYTES, Policy, Refusal};

/// How much is remembered of the variables and functions that earlier commands set.
const MAX_SCOPE_BYTES: usize = 16 << 10;

/// An unfinished command is parsed again when a line may complete it. Each byte typed pays for this
/// many bytes of that, on top of a fixed allowance, which keeps the total linear.
const REREADS_PER_BYTE: usize = 64;
const BASE_REREADS: usize = 16 << 20;
const SHORT_COMMAND_BYTES: usize = 4096;

/// Each Ctrl-C and Ctrl-D in a write has the text before it judged separately. A write may have its
/// own text and what was pending judged this many times, which bounds what one write costs.
const PASSES_PER_WRITE: usize = 4;
/// What judging even a short text may cost, in bytes.
const PASS_COST: usize = 8 << 10;
/// How many short texts any write may have judged.
const SHORT_PASSES_PER_WRITE: usize = 8;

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
/// It follows the terminal's own editing keys, but not history, completion or cursor movement. A
/// clone copies the unfinished text, and at most 16 KiB of variables and functions.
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
    /// How many bytes of the unfinished command have been parsed again.
    rereads: usize,
    scope: Option<Scope>,
}

/// The effect of one write, kept apart until all of it has passed. It borrows what was pending, so
/// that a small write costs little however much that is.
struct Draft<'a> {
    policy: &'a Policy,
    directory: &'a str,
    old_lines: &'a str,
    new_lines: String,
    old_typed: &'a [u8],
    new_typed: Vec<u8>,
    /// How much of `new_lines` has been looked at.
    checked: usize,
    /// How many more bytes this write may have judged.
    judging_left: usize,
    state: Cow<'a, State>,
}

/// The end of a text, after its last complete command.
struct Unfinished {
    start: usize,
    /// What must be typed before it can be complete; empty if anything might do.
    awaited: Cow<'static, str>,
}

impl Unfinished {
    fn at(start: usize) -> Self {
        Self {
            start,
            awaited: "".into(),
        }
    }
}

impl ShellInput {
    /// Takes one write. `directory` is where the shell started.
    ///
    /// # Errors
    ///
    /// If the write is longer than [`MAX_SCRIPT_BYTES`], or would complete a command that the
    /// blacklist refuses. None of it may then be forwarded, and `self` is as it was before. Text
    /// that does not parse passes, because it may be meant for another program.
    pub fn check_write(
        &mut self,
        policy: &Policy,
        directory: &str,
        text: &[u8],
    ) -> Result<(), Refusal> {
        if text.len() > MAX_SCRIPT_BYTES {
            return Err(refusal(Reason::WriteTooLong));
        }
        let mut draft = self.draft(policy, directory, text.len());
        let mut previous = None;
        for &byte in text {
            // A second Ctrl-D would only have the same text judged again.
            if byte != END_OF_FILE || previous != Some(END_OF_FILE) {
                draft.press(byte)?;
            }
            previous = Some(byte);
        }
        draft.check_lines()?;
        if draft.pending_bytes() > MAX_SCRIPT_BYTES {
            return Err(refusal(Reason::Unfinished));
        }

        let kept_lines = draft.old_lines.len();
        let kept_typed = draft.old_typed.len();
        let Draft {
            new_lines,
            new_typed,
            state,
            ..
        } = draft;
        if let Cow::Owned(state) = state {
            self.state = state;
        }
        self.lines.truncate(kept_lines);
        self.lines.push_str(&new_lines);
        self.typed.truncate(kept_typed);
        self.typed.extend(new_typed);
        // A shell that was once sent a long command does not keep the memory for it.
        if self.pending_bytes() < SHORT_COMMAND_BYTES {
            self.lines.shrink_to(SHORT_COMMAND_BYTES);
            self.typed.shrink_to(SHORT_COMMAND_BYTES);
        }
        Ok(())
    }

    /// Checks what the shell would run if its input were closed now: a last line needs no newline.
    ///
    /// # Errors
    ///
    /// If the blacklist refuses that; the input should then stay open.
    pub fn check_close(&self, policy: &Policy, directory: &str) -> Result<(), Refusal> {
        self.draft(policy, directory, 0).check_end()
    }

    /// The length of the unfinished text, all of which the next write or close may have parsed.
    /// It is at most [`MAX_SCRIPT_BYTES`].
    pub fn pending_bytes(&self) -> usize {
        self.lines.len() + self.typed.len()
    }

    fn draft<'a>(&'a self, policy: &'a Policy, directory: &'a str, written: usize) -> Draft<'a> {
        let text_bytes = self.pending_bytes() + written;
        Draft {
            policy,
            directory,
            old_lines: &self.lines,
            new_lines: String::new(),
            old_typed: &self.typed,
            new_typed: Vec::new(),
            checked: 0,
            judging_left: PASSES_PER_WRITE * text_bytes + SHORT_PASSES_PER_WRITE * PASS_COST,
            state: Cow::Borrowed(&self.state),
        }
    }
}

impl Draft<'_> {
    fn pending_bytes(&self) -> usize {
        self.old_lines.len() + self.new_lines.len() + self.old_typed.len() + self.new_typed.len()
    }

    /// Does what the terminal does with one byte.
    fn press(&mut self, byte: u8) -> Result<(), Refusal> {
        match byte {
            b'\n' | b'\r' => {
                let line = self.typed_line();
                self.new_lines.push_str(&line);
                self.new_lines.push('\n');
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
                self.erase_while(is_utf8_continuation, 3);
                self.erase_while(|_| true, 1);
            }
            ERASE_WORD => {
                self.erase_while(|byte| byte.is_ascii_whitespace(), usize::MAX);
                self.erase_while(|byte| !byte.is_ascii_whitespace(), usize::MAX);
            }
            // The shell drops it.
            0 => {}
            b'~' => {
                self.new_typed.push(byte);
                self.erase_paste_bracket();
            }
            _ => self.new_typed.push(byte),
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

    fn erase_paste_bracket(&mut self) {
        for bracket in PASTE_BRACKETS {
            if let Some(before) = self.new_typed.strip_suffix(bracket) {
                self.new_typed.truncate(before.len());
                return;
            }
        }
    }

    fn erase_while(&mut self, erases: impl Fn(u8) -> bool, at_most: usize) {
        for _ in 0..at_most {
            match (self.new_typed.last(), self.old_typed.split_last()) {
                (Some(&last), _) if erases(last) => {
                    self.new_typed.pop();
                }
                (None, Some((&last, rest))) if erases(last) => self.old_typed = rest,
                _ => return,
            }
        }
    }

    /// Makes `lines` the only whole lines that are pending.
    fn keep_lines(&mut self, lines: String, awaited: Cow<'static, str>) {
        self.old_lines = "";
        self.checked = lines.len();
        self.new_lines = lines;
        // Changing the state copies it.
        if awaited.is_empty() && self.state.awaited.is_empty() && self.state.rereads == 0 {
            return;
        }
        let state = self.state.to_mut();
        state.awaited = awaited;
        if self.new_lines.is_empty() {
            state.rereads = 0;
        }
    }

    /// Pays for parsing `bytes` of unfinished text once more.
    fn charge_reread(&mut self, bytes: usize) -> Result<(), Refusal> {
        let state = self.state.to_mut();
        state.rereads += bytes;
        if state.rereads > BASE_REREADS + REREADS_PER_BYTE * bytes {
            return Err(refusal(Reason::Unfinished));
        }
        Ok(())
    }

    /// Pays for judging `bytes` of text in this write.
    fn charge_pass(&mut self, bytes: usize) -> Result<(), Refusal> {
        let Some(left) = self.judging_left.checked_sub(bytes + PASS_COST) else {
            return Err(refusal(Reason::TooManyInterruptions));
        };
        self.judging_left = left;
        Ok(())
    }

    /// Judges the commands that the new lines complete.
    fn check_lines(&mut self) -> Result<(), Refusal> {
        if !self.may_complete_command() {
            self.checked = self.new_lines.len();
            return Ok(());
        }
        self.charge_reread(self.old_lines.len() + self.checked)?;
        let text = [self.old_lines, &self.new_lines].concat();
        let (unfinished, scope) = self.judge(&text, Parser::partial(&text))?;
        self.state.to_mut().scope = Some(scope);
        self.keep_lines(text[unfinished.start..].to_owned(), unfinished.awaited);
        Ok(())
    }

    /// Whether the lines not yet looked at are a reason to parse all that is pending.
    fn may_complete_command(&self) -> bool {
        let unchecked = &self.new_lines[self.checked..];
        if unchecked.is_empty() {
            return false;
        }
        // A syntax error also ends a command, but only a short one is worth parsing again for that.
        let is_short = self.old_lines.len() + self.checked < SHORT_COMMAND_BYTES;
        // A continued line could split the awaited word.
        let is_continued = unchecked.contains("\\\n") || self.old_lines.ends_with("\\\n");
        is_short || is_continued || unchecked.contains(self.state.awaited.as_ref())
    }

    /// Judges all that is pending, as the shell would run it at the end of its input.
    fn check_end(&mut self) -> Result<(), Refusal> {
        self.check_lines()?;
        let text = [self.old_lines, &self.new_lines, &self.typed_line()].concat();
        if text.is_empty() {
            return Ok(());
        }
        self.charge_reread(text.len())?;
        self.judge(&text, Parser::new(&text, 0))?;
        Ok(())
    }

    /// Returns the unfinished rest of `text`, and the shell's state before it.
    fn judge(&mut self, text: &str, parser: Parser<'_>) -> Result<(Unfinished, Scope), Refusal> {
        self.charge_pass(text.len())?;
        self.trace(text, parser).map_err(|objection| Refusal {
            // It would refer to text that the caller never sent in one piece.
            span: None,
            ..objection.explain(text)
        })
    }

    fn trace(&self, text: &str, parser: Parser<'_>) -> Flow<(Unfinished, Scope)> {
        let scope = match &self.state.scope {
            Some(scope) => scope.clone(),
            None => Scope::running(self.directory),
        };
        let mut judge = Judge::new(&self.policy.blacklist, text);
        let mut tracer = Tracer::new(&mut judge, &|_| None, text, Mode::Likely, scope);
        let unfinished = match self.policy.dialect {
            Dialect::Bash | Dialect::Sh => trace_complete_commands(&mut tracer, parser)?,
            Dialect::Cmd if text.ends_with("^\n") => Unfinished::at(0),
            Dialect::Cmd => {
                tracer.cmd_lines()?;
                Unfinished::at(text.len())
            }
        };
        let mut scope = tracer.into_scope();
        scope.prepare_to_keep(MAX_SCOPE_BYTES);
        judge.script(&text[..unfinished.start], Span::new(0, unfinished.start))?;
        Ok((unfinished, scope))
    }
}

fn trace_complete_commands(tracer: &mut Tracer<'_>, mut parser: Parser<'_>) -> Flow<Unfinished> {
    loop {
        let start = parser.position();
        parser.limit_tree(tracer.memory_left());
        match parser.next_line() {
            Ok(Some(list)) => tracer.typed(&list, parser.tree_bytes())?,
            Ok(None) => return Ok(Unfinished::at(parser.position())),
            Err(error) => match error.problem {
                Problem::Missing(awaited) => return Ok(Unfinished { start, awaited }),
                Problem::TooDeep => return Err(Objection::new(Reason::TooDeep, Span::default())),
                Problem::TooLarge => return Err(Objection::new(Reason::TooLarge, Span::default())),
                Problem::Unexpected => parser.recover(),
            },
        }
    }
}

fn refusal(reason: Reason) -> Refusal {
    Objection::new(reason, Span::default()).explain("")
}

fn is_utf8_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}
