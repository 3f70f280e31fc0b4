//! Learns a shell's directory and exported variables as it ends, with no prompt to scrape and no
//! shell left idle.
//!
//! The command controls what is written here, so the result is no more trusted than a request.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Seek},
    iter::Peekable,
    sync::Arc,
};

use crate::policy::quote;

pub const MAX_STATE_BYTES: usize = 256 << 10;
const DESCRIPTOR: i32 = 9;

/// The line runs with descriptor 9 closed, so its programs do not inherit it. On `exit` inside a
/// function, bash has not yet moved it back from 10. The set-user-id bit tells our file from one
/// that the line opened under either number. It is all on one line, so that the line numbers in
/// error messages stay right.
const BEFORE: &str = "__terminald_print() { pwd; printf '\\0'; export -p; printf '\\0'; }; \
    __terminald_save() { if [ -u /dev/fd/9 ]; then __terminald_print >&9; \
    elif [ -u /dev/fd/10 ]; then eval '__terminald_print >&10'; fi; }; \
    trap '{ __terminald_save; } 2>/dev/null' EXIT; eval ";
/// Saves again outside the trap, which the line may have replaced.
const AFTER: &str =
    " 9>&-; { set -- $?; set +xv; __terminald_save; } 2>/dev/null; exec 9>&-; exit $1";

pub struct StateCapture(Arc<File>);

pub struct ShellState {
    pub directory: String,
    /// `None` for a value that is not UTF-8.
    pub variables: BTreeMap<String, Option<String>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    /// The shell was killed or replaced.
    #[error(
        "The session keeps its earlier directory and variables: \
         the shell did not report new ones."
    )]
    NotWritten,
    #[error(
        "The session keeps its earlier directory and variables: \
         the new ones cannot be read: {0}."
    )]
    Unreadable(#[from] io::Error),
    #[error(
        "The session keeps its earlier state: its exported variables passed {} KiB.",
        MAX_STATE_BYTES >> 10
    )]
    TooLarge,
}

impl StateCapture {
    pub fn new(file: File) -> io::Result<Self> {
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o4600))?;
        Ok(Self(Arc::new(file)))
    }

    pub fn descriptor(&self) -> (Arc<File>, i32) {
        (self.0.clone(), DESCRIPTOR)
    }

    pub fn wrap(line: &str) -> String {
        // The space keeps `eval` from reading a leading dash as an option.
        [BEFORE, "' '", &quote(line), AFTER].concat()
    }

    pub fn read(&self) -> Result<ShellState, Unavailable> {
        let mut bytes = Vec::with_capacity(8192);
        let mut file = &*self.0;
        file.rewind()?;
        file.take(MAX_STATE_BYTES as u64).read_to_end(&mut bytes)?;
        if bytes.len() == MAX_STATE_BYTES {
            return Err(Unavailable::TooLarge);
        }
        // Each part ends in a NUL, so a whole report splits into at least three.
        let parts: Vec<_> = bytes.splitn(3, |&byte| byte == 0).collect();
        let [directory, exports, _] = parts[..] else {
            return Err(Unavailable::NotWritten);
        };
        let directory = directory.strip_suffix(b"\n").unwrap_or(directory);
        Ok(ShellState {
            directory: String::from_utf8_lossy(directory).into_owned(),
            variables: parse_exports(exports),
        })
    }
}

/// Reads `export -p`, as bash (`declare -x A="b"`) and other shells (`export A='b'`) print it.
fn parse_exports(exports: &[u8]) -> BTreeMap<String, Option<String>> {
    let mut variables = BTreeMap::new();
    let mut bytes = exports.iter().copied().peekable();
    while bytes.peek().is_some() {
        let mut head = Vec::new();
        while let Some(byte) = bytes.next_if(|byte| !matches!(byte, b'=' | b'\n')) {
            head.push(byte);
        }
        if bytes.next() != Some(b'=') {
            continue;
        }
        // An array is listed, but never reaches a program.
        let is_array = bytes.peek() == Some(&b'(');
        let value = unquote_line(&mut bytes);
        if !is_array && let Some(name) = String::from_utf8_lossy(&head).rsplit(' ').next() {
            variables.insert(name.to_owned(), String::from_utf8(value).ok());
        }
    }
    variables
}

fn unquote_line(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Vec<u8> {
    let mut value = Vec::new();
    while let Some(byte) = next_before(b'\n', bytes) {
        match byte {
            b'\'' => {
                while let Some(byte) = next_before(b'\'', bytes) {
                    value.push(byte);
                }
            }
            b'"' => {
                while let Some(byte) = next_before(b'"', bytes) {
                    let is_escaped = |next: &u8| byte == b'\\' && b"\"$`\\".contains(next);
                    value.push(bytes.next_if(is_escaped).unwrap_or(byte));
                }
            }
            b'$' if bytes.peek() == Some(&b'\'') => {
                bytes.next();
                while let Some(byte) = next_before(b'\'', bytes) {
                    match byte {
                        b'\\' => value.extend(unescape(bytes)),
                        _ => value.push(byte),
                    }
                }
            }
            b'\\' => value.extend(bytes.next()),
            _ => value.push(byte),
        }
    }
    value
}

/// The next byte, or `None` once `end` has been taken.
fn next_before(end: u8, bytes: &mut impl Iterator<Item = u8>) -> Option<u8> {
    bytes.next().filter(|&byte| byte != end)
}

/// One escape of a `$'...'` string, after its backslash.
fn unescape(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Option<u8> {
    let is_octal = |byte: &u8| matches!(byte, b'0'..=b'7');
    Some(match bytes.next()? {
        first if is_octal(&first) => {
            let mut value = first - b'0';
            for _ in 0..2 {
                if let Some(digit) = bytes.next_if(is_octal) {
                    value = value.wrapping_mul(8) | (digit - b'0');
                }
            }
            value
        }
        b'a' => 0x07,
        b'b' => 0x08,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 0x0b,
        b'f' => 0x0c,
        b'r' => b'\r',
        b'E' => 0x1b,
        other => other,
    })
}
