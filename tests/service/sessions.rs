//! `session_id`.

use crate::harness::*;

async fn run(server: &Server, line: &str) -> pb::ExecuteResponse {
    server.agent().run(request!(line, session_id: "s")).await
}

#[tokio::test]
async fn the_directory_and_exports_carry_over_however_the_shell_ends() {
    for shell in ["/bin/bash", "/bin/sh"] {
        let server = serve_with(json!({"shell": shell}));
        for (number, (ending, code)) in [
            ("", 0),
            ("; false", 1),
            ("; exit 3", 3),
            ("; set -eux; false", 1),
            ("; f() { exit 4; }; f >/dev/null", 4),
            ("; trap 'echo own trap' EXIT; false", 1),
            ("; exec 9>lock # comment", 0),
        ]
        .into_iter()
        .enumerate()
        {
            let result = run(
                &server,
                &format!("mkdir {number} && cd {number}; export N={number}{ending}"),
            )
            .await;
            assert!(
                result.exit_code == Some(code) && !result.stderr.contains("terminald"),
                "{shell} {ending}: {result:?}"
            );
            assert_eq!(
                run(&server, "echo ${PWD##*/} $N").await.stdout,
                format!("{number} {number}\n"),
                "{shell} {ending}"
            );
        }
        assert_eq!(
            run(&server, "cat lock; ls /proc/self/fd").await.stdout,
            "0\n1\n2\n3\n"
        );
        for ending in ["exec true", "kill -KILL $$"] {
            assert_has(
                &run(&server, &format!("cd ..; export N=lost; {ending}"))
                    .await
                    .notes[0],
                "earlier",
            );
            assert_eq!(run(&server, "echo ${PWD##*/} $N").await.stdout, "6 6\n");
        }
        assert_eq!(
            server
                .agent()
                .output(request!("echo ${PWD##*/} $N", session_id: "other"))
                .await,
            "workspace\n"
        );
    }
}

#[tokio::test]
async fn values_come_back_exactly() {
    for shell in ["/bin/bash", "/bin/sh"] {
        let server = serve_with(json!({"shell": shell}));
        for value in [
            "",
            "a b",
            "'\"$x`\\",
            "line\nexport EVIL=1\n",
            "é€\t\u{1b}\u{7f}\u{1}7",
            "(not an array)",
        ] {
            server
                .agent()
                .output(request!("export V=\"$GIVEN\"; unset PAGER", session_id: "s", env: variable("GIVEN", value)))
                .await;
            assert_eq!(
                run(&server, "printenv V EVIL GIVEN PAGER").await.stdout,
                format!("{value}\n"),
                "{shell}"
            );
        }
    }
}

#[tokio::test]
async fn state_cannot_leave_the_roots_or_smuggle_a_variable() {
    let server = serve();
    assert_has(
        &run(&server, "cd /usr; export KEPT=1 ENV=production")
            .await
            .notes[0],
        "session stays",
    );
    assert_eq!(run(&server, "printenv ENV").await.stdout, "production\n");
    server
        .write(
            "workspace/set",
            "export BASH_ENV=./payload; f() { :; }; export -f f",
        )
        .write("workspace/payload", "touch canary");
    assert_has(&run(&server, ". ./set").await.notes[0], "BASH_ENV");
    assert_eq!(
        run(
            &server,
            "echo ${PWD##*/} $KEPT $BASH_ENV; type f; ls canary"
        )
        .await
        .stdout,
        "workspace 1\n"
    );
    assert_has(
        &run(
            &server,
            "export BIG=$(head -c 300000 /dev/zero | tr '\\0' x) KEPT=2",
        )
        .await
        .notes[0],
        "earlier state",
    );

    assert_has(
        &run(&server, r"export LATIN=$(printf 'caf\351')")
            .await
            .notes[0],
        "LATIN",
    );

    server
        .reconfigure(json!({"commandAllowlist": ["printenv"]}))
        .await;
    assert_eq!(run(&server, "printenv KEPT").await.stdout, "");
}

