//! A reader's place in a job's output, and the piece that it gets from there.

use std::{fmt, str::FromStr, sync::Arc};

use crate::{
    engine::{
        error::{Error, Reason, invalid},
        request::Format,
        result::{Completed, streams_report},
    },
    output::{Spool, omission, whole_characters},
};

/// Per stream. Both streams, even as replacement characters, fit a client's usual message limit.
const MAX_TEXT_READ: usize = 512 << 10;
const MAX_BYTES_READ: usize = 1 << 20;
/// Room for any one character.
const MIN_READ: usize = 4;

/// How far a reader has come in each stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor([u64; 2]);

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.0[0], self.0[1])
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let pair = || {
            text.split_once('-')
                .and_then(|(out, err)| Some(Self([out.parse().ok()?, err.parse().ok()?])))
        };
        if matches!(text, "" | "0") {
            Ok(Self::default())
        } else {
            pair().ok_or_else(bad_cursor)
        }
    }
}

fn bad_cursor() -> Error {
    invalid(
        "That is no cursor of this job. Pass the one from the last read, or none to read from the beginning.",
    )
}

/// How many bytes of each stream a reader wants.
#[derive(Clone, Copy)]
pub enum Portion {
    Next(usize),
    /// Of a longer backlog, the head and the tail.
    Skim(usize),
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
        result: Option<&Arc<Completed>>,
        format: Format,
        cursor: Cursor,
        portion: Portion,
    ) -> Result<Self, Error> {
        let is_text = format != Format::Bytes;
        let (Portion::Next(limit) | Portion::Skim(limit)) = portion;
        let limit = limit.clamp(
            MIN_READ,
            if is_text {
                MAX_TEXT_READ
            } else {
                MAX_BYTES_READ
            },
        );
        let mut reading = Self {
            streams: Default::default(),
            cursor,
            dropped_bytes: 0,
            result: result.cloned(),
        };
        for ((spool, offset), stream) in spools
            .iter_mut()
            .zip(&mut reading.cursor.0)
            .zip(&mut reading.streams)
        {
            if *offset > spool.end() {
                return Err(bad_cursor());
            }
            let end = spool.end();
            // Returns where the piece begins, and the piece.
            let mut piece = |asked: u64, limit, follows_a_cut: bool| {
                let unreadable = |error| {
                    Reason::HostExhausted
                        .because(format!("The job's output cannot be read: {error}."))
                };
                let (from, mut bytes) = spool.read(asked, limit).map_err(unreadable)?;
                let is_last = result.is_some() && from + bytes.len() as u64 == end;
                let whole = whole_characters(
                    &bytes,
                    is_text && (follows_a_cut || from > asked),
                    is_text && !is_last,
                );
                bytes.truncate(whole.end);
                bytes.drain(..whole.start);
                Ok::<_, Error>((from + whole.start as u64, bytes))
            };
            let skims = matches!(portion, Portion::Skim(_)) && end - *offset > limit as u64;
            let (from, head) = piece(*offset, if skims { limit / 2 } else { limit }, false)?;
            reading.dropped_bytes += from - *offset;
            (*offset, *stream) = (from + head.len() as u64, head);
            if skims {
                let (from, tail) = piece((end - limit as u64 / 2).max(*offset), limit, true)?;
                stream.extend(omission(from - *offset).bytes().chain(tail.iter().copied()));
                *offset = from + tail.len() as u64;
            }
            reading.result.take_if(|_| *offset < end);
        }
        Ok(reading)
    }

    pub fn report(&self) -> String {
        let [stdout, stderr] = self
            .streams
            .each_ref()
            .map(|bytes| String::from_utf8_lossy(bytes));
        let mut report = match &self.result {
            Some(result) => result.report_with(&stdout, &stderr),
            None => format!(
                "Status: more may follow\nCursor: {}\n{}",
                self.cursor,
                streams_report(&stdout, &stderr)
            ),
        };
        if self.dropped_bytes > 0 {
            report += &format!(
                "\nNote: {} bytes before this were too old to keep.",
                self.dropped_bytes
            );
        }
        report
    }
}
