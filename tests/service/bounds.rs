//! No caller can exhaust the server. `tests/outside/test_load.py` repeats the heavy loads at full
//! size on the release binary.

use std::{fs, io::Write, os::unix::fs::symlink};

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use http_body_util::Full;
use prost::Message;
use tokio::{io::AsyncWriteExt, net::TcpStream};
use tonic::Status;
use tonic_types::StatusExt;
use tower::ServiceExt;

use crate::harness::*;

const EXECUTE: &str = "TerminalService/Execute";
const MIB: usize = 1 << 20;

fn reason(status: &Status) -> String {
    status.get_details_error_info().unwrap().reason
}

fn frame(is_compressed: bool, message: &[u8]) -> Vec<u8> {
    let length = (message.len() as u32).to_be_bytes();
    [&[u8::from(is_compressed)], &length[..], message].concat()
}

fn gzip(message: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(message).unwrap();
    encoder.finish().unwrap()
}

/// Sends any bytes as a gRPC request. `Ok` if the answer is no refusal.
async fn send_raw(server: &Server, method: &str, body: Vec<u8>) -> Result<(), Status> {
    let request = http::Request::post(format!("/terminal.v1.TerminalService/{method}"))
        .header("content-type", "application/grpc")
        .header("grpc-encoding", "gzip")
        .header("authorization", format!("Bearer {}", server.token()))
        .body(tonic::body::Body::new(Full::new(Bytes::from(body))));
    let sending = channel(&server.addresses[0]).oneshot(request.unwrap());
    Status::from_header_map(sending.await.unwrap().headers()).map_or(Ok(()), Err)
}

#[tokio::test]
async fn a_grpc_request_that_cannot_or_must_not_be_decoded_is_an_invalid_argument() {
    let server = serve();
    let valid = request!("true").encode_to_vec();
    send_raw(&server, "Check", frame(false, &valid))
        .await
        .unwrap();
    send_raw(&server, "Check", frame(true, &gzip(&valid)))
        .await
        .unwrap();

    let bomb = gzip(&vec![0; 33 * MIB]);
    let mut lying_bomb = bomb.clone();
    lying_bomb.splice(bomb.len() - 4.., 100u32.to_le_bytes());
    let many_words = argv(&vec![""; 300_000]).encode_to_vec();
    let many_entries = pb::PreviewBlacklistRequest {
        blacklist: Some(pb::EntryList {
            entries: vec![String::new(); 300_000],
        }),
        command: String::new(),
    };
    let two_messages = [frame(false, &valid), frame(false, &many_words)].concat();
    for (method, body, cause) in [
        ("Check", frame(false, b"\x0a\x05ab"), "decode"),
        ("Check", frame(false, b"\x0a\x01\xff"), "UTF-8"),
        ("Check", Vec::new(), "one gRPC message"),
        ("Check", two_messages, "one gRPC message"),
        ("Check", frame(true, &bomb), "32 MiB"),
        ("Check", frame(true, &lying_bomb), "gzip trailer"),
        (
            "Check",
            frame(true, b"no gzip at all\x04\0\0\0"),
            "not valid gzip",
        ),
        ("Check", frame(false, &many_words), "250000 values"),
        ("Check", frame(true, &gzip(&many_words)), "250000 values"),
        (
            "PreviewBlacklist",
            frame(false, &many_entries.encode_to_vec()),
            "250000 values",
        ),
    ] {
        let refusal = send_raw(&server, method, body).await;
        assert_refused(refusal, Code::InvalidArgument, cause);
    }

    // Input is not taken for fields, however much it looks like them.
    let lookalike = request!("wc -c", input: stdin("x ".repeat(300_000)));
    assert_eq!(server.agent().output(lookalike).await, "600000\n");
}

