//! ExecuteStream.

use std::time::Duration;

use pb::execute_stream_response::Event;

use crate::harness::*;

#[tokio::test]
async fn output_arrives_as_it_is_written_in_whole_characters_with_heartbeats_between() {
    let server = serve();
    let line = r"printf 'a\xe2\x82'; until [ -e go ]; do sleep 0.05; done; printf '\xac'; sleep 0.2; printf '\xe2' >&2; exit 2";
    let mut events = Events::of(&server.agent(), request!(line)).await;
    assert_eq!(events.next().await, Event::Stdout("a".to_owned()));
    assert_eq!(events.next().await, Event::Heartbeat(pb::Heartbeat {}));
    server.write("workspace/go", "");
    assert_eq!(events.next().await, Event::Stdout("€".to_owned()));
    assert_eq!(events.next().await, Event::Stderr("\u{FFFD}".to_owned()));
    let result = events.finish(async |_| panic!("no more output")).await;
    assert_eq!(
        (
            result.exit_code,
            result.invalid_utf8,
            result.stdout_total_bytes
        ),
        (Some(2), true, 4)
    );
}

#[tokio::test]
async fn a_gibibyte_arrives_exactly_in_flat_memory_at_any_pace() {
    let server = serve();
    let block: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..))
        .take(1 << 20)
        .collect();
    server.write("workspace/block", &block);
    let mut expected = ring::digest::Context::new(&ring::digest::SHA256);
    (0..1024).for_each(|_| expected.update(&block));
    let expected = expected.finish();

    for pause in [Duration::ZERO, Duration::from_millis(300)] {
        let request = request!("yes block | head -1024 | xargs cat", output_format: pb::OutputFormat::Bytes, timeout_seconds: 600);
        let (mut digest, mut since_pause) = (ring::digest::Context::new(&ring::digest::SHA256), 0);
        let result = Events::of(&server.agent(), request)
            .await
            .finish(async |bytes| {
                digest.update(bytes);
                since_pause += bytes.len();
                if since_pause > 100 << 20 {
                    since_pause = 0;
                    tokio::time::sleep(pause).await;
                }
            });
        assert_eq!(result.await.stdout_total_bytes, 1 << 30);
        assert_eq!(digest.finish().as_ref(), expected.as_ref());
    }
    assert!(server.peak_memory_mib() < 100);
}

#[tokio::test]
async fn a_reader_that_stalls_holds_neither_the_time_out_nor_the_worker() {
    let server = serve_with(json!({"workers": 1}));
    let events = Events::of(&server.agent(), request!("yes", timeout_seconds: 1)).await;
    assert_eq!(server.output("echo next").await, "next\n");
    let mut received = 0;
    let result = events
        .finish(async |bytes| received += bytes.len() as u64)
        .await;
    assert_eq!(
        (result.outcome(), result.stdout_total_bytes),
        (Outcome::TimedOut, received)
    );
    assert!(received < 16 << 20);
}

#[tokio::test]
async fn leaving_stops_the_command_and_a_refusal_is_the_calls_own_status() {
    let server = serve_with(json!({"commandBlacklist": ["touch"]}));
    drop(Events::of(&server.agent(), request!("sleep 600", timeout_seconds: 600)).await);
    until("it is gone", async || server.commands().is_empty()).await;
    assert_refused(
        server
            .agent()
            .terminal()
            .execute_stream(request!("touch canary"))
            .await,
        Code::PermissionDenied,
        "touch",
    );
}

#[tokio::test]
async fn output_is_whole_and_live_before_during_and_after_a_flood() {
    let server = serve();
    let round =
        "for i in {1..20000}; do echo $i; done; until rm go 2>/dev/null; do sleep 0.01; done";
    let mut events = Events::of(
        &server.agent(),
        request!(format!("{round}; {round}; printf end")),
    )
    .await;
    let expected: String = (1..=20000).map(|number| format!("{number}\n")).collect();
    for _ in 0..2 {
        let mut received = String::new();
        while received.len() < expected.len() {
            let Event::Stdout(text) = events.next().await else {
                panic!("output was held back")
            };
            received += &text;
        }
        assert_eq!(received, expected);
        server.write("workspace/go", "");
    }
    assert_eq!(events.next().await, Event::Stdout("end".to_owned()));
}
