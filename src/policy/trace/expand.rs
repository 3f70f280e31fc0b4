//! Words to arguments: tildes, substitutions, field splitting and quote removal.

use std::borrow::Cow;
use std::rc::Rc;

use super::braces::{self, Piece};
use super::scope::Items;
use super::script::OnError;
use super::{Flow, STEP_COST, Stance, Tracer};
use crate::policy::syntax::{Part, Span, Word};
use crate::policy::value::{Arg, Marks, Stream, UNKNOWN, UNKNOWN_TEXT};

/// A longer `IFS` is no real one, and would make splitting slow.
const MAX_SEPARATORS: usize = 16;

/// A word on its way to becoming arguments.
#[derive(Default)]
pub(super) struct Expansion<'w> {
    pub pieces: Vec<Piece<'w>>,
    pub marks: Marks,
    /// Fields are split and braces are live; not so in assignments and here-documents.
    pub splits: bool,
    pub span: Span,
    loose: bool,
    content: Option<Rc<Stream>>,
}

impl<'w> Expansion<'w> {
    pub fn push(&mut self, text: impl Into<Cow<'w, str>>) {
        self.pieces.push(Piece::Text(text.into()));
    }

    fn arg(&self, text: String) -> Arg {
        Arg {
            loose: self.loose,
            marks: self.marks.clone(),
            content: self.content.clone(),
            ..Arg::new(text, self.span)
        }
    }

    fn fields(&self, pieces: &[Piece<'_>], args: &mut Vec<Arg>) {
        let fields = pieces
            .split(|piece| matches!(piece, Piece::Break))
            .filter(|field| !field.is_empty());
        args.extend(fields.map(|field| self.arg(concatenate(field))));
    }
}

impl Tracer<'_> {
    /// Appends the arguments that `word` becomes.
    pub(super) fn expand(&mut self, word: &Word<'_>, args: &mut Vec<Arg>) -> Flow {
        if let [Part::Bare(text)] = word.parts[..]
            && !text.bytes().any(|byte| matches!(byte, b'{' | b'~' | 0))
        {
            args.push(Arg {
                loose: is_pattern(text),
                ..Arg::new(text, self.locate(word.span))
            });
            return Ok(());
        }
        let mut expansion = self.expansion(word, true)?;
        let pieces = std::mem::take(&mut expansion.pieces);
        // Shells differ on which braces expand, and dash expands none.
        let has_braces = pieces
            .windows(2)
            .any(|pair| matches!(pair, [Piece::Open, next] if !matches!(next, Piece::Close)));
        expansion.loose |= has_braces
            || pieces
                .iter()
                .filter(|piece| matches!(piece, Piece::Close))
                .count()
                > 1;
        if !has_braces {
            expansion.fields(&pieces, args);
        } else if let Some(words) = braces::expand(pieces, |bytes| self.afford(bytes)) {
            words
                .iter()
                .for_each(|pieces| expansion.fields(pieces, args));
        } else {
            args.push(Arg {
                loose: true,
                ..expansion.arg(UNKNOWN.into())
            });
        }
        Ok(())
    }

    /// The word as one string, the way an assignment or a here-document takes it.
    pub(super) fn text_of(&mut self, word: &Word<'_>) -> Flow<Arg> {
        let expansion = self.expansion(word, false)?;
        Ok(Arg {
            loose: false,
            ..expansion.arg(concatenate(&expansion.pieces))
        })
    }

