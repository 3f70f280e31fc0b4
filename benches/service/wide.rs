//! Every feature through every interface, and at ten times the usual size.

use std::{fs::File, process::Stdio};

use futures_util::future::join_all;
use serde_json::Value;

use crate::{harness::*, measure::*};

fn here_document(bytes: usize) -> String {
    format!(
        "cat > file.py <<'E'\n{}E\n",
        "def f(x): return {'key': x[0]}\n".repeat(bytes / 31 - 1)
    )
}

pub async fn interfaces() {
    #[expect(deprecated, reason = "the server's own provider")]
    tokio_rustls::rustls::crypto::ring::default_provider()
        .install_default()
        .unwrap();
    let (authority, secured) = (Authority::new(), setup().flags(&TLS));
    authority.install(&secured);
    let (server, secured) = (
        setup()
            .flags(&["--listen", "127.0.0.1:0", "--listen", "unix:s"])
            .start(),
        secured.start(),
    );
    let grpc = [
        server.agent(),
        authority.client(&secured, None, Some(&secured.token())),
        Client::new(channel(&server.addresses[1]), Some(&server.token())),
    ];
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let post = |path: &str| {
        let request = http
            .post(format!("http://{}{path}", server.addresses[0]))
            .bearer_auth(server.token());
        request
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
    };
    let json = async |method: &str, body: Value| {
        let response = post(&format!("/terminal.v1.{method}"))
            .body(body.to_string())
            .send()
            .await
            .unwrap();
        serde_json::from_slice::<Value>(
            &response.error_for_status().unwrap().bytes().await.unwrap(),
        )
        .unwrap()
    };
    let mcp = async |tool: &str, arguments: Value| {
        let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let request = post("/mcp")
            .header("mcp-protocol-version", "2026-07-28")
            .header("mcp-method", "tools/call")
            .header("mcp-name", tool);
        let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let text = request
            .body(body.to_string())
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        assert_has(&text, "\"isError\":false");
        text
    };
    let cli = async |arguments: &[&str], input: Stdio| {
        assert!(
            server
                .cli(arguments)
                .stdin(input)
                .stdout(Stdio::null())
                .status()
                .unwrap()
                .success()
        );
    };

    println!(
        "| Median, ms | gRPC | TLS | Unix | JSON | MCP | CLI |\n|---|---|---|---|---|---|---|"
    );
    for (feature, body, flags) in [
        ("Simple command", json!({"command": "uname -r"}), &[][..]),
        (
            "Session",
            json!({"command": "cd .", "sessionId": "s"}),
            &["-s", "s"],
        ),
        (
            "Background process stopped",
            json!({"command": "sleep 60 &"}),
            &[],
        ),
        ("1 MB of output", json!({"command": "seq 158000"}), &[]),
        (
            "100 MB of output",
            json!({"command": "head -c 100000000 /dev/zero | tr '\\0' x"}),
            &[],
        ),
        (
            "10 MB of stdin",
            json!({"command": "wc -l", "stdin": "some text\n".repeat(1_000_000)}),
            &["-i"],
        ),
        (
            "100 KB here-document",
            json!({"command": here_document(100_000)}),
            &[],
        ),
    ] {
        let request: ExecuteRequest = serde_json::from_value(body.clone()).unwrap();
        server.write("input", body["stdin"].as_str().unwrap_or_default());
        let arguments = [&["exec"], flags, &[&request.command]].concat();
        let mut sides = Vec::from_iter(
            grpc.iter()
                .map(|client| side("", || client.output(request.clone()))),
        );
        sides.push(side("", || json("TerminalService/Execute", body.clone())));
        sides.push(side("", || mcp("ExecuteCommand", body.clone())));
        sides.push(side("", || {
            cli(&arguments, File::open(server.path("input")).unwrap().into())
        }));
        row(
            feature,
            &sides,
            if feature.contains("0 MB") { 5 } else { 100 },
        )
        .await;
    }

    let mut sides = Vec::from_iter(grpc.iter().map(|client| {
        side("", async || {
            client.start(request!("uname")).await.read_to_end().await
        })
    }));
    sides.push(side("", async || {
        let id = json("JobService/StartJob", json!({"command": "uname"})).await["jobId"].take();
        json("JobService/ReadJob", json!({"jobId": id, "waitSeconds": 9})).await
    }));
    sides.push(side("", async || {
        let started = mcp("StartJob", json!({"command": "uname"})).await;
        mcp(
            "ReadJob",
            json!({"jobId": &started.split("job ").nth(1).unwrap()[..32], "waitSeconds": 9}),
        )
        .await
    }));
    sides.push(side("", async || {
        let id = finish(&mut server.cli(&["jobs", "start", "uname"])).1;
        cli(&["jobs", "logs", "-f", id.trim()], Stdio::null()).await;
    }));
    row("Start and read a job", &sides, 100).await;
}

