//! `terminal.v1.JobService`.

use bytes::Bytes;
use tonic::{Request, Response};

use super::{
    convert,
    handler::{Reply, open, open_command},
};
use crate::{
    api::{
        fields::{given, seconds},
        proto::{self as pb, job_service_server::JobService, write_job_request::Input},
        services::Services,
    },
    blocking::on_disk,
    records::MAX_LISTED_BYTES,
    workspace::Portion,
};

#[tonic::async_trait]
impl JobService for Services {
    async fn start_job(&self, request: Request<pb::ExecuteRequest>) -> Reply<pb::StartJobResponse> {
        let (request, call) = open_command(request)?;
        let job_id = call
            .workspace
            .start_job(request, call.caller.clone())
            .await?;
        Ok(Response::new(pb::StartJobResponse { job_id }))
    }

    async fn read_job(&self, request: Request<pb::ReadJobRequest>) -> Reply<pb::ReadJobResponse> {
        let (request, call) = open(request)?;
        let job = call.workspace.job(&request.job_id)?;
        let wait = seconds("wait_seconds", request.wait_seconds)?.unwrap_or_default();
        let cursor = request.cursor.parse()?;
        call.workspace
            .wait_for_job(&job, cursor, wait, &call.caller)
            .await?;

        let wanted = Portion::Next(given(request.max_output_bytes as usize).unwrap_or(usize::MAX));
        let size = job.readable_bytes(cursor, wanted);
        let read = |portion| Ok(convert::reading(job.read(cursor, portion)?, job.format));
        if self.is_small_reply(size) {
            // No more than that, although the job may go on writing.
            let portion = wanted.at_most(size);
            return Ok(Response::new(on_disk(|| read(portion)).await?));
        }
        self.reply(size, || read(wanted)).await
    }

    async fn write_job(
        &self,
        request: Request<pb::WriteJobRequest>,
    ) -> Reply<pb::WriteJobResponse> {
        let (request, call) = open(request)?;
        let bytes = match request.input {
            Some(Input::Stdin(text)) => text.into(),
            Some(Input::StdinBytes(bytes)) => convert::own_copy(&bytes),
            None => Bytes::new(),
        };
        call.workspace
            .write_job(&request.job_id, bytes, request.close_stdin, &call.caller)
            .await?;
        Ok(Response::new(pb::WriteJobResponse {}))
    }

    async fn signal_job(
        &self,
        request: Request<pb::SignalJobRequest>,
    ) -> Reply<pb::SignalJobResponse> {
        let (request, call) = open(request)?;
        call.workspace
            .signal_job(&request.job_id, &request.signal, &call.caller)
            .await?;
        Ok(Response::new(pb::SignalJobResponse {}))
    }

    async fn resize_job(
        &self,
        request: Request<pb::ResizeJobRequest>,
    ) -> Reply<pb::ResizeJobResponse> {
        let (request, call) = open(request)?;
        let size = convert::terminal_size(request.rows, request.columns)?;
        call.workspace.resize_job(&request.job_id, size)?;
        Ok(Response::new(pb::ResizeJobResponse {}))
    }

    async fn stop_job(&self, request: Request<pb::StopJobRequest>) -> Reply<pb::StopJobResponse> {
        let (request, call) = open(request)?;
        let completed = call.workspace.stop(&request.job_id, &call.caller).await?;
        let result = completed.as_deref().map(convert::summary);
        Ok(Response::new(pb::StopJobResponse { result }))
    }

    async fn list_jobs(
        &self,
        request: Request<pb::ListJobsRequest>,
    ) -> Reply<pb::ListJobsResponse> {
        let (_, call) = open(request)?;
        let jobs = call.workspace.jobs();
        self.reply(jobs.len() * MAX_LISTED_BYTES, || {
            let jobs = jobs.iter().map(|job| job.as_ref().into()).collect();
            Ok(pb::ListJobsResponse { jobs })
        })
        .await
    }
}
