//! Remembers on disk which session ids have had state. So a call can be told that its session was
//! lost, whether to a restart, to its age or to a full table.
//!
//! The file is a hash table that never grows past 1 MiB. After the header come buckets of eight
//! hashes, newest first, and a full bucket forgets its oldest. Forgetting an id costs only a note,
//! so failures here are logged and no more.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use crate::site::private_file;

const HEADER: &[u8] = b"terminald session ids, version 1\n";
const BUCKETS: u64 = 1 << 14;
const HASH_BYTES: usize = 8;
const BUCKET_BYTES: usize = 8 * HASH_BYTES;

type Hash = [u8; HASH_BYTES];

pub struct KnownIds(Mutex<PathBuf>);

impl KnownIds {
    pub fn new(state: &Path) -> Self {
        Self(Mutex::new(state.join("session-ids")))
    }

    pub fn contains(&self, id: &str) -> bool {
        let mut is_known = false;
        self.edit_bucket(id, |bucket, hash| is_known = bucket.contains(&hash));
        is_known
    }

    pub fn insert(&self, id: &str) {
        self.edit_bucket(id, |bucket, hash| {
            bucket.retain(|other| *other != hash);
            bucket.insert(0, hash);
        });
    }

    pub fn remove(&self, id: &str) {
        self.edit_bucket(id, |bucket, hash| bucket.retain(|other| *other != hash));
    }

    /// `edit` gets the id's bucket and its hash.
    fn edit_bucket(&self, id: &str, edit: impl FnOnce(&mut Vec<Hash>, Hash)) {
        let path = self.0.lock();
        if let Err(error) = edit_bucket(&path, id, edit) {
            tracing::debug!(%error, file = %path.display(), "cannot keep track of a session id");
        }
    }
}

fn edit_bucket(path: &Path, id: &str, edit: impl FnOnce(&mut Vec<Hash>, Hash)) -> io::Result<()> {
    let digest = ring::digest::digest(&ring::digest::SHA256, id.as_bytes());
    let (words, _) = digest.as_ref().as_chunks::<HASH_BYTES>();
    let bucket_number = u64::from_le_bytes(words[0]) % BUCKETS;
    let position = SeekFrom::Start(HEADER.len() as u64 + bucket_number * BUCKET_BYTES as u64);

    let mut file = open(path)?;
    let mut before = [0; BUCKET_BYTES];
    file.seek(position)?;
    file.read_exact(&mut before)?;
    let mut bucket = before.as_chunks().0.to_vec();
    edit(&mut bucket, words[1]);
    let mut after = bucket.concat();
    after.resize(BUCKET_BYTES, 0);
    if after != before {
        file.seek(position)?;
        file.write_all(&after)?;
    }
    Ok(())
}

fn open(path: &Path) -> io::Result<File> {
    let mut file = private_file().write(true).open(path)?;
    let mut header = Vec::new();
    (&file).take(HEADER.len() as u64).read_to_end(&mut header)?;
    if !HEADER.starts_with(&header) {
        return Err(io::Error::other("it has another format"));
    }
    // Each step is checked by itself, because a full disk can cut either short.
    file.write_all(&HEADER[header.len()..])?;
    let length = HEADER.len() as u64 + BUCKETS * BUCKET_BYTES as u64;
    if file.metadata()?.len() < length {
        file.set_len(length)?;
    }
    Ok(file)
}
