//! Turns a plan into a Landlock ruleset.
//!
//! A path is hidden by granting every sibling on the way to it. Rules hold inodes, so the ruleset is out of date as
//! soon as one of those folders gains or replaces an entry.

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
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::{
    fs::{CWD, FileType, Mode, OFlags, ResolveFlags},
    io::Errno,
};

use super::{Plan, Support};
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
/// Older kernels stamp files with a coarse clock, so a change this soon after another may leave no trace.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// When a folder last changed. Deleting or moving it is a change too.
type Stamp = Option<Duration>;

/// A ruleset, and what it was built from.
pub struct Rules {
    pub ruleset: OwnedFd,
    folders: Vec<(OwnedFd, Stamp)>,
    built_too_soon: bool,
}

impl Rules {
    /// `terminal` is the command's own, if it has one.
    pub fn build(
        plan: &Plan,
        support: Support,
        terminal: Option<BorrowedFd<'_>>,
    ) -> io::Result<Self> {
        let mut builder = Builder::new(ABI::from(support.landlock.min(NEWEST_KNOWN_ABI) as i32))?;
        for path in &plan.hidden {
            let route = ResolvedPath::of(path);
            for folder in route.links.iter().filter_map(|link| link.parent()) {
                builder.watch(folder)?;
            }
            builder.hidden.insert(route.target);
        }
        builder.hidden.insert("/dev".into());
        builder.grant_reading(Path::new("/"))?;
        for path in &plan.readable {
            builder.hidden.remove(path);
            builder.watch(path.parent().unwrap_or(path))?;
            builder.grant_reading(path)?;
        }

        let write = builder.handled & !(AccessFs::MakeChar | AccessFs::MakeBlock);
        let device =
            AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev;
        builder.grant_each(&plan.writable, write)?;
        builder.grant_each(&plan.shared, write & !AccessFs::ResolveUnix)?;
        builder.grant_each(NAME_SERVICES, AccessFs::ResolveUnix.into())?;
        builder.grant_each(
            HARMLESS_DEVICES
                .into_iter()
                .chain(support.mounts.then_some("/dev/pts")),
            device,
        )?;
        if let Some(terminal) = terminal {
            builder.add(terminal, device)?;
        }
        builder.finish()
    }

    pub fn is_current(&self) -> bool {
        !self.built_too_soon
            && self
                .folders
                .iter()
                .all(|(folder, then)| stamp(folder) == *then)
    }
}

fn stamp(folder: &OwnedFd) -> Stamp {
    rustix::fs::fstat(folder)
        .ok()
        .map(|it| Duration::new(it.st_ctime as u64, it.st_ctime_nsec as u32))
}

/// Opens a resolved path for use in a rule or a mount. `None` if it is gone, out of reach or now leads through a link,
/// since a command may have planted that link.
pub(super) fn open_resolved(path: &Path) -> io::Result<Option<OwnedFd>> {
    match rustix::fs::openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    ) {
        Ok(file) => Ok(Some(file)),
        Err(error @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM | Errno::NOSYS)) => {
            Err(error.into())
        }
        Err(_) => Ok(None),
    }
}

struct Builder {
    abi: ABI,
    handled: BitFlags<AccessFs>,
    ruleset: RulesetCreated,
    hidden: BTreeSet<PathBuf>,
    folders: BTreeMap<PathBuf, (OwnedFd, Stamp)>,
    begun: SystemTime,
}

impl Builder {
    fn new(abi: ABI) -> io::Result<Self> {
        // Listing is allowed everywhere, and running a file already needs the right to read it.
        let handled = AccessFs::from_all(abi) & !(AccessFs::ReadDir | AccessFs::Execute);
        let scopes = Scope::from_all(abi);
        let ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(handled)
            .and_then(|ruleset| {
                if scopes.is_empty() {
                    Ok(ruleset)
                } else {
                    ruleset.scope(scopes)
                }
            })
            .and_then(Ruleset::create)
            .map_err(io::Error::other)?;
        Ok(Self {
            abi,
            handled,
            ruleset,
            hidden: BTreeSet::new(),
            folders: BTreeMap::new(),
            begun: SystemTime::now(),
        })
    }

    fn watch(&mut self, path: &Path) -> io::Result<()> {
        if !self.folders.contains_key(path)
            && let Some(folder) = path
                .ancestors()
                .find_map(|it| open_resolved(it).transpose())
                .transpose()?
        {
            let now = stamp(&folder);
            self.folders.insert(path.to_owned(), (folder, now));
        }
        Ok(())
    }

    fn grant_reading(&mut self, path: &Path) -> io::Result<()> {
        if self.hidden.contains(path) {
            return Ok(());
        }
        let beneath = self
            .hidden
            .range(path.to_owned()..)
            .map_while(|hidden| hidden.strip_prefix(path).ok());
        // These names are known even where the folder cannot be listed.
        let mut names: BTreeSet<OsString> = beneath
            .filter_map(|rest| Some(rest.iter().next()?.into()))
            .collect();
        if names.is_empty() || path.is_file() {
            return self.grant_each([path], AccessFs::ReadFile.into());
        }
        if !path.is_dir() {
            return Ok(());
        }
        self.watch(path)?;
        names.extend(
            fs::read_dir(path)
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name()),
        );
        names
            .into_iter()
            .try_for_each(|name| self.grant_reading(&path.join(name)))
    }

    fn grant_each(
        &mut self,
        paths: impl IntoIterator<Item: AsRef<Path>>,
        access: BitFlags<AccessFs>,
    ) -> io::Result<()> {
        for path in paths {
            if let Some(file) = open_resolved(path.as_ref())? {
                self.add(file.as_fd(), access)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, file: BorrowedFd<'_>, mut access: BitFlags<AccessFs>) -> io::Result<()> {
        access &= self.handled;
        if !FileType::from_raw_mode(rustix::fs::fstat(file)?.st_mode).is_dir() {
            access &= AccessFs::from_file(self.abi);
        }
        if !access.is_empty() {
            (&mut self.ruleset)
                .add_rule(PathBeneath::new(file, access))
                .map_err(io::Error::other)?;
        }
        Ok(())
    }

    fn finish(self) -> io::Result<Rules> {
        let is_recent = |changed| {
            self.begun
                .duration_since(SystemTime::UNIX_EPOCH + changed)
                .is_ok_and(|age| age < CLOCK_TICK)
        };
        let built_too_soon = self
            .folders
            .values()
            .any(|(_, stamp)| stamp.is_some_and(is_recent));
        let ruleset = Option::from(self.ruleset)
            .ok_or_else(|| io::Error::other("the kernel enforces no ruleset"))?;
        Ok(Rules {
            ruleset,
            folders: self.folders.into_values().collect(),
            built_too_soon,
        })
    }
}
