//! Turns a running command into the events of ExecuteStream.

use std::{collections::VecDeque, future::poll_fn, time::Duration};

use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use tokio::time::timeout;

use super::{Replies, convert};
use crate::{
    api::proto::{self as pb, execute_stream_response::Event},
    engine::{Error, Format, Reason, Ticket},
    output::{FeedReader, Stream, to_text, whole_characters},
};

/// Below the idle time-outs of common proxies.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
/// The size of the events in which a repeat gets the stored output.
const REPLAY_CHUNK: usize = 256 << 10;

struct Events {
    ticket: Ticket,
    feed: FeedReader,
    format: Format,
    phase: Phase,
    ready: VecDeque<Event>,
    /// Per stream, the start of a character whose end has not been written yet.
    unfinished: [Vec<u8>; 2],
    invalid_utf8: bool,
}

enum Phase {
    Waiting,
    Running,
    Ending,
    Done,
}

/// A refusal that comes at once is the call's own status, which is what lets a proxy retry it.
pub async fn of(
    ticket: Ticket,
    feed: FeedReader,
    format: Format,
) -> Result<Replies<pb::ExecuteStreamResponse>, Error> {
    let (ready, unfinished) = Default::default();
    let mut events = Events {
        ticket,
        feed,
        format,
        phase: Phase::Waiting,
        ready,
        unfinished,
        invalid_utf8: false,
    };
    events.fill().await?;
    let stream = futures_util::stream::try_unfold(events, async |mut events| {
        events.fill().await?;
        Ok(events
            .ready
            .pop_front()
            .map(|event| (pb::ExecuteStreamResponse { event: Some(event) }, events)))
    });
    Ok(stream.boxed())
}

impl Events {
    /// Returns with an event ready, unless the last has been sent.
    async fn fill(&mut self) -> Result<(), Error> {
        while self.ready.is_empty() && !matches!(self.phase, Phase::Done) {
            match timeout(HEARTBEAT_INTERVAL, self.advance()).await {
                Ok(advanced) => advanced?,
                Err(_) => self.ready.push_back(Event::Heartbeat(pb::Heartbeat {})),
            }
        }
        Ok(())
    }

    /// Cancel-safe.
    async fn advance(&mut self) -> Result<(), Error> {
        match self.phase {
            Phase::Waiting => {
                self.ticket.started().await?;
                self.ready.push_back(Event::Started(pb::Started {
                    execution_id: self.ticket.id.clone(),
                }));
                self.phase = Phase::Running;
            }
            Phase::Running => match poll_fn(|context| self.feed.poll_next(context)).await {
                Some((stream, bytes)) => self.output(stream, bytes, false),
                None if self.feed.was_cut() => {
                    return Err(
                        Reason::StillRunning.because("A repeat of this request_id has taken over.")
                    );
                }
                None => self.phase = Phase::Ending,
            },
            Phase::Ending => self.end().await?,
            Phase::Done => {}
        }
        Ok(())
    }

    async fn end(&mut self) -> Result<(), Error> {
        let completed = self.ticket.answer().await?;
        let stored = if self.ticket.is_repeat {
            completed.output.contents()
        } else {
            Default::default()
        };
        for (stream, bytes) in [Stream::Stdout, Stream::Stderr].into_iter().zip(stored) {
            bytes
                .chunks(REPLAY_CHUNK)
                .for_each(|chunk| self.output(stream, chunk.into(), false));
            self.output(stream, BytesMut::new(), true);
        }
        let mut result = convert::summary(&completed);
        if self.ticket.is_repeat || self.format == Format::Report {
            let pb::ExecuteResponse {
                truncated,
                invalid_utf8,
                output_dropped,
                report,
                ..
            } = (&*completed).into();
            result = pb::ExecuteResponse {
                truncated,
                invalid_utf8,
                output_dropped,
                report,
                ..result
            };
        }
        result.invalid_utf8 |= self.invalid_utf8;
        self.ready.push_back(Event::Result(result));
        self.phase = Phase::Done;
        Ok(())
    }

    fn output(&mut self, stream: Stream, mut bytes: BytesMut, is_last: bool) {
        let (as_text, as_bytes): (fn(_) -> _, fn(_) -> _) = match stream {
            Stream::Stdout => (Event::Stdout, Event::StdoutBytes),
            Stream::Stderr => (Event::Stderr, Event::StderrBytes),
        };
        if self.format == Format::Bytes {
            return self
                .ready
                .extend((!bytes.is_empty()).then(|| as_bytes(bytes.freeze())));
        }
        let unfinished = &mut self.unfinished[stream as usize];
        if !unfinished.is_empty() {
            unfinished.extend_from_slice(&bytes);
            bytes = Bytes::from(std::mem::take(unfinished)).into();
        }
        let (whole, rest) = bytes.split_at(whole_characters(&bytes, false, !is_last).end);
        unfinished.extend_from_slice(rest);
        let (text, replaced) = to_text(whole);
        self.invalid_utf8 |= replaced;
        self.ready.extend((!text.is_empty()).then(|| as_text(text)));
    }
}
