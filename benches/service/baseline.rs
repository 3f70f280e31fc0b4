//! The obvious way to build this service: tonic, `tokio::process` and a shell, with no policy, sandbox or audit.

use std::{
    convert::Infallible,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use hyper::{server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};

use crate::{harness::*, measure::ENVIRONMENT};

pub const ARGUMENT: &str = "serve-baseline";

async fn execute(
    request: tonic::Request<ExecuteRequest>,
) -> Result<tonic::Response<pb::ExecuteResponse>, tonic::Status> {
    let output = tokio::process::Command::new("/bin/sh")
        .args(["-c", &request.get_ref().command])
        .stdin(Stdio::null())
        .output()
        .await?;
    let (stdout, success) = (
        String::from_utf8_lossy(&output.stdout).into_owned(),
        Some(output.status.success()),
    );
    Ok(tonic::Response::new(pb::ExecuteResponse {
        stdout,
        success,
        ..Default::default()
    }))
}

#[tokio::main]
pub async fn serve() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("{}", listener.local_addr().unwrap());
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).unwrap();
        let service = service_fn(async |request| {
            let mut grpc = tonic::server::Grpc::new(tonic_prost::ProstCodec::default());
            Ok::<_, Infallible>(grpc.unary(tower::service_fn(execute), request).await)
        });
        tokio::spawn(
            http2::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(stream), service),
        );
    }
}

pub struct Baseline {
    process: Child,
    pub client: Client,
}

impl Baseline {
    pub fn start() -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let mut process = command
            .arg(ARGUMENT)
            .env_clear()
            .envs(ENVIRONMENT)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let address = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        Self {
            process,
            client: Client::new(channel(&address), None),
        }
    }
}

impl Drop for Baseline {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
