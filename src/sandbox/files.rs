//! Turns a plan into a Landlock ruleset.
//!
//! A path is hidden by granting every sibling on the way to it. Rules hold inodes, so the ruleset
//! is out of date as soon as one of those folders gains or replaces an entry.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs, io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::{
    fs::{FileType, Stat},
    io::Errno,
};

use super::{
    Plan, Support,
    error::{SetupError, Step},
    open::{means_absent, open_resolved},
};
use crate::resolved_path::ResolvedPath;

/// The newest ABI whose rights this module has been written for.
const NEWEST_KNOWN_ABI: u32 = 9;
/// The rest of `/dev` is hidden: raw disks, and other people's terminals.
const HARMLESS_DEVICES: [&str; 7] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
];
/// The sockets through which the C library looks up hosts and users.
const NAME_SERVICES: [&str; 4] = [
    "/run/nscd",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/var/lib/sss/pipes",
];
/// Older kernels stamp files with a coarse clock, so a change this soon after another may leave no
/// trace.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A ruleset, and what it was built from.
pub struct Rules {
    pub ruleset: OwnedFd,
    watched: Vec<WatchedFolder>,
    built_too_soon: bool,
}

impl Rules {
    /// `terminal` is the command's own, if it has one.
    pub fn build(
        plan: &Plan,
        support: Support,
        terminal: Option<BorrowedFd<'_>>,
    ) -> Result<Self, SetupError> {
        let abi = ABI::from(support.landlock.min(NEWEST_KNOWN_ABI) as i32);
        let mut builder = Builder::new(abi).map_err(|error| Step::CreateRuleset.failed(error))?;
        for path in &plan.hidden {
            builder.hide(path)?;
        }
        builder.hidden.insert("/dev".into());
        builder.grant_reading(Path::new("/"))?;
        for path in &plan.readable {
            builder.hidden.remove(path);
            builder.watch(path.parent().unwrap_or(path))?;
            builder.grant_reading(path)?;
        }

        let write = builder.handled & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        builder.grant_each(&plan.writable, write)?;
        builder.grant_each(&plan.shared, write & !AccessFs::ResolveUnix)?;
        builder.grant_each(NAME_SERVICES, AccessFs::ResolveUnix.into())?;

        let device =
            AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
        builder.grant_each(HARMLESS_DEVICES, device)?;
        if support.mounts {
            builder.grant_each(["/dev/pts"], device)?;
        }
        if let Some(terminal) = terminal {
            builder
                .add_rule(terminal, FileType::CharacterDevice, device)
                .map_err(|error| Step::AddRule.failed_at(Path::new("/dev/pts"), error))?;
        }
        builder.finish()
    }

    pub fn is_current(&self) -> bool {
        !self.built_too_soon && self.watched.iter().all(WatchedFolder::is_unchanged)
    }
}

/// A folder whose entries the ruleset depends on.
struct WatchedFolder {
    descriptor: OwnedFd,
    /// Since the epoch. Deleting or moving the folder is a change too.
    changed: Duration,
}

impl WatchedFolder {
    fn is_unchanged(&self) -> bool {
        rustix::fs::fstat(&self.descriptor).is_ok_and(|status| change_time(&status) == self.changed)
    }

    fn changed_just_before(&self, moment: SystemTime) -> bool {
        let age = moment.duration_since(SystemTime::UNIX_EPOCH + self.changed);
        age.is_ok_and(|age| age < CLOCK_TICK)
    }
}

fn change_time(status: &Stat) -> Duration {
    Duration::new(status.st_ctime as u64, status.st_ctime_nsec as u32)
}

struct Builder {
    abi: ABI,
    handled: BitFlags<AccessFs>,
    ruleset: RulesetCreated,
    hidden: BTreeSet<PathBuf>,
    watched: BTreeMap<PathBuf, WatchedFolder>,
    begun: SystemTime,
}

impl Builder {
    fn new(abi: ABI) -> Result<Self, RulesetError> {
        // Listing is allowed everywhere, and running a file already needs the right to read it.
        let handled = AccessFs::from_all(abi) & !(AccessFs::ReadDir | AccessFs::Execute);
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(handled)?;
        let scopes = Scope::from_all(abi);
        if !scopes.is_empty() {
            ruleset = ruleset.scope(scopes)?;
        }
        Ok(Self {
            abi,
            handled,
            ruleset: ruleset.create()?,
            hidden: BTreeSet::new(),
            watched: BTreeMap::new(),
            begun: SystemTime::now(),
        })
    }

