//! Which folders are granted, and that no command can change that.

use std::path::Path;

use super::{
    pair::{EACCES, assert_denied},
    probe::Host,
};
use crate::harness::*;

#[tokio::test]
async fn grants_follow_a_reload() {
    let setup = Setup::new();
    setup.write("extra/f", "dummy");
    let server = setup.start();
    let denial = Host::probe(&server).write_denial();
    assert_denied(&server, "touch ../extra/new", denial).await;

    server
        .reconfigure(json!({"sandbox": {"writable": ["extra"]}}))
        .await;
    server.output("touch ../extra/new").await;
    assert_eq!(server.output("cat ../extra/f").await, "dummy");

    server
        .reconfigure(json!({"sandbox": {"hidden": ["extra"]}}))
        .await;
    assert_denied(&server, "cat ../extra/f", EACCES).await;
}

#[test]
fn a_layout_that_exposes_the_policy_is_refused_with_the_fix() {
    for (flags, fix) in [
        (&["--workspace", "."][..], "--config"),
        (&["--workspace", ".", "--no-sandbox"], "--config"),
        (&["--state", "workspace/state"], "--state"),
        (&["--token-file", "alias/token"], "--token-file"),
        (&["--config", "workspace/out/terminal.json"], "--config"),
        (&["--listen", "unix:workspace/s"], "--listen"),
    ] {
        let setup = Setup::new().flags(flags);
        setup
            .link("alias", "workspace")
            .link("workspace/out", "../home");
        assert_has(&setup.refusal(), fix);
    }
    for (config, flags, cause) in [
        (
            json!({"sandbox": {"hidden": ["workspace/.env"]}}),
            &[][..],
            "cannot be hidden",
        ),
        (
            json!({"sandbox": {"writable": ["~"]}}),
            &[],
            ".netrc cannot be hidden",
        ),
        (
            json!({"sandbox": {"readable": [".agents/token"]}}),
            &[],
            "never readable",
        ),
        (
            json!({"allowedDirectories": ["workspace/out"]}),
            &[],
            "could redirect",
        ),
        (
            json!({"sandbox": {"hidden": ["home"]}}),
            &["--no-sandbox"],
            "cannot be enforced",
        ),
    ] {
        let setup = Setup::new().config(config).flags(flags);
        setup
            .write("home/.netrc", "")
            .write("other/f", "")
            .link("workspace/out", "../other");
        assert_has(&setup.refusal(), cause);
    }
}

/// The control for a denial: with no sandbox, the same line in the same folder writes the canary.
async fn assert_writes_canary_unconfined(setup: Setup, line: &str) {
    let control = setup.config(json!({})).flags(&["--no-sandbox"]).start();
    control.output(line).await;
    assert_eq!(control.read("outside/canary"), "x\n");
}

#[tokio::test]
async fn a_command_can_neither_redirect_a_grant_nor_spoil_a_reload_or_a_restart() {
    let setup = Setup::inside(Path::new("/var/tmp"));
    setup
        .write("workspace/inner/f", "")
        .write("workspace/gone/f", "")
        .write("outside/canary", "intact");
    let allowed = ["workspace/inner", "workspace/gone"];
    let config = |workers| json!({"allowedDirectories": allowed, "workers": workers});
    let home = setup.path("workspace").display().to_string();
    let server = setup.config(config(1)).env("HOME", &home).start();

    let sabotage = r#"set -e; outside=$(realpath ../outside)
        rm -r inner; ln -s "$outside" inner
        rmdir "$TMPDIR"; ln -s "$outside" "$TMPDIR"
        rm -r gone; touch ~/.netrc ~/.bash_history"#;
    server.output(sabotage).await;
    server.reconfigure(config(2)).await;
    server.admin().update(json!({"add": ["x"]})).await.unwrap();
    let through_the_link = "echo x > inner/canary";
    assert_denied(
        &server,
        through_the_link,
        Host::probe(&server).write_denial(),
    )
    .await;
    server.output("echo x > $TMPDIR/canary").await;
    assert_eq!(server.read("outside/canary"), "intact");

    let sabotage = "rm ~/.netrc $CARGO_HOME/config.toml; mkdir $CARGO_HOME/config.toml";
    server.output(sabotage).await;
    let restarted = server.setup.clone().config(json!({})).start();
    restarted.logs("config.toml").await;
    assert_writes_canary_unconfined(server.setup.clone(), through_the_link).await;
}

#[tokio::test]
async fn a_command_that_locks_the_workspace_does_not_lock_out_the_next() {
    let server = Setup::new().unprivileged().start();
    server.output("chmod 644 . $TMPDIR").await;
    server.output("touch f $TMPDIR/f").await;
}

#[tokio::test]
async fn a_link_that_was_planted_in_a_folder_is_not_followed_once_that_folder_is_closed() {
    let setup = Setup::new().config(json!({"allowedDirectories": ["a", "a/sub"]}));
    setup.write("a/sub/f", "").write("outside/canary", "intact");
    let server = setup.start();
    let denial = Host::probe(&server).write_denial();
    server
        .output("rm -r ../a/sub && ln -s ../outside ../a/sub")
        .await;

    let line = "echo x > ../outside/canary";
    for workers in [1, 2] {
        let config = json!({"allowedDirectories": ["a/sub"], "workers": workers});
        server.reconfigure(config).await;
        assert_denied(&server, line, denial).await;
    }
    assert_writes_canary_unconfined(server.setup.clone(), line).await;
}
