//! Words to arguments: tildes, substitutions, field splitting and quote removal.

use std::borrow::Cow;
use std::rc::Rc;

use super::braces::{self, Piece};
use super::budget::STEP_COST;
use super::observer::Flow;
use super::scope::DEFAULT_IFS;
use super::script::OnError;
use super::shell_value::Value;
use super::tracer::{Mode, Tracer};
use crate::policy::syntax::{List, Part, Span, Word};
use crate::policy::value::{Arg, MIN_ALLOCATION_BYTES, Stream, Taint, UNKNOWN, UNKNOWN_TEXT};

/// A longer `IFS` is no real one, and would make splitting slow.
const MAX_IFS_BYTES: usize = 16;
/// The name that bash gives to the first `<(…)` or `>(…)` of a command.
const PROCESS_PATH: &str = "/dev/fd/63";

/// The memory of a piece, with the spare capacity of the list that it is in.
const PIECE_BYTES: usize = 2 * size_of::<Piece<'_>>();
/// Brace expansion takes at most this many bytes of memory for each that it pays to the budget.
const BRACE_BYTES_PER_COST: usize = 16;

/// Whether text may become several arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Splitting {
    On,
    /// In double quotes, assignments and here-documents.
    Off,
}

impl Splitting {
    pub fn unless_quoted(quoted: bool) -> Self {
        if quoted { Self::Off } else { Self::On }
    }
}

/// A word on its way to becoming arguments.
pub(super) struct Expansion<'w> {
    pub pieces: Vec<Piece<'w>>,
    pub taint: Taint,
    pub span: Span,
    /// For the word as a whole. When it is off, braces do not expand either.
    splitting: Splitting,
    /// See [`Arg::may_expand`].
    may_expand: bool,
    /// See [`Arg::content`].
    content: Option<Rc<Stream>>,
}

impl<'w> Expansion<'w> {
    /// Adds text that is not split.
    pub fn push(&mut self, text: impl Into<Cow<'w, str>>) {
        self.pieces.push(Piece::Text(text.into()));
    }

    /// The argument that these pieces of the word make.
    fn arg(&self, pieces: &[Piece<'_>]) -> Arg {
        let text: String = pieces.iter().map(Piece::text).collect();
        Arg {
            may_expand: self.may_expand,
            taint: self.taint.clone(),
            content: self.content.clone(),
            ..Arg::new(text, self.span)
        }
    }
}

impl Tracer<'_> {
    /// Appends the arguments that `word` becomes.
    pub(super) fn expand(&mut self, word: &Word<'_>, args: &mut Vec<Arg>) -> Flow {
        // Most words are plain, and need none of the work below.
        if let [Part::Bare(text)] = word.parts[..]
            && !text.bytes().any(|byte| matches!(byte, b'{' | b'~' | b'\0'))
        {
            let mut arg = Arg::new(text, self.locate(word.span));
            arg.may_expand = is_glob(text);
            return self.push_arg(args, arg);
        }
        let expansion = self.expand_parts(word, Splitting::On)?;
        self.expand_braces(expansion, args)
    }

    /// The word as one string, the way an assignment or a here-document takes it.
    pub(super) fn expand_unsplit(&mut self, word: &Word<'_>) -> Flow<Arg> {
        let mut expansion = self.expand_parts(word, Splitting::Off)?;
        expansion.may_expand = false;
        let arg = expansion.arg(&expansion.pieces);
        self.hold(arg.text.capacity(), arg.span)?;
        Ok(arg)
    }

