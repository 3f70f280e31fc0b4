//! One stream of a job's output on disk, addressed by its offset in the whole stream.
//!
//! The file grows until the stream's bound, the server's space or the disk runs out, and from then
//! on is a ring. It has no name, so nothing is left behind by a crash, and no command can open it.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

#[derive(Clone, Copy)]
pub struct SpoolLimits {
    pub stream_bytes: u64,
    /// What a stream may use even when the total is spent, so that a new job has its newest output.
    pub guaranteed_bytes: u64,
    pub total_bytes: u64,
    /// Each spool with something in it holds a descriptor. This many is no hard limit.
    pub files: u64,
}

/// The folder and the disk space that all spools share.
pub struct SpoolSpace {
    folder: PathBuf,
    limits: SpoolLimits,
    used_bytes: AtomicU64,
    open_files: AtomicU64,
}

impl SpoolSpace {
    pub fn new(folder: PathBuf, limits: SpoolLimits) -> Arc<Self> {
        Arc::new(Self {
            folder,
            limits,
            used_bytes: AtomicU64::new(0),
            open_files: AtomicU64::new(0),
        })
    }

    pub fn total_bytes(&self) -> u64 {
        self.limits.total_bytes
    }

    /// Whether old output should make way, before running jobs have to drop theirs.
    pub fn is_short_of_bytes(&self) -> bool {
        self.spare_bytes() < self.limits.total_bytes / 16
    }

    pub fn is_short_of_files(&self) -> bool {
        self.open_files.load(Relaxed) > self.limits.files
    }

    fn spare_bytes(&self) -> u64 {
        let used = self.used_bytes.load(Relaxed);
        self.limits.total_bytes.saturating_sub(used)
    }
}

pub struct Spool {
    space: Arc<SpoolSpace>,
    file: Option<File>,
    /// The length of the file.
    size: u64,
    is_ring: bool,
    /// The offset that the file's first byte held first.
    origin: u64,
    /// The offsets that can be read.
    start: u64,
    end: u64,
}

impl Spool {
    pub fn new(space: Arc<SpoolSpace>) -> Self {
        Self {
            space,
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

    pub fn stored_bytes(&self) -> u64 {
        self.size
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
                    self.discard();
                    return;
                }
            }
        }
    }

    /// Returns at most `limit` bytes from `offset` on, and where they really begin.
    pub fn read(&mut self, offset: u64, limit: usize) -> io::Result<(u64, Vec<u8>)> {
        let from = offset.max(self.start);
        let mut bytes = vec![0; self.end.saturating_sub(from).min(limit as u64) as usize];
        if !bytes.is_empty()
            && let Some(file) = &mut self.file
        {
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
        self.space.used_bytes.fetch_sub(self.size, Relaxed);
        if self.file.take().is_some() {
            self.space.open_files.fetch_sub(1, Relaxed);
        }
        self.size = 0;
        self.is_ring = false;
        self.origin = self.end;
        self.start = self.end;
    }

    fn write_some(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let space = &self.space;
        let growth = space
            .spare_bytes()
            .max(space.limits.guaranteed_bytes.saturating_sub(self.size))
            .min(space.limits.stream_bytes - self.size);
        if growth == 0 {
            self.is_ring = true;
        }
        let (position, room) = if self.is_ring {
            let position = (self.end - self.origin) % self.size;
            (position, self.size - position)
        } else {
            (self.size, growth)
        };

        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let file = tempfile::tempfile_in(&space.folder)?;
                space.open_files.fetch_add(1, Relaxed);
                self.file.insert(file)
            }
        };
        file.seek(SeekFrom::Start(position))?;
        let written = match file.write(&bytes[..bytes.len().min(room as usize)])? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => written as u64,
        };
        if !self.is_ring {
            self.size += written;
            space.used_bytes.fetch_add(written, Relaxed);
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

    fn space(folder: PathBuf, total_bytes: u64) -> Arc<SpoolSpace> {
        let limits = SpoolLimits {
            stream_bytes: 10,
            guaranteed_bytes: 4,
            total_bytes,
            files: 9,
        };
        SpoolSpace::new(folder, limits)
    }

    #[test]
    fn past_its_bound_a_spool_keeps_the_newest_bytes() {
        let mut spool = Spool::new(space(std::env::temp_dir(), 100));
        spool.append(b"abcdefgh");
        assert_eq!(spool.read(2, 3).unwrap(), (2, b"cde".to_vec()));
        spool.append(b"ijklmnopqrstuvwxyz");
        assert_eq!(spool.read(0, 100).unwrap(), (16, b"qrstuvwxyz".to_vec()));
        assert_eq!(spool.read(26, 100).unwrap(), (26, Vec::new()));
    }

    #[test]
    fn spent_space_leaves_the_guaranteed_size_and_eviction_returns_it() {
        let space = space(std::env::temp_dir(), 10);
        let mut old = Spool::new(space.clone());
        let mut new = Spool::new(space.clone());
        old.append(b"0123456789");
        new.append(b"abcdefg");
        assert_eq!(new.read(0, 100).unwrap(), (3, b"defg".to_vec()));
        assert_eq!(space.spare_bytes(), 0);
        old.discard();
        assert_eq!(space.spare_bytes(), 6);
        assert_eq!(old.read(0, 100).unwrap(), (10, Vec::new()));
    }

    #[test]
    fn output_that_cannot_be_written_counts_as_dropped() {
        let mut spool = Spool::new(space("/no/such/folder".into(), 10));
        spool.append(b"lost");
        assert_eq!(spool.read(0, 100).unwrap(), (4, Vec::new()));
    }
}