#[tokio::test]
async fn the_policy_and_jobs_see_the_state_and_a_lost_directory_is_an_error_once() {
    let server = serve_with(json!({"commandBlacklist": ["touch canary"]}));
    let agent = server.agent();
    run(&server, "mkdir app; cd app; export TOOL=touch").await;
    assert_eq!(
        agent
            .check(request!("$TOOL canary", session_id: "s"))
            .await
            .allowed,
        Some(false)
    );
    assert_refused(
        agent
            .execute(request!("$TOOL canary", session_id: "s"))
            .await,
        Code::PermissionDenied,
        "touch canary",
    );
    agent
        .start(request!("echo ${PWD##*/} $TOOL; sleep 600", session_id: "s"))
        .await
        .read_until("app touch")
        .await;

    server.output("rmdir app").await;
    assert_refused(
        agent.execute(request!("pwd", session_id: "s")).await,
        Code::InvalidArgument,
        "back in the workspace",
    );
    assert_eq!(run(&server, "echo ${PWD##*/}").await.stdout, "workspace\n");
}

#[tokio::test]
async fn calls_on_one_id_take_turns() {
    let server = serve();
    let agent = server.agent();
    let calls = (0..20)
        .map(|_| agent.execute(request!("n=$N; sleep 0.01; export N=$((n + 1))", session_id: "s")));
    futures_util::future::try_join_all(calls).await.unwrap();
    assert_eq!(run(&server, "printenv N").await.stdout, "20\n");
}

async fn close(server: &Server, id: &str) -> Result<(), tonic::Status> {
    let session_id = id.to_owned();
    let request = pb::CloseSessionRequest { session_id };
    server.agent().terminal().close_session(request).await?;
    Ok(())
}

#[tokio::test]
async fn a_closed_session_starts_afresh_with_no_note() {
    let server = serve();
    run(&server, "export N=1").await;
    assert_eq!(run(&server, "echo $N").await.stdout, "1\n");
    for id in ["s", "s", "never used"] {
        close(&server, id).await.unwrap();
    }
    let result = run(&server, "echo $N").await;
    assert!(
        result.stdout == "\n" && result.notes.is_empty(),
        "{result:?}"
    );
    assert_refused(
        close(&server, "").await,
        Code::InvalidArgument,
        "session_id",
    );
}

#[tokio::test]
async fn a_session_that_a_restart_lost_says_so_once() {
    let setup = Setup::new().config(json!({"commandBlacklist": ["touch"]}));
    let mut server = setup.clone().start();
    let agent = server.agent();
    for id in ["s", "closed"] {
        assert!(
            agent
                .run(request!("export N=1", session_id: id))
                .await
                .notes
                .is_empty()
        );
    }
    close(&server, "closed").await.unwrap();
    agent
        .execute(request!("touch canary", session_id: "refused"))
        .await
        .unwrap_err();
    signal(server.pid, rustix::process::Signal::KILL);
    server.exited().await;

    let server = setup.start();
    assert_has(&run(&server, "echo $N").await.notes[0], "started afresh");
    for id in ["s", "closed", "refused", "new"] {
        let result = server.agent().run(request!("true", session_id: id)).await;
        assert!(result.notes.is_empty(), "{id}: {result:?}");
    }
}

#[tokio::test]
async fn refused_calls_make_no_session_and_push_none_out() {
    let server = serve_with(json!({"commandBlacklist": ["touch"]}));
    let agent = server.agent();
    run(&server, "export N=kept").await;
    for number in 0..4200 {
        let refused = agent.execute(request!("touch canary", session_id: number.to_string()));
        assert_refused(refused.await, Code::PermissionDenied, "blacklist");
    }
    assert_eq!(run(&server, "echo $N").await.stdout, "kept\n");
    agent.output(request!("true", session_id: "new")).await;
}
