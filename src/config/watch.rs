//! Notices when files change, however they are saved: in place, by rename, by swapping a link on the way to them, or
//! by deleting their folder and making it again.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use notify::{Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use crate::resolved_path::ResolvedPath;

/// Lets the several steps of one save become one reload.
const SETTLE_TIME: Duration = Duration::from_millis(15);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Network file systems accept a watch and then never report another machine's writes.
const SAFETY_POLL_INTERVAL: Duration = Duration::from_secs(2);

type Events = mpsc::Sender<notify::Result<Event>>;

/// Calls `on_change` on a thread of its own whenever one of the files may have changed, and once at the start.
/// While it returns false it is also called now and then, since what it needs may be another file.
pub fn watch(
    files: Vec<PathBuf>,
    mut on_change: impl FnMut() -> bool + Send + 'static,
) -> io::Result<()> {
    let watch = move || {
        let (sender, events) = mpsc::channel();
        let mut watchers = Watchers::new(&sender)
            .inspect_err(
                |error| tracing::warn!(%error, "cannot watch files, so polling them instead"),
            )
            .ok();
        loop {
            let mut survey = Survey::of(&files);
            let armed = watchers
                .as_mut()
                .is_some_and(|watchers| watchers.arm(&survey).is_ok());
            let retry_at = (!on_change()).then(|| Instant::now() + SAFETY_POLL_INTERVAL);
            let interval = if armed {
                SAFETY_POLL_INTERVAL
            } else {
                POLL_INTERVAL
            };
            // The first look is at once: it catches what changed while the watches were being set.
            let mut next_look = Instant::now();
            loop {
                match events.recv_timeout(next_look.saturating_duration_since(Instant::now())) {
                    Ok(Ok(event)) if !event.need_rescan() && !survey.is_touched_by(&event) => {
                        continue;
                    }
                    Ok(_) => break,
                    Err(_) if std::mem::replace(&mut survey, Survey::of(&files)) != survey => break,
                    Err(_) if retry_at.is_some_and(|moment| Instant::now() >= moment) => break,
                    Err(_) => next_look = Instant::now() + interval,
                }
            }
            thread::sleep(SETTLE_TIME);
            events.try_iter().for_each(drop);
        }
    };
    thread::Builder::new()
        .name("file-watch".to_owned())
        .spawn(watch)
        .map(drop)
}

/// What to watch, and how the files look now.
#[derive(Default, PartialEq)]
struct Survey {
    steps: BTreeSet<PathBuf>,
    folders: BTreeSet<PathBuf>,
    files: Vec<(PathBuf, u64, Option<SystemTime>, fs::Permissions)>,
}

impl Survey {
    fn of(files: &[PathBuf]) -> Self {
        let mut survey = Self::default();
        for route in files.iter().map(|file| ResolvedPath::of(file)) {
            // The file's folder, and the one above it in which that folder would be made again.
            let nearest = route
                .target
                .ancestors()
                .skip(1)
                .filter(|folder| folder.is_dir())
                .take(2);
            survey.folders.extend(
                nearest
                    .chain(route.links.iter().filter_map(|it| it.parent()))
                    .map(Path::to_owned),
            );
            let looks = fs::metadata(&route.target)
                .map(|it| (route.target, it.len(), it.modified().ok(), it.permissions()));
            survey.files.extend(looks);
            survey.steps.extend(route.steps);
        }
        survey
    }

    fn is_touched_by(&self, event: &Event) -> bool {
        event.paths.iter().any(|path| self.steps.contains(path))
    }
}

/// Folders are watched only for names. The audit log is in one of them, and each write to it would wake this thread.
struct Watchers {
    names: RecommendedWatcher,
    contents: RecommendedWatcher,
}

impl Watchers {
    fn new(events: &Events) -> notify::Result<Self> {
        let watcher = |kinds| {
            RecommendedWatcher::new(
                events.clone(),
                notify::Config::default().with_event_kinds(kinds),
            )
        };
        Ok(Self {
            names: watcher(
                EventKindMask::CREATE | EventKindMask::REMOVE | EventKindMask::MODIFY_NAME,
            )?,
            contents: watcher(EventKindMask::MODIFY_DATA | EventKindMask::MODIFY_META)?,
        })
    }

    fn arm(&mut self, survey: &Survey) -> notify::Result<()> {
        watch_only(&mut self.names, survey.folders.iter())?;
        watch_only(
            &mut self.contents,
            survey.files.iter().map(|(path, ..)| path),
        )
    }
}

/// A watch follows an inode, so each is set again even if its path is the same.
fn watch_only<'a>(
    watcher: &mut RecommendedWatcher,
    mut paths: impl Iterator<Item = &'a PathBuf>,
) -> notify::Result<()> {
    for old in watcher.watched_paths()? {
        _ = watcher.unwatch(&old.path);
    }
    paths.try_for_each(|path| watcher.watch(path, RecursiveMode::NonRecursive))
}
