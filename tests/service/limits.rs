//! Limits hold for the whole tree, and each has its own outcome.

use crate::harness::*;

#[tokio::test]
async fn each_limit_ends_in_its_outcome_with_the_output_so_far() {
    // No one process passes the memory or the CPU limit.
    let hog = "(head -c 70000000 /dev/zero; sleep 600) | tail -c 70000000 &";
    for (limits, line, outcome, report) in [
        (
            json!({"memoryMb": 150}),
            format!("{hog} {hog} {hog} wait"),
            Outcome::MemoryLimit,
            "150 MiB of memory",
        ),
        (
            json!({"cpuSeconds": 0.5}),
            "while :; do head -c 9M /dev/zero | cksum >/dev/null; done".into(),
            Outcome::CpuLimit,
            "0.5 seconds",
        ),
        (
            json!({"processes": 20}),
            "for i in {1..200}; do (setsid sleep 600 &); done; sleep 600".into(),
            Outcome::ProcessLimit,
            "20 processes",
        ),
        (
            json!({"fileSizeMb": 1}),
            "head -c 2M /dev/zero > big".into(),
            Outcome::FileSizeLimit,
            "1 MiB for one file",
        ),
        (
            json!({"fileSizeMb": 1}),
            "head -c 2M /dev/zero > big || exit".into(),
            Outcome::FileSizeLimit,
            "1 MiB for one file",
        ),
    ] {
        let by_request: pb::Limits = serde_json::from_value(limits.clone()).unwrap();
        for (server, limits) in [
            (serve(), Some(by_request)),
            (serve_with(json!({"limits": limits})), None),
        ] {
            let line = format!("echo so far; {line}");
            let request = request!(line, limits: limits, output_format: pb::OutputFormat::Report);
            let result = server.agent().run(request).await;
            assert_eq!(
                (result.outcome(), result.success(), server.commands()),
                (outcome, false, vec![]),
                "{result:?}"
            );
            assert_has(&result.report, report);
            assert_has(&result.report, "so far");
        }
    }
}

#[tokio::test]
async fn what_only_looks_like_too_much_is_left_alone() {
    let server = serve_with(json!({"limits": {"memoryMb": 400}}));
    let forks = "x=$(head -c 30000000 /dev/zero | tr '\\0' x); \
                 for i in {1..20}; do (sleep 1; :) & done; wait";
    assert_eq!(server.run(forks).await.outcome(), Outcome::Exited);
    assert_eq!(server.run("exit 153").await.outcome(), Outcome::Exited);
    let tiny = pb::Limits {
        memory_mb: 3,
        ..Default::default()
    };
    assert_eq!(
        server
            .agent()
            .run(ExecuteRequest {
                limits: Some(tiny),
                ..argv(&["true"])
            })
            .await
            .outcome(),
        Outcome::Exited
    );
}

#[tokio::test]
async fn a_request_can_only_tighten() {
    let server = serve_with(
        json!({"limits": {"memoryMb": 100, "cpuSeconds": 5, "processes": 10, "fileSizeMb": 1}}),
    );
    for key in ["memoryMb", "cpuSeconds", "processes", "fileSizeMb"] {
        let limits: pb::Limits = serde_json::from_value(json!({key: 101})).unwrap();
        assert_refused(
            server
                .agent()
                .execute(request!("true", limits: limits))
                .await,
            Code::InvalidArgument,
            key,
        );
    }
}

#[tokio::test]
async fn a_program_that_ignores_the_signal_and_fails_at_the_file_size_limit_has_that_outcome() {
    // On a disk, which /tmp may not be.
    let server = Setup::inside("/var/tmp".as_ref())
        .config(json!({"limits": {"fileSizeMb": 1}}))
        .start();
    for (line, outcome) in [
        (
            "mkdir sub; head -c 2M /dev/zero > sub/big",
            Outcome::FileSizeLimit,
        ),
        ("head -c 2M /dev/zero > handled; sleep 0.1", Outcome::Exited),
        (
            "rm handled; for name in a b c; do head -c 900K /dev/zero > $name; done; false",
            Outcome::Exited,
        ),
    ] {
        assert_eq!(
            server.run(&format!("trap '' XFSZ; {line}")).await.outcome(),
            outcome,
            "{line}"
        );
    }
}