    pub(super) fn array(&mut self, elements: &[Word<'_>]) -> Flow<Vec<Arg>> {
        let mut args = Vec::new();
        for element in elements {
            self.expand(element, &mut args)?;
            if matches!(element.parts[..], [Part::Bare(text), ..] if text.starts_with('[')) {
                self.observer.opaque(
                    "an array subscript is evaluated as code",
                    self.locate(element.span),
                )?;
            }
        }
        Ok(args)
    }

    fn expansion<'w>(&mut self, word: &'w Word<'_>, splits: bool) -> Flow<Expansion<'w>> {
        let mut expansion = Expansion {
            splits,
            span: self.locate(word.span),
            ..Expansion::default()
        };
        self.parts(&word.parts, &mut expansion)?;
        if expansion
            .pieces
            .iter()
            .any(|piece| piece.text().contains(UNKNOWN))
        {
            expansion.marks.merge(&self.script_marks);
        }
        Ok(expansion)
    }

    fn parts<'w>(&mut self, parts: &'w [Part<'_>], expansion: &mut Expansion<'w>) -> Flow {
        let span = expansion.span;
        for (index, part) in parts.iter().enumerate() {
            match part {
                Part::Bare(text) => {
                    let text = if index == 0 {
                        self.tilde(text, parts.len() == 1, expansion)
                    } else {
                        text
                    };
                    expansion.loose |= is_pattern(text);
                    braces::tokenise(text, expansion.splits, &mut expansion.pieces);
                }
                Part::Quoted(text) => expansion.push(text.as_ref()),
                Part::Parameter(parameter) => {
                    self.nested(span, |tracer| tracer.parameter(parameter, expansion))?
                }
                Part::Substitution { body, quoted } => {
                    let output = self.nested(span, |tracer| {
                        tracer.subshell_output(|tracer| tracer.list(body))
                    })?;
                    self.substitute(output, *quoted, expansion);
                }
                Part::Backticks { source, quoted } => {
                    let (code, grammar) = (Arg::new(source.as_ref(), span), self.grammar);
                    let output = self
                        .subshell_output(|tracer| tracer.script(&code, grammar, OnError::Refuse))?;
                    self.substitute(output, *quoted, expansion);
                }
                Part::Arithmetic(expression) => {
                    self.nested(span, |tracer| tracer.arithmetic(expression))?;
                    expansion.push(UNKNOWN_TEXT);
                }
                Part::Process { body, reads: false } => {
                    let output = self.nested(span, |tracer| {
                        tracer.subshell_output(|tracer| tracer.list(body))
                    })?;
                    expansion.marks.merge(&output.marks);
                    expansion.content = Some(Rc::new(output));
                    expansion.push("/dev/fd/63");
                }
                Part::Process { body, reads: true } => {
                    // Most often this is `tee`, which writes what it reads.
                    let input = self.copy_of(&Rc::clone(&self.input));
                    self.fed(body, input, span)?;
                    expansion.push("/dev/fd/63");
                }
                Part::Array(elements) => {
                    let all = self.nested(span, |tracer| tracer.array(elements))?;
                    expansion.marks.merge(&Arg::join(&all).marks);
                    expansion.push(UNKNOWN_TEXT);
                }
            }
        }
        Ok(())
    }

    /// Expands a leading `~` and returns the rest.
    fn tilde<'w>(
        &mut self,
        text: &'w str,
        is_whole_word: bool,
        expansion: &mut Expansion<'w>,
    ) -> &'w str {
        let Some(rest) = text
            .strip_prefix('~')
            .filter(|rest| is_whole_word || rest.contains('/'))
        else {
            return text;
        };
        let (user, rest) = rest.split_at(rest.find(['/', '{']).unwrap_or(rest.len()));
        match self
            .variable("HOME")
            .filter(|home| user.is_empty() && self.afford_items(home))
        {
            Some(home) if home.first() != UNKNOWN_TEXT => expansion.push(home.first().to_owned()),
            // Kept as written, so that it still matches an entry that is written the same way.
            _ if self.stance == Stance::Likely => expansion.push(&text[..=user.len()]),
            _ => expansion.push(UNKNOWN_TEXT),
        }
        rest
    }

    fn subshell_output(&mut self, walk: impl FnOnce(&mut Self) -> Flow) -> Flow<Stream> {
        // What is written here goes to the substitution, not to the files around it.
        let files = std::mem::take(&mut self.files);
        let output = self.captured(|tracer| tracer.isolated(walk));
        self.files = files;
        output
    }

    fn substitute(&mut self, output: Stream, quoted: bool, expansion: &mut Expansion<'_>) {
        expansion.marks.merge(&output.marks);
        let is_usable =
            self.stance == Stance::Likely && !output.approximate && self.afford(output.text.len());
        self.insert(
            if is_usable {
                output.text.trim_end_matches('\n')
            } else {
                UNKNOWN_TEXT
            },
            quoted,
            expansion,
        );
    }

    /// Adds the result of an expansion, splitting it into fields unless it is quoted.
    pub(super) fn insert(&mut self, text: &str, quoted: bool, expansion: &mut Expansion<'_>) {
        if quoted || !expansion.splits {
            return expansion.push(text.to_owned());
        }
        expansion.loose |= text.contains(UNKNOWN) || is_pattern(text);
        let ifs = self.variable("IFS");
        let is_usable = |ifs: &&str| ifs.len() <= MAX_SEPARATORS && !ifs.contains(UNKNOWN);
        let separators = ifs
            .as_ref()
            .map(Items::first)
            .filter(is_usable)
            .unwrap_or(" \t\n");
        // A field takes far more memory than its text, so each is paid for.
        let breaks = text
            .matches(|character| separators.contains(character))
            .count();
        let text = if breaks == 0 || self.afford(breaks * STEP_COST) {
            text
        } else {
            UNKNOWN_TEXT
        };
        for (index, field) in text
            .split(|character| separators.contains(character))
            .enumerate()
        {
            if index > 0 {
                expansion.pieces.push(Piece::Break);
            }
            if !field.is_empty() {
                expansion.push(field.to_owned());
            }
        }
    }

    pub(super) fn afford_items(&mut self, items: &Items) -> bool {
        // The count is paid first, because weighing the items takes that long.
        self.afford(items.texts.len()) && self.afford(items.weight())
    }
}

fn is_pattern(text: &str) -> bool {
    text != "["
        && text
            .bytes()
            .any(|byte| matches!(byte, b'*' | b'?' | b'[' | b'('))
}

fn concatenate(pieces: &[Piece<'_>]) -> String {
    pieces.iter().map(Piece::text).collect()
}