#[tokio::test]
async fn json_is_bounded_and_has_no_key_twice_at_any_depth_in_any_interface() {
    let server = serve();
    let token = server.token();
    let objects = format!(r#"{{"argv": [{}{{}}]}}"#, "{},".repeat(5000));
    let values = format!(r#"{{"argv": [{}0]}}"#, "0,".repeat(250_000));
    let nested = r#"{"command": "true", "limits": {"processes": 1, "processes": 9}}"#;
    let variable = r#"{"command": "true", "env": {"A": "1", "A": "2"}}"#;
    for (body, cause) in [
        (objects.as_str(), "4096 objects"),
        (&values, "250000 values"),
        (nested, "duplicate field `processes`"),
        (variable, "duplicate field `A`"),
    ] {
        let (status, error) = server.json(EXECUTE, &token, body).await;
        assert_eq!(status, 400);
        assert_has(error["message"].as_str().unwrap(), cause);

        let call = json!({"name": "ExecuteCommand", "arguments": body}).to_string();
        let (_, result) = server.json("TerminalService/CallTool", &token, &call).await;
        assert_has(result["text"].as_str().unwrap(), cause);

        let bearer = format!("authorization: Bearer {token}");
        let headers = [&bearer, "content-type: application/json"];
        let (status, _, text) = server.http("POST /mcp", &headers, body).await;
        assert_eq!(status, 400);
        assert_has(&text, cause);
    }
}

#[tokio::test]
async fn an_mcp_session_cannot_be_made_to_keep_a_large_message() {
    let server = serve();
    let bearer = format!("authorization: Bearer {}", server.token());
    let accept = "accept: application/json, text/event-stream";
    let headers = [&bearer, accept, "content-type: application/json"];
    for (name_bytes, expected) in [(100, 200), (MIB, 400)] {
        let initialize = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "x".repeat(name_bytes), "version": "1"},
        }});
        let (status, _, text) = server
            .http("POST /mcp", &headers, &initialize.to_string())
            .await;
        assert_eq!(status, expected, "{text}");
        assert_eq!(text.contains("64 KiB"), expected == 400);
    }
}

#[tokio::test]
async fn variables_and_shell_input_have_limits_and_other_input_does_not() {
    let server = serve();
    let agent = server.agent();
    let with_variables = |count: usize| ExecuteRequest {
        env: (0..count)
            .map(|number| (format!("V{number}"), String::new()))
            .collect(),
        ..request!("true")
    };
    assert!(agent.check(with_variables(10_000)).await.allowed());
    let too_many = agent.execute(with_variables(10_001)).await;
    assert_refused(too_many, Code::InvalidArgument, "the limit is 10000");

    let script = "a;".repeat(MIB + 1);
    let verdict = agent.check(request!("sh", input: stdin(&script))).await;
    assert!(!verdict.allowed());
    assert_has(&verdict.reason, "2 MiB");
    let counted = agent.output(request!("wc -c", input: stdin(&script))).await;
    assert_eq!(counted, format!("{}\n", script.len()));
}

#[tokio::test]
async fn large_requests_fill_the_budget_and_small_ones_still_get_through() {
    let server = serve_with(json!({"workers": 1}));
    let agent = server.agent();
    let blocker = agent.spawn(request!("sleep 600"));
    server.metric_reaches("workers_busy", 1.0).await;

    let large = || request!("wc -c", input: stdin("x".repeat(30 * MIB)));
    let mut queued = Vec::new();
    for count in 1..=3 {
        queued.push(agent.spawn(large()));
        server.metric_reaches("queue_depth", count.into()).await;
    }
    let refusal = assert_refused(agent.execute(large()).await, Code::ResourceExhausted, "MiB");
    assert_eq!(reason(&refusal), "MEMORY_FULL");
    assert!(refusal.get_details_retry_info().is_some());
    let body = json!({"command": "wc -c", "stdin": "x".repeat(30 * MIB)}).to_string();
    assert_eq!(server.json(EXECUTE, &server.token(), &body).await.0, 429);
    let job = agent
        .start(request!("echo small"))
        .await
        .read_to_end()
        .await;
    assert_eq!(job.0, "small\n");

    blocker.abort();
    for call in queued {
        assert_eq!(
            call.await.unwrap().unwrap().stdout,
            format!("{}\n", 30 * MIB)
        );
    }
    server.metric_reaches("buffered_bytes", 0.0).await;
}

#[tokio::test]
async fn input_that_jobs_do_not_read_is_in_the_budget() {
    let server = serve();
    let agent = server.agent();
    let piece = "x".repeat(15 * MIB);
    let mut refusal = None;
    for _ in 0..10 {
        let job = agent.start(request!("sleep 600")).await;
        if let Err(status) = job.write(&piece, false).await {
            refusal = Some(status);
        }
    }
    assert_eq!(reason(&refusal.unwrap()), "MEMORY_FULL");
    let mut reader = agent.start(request!("cat")).await;
    reader.write("still heard\n", true).await.unwrap();
    assert_eq!(reader.read_to_end().await.0, "still heard\n");
}

#[tokio::test]
async fn with_little_memory_to_spare_a_large_reply_arrives_whole_from_disk() {
    let server = serve();
    let agent = server.agent();
    for _ in 0..3 {
        let holding = request!("sleep 600", input: stdin("x".repeat(30 * MIB)));
        agent.start(holding).await;
    }
    let used = server.metric("buffered_bytes").await.unwrap();
    assert!(used > server.metric("buffered_bytes_limit").await.unwrap() / 2.0);

    let expected: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    assert!(server.output("seq 100000").await == expected);
    let body = r#"{"command": "seq 100000"}"#;
    assert!(server.json(EXECUTE, &server.token(), body).await.1["stdout"] == expected);
}