    /// Hides what `path` leads to now, and watches the links that could send it elsewhere.
    fn hide(&mut self, path: &Path) -> Result<(), SetupError> {
        let resolved = ResolvedPath::of(path);
        for folder in resolved.links.iter().filter_map(|link| link.parent()) {
            self.watch(folder)?;
        }
        self.hidden.insert(resolved.target);
        Ok(())
    }

    /// Watches a folder or, if it is absent, the nearest one above it.
    fn watch(&mut self, path: &Path) -> Result<(), SetupError> {
        if self.watched.contains_key(path) {
            return Ok(());
        }
        for ancestor in path.ancestors() {
            if let Some(opened) = open_resolved(ancestor)? {
                let folder = WatchedFolder {
                    changed: change_time(&opened.status),
                    descriptor: opened.descriptor,
                };
                self.watched.insert(path.to_owned(), folder);
                break;
            }
        }
        Ok(())
    }

    /// Grants reading of all that is beneath `root` and is not hidden.
    fn grant_reading(&mut self, root: &Path) -> Result<(), SetupError> {
        let mut pending = vec![root.to_owned()];
        while let Some(path) = pending.pop() {
            if self.hidden.contains(&path) {
                continue;
            }
            let Some(opened) = open_resolved(&path)? else {
                continue;
            };
            let file_type = opened.file_type();
            // These names are known even where the folder cannot be listed.
            let mut names = self.names_leading_to_hidden(&path);
            if names.is_empty() || file_type.is_file() {
                let read = AccessFs::ReadFile.into();
                self.add_rule(opened.descriptor.as_fd(), file_type, read)
                    .map_err(|error| Step::AddRule.failed_at(&path, error))?;
            } else if file_type.is_dir() {
                self.watch(&path)?;
                names.extend(list_if_possible(&path)?);
                pending.extend(names.iter().map(|name| path.join(name)));
            }
        }
        Ok(())
    }

    /// The entries of `folder` that are hidden, or have something hidden beneath them.
    fn names_leading_to_hidden(&self, folder: &Path) -> BTreeSet<OsString> {
        let mut names = BTreeSet::new();
        for hidden in self.hidden.range(folder.to_owned()..) {
            let Ok(rest) = hidden.strip_prefix(folder) else {
                break;
            };
            if let Some(name) = rest.iter().next() {
                names.insert(name.to_owned());
            }
        }
        names
    }

    fn grant_each(
        &mut self,
        paths: impl IntoIterator<Item: AsRef<Path>>,
        access: BitFlags<AccessFs>,
    ) -> Result<(), SetupError> {
        for path in paths {
            let path = path.as_ref();
            if let Some(opened) = open_resolved(path)? {
                self.add_rule(opened.descriptor.as_fd(), opened.file_type(), access)
                    .map_err(|error| Step::AddRule.failed_at(path, error))?;
            }
        }
        Ok(())
    }

    fn add_rule(
        &mut self,
        file: BorrowedFd<'_>,
        file_type: FileType,
        mut access: BitFlags<AccessFs>,
    ) -> Result<(), RulesetError> {
        access &= self.handled;
        if !file_type.is_dir() {
            access &= AccessFs::from_file(self.abi);
        }
        if !access.is_empty() {
            (&mut self.ruleset).add_rule(PathBeneath::new(file, access))?;
        }
        Ok(())
    }

    fn finish(self) -> Result<Rules, SetupError> {
        let watched: Vec<_> = self.watched.into_values().collect();
        let built_too_soon = watched
            .iter()
            .any(|folder| folder.changed_just_before(self.begun));
        let Some(ruleset) = self.ruleset.into() else {
            let error = io::Error::other("the kernel enforces no ruleset");
            return Err(Step::CreateRuleset.failed(error));
        };
        Ok(Rules {
            ruleset,
            watched,
            built_too_soon,
        })
    }
}

/// The names in a folder, or none if it is gone or out of reach.
fn list_if_possible(folder: &Path) -> Result<Vec<OsString>, SetupError> {
    let names = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    match names {
        Ok(names) => Ok(names),
        Err(error) if Errno::from_io_error(&error).is_some_and(means_absent) => Ok(Vec::new()),
        Err(error) => Err(Step::List.failed_at(folder, error)),
    }
}