async fn row(feature: &str, sides: &[Side<'_>], calls: usize) {
    let cells: Vec<_> = medians(sides, calls)
        .await
        .iter()
        .map(|median| format!("{:.2}", median * 1e3))
        .collect();
    println!("| {feature} | {} |", cells.join(" | "));
}

/// Each feature at one size and at ten times that, so a ratio above ten shows growth that is worse than linear.
pub async fn scale() {
    println!("| | Size | ms | Size | ms | Ratio |\n|---|---|---|---|---|---|");
    let entries = |count: usize| Vec::from_iter((0..count).map(|it| format!("tool{it} --flag")));
    grow("Here-document, bytes", 2 << 20, async |server, size| {
        seconds(server.output(&here_document(size))).await
    })
    .await;
    grow("Check of a script, bytes", 2 << 20, async |server, size| {
        let script = "test -e \"$A/b\" || ls -l x | wc\n".repeat(size / 31);
        seconds(async { assert!(server.agent().check(request!(script)).await.allowed()) }).await
    })
    .await;
    grow("Reload, entries", 10_000, async |server, size| {
        seconds(server.reconfigure(json!({"commandBlacklist": entries(size)}))).await
    })
    .await;
    grow("GetBlacklist, entries", 10_000, async |server, size| {
        server
            .reconfigure(json!({"commandBlacklist": entries(size)}))
            .await;
        seconds(server.agent().blacklist()).await
    })
    .await;
    for (name, comment) in [
        ("Add entries", ""),
        ("Add entries to a list with comments", "// why\n"),
    ] {
        grow(name, 10_000, async |server, size| {
            server.write(
                CONFIG,
                format!("{{\"commandBlacklist\": [\n{comment}\"first\"\n]}}"),
            );
            seconds(async {
                server
                    .admin()
                    .update(json!({"add": entries(size)}))
                    .await
                    .unwrap()
            })
            .await
        })
        .await;
    }
    grow(
        "Describe, allowlist entries",
        10_000,
        async |server, size| {
            server
                .reconfigure(json!({"commandAllowlist": entries(size)}))
                .await;
            let mut client = server
                .agent()
                .terminal()
                .max_decoding_message_size(usize::MAX);
            seconds(async { client.describe(pb::DescribeRequest {}).await.unwrap() }).await
        },
    )
    .await;
    grow(
        "Connections, one command each",
        1000,
        async |server, size| {
            server.reconfigure(json!({"queueLength": size})).await;
            seconds(join_all((0..size).map(|_| server.output("uname")))).await
        },
    )
    .await;
    for (name, timeout) in [
        ("Commands at once, beyond their 2 s", 60),
        ("Time-outs at once, beyond their 2 s", 2),
    ] {
        grow(name, 500, async |server, size| {
            server.reconfigure(json!({"workers": size})).await;
            let (agent, line) = (
                server.agent(),
                if timeout == 2 {
                    "sleep 60 & sleep 60"
                } else {
                    "sleep 2"
                },
            );
            seconds(join_all(
                (0..size).map(|_| agent.run(request!(line, timeout_seconds: timeout))),
            ))
            .await
                - 2.0
        })
        .await;
    }
    grow(
        "Job output written and read, bytes",
        100_000_000,
        async |server, size| {
            let mut job = server
                .agent()
                .start(request!(format!("seq 99999999 | head -c {size}")))
                .await;
            seconds(async { assert_eq!(job.read_to_end().await.0.len(), size) }).await
        },
    )
    .await;
}

async fn grow(name: &str, large: usize, measure: impl AsyncFn(&Server, usize) -> f64) {
    let mut times = Vec::new();
    for size in [large / 10, large] {
        let mut samples = Vec::new();
        for _ in 0..3 {
            let server = setup().start();
            // The server looks at its file once more just after it starts, which would pass for a reload.
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
            samples.push(measure(&server, size).await * 1e3);
            tokio::task::spawn_blocking(|| drop(server)).await.unwrap();
        }
        times.push(quantile(&mut samples, 0.5));
    }
    println!(
        "| {name} | {} | {:.1} | {large} | {:.1} | {:.1} |",
        large / 10,
        times[0],
        times[1],
        times[1] / times[0]
    );
}
