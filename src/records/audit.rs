//! `audit.jsonl`: one JSON object a line, each written before the server goes on, so that a crash
//! loses none.
//!
//! A record that cannot be written goes to the server's log instead, and a `gap` record later marks
//! the place. Refusals cost a caller nothing, so they get only a share of each file, and the rest
//! of them go to a file of their own. They can then never rotate the record of what ran away.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::{Path, PathBuf},
    time::SystemTime,
};

use parking_lot::Mutex;
use serde::Serialize;

use super::rotating_file::{FileId, RotatingFile, file_id};
use crate::{
    error::{is_disk_full, with_path},
    site::private_file,
};

pub const REFUSAL: &str = "refusal";
const FORMAT_VERSION: u32 = 1;
const FULL_BYTES: u64 = 64 << 20;
const KEPT_FILES: u32 = 7;
/// Inside a JSON string the quotes would be escaped, so no command can imitate this.
const REFUSAL_FIELD: &[u8] = br#""event":"refusal""#;

pub struct Audit(Mutex<Files>);

struct Files {
    main: RotatingFile,
    excess_refusals: RotatingFile,
    refusal_share: RefusalShare,
    lost: LostRecords,
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    version: u32,
    time: String,
    event: &'a str,
    #[serde(flatten)]
    details: T,
}

impl Audit {
    pub fn open(state: &Path) -> io::Result<Self> {
        Self::with_file_size(state, FULL_BYTES)
    }

    fn with_file_size(state: &Path, full_bytes: u64) -> io::Result<Self> {
        let main = RotatingFile::new(state.join("audit.jsonl"), full_bytes, KEPT_FILES);
        // A running server goes on when the disk fills, so one that starts on a full disk does too.
        if let Err(error) = main.create()
            && !is_disk_full(&error)
        {
            return Err(with_path(main.path(), error));
        }
        let share_bytes = full_bytes / 4;
        Ok(Self(Mutex::new(Files {
            main,
            excess_refusals: RotatingFile::new(state.join("refusals.jsonl"), share_bytes, 1),
            refusal_share: RefusalShare::new(share_bytes),
            lost: LostRecords::open(state),
        })))
    }

    /// Returns whether the record reached a file.
    pub fn record(&self, event: &str, details: impl Serialize) -> bool {
        let line = line(event, details);
        let mut files = self.0.lock();
        let Err(error) = files.append(event, &line) else {
            return true;
        };
        let lost = files.lost.count + 1;
        files.lost.set(lost);
        let record = String::from_utf8_lossy(line.trim_ascii_end());
        tracing::error!(%error, %record, "cannot write the audit log");
        false
    }

    pub fn sync(&self) {
        let files = self.0.lock();
        files.main.sync();
        files.excess_refusals.sync();
    }
}

impl Files {
    fn append(&mut self, event: &str, record: &[u8]) -> io::Result<()> {
        if self.lost.count > 0 {
            let gap = serde_json::json!({"lostRecords": self.lost.count});
            self.main.append(&line("gap", gap))?;
            self.lost.set(0);
        }
        if event == REFUSAL && self.refusal_share.is_spent(self.main.path())? {
            self.excess_refusals.append(record)
        } else {
            self.main.append(record)
        }
    }
}

fn line(event: &str, details: impl Serialize) -> Vec<u8> {
    let envelope = Envelope {
        version: FORMAT_VERSION,
        time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        event,
        details,
    };
    let mut line = Vec::with_capacity(512);
    serde_json::to_writer(&mut line, &envelope).expect("records are objects with text keys");
    line.push(b'\n');
    line
}

/// How much of the present file is refusals. It reads the file, each line once, so that those of
/// earlier and other servers count too.
struct RefusalShare {
    limit: u64,
    file: FileId,
    read_bytes: u64,
    refusal_bytes: u64,
}

impl RefusalShare {
    fn new(limit: u64) -> Self {
        Self {
            limit,
            file: None,
            read_bytes: 0,
            refusal_bytes: 0,
        }
    }

    fn is_spent(&mut self, path: &Path) -> io::Result<bool> {
        let metadata = match path.metadata() {
            Ok(metadata) if metadata.len() >= self.limit => metadata,
            _ => {
                *self = Self::new(self.limit);
                return Ok(false);
            }
        };
        if file_id(&metadata) != self.file || metadata.len() < self.read_bytes {
            *self = Self::new(self.limit);
            self.file = file_id(&metadata);
        }
        if self.refusal_bytes < self.limit {
            self.read_on(path)?;
        }
        Ok(self.refusal_bytes >= self.limit)
    }

    fn read_on(&mut self, path: &Path) -> io::Result<()> {
        let mut reader = BufReader::new(File::open(path)?);
        reader.seek(SeekFrom::Start(self.read_bytes))?;
        let refusal_field = memchr::memmem::Finder::new(REFUSAL_FIELD);
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line)? > 0 {
            self.read_bytes += line.len() as u64;
            if refusal_field.find(&line).is_some() {
                self.refusal_bytes += line.len() as u64;
            }
            line.clear();
        }
        Ok(())
    }
}

/// The records that no `gap` record tells of yet. So that the count outlives a restart, it is also
/// the length of a file with no content, which can change even on a full disk.
struct LostRecords {
    path: PathBuf,
    count: u64,
}

impl LostRecords {
    fn open(state: &Path) -> Self {
        let path = state.join("audit.lost.v1");
        let count = path.metadata().map_or(0, |metadata| metadata.len());
        let mut lost = Self { path, count };
        // The file is made now, while there may still be room.
        lost.set(count);
        lost
    }

    fn set(&mut self, count: u64) {
        self.count = count;
        if let Ok(file) = private_file().write(true).open(&self.path) {
            _ = file.set_len(count);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::{Value, json};

    use super::*;

    fn events(state: &Path, name: &str) -> Vec<Value> {
        let text = fs::read_to_string(state.join(name)).unwrap();
        let records = text.lines().map(|line| serde_json::from_str(line).unwrap());
        records.collect()
    }

    #[test]
    fn refusals_get_a_quarter_of_a_file_however_often_the_server_restarts() {
        let state = tempfile::tempdir().unwrap();
        let open = || Audit::with_file_size(state.path(), 4000).unwrap();
        assert!(open().record("start", json!({"command": r#""event":"refusal""#})));
        for number in 0..200 {
            assert!(open().record(REFUSAL, json!({"number": number})));
        }

        assert_eq!(events(state.path(), "audit.jsonl")[0]["event"], "start");
        let length = fs::metadata(state.path().join("audit.jsonl"))
            .unwrap()
            .len();
        assert!((1000..1300).contains(&length), "{length}");
        let excess = events(state.path(), "refusals.jsonl");
        assert_eq!(excess.last().unwrap()["number"], 199);
    }

    #[test]
    fn refusals_have_their_share_of_the_next_file_again() {
        let state = tempfile::tempdir().unwrap();
        let audit = Audit::with_file_size(state.path(), 4000).unwrap();
        for _ in 0..50 {
            audit.record(REFUSAL, json!({}));
        }
        for _ in 0..3 {
            audit.record("start", json!({"command": "x".repeat(1500)}));
        }
        audit.record(REFUSAL, json!({}));
        let present = events(state.path(), "audit.jsonl");
        assert_eq!(
            [&present[0]["event"], &present[1]["event"]],
            ["start", REFUSAL]
        );
    }
}
