//! When the machine fails, each call gets a clear answer, nothing is lost, and the server recovers.

use std::{fs, time::Duration};

use rustix::process::Signal;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::harness::*;

/// Runs `start` on a thread whose children find that the kernel lacks one system call.
pub fn without_system_call<T: Send>(call: i64, start: impl FnOnce() -> T + Send) -> T {
    with_failing_call(call, libc::ENOSYS, start)
}

/// Runs `start` on a thread for whose children one system call fails with `errno`.
pub fn with_failing_call<T: Send>(call: i64, errno: i32, start: impl FnOnce() -> T + Send) -> T {
    let (absent, architecture) = (
        SeccompAction::Errno(errno as u32),
        std::env::consts::ARCH.try_into().unwrap(),
    );
    let filter = SeccompFilter::new(
        [(call, vec![])].into(),
        SeccompAction::Allow,
        absent,
        architecture,
    )
    .unwrap();
    let filtered = || {
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        start()
    };
    std::thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}

/// Sets a soft limit of a running process, and returns what it was.
fn limit(server: &Server, pid: u32, resource: &str, value: impl std::fmt::Display) -> String {
    let prlimit = |flags: &[&str]| {
        let (code, output, error) = finish(
            server
                .program("prlimit")
                .args(["--pid", &pid.to_string()])
                .args(flags),
        );
        assert_eq!(code, 0, "{error}");
        output
    };
    let before = prlimit(&[&format!("--{resource}"), "--output=SOFT", "--noheadings"]);
    prlimit(&[&format!("--{resource}={value}:")]);
    before.trim().to_owned()
}

#[tokio::test]
async fn running_out_of_descriptors_is_a_refusal_at_whichever_step() {
    let server = serve();
    let agent = server.agent();
    agent.output(request!("true")).await;
    let (in_use, mut refused) = (server.descriptors(), 0);
    for allowed in 3..in_use + 12 {
        let before = limit(&server, server.pid, "nofile", allowed);
        for request in [
            request!("cat | cat", input: stdin("x"), session_id: "s"),
            request!("printf x", tty: true),
        ] {
            match agent.execute(request).await {
                Ok(result) => assert_eq!(result.stdout, "x", "{result:?}"),
                refusal => {
                    assert_refused(refusal, Code::ResourceExhausted, "could not be started");
                    refused += 1;
                }
            }
        }
        limit(&server, server.pid, "nofile", before);
    }
    assert!(refused > 0 && agent.run(request!("true")).await.success());
}

#[tokio::test]
async fn a_fork_that_fails_is_a_refusal() {
    let server = Setup::new().unprivileged().start();
    let (agent, worker) = (server.agent(), server.workers()[0]);
    let before = limit(&server, worker, "nproc", 1);
    // A child that was made ahead of time may serve one more command.
    _ = agent.execute(request!("true")).await;
    assert_refused(
        agent.execute(request!("touch canary")).await,
        Code::ResourceExhausted,
        "could not be started",
    );
    limit(&server, worker, "nproc", &before);

    let _holding_the_only_worker = agent.start(request!("sleep 600")).await;
    limit(&server, server.pid, "nproc", 1);
    assert_refused(
        agent.execute(request!("touch canary")).await,
        Code::ResourceExhausted,
        "could not be started",
    );
    limit(&server, server.pid, "nproc", before);
    assert_eq!(server.output("ls").await, "");
}

#[tokio::test]
async fn a_full_disk_fails_a_save_cleanly_and_loses_no_record_silently() {
    let server = serve_with(json!({"commandBlacklist": ["x".repeat(20_000)]}));
    let (admin, config) = (server.admin(), server.read(CONFIG));
    admin
        .output(request!(format!("true {}", "padding ".repeat(1500))))
        .await;
    // To the server, a file size limit is a disk on which no file can grow past this. Its log has room still.
    let room = server.read(".agents/audit.jsonl").len() + 10;
    let before = limit(&server, server.pid, "fsize", room);

    assert_refused(
        admin.update(json!({"add": ["new"]})).await,
        Code::FailedPrecondition,
        "unchanged",
    );
    assert!(server.read(CONFIG) == config && !server.path(".agents/.terminal.json.new").exists());
    let mut job = admin.start(request!("seq 100000")).await;
    server.metric_reaches("audit_lost_records_total", 2.0).await;
    server.logs("seq 100000").await;
    let piece = job.read().await.unwrap();
    assert!(
        piece.stdout.ends_with("\n100000\n")
            && piece.dropped_bytes + piece.stdout.len() as u64 == 588_895
    );

    limit(&server, server.pid, "fsize", before);
    admin.update(json!({"add": ["new"]})).await.unwrap();
    assert_eq!(
        (
            &server.audited("gap")[0]["lostRecords"],
            server.audited("policy_change").len()
        ),
        (&json!(2), 1)
    );
}

