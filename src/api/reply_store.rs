//! Holds a large reply until its caller reads it: in memory while there is plenty, and else on
//! disk. So callers who do not read take little memory, and still lose no result.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    path::PathBuf,
};

use axum::body::Body;
use bytes::Bytes;

use crate::{
    blocking::on_disk,
    budget::{Budget, Reservation},
};

const DISK_BYTES: usize = 2 << 30;
/// As much as this of a reply on disk is in memory, a few times over.
const PIECE_BYTES: usize = 32 << 10;

pub struct ReplyStore {
    memory: Budget,
    disk: Budget,
    folder: PathBuf,
}

pub struct Stored {
    pub body: Body,
    pub length: usize,
}

/// Writes a reply in large pieces, and can be asked to do so again.
pub type Encode<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

impl ReplyStore {
    pub fn new(memory: Budget, folder: PathBuf) -> Self {
        Self {
            memory,
            disk: Budget::new(DISK_BYTES),
            folder,
        }
    }

    /// This may wait for the disk.
    pub fn keep(&self, reply: Bytes) -> Stored {
        if reply.len() > self.memory.plentiful_bytes()
            && let Some(stored) = self.on_disk(&|writer| writer.write_all(&reply))
        {
            return stored;
        }
        in_memory(reply)
    }

    /// As [`ReplyStore::keep`], for a reply that may be too large to make in memory first.
    pub fn encode(&self, encode: Encode<'_>) -> io::Result<Stored> {
        let mut buffer = LimitedBuffer {
            bytes: Vec::new(),
            limit: self.memory.plentiful_bytes(),
        };
        if encode(&mut buffer).is_ok() {
            return Ok(in_memory(buffer.bytes.into()));
        }
        drop(buffer);
        if let Some(stored) = self.on_disk(encode) {
            return Ok(stored);
        }
        // A result must not be lost, so this one overdraws the budget, and later ones wait.
        let mut bytes = Vec::new();
        encode(&mut bytes)?;
        Ok(in_memory(bytes.into()))
    }

    /// `None` if the disk, or our share of it, is full.
    fn on_disk(&self, encode: Encode<'_>) -> Option<Stored> {
        let (file, length) = match self.write_file(encode) {
            Ok(written) => written,
            Err(error) => {
                tracing::warn!(%error, "cannot keep an unread reply on disk");
                return None;
            }
        };
        let space = self.disk.charge(length);
        if self.disk.used() > self.disk.total() {
            return None;
        }
        let pieces = futures_util::stream::try_unfold((file, space), next_piece);
        let body = Body::from_stream(pieces);
        Some(Stored { body, length })
    }

    /// The file has no name, so nothing is left behind by a crash, and no command can open it.
    fn write_file(&self, encode: Encode<'_>) -> io::Result<(File, usize)> {
        let mut file = tempfile::tempfile_in(&self.folder)?;
        encode(&mut file)?;
        let length = file.stream_position()? as usize;
        file.rewind()?;
        Ok((file, length))
    }
}

fn in_memory(reply: Bytes) -> Stored {
    Stored {
        length: reply.len(),
        body: reply.into(),
    }
}

async fn next_piece(
    (file, space): (File, Reservation),
) -> io::Result<Option<(Vec<u8>, (File, Reservation))>> {
    let mut piece = Vec::with_capacity(PIECE_BYTES);
    on_disk(|| (&file).take(PIECE_BYTES as u64).read_to_end(&mut piece)).await?;
    if piece.is_empty() {
        return Ok(None);
    }
    Ok(Some((piece, (file, space))))
}

struct LimitedBuffer {
    bytes: Vec<u8>,
    limit: usize,
}

impl Write for LimitedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.limit {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_reply_comes_back_whole_wherever_it_was_kept() {
        let reply = Vec::from_iter((0..100_000u32).flat_map(u32::to_le_bytes));
        let usable = std::env::temp_dir();
        let cases = [
            (1 << 20, usable.clone(), 0),
            (1000, usable, reply.len()),
            (1000, "/no/such/folder".into(), 0),
        ];
        for (memory, folder, bytes_on_disk) in cases {
            let store = ReplyStore::new(Budget::new(memory), folder);
            let kept = store.keep(reply.clone().into());
            let encoded = store.encode(&|writer| writer.write_all(&reply)).unwrap();
            assert_eq!(store.disk.used(), 2 * bytes_on_disk);
            for stored in [kept, encoded] {
                assert_eq!(stored.length, reply.len());
                assert!(stored.body.collect().await.unwrap().to_bytes() == reply);
            }
            assert_eq!(store.disk.used(), 0);
        }
    }
}
