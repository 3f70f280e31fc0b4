//! Recognises the file size limit in a program that ignores SIGXFSZ, as Python and Node do. All that it leaves to see
//! is a failure, and a file that stops exactly at the limit.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use crate::command::Command;

const MAX_ENTRIES: usize = 100_000;
/// File times come from a coarse clock, which can be this far behind.
const CLOCK_LAG: Duration = Duration::from_millis(10);

/// Looks in the command's directory and its `TMPDIR`, and follows no link.
pub fn was_reached(command: &Command, since: SystemTime) -> bool {
    let temporary = command
        .variables()
        .filter(|(name, _)| *name == "TMPDIR")
        .map(|(_, folder)| folder);
    let mut folders: Vec<PathBuf> = temporary
        .chain([command.directory.as_str()])
        .map(PathBuf::from)
        .collect();
    let mut budget = MAX_ENTRIES;
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .take(budget)
        {
            budget -= 1;
            let Ok(file) = entry.metadata() else { continue };
            if file.is_dir() {
                folders.push(entry.path());
            } else if file.len() == command.limits.file_size_bytes
                && file.modified().is_ok_and(|time| time + CLOCK_LAG >= since)
            {
                return true;
            }
        }
    }
    false
}
