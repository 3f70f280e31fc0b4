//! One operand or flag's value in an entry, and whether an argument is that operand.

use crate::policy::path;
use crate::policy::programs::{Arguments, lower_case};
use crate::policy::trace::Place;

/// Names for standard output, which a flag such as `wget -O` takes as `-`.
const STANDARD_OUTPUT: [&str; 3] = ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"];

/// Whether a program takes a backslash as a slash.
#[derive(Clone, Copy)]
pub(super) enum PathStyle {
    Unix,
    Windows,
}

impl PathStyle {
    pub fn of(arguments: &Arguments<'_>) -> Self {
        if arguments.is_windows_style {
            Self::Windows
        } else {
            Self::Unix
        }
    }

    /// `text` in lower case, with forward slashes.
    fn comparable(self, text: &str) -> String {
        match self {
            Self::Unix => lower_case(text).into_owned(),
            Self::Windows => lower_case(text).replace('\\', "/"),
        }
    }
}

/// An operand or a flag's value, in lower case.
#[derive(Debug)]
pub(super) enum Operand {
    /// This word or path, or everything in this directory.
    Exact(String),
    /// This directory or anything below it, written without its last slash.
    Under(String),
    Prefix(String),
    /// The pieces between wildcards.
    Glob(Vec<String>),
}

impl Operand {
    pub fn new(written: &str, style: PathStyle) -> Self {
        let text = style.comparable(written);
        let (key, value) = split_key(&text);
        // `/dev/sd` is meant to cover `/dev/sda`.
        let is_device = value.starts_with("/dev/") && !value.contains('*') && !value.ends_with('/');
        if is_device || text.ends_with(['=', ':']) {
            return Self::Prefix(text);
        }
        let normal = [key, &path::normalise(value)].concat();
        let is_anchored = path::is_absolute(value) || value.starts_with('~');
        let is_root_or_home = normal.ends_with(['/', '~']);
        if value.ends_with('/') && is_anchored && !is_root_or_home {
            return Self::Under(normal);
        }
        let is_glob = |component: &str| component.contains('*') && component != "*";
        if normal.split('/').any(is_glob) {
            return Self::Glob(normal.split('*').map(str::to_owned).collect());
        }
        Self::Exact(normal)
    }

    pub fn matches(&self, argument: &Forms) -> bool {
        argument.0.iter().any(|form| self.matches_form(form))
    }

    fn matches_form(&self, form: &str) -> bool {
        match self {
            Self::Exact(path) => {
                let is_all_inside = form.strip_prefix(path.trim_end_matches('/')) == Some("/*")
                    || (path == "." && form == "*");
                form == path || is_all_inside
            }
            Self::Under(directory) => form
                .strip_prefix(directory)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/')),
            Self::Prefix(prefix) => form.starts_with(prefix),
            Self::Glob(pieces) => path::matches_glob(pieces.iter(), form),
        }
    }

    /// Path components that every matching argument has.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let whole_components = match self {
            Self::Exact(path) | Self::Under(path) => path.as_str(),
            Self::Prefix(prefix) => &prefix[..prefix.rfind(['/', '=']).unwrap_or(0)],
            Self::Glob(_) => "",
        };
        components(whole_components)
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Exact(text) => format!("'{text}'"),
            Self::Under(directory) => format!("a path under '{directory}'"),
            Self::Prefix(prefix) => format!("an argument that begins with '{prefix}'"),
            Self::Glob(pieces) => format!("an argument like '{}'", pieces.join("*")),
        }
    }
}

/// An argument in each form that an entry may have: normalised, absolute, from `~`, relative, and
/// as given.
pub(super) struct Forms(Vec<String>);

impl Forms {
    pub fn new(written: &str, place: Place<'_>, style: PathStyle) -> Self {
        let text = style.comparable(written);
        let (key, value) = split_key(&text);
        let absolute = style.comparable(&path::resolve(place.directory, value));

        let mut forms = Vec::with_capacity(6);
        forms.push(path::normalise(value));
        forms.extend(path::abbreviate(&absolute, place.home));
        if let Some(directory) = place.directory {
            forms.extend(relative_to(&lower_case(directory), &absolute).map(str::to_owned));
        }
        if STANDARD_OUTPUT.contains(&absolute.as_str()) {
            forms.push("-".to_owned());
        }
        forms.push(absolute);
        for form in &mut forms {
            form.insert_str(0, key);
        }
        // A path that climbs, such as `/etc/../tmp`, is not under what it begins with.
        if !text.contains("..") {
            forms.push(text);
        }
        Self(forms)
    }
}

fn relative_to<'a>(directory: &str, absolute: &'a str) -> Option<&'a str> {
    match absolute.strip_prefix(directory)? {
        "" => Some("."),
        rest => rest.strip_prefix('/'),
    }
}

/// The components of a path under which a rule can be filed.
pub(super) fn components(path: &str) -> impl Iterator<Item = &str> {
    // These can stand in a normalised path without standing in the argument.
    path.split(['/', '\\', '='])
        .filter(|component| !matches!(*component, "" | "." | ".." | "*" | "~" | "-"))
}

/// Splits `of=/dev/sda` after its `=`, so that the rest can be read as a path.
fn split_key(text: &str) -> (&str, &str) {
    match text.find('=') {
        Some(at) if !text[..at].contains('/') => text.split_at(at + 1),
        _ => ("", text),
    }
}
