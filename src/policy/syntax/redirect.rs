//! Redirections.

use super::{Descriptor, Parsed, Parser, Redirect, Target, is_name_byte};

/// Longest first, so that none is mistaken for its own prefix.
const OPERATORS: [&str; 12] = [
    "<<<", "<<-", "&>>", "<<", "<>", "<&", ">>", ">|", ">&", "&>", "<", ">",
];

impl<'a> Parser<'a> {
    /// The redirection at the cursor. Leaves the cursor alone if there is none.
    pub(super) fn redirect(&mut self) -> Parsed<Option<Redirect<'a>>> {
        if !matches!(self.peek(), Some(b'<' | b'>' | b'&' | b'{' | b'0'..=b'9')) {
            return Ok(None);
        }
        let start = self.at;
        let explicit = self.descriptor();
        let Some(operator) = self.redirection_operator() else {
            self.at = start;
            return Ok(None);
        };
        self.count_node::<Redirect<'_>>()?;
        let word = self.required_word()?;
        let target = match operator {
            "<<<" => Target::HereString(word),
            "<<" | "<<-" => self.expect_document(operator, &word)?,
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
            span: self.span_since(start),
        }))
    }

    fn redirection_operator(&mut self) -> Option<&'static str> {
        if self.at_process_substitution() {
            return None;
        }
        if self.looking_at("&>") {
            self.note_bashism();
        }
        self.eat_any(&OPERATORS)
    }

    /// The `2` of `2>` or the `{fd}` of `{fd}>`. Leaves the cursor alone if there is none.
    fn descriptor(&mut self) -> Option<Descriptor<'a>> {
        let start = self.at;
        let descriptor = if self.eat("{") {
            self.descriptor_variable()
        } else {
            self.descriptor_number()
        };
        self.skip_continuations();
        if descriptor.is_some() && matches!(self.peek(), Some(b'<' | b'>')) {
            return descriptor;
        }
        self.at = start;
        None
    }

    fn descriptor_variable(&mut self) -> Option<Descriptor<'a>> {
        let name = self.take_while(is_name_byte);
        if name.is_empty() || !self.eat("}") {
            return None;
        }
        Some(Descriptor::Variable(name))
    }

    fn descriptor_number(&mut self) -> Option<Descriptor<'a>> {
        let digits = self.take_while(|byte| byte.is_ascii_digit());
        Some(match digits.parse::<u32>().ok()? {
            0 => Descriptor::Stdin,
            1 => Descriptor::Stdout,
            _ => Descriptor::Other,
        })
    }
}
