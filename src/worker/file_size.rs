//! Recognises the file size limit in a program that ignores SIGXFSZ, as Python and Node do. All
//! that it leaves to see is a failure, and a file that stops exactly at the limit.

use std::{
    fs::{self, Metadata},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use crate::command::Command;

const MAX_ENTRIES: usize = 100_000;
/// File times come from a coarse clock, which can be this far behind.
const CLOCK_LAG: Duration = Duration::from_millis(10);

/// Looks in the command's directory and its `TMPDIR`, and follows no link.
pub fn was_reached(command: &Command, since: SystemTime) -> bool {
    let stopped_at_limit = |file: &Metadata| {
        file.len() == command.limits.file_size_bytes
            && file.modified().is_ok_and(|time| time + CLOCK_LAG >= since)
    };
    let mut folders = Vec::from_iter(command.variable("TMPDIR").map(PathBuf::from));
    folders.push(PathBuf::from(&command.directory));
    let mut budget = MAX_ENTRIES;
    while let Some(folder) = folders.pop() {
        let Ok(entries) = fs::read_dir(folder) else {
            continue;
        };
        for entry in entries.flatten().take(budget) {
            budget -= 1;
            match entry.metadata() {
                Ok(found) if found.is_dir() => folders.push(entry.path()),
                Ok(found) if stopped_at_limit(&found) => return true,
                _ => {}
            }
        }
    }
    false
}
