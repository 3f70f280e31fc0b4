//! Notices when files change, however they are saved: in place, by rename, by swapping a link on
//! the way to them, or by deleting their folder and making it again.

use std::{
    collections::BTreeSet,
    fs, io,
    path::PathBuf,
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

/// Calls `reload` on a thread of its own whenever one of the files may have changed, and once at
/// the start. While it returns false it is also called now and then, since what it needs may be
/// another file.
pub fn watch(files: Vec<PathBuf>, reload: impl FnMut() -> bool + Send + 'static) -> io::Result<()> {
    thread::Builder::new()
        .name("file-watch".to_owned())
        .spawn(move || watch_forever(&files, reload))?;
    Ok(())
}

fn watch_forever(files: &[PathBuf], mut reload: impl FnMut() -> bool) {
    let (sender, events) = mpsc::channel();
    let mut watchers = Watchers::new(&sender);
    if let Err(error) = &watchers {
        tracing::warn!(%error, "cannot watch files, so polling them instead");
    }
    loop {
        let survey = Survey::of(files);
        let mut poll_interval = POLL_INTERVAL;
        if let Ok(watchers) = &mut watchers
            && watchers.arm(&survey).is_ok()
        {
            poll_interval = SAFETY_POLL_INTERVAL;
        }
        let is_loaded = reload();
        let retry_at = (!is_loaded).then(|| Instant::now() + SAFETY_POLL_INTERVAL);

        // The first look is at once: it catches what changed while the watches were being set.
        let mut next_look = Instant::now();
        loop {
            match events.recv_timeout(next_look.saturating_duration_since(Instant::now())) {
                Ok(Ok(event)) if !survey.is_touched_by(&event) => {}
                Ok(_) => break,
                Err(_) if Survey::of(files) != survey => break,
                Err(_) if retry_at.is_some_and(|moment| Instant::now() >= moment) => break,
                Err(_) => next_look = Instant::now() + poll_interval,
            }
        }
        thread::sleep(SETTLE_TIME);
        while events.try_recv().is_ok() {}
    }
}

/// What to watch, and how the files look now.
#[derive(Default, PartialEq)]
struct Survey {
    steps: BTreeSet<PathBuf>,
    folders: BTreeSet<PathBuf>,
    files: Vec<FileState>,
}

#[derive(PartialEq)]
struct FileState {
    path: PathBuf,
    length: u64,
    modified: Option<SystemTime>,
    permissions: fs::Permissions,
}

impl Survey {
    fn of(files: &[PathBuf]) -> Self {
        let mut survey = Self::default();
        for file in files {
            let resolved = ResolvedPath::of(file);
            // The file's folder, and the one above it in which that folder would be made again.
            let above = resolved.target.ancestors().skip(1);
            let nearest = above.filter(|folder| folder.is_dir()).take(2);
            let with_links = resolved.links.iter().filter_map(|link| link.parent());
            for folder in nearest.chain(with_links) {
                survey.folders.insert(folder.to_owned());
            }
            if let Ok(metadata) = fs::metadata(&resolved.target) {
                survey.files.push(FileState {
                    path: resolved.target,
                    length: metadata.len(),
                    modified: metadata.modified().ok(),
                    permissions: metadata.permissions(),
                });
            }
            survey.steps.extend(resolved.steps);
        }
        survey
    }

    fn is_touched_by(&self, event: &Event) -> bool {
        event.need_rescan() || event.paths.iter().any(|path| self.steps.contains(path))
    }
}

/// Folders are watched only for names. The audit log is in one of them, and each write to it would
/// wake this thread.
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
            survey.files.iter().map(|file| &file.path),
        )
    }
}

/// A watch follows an inode, so each is set again even if its path is the same.
fn watch_only<'a>(
    watcher: &mut RecommendedWatcher,
    paths: impl Iterator<Item = &'a PathBuf>,
) -> notify::Result<()> {
    for old in watcher.watched_paths()? {
        _ = watcher.unwatch(&old.path);
    }
    for path in paths {
        watcher.watch(path, RecursiveMode::NonRecursive)?;
    }
    Ok(())
}
