//! Redirections and the bodies of here-documents.

use std::cell::OnceCell;
use std::rc::Rc;

use super::{
    Descriptor, Parsed, Parser, Part, Problem, Redirect, Span, SyntaxError, Target, Word,
    is_name_byte,
};

/// Longest first, so that none is mistaken for its own prefix.
const OPERATORS: [&str; 12] = [
    "<<<", "<<-", "&>>", "<<", "<>", "<&", ">>", ">|", ">&", "&>", "<", ">",
];

/// A here-document whose body starts after the next newline.
pub(super) struct PendingDocument<'a> {
    delimiter: String,
    expands: bool,
    strips_tabs: bool,
    body: Rc<OnceCell<Word<'a>>>,
}

impl<'a> Parser<'a> {
    pub(super) fn redirect(&mut self) -> Parsed<Option<Redirect<'a>>> {
        if !matches!(self.peek(), Some(b'<' | b'>' | b'&' | b'{' | b'0'..=b'9')) {
            return Ok(None);
        }
        let start = self.at;
        let explicit = self.descriptor();
        let operator = OPERATORS
            .into_iter()
            .find(|operator| self.looking_at(operator));
        let Some(operator) = operator.filter(|_| !self.at_process_substitution()) else {
            self.at = start;
            return Ok(None);
        };
        if operator.starts_with('&') {
            self.note_bashism();
        }
        self.at += operator.len();
        let word = self.required_word()?;
        let target = match operator {
            "<<<" => Target::HereString(word),
            "<<" | "<<-" => self.expect_document(&word, operator == "<<-")?,
            "<" => Target::Read(word),
            "<&" | ">&" => Target::Duplicate(word),
            _ => Target::Write(word),
        };
        let implied = if operator.starts_with('<') {
            Descriptor::Stdin
        } else {
            Descriptor::Stdout
        };
        Ok(Some(Redirect {
            descriptor: explicit.unwrap_or(implied),
            target,
            span: Span::new(start, self.at),
        }))
    }

    /// The `2` of `2>` or the `{fd}` of `{fd}>`.
    fn descriptor(&mut self) -> Option<Descriptor<'a>> {
        let start = self.at;
        let descriptor = if self.eat("{") {
            let name = self.take_while(is_name_byte);
            (!name.is_empty() && self.eat("}")).then_some(Descriptor::Variable(name))
        } else {
            self.take_while(|byte| byte.is_ascii_digit())
                .parse::<u32>()
                .ok()
                .map(|number| match number {
                    0 => Descriptor::Stdin,
                    1 => Descriptor::Stdout,
                    _ => Descriptor::Other,
                })
        };
        self.skip_continuations();
        if descriptor.is_some() && matches!(self.peek(), Some(b'<' | b'>')) {
            return descriptor;
        }
        self.at = start;
        None
    }

    fn expect_document(&mut self, word: &Word<'a>, strips_tabs: bool) -> Parsed<Target<'a>> {
        let written = self.since(word.span.start);
        let has_quotes = |text: &str| text.contains(['\'', '"', '\\']);
        let (delimiter, expands) = match word.literal() {
            Some(text) => (
                text,
                word.parts.iter().all(|part| matches!(part, Part::Bare(_))),
            ),
            // A delimiter is never expanded: `<<$X` ends at a line that reads `$X`.
            None if !has_quotes(written) => (written.to_owned(), true),
            None => match written
                .strip_prefix('"')
                .and_then(|text| text.strip_suffix('"'))
            {
                Some(inner) if !has_quotes(inner) => (inner.to_owned(), false),
                _ => {
                    return Err(SyntaxError {
                        at: word.span.start,
                        problem: Problem::Unexpected,
                    });
                }
            },
        };
        let body = Rc::new(OnceCell::new());
        self.documents.push(PendingDocument {
            delimiter,
            expands,
            strips_tabs,
            body: Rc::clone(&body),
        });
        Ok(Target::HereDocument(body))
    }

    /// Reads the bodies of the here-documents opened on the line that just ended.
    pub(super) fn read_documents(&mut self) -> Parsed<()> {
        for document in std::mem::take(&mut self.documents) {
            let start = self.at;
            let end = self.skip_body(&document)?;
            let mut parts = Vec::new();
            if document.expands {
                self.reread(Span::new(start, end), |parser| {
                    parser.document_text(&mut parts)
                })?;
            } else {
                parts.push(Part::Quoted(
                    self.source.get(start..end).unwrap_or_default().into(),
                ));
            }
            if document.strips_tabs {
                strip_leading_tabs(&mut parts);
            }
            document.body.get_or_init(|| Word {
                parts,
                span: Span::new(start, end),
            });
        }
        Ok(())
    }

    /// Parses `span`, which the cursor has passed, as if nothing followed it.
    pub(super) fn reread(
        &mut self,
        span: Span,
        parse: impl FnOnce(&mut Self) -> Parsed<()>,
    ) -> Parsed<()> {
        let (source, resume) = (self.source, self.at);
        self.rewind(span.start)?;
        self.source = source.get(..span.end).unwrap_or(source);
        let outer = (
            std::mem::take(&mut self.documents),
            std::mem::take(&mut self.partial),
        );
        let parsed = self.nested(parse);
        (self.documents, self.partial) = outer;
        (self.source, self.at) = (source, resume);
        parsed.map_err(|error| match error.problem {
            // No later text can supply what is missing here.
            Problem::Missing(_) if self.partial => SyntaxError {
                at: error.at,
                problem: Problem::Unexpected,
            },
            _ => error,
        })
    }

    /// Moves past the terminator and returns where the body ends.
    fn skip_body(&mut self, document: &PendingDocument<'a>) -> Parsed<usize> {
        let mut joined = String::new();
        while self.peek().is_some() {
            let start = self.at;
            let mut line = self.physical_line();
            let is_continued = |line: &str| {
                document.expands && line.bytes().rev().take_while(|&b| b == b'\\').count() % 2 == 1
            };
            let was_joined = is_continued(line);
            if was_joined {
                joined.clear();
                while is_continued(line) && self.peek().is_some() {
                    joined.push_str(&line[..line.len() - 1]);
                    line = self.physical_line();
                }
                joined.push_str(line);
            }
            let whole = if was_joined { joined.as_str() } else { line };
            let text = if document.strips_tabs {
                whole.trim_start_matches('\t')
            } else {
                whole
            };
            match text.strip_prefix(&document.delimiter) {
                Some("") => {}
                // Inside `$(…)`, bash also ends the body at `EOF)` and reads on from the delimiter.
                Some(rest) if self.in_substitution && rest.contains(')') => {
                    self.note_bashism();
                    if was_joined {
                        return Err(SyntaxError {
                            at: start,
                            problem: Problem::Unexpected,
                        });
                    }
                    self.rewind(start + whole.len() - rest.len())?;
                }
                _ => continue,
            }
            if was_joined {
                self.note_bashism();
            }
            return Ok(start);
        }
        if self.partial {
            return Err(SyntaxError {
                at: self.at,
                problem: Problem::Missing(document.delimiter.clone().into()),
            });
        }
        Ok(self.at)
    }

    fn physical_line(&mut self) -> &'a str {
        let start = self.at;
        self.at = self.line_end(start);
        let line = self.since(start);
        self.eat("\n");
        line
    }
}

fn strip_leading_tabs(parts: &mut [Part<'_>]) {
    let mut at_line_start = true;
    for part in parts {
        let Part::Quoted(text) = part else {
            at_line_start = false;
            continue;
        };
        text.to_mut().retain(|character| {
            let stripped = at_line_start && character == '\t';
            at_line_start = stripped || character == '\n';
            !stripped
        });
    }
}
