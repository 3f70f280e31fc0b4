//! The state folder and config of an earlier release open as they are.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::Value;

use crate::harness::*;

const STATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/0.1.0/state");
const AUDIT_LOG: &str = ".agents/audit.jsonl";

fn released(name: &str) -> String {
    fs::read_to_string(Path::new(STATE).join(name)).unwrap()
}

/// A server on a copy of the fixture, beside the folders that its config names.
fn upgraded() -> Server {
    let setup = Setup::new().env("EXAMPLE_INHERITED", "inherited");
    let (code, _, errors) = finish(setup.program("cp").args(["-r", STATE, ".agents"]));
    assert_eq!(code, 0, "{errors}");
    for file in [
        "docs/file",
        "scratch/file",
        "private/file",
        "home/.ssh/known_hosts",
    ] {
        setup.write(file, "text");
    }
    setup.start()
}

fn client(server: &Server, token_file: &str) -> Client {
    Client::new(channel(&server.addresses[0]), Some(&released(token_file)))
}

fn events(log: &str) -> Vec<String> {
    let mut events = Vec::new();
    for line in log.lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        events.push(record["event"].as_str().unwrap().to_owned());
    }
    events
}

#[tokio::test]
async fn the_tokens_keep_their_roles_and_an_edit_keeps_the_comments() {
    let server = upgraded();
    let edit = json!({"add": ["touch new"]});
    let by_the_agent = client(&server, "token").update(edit.clone()).await;
    assert_refused(by_the_agent, Code::PermissionDenied, "admin");
    client(&server, "admin-token").update(edit).await.unwrap();

    let last_entry = "    \"touch forbidden\",\n";
    let with_the_new_one = format!("{last_entry}    \"touch new\",\n");
    let expected = released("terminal.json").replace(last_entry, &with_the_new_one);
    assert_eq!(server.read(CONFIG), expected);
}

#[tokio::test]
async fn the_policy_is_in_force() {
    let server = upgraded();
    let agent = client(&server, "token");
    let blacklist = agent.blacklist().await;
    assert_eq!(
        blacklist.entries,
        ["sudo ", "git push --force", "touch forbidden"]
    );
    assert_eq!(blacklist.etag, "3f591a380e56d54e");
    assert_eq!(blacklist.config_error, "");

    for (request, code, cause) in [
        (
            request!("touch forbidden"),
            Code::PermissionDenied,
            "blacklist",
        ),
        (request!("uname"), Code::PermissionDenied, "allowlist"),
        (
            request!("printenv", timeout_seconds: 601.0),
            Code::InvalidArgument,
            "600",
        ),
    ] {
        assert_refused(agent.execute(request).await, code, cause);
    }

    // The first was allowed for always, and the second only once.
    assert_eq!(agent.output(request!("echo approved")).await, "approved\n");
    let waiting = agent.spawn(request!("touch once"));
    let admin = client(&server, "admin-token");
    let approval = eventually("an approval", async || {
        admin.activity().await.approvals.pop()
    })
    .await;
    assert_eq!(approval.command, "touch once");
    waiting.abort();

    let line = "printenv PROJECT EXAMPLE_INHERITED LOG_LEVEL";
    let variables = agent
        .output(request!(line, env: variable("LOG_LEVEL", "debug")))
        .await;
    assert_eq!(variables, "example\ninherited\ndebug\n");
    let in_docs = request!("cat file ../home/.ssh/known_hosts", working_directory: "../docs");
    assert_eq!(agent.output(in_docs).await, "texttext");
    let hidden = agent.run(request!("cat ../private/file")).await;
    assert_has(&hidden.stderr, "Permission denied");
}

#[tokio::test]
async fn nothing_is_rewritten_and_new_records_follow_the_old() {
    let old_log = released("audit.jsonl");
    let kinds = BTreeSet::from_iter(events(&old_log));
    assert_eq!(
        Vec::from_iter(kinds).join(" "),
        "approval control end gap policy_change refusal server_start server_stop start"
    );

    let server = upgraded();
    client(&server, "token")
        .output(request!("echo approved"))
        .await;
    let setup = server.setup.clone();
    drop(server);

    for name in ["terminal.json", "token", "admin-token"] {
        assert_eq!(setup.read(&format!(".agents/{name}")), released(name));
    }
    let log = setup.read(AUDIT_LOG);
    let appended = log.strip_prefix(&old_log).expect("the old records changed");
    assert_eq!(
        events(appended),
        ["server_start", "start", "end", "server_stop"]
    );
}
