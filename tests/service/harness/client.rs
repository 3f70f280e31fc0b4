//! Clients with a stock configuration: gRPC, and plain HTTP/1.

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::{
    Code, Request, Status,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};
use tonic_types::StatusExt;

use super::{
    ExecuteRequest, PATIENCE, Server, assert_has,
    pb::{
        self, job_service_client::JobServiceClient, terminal_service_client::TerminalServiceClient,
    },
    request, until,
};

#[derive(Clone)]
pub struct Bearer(Option<String>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(token) = &self.0 {
            request
                .metadata_mut()
                .insert("authorization", format!("Bearer {token}").parse().unwrap());
        }
        Ok(request)
    }
}

#[derive(Clone)]
pub struct Client(InterceptedService<Channel, Bearer>);

pub fn channel(address: &str) -> Channel {
    let uri = if address.starts_with("unix:") {
        address.to_owned()
    } else {
        format!("http://{address}")
    };
    Endpoint::from_shared(uri).unwrap().connect_lazy()
}

impl Server {
    pub fn token(&self) -> String {
        self.read(".agents/token")
    }

    /// On a new connection.
    pub fn agent(&self) -> Client {
        Client::new(channel(&self.addresses[0]), Some(&self.token()))
    }

    pub fn admin(&self) -> Client {
        Client::new(
            channel(&self.addresses[0]),
            Some(&self.read(".agents/admin-token")),
        )
    }

    pub async fn run(&self, line: &str) -> pb::ExecuteResponse {
        self.agent().run(request!(line)).await
    }

    /// The output of a line that must succeed.
    pub async fn output(&self, line: &str) -> String {
        self.agent().output(request!(line)).await
    }

    /// Rewrites terminal.json, and waits until it is in force.
    pub async fn reconfigure(&self, config: Value) {
        let before = self.audited("policy_change").len();
        self.write(super::CONFIG, config.to_string());
        until("the reload", async || {
            self.audited("policy_change").len() > before
        })
        .await;
    }

    /// Returns the status, the head in lower case, and the body.
    pub async fn http(&self, start: &str, headers: &[&str], body: &str) -> (u16, String, String) {
        let mut stream = tokio::net::TcpStream::connect(&self.addresses[0])
            .await
            .unwrap();
        let headers: String = headers
            .iter()
            .map(|header| format!("{header}\r\n"))
            .collect();
        let head = format!(
            "{start} HTTP/1.0\r\nhost: {}\r\n{headers}content-length: {}\r\n\r\n",
            self.addresses[0],
            body.len()
        );
        stream.write_all((head + body).as_bytes()).await.unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (
            head[9..12].parse().unwrap(),
            head.to_lowercase(),
            body.to_owned(),
        )
    }

    pub async fn json(&self, method: &str, token: &str, body: &str) -> (u16, Value) {
        let headers = [
            &format!("authorization: Bearer {token}"),
            "content-type: application/json",
        ];
        let (status, _, body) = self
            .http(&format!("POST /terminal.v1.{method}"), &headers, body)
            .await;
        (status, serde_json::from_str(&body).unwrap())
    }

    pub async fn metric(&self, name: &str) -> Option<f64> {
        let (_, _, text) = self.http("GET /metrics", &[], "").await;
        text.lines().find_map(|line| {
            line.strip_prefix("terminald_")?
                .strip_prefix(name)?
                .strip_prefix(' ')?
                .parse()
                .ok()
        })
    }

    pub async fn metric_reaches(&self, name: &str, value: f64) {
        until(name, async || self.metric(name).await == Some(value)).await;
    }
}

impl Client {
    pub fn new(channel: Channel, token: Option<&str>) -> Self {
        Self(InterceptedService::new(
            channel,
            Bearer(token.map(String::from)),
        ))
    }

    pub fn terminal(&self) -> TerminalServiceClient<InterceptedService<Channel, Bearer>> {
        TerminalServiceClient::new(self.0.clone())
    }

    pub fn jobs(&self) -> JobServiceClient<InterceptedService<Channel, Bearer>> {
        JobServiceClient::new(self.0.clone())
    }

    pub async fn execute(
        &self,
        request: impl tonic::IntoRequest<ExecuteRequest>,
    ) -> Result<pb::ExecuteResponse, Status> {
        self.terminal()
            .execute(request)
            .await
            .map(tonic::Response::into_inner)
    }

    pub async fn run(&self, request: ExecuteRequest) -> pb::ExecuteResponse {
        self.execute(request).await.unwrap()
    }

    /// Aborting the task cancels the call.
    pub fn spawn(
        &self,
        request: ExecuteRequest,
    ) -> tokio::task::JoinHandle<Result<pb::ExecuteResponse, Status>> {
        let client = self.clone();
        tokio::spawn(async move { client.execute(request).await })
    }

