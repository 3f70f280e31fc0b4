//! Paths as text. Nothing here looks at the disk, so symbolic links are not followed.

use super::value::{UNKNOWN, UNKNOWN_TEXT};

const STANDARD_INPUT: [&str; 3] = ["/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"];

pub(super) fn is_standard_input(path: &str) -> bool {
    STANDARD_INPUT.contains(&path)
}

pub(super) fn is_absolute(path: &str) -> bool {
    !root_of(path).is_empty()
}

/// `/`, a drive such as `c:/`, or nothing.
fn root_of(path: &str) -> &str {
    match path.as_bytes() {
        [b'/', ..] => "/",
        [drive, b':', b'/', ..] if drive.is_ascii_alphabetic() => &path[..3],
        _ => "",
    }
}

/// `path` joined to `directory` if it is relative, then normalised.
pub(super) fn resolve(directory: Option<&str>, path: &str) -> String {
    let is_relative = !path.is_empty() && !is_absolute(path) && !path.starts_with([UNKNOWN, '~']);
    match directory {
        Some(directory) if is_relative => normalise(&[directory, "/", path].concat()),
        _ => normalise(path),
    }
}

/// `path` without `.`, `..`, and doubled or trailing slashes.
pub(super) fn normalise(path: &str) -> String {
    let root = root_of(path);
    let mut normal = String::with_capacity(path.len());
    normal.push_str(root);
    for component in path[root.len()..].split('/') {
        if matches!(component, "" | ".") {
            continue;
        }
        if component == ".." {
            let after_slash = normal.rfind('/').map_or(0, |slash| slash + 1);
            let last_start = after_slash.max(root.len());
            match &normal[last_start..] {
                // Unknown text may be any number of components.
                last if last.contains(UNKNOWN) => return UNKNOWN_TEXT.to_owned(),
                // The root is its own parent.
                "" if !root.is_empty() => continue,
                // The parent of these has no other name.
                "" | ".." | "~" => {}
                _ => {
                    normal.truncate(last_start.saturating_sub(1).max(root.len()));
                    continue;
                }
            }
        }
        if normal.len() > root.len() {
            normal.push('/');
        }
        let is_only_stars = component.bytes().all(|byte| byte == b'*');
        normal.push_str(if is_only_stars { "*" } else { component });
    }
    if normal.is_empty() && !path.is_empty() {
        normal.push('.');
    }
    normal
}

/// `path` with the home directory written as `~`, if it lies there.
pub(super) fn abbreviate(path: &str, home: Option<&str>) -> Option<String> {
    let home = home?.trim_end_matches('/');
    let (start, rest) = path.split_at_checked(home.len())?;
    let ends_component = rest.is_empty() || rest.starts_with('/');
    if home.is_empty() || !start.eq_ignore_ascii_case(home) || !ends_component {
        return None;
    }
    Some(format!("~{rest}"))
}

/// Whether `text` matches a pattern, given as the pieces between its `*`s.
pub(super) fn matches_glob(
    mut pieces: impl DoubleEndedIterator<Item = impl AsRef<str>>,
    text: &str,
) -> bool {
    let (Some(first), Some(last)) = (pieces.next(), pieces.next_back()) else {
        return false;
    };
    let between_ends = text
        .strip_prefix(first.as_ref())
        .and_then(|rest| rest.strip_suffix(last.as_ref()));
    let Some(mut rest) = between_ends else {
        return false;
    };
    for piece in pieces {
        match rest.split_once(piece.as_ref()) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    true
}

/// What `dirname` prints.
pub(super) fn parent(path: &str) -> &str {
    if path.ends_with(UNKNOWN) {
        return UNKNOWN_TEXT;
    }
    match path.trim_end_matches('/').rsplit_once('/') {
        Some(("", _)) => "/",
        Some((parent, _)) => parent,
        None if path.starts_with('/') => "/",
        None if path.contains(UNKNOWN) => UNKNOWN_TEXT,
        None => ".",
    }
}
