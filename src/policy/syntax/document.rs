//! Here-documents, and other text that is expanded as their bodies are.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::mem;
use std::rc::Rc;

use super::word::Quoting;
use super::{Parsed, Parser, Part, Parts, Problem, Span, Target, Word};

/// A here-document whose body starts after the next newline.
pub(super) struct PendingDocument<'a> {
    delimiter: Delimiter,
    strips_tabs: bool,
    body: Rc<OnceCell<Word<'a>>>,
}

/// The word that ends a here-document.
struct Delimiter {
    text: String,
    /// Quotes anywhere in it keep the body from being expanded.
    is_quoted: bool,
}

impl Delimiter {
    /// `None` for a word that mixes quotes and expansions in a way that we do not follow.
    fn new(word: &Word<'_>, written: &str) -> Option<Self> {
        if let Some(text) = word.literal() {
            let is_quoted = !word.parts.iter().all(|part| matches!(part, Part::Bare(_)));
            return Some(Self { text, is_quoted });
        }
        // A delimiter is never expanded: `<<$X` ends at a line that reads `$X`.
        let inside_quotes = written
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        let text = inside_quotes.unwrap_or(written);
        if text.contains(['\'', '"', '\\']) {
            return None;
        }
        Some(Self {
            text: text.to_owned(),
            is_quoted: inside_quotes.is_some(),
        })
    }
}

impl<'a> Parser<'a> {
    /// All of the text as one word, expanded the way a here-document is.
    pub(in crate::policy) fn document(&mut self) -> Parsed<Word<'a>> {
        let mut parts = Parts::default();
        self.quoted_text(&mut parts, Quoting::Document)?;
        self.finish_word(parts, self.span_since(0))
    }

    /// Notes a here-document to be read at the end of the line. `word` is its delimiter.
    pub(super) fn expect_document(
        &mut self,
        operator: &str,
        word: &Word<'a>,
    ) -> Parsed<Target<'a>> {
        let Some(delimiter) = Delimiter::new(word, word.span.of(self.source)) else {
            return Err(Problem::Unexpected.at(word.span.start));
        };
        self.count_node::<PendingDocument<'_>>()?;
        let body = Rc::new(OnceCell::new());
        self.documents.push(PendingDocument {
            delimiter,
            strips_tabs: operator == "<<-",
            body: Rc::clone(&body),
        });
        Ok(Target::HereDocument(body))
    }

    /// Reads the bodies of the here-documents opened on the line that just ended.
    pub(super) fn read_documents(&mut self) -> Parsed<()> {
        for document in mem::take(&mut self.documents) {
            let span = self.skip_body(&document)?;
            let mut parts = Parts::default();
            if document.delimiter.is_quoted {
                self.push_quoted(&mut parts, span.of(self.source))?;
            } else {
                self.expand_passed_text(span, &mut parts)?;
            }
            if document.strips_tabs {
                strip_leading_tabs(&mut parts);
            }
            let body = self.finish_word(parts, span)?;
            document.body.get_or_init(|| body);
        }
        Ok(())
    }

    /// Reads `span`, which the cursor has passed, as a body with nothing after it.
    pub(super) fn expand_passed_text(&mut self, span: Span, parts: &mut Parts<'a>) -> Parsed<()> {
        let source = self.source;
        let resume_at = self.at;
        self.rewind(span.start)?;
        self.source = source.get(..span.end).unwrap_or(source);
        let documents = mem::take(&mut self.documents);
        let partial = mem::take(&mut self.partial);

        let parsed = self.nested(|parser| parser.quoted_text(parts, Quoting::Document));

        self.partial = partial;
        self.documents = documents;
        self.source = source;
        self.at = resume_at;
        parsed.map_err(|error| match error.problem {
            // No later text can supply what is missing here.
            Problem::Missing(_) if partial => Problem::Unexpected.at(error.at),
            _ => error,
        })
    }

    /// Moves past the line with the delimiter, and returns where the body is.
    fn skip_body(&mut self, document: &PendingDocument<'a>) -> Parsed<Span> {
        let body_start = self.at;
        while self.peek().is_some() {
            let line_start = self.at;
            let line = self.body_line(document);
            let is_joined = matches!(line, Cow::Owned(_));
            let text = if document.strips_tabs {
                line.trim_start_matches('\t')
            } else {
                &line
            };
            match text.strip_prefix(&document.delimiter.text) {
                Some("") if is_joined => self.note_bashism(),
                Some("") => {}
                // Inside `$(…)`, bash also ends the body at `EOF)` and reads on after `EOF`.
                Some(rest) if self.in_substitution && rest.contains(')') => {
                    self.note_bashism();
                    if is_joined {
                        return Err(Problem::Unexpected.at(line_start));
                    }
                    self.rewind(line_start + line.len() - rest.len())?;
                }
                _ => continue,
            }
            return Ok(Span::new(body_start, line_start));
        }
        if self.partial {
            let delimiter = document.delimiter.text.clone();
            return Err(Problem::Missing(delimiter.into()).at(self.at));
        }
        Ok(self.span_since(body_start))
    }

    /// The next line of a body. It is owned if it was joined from continued lines.
    fn body_line(&mut self, document: &PendingDocument<'a>) -> Cow<'a, str> {
        let mut line = self.physical_line();
        if document.delimiter.is_quoted || !is_continued(line) {
            return Cow::Borrowed(line);
        }
        let mut joined = String::new();
        while is_continued(line) && self.peek().is_some() {
            joined.push_str(&line[..line.len() - 1]);
            line = self.physical_line();
        }
        joined.push_str(line);
        Cow::Owned(joined)
    }

    fn physical_line(&mut self) -> &'a str {
        let start = self.at;
        self.at = self.line_end(start);
        let line = self.since(start);
        self.eat("\n");
        line
    }
}

/// Whether the line ends in a backslash that is not itself escaped.
fn is_continued(line: &str) -> bool {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    backslashes % 2 == 1
}

fn strip_leading_tabs(parts: &mut [Part<'_>]) {
    let mut at_line_start = true;
    for part in parts {
        let Part::Quoted(text) = part else {
            at_line_start = false;
            continue;
        };
        let mut kept = String::with_capacity(text.len());
        for character in text.chars() {
            if at_line_start && character == '\t' {
                continue;
            }
            kept.push(character);
            at_line_start = character == '\n';
        }
        *text = kept.into();
    }
}
