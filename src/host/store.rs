//! Loads and edits `terminal.json`, and publishes the profile in force. A file that breaks or
//! vanishes changes nothing but the error that is shown.
//!
//! Whatever here touches the file blocks.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::editor::{self, Editor};
use crate::{
    config::{self, BlacklistEdit, Config, ConfigError, ParseError},
    error::{Error, Reason, with_path},
    site::Site,
    workspace::{Profile, ProfileError, Snapshot},
};

const MAX_FILE_BYTES: usize = 16 << 20;
/// A file that looks broken may be half-way through being saved, so it gets this long to become
/// whole.
const SAVE_TIME: Duration = Duration::from_millis(30);
const DEFAULTS: &str = "{}\n";

pub struct Store {
    site: Site,
    snapshot: watch::Sender<Snapshot>,
    /// The text in force, or `None` if there has never been a file. It is locked for the whole of
    /// a reload or an edit.
    text: Mutex<Option<String>>,
}

pub struct Change {
    pub before: Arc<Profile>,
    pub after: Arc<Profile>,
}

pub enum Reloaded {
    Unchanged,
    Loaded(Change),
    Rejected(Arc<str>),
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Parse(#[from] ParseError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Profile(#[from] ProfileError),
    #[error("the file is missing")]
    Missing,
    #[error("this is not a file")]
    NotAFile,
    #[error("the file is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
}

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("The blacklist has changed since it was read. Read it again, and repeat the edit.")]
    Stale,
    #[error("terminal.json is broken, so it was not edited. Fix it by hand: {0}")]
    Broken(#[source] LoadError),
    #[error("The edit was not saved: {0}")]
    Invalid(#[source] LoadError),
    #[error("terminal.json is read-only or cannot be written, and is unchanged: {0}")]
    Unwritable(#[from] io::Error),
}

impl From<EditError> for Error {
    fn from(error: EditError) -> Self {
        let reason = match error {
            EditError::Stale => Reason::StaleEtag,
            EditError::Invalid(_) => Reason::InvalidArgument,
            EditError::Broken(_) | EditError::Unwritable(_) => Reason::ConfigNotEditable,
        };
        reason.because(error)
    }
}

/// A version of the file that could be put in force.
struct Version {
    text: Option<String>,
    profile: Profile,
}

impl Store {
    /// Reads the file and changes nothing on disk.
    pub fn open(site: Site) -> io::Result<Self> {
        let first = read(&site.config).and_then(|text| {
            let profile = compile(text.as_deref().unwrap_or(DEFAULTS), &site, None)?;
            Ok(Version { text, profile })
        });
        let first = first.map_err(|error| match error {
            // This may be the fault of a flag, and names its own paths.
            LoadError::Profile(ProfileError::Layout(error)) => io::Error::other(error),
            error => with_path(&site.config, io::Error::other(error)),
        })?;
        Ok(Self {
            site,
            snapshot: watch::Sender::new(Snapshot {
                profile: Arc::new(first.profile),
                error: None,
            }),
            text: Mutex::new(first.text),
        })
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    pub fn profile(&self) -> Arc<Profile> {
        self.snapshot.borrow().profile.clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Snapshot> {
        self.snapshot.subscribe()
    }

    /// Why the file as it is now was not loaded.
    pub fn error(&self) -> Option<Arc<str>> {
        self.snapshot.borrow().error.clone()
    }

    pub fn is_read_only(&self) -> bool {
        editor::is_read_only(&self.site.config_target())
    }

    pub fn reload(&self) -> Reloaded {
        let mut in_force = self.text.lock();
        let mut loaded = self.load_if_changed(in_force.as_deref());
        if loaded.is_err() {
            thread::sleep(SAVE_TIME);
            loaded = self.load_if_changed(in_force.as_deref());
        }
        match loaded {
            Ok(None) => Reloaded::Unchanged,
            Ok(Some(version)) => {
                *in_force = version.text;
                Reloaded::Loaded(self.publish(version.profile))
            }
            Err(error) => self.reject(&error),
        }
    }

    fn load_if_changed(&self, in_force: Option<&str>) -> Result<Option<Version>, LoadError> {
        let text = read(&self.site.config)?;
        if text.as_deref() == in_force && self.error().is_none() {
            return Ok(None);
        }
        if text.is_none() && in_force.is_some() {
            return Err(LoadError::Missing);
        }
        let profile = self.compile(text.as_deref().unwrap_or(DEFAULTS))?;
        Ok(Some(Version { text, profile }))
    }

    fn reject(&self, error: &LoadError) -> Reloaded {
        let message: Arc<str> = format!("{}: {error}", self.site.config.display()).into();
        if self.error().as_ref() == Some(&message) {
            return Reloaded::Unchanged;
        }
        self.snapshot
            .send_modify(|snapshot| snapshot.error = Some(message.clone()));
        Reloaded::Rejected(message)
    }

    pub fn edit_blacklist(
        &self,
        edit: &BlacklistEdit,
        etag: Option<&str>,
    ) -> Result<Change, EditError> {
        self.edit(|text, config| {
            if etag.is_some_and(|etag| etag != config.blacklist_etag) {
                return Err(EditError::Stale);
            }
            let list = edit.apply(&config.blacklist);
            if list.as_ref() == Some(&config.blacklist) {
                return Ok(text.to_owned());
            }
            config::with_list(text, "commandBlacklist", list.as_deref()).map_err(broken)
        })
    }

    pub fn extend_whitelist(&self, entries: &[String]) -> Result<Change, EditError> {
        self.edit(|text, config| {
            let mut list = config.whitelist;
            for entry in entries {
                if !list.contains(entry) {
                    list.push(entry.clone());
                }
            }
            config::with_list(text, "commandWhitelist", Some(&list)).map_err(broken)
        })
    }

    /// Works on the file as it is on disk now, because another server may have just changed it.
    /// `change` gets that text and its values, and returns the new text.
    fn edit(
        &self,
        change: impl FnOnce(&str, Config) -> Result<String, EditError>,
    ) -> Result<Change, EditError> {
        let mut in_force = self.text.lock();
        let editor = Editor::open(self.site.config_target())?;
        let on_disk = read(&self.site.config).map_err(broken)?;
        // A file that has vanished comes back whole. The defaults would drop its other keys.
        let old = on_disk
            .as_deref()
            .or(in_force.as_deref())
            .unwrap_or(DEFAULTS);
        if Some(old) != in_force.as_deref() {
            self.compile(old).map_err(broken)?;
        }
        let new = change(old, Config::parse(old).map_err(broken)?)?;
        if new.len() > MAX_FILE_BYTES {
            return Err(EditError::Invalid(LoadError::TooLarge));
        }
        let profile = self.compile(&new).map_err(|error| match error {
            LoadError::Profile(ProfileError::Entry(_)) => EditError::Invalid(error),
            // Such as a folder that it names, which has vanished since it loaded.
            _ => EditError::Broken(error),
        })?;
        if on_disk.as_ref() != Some(&new) {
            editor.save(&new)?;
        }
        *in_force = Some(new);
        Ok(self.publish(profile))
    }

    fn compile(&self, text: &str) -> Result<Profile, LoadError> {
        compile(text, &self.site, Some(&self.profile()))
    }

    fn publish(&self, profile: Profile) -> Change {
        let after = Arc::new(profile);
        let replaced = self.snapshot.send_replace(Snapshot {
            profile: after.clone(),
            error: None,
        });
        Change {
            before: replaced.profile,
            after,
        }
    }
}

fn compile(text: &str, site: &Site, previous: Option<&Profile>) -> Result<Profile, LoadError> {
    Ok(Profile::new(Config::parse(text)?, site, previous)?)
}

fn broken(error: impl Into<LoadError>) -> EditError {
    EditError::Broken(error.into())
}

/// `None` if there is no file. A link to nothing is an error, as is a file that cannot be read.
fn read(path: &Path) -> Result<Option<String>, LoadError> {
    let metadata = match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
            return Ok(None);
        }
        found => found?,
    };
    if !metadata.is_file() {
        return Err(LoadError::NotAFile);
    }
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(LoadError::TooLarge);
    }
    Ok(Some(config::decode(&bytes)?))
}
