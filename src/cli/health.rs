//! `terminald health`.

use std::process::ExitCode;

use tokio::time::timeout;
use tonic::Status;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{
    CliResult,
    client::{ANSWER_TIMEOUT, ClientOptions},
    print_line,
};

pub async fn run(options: ClientOptions) -> CliResult {
    let mut client = HealthClient::new(options.channel().await?);
    let call = client.check(HealthCheckRequest::default());
    let Ok(answer) = timeout(ANSWER_TIMEOUT, call).await else {
        return Err(Status::deadline_exceeded("the service does not answer").into());
    };
    let status = answer?.get_ref().status();
    print_line(status.as_str_name())?;
    match status {
        ServingStatus::Serving => Ok(ExitCode::SUCCESS),
        _ => Ok(ExitCode::FAILURE),
    }
}
