//! Takes a running command's output to where its mode wants it: a capture, a stream or a job.

use std::{
    mem,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::BytesMut;
use tokio::sync::oneshot;

use super::{
    execution::{Execution, Mode},
    jobs::{Job, JobInput, Jobs},
    request::{Format, Request},
};
use crate::{
    command::Exit,
    output::{Capture, Stream, Stripper},
    spawn::Observer,
};

/// What a command has come to when it ends, or when only its background processes are left.
pub struct Collected {
    pub exit: Exit,
    pub mode: Mode,
    pub captures: Option<[Capture; 2]>,
    pub total_bytes: [u64; 2],
    pub job: Option<Arc<Job>>,
    /// Whether `exit` is that of the background processes.
    pub is_background: bool,
}

pub struct Sink<'a> {
    execution: &'a Arc<Execution>,
    request: &'a Request,
    jobs: &'a Jobs,
    mode: Mode,
    strippers: Option<[Stripper; 2]>,
    captures: Option<[Capture; 2]>,
    total_bytes: [u64; 2],
    job: Option<Arc<Job>>,
    is_background: bool,
    /// Until the job is in the table.
    pub job_input: Option<JobInput>,
    /// Told when a call or a stream goes on as a job.
    pub on_detach: Option<oneshot::Sender<Collected>>,
}

impl<'a> Sink<'a> {
    pub fn new(
        execution: &'a Arc<Execution>,
        request: &'a Request,
        jobs: &'a Jobs,
        mode: Mode,
        max_output_bytes: usize,
    ) -> Self {
        let is_captured = match mode {
            Mode::Call(_) => true,
            // A repeat and a report both need the output once more.
            Mode::Stream(_) => request.request_id.is_some() || request.format == Format::Report,
            Mode::Job => false,
        };
        let capture = || Capture::new(max_output_bytes);
        Self {
            execution,
            request,
            jobs,
            mode,
            strippers: request.strip_ansi.then(Default::default),
            captures: is_captured.then(|| [capture(), capture()]),
            total_bytes: [0; 2],
            job: None,
            is_background: false,
            job_input: None,
            on_detach: None,
        }
    }

    /// Whatever output follows goes to the job alone.
    pub fn collect(&mut self, exit: Exit) -> Collected {
        Collected {
            exit,
            mode: mem::replace(&mut self.mode, Mode::Job),
            captures: self.captures.take(),
            total_bytes: mem::take(&mut self.total_bytes),
            job: self.job.clone(),
            is_background: self.is_background,
        }
    }

    fn become_job(&mut self) {
        self.execution.become_job();
        let input = self.job_input.take();
        self.job = Some(self.jobs.add(self.execution, self.request.format, input));
    }
}

impl Observer for Sink<'_> {
    fn started(&mut self) {
        if let Mode::Job = self.mode {
            self.become_job();
        }
        self.execution.announce_start();
    }

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<()> {
        match &self.mode {
            Mode::Stream(feed) => feed.poll_ready(context),
            Mode::Call(_) | Mode::Job => Poll::Ready(()),
        }
    }

    fn output(&mut self, stream: Stream, bytes: &mut BytesMut) {
        // A terminal has to be read even when nobody wants its output.
        if self.request.capture_output {
            self.total_bytes[stream as usize] += bytes.len() as u64;
            if let Some(strippers) = &mut self.strippers {
                strippers[stream as usize].strip(bytes);
            }
            if let Some(captures) = &mut self.captures {
                captures[stream as usize].push(bytes);
            }
            if let Some(job) = &self.job {
                self.jobs.append(job, stream, bytes);
            }
            if let Mode::Stream(feed) = &self.mode {
                feed.push(stream, bytes);
            }
        }
        bytes.clear();
    }

    fn detached(&mut self, exit: Exit) {
        if self.job.is_none() {
            self.become_job();
            if let Some(on_detach) = self.on_detach.take() {
                _ = on_detach.send(self.collect(exit));
            }
        }
        self.is_background = true;
    }
}