#[tokio::test]
async fn a_request_that_is_announced_and_not_sent_is_given_up_with_its_connection() {
    let server = serve();
    let mut stream = TcpStream::connect(&server.addresses[0]).await.unwrap();
    let head = format!(
        "POST /terminal.v1.{EXECUTE} HTTP/1.1\r\nhost: h\r\nauthorization: Bearer {}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{{",
        server.token(),
        30 * MIB
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    let is_reserved = async || server.metric("buffered_bytes").await > Some((30 * MIB) as f64);
    until("its memory is reserved", is_reserved).await;
    drop(stream);
    server.metric_reaches("buffered_bytes", 0.0).await;
}

#[tokio::test]
async fn a_disk_that_hangs_holds_up_only_the_calls_that_need_it() {
    let server = serve();
    // Nobody reads this pipe, so writes to it stop once it is full.
    let log = server.path(".agents/audit.jsonl");
    fs::remove_file(&log).unwrap();
    assert_eq!(finish(server.program("mkfifo").arg(&log)).0, 0);
    let agent = server.agent();
    let line = format!("true {}", "\u{1}".repeat(16_000));
    let calls = Vec::from_iter((0..100).map(|_| agent.spawn(request!(&line))));
    server.metric_reaches("queue_depth", 68.0).await;

    assert_eq!(server.http("GET /healthz", &[], "").await.0, 200);
    assert!(agent.check(request!("true")).await.allowed());
    assert!(calls.iter().all(|call| !call.is_finished()));

    let mut pipe = fs::File::open(&log).unwrap();
    std::thread::spawn(move || std::io::copy(&mut pipe, &mut std::io::sink()));
    for call in calls {
        assert!(call.await.unwrap().unwrap().success());
    }
}

#[tokio::test]
async fn flooded_sessions_are_refused_and_others_are_not() {
    let server = serve();
    let agents = [server.agent(), server.agent()];
    let flood = |number: usize| {
        let session = (number % 22).to_string();
        agents[number % 2].spawn(request!("sleep 600", session_id: session))
    };
    let mut calls: FuturesUnordered<_> = (0..22 * 65).map(flood).collect();
    for _ in 0..22 * 65 - 22 - 1024 - 22 * 4 {
        let refusal = calls.next().await.unwrap().unwrap();
        assert_refused(refusal, Code::ResourceExhausted, "wait on this session_id");
    }

    let other = server.agent();
    assert_eq!(other.output(request!("echo none")).await, "none\n");
    let in_session = || other.output(request!("echo own", session_id: "own"));
    assert_eq!(
        futures_util::future::join_all([(); 3].map(|()| in_session())).await,
        ["own\n"; 3]
    );
}

#[tokio::test]
async fn refusals_do_not_push_out_the_record_of_what_ran() {
    let server = serve();
    let agent = server.agent();
    agent.output(request!("echo remembered")).await;
    // Each of these takes 96 KB in the log.
    for _ in 0..200 {
        let refused = agent
            .execute(request!(format!("{}\0", "\u{1}".repeat(16_000))))
            .await;
        assert_refused(refused, Code::InvalidArgument, "NUL");
    }
    assert_eq!(server.audited("start")[0]["command"], "echo remembered");
    assert!(server.read(".agents/audit.jsonl").len() < 17 * MIB);
    let elsewhere = server.read(".agents/refusals.jsonl").lines().count();
    assert_eq!(server.audited("refusal").len() + elsewhere, 200);
}

#[tokio::test]
async fn a_directory_that_becomes_a_link_while_it_awaits_approval_is_refused() {
    let portable = ["--no-sandbox", "--portable"];
    for flags in [&[][..], &portable] {
        let config = json!({"requireCommandConfirmation": true});
        let server = Setup::new().config(config).flags(flags).start();
        server
            .write("workspace/app/file", "")
            .write("outside/file", "");
        let admin = server.admin();
        let call = server
            .agent()
            .spawn(request!("ls", working_directory: "app"));
        let approval = eventually("an approval", async || {
            admin.activity().await.approvals.pop()
        })
        .await;

        fs::rename(server.path("workspace/app"), server.path("workspace/moved")).unwrap();
        symlink(server.path("outside"), server.path("workspace/app")).unwrap();
        let decision = pb::DecideApprovalRequest {
            approval_id: approval.approval_id,
            decision: pb::Decision::AllowOnce.into(),
            reason: String::new(),
        };
        admin.terminal().decide_approval(decision).await.unwrap();
        let refusal = assert_refused(call.await.unwrap(), Code::PermissionDenied, "app");
        assert_eq!(reason(&refusal), "DIRECTORY_OUTSIDE_ROOTS");
        assert!(server.audited("start").is_empty());
    }
}
