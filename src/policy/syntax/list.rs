//! The grammar of lines, lists, pipelines and simple commands.

use super::{Assignment, Command, Link, List, Modifiers, Parsed, Parser, Span, Step, compact};

const CLOSERS: [&str; 8] = ["}", "do", "done", "elif", "else", "esac", "fi", "then"];

/// A line whose tree passes this size is handed out in portions of about this size.
const PORTION_BYTES: usize = 256 << 10;

impl<'a> Parser<'a> {
    /// The commands up to the next newline that ends one, or `None` at the end of the text.
    ///
    /// A very long line comes in portions that end at a `;` or `&`; see [`Self::is_mid_line`].
    pub fn next_line(&mut self) -> Parsed<Option<List<'a>>> {
        self.tree_bytes = 0;
        if self.is_mid_line {
            return self.portion().map(Some);
        }
        self.skip_lines()?;
        if self.peek().is_none() {
            return Ok(None);
        }
        let first = self.portion()?;
        if self.is_mid_line {
            self.check_rest_of_line()?;
        }
        Ok(Some(first))
    }

    /// Whether the next commands belong to the same line as the last.
    pub fn is_mid_line(&self) -> bool {
        self.is_mid_line
    }

    /// The shell runs nothing of a line that does not parse, so no portion is handed out before the
    /// whole line is known to.
    fn check_rest_of_line(&mut self) -> Parsed<()> {
        let resume_at = self.at;
        let rereads_left = self.rereads_left;
        let tree_bytes = self.tree_bytes;
        while self.is_mid_line {
            self.tree_bytes = 0;
            self.portion()?;
        }
        self.at = resume_at;
        self.rereads_left = rereads_left;
        self.tree_bytes = tree_bytes;
        self.is_mid_line = true;
        // Those of a last line that has no newline will be met again.
        self.documents.clear();
        Ok(())
    }

    fn portion(&mut self) -> Parsed<List<'a>> {
        self.is_mid_line = false;
        let mut steps = Vec::with_capacity(1);
        loop {
            self.and_or(&mut steps)?;
            let is_separated = self.separator(&mut steps);
            self.skip_blanks();
            match self.peek() {
                Some(b'\n') => {
                    self.at += 1;
                    self.read_documents()?;
                    break;
                }
                None if self.partial => return Err(self.unexpected()),
                None => break,
                Some(_) if !is_separated => return Err(self.unexpected()),
                // A command is not complete before its here-document has been read.
                Some(_) if self.tree_bytes > PORTION_BYTES && self.documents.is_empty() => {
                    self.is_mid_line = true;
                    break;
                }
                Some(_) => {}
            }
        }
        Ok(compact(steps))
    }

    /// Commands up to whatever closes the enclosing construct, which is left for the caller.
    pub(super) fn list(&mut self) -> Parsed<List<'a>> {
        let mut steps = Vec::with_capacity(1);
        loop {
            self.skip_lines()?;
            if matches!(self.peek(), None | Some(b')' | b';')) || self.at_keyword(&CLOSERS) {
                break;
            }
            self.and_or(&mut steps)?;
            let is_separated = self.separator(&mut steps);
            if !is_separated && self.peek() != Some(b'\n') {
                break;
            }
        }
        Ok(compact(steps))
    }

    /// Eats a `;` or `&`, and returns whether there was one.
    fn separator(&mut self, steps: &mut [Step<'a>]) -> bool {
        if self.looking_at(";;") || self.looking_at(";&") {
            return false;
        }
        if self.eat("&") {
            link_last(steps, Link::Background);
            return true;
        }
        self.eat(";")
    }

    /// Appends the commands of pipelines joined by `&&` and `||`.
    fn and_or(&mut self, steps: &mut Vec<Step<'a>>) -> Parsed<()> {
        steps.push(self.first_of_pipeline()?);
        loop {
            self.skip_blanks();
            if self.eat("&&") || self.eat("||") {
                link_last(steps, Link::Conditional);
                self.skip_lines()?;
                steps.push(self.first_of_pipeline()?);
            } else if self.eat("|&") || self.eat("|") {
                link_last(steps, Link::Pipe);
                self.skip_lines()?;
                steps.push(self.step()?);
            } else {
                return Ok(());
            }
        }
    }

    fn first_of_pipeline(&mut self) -> Parsed<Step<'a>> {
        let modifiers = self.modifiers();
        let has_no_command = matches!(self.peek(), None | Some(b'\n' | b';' | b')'));
        let mut step = if has_no_command && !modifiers.is_empty() {
            self.step_since(self.at, Command::Group(List::default()))?
        } else {
            self.step()?
        };
        step.modifiers = modifiers;
        Ok(step)
    }

    fn modifiers(&mut self) -> Modifiers {
        let mut modifiers = Modifiers::default();
        while let Some(keyword) = self.keyword()
            && matches!(keyword.word, "!" | "time")
        {
            let start = self.at;
            self.at = keyword.end;
            self.skip_blanks();
            if keyword.word == "!" {
                modifiers.is_negated = true;
                continue;
            }
            for option in ["-p", "--"] {
                self.eat_word(option);
                self.skip_blanks();
            }
            // Other options belong to the program of that name, which is a wrapper like any other.
            if self.peek() == Some(b'-') {
                self.at = start;
                break;
            }
            modifiers.is_timed = true;
        }
        modifiers
    }

    /// A step for a command that reaches from `start` to the cursor and has no redirections.
    pub(super) fn step_since(&mut self, start: usize, command: Command<'a>) -> Parsed<Step<'a>> {
        self.count_node::<Step<'_>>()?;
        Ok(Step::new(command, Vec::new(), self.span_since(start)))
    }

    pub(super) fn step(&mut self) -> Parsed<Step<'a>> {
        self.count_node::<Step<'_>>()?;
        let start = self.at;
        let Some(command) = self.compound()? else {
            return self.simple();
        };
        let mut span = self.span_since(start);
        let mut redirects = Vec::new();
        self.skip_blanks();
        while let Some(redirect) = self.redirect()? {
            span.end = self.at;
            redirects.push(redirect);
            self.skip_blanks();
        }
        Ok(Step::new(command, redirects, span))
    }

    fn simple(&mut self) -> Parsed<Step<'a>> {
        let mut span = Span::new(self.at, self.at);
        let mut assignments = Vec::new();
        let mut words = Vec::new();
        let mut redirects = Vec::new();
        loop {
            if let Some(redirect) = self.redirect()? {
                redirects.push(redirect);
            } else if !self.at_word() {
                break;
            } else if words.is_empty()
                && let Some(assignment) = self.assignment()?
            {
                assignments.push(assignment);
            } else {
                words.push(self.word()?);
            }
            span.end = self.at;
            self.skip_blanks();
        }
        if span.is_empty() {
            return Err(self.unexpected());
        }
        let is_one_word = words.len() == 1 && assignments.is_empty() && redirects.is_empty();
        if is_one_word && self.peek() == Some(b'(') {
            let function = self.nested(|parser| parser.function_named(span))?;
            return self.step_since(span.start, function);
        }
        let command = Command::Simple {
            assignments: compact(assignments),
            words: compact(words),
        };
        Ok(Step::new(command, redirects, span))
    }

    /// The assignment at the cursor. Leaves the cursor alone if there is none.
    fn assignment(&mut self) -> Parsed<Option<Assignment<'a>>> {
        let start = self.at;
        let name = self.name();
        if name.is_empty() {
            return Ok(None);
        }
        let mut index = None;
        if self.eat("[") {
            index = Some(self.nested(Self::subscript)?);
        }
        self.skip_continuations();
        let append = self.eat("+=");
        if !append && !self.eat("=") {
            self.rewind(start)?;
            return Ok(None);
        }
        self.count_node::<Assignment<'_>>()?;
        let value = self.assigned_value()?;
        Ok(Some(Assignment {
            name,
            index,
            append,
            value,
            span: self.span_since(start),
        }))
    }
}

fn link_last(steps: &mut [Step<'_>], link: Link) {
    if let Some(last) = steps.last_mut() {
        last.link = link;
    }
}
