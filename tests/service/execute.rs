//! What Execute takes and returns.

use crate::harness::*;

#[tokio::test]
async fn a_failing_command_is_a_result_with_separate_streams() {
    let server = serve();
    let line = "  echo out;   echo err >&2; exit 3 ";
    let result = server.run(line).await;
    assert_eq!(
        (
            result.stdout.as_str(),
            result.stderr.as_str(),
            result.command.as_str()
        ),
        ("out\n", "err\n", line)
    );
    assert_eq!(
        (result.exit_code, result.success, result.outcome()),
        (Some(3), Some(false), Outcome::Exited)
    );
    assert_eq!(
        (result.stdout_total_bytes, result.stderr_total_bytes),
        (4, 4)
    );
    assert_eq!(
        server.path("workspace").to_str(),
        Some(result.working_directory.as_str())
    );
}

#[tokio::test]
async fn the_result_has_the_signal_and_what_was_used() {
    let result = serve()
        .run("head -c 60000000 /dev/zero | tail -c 60000000 | wc -c; kill -USR1 $$")
        .await;
    assert_eq!(
        (result.exit_code, result.signal, result.outcome()),
        (None, 10, Outcome::Signaled)
    );
    assert!(
        result.peak_memory_bytes > 60_000_000 && result.cpu_ms > 0.0 && result.duration_ms > 0.0,
        "{result:?}"
    );
}

#[tokio::test]
async fn argv_reaches_the_program_with_no_shell() {
    let server = serve();
    assert_eq!(
        server
            .agent()
            .output(argv(&["printf", "%s|", "$HOME", "a b", "*", "; true", ""]))
            .await,
        "$HOME|a b|*|; true||"
    );
}

#[tokio::test]
async fn missing_is_127_and_not_executable_is_126_in_both_modes() {
    let server = serve();
    server.write("workspace/plain", "echo hi");
    for (program, code) in [
        ("no-such-program", 127),
        ("./nothing", 127),
        ("./plain", 126),
        ("/usr", 126),
    ] {
        for request in [request!(program), argv(&[program])] {
            let result = server.agent().run(request).await;
            assert_eq!(result.exit_code, Some(code), "{result:?}");
            assert_has(&result.stderr, program);
        }
    }
}

#[tokio::test]
async fn input_of_any_size_is_delivered_or_ignored_without_a_hang() {
    let server = serve();
    let (agent, big) = (server.agent(), "x".repeat(5 << 20));
    assert_eq!(
        agent.output(request!("wc -c", input: stdin(&big))).await,
        format!("{}\n", big.len())
    );
    assert_eq!(
        agent
            .output(request!("echo unread", input: stdin(&big)))
            .await,
        "unread\n"
    );
    assert_eq!(
        agent
            .run(request!("cat", input: stdin(&big)))
            .await
            .stdout_total_bytes,
        5 << 20
    );
    let bytes = pb::execute_request::Input::StdinBytes(vec![0, 255].into());
    let result = agent
        .run(request!("cat", input: bytes, output_format: pb::OutputFormat::Bytes))
        .await;
    assert_eq!(
        (&result.stdout_bytes[..], result.stdout.as_str()),
        (&[0, 255][..], "")
    );
}

#[tokio::test]
async fn output_can_be_merged_stripped_discarded_or_reported() {
    let server = serve();
    let (agent, line) = (
        server.agent(),
        r"printf '\e[1;31mré\td\e]0;title\a\e[0m\n'; echo two >&2; echo three",
    );
    assert_eq!(
        agent
            .output(request!(line, merge_stderr: true, strip_ansi: true))
            .await,
        "ré\td\ntwo\nthree\n"
    );
    let discarded = agent.run(request!(line, capture_output: false)).await;
    assert!(discarded.success() && discarded.stdout.is_empty() && discarded.stderr.is_empty());

    let report = |line: &str| {
        agent.run(request!(line, output_format: pb::OutputFormat::Report, timeout_seconds: 1))
    };
    assert_eq!(
        report("printf a; printf b >&2").await.report,
        "ExitCode: 0\nStdout:\na\nStderr:\nb"
    );
    let timed_out = report("echo partial; sleep 60").await.report;
    assert!(
        timed_out.starts_with("Error: Command timed out after 1 seconds.")
            && timed_out.contains("partial"),
        "{timed_out}"
    );
    assert_has(&report("sleep 60 &").await.report, "keep_background");
}

