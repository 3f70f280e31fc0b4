//! The command line.

use std::{
    io::{BufRead, BufReader, Read},
    process::Stdio,
};

use crate::harness::*;

#[test]
fn exec_passes_on_output_and_says_how_it_ended() {
    let server = serve_with(json!({"commandBlacklist": ["touch"]}));
    server.write("workspace/sub/f", "").write("input", "typed");
    for (arguments, code, stdout, stderr) in [
        (&["echo out; echo err >&2; exit 3"][..], 3, "out\n", "err\n"),
        (&["--", "printf", "%s", "$A"], 0, "$A", ""),
        (
            &["-C", "sub", "-e", "A=b=c", "-i", "ls; echo $A; cat"],
            0,
            "f\nb=c\ntyped",
            "",
        ),
        (&["-t", "0.2", "sleep 600"], 124, "", "timed out"),
        (&["touch canary"], 126, "", "blacklist"),
        (&["kill $$"], 143, "", ""),
        (
            &["--address", "unix:nothing", "true"],
            125,
            "",
            "cannot reach the service",
        ),
        (
            &["--state", "nowhere", "true"],
            125,
            "",
            "cannot read the token",
        ),
    ] {
        let ended = finish(
            server
                .cli(&["exec"])
                .args(arguments)
                .stdin(std::fs::File::open(server.path("input")).unwrap()),
        );
        assert_eq!(
            (ended.0, ended.1.as_str()),
            (code, stdout),
            "{arguments:?}: {ended:?}"
        );
        assert_has(&ended.2, stderr);
    }
}

#[test]
fn exec_shows_output_live_and_forwards_ctrl_c() {
    let server = serve();
    let line = "trap 'echo interrupted; exit 9' INT; echo ready; while :; do sleep 0.05; done";
    let mut child = server
        .cli(&["exec", line])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdout, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    stdout.read_line(&mut text).unwrap();
    signal(child.id(), rustix::process::Signal::INT);
    stdout.read_to_string(&mut text).unwrap();
    assert_eq!(
        (text.as_str(), child.wait().unwrap().code()),
        ("ready\ninterrupted\n", Some(9))
    );
}

#[test]
fn check_underlines_the_match_with_no_service_and_makes_no_files() {
    let setup = Setup::new().config(json!({"commandBlacklist": ["touch canary"]}));
    assert_eq!(
        finish(&mut setup.terminald(&["check", "--", "touch", "other"])),
        (0, "allowed\n".to_owned(), String::new())
    );
    let (code, verdict, _) =
        finish(&mut setup.terminald(&["check", "true\necho 日本; touch canary; ls"]));
    assert!(
        code == 1
            && verdict.ends_with("\n  echo 日本; touch canary; ls\n             ^^^^^^^^^^^^\n"),
        "{verdict}"
    );

    setup.write("lines", "\u{FEFF}ls\r\n\r\ntouch canary\r\n");
    let (code, verdicts, _) = finish(&mut setup.terminald(&["check", "--file", "lines"]));
    assert!(
        code == 1
            && verdicts.starts_with("lines:3: refused")
            && verdicts.ends_with("1 allowed, 1 refused\n"),
        "{verdicts}"
    );
    assert_eq!(
        finish(&mut setup.terminald(&["check", "--file", "absent"])).0,
        2
    );
    assert_has(
        &finish(&mut setup.terminald(&["check", "--config", "typo.json", "ls"])).2,
        "typo.json (not there",
    );
    assert!(!setup.path("workspace").exists());
}

#[test]
fn the_blacklist_and_jobs_can_be_managed() {
    let server = serve();
    let output = |arguments: &[&str]| finish(&mut server.cli(arguments)).1;
    assert!(output(&["blacklist", "add", "my tool"]).starts_with("added    my tool"));
    assert_eq!(output(&["blacklist", "list"]).lines().count(), 19);
    assert!(output(&["blacklist", "remove", "SUDO"]).starts_with("removed  sudo"));
    assert_eq!(
        output(&["blacklist", "remove", "absent"]),
        "nothing changed\n"
    );
    assert_eq!(output(&["blacklist", "reset"]).lines().count(), 2);

    let id = output(&["jobs", "start", "echo one; sleep 0.3; echo two; exit 6"]);
    assert_eq!(
        finish(&mut server.cli(&["jobs", "logs", "-f", id.trim()])),
        (6, "one\ntwo\n".to_owned(), String::new())
    );
    server.write("input", "typed");
    let input = std::fs::File::open(server.path("input")).unwrap();
    let id = finish(
        server
            .cli(&["jobs", "start", "-i", "--", "cat"])
            .stdin(input),
    )
    .1;
    assert_eq!(output(&["jobs", "logs", "-f", id.trim()]), "typed");
    let id = output(&["jobs", "start", "sleep 600"]);
    assert_eq!(output(&["jobs", "logs", id.trim()]), "");
    assert_has(&output(&["jobs", "list"]), "running");
    output(&["jobs", "stop", id.trim()]);
    let listed = output(&["jobs", "list"]);
    assert!(
        listed.contains("exited 6") && listed.contains("stopped"),
        "{listed}"
    );
}

#[test]
fn flags_are_variables_too_and_the_small_commands_answer() {
    let server = Setup::new()
        .env("TERMINALD_WORKSPACE", "elsewhere")
        .env("TERMINALD_NO_SANDBOX", "1")
        .start();
    assert!(
        server.banner.contains("/elsewhere\n") && server.banner.contains("sandbox    off"),
        "{}",
        server.banner
    );
    assert_eq!(
        finish(
            server
                .terminald(&["health"])
                .env("TERMINALD_LISTEN", &server.addresses[0])
        )
        .0,
        0
    );
    assert_eq!(
        finish(&mut server.terminald(&["health", "--address", "unix:nothing"])).0,
        1
    );
    assert_has(
        &Setup::new().flags(&["--listen", "50051"]).refusal(),
        "HOST:PORT",
    );

    let setup = Setup::new();
    let (code, report, _) = finish(&mut setup.terminald(&["doctor"]));
    assert!(
        code == 0 && report.contains("yes  writes stay") && !setup.path(".agents").exists(),
        "{report}"
    );
    assert_has(&report, "not there, so the defaults apply");
    assert_has(
        &finish(&mut setup.terminald(&["completions", "bash"])).1,
        "blacklist",
    );
    let schema = finish(&mut setup.terminald(&["schema"])).1;
    assert_has(&schema, "\"commandBlacklist\"");
}
