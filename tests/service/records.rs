//! The audit log, metrics, logs and traces.

use std::io::Read;

use crate::harness::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

#[tokio::test]
async fn the_audit_log_has_who_what_where_and_the_outcome_and_no_values() {
    let server = Setup::new().flags(&["--log-format", "json"]).start();
    let result = server
        .agent()
        .run(request!("printenv KEY; cat; exit 4", env: variable("KEY", "dummy"), input: stdin("dummy")))
        .await;
    server
        .admin()
        .update(json!({"add": ["touch"]}))
        .await
        .unwrap();
    server
        .agent()
        .execute(request!("touch $KEY\n{\"event\":\"end\"}", env: variable("KEY", "dummy")))
        .await
        .unwrap_err();
    server
        .agent()
        .update(json!({"reset": true}))
        .await
        .unwrap_err();

    let (start, ends, refusals) = (
        &server.audited("start")[0],
        server.audited("end"),
        server.audited("refusal"),
    );
    assert_eq!(
        (&start["version"], &start["id"], &start["caller"]),
        (&json!(1), &json!(result.execution_id), &json!("agent"))
    );
    assert_eq!(
        (&start["command"], &start["variables"]),
        (&json!(result.command), &json!(["KEY"]))
    );
    assert_eq!(start["directory"], result.working_directory);
    assert_eq!(
        (ends.len(), &ends[0]["id"], &ends[0]["exitCode"]),
        (1, &start["id"], &json!(4))
    );
    assert_eq!(
        (&refusals[0]["entry"], &refusals[1]["reason"]),
        (&json!("touch"), &json!("WRONG_ROLE"))
    );
    let change = &server.audited("policy_change")[0];
    assert_eq!(
        (&change["caller"], &change["blacklist"]["added"]),
        (&json!("admin"), &json!(["touch"]))
    );

    server.logs("command refused").await;
    assert!(
        server
            .log()
            .lines()
            .all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok())
    );
    let metrics = server.http("GET /metrics", &[], "").await.2;
    assert!(
        ![
            server.read(".agents/audit.jsonl"),
            server.log(),
            metrics.clone()
        ]
        .iter()
        .any(|text| text.contains("dummy"))
    );
    for line in [
        "commands_total{outcome=\"exited\"} 1",
        "refusals_total{reason=\"BLACKLISTED\"} 1",
        "run_seconds_count 1",
    ] {
        assert_has(&metrics, &format!("terminald_{line}\n"));
    }
}

async fn traceparent_of_command(server: &Server, header: &str) -> String {
    let mut request = tonic::Request::new(request!("printenv TRACEPARENT"));
    request
        .metadata_mut()
        .insert("traceparent", header.parse().unwrap());
    server
        .agent()
        .execute(request)
        .await
        .unwrap()
        .stdout
        .trim()
        .to_owned()
}

#[tokio::test]
async fn a_valid_trace_reaches_the_command_and_its_span_is_exported() {
    let header = format!("00-{TRACE}-b7ad6b7169203331-01");
    let plain = serve();
    assert_eq!(traceparent_of_command(&plain, &header).await, header);
    assert_eq!(traceparent_of_command(&plain, "$(nonsense)").await, "");

    let collector = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", collector.local_addr().unwrap());
    let server = Setup::new()
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)
        .env("OTEL_BSP_SCHEDULE_DELAY", "10")
        .start();
    let inherited = traceparent_of_command(&server, &header).await;
    assert!(
        inherited.contains(TRACE) && inherited != header,
        "{inherited}"
    );
    let span = hex::decode(inherited.split('-').nth(2).unwrap()).unwrap();
    let mut received = Vec::new();
    let mut bytes = std::io::BufReader::new(collector.accept().unwrap().0).bytes();
    while !received.ends_with(&span) {
        received.push(bytes.next().unwrap().unwrap());
    }
    assert!(received.starts_with(b"POST /v1/traces"));
}