#[tokio::test]
async fn long_output_keeps_its_head_and_tail_in_flat_memory() {
    let server = serve();
    let result = server
        .agent()
        .run(request!("echo first; yes € | head -c 400000000; echo last", max_output_bytes: 1001_u32))
        .await;
    assert!(result.stdout.starts_with("first\n€") && result.stdout.ends_with("€\nlast\n"));
    assert!(result.truncated && !result.invalid_utf8 && result.stdout.len() < 1050);
    assert_has(&result.stdout, "bytes omitted");
    assert_eq!(result.stdout_total_bytes, 400_000_011);
    assert!(server.peak_memory_mib() < 150);
}

#[tokio::test]
async fn the_largest_reply_fits_a_stock_client() {
    let server = serve();
    let flood = format!(
        r"f() {{ head -c 3000000 /dev/zero | tr '\0' '\377'; }}; f; f >&2 # {}",
        "x".repeat(2_000_000)
    );
    for format in [
        pb::OutputFormat::Text,
        pb::OutputFormat::Bytes,
        pb::OutputFormat::Report,
    ] {
        let result = server
            .agent()
            .run(request!(&flood, output_format: format))
            .await;
        assert!(result.truncated && result.invalid_utf8 == (format != pb::OutputFormat::Bytes));
        assert_eq!(
            (result.stdout_total_bytes, result.stderr_total_bytes),
            (3_000_000, 3_000_000)
        );
    }
}

#[tokio::test]
async fn a_line_of_2_mib_runs_byte_for_byte_and_a_longer_one_is_refused() {
    let server = serve();
    let (start, end) = ("cat > big <<'E'\n", "\nE\nls /proc/self/fd; cat");
    let mut body = "it's \"$a\" `b` \\ {\n".repeat(120_000);
    body.truncate((2 << 20) - start.len() - end.len());
    let line = [start, &body, end].concat();
    for session in ["", "s"] {
        let output = server
            .agent()
            .output(request!(&line, input: stdin("input"), session_id: session))
            .await;
        assert_eq!(output, "0\n1\n2\n3\ninput");
        assert!(server.read("workspace/big") == body.clone() + "\n");
    }
    assert_refused(
        server.agent().execute(request!(line + " ")).await,
        Code::InvalidArgument,
        "2 MiB",
    );
}

#[tokio::test]
async fn a_working_directory_must_resolve_inside_a_root() {
    let setup = Setup::new().config(json!({"allowedDirectories": ["extra"]}));
    setup
        .write("workspace/sub/f", "")
        .write("workspace-other/f", "")
        .write("extra/f", "")
        .link("workspace/out", "..");
    let server = setup.start();
    let (agent, absolute) = (server.agent(), |relative| {
        server.path(relative).display().to_string()
    });
    for (asked, expected) in [
        ("sub", "workspace/sub"),
        (&absolute("extra"), "extra"),
        ("out/workspace", "workspace"),
    ] {
        assert_eq!(
            agent
                .output(request!("pwd", working_directory: asked))
                .await,
            absolute(expected) + "\n"
        );
    }
    for outside in [
        "..",
        "out",
        "../workspace-other",
        &absolute("workspace-other"),
        "/no/such",
    ] {
        let refused = agent
            .execute(request!("true", working_directory: outside))
            .await;
        assert_refused(
            refused,
            Code::PermissionDenied,
            "Working directory must be under",
        );
    }
    for missing in ["nowhere", "sub/f"] {
        assert_refused(
            agent
                .execute(request!("true", working_directory: missing))
                .await,
            Code::InvalidArgument,
            missing,
        );
    }
}

#[tokio::test]
async fn the_environment_is_built_in_layers_and_holds_none_of_the_servers_secrets() {
    let config = json!({"env": {"inherit": ["MY_*"], "set": {"PAGER": "less", "LAYER": "config"}}});
    let setup = Setup::new()
        .config(config)
        .env("OPENAI_API_KEY", "dummy")
        .env("MY_ONE", "1");
    let server = setup
        .env("HTTPS_PROXY", "http://proxy.invalid")
        .env("GIT_PAGER", "most")
        .start();
    let output = server
        .agent()
        .output(request!("env", env: variable("LAYER", "request")))
        .await;
    for expected in [
        "MY_ONE=1",
        "HTTPS_PROXY=http",
        "LANG=C.UTF-8",
        "GIT_PAGER=cat",
        "\nPAGER=less",
        "LAYER=request",
    ] {
        assert_has(&output, expected);
    }
    assert!(!output.contains("dummy"));
}

