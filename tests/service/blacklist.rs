//! UpdateBlacklist, WatchBlacklist and PreviewBlacklist.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::harness::*;

#[tokio::test]
async fn edits_trim_ignore_duplicates_and_are_in_force_at_once() {
    let server = serve();
    let admin = server.admin();
    let list = admin
        .update(
            json!({"add": ["  touch canary ", "TOUCH CANARY", " ", "SUDO"], "remove": ["MKFS."]}),
        )
        .await
        .unwrap();
    assert_refused(
        admin.execute(request!("touch canary")).await,
        Code::PermissionDenied,
        "touch canary",
    );
    assert_eq!(
        (&list.entries[16..], list.is_default),
        (&["sudo ".to_owned(), "touch canary".to_owned()][..], false)
    );
    assert!(
        server
            .read(CONFIG)
            .starts_with("{\n  \"commandBlacklist\": [\n    \"rm -rf /\",\n"),
        "{}",
        server.read(CONFIG)
    );

    assert_refused(
        admin.update(json!({"reset": true, "etag": "stale"})).await,
        Code::Aborted,
        "changed",
    );
    let replaced = admin
        .update(json!({"replace": {"entries": ["sudo ", " new "]}, "etag": list.etag}))
        .await
        .unwrap();
    assert_eq!(replaced.entries, ["sudo ", "new"]);
    assert_eq!(
        admin.update(json!({"replace": {}})).await.unwrap().entries,
        [""; 0]
    );
    assert!(
        admin
            .update(json!({"reset": true}))
            .await
            .unwrap()
            .is_default
    );

    assert_refused(
        admin.update(json!({"add": ["a"], "reset": true})).await,
        Code::InvalidArgument,
        "one kind",
    );
    assert_refused(
        admin.update(json!({"add": ["re:("]})).await,
        Code::InvalidArgument,
        "re:(",
    );
    assert_refused(
        server.agent().update(json!({"replace": {}})).await,
        Code::PermissionDenied,
        "admin token",
    );
    assert!(admin.blacklist().await.is_default);
}

#[tokio::test]
async fn a_save_keeps_other_keys_comments_the_mode_and_a_link() {
    let setup = Setup::new();
    let text = "// top\n{\n\t\"workers\": 3, // few\n\t\"CommandBlacklist\": [\n\t\t\"a\", // why a\n\t\t\"b\"\n\t]\n}\n";
    setup
        .write("real/policy.json", text)
        .link(CONFIG, "../real/policy.json");
    fs::set_permissions(
        setup.path("real/policy.json"),
        PermissionsExt::from_mode(0o640),
    )
    .unwrap();
    let server = setup.start();
    server
        .admin()
        .update(json!({"add": ["say \"c\"\\"], "remove": ["b"]}))
        .await
        .unwrap();
    assert_eq!(
        server.read(CONFIG),
        text.replace("CommandB", "commandB")
            .replace("\"b\"", r#""say \"c\"\\""#)
    );
    assert!(server.path(CONFIG).is_symlink());
    assert_eq!(
        server.path(CONFIG).metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[tokio::test]
async fn parallel_adds_through_two_servers_all_persist() {
    let first = serve_with(json!({"commandBlacklist": []}));
    let second = first.setup.clone().start();
    let admins = [first.admin(), second.admin()];
    let adds =
        (0..40).map(|number| admins[number % 2].update(json!({"add": [format!("entry{number}")]})));
    futures_util::future::try_join_all(adds).await.unwrap();
    assert_eq!(first.read(CONFIG).matches("entry").count(), 40);
    for admin in &admins {
        until("both agree", async || {
            admin.blacklist().await.entries.len() == 40
        })
        .await;
    }
}

#[tokio::test]
async fn a_broken_or_read_only_file_is_left_alone_and_a_vanished_one_comes_back_whole() {
    let server = serve_with(json!({"commandAllowlist": ["ls"]}));
    let (admin, add) = (server.admin(), || json!({"add": ["new"]}));
    fs::set_permissions(server.path(CONFIG), PermissionsExt::from_mode(0o444)).unwrap();
    assert_refused(
        admin.update(add()).await,
        Code::FailedPrecondition,
        "read-only",
    );
    assert!(admin.blacklist().await.read_only);

    fs::remove_file(server.path(CONFIG)).unwrap();
    server.write(CONFIG, "{ half");
    assert_refused(
        admin.update(add()).await,
        Code::FailedPrecondition,
        "broken",
    );
    assert_eq!(server.read(CONFIG), "{ half");

    fs::remove_file(server.path(CONFIG)).unwrap();
    admin.update(add()).await.unwrap();
    assert_has(&server.read(CONFIG), "commandAllowlist");
}

#[tokio::test]
async fn a_watch_sends_the_list_now_and_on_each_change() {
    let server = serve_with(json!({"commandBlacklist": ["a"]}));
    let mut watch = server
        .agent()
        .terminal()
        .watch_blacklist(pb::WatchBlacklistRequest {})
        .await
        .unwrap()
        .into_inner();
    let mut next = async || watch.message().await.unwrap().unwrap();
    assert_eq!(next().await.entries, ["a"]);
    // By rename, so that however slow this machine is, the server never sees half a file.
    server.write(
        "draft",
        json!({"commandBlacklist": ["a"], "workers": 5}).to_string(),
    );
    fs::rename(server.path("draft"), server.path(CONFIG)).unwrap();
    server.admin().update(json!({"add": ["b"]})).await.unwrap();
    assert_eq!(next().await.entries, ["a", "b"]);
    server.write(CONFIG, "[");
    assert_has(&next().await.config_error, "line 1");
}

#[tokio::test]
async fn a_preview_judges_by_the_unsaved_list_and_saves_nothing() {
    let server = serve();
    let blacklist = Some(pb::EntryList {
        entries: vec!["touch canary".to_owned()],
    });
    let request = pb::PreviewBlacklistRequest {
        blacklist,
        command: "echo é; touch canary".to_owned(),
    };
    let verdict = server
        .admin()
        .terminal()
        .preview_blacklist(request)
        .await
        .unwrap()
        .into_inner()
        .verdict
        .unwrap();
    assert_eq!(
        (verdict.allowed, verdict.match_start, verdict.match_end),
        (Some(false), 9, 21)
    );
    assert!(!server.path(CONFIG).exists());
}

#[tokio::test]
async fn regular_expressions_that_differ_in_an_escape_are_different_entries() {
    let server = serve_with(json!({"commandBlacklist": [r"re:a\s", r"re:a\S", "re:b"]}));
    let list = server
        .admin()
        .update(json!({"remove": [r"re:a\s"], "add": [r"re:c\d", r"re:c\D", "RE:B"]}))
        .await;
    assert_eq!(
        list.unwrap().entries,
        [r"re:a\S", "re:b", r"re:c\d", r"re:c\D"]
    );
}

#[tokio::test]
async fn an_edit_is_not_blamed_for_a_folder_that_has_vanished() {
    let setup = Setup::new().config(json!({"allowedDirectories": ["extra"]}));
    fs::create_dir(setup.path("extra")).unwrap();
    let server = setup.start();
    fs::remove_dir(server.path("extra")).unwrap();
    assert_refused(
        server.admin().update(json!({"add": ["new"]})).await,
        Code::FailedPrecondition,
        "allowedDirectories",
    );
}
