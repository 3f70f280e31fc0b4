//! Loading and reloading terminal.json.

use std::fs;

use crate::harness::*;

fn listing(entry: &str) -> String {
    json!({"commandBlacklist": [entry]}).to_string()
}

async fn reaches(agent: &Client, entry: &str) {
    until(entry, async || agent.blacklist().await.entries == [entry]).await;
}

#[tokio::test]
async fn a_missing_file_means_the_default_list() {
    let list = serve().agent().blacklist().await;
    assert_eq!(
        (
            list.entries.len(),
            list.readings.len(),
            list.is_default,
            list.config_error.as_str()
        ),
        (18, 18, true, "")
    );
    assert_eq!(
        (list.entries[0].as_str(), list.entries[17].as_str()),
        ("rm -rf /", "sudo ")
    );
}

#[tokio::test]
async fn every_way_of_saving_reloads_and_rest_does_not() {
    let server = Setup::new()
        .flags(&["--config", "etc/deep/terminal.json"])
        .start();
    let (agent, file) = (server.agent(), "etc/deep/terminal.json");
    let rename = |from, to| fs::rename(server.path(from), server.path(to)).unwrap();
    for entry in ["created", "in place"] {
        server.write(file, listing(entry));
        reaches(&agent, entry).await;
    }
    server.write("etc/deep/draft", listing("renamed"));
    rename("etc/deep/draft", file);
    reaches(&agent, "renamed").await;

    fs::remove_dir_all(server.path("etc")).unwrap();
    until("the error", async || {
        agent.blacklist().await.config_error.contains("missing")
    })
    .await;
    server
        .write("etc/deep/..1/terminal.json", listing("mounted"))
        .link("etc/deep/..data", "..1")
        .link(file, "..data/terminal.json");
    reaches(&agent, "mounted").await;
    for version in ["..2", "..3"] {
        server
            .write(
                &format!("etc/deep/{version}/terminal.json"),
                listing(version),
            )
            .link("etc/deep/..data_tmp", version);
        rename("etc/deep/..data_tmp", "etc/deep/..data");
        reaches(&agent, version).await;
    }

    let loaded = "config_reloads_total{result=\"loaded\"}";
    server.metric_reaches(loaded, 6.0).await;
    server.output(&format!("cat ../{file}; sleep 2.5")).await;
    assert_eq!(server.metric(loaded).await, Some(6.0));
}

#[tokio::test]
async fn without_inotify_the_file_is_polled() {
    let server = crate::faults::without_system_call(libc::SYS_inotify_init1, serve);
    server.logs("polling").await;
    server.write(CONFIG, listing("polled"));
    reaches(&server.agent(), "polled").await;
}

#[tokio::test]
async fn a_file_that_breaks_empties_or_vanishes_keeps_the_last_good_policy_and_tokens() {
    let server = serve_with(json!({"commandBlacklist": ["touch canary"]}));
    let agent = server.agent();
    for (content, cause) in [
        (
            Some("{\n  \"workers\": 1\n  \"shell\": \"sh\"}"),
            "line 2, column 15",
        ),
        (
            Some(r#"{"comandBlacklist": []}"#),
            "did you mean \"commandBlacklist\"",
        ),
        (Some(r#"{"commandBlacklist": ["re:("]}"#), "re:("),
        (Some(r#"{"allowedDirectories": ["."]}"#), "--config"),
        (Some(""), "empty"),
        (None, "missing"),
    ] {
        match content {
            Some(content) => _ = server.write(CONFIG, content),
            None => fs::remove_dir_all(server.path(".agents")).unwrap(),
        }
        until(cause, async || {
            agent.blacklist().await.config_error.contains(cause)
        })
        .await;
        server.logs(cause).await;
        assert_refused(
            agent.execute(request!("touch canary")).await,
            Code::PermissionDenied,
            "touch canary",
        );
    }
    assert_eq!(
        agent.output(request!("echo still here")).await,
        "still here\n"
    );
    server.write(CONFIG, listing("mended"));
    reaches(&agent, "mended").await;
    assert_eq!(agent.blacklist().await.config_error, "");
}

#[test]
fn a_broken_file_is_fatal_at_start_up() {
    for (config, cause) in [
        (json!({"workers": "many"}), "line 1, column 12: workers"),
        (json!({"shell": "/no/such"}), "no program"),
        (json!({"allowedDirectories": ["absent"]}), "does not exist"),
        (
            json!({"sandbox": {"hidden": ["$HOME/*.pem"]}}),
            "not a plain path",
        ),
        (json!({"env": {"set": {"A B": ""}}}), "not a variable name"),
        (
            json!({"commandTimeoutSeconds": 9, "maxTimeoutSeconds": 8}),
            "above maxTimeoutSeconds",
        ),
    ] {
        assert_has(&Setup::new().config(config).refusal(), cause);
    }
    let dangling = Setup::new();
    dangling.link(CONFIG, "unmounted");
    assert_has(&dangling.refusal(), "terminal.json");
}

#[tokio::test]
async fn a_file_as_people_save_it_loads() {
    let text = "// Notes\r\n{\r\n \"$schema\": \"x\", /* ü */\r\n \"COMMANDBLACKLIST\": [\"é\",],\r\n \"Workers\": 2.0,\r\n}\r\n";
    let marked = format!("\u{FEFF}{text}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    for bytes in [
        text.into(),
        marked.clone().into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        let setup = Setup::new();
        setup.write(CONFIG, bytes);
        let server = setup.start();
        assert_eq!(
            server
                .admin()
                .update(json!({"add": ["ö"]}))
                .await
                .unwrap()
                .entries,
            ["é", "ö"]
        );
        assert_has(&server.read(CONFIG), "/* ü */\r\n");
    }
}

#[tokio::test]
async fn a_file_that_only_lacked_a_folder_loads_once_that_exists() {
    let server = serve();
    server.write(CONFIG, json!({"allowedDirectories": ["later"]}).to_string());
    server.logs("does not exist").await;
    server.write("later/f", "");
    server.logs("reloaded").await;
    until("the record", async || {
        !server.audited("policy_change").is_empty()
    })
    .await;
    assert_eq!(
        server.audited("policy_change")[0]["settings"],
        json!(["allowedDirectories", "sandbox"])
    );
}
