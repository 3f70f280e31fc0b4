//! `audit.jsonl`: one JSON object a line, each written with one call before the server goes on, so a crash loses none.
//!
//! A record that cannot be written goes to the server's log instead, and a `gap` record later marks the place.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use parking_lot::Mutex;
use serde::Serialize;

const FORMAT_VERSION: u32 = 1;
const ROTATION_SIZE: u64 = 64 << 20;
const ROTATED_FILES: u32 = 7;

pub struct Audit {
    path: PathBuf,
    rotation_size: u64,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    file: Option<(File, Identity)>,
    lost_records: u64,
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    version: u32,
    time: String,
    event: &'a str,
    #[serde(flatten)]
    details: T,
}

fn line(event: &str, details: impl Serialize) -> Vec<u8> {
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    let mut line = Vec::with_capacity(512);
    serde_json::to_writer(
        &mut line,
        &Envelope {
            version: FORMAT_VERSION,
            time,
            event,
            details,
        },
    )
    .expect("records are objects with text keys");
    line.push(b'\n');
    line
}

impl Audit {
    pub fn open(state: &Path) -> io::Result<Self> {
        let path = state.join("audit.jsonl");
        let file = open(&path).map_err(|error| crate::config::about(&path, error))?;
        Ok(Self {
            path,
            rotation_size: ROTATION_SIZE,
            log: Mutex::new(Log {
                file: Some(file),
                lost_records: 0,
            }),
        })
    }

    /// Returns whether the record reached the file.
    pub fn record(&self, event: &str, details: impl Serialize) -> bool {
        let record = line(event, details);
        let mut log = self.log.lock();
        let Err(error) = self.append(&mut log, &record) else {
            return true;
        };
        log.lost_records += 1;
        tracing::error!(%error, record = %String::from_utf8_lossy(record.trim_ascii_end()), "cannot write the audit log");
        false
    }

    pub fn sync(&self) {
        _ = self
            .log
            .lock()
            .file
            .as_ref()
            .map(|(file, _)| file.sync_data());
    }

    /// After a failure the file stays closed, so that the next record opens it and mends a torn line.
    fn append(&self, log: &mut Log, record: &[u8]) -> io::Result<()> {
        // The file may have been deleted or rotated by someone else.
        let usable = fs::metadata(&self.path)
            .ok()
            .filter(|it| it.len() < self.rotation_size)
            .map(|it| identity(&it));
        let (mut file, opened) = match log
            .file
            .take()
            .filter(|(_, opened)| Some(*opened) == usable)
        {
            Some(open) => open,
            None => self.rotate_if_full().and_then(|()| open(&self.path))?,
        };
        if log.lost_records > 0 {
            file.write_all(&line(
                "gap",
                serde_json::json!({"lostRecords": log.lost_records}),
            ))?;
            log.lost_records = 0;
        }
        file.write_all(record)?;
        log.file = Some((file, opened));
        Ok(())
    }

    /// Goes by the path, because another server that shares the folder may have rotated already.
    fn rotate_if_full(&self) -> io::Result<()> {
        if !fs::metadata(&self.path).is_ok_and(|it| it.len() >= self.rotation_size) {
            return Ok(());
        }
        let numbered = |number: u32| self.path.with_added_extension(number.to_string());
        (1..ROTATED_FILES)
            .rev()
            .for_each(|number| _ = fs::rename(numbered(number), numbered(number + 1)));
        fs::rename(&self.path, numbered(1))
    }
}

fn open(path: &Path) -> io::Result<(File, Identity)> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.read(true).append(true).create(true).open(path)?;
    let mut last = [b'\n'];
    if file.seek(SeekFrom::End(-1)).is_ok() && file.read(&mut last)? == 1 && last != *b"\n" {
        file.write_all(b"\n")?;
    }
    let opened = identity(&file.metadata()?);
    Ok((file, opened))
}

type Identity = Option<u64>;

#[cfg(unix)]
fn identity(metadata: &fs::Metadata) -> Identity {
    Some(std::os::unix::fs::MetadataExt::ino(metadata))
}

#[cfg(not(unix))]
fn identity(_: &fs::Metadata) -> Identity {
    None
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn events(path: PathBuf) -> Vec<Value> {
        fs::read_to_string(path)
            .unwrap()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    #[test]
    fn rotation_keeps_the_newest_files_in_order() {
        let state = tempfile::tempdir().unwrap();
        let audit = Audit {
            rotation_size: 1,
            ..Audit::open(state.path()).unwrap()
        };
        (0..20).for_each(|number| assert!(audit.record("test", json!({"number": number}))));
        assert_eq!(
            fs::read_dir(&state).unwrap().count() as u32,
            ROTATED_FILES + 1
        );
        assert_eq!(events(state.path().join("audit.jsonl"))[0]["number"], 19);
        assert_eq!(events(state.path().join("audit.jsonl.7"))[0]["number"], 12);
    }

    #[test]
    fn a_torn_line_does_not_swallow_the_next_record() {
        let state = tempfile::tempdir().unwrap();
        fs::write(state.path().join("audit.jsonl"), "{\"version\":1,\"ti").unwrap();
        Audit::open(state.path()).unwrap().record("test", json!({}));
        assert_eq!(events(state.path().join("audit.jsonl"))[0]["event"], "test");
    }
}
