//! Jobs, background processes and terminals.

use crate::harness::*;

#[tokio::test]
async fn a_web_server_runs_as_a_job_from_start_to_stop() {
    let server = serve();
    // The one web server that is sure to be installed.
    let line = format!("{BINARY} --listen 127.0.0.1:0 --no-sandbox --portable");
    let id = server.agent().start(request!(line)).await.id;
    let log = server.agent().job(&id).read_until("grpcurl").await;
    let port = log
        .split("127.0.0.1:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap();
    let fetch = format!(
        r"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET /healthz HTTP/1.0\r\n\r\n' >&3; tail -1 <&3"
    );
    assert_eq!(server.output(&fetch).await, "SERVING\n");

    let mut from_a_new_connection = server.agent().job(&id);
    assert_eq!(
        from_a_new_connection.stop().await.outcome(),
        Outcome::Stopped
    );
    from_a_new_connection.read_until("draining").await;
    assert_eq!(
        (server.commands(), from_a_new_connection.stop().await.job_id),
        (vec![], id)
    );
}

#[tokio::test]
async fn any_number_of_readers_miss_nothing() {
    let server = serve();
    let agent = server.agent();
    let id = agent
        .start(request!("yes 'é€😀' | head -300000; exit 5"))
        .await
        .id;
    let read = async || agent.job(&id).read_to_end().await;
    let (first, second) = tokio::join!(read(), read());
    for (output, result) in [first, second, read().await] {
        assert!(output == "é€😀\n".repeat(300_000) && result.exit_code == Some(5));
    }
    let listed = agent
        .jobs()
        .list_jobs(pb::ListJobsRequest {})
        .await
        .unwrap()
        .into_inner()
        .jobs;
    assert_eq!(
        (listed.len(), listed[0].running, listed[0].exit_code),
        (1, Some(false), Some(5))
    );

    for cursor in ["nonsense", "99999999-0"] {
        let mut job = agent.job(&id);
        job.cursor = cursor.to_owned();
        assert_refused(job.read().await, Code::InvalidArgument, "cursor");
    }
}

#[tokio::test]
async fn a_reader_is_told_how_much_was_too_old_to_keep() {
    let server = serve();
    let mut job = server
        .agent()
        .start(
            request!("head -c 130M /dev/zero; touch done", output_format: pb::OutputFormat::Bytes),
        )
        .await;
    server.appears("workspace/done").await;
    job.stop().await;
    let piece = job.read().await.unwrap();
    assert_eq!(
        (piece.dropped_bytes, piece.stdout_bytes.len()),
        (2 << 20, 1 << 20)
    );
    assert!(server.peak_memory_mib() < 100);
}

#[tokio::test]
async fn a_job_takes_input_and_signals() {
    let server = serve();
    let mut job = server
        .agent()
        .start(request!("cat", input: stdin("first ")))
        .await;
    job.write("second", true).await.unwrap();
    assert_eq!(job.read_to_end().await.0, "first second");
    assert_refused(
        job.write("late", false).await,
        Code::FailedPrecondition,
        "ended",
    );
    assert_refused(job.signal("TERM").await, Code::FailedPrecondition, "ended");

    let mut job = server
        .agent()
        .start(request!(
            "trap 'echo caught' USR1; echo ready; while :; do sleep 0.05; done"
        ))
        .await;
    job.read_until("ready").await;
    job.signal("sigusr1").await.unwrap();
    job.read_until("caught").await;
    assert_refused(job.signal("SEGV").await, Code::InvalidArgument, "USR1");
    job.write(&"x".repeat(10 << 20), false).await.unwrap();
    assert_refused(
        job.write(&"x".repeat(10 << 20), false).await,
        Code::ResourceExhausted,
        "16 MiB",
    );
    job.signal("KILL").await.unwrap();
    let (_, result) = job.read_to_end().await;
    assert_eq!((result.outcome(), result.signal), (Outcome::Signaled, 9));
}

#[tokio::test]
async fn jobs_have_their_own_bound_and_time_out_and_end_with_their_server() {
    let server = serve_with(
        json!({"workers": 1, "maxJobs": 1, "commandTimeoutSeconds": 1, "maxTimeoutSeconds": 3}),
    );
    let agent = server.agent();
    let mut job = agent.start(request!("sleep 600")).await;
    assert_refused(
        agent.jobs().start_job(request!("true")).await,
        Code::ResourceExhausted,
        "maxJobs",
    );
    assert_refused(
        agent
            .execute(request!("touch canary", keep_background: true))
            .await,
        Code::ResourceExhausted,
        "maxJobs",
    );
    assert_eq!(server.output("ls").await, "");
    let (_, result) = job.read_to_end().await;
    assert!(result.timed_out && result.duration_ms >= 3000.0);

    let restarted = server.setup.clone().start();
    assert_refused(
        restarted.agent().job(&job.id).read().await,
        Code::NotFound,
        "restart",
    );
}

#[tokio::test]
async fn what_is_typed_into_a_shell_is_checked() {
    let server = serve_with(json!({"commandBlacklist": ["touch canary"]}));
    let agent = server.agent();
    let mut shell = agent.start(request!("bash", input: stdin("tou"))).await;
    assert_refused(
        shell.write("ch canary\n", false).await,
        Code::PermissionDenied,
        "touch canary",
    );
    shell
        .write("ch fine; echo 'touch canary'\n", false)
        .await
        .unwrap();
    shell.read_until("touch canary").await;
    assert_refused(
        shell.write("touch first\ntouch canary", true).await,
        Code::PermissionDenied,
        "touch canary",
    );
    shell.stop().await;
    assert_eq!(server.output("ls").await, "fine\n");

    let (data, running_shell) = (
        agent.start(request!("cat")).await,
        agent.start(request!("sh")).await,
    );
    data.write("touch canary\n", false).await.unwrap();
    server
        .reconfigure(json!({"commandAllowlist": ["bash", "sh"]}))
        .await;
    assert_eq!(
        agent
            .jobs()
            .start_job(request!("bash"))
            .await
            .unwrap_err()
            .code(),
        Code::PermissionDenied
    );
    assert_refused(
        running_shell.write("true\n", false).await,
        Code::PermissionDenied,
        "allowlist",
    );
}

#[tokio::test]
async fn background_processes_become_a_job_and_free_their_worker() {
    let server = serve_with(json!({"workers": 1, "maxJobs": 1}));
    let agent = server.agent();
    assert_eq!(
        agent
            .run(request!("true", keep_background: true))
            .await
            .job_id,
        ""
    );
    let line = "(until [ -e go ]; do sleep 0.05; done; echo later; setsid sleep 600) & echo now";
    let result = agent.run(request!(line, keep_background: true)).await;
    assert_eq!(
        (
            result.stdout.as_str(),
            result.success(),
            result.stopped_processes
        ),
        ("now\n", true, 0)
    );
    server.output("touch go").await;
    let mut job = agent.job(&result.job_id);
    assert_eq!(job.read_until("later").await, "later\n");
    assert_eq!(
        (job.stop().await.outcome(), server.commands()),
        (Outcome::Stopped, vec![])
    );
}

#[tokio::test]
async fn a_terminal_has_a_size_hides_a_password_and_takes_ctrl_c() {
    let server = serve();
    let agent = server.agent();
    let size = pb::TerminalSize {
        rows: 10,
        columns: 33,
    };
    assert_eq!(
        agent
            .output(request!("test -t 0 && stty size >&2; cat", tty: true, tty_size: size))
            .await,
        "10 33\r\n"
    );
    let prompt = "read -sp 'Password: ' word </dev/tty; echo ${#word}";
    let typed = request!(prompt, tty: true, input: stdin("hunter\n"));
    assert_eq!(agent.output(typed).await, "Password: 6\r\n");
    let reopened = "exec </dev/null >/dev/null 2>&1; sleep 0.2; seq 30000 >/dev/tty";
    assert!(
        agent
            .output(request!(reopened, tty: true))
            .await
            .ends_with("\n30000\r\n")
    );

    let mut shell = agent
        .start(request!("bash --norc", tty: true, strip_ansi: true))
        .await;
    let resize = |job_id: &str| pb::ResizeJobRequest {
        job_id: job_id.to_owned(),
        rows: 50,
        columns: 132,
    };
    agent.jobs().resize_job(resize(&shell.id)).await.unwrap();
    shell
        .write("sh -c 'stty size; exec sleep 600'\n", false)
        .await
        .unwrap();
    shell.read_until("50 132").await;
    shell.write("\u{3}", false).await.unwrap();
    shell.read_until("^C").await;
    shell.write("echo code $?\n", true).await.unwrap();
    assert_has(&shell.read_to_end().await.0, "code 130");

    let plain = agent.start(request!("sleep 600")).await;
    assert_refused(
        agent.jobs().resize_job(resize(&plain.id)).await,
        Code::FailedPrecondition,
        "no terminal",
    );
}

#[tokio::test]
async fn output_that_outruns_the_news_of_the_start_is_kept() {
    let server = serve();
    let agent = server.agent();
    for _ in 0..20 {
        let jobs = (0..40).map(async |_| {
            agent
                .start(argv(&["echo", "early"]))
                .await
                .read_to_end()
                .await
                .0
        });
        assert_eq!(futures_util::future::join_all(jobs).await, ["early\n"; 40]);
    }
}
