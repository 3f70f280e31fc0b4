//! Holds text against the entries that are searched for in it.
//!
//! `text:` and `re:` entries match any text, whatever it is for. A phrase matches only text that is
//! handed to a program which may act on it.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use super::phrases::OfEntry;
use super::{Judge, long_input};
use crate::policy::syntax::Span;
use crate::policy::trace::{Call, Flow, Place};
use crate::policy::value::{Arg, Stream};
use crate::policy::{MAX_SCRIPT_BYTES, path, programs};

impl Judge<'_> {
    /// Applies the `text:` and `re:` entries to the request's input.
    pub fn check_raw_input(&self, input: &[u8]) -> Flow {
        let nowhere = Span::default();
        if input.len() <= MAX_SCRIPT_BYTES {
            return self.check_raw_text(&String::from_utf8_lossy(input), nowhere);
        }
        if !self.list.substrings.is_empty() {
            let text = long_input::lower_case(input);
            if let Some(found) = self.list.substrings.find_in_lower_case(&text) {
                return self.refuse(found.entry, Some(text[found.value].to_owned()), nowhere);
            }
        }
        if !self.list.regexes.is_empty() {
            let text = long_input::text(input);
            if let Some(found) = self.list.regexes.find(&text) {
                return self.refuse(found.entry, Some(text[found.value].to_owned()), nowhere);
            }
        }
        Ok(())
    }

    /// Searches the request's input for phrases, if the trace saw it handed to a program.
    pub fn check_handed_input(&self, input: &[u8]) -> Flow {
        if !self.is_input_handed {
            return Ok(());
        }
        let text = long_input::squeezed(input);
        match self.list.phrases.find_in_squeezed(&text) {
            Some(found) => self.refuse_phrase(found, Span::default()),
            None => Ok(()),
        }
    }

    /// Applies the `text:` and `re:` entries. `span` is where the text came from.
    pub(super) fn check_raw_text(&self, text: &str, mut span: Span) -> Flow {
        let substring = self.list.substrings.find(text);
        let Some(found) = substring.or_else(|| self.list.regexes.find(text)) else {
            return Ok(());
        };
        let range = found.value;
        let matched = text.get(range.clone());
        if matched.is_some() && !range.is_empty() && span.of(self.line) == text {
            span = Span::new(span.start + range.start, span.start + range.end);
        }
        self.refuse(found.entry, matched.map(str::to_owned), span)
    }

    pub(super) fn check_phrases(&self, text: &str, span: Span) -> Flow {
        match self.list.phrases.find_words(text) {
            Some(found) => self.refuse_phrase(found, span),
            None => Ok(()),
        }
    }

    /// Narrows the span to the phrase if it stands in the line as it is.
    pub(super) fn refuse_phrase(&self, found: OfEntry<String>, mut span: Span) -> Flow {
        let phrase = found.value;
        if let Some(offset) = span.of(self.line).to_ascii_lowercase().find(&phrase) {
            let start = span.start + offset;
            span = Span::new(start, start + phrase.len());
        }
        self.refuse(found.entry, Some(phrase), span)
    }

    /// Applies the phrases that are absolute paths to the file that `name` would be.
    pub(super) fn check_path_phrases(&self, name: &str, place: Place<'_>, span: Span) -> Flow {
        let paths = &self.list.paths;
        if paths.is_empty() {
            return Ok(());
        }
        let find = |path: &str| {
            let from_home = || paths.find_words(&path::abbreviate(path, place.home)?);
            paths.find_words(path).or_else(from_home)
        };
        let Some(found) = find(&path::resolve(place.directory, name)) else {
            return Ok(());
        };
        // In a listed directory every word would resolve to a match, whether or not it is a path.
        if !path::is_absolute(name)
            && let Some(in_directory) = place.directory.and_then(find)
            && in_directory.entry == found.entry
        {
            return Ok(());
        }
        self.refuse_phrase(found, span)
    }

    /// Applies all of these entries to a call's arguments and input.
    pub(super) fn check_text_of_call(&mut self, call: &Call<'_>) -> Flow {
        let list = self.list;
        if list.substrings.is_empty() && list.regexes.is_empty() && list.phrases.is_empty() {
            return Ok(());
        }
        let whole = Arg::join(call.args);
        self.check_raw_text(&whole.text, call.span)?;
        if list.phrases.is_empty() {
            return Ok(());
        }
        // Picking out the arguments that count takes longer than ruling out all of them.
        if whole.taint.from_caller
            || !list.paths.is_empty()
            || list.phrases.find_words(&whole.text).is_some()
        {
            self.check_active_args(call)?;
        }
        if call.own_args.is_none() && programs::may_act_on_input(call.program, call.args) {
            self.check_handed_streams(call)?;
        }
        Ok(())
    }

    fn check_active_args(&mut self, call: &Call<'_>) -> Flow {
        let own = call.own_args.and_then(|own| call.args.get(..own));
        let handed = programs::active_args(call.program, own.unwrap_or(call.args));
        self.is_input_handed |= handed.iter().any(|arg| arg.taint.from_caller);

        let code_args = call.inline_code.iter().flat_map(|inline| &inline.texts);
        let code: FxHashSet<&str> = code_args.map(|arg| arg.text.as_str()).collect();
        let mut texts = Vec::with_capacity(handed.len());
        for arg in &handed {
            texts.push(if code.contains(arg.text.as_str()) {
                acting_part_of_code(call, &arg.text)
            } else {
                Cow::Borrowed(arg.text.as_str())
            });
        }
        self.check_phrases(&texts.join(" "), call.span)?;
        for (arg, text) in handed.iter().zip(&texts).skip(1) {
            self.check_path_phrases(text, call.place, arg.span)?;
        }
        Ok(())
    }

    /// Searches what the call reads from `<(…)` and from its standard input.
    fn check_handed_streams(&mut self, call: &Call<'_>) -> Flow {
        for stream in call.args.iter().filter_map(|arg| arg.content.as_deref()) {
            if self.begin_search(stream) {
                self.check_phrases(&stream.text, stream.span)?;
            }
        }
        let input = call.input;
        if !self.begin_search(input) {
            return Ok(());
        }
        if call.inline_code.is_some_and(|inline| inline.reads_input) {
            return self.check_phrases(&acting_part_of_code(call, &input.text), input.span);
        }
        self.check_phrases(&input.text, input.span)
    }

    /// Marks a stream as searched, and returns whether that is still to be done.
    fn begin_search(&mut self, stream: &Stream) -> bool {
        self.is_input_handed |= stream.taint.from_caller;
        !stream.searched.replace(true)
    }
}

/// The call's inline code, without the text that it only mentions.
fn acting_part_of_code<'a>(call: &Call<'_>, code: &'a str) -> Cow<'a, str> {
    let Some(inline) = call.inline_code else {
        return code.into();
    };
    let language = inline.language;
    language
        .without_inert_text(code, call.output_is_read)
        .into()
}
