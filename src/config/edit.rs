//! Changes one list in `terminal.json` and leaves the rest of the file as its author wrote it.

use std::{
    collections::HashSet,
    ffi::OsString,
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use jsonc_parser::cst::{CstInputValue, CstNode, CstRootNode};

use super::{ConfigError, parse::SYNTAX};

const LOCK_PATIENCE: Duration = Duration::from_secs(10);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Debug)]
pub enum BlacklistEdit {
    Change {
        add: Vec<String>,
        remove: Vec<String>,
    },
    Replace(Vec<String>),
    Reset,
}

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("The blacklist has changed since it was read. Read it again, and repeat the edit.")]
    Stale,
    #[error("terminal.json is broken, so it was not edited. Fix it by hand: {0}")]
    Broken(ConfigError),
    #[error("The edit was not saved: {0}")]
    Invalid(ConfigError),
    #[error("terminal.json is read-only or cannot be written, and is unchanged: {0}")]
    Unwritable(#[from] io::Error),
}

/// Entries match in any letter case, but in a regular expression `\s` and `\S` are opposites.
fn identity(entry: &str) -> String {
    let (entry, lower) = (entry.trim(), entry.trim().to_lowercase());
    if lower.starts_with("re:") && lower.contains('\\') {
        entry.to_owned()
    } else {
        lower
    }
}

impl BlacklistEdit {
    /// The new list, or `None` for the default one. New entries are trimmed; entries that stay keep their bytes.
    pub fn apply(&self, current: &[String]) -> Option<Vec<String>> {
        let (kept, new) = match self {
            Self::Reset => return None,
            Self::Change { add, remove } => {
                let removed: HashSet<_> = remove.iter().map(|entry| identity(entry)).collect();
                (
                    current
                        .iter()
                        .filter(|entry| !removed.contains(&identity(entry)))
                        .cloned()
                        .collect(),
                    add,
                )
            }
            Self::Replace(entries) => (Vec::new(), entries),
        };
        // A default entry that comes back, as after "reset" in an editor, gets its bytes back too.
        let defaults = super::default_blacklist();
        let known: HashSet<_> = current.iter().chain(&defaults).collect();
        let spelling = |entry: &String| match self {
            Self::Replace(_) if known.contains(entry) => entry.clone(),
            _ => entry.trim().to_owned(),
        };
        let mut seen: HashSet<_> = kept
            .iter()
            .map(|entry| identity(entry))
            .chain([String::new()])
            .collect();
        Some(
            kept.iter()
                .cloned()
                .chain(
                    new.iter()
                        .filter(|it| seen.insert(identity(it)))
                        .map(spelling),
                )
                .collect(),
        )
    }
}

/// `text` with the list under `key` set, or removed if `None`.
pub fn with_list(text: &str, key: &str, list: Option<&[String]>) -> Result<String, ConfigError> {
    let root = CstRootNode::parse(text, &SYNTAX)
        .map_err(|error| ConfigError::Invalid(error.to_string()))?;
    let object = root.object_value_or_set();
    object.ensure_multiline();
    let property = object.properties().into_iter().find(|it| {
        it.decoded_name()
            .is_some_and(|it| it.eq_ignore_ascii_case(key))
    });
    let Some(list) = list else {
        if let Some(property) = property {
            property.remove()
        }
        return Ok(root.to_string());
    };
    let property = property.unwrap_or_else(|| object.append(key, CstInputValue::Null));
    property
        .name()
        .and_then(|name| name.as_string_lit())
        .inspect(|name| name.set_raw_value(format!("{key:?}")));

    // Entry by entry is slower, and is only needed to keep comments.
    match property
        .array_value()
        .filter(|array| array.children().iter().any(CstNode::is_comment))
    {
        Some(array) => {
            let mut wanted = list.iter().peekable();
            for element in array.elements() {
                let value = element
                    .as_string_lit()
                    .and_then(|it| it.decoded_value().ok());
                if wanted
                    .next_if(|next| Some(*next) == value.as_ref())
                    .is_none()
                {
                    element.remove();
                }
            }
            wanted.for_each(|entry| _ = array.append(entry.as_str().into()));
        }
        None => {
            property.set_value(CstInputValue::Array(
                list.iter().map(|entry| entry.as_str().into()).collect(),
            ));
            property
                .array_value()
                .filter(|_| !list.is_empty())
                .inspect(|array| array.ensure_multiline());
        }
    }
    Ok(root.to_string())
}

fn sibling(file: &Path, extension: &str) -> PathBuf {
    let name = OsString::from_iter([
        ".".as_ref(),
        file.file_name().unwrap_or_default(),
        extension.as_ref(),
    ]);
    file.with_file_name(name)
}

pub fn lock_path(file: &Path) -> PathBuf {
    sibling(file, ".lock")
}

/// Whether [`Editor::save`] would be turned away.
pub fn is_read_only(file: &Path) -> bool {
    // Root may write to anything, but a mode without write bits says what the operator wants.
    let marked = |path: &Path| fs::metadata(path).is_ok_and(|it| it.permissions().readonly());
    #[cfg(unix)]
    let marked = |path: &Path| {
        use rustix::{fs::Access, io::Errno};
        marked(path)
            || rustix::fs::access(path, Access::WRITE_OK).is_err_and(|error| error != Errno::NOENT)
    };
    marked(file) || (cfg!(unix) && file.parent().is_some_and(marked))
}

/// The sole right to write a file, among all the servers that share it.
pub struct Editor {
    file: PathBuf,
    _lock: File,
}

impl Editor {
    /// `file` is resolved, so that a link to it stays a link.
    pub fn open(file: PathBuf) -> io::Result<Self> {
        if is_read_only(&file) {
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                file.display().to_string(),
            ));
        }
        file.parent().map(fs::create_dir_all).transpose()?;
        let lock = File::options()
            .create(true)
            .append(true)
            .open(lock_path(&file))?;
        let give_up = Instant::now() + LOCK_PATIENCE;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { file, _lock: lock }),
                Err(TryLockError::WouldBlock) if Instant::now() < give_up => {
                    std::thread::sleep(LOCK_RETRY_INTERVAL)
                }
                Err(error) => {
                    return Err(io::Error::other(format!(
                        "its lock cannot be taken: {error}"
                    )));
                }
            }
        }
    }

    /// After a crash at any point, the file is whole: old or new.
    pub fn save(&self, text: &str) -> io::Result<()> {
        // The lock makes a fixed name safe, and the next save then clears what a crash left.
        let draft = sibling(&self.file, ".new");
        _ = fs::remove_file(&draft);
        let saved = self
            .write_draft(&draft, text)
            .and_then(|()| fs::rename(&draft, &self.file));
        saved.inspect_err(|_| _ = fs::remove_file(&draft))?;
        // The new file is in place, so a folder that cannot be synced is no reason to report failure.
        _ = self
            .file
            .parent()
            .map(|folder| File::open(folder).and_then(|folder| folder.sync_all()));
        Ok(())
    }

    fn write_draft(&self, path: &Path, text: &str) -> io::Result<()> {
        let mut draft = File::create_new(path)?;
        if let Ok(old) = fs::metadata(&self.file) {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root may give a file away.
                _ = fchown(&draft, Some(old.uid()), Some(old.gid()));
            }
            draft.set_permissions(old.permissions())?;
        }
        draft.write_all(text.as_bytes())?;
        draft.sync_all()
    }
}