    pub async fn output(&self, request: ExecuteRequest) -> String {
        let result = self.run(request).await;
        assert!(result.success(), "{result:?}");
        result.stdout
    }

    pub async fn check(&self, request: ExecuteRequest) -> pb::CheckResponse {
        self.terminal().check(request).await.unwrap().into_inner()
    }

    pub async fn blacklist(&self) -> pb::GetBlacklistResponse {
        self.terminal()
            .get_blacklist(pb::GetBlacklistRequest {})
            .await
            .unwrap()
            .into_inner()
    }

    pub async fn update(&self, edit: Value) -> Result<pb::UpdateBlacklistResponse, Status> {
        let edit: pb::UpdateBlacklistRequest = serde_json::from_value(edit).unwrap();
        self.terminal()
            .update_blacklist(edit)
            .await
            .map(tonic::Response::into_inner)
    }

    pub async fn activity(&self) -> pb::GetActivityResponse {
        self.terminal()
            .get_activity(pb::GetActivityRequest {})
            .await
            .unwrap()
            .into_inner()
    }

    pub async fn start(&self, request: ExecuteRequest) -> Job {
        self.job(
            &self
                .jobs()
                .start_job(request)
                .await
                .unwrap()
                .into_inner()
                .job_id,
        )
    }

    pub fn job(&self, id: &str) -> Job {
        Job {
            client: self.clone(),
            id: id.to_owned(),
            cursor: String::new(),
        }
    }
}

/// One reader of a job.
pub struct Job {
    client: Client,
    pub id: String,
    pub cursor: String,
}

impl Job {
    pub async fn read(&mut self) -> Result<pb::ReadJobResponse, Status> {
        let (job_id, cursor, wait_seconds) =
            (self.id.clone(), self.cursor.clone(), PATIENCE.as_secs_f64());
        let piece = self
            .client
            .jobs()
            .read_job(pb::ReadJobRequest {
                job_id,
                cursor,
                wait_seconds,
                max_output_bytes: 0,
            })
            .await?;
        assert!(
            self.cursor != piece.get_ref().cursor
                || piece.get_ref().result.is_some()
                || self.cursor.is_empty()
        );
        self.cursor.clone_from(&piece.get_ref().cursor);
        Ok(piece.into_inner())
    }

    /// Both streams, up to the piece that has `text`.
    pub async fn read_until(&mut self, text: &str) -> String {
        let mut output = String::new();
        while !output.contains(text) {
            let piece = self.read().await.unwrap();
            output.extend([piece.stdout, piece.stderr]);
            assert!(
                piece.result.is_none() || output.contains(text),
                "the job ended without {text:?}: {output}"
            );
        }
        output
    }

    /// The rest of standard output, and the result.
    pub async fn read_to_end(&mut self) -> (String, pb::ExecuteResponse) {
        let mut output = String::new();
        loop {
            let piece = self.read().await.unwrap();
            output += &piece.stdout;
            if let Some(result) = piece.result {
                return (output, result);
            }
        }
    }

    pub async fn write(&self, text: &str, close_stdin: bool) -> Result<(), Status> {
        let input = Some(pb::write_job_request::Input::Stdin(text.to_owned()));
        self.client
            .jobs()
            .write_job(pb::WriteJobRequest {
                job_id: self.id.clone(),
                input,
                close_stdin,
            })
            .await
            .map(drop)
    }

    pub async fn signal(&self, name: &str) -> Result<(), Status> {
        self.client
            .jobs()
            .signal_job(pb::SignalJobRequest {
                job_id: self.id.clone(),
                signal: name.to_owned(),
            })
            .await
            .map(drop)
    }

    pub async fn stop(&self) -> pb::ExecuteResponse {
        self.client
            .jobs()
            .stop_job(pb::StopJobRequest {
                job_id: self.id.clone(),
            })
            .await
            .unwrap()
            .into_inner()
            .result
            .unwrap()
    }
}

pub fn argv(words: &[&str]) -> ExecuteRequest {
    ExecuteRequest {
        argv: words.iter().map(ToString::to_string).collect(),
        ..Default::default()
    }
}

pub fn stdin(text: impl Into<String>) -> Option<pb::execute_request::Input> {
    Some(pb::execute_request::Input::Stdin(text.into()))
}

pub fn variable(name: &str, value: &str) -> [(String, String); 1] {
    [(name.to_owned(), value.to_owned())]
}

/// Also holds the refusal to what every one promises: an ErrorInfo, and a short message.
#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(
    result: Result<T, Status>,
    code: Code,
    part: &str,
) -> Status {
    let status = result.unwrap_err();
    assert_eq!(status.code(), code, "{status}");
    assert_has(status.message(), part);
    assert_eq!(status.get_details_error_info().unwrap().domain, "terminald");
    assert!(status.message().len() <= 1024);
    status
}