#[tokio::test]
async fn children_start_clean_whatever_the_server_inherited() {
    let server = Setup::new()
        .through(&[
            "bash",
            "-c",
            "trap '' HUP PIPE QUIT; exec \"$@\" 7</dev/null",
            "-",
        ])
        .start();
    assert_eq!(server.output("ls /proc/self/fd").await, "0\n1\n2\n3\n");
    assert_eq!(
        server.output("readlink /proc/self/fd/0").await,
        "/dev/null\n"
    );
    let masks = server
        .output("grep -E 'Sig(Blk|Ign)' /proc/self/status")
        .await;
    assert_eq!(
        masks,
        "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n"
    );
    assert_eq!(server.run("yes | head -1").await.stderr, "");
    assert_has(&server.run(": </dev/tty").await.stderr, "No such device");
}

#[tokio::test]
async fn a_bad_request_names_its_cause() {
    let server = serve();
    let size = |rows| pb::TerminalSize { rows, columns: 80 };
    for (request, cause) in [
        (request!(" \n"), "empty"),
        (argv(&[""]), "empty"),
        (request!("true", argv: ["true".to_owned()]), "not both"),
        (request!("echo a\0b"), "NUL byte at offset 6"),
        (request!("echo 'open"), "line 1"),
        (argv(&["echo", &"x".repeat(200_000)]), "One argument"),
        (
            request!("true", env: variable("A=B", "")),
            "not a variable name",
        ),
        (request!("true", env: variable("A", "\0")), "NUL"),
        (request!("true", timeout_seconds: 3601), "maxTimeoutSeconds"),
        (request!("true", timeout_seconds: -1), "timeout_seconds"),
        (
            request!("true", timeout_seconds: f64::NAN),
            "timeout_seconds",
        ),
        (
            request!("true", max_output_bytes: 2_000_000_u32),
            "maxOutputBytes",
        ),
        (request!("true", output_format: 9), "output_format"),
        (request!("true", request_id: "x".repeat(5000)), "request_id"),
        (
            request!("true", tty: true, tty_size: size(0)),
            "from 1 to 65535",
        ),
        (
            request!("true", tty: true, keep_background: true),
            "Use StartJob",
        ),
        (request!("true", tty_size: size(5)), "needs `tty`"),
    ] {
        assert_refused(
            server.agent().execute(request).await,
            Code::InvalidArgument,
            cause,
        );
    }
}

#[tokio::test]
async fn a_refused_command_runs_no_part_of_itself_and_check_runs_nothing() {
    let server = serve_with(
        json!({"commandBlacklist": ["touch canary", "", "  ", "\u{200b}mkdir pasted\0"]}),
    );
    let agent = server.agent();
    for request in [
        request!("touch first; TOUCH  './canary'"),
        argv(&["touch", "canary"]),
        request!("sh", input: stdin("touch canary")),
    ] {
        let verdict = agent.check(request.clone()).await;
        assert_eq!(
            (verdict.allowed, verdict.entry.as_str()),
            (Some(false), "touch canary")
        );
        assert_refused(
            agent.execute(request).await,
            Code::PermissionDenied,
            "Command is not allowed by terminal blacklist: ",
        );
    }
    assert_refused(
        agent
            .execute(request!("true", env: variable("BASH_ENV", "x")))
            .await,
        Code::PermissionDenied,
        "BASH_ENV",
    );
    assert_eq!(
        agent.check(request!("mkdir pasted")).await.allowed,
        Some(false)
    );
    assert_eq!(
        agent.check(request!("touch harmless")).await.allowed,
        Some(true)
    );
    assert_eq!(server.output("ls").await, "");

    server
        .reconfigure(json!({"commandAllowlist": ["ls"]}))
        .await;
    assert_refused(
        agent.execute(request!("ls; touch canary")).await,
        Code::PermissionDenied,
        "Command 'touch' is not allowed.",
    );
    assert_eq!(server.output("cd . && ls").await, "");
}