#[tokio::test]
async fn deleted_folders_and_a_replaced_binary_do_no_harm() {
    let server = Setup::new().with_own_binary().start();
    let temporary = server.output("printf $TMPDIR").await;
    for folder in [
        server.path("workspace"),
        server.path(".agents/cache"),
        temporary.into(),
    ] {
        fs::remove_dir_all(folder).unwrap();
        assert_eq!(
            server.output("touch f $TMPDIR/f $CARGO_HOME/f; ls").await,
            "f\n"
        );
    }
    fs::remove_file(server.path(".agents/audit.jsonl")).unwrap();
    fs::remove_file(server.path("terminald")).unwrap();
    server.write("terminald", "not a program");
    server
        .workers()
        .into_iter()
        .for_each(|worker| signal(worker, Signal::KILL));
    assert_eq!(
        (
            server.output("ls").await.as_str(),
            server.audited("end").len()
        ),
        ("f\n", 1)
    );
}

#[tokio::test]
async fn a_kill_in_the_middle_of_a_save_leaves_a_whole_file_with_every_confirmed_edit() {
    let setup = Setup::new()
        .config(json!({"commandBlacklist": Vec::from_iter((0..300).map(|it| format!("old{it}")))}));
    let mut confirmed = Vec::new();
    for round in 0..10 {
        let mut server = setup.clone().start();
        let admin = server.admin();
        let entries = admin.blacklist().await.entries;
        assert!(entries.len() >= 300 && confirmed.iter().all(|entry| entries.contains(entry)));
        admin
            .update(json!({"add": [format!("first{round}")]}))
            .await
            .unwrap();
        confirmed.push(format!("first{round}"));
        let saving = async {
            for entry in (0..).map(|number| format!("new{round}x{number}")) {
                let Ok(_) = admin.update(json!({"add": [entry]})).await else {
                    break;
                };
                confirmed.push(entry);
            }
        };
        let killing = async {
            // The draft exists only during a save, or after one that was cut short.
            until("a save", async || {
                server.path(".agents/.terminal.json.new").exists() || fastrand::u8(..40) == 0
            })
            .await;
            tokio::time::sleep(Duration::from_millis(round * 7)).await;
            signal(server.pid, Signal::KILL);
        };
        tokio::join!(saving, killing);
        server.exited().await;
    }
}

#[tokio::test]
async fn the_output_of_ended_jobs_makes_way_before_descriptors_run_out() {
    let server = Setup::new()
        .through(&["prlimit", "--nofile=200:200"])
        .start();
    let (agent, line) = (server.agent(), "echo a; echo b >&2");
    let mut oldest = agent.job(&agent.start(request!(line)).await.id);
    for _ in 0..120 {
        assert_eq!(
            agent.start(request!(line)).await.read_to_end().await.0,
            "a\n"
        );
    }
    assert_eq!(oldest.read().await.unwrap().dropped_bytes, 4);
}

#[tokio::test]
async fn a_restart_on_a_full_disk_serves_and_the_gap_is_recorded_later() {
    let setup = Setup::new();
    let server = setup.clone().start();
    let padded = format!("true {}", "padding ".repeat(1500));
    server.output(&padded).await;
    // The next record is torn after ten bytes. The server's own log has room still.
    let room = server.read(".agents/audit.jsonl").len() + 10;
    limit(&server, server.pid, "fsize", room);
    server.output("true").await;
    drop(server);

    let on_full_disk = setup
        .clone()
        .through(&["prlimit", &format!("--fsize={room}:")]);
    assert_eq!(on_full_disk.start().output("echo served").await, "served\n");

    // Two commands, one start and two stops of the server.
    let server = setup.start();
    assert_eq!(server.audited("gap")[0]["lostRecords"], 7);
    assert_eq!(server.audited("server_start").len(), 2);
}
