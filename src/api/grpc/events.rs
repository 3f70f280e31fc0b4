//! Turns a running command into the events of ExecuteStream.

use std::{future::poll_fn, mem, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::{convert, handler::Replies};
use crate::{
    api::{
        call::Call,
        proto::{self as pb, execute_stream_response::Event},
    },
    error::{Error, Reason},
    output::{FeedReader, Stream},
    text::{to_text, without_cut_end},
    workspace::{Completed, Format, Ticket},
};

/// Below the idle time-outs of common proxies.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
/// The size of the events in which a repeat gets the stored output.
const REPLAY_CHUNK: usize = 64 << 10;

struct Events {
    call: Arc<Call>,
    ticket: Ticket,
    feed: FeedReader,
    format: Format,
    phase: Phase,
    /// Per stream, the start of a character whose end has not been written yet.
    unfinished: [Vec<u8>; 2],
    invalid_utf8: bool,
}

enum Phase {
    Waiting,
    Running,
    Answering,
    /// Sending what is left of one stream: for a repeat its stored output from `offset` on, and
    /// then any unfinished character.
    Finishing {
        completed: Arc<Completed>,
        stream: Stream,
        offset: usize,
    },
    Finished(Arc<Completed>),
    Done,
}

/// A refusal that comes at once is the call's own status, which is what lets a proxy retry it.
pub async fn of(
    call: Arc<Call>,
    ticket: Ticket,
    feed: FeedReader,
    format: Format,
) -> Result<Replies<pb::ExecuteStreamResponse>, Error> {
    let mut events = Events {
        call,
        ticket,
        feed,
        format,
        phase: Phase::Waiting,
        unfinished: Default::default(),
        invalid_utf8: false,
    };
    let first = events.next().await?;
    let rest = stream::try_unfold(events, async |mut events| {
        Ok(events.next().await?.map(|response| (response, events)))
    });
    Ok(stream::iter(first.map(Ok)).chain(rest).boxed())
}

impl Events {
    /// `None` after the result.
    async fn next(&mut self) -> Result<Option<pb::ExecuteStreamResponse>, Error> {
        let call = self.call.clone();
        let validity = &call.caller.validity;
        while !matches!(self.phase, Phase::Done) {
            let event = tokio::select! {
                biased;
                error = validity.ended() => return Err(Reason::SignedOut.because(error)),
                event = self.advance() => event?,
                () = sleep(HEARTBEAT_INTERVAL) => Some(Event::Heartbeat(pb::Heartbeat {})),
            };
            if event.is_some() {
                return Ok(Some(pb::ExecuteStreamResponse { event }));
            }
        }
        Ok(None)
    }

    /// Takes one step, which may give no event. Cancel-safe.
    async fn advance(&mut self) -> Result<Option<Event>, Error> {
        match &self.phase {
            Phase::Waiting => {
                self.ticket.started().await?;
                self.phase = Phase::Running;
                let execution_id = self.ticket.id.clone();
                Ok(Some(Event::Started(pb::Started { execution_id })))
            }
            Phase::Running => match poll_fn(|context| self.feed.poll_next(context)).await {
                Some((stream, bytes)) => Ok(self.output(stream, bytes.freeze())),
                None if self.feed.was_cut() => {
                    Err(Reason::StillRunning.because("A repeat of this request_id has taken over."))
                }
                None => {
                    self.phase = Phase::Answering;
                    Ok(None)
                }
            },
            Phase::Answering => {
                let completed = self.ticket.answer().await?;
                if self.ticket.is_repeat {
                    // This keeps the output in memory, even after the retries have let it go.
                    let memory = &self.call.lasting_memory;
                    memory.set(memory.bytes() + completed.size());
                }
                self.phase = Phase::Finishing {
                    completed,
                    stream: Stream::Stdout,
                    offset: 0,
                };
                Ok(None)
            }
            &Phase::Finishing {
                ref completed,
                stream,
                offset,
            } => Ok(self.finish_stream(completed.clone(), stream, offset)),
            Phase::Finished(completed) => {
                let result = self.result(completed);
                self.phase = Phase::Done;
                Ok(Some(Event::Result(result)))
            }
            Phase::Done => Ok(None),
        }
    }

    fn finish_stream(
        &mut self,
        completed: Arc<Completed>,
        stream: Stream,
        offset: usize,
    ) -> Option<Event> {
        let stored = &completed.output.contents()[stream as usize][offset..];
        if self.ticket.is_repeat
            && let Some(chunk) = stored.chunks(REPLAY_CHUNK).next()
        {
            let event = self.output(stream, Bytes::copy_from_slice(chunk));
            self.phase = Phase::Finishing {
                offset: offset + chunk.len(),
                completed,
                stream,
            };
            return event;
        }
        self.phase = match stream {
            Stream::Stdout => Phase::Finishing {
                completed,
                stream: Stream::Stderr,
                offset: 0,
            },
            Stream::Stderr => Phase::Finished(completed),
        };
        let unfinished = mem::take(&mut self.unfinished[stream as usize]);
        self.text(stream, &unfinished)
    }

    fn result(&self, completed: &Completed) -> pb::ExecuteResponse {
        // A live stream lost nothing, whatever was cut from the copy that is kept for a repeat.
        let mut result = if self.ticket.is_repeat || self.format == Format::Report {
            convert::without_streams(completed)
        } else {
            convert::summary(completed)
        };
        result.invalid_utf8 |= self.invalid_utf8;
        result
    }

    fn output(&mut self, stream: Stream, mut bytes: Bytes) -> Option<Event> {
        if self.format == Format::Bytes {
            return Some(match stream {
                Stream::Stdout => Event::StdoutBytes(bytes),
                Stream::Stderr => Event::StderrBytes(bytes),
            });
        }
        let unfinished = &mut self.unfinished[stream as usize];
        if !unfinished.is_empty() {
            unfinished.extend_from_slice(&bytes);
            bytes = mem::take(unfinished).into();
        }
        let whole = without_cut_end(&bytes);
        unfinished.extend_from_slice(&bytes[whole.len()..]);
        self.text(stream, whole)
    }

    fn text(&mut self, stream: Stream, bytes: &[u8]) -> Option<Event> {
        if bytes.is_empty() {
            return None;
        }
        let (text, is_invalid) = to_text(bytes);
        self.invalid_utf8 |= is_invalid;
        Some(match stream {
            Stream::Stdout => Event::Stdout(text),
            Stream::Stderr => Event::Stderr(text),
        })
    }
}
