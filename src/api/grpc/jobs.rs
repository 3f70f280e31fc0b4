//! `terminal.v1.JobService`.

use tonic::{Request, Response};

use super::{
    Reply, Services,
    convert::{self, given},
    open,
};
use crate::api::proto::{self as pb, job_service_server::JobService, write_job_request::Input};
use crate::engine::Portion;

#[tonic::async_trait]
impl JobService for Services {
    async fn start_job(&self, request: Request<pb::ExecuteRequest>) -> Reply<pb::StartJobResponse> {
        let (request, caller) = open(request)?;
        Ok(Response::new(pb::StartJobResponse {
            job_id: self.engine.start_job(request.try_into()?, caller).await?,
        }))
    }

    async fn read_job(&self, request: Request<pb::ReadJobRequest>) -> Reply<pb::ReadJobResponse> {
        let (request, caller) = open(request)?;
        let job = self.engine.job(&request.job_id)?;
        let wait = convert::seconds("wait_seconds", request.wait_seconds)?.unwrap_or_default();
        let portion = Portion::Next(given(request.max_output_bytes as usize).unwrap_or(usize::MAX));
        let reading = self
            .engine
            .read_job(&job, &request.cursor, wait, portion, &caller)
            .await?;
        Ok(Response::new(convert::reading(reading, job.format)))
    }

    async fn write_job(
        &self,
        request: Request<pb::WriteJobRequest>,
    ) -> Reply<pb::WriteJobResponse> {
        let (request, caller) = open(request)?;
        let bytes = request.input.map(|input| match input {
            Input::Stdin(text) => text.into(),
            Input::StdinBytes(bytes) => bytes,
        });
        self.engine.write_job(
            &request.job_id,
            bytes.unwrap_or_default(),
            request.close_stdin,
            &caller,
        )?;
        Ok(Response::new(pb::WriteJobResponse {}))
    }

    async fn signal_job(
        &self,
        request: Request<pb::SignalJobRequest>,
    ) -> Reply<pb::SignalJobResponse> {
        let (request, caller) = open(request)?;
        self.engine
            .signal_job(&request.job_id, &request.signal, &caller)?;
        Ok(Response::new(pb::SignalJobResponse {}))
    }

    async fn resize_job(
        &self,
        request: Request<pb::ResizeJobRequest>,
    ) -> Reply<pb::ResizeJobResponse> {
        let request = request.into_inner();
        self.engine.resize_job(
            &request.job_id,
            convert::terminal_size(request.rows, request.columns)?,
        )?;
        Ok(Response::new(pb::ResizeJobResponse {}))
    }

    async fn stop_job(&self, request: Request<pb::StopJobRequest>) -> Reply<pb::StopJobResponse> {
        let (request, caller) = open(request)?;
        let result = self.engine.stop(&request.job_id, &caller).await?;
        Ok(Response::new(pb::StopJobResponse {
            result: result.as_deref().map(convert::summary),
        }))
    }

    async fn list_jobs(&self, _: Request<pb::ListJobsRequest>) -> Reply<pb::ListJobsResponse> {
        let jobs = self
            .engine
            .jobs
            .list()
            .iter()
            .map(|job| job.as_ref().into())
            .collect();
        Ok(Response::new(pb::ListJobsResponse { jobs }))
    }
}