    /// The elements in `name=(…)`.
    pub(super) fn expand_array(&mut self, elements: &[Word<'_>]) -> Flow<Vec<Arg>> {
        let mut args = Vec::new();
        for element in elements {
            self.expand(element, &mut args)?;
            if matches!(element.parts[..], [Part::Bare(text), ..] if text.starts_with('[')) {
                let why = "an array subscript is evaluated as code";
                self.observer.opaque(why, self.locate(element.span))?;
            }
        }
        Ok(args)
    }

    /// Appends the fields of each word that the braces make.
    fn expand_braces(&mut self, mut expansion: Expansion<'_>, args: &mut Vec<Arg>) -> Flow {
        let pieces = std::mem::take(&mut expansion.pieces);
        let has_braces = braces::has_opening(&pieces);
        // Shells differ on which braces expand, and dash expands none.
        let closers = pieces.iter().filter(|piece| matches!(piece, Piece::Close));
        expansion.may_expand |= has_braces || closers.count() > 1;
        if !has_braces {
            return self.append_fields(&expansion, &pieces, args);
        }
        let max_cost = self.memory_left() / BRACE_BYTES_PER_COST;
        let Some(words) = braces::expand(pieces, &mut self.budget, max_cost) else {
            return self.push_arg(args, expansion.arg(&[Piece::Text(UNKNOWN_TEXT.into())]));
        };
        for word in words {
            self.append_fields(&expansion, &word, args)?;
        }
        Ok(())
    }

    /// Appends an argument for each field of `pieces`, which are of the word being expanded.
    fn append_fields(
        &mut self,
        expansion: &Expansion<'_>,
        pieces: &[Piece<'_>],
        args: &mut Vec<Arg>,
    ) -> Flow {
        for field in pieces.split(|piece| matches!(piece, Piece::FieldEnd)) {
            if !field.is_empty() {
                self.push_arg(args, expansion.arg(field))?;
            }
        }
        Ok(())
    }

    /// Adds unquoted text, in which globs and braces count.
    fn insert_bare<'w>(&mut self, text: &'w str, expansion: &mut Expansion<'w>) -> Flow {
        expansion.may_expand |= is_glob(text);
        if expansion.splitting == Splitting::Off {
            expansion.push(text);
            return Ok(());
        }
        // Each of these is a piece, and so may be the text after it.
        let signs = text.bytes().filter(|byte| b"{,}".contains(byte)).count();
        self.hold(2 * signs * PIECE_BYTES, expansion.span)?;
        braces::tokenise(text, &mut expansion.pieces);
        Ok(())
    }

    fn expand_parts<'w>(
        &mut self,
        word: &'w Word<'_>,
        splitting: Splitting,
    ) -> Flow<Expansion<'w>> {
        let mut expansion = Expansion {
            pieces: Vec::new(),
            taint: Taint::default(),
            span: self.locate(word.span),
            splitting,
            may_expand: false,
            content: None,
        };
        let mut parts = &word.parts[..];
        // The user's name ends at a slash or with the word. If other parts continue it, the tilde
        // is plain text.
        if let [Part::Bare(first), rest @ ..] = parts
            && first.starts_with('~')
            && (rest.is_empty() || first.contains('/'))
        {
            self.expand_tilde(first, &mut expansion)?;
            parts = rest;
        }
        self.hold(parts.len() * PIECE_BYTES, expansion.span)?;
        for part in parts {
            self.expand_part(part, &mut expansion)?;
        }
        let is_unknown = |piece: &Piece<'_>| piece.text().contains(UNKNOWN);
        if expansion.pieces.iter().any(is_unknown) {
            expansion.taint.merge(&self.script_taint);
        }
        Ok(expansion)
    }

    fn expand_part<'w>(&mut self, part: &'w Part<'_>, expansion: &mut Expansion<'w>) -> Flow {
        let span = expansion.span;
        match part {
            Part::Bare(text) => self.insert_bare(text, expansion)?,
            Part::Quoted(text) => expansion.push(text.as_ref()),
            Part::Parameter(parameter) => {
                self.nested(span, |tracer| tracer.parameter(parameter, expansion))?;
            }
            Part::Substitution { body, quoted } => {
                let output = self.list_output(body, span)?;
                self.insert_output(&output, Splitting::unless_quoted(*quoted), expansion)?;
            }
            Part::Backticks { source, quoted } => {
                let output = self.backticks_output(source, span)?;
                self.insert_output(&output, Splitting::unless_quoted(*quoted), expansion)?;
            }
            Part::Arithmetic(expression) => {
                self.nested(span, |tracer| tracer.arithmetic(expression))?;
                expansion.push(UNKNOWN_TEXT);
            }
            Part::Process { body, reads: false } => {
                let output = self.list_output(body, span)?;
                expansion.taint.merge(&output.taint);
                expansion.content = Some(Rc::new(output));
                expansion.push(PROCESS_PATH);
            }
            Part::Process { body, reads: true } => {
                // Most often the command is `tee`, which writes what it reads.
                let input = self.copy_of_input();
                self.reading_process(body, input, span)?;
                expansion.push(PROCESS_PATH);
            }
            Part::Array(elements) => {
                let elements = self.nested(span, |tracer| tracer.expand_array(elements))?;
                expansion.taint.merge(&Taint::of_all(&elements));
                expansion.push(UNKNOWN_TEXT);
            }
        }
        Ok(())
    }

    /// Adds unquoted text that begins with `~` or `~user`.
    fn expand_tilde<'w>(&mut self, text: &'w str, expansion: &mut Expansion<'w>) -> Flow {
        let (prefix, rest) = text.split_at(text.find(['/', '{']).unwrap_or(text.len()));
        if prefix == "~"
            && let Some(home) = self.variable("HOME")
            && self.budget.afford_texts(&home.texts)
            && !home.is_unknown()
        {
            expansion.push(home.text().to_owned());
        } else if self.mode == Mode::Likely {
            // Kept as written, so that it still matches an entry that is written the same way.
            expansion.push(prefix);
        } else {
            expansion.push(UNKNOWN_TEXT);
        }
        self.insert_bare(rest, expansion)
    }

    /// What the body of `$(…)` or `<(…)` writes.
    fn list_output(&mut self, body: &List<'_>, span: Span) -> Flow<Stream> {
        self.nested(span, |tracer| {
            tracer.subshell_output(|tracer| tracer.list(body))
        })
    }

    fn backticks_output(&mut self, source: &str, span: Span) -> Flow<Stream> {
        let code = Arg::new(source, span);
        self.subshell_output(|tracer| tracer.script(&code, tracer.grammar, OnError::Refuse))
    }

    fn subshell_output(&mut self, walk: impl FnOnce(&mut Self) -> Flow) -> Flow<Stream> {
        // What is written here goes to the substitution, not to the files around it.
        let outer_files = std::mem::take(&mut self.files);
        let output = self.captured(|tracer| tracer.isolated(walk));
        self.files = outer_files;
        output
    }

    /// Adds the result of a command substitution.
    fn insert_output(
        &mut self,
        output: &Stream,
        splitting: Splitting,
        expansion: &mut Expansion<'_>,
    ) -> Flow {
        expansion.taint.merge(&output.taint);
        let text = self.followed_text(output).unwrap_or(UNKNOWN_TEXT);
        self.insert(text.trim_end_matches('\n'), splitting, expansion)
    }

    /// Pays for splitting a value into `count` more fields, if there is budget and room for that.
    fn afford_fields(&mut self, count: usize) -> bool {
        // All that a field takes on its way to being judged as an argument.
        const JUDGED_FIELD_BYTES: usize = 640;
        count < self.memory_left() / JUDGED_FIELD_BYTES && self.budget.afford(count * STEP_COST)
    }

    /// Adds the result of an expansion, split into fields if both it and the word allow that.
    pub(super) fn insert(
        &mut self,
        text: &str,
        splitting: Splitting,
        expansion: &mut Expansion<'_>,
    ) -> Flow {
        // A field has a piece for its text and one for its end.
        const FIELD_BYTES: usize = 2 * PIECE_BYTES + MIN_ALLOCATION_BYTES;
        self.hold(FIELD_BYTES + text.len(), expansion.span)?;
        if splitting == Splitting::Off || expansion.splitting == Splitting::Off {
            expansion.push(text.to_owned());
            return Ok(());
        }
        expansion.may_expand |= text.contains(UNKNOWN) || is_glob(text);
        let ifs = self.variable("IFS");
        let separators = match ifs.as_ref().map(Value::text) {
            Some(ifs) if ifs.len() <= MAX_IFS_BYTES && !ifs.contains(UNKNOWN) => ifs,
            _ => DEFAULT_IFS,
        };
        let is_separator = |character| separators.contains(character);
        // A field takes far more memory than its text, so each is paid for.
        let extra_fields = text.matches(is_separator).count();
        if extra_fields > 0 && !self.afford_fields(extra_fields) {
            expansion.push(UNKNOWN_TEXT);
            return Ok(());
        }
        self.hold(extra_fields * FIELD_BYTES, expansion.span)?;
        for (index, field) in text.split(is_separator).enumerate() {
            if index > 0 {
                expansion.pieces.push(Piece::FieldEnd);
            }
            if !field.is_empty() {
                expansion.push(field.to_owned());
            }
        }
        Ok(())
    }
}

/// Whether the shell may replace unquoted `text` with the names of files.
fn is_glob(text: &str) -> bool {
    let is_special = |byte| matches!(byte, b'*' | b'?' | b'[' | b'(');
    // A lone `[` is the test command.
    text != "[" && text.bytes().any(is_special)
}
