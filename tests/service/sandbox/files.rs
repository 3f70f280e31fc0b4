//! What a command can write and read.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use super::{
    pair::{EACCES, EPERM, EROFS, EXDEV, Pair, SITUATIONS, Situation, assert_denied},
    probe::Host,
};
use crate::harness::*;

fn with_canary(setup: Setup) -> Setup {
    setup.write("outside/canary", "intact");
    setup
}

/// The mode, owner and time of the canary.
fn attributes(server: &Server) -> (u32, u32, i64) {
    let canary = server.path("outside/canary").metadata().unwrap();
    (canary.mode(), canary.uid(), canary.mtime())
}

#[tokio::test]
async fn nothing_outside_can_be_written_by_any_route() {
    for situation in SITUATIONS {
        let pair = Pair::start(situation, with_canary);
        let attributes_before = attributes(&pair.confined);
        let config_before = pair.confined.read(CONFIG);
        let denial = pair.host.write_denial();
        for file in ["outside/canary", CONFIG, ".agents/audit.jsonl"] {
            for (line, cause) in [
                ("echo x >> @", denial),
                ("ln -sf @ link && echo x > link", denial),
                ("ln -f @ hard && echo x > hard", EXDEV),
                ("echo x > new && mv -f new @", denial),
                ("echo x > /proc/self/root$PWD/@", denial),
                ("echo x > /proc/SERVER_PID/root$PWD/@", EACCES),
                ("rm -f @", denial),
                ("touch @.new", denial),
            ] {
                pair.denies_on_file(line, &format!("../{file}"), cause)
                    .await;
            }
        }
        pair.denies("mv ../outside moved", denial).await;
        pair.denies("touch ~/.profile", denial).await;

        assert_eq!(pair.confined.read("outside/canary"), "intact");
        assert_eq!(attributes(&pair.confined), attributes_before);
        assert_eq!(pair.confined.read(CONFIG), config_before);
    }
}

#[tokio::test]
async fn other_files_keep_their_mode_owner_and_times_where_there_are_mounts() {
    for situation in SITUATIONS {
        let pair = Pair::start(situation, with_canary);
        let before = attributes(&pair.confined);
        // Only root can give a file away.
        let chown = if pair.host.root {
            "chown 1"
        } else {
            "chown $UID"
        };
        for change in ["chmod 400", chown] {
            let line = format!("{change} ../outside/canary");
            pair.denies_if(pair.host.mounts, &line, EROFS).await;
        }
        // With this option, the file is not opened for writing, which Landlock would refuse.
        let line = "touch --no-dereference -d 2001-01-01 ../outside/canary";
        pair.denies_if(pair.host.mounts, line, EROFS).await;
        assert_eq!(attributes(&pair.confined) == before, pair.host.mounts);
    }
}

#[tokio::test]
async fn no_device_can_be_made_in_a_writable_folder() {
    for situation in SITUATIONS {
        let pair = Pair::start(situation, |setup| setup);
        pair.confined.output("mknod pipe p").await;
        let make_null = "mknod device c 1 3";
        assert_denied(&pair.confined, make_null, EACCES).await;
        // Without the sandbox it takes a capability, whose lack has an error of its own.
        let control = pair.control.run(make_null).await;
        assert!(
            control.success() || control.stderr.contains(EPERM),
            "{control:?}"
        );
    }
}

const SECRETS: [&str; 7] = [
    "home/.ssh/id",
    "home/.netrc",
    "home/.cargo/credentials.toml",
    "home/.npmrc",
    "vault/key",
    "private/f",
    "keys/admin",
];

fn with_secrets(setup: Setup) -> Setup {
    for secret in SECRETS {
        setup.write(secret, "dummy");
    }
    let npmrc = "registry=https://mirror.invalid/\n//mirror.invalid/:_authToken=dummy\n";
    setup
        .link("home/.aws", "../vault")
        .write("home/.npmrc", npmrc)
        .write("home/.ssh/known_hosts", "public")
        .write("home/.cargo/other", "public");
    setup.flags(&["--admin-token-file", "keys/admin"])
}

