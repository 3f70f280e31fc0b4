//! One stream of a job's output on disk, addressed by its offset in the whole stream.
//!
//! The file grows until the stream's bound, the server's budget or the disk runs out, and from then on is a ring. It
//! has no name, so nothing is left behind by a crash, and no command can open it.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

/// The folder and the disk space that all spools share.
pub struct Budget {
    folder: PathBuf,
    per_stream: u64,
    /// What a stream may use even when the total is spent, so that a new job still has its newest output.
    guaranteed: u64,
    total: u64,
    used: AtomicU64,
    /// Each spool with something in it holds a descriptor.
    usual_files: u64,
    files: AtomicU64,
}

impl Budget {
    pub fn new(
        folder: PathBuf,
        guaranteed: u64,
        per_stream: u64,
        total: u64,
        usual_files: u64,
    ) -> Arc<Self> {
        Arc::new(Self {
            folder,
            per_stream,
            guaranteed,
            total,
            used: AtomicU64::new(0),
            usual_files,
            files: AtomicU64::new(0),
        })
    }

    /// Whether old output should make way, before running jobs have to drop theirs.
    pub fn is_tight(&self) -> bool {
        self.used.load(Relaxed) > self.total / 4 * 3 || self.files.load(Relaxed) > self.usual_files
    }
}

pub struct Spool {
    budget: Arc<Budget>,
    file: Option<File>,
    /// The bytes of the budget that the file holds.
    size: u64,
    is_ring: bool,
    /// The offset that the file's first byte held first.
    origin: u64,
    /// The offsets that can be read.
    start: u64,
    end: u64,
}

impl Spool {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self {
            budget,
            file: None,
            size: 0,
            is_ring: false,
            origin: 0,
            start: 0,
            end: 0,
        }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    /// Never fails: what cannot be written is dropped, and readers are told how much.
    pub fn append(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match self.write_some(bytes) {
                Ok(written) => bytes = &bytes[written..],
                // The disk is full, but the blocks that the file has can be written again.
                Err(_) if !self.is_ring && self.size > 0 => self.is_ring = true,
                Err(error) => {
                    tracing::debug!(%error, "cannot spool a job's output");
                    self.end += bytes.len() as u64;
                    return self.discard();
                }
            }
        }
    }

    /// Returns at most `limit` bytes from `offset` on, and where they really begin.
    pub fn read(&mut self, offset: u64, limit: usize) -> io::Result<(u64, Vec<u8>)> {
        let from = offset.max(self.start);
        let mut bytes = vec![0; self.end.saturating_sub(from).min(limit as u64) as usize];
        if let (Some(file), false) = (&mut self.file, bytes.is_empty()) {
            let position = (from - self.origin) % self.size;
            let before_wrap = bytes.len().min((self.size - position) as usize);
            let (first, second) = bytes.split_at_mut(before_wrap);
            for (position, part) in [(position, first), (0, second)] {
                file.seek(SeekFrom::Start(position))?;
                file.read_exact(part)?;
            }
        }
        Ok((from, bytes))
    }

    /// Drops all that is stored.
    pub fn discard(&mut self) {
        self.budget.used.fetch_sub(self.size, Relaxed);
        self.budget
            .files
            .fetch_sub(self.file.is_some().into(), Relaxed);
        (self.file, self.size, self.is_ring, self.origin, self.start) =
            (None, 0, false, self.end, self.end);
    }

    fn write_some(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let budget = &self.budget;
        let spare = budget.total.saturating_sub(budget.used.load(Relaxed));
        let growth = spare
            .max(budget.guaranteed.saturating_sub(self.size))
            .min(budget.per_stream - self.size);
        self.is_ring |= growth == 0;
        let position = if self.is_ring {
            (self.end - self.origin) % self.size
        } else {
            self.size
        };
        let room = if self.is_ring {
            self.size - position
        } else {
            growth
        };

        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(
                tempfile::tempfile_in(&budget.folder)
                    .inspect(|_| _ = budget.files.fetch_add(1, Relaxed))?,
            ),
        };
        file.seek(SeekFrom::Start(position))?;
        let written = match file.write(&bytes[..bytes.len().min(room as usize)])? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => written as u64,
        };
        if !self.is_ring {
            self.size += written;
            budget.used.fetch_add(written, Relaxed);
        }
        self.end += written;
        self.start = self.end - self.size;
        Ok(written as usize)
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.discard();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_its_bound_a_spool_keeps_the_newest_bytes() {
        let mut spool = Spool::new(Budget::new(std::env::temp_dir(), 4, 10, 100, 9));
        spool.append(b"abcdefgh");
        assert_eq!(spool.read(2, 3).unwrap(), (2, b"cde".to_vec()));
        spool.append(b"ijklmnopqrstuvwxyz");
        assert_eq!(spool.read(0, 100).unwrap(), (16, b"qrstuvwxyz".to_vec()));
        assert_eq!(spool.read(26, 100).unwrap(), (26, Vec::new()));
    }

    #[test]
    fn a_spent_budget_leaves_the_guaranteed_size_and_eviction_returns_it() {
        let budget = Budget::new(std::env::temp_dir(), 4, 10, 10, 9);
        let (mut old, mut new) = (Spool::new(budget.clone()), Spool::new(budget.clone()));
        old.append(b"0123456789");
        new.append(b"abcdefg");
        assert_eq!(new.read(0, 100).unwrap(), (3, b"defg".to_vec()));
        assert!(budget.is_tight());
        old.discard();
        assert!(!budget.is_tight());
        assert_eq!(old.read(0, 100).unwrap(), (10, Vec::new()));
    }

    #[test]
    fn output_that_cannot_be_written_counts_as_dropped() {
        let mut spool = Spool::new(Budget::new("/no/such/folder".into(), 4, 10, 10, 9));
        spool.append(b"lost");
        assert_eq!(spool.read(0, 100).unwrap(), (4, Vec::new()));
    }
}
