//! Holds the configuration in force. A file that breaks or vanishes changes nothing but the error that is shown.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::{
    BlacklistEdit, Config, ConfigError, Containment, EditError, Site,
    edit::{self, Editor},
    parse, toolchains,
};
use crate::resolved_path::ResolvedPath;

const MAX_FILE_SIZE: u64 = 16 << 20;
/// A file that looks broken may be half-way through being saved, so it gets this long to become whole.
const SAVE_TIME: Duration = Duration::from_millis(30);
const DEFAULTS: &str = "{}\n";

#[derive(Clone)]
pub struct Snapshot {
    pub config: Arc<Config>,
    /// Why the file as it is now was not loaded.
    pub error: Option<Arc<str>>,
}

pub struct Store {
    site: Site,
    snapshot: watch::Sender<Snapshot>,
    /// The text in force; `None` if there has never been a file. Held for the whole of a reload or an edit.
    text: Mutex<Option<String>>,
}

pub struct Change {
    pub before: Arc<Config>,
    pub after: Arc<Config>,
}

pub enum Reloaded {
    Unchanged,
    Loaded(Change),
    Rejected(Arc<str>),
}

impl Store {
    /// Reads the file and changes nothing on disk.
    pub fn open(site: Site) -> Result<Self, ConfigError> {
        let text = read(&site.config)?;
        let config = Arc::new(Config::compile(
            text.as_deref().unwrap_or(DEFAULTS),
            &site,
            None,
        )?);
        Ok(Self {
            site,
            snapshot: watch::Sender::new(Snapshot {
                config,
                error: None,
            }),
            text: Mutex::new(text),
        })
    }

    /// Makes the folders and files that the server needs.
    pub fn prepare(&self) -> io::Result<()> {
        self.site.make_folders()?;
        if self.site.containment == Containment::Sandbox {
            toolchains::copy_settings(&self.site.cache)
        } else {
            Ok(())
        }
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    pub fn config(&self) -> Arc<Config> {
        self.snapshot.borrow().config.clone()
    }

    pub fn snapshot(&self) -> Snapshot {
        self.snapshot.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Snapshot> {
        self.snapshot.subscribe()
    }

    pub fn is_read_only(&self) -> bool {
        edit::is_read_only(&ResolvedPath::of(&self.site.config).target)
    }

    pub fn reload(&self) -> Reloaded {
        let mut in_force = self.text.lock();
        let shown_error = self.snapshot.borrow().error.clone();
        let load = || {
            let loaded = match read(&self.site.config) {
                Ok(text) if text == *in_force && shown_error.is_none() => return Ok(None),
                Ok(None) if in_force.is_some() => {
                    Err(ConfigError::Invalid("the file is missing".to_owned()))
                }
                Ok(text) => self
                    .compile(text.as_deref().unwrap_or(DEFAULTS))
                    .map(|config| Some((config, text))),
                Err(error) => Err(error),
            };
            loaded.map_err(|error| {
                Arc::<str>::from(format!("{}: {error}", self.site.config.display()))
            })
        };
        let second_look = |_| {
            std::thread::sleep(SAVE_TIME);
            load()
        };
        match load().or_else(second_look) {
            Ok(None) => Reloaded::Unchanged,
            Ok(Some((config, text))) => {
                *in_force = text;
                Reloaded::Loaded(self.publish(config))
            }
            Err(error) if shown_error.as_ref() == Some(&error) => Reloaded::Unchanged,
            Err(error) => {
                self.snapshot
                    .send_modify(|snapshot| snapshot.error = Some(error.clone()));
                Reloaded::Rejected(error)
            }
        }
    }

    pub fn edit_blacklist(
        &self,
        edit: &BlacklistEdit,
        etag: Option<&str>,
    ) -> Result<Change, EditError> {
        self.edit(|text| {
            let before = parse::parse(text)
                .map_err(broken)?
                .command_blacklist
                .unwrap_or_else(super::default_blacklist);
            if etag.is_some_and(|etag| etag != super::etag(&before)) {
                return Err(EditError::Stale);
            }
            match edit.apply(&before) {
                Some(after) if after == before => Ok(text.to_owned()),
                after => {
                    edit::with_list(text, "commandBlacklist", after.as_deref()).map_err(broken)
                }
            }
        })
    }

    pub fn extend_whitelist(&self, entries: &[String]) -> Result<Change, EditError> {
        self.edit(|text| {
            let mut list = parse::parse(text).map_err(broken)?.command_whitelist;
            list.extend(
                entries
                    .iter()
                    .filter(|entry| !list.contains(entry))
                    .cloned()
                    .collect::<Vec<_>>(),
            );
            edit::with_list(text, "commandWhitelist", Some(&list)).map_err(broken)
        })
    }

    /// Works on the file as it is on disk now, because another server may have just changed it.
    fn edit(
        &self,
        change: impl FnOnce(&str) -> Result<String, EditError>,
    ) -> Result<Change, EditError> {
        let mut in_force = self.text.lock();
        let editor = Editor::open(ResolvedPath::of(&self.site.config).target)?;
        let on_disk = read(&self.site.config).map_err(broken)?;
        // A file that has vanished comes back whole. Starting from the defaults would drop its other keys.
        let old = on_disk
            .as_deref()
            .or(in_force.as_deref())
            .unwrap_or(DEFAULTS);
        if Some(old) != in_force.as_deref() {
            self.compile(old).map_err(broken)?;
        }
        let new = change(old)?;
        if new.len() as u64 > MAX_FILE_SIZE {
            return Err(EditError::Invalid(too_large()));
        }
        let config = self.compile(&new).map_err(|error| match error {
            ConfigError::Entry(_) => EditError::Invalid(error),
            // Such as a folder that it names, which has vanished since it loaded.
            _ => broken(error),
        })?;
        if on_disk.as_ref() != Some(&new) {
            editor.save(&new)?;
        }
        *in_force = Some(new);
        Ok(self.publish(config))
    }

    fn compile(&self, text: &str) -> Result<Config, ConfigError> {
        Config::compile(text, &self.site, Some(&self.config()))
    }

    fn publish(&self, config: Config) -> Change {
        let after = Arc::new(config);
        Change {
            before: self
                .snapshot
                .send_replace(Snapshot {
                    config: after.clone(),
                    error: None,
                })
                .config,
            after,
        }
    }
}

fn broken(error: impl Into<ConfigError>) -> EditError {
    EditError::Broken(error.into())
}

fn too_large() -> ConfigError {
    ConfigError::Invalid(format!(
        "the file is larger than {} MiB",
        MAX_FILE_SIZE >> 20
    ))
}

/// `None` if there is no file. A link to nothing is an error, as is a file that cannot be read.
fn read(path: &Path) -> Result<Option<String>, ConfigError> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
            return Ok(None);
        }
        Ok(metadata) if !metadata.is_file() => {
            return Err(ConfigError::Invalid("this is not a file".to_owned()));
        }
        found => _ = found?,
    }
    let mut bytes = Vec::new();
    if File::open(path)?
        .take(MAX_FILE_SIZE + 1)
        .read_to_end(&mut bytes)? as u64
        > MAX_FILE_SIZE
    {
        return Err(too_large());
    }
    Ok(Some(parse::decode(&bytes)?))
}