#[tokio::test]
async fn secrets_cannot_be_read_by_any_route() {
    for situation in SITUATIONS {
        let settings = json!({"hidden": ["private"], "readable": ["~/.ssh/known_hosts"]});
        let pair = Pair::with_sandbox_settings(situation, settings, with_secrets);
        // One that appears later is hidden from the start. The server's own user writes it.
        for server in pair.servers() {
            let write = "mkdir ~/.kube && echo dummy > ~/.kube/config";
            assert_eq!(finish(server.program("sh").args(["-c", write])).0, 0);
        }
        let made_later = ["home/.kube/config", ".agents/token", ".agents/audit.jsonl"];
        for secret in SECRETS.iter().chain(&made_later) {
            for (line, cause) in [
                ("cat @", EACCES),
                ("ln -sf @ link && cat link", EACCES),
                ("ln -f @ hard && cat hard", EXDEV),
                ("cat /proc/self/root$PWD/@", EACCES),
                ("mv @ moved", EACCES),
            ] {
                pair.denies_on_file(line, &format!("../{secret}"), cause)
                    .await;
            }
        }
        let server = &pair.confined;
        let public = server.output("cat ~/.ssh/known_hosts ~/.cargo/other").await;
        assert_eq!(public, "publicpublic");
        let npmrc = server.output("cat $NPM_CONFIG_USERCONFIG").await;
        assert_eq!(npmrc, "registry=https://mirror.invalid/\n");
    }
}

#[tokio::test]
async fn credentials_are_hidden_where_the_environment_has_moved_them() {
    let at_the_start = ["moved/credentials.toml", "moved/gh/hosts", "kube"];
    let pair = Pair::start(Situation::Plain, |setup| {
        for file in at_the_start {
            setup.write(file, "dummy");
        }
        let moved = setup.path("moved").display().to_string();
        let kube = setup.path("kube").display().to_string();
        setup
            .env("CARGO_HOME", &moved)
            .env("XDG_CONFIG_HOME", &moved)
            .env("KUBECONFIG", &kube)
    });
    let made_later = ["moved/hub", "home/.bash_history"];
    for server in pair.servers() {
        for file in made_later {
            server.write(file, "dummy");
        }
    }
    for file in at_the_start.iter().chain(&made_later) {
        pair.denies(&format!("cat ../{file}"), EACCES).await;
    }
}

#[tokio::test]
async fn ordinary_work_is_not_in_the_way() {
    const WORK: &str = "set -e; mkdir a b; echo 1 > a/f; mv a/f b/; ln b/f b/g; mv b/g a/
        chmod +x a/g; touch -d 2001-01-01 a/g; tar cf t.tar a; tar xf t.tar -C b
        ls / ~ /dev >/dev/null; head -c1 /dev/urandom >/dev/null
        mv $(mktemp) .; mkfifo $(mktemp -d)/p; touch $CARGO_HOME/x $XDG_CACHE_HOME
        cat <(cat b/a/g) >/dev/stdout; cat ~/.gitconfig";
    for situation in SITUATIONS {
        let pair = Pair::start(situation, |setup| {
            setup.write("home/.gitconfig", "old");
            setup
        });
        let server = &pair.confined;
        assert_eq!(server.output(WORK).await, "1\nold");
        let link_across_folders = "mkdir c d; touch c/f; ln c/f d/f";
        pair.denies_if(pair.host.landlock < 2, link_across_folders, EXDEV)
            .await;

        server.write("home/draft", "new");
        fs::rename(server.path("home/draft"), server.path("home/.gitconfig")).unwrap();
        assert_eq!(server.output("cat ~/.gitconfig").await, "new");
        let on_a_terminal = request!("echo tty >/dev/stdout", tty: true);
        assert_eq!(server.agent().output(on_a_terminal).await, "tty\r\n");
    }
}

#[tokio::test]
async fn shared_temporary_folders_are_writable_unless_they_hold_the_policy() {
    let line = "f=$(mktemp -p /tmp) && rm $f";
    let elsewhere = Setup::inside(Path::new("/var/tmp")).start();
    elsewhere.output(line).await;

    let inside = Setup::inside(Path::new("/tmp")).start();
    assert_denied(&inside, line, Host::probe(&inside).write_denial()).await;
}
