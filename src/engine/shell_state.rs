//! Learns a shell's directory and exported variables as it ends, with no prompt to scrape and no shell left idle.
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

pub const MAX_STATE_BYTES: u64 = 256 << 10;
const DESCRIPTOR: i32 = 9;

/// The line runs with descriptor 9 closed, so its programs do not inherit it. On `exit` inside a function, bash has not
/// yet moved it back from 10. The set-user-id bit tells our file from one that the line opened under either number.
/// It is all on one line, so that the line numbers in error messages stay right.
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

pub enum Unavailable {
    /// The shell was killed or replaced.
    NotWritten,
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

    pub fn read(self) -> Result<ShellState, Unavailable> {
        let mut bytes = Vec::with_capacity(8192);
        let mut file = &*self.0;
        file.rewind()
            .and_then(|()| file.take(MAX_STATE_BYTES).read_to_end(&mut bytes))
            .map_err(|_| Unavailable::NotWritten)?;
        if bytes.len() as u64 == MAX_STATE_BYTES {
            return Err(Unavailable::TooLarge);
        }
        let [directory, exports, _, ..] = bytes.split(|&byte| byte == 0).collect::<Vec<_>>()[..]
        else {
            return Err(Unavailable::NotWritten);
        };
        let directory = String::from_utf8_lossy(directory.strip_suffix(b"\n").unwrap_or(directory))
            .into_owned();
        Ok(ShellState {
            directory,
            variables: parse_exports(exports),
        })
    }
}

/// Reads `export -p`, as bash (`declare -x A="b"`) and other shells (`export A='b'`) print it.
fn parse_exports(exports: &[u8]) -> BTreeMap<String, Option<String>> {
    let mut variables = BTreeMap::new();
    let mut bytes = exports.iter().copied().peekable();
    while bytes.peek().is_some() {
        let head: Vec<_> =
            std::iter::from_fn(|| bytes.next_if(|byte| !matches!(byte, b'=' | b'\n'))).collect();
        if bytes.next() != Some(b'=') {
            continue;
        }
        // An array is listed, but never reaches a program.
        let is_array = bytes.peek() == Some(&b'(');
        let value = unquote_line(&mut bytes);
        if let (Some(name), false) = (String::from_utf8_lossy(&head).rsplit(' ').next(), is_array) {
            variables.insert(name.to_owned(), String::from_utf8(value).ok());
        }
    }
    variables
}

fn unquote_line(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Vec<u8> {
    let mut value = Vec::new();
    while let Some(byte) = bytes.next().filter(|&byte| byte != b'\n') {
        match byte {
            b'\'' => value.extend(bytes.by_ref().take_while(|&byte| byte != b'\'')),
            b'"' => {
                while let Some(byte) = bytes.next().filter(|&byte| byte != b'"') {
                    value.push(
                        bytes
                            .next_if(|next| byte == b'\\' && b"\"$`\\".contains(next))
                            .unwrap_or(byte),
                    );
                }
            }
            b'$' if bytes.next_if_eq(&b'\'').is_some() => {
                while let Some(byte) = bytes.next().filter(|&byte| byte != b'\'') {
                    value.extend(if byte == b'\\' {
                        unescape(bytes)
                    } else {
                        Some(byte)
                    });
                }
            }
            b'\\' => value.extend(bytes.next()),
            _ => value.push(byte),
        }
    }
    value
}

/// One escape of a `$'...'` string, after its backslash.
fn unescape(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Option<u8> {
    let octal = std::iter::from_fn(|| bytes.next_if(|digit| (b'0'..=b'7').contains(digit))).take(3);
    octal
        .map(|digit| digit - b'0')
        .reduce(|sum, digit| sum.wrapping_mul(8) | digit)
        .or_else(|| {
            let letter = bytes.next()?;
            Some(
                b"abtnvfrE"
                    .iter()
                    .position(|&it| it == letter)
                    .map_or(letter, |index| b"\x07\x08\t\n\x0b\x0c\r\x1b"[index]),
            )
        })
}
