//! A reader's place in a job's output, and the piece that it gets from there.

use std::{fmt, fmt::Write, str::FromStr, sync::Arc};

use crate::{
    error::{Error, Reason, invalid},
    output::Spool,
    text::{omission, without_cut_end, without_cut_start},
    workspace::{
        request::Format,
        result::{Completed, streams_report},
    },
};

/// Per stream. Both streams, even as replacement characters, fit a client's usual message limit.
const MAX_TEXT_READ: usize = 512 << 10;
const MAX_BYTES_READ: usize = 1 << 20;
/// Room for any one character.
const MIN_READ: usize = 4;

/// How far a reader has come in each stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor([u64; 2]);

impl Cursor {
    pub(super) fn at_end_of(spools: &[Spool; 2]) -> Self {
        Self(spools.each_ref().map(Spool::end))
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.0[0], self.0[1])
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if matches!(text, "" | "0") {
            return Ok(Self::default());
        }
        let (stdout, stderr) = text.split_once('-').ok_or_else(bad_cursor)?;
        match (stdout.parse(), stderr.parse()) {
            (Ok(stdout), Ok(stderr)) => Ok(Self([stdout, stderr])),
            _ => Err(bad_cursor()),
        }
    }
}

fn bad_cursor() -> Error {
    invalid(
        "That is no cursor of this job. Pass the one from the last read, or none to read from the \
         beginning.",
    )
}

/// How many bytes of each stream a reader wants.
#[derive(Clone, Copy)]
pub enum Portion {
    Next(usize),
    /// Of a longer backlog, the head and the tail.
    Skim(usize),
}

impl Portion {
    pub fn at_most(self, bytes: usize) -> Self {
        match self {
            Self::Next(asked) => Self::Next(asked.min(bytes)),
            Self::Skim(asked) => Self::Skim(asked.min(bytes)),
        }
    }

    fn limit(self, format: Format) -> usize {
        let (Self::Next(asked) | Self::Skim(asked)) = self;
        let most = match format {
            Format::Bytes => MAX_BYTES_READ,
            Format::Text | Format::Report => MAX_TEXT_READ,
        };
        asked.clamp(MIN_READ, most)
    }

    pub(super) fn bytes_between(self, from: Cursor, end: Cursor, format: Format) -> usize {
        let limit = self.limit(format) as u64;
        let backlog = |stream: usize| end.0[stream].saturating_sub(from.0[stream]).min(limit);
        (backlog(0) + backlog(1)) as usize
    }
}

/// A piece of a job's output.
pub struct Reading {
    pub streams: [Vec<u8>; 2],
    pub cursor: Cursor,
    pub dropped_bytes: u64,
    /// Set once the job has ended and this is the last piece.
    pub result: Option<Arc<Completed>>,
}

impl Reading {
    /// `result` is the job's, if it has ended.
    pub(super) fn take(
        spools: &mut [Spool; 2],
        result: Option<Arc<Completed>>,
        format: Format,
        mut cursor: Cursor,
        portion: Portion,
    ) -> Result<Self, Error> {
        let limit = portion.limit(format);
        let mut streams = [Vec::new(), Vec::new()];
        let mut dropped_bytes = 0;
        for (index, spool) in spools.iter_mut().enumerate() {
            let offset = cursor.0[index];
            let end = spool.end();
            let backlog = end.checked_sub(offset).ok_or_else(bad_cursor)?;
            let mut source = Source {
                spool,
                is_text: format != Format::Bytes,
                has_ended: result.is_some(),
            };
            let skims = matches!(portion, Portion::Skim(_)) && backlog > limit as u64;
            let head_limit = if skims { limit / 2 } else { limit };
            let head = source.read(offset, offset, head_limit)?;
            dropped_bytes += head.start - offset;
            cursor.0[index] = head.end();
            streams[index] = head.bytes;
            if skims {
                let head_end = cursor.0[index];
                let tail_start = head_end.max(end - limit as u64 / 2);
                let tail = source.read(head_end, tail_start, limit)?;
                cursor.0[index] = tail.end();
                streams[index].extend(omission(tail.start - head_end).bytes());
                streams[index].extend(tail.bytes);
            }
        }
        Ok(Self {
            streams,
            cursor,
            dropped_bytes,
            result: result.filter(|_| cursor == Cursor::at_end_of(spools)),
        })
    }

    pub fn report(&self) -> String {
        let stdout = String::from_utf8_lossy(&self.streams[0]);
        let stderr = String::from_utf8_lossy(&self.streams[1]);
        let mut report = match &self.result {
            Some(result) => result.report_with(&stdout, &stderr),
            None => format!(
                "Status: more may follow\nCursor: {}\n{}",
                self.cursor,
                streams_report(&stdout, &stderr)
            ),
        };
        if self.dropped_bytes > 0 {
            let dropped = self.dropped_bytes;
            _ = write!(
                report,
                "\nNote: {dropped} bytes before this were too old to keep."
            );
        }
        report
    }
}

/// One stream of a job.
struct Source<'a> {
    spool: &'a mut Spool,
    is_text: bool,
    has_ended: bool,
}

struct Piece {
    start: u64,
    bytes: Vec<u8>,
}

impl Piece {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl Source<'_> {
    /// Reads from `offset`, or from the oldest byte that is kept, for a reader who has all before
    /// `seen`. Text comes in whole characters.
    fn read(&mut self, seen: u64, offset: u64, limit: usize) -> Result<Piece, Error> {
        let (start, bytes) = self.spool.read(offset, limit).map_err(|error| {
            Reason::HostExhausted.because(format!("The job's output cannot be read: {error}."))
        })?;
        let mut piece = Piece { start, bytes };
        if !self.is_text {
            return Ok(piece);
        }
        let is_last = self.has_ended && piece.end() == self.spool.end();
        if start > seen {
            let cut = piece.bytes.len() - without_cut_start(&piece.bytes).len();
            piece.bytes.drain(..cut);
            piece.start += cut as u64;
        }
        if !is_last {
            piece.bytes.truncate(without_cut_end(&piece.bytes).len());
        }
        Ok(piece)
    }
}
