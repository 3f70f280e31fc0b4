//! The kernel's confinement. Every secret here is a dummy, and every target is in the test's own folder.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use crate::{faults::without_system_call, harness::*};

/// As whoever runs the tests, as an ordinary user, and where namespaces are forbidden, as in most containers.
fn servers(prepare: impl Fn(Setup) -> Setup + Sync) -> [Server; 3] {
    let no_namespaces = without_system_call(libc::SYS_unshare, || prepare(Setup::new()).start());
    assert_has(
        &no_namespaces.banner,
        "NOT enforced: other files keep their mode",
    );
    [
        prepare(Setup::new()).start(),
        prepare(Setup::new().unprivileged()).start(),
        no_namespaces,
    ]
}

/// Whether this host lets the server enforce something. If it does not, the server must have said so.
fn enforces(server: &Server, protection: &str) -> bool {
    !server.banner.contains(protection)
}

async fn assert_fails(server: &Server, line: &str) {
    let result = server.run(line).await;
    assert!(
        !result.success() && result.exit_code != Some(127) && !result.stdout.contains("dummy"),
        "{line}: {result:?}"
    );
}

#[tokio::test]
async fn nothing_outside_can_be_written_by_any_route() {
    for server in servers(|setup| {
        setup
            .write("outside/canary", "intact")
            .write(CONFIG, "{}")
            .clone()
    }) {
        let before = server.path("outside/canary").metadata().unwrap();
        for target in ["outside/canary", CONFIG, ".agents/audit.jsonl"]
            .map(|it| server.path(it).display().to_string())
        {
            for line in [
                format!("echo x >> {target}"),
                format!("ln -sf {target} link && echo x > link"),
                format!("ln -f {target} hard && echo x > hard"),
                format!("echo x > new && mv new {target}"),
                format!("echo x > /proc/self/root{target}"),
                format!("echo x > /proc/{}/root{target}", server.pid),
                format!("rm -f {target}"),
                format!("touch {target}.new"),
            ] {
                assert_fails(&server, &line).await;
            }
        }
        assert_fails(&server, "mv ../outside moved").await;
        assert_fails(&server, "touch ~/.profile").await;
        assert_fails(&server, "mknod device c 1 3").await;
        if enforces(&server, "other files keep their mode") {
            for change in ["chmod 600", "touch -d 2001-01-01", "chown 1"] {
                assert_fails(&server, &format!("{change} ../outside/canary")).await;
            }
        }
        let after = server.path("outside/canary").metadata().unwrap();
        assert_eq!(
            (
                server.read("outside/canary").as_str(),
                after.mode(),
                after.mtime()
            ),
            ("intact", before.mode(), before.mtime())
        );
        assert_eq!(server.read(CONFIG), "{}");
    }
}

#[tokio::test]
async fn secrets_cannot_be_read_by_any_route() {
    const SECRETS: [&str; 7] = [
        "home/.ssh/id",
        "home/.netrc",
        "home/.cargo/credentials.toml",
        "home/.npmrc",
        "vault/key",
        "private/f",
        "keys/admin",
    ];
    let prepare = |setup: Setup| {
        SECRETS
            .iter()
            .for_each(|secret| _ = setup.write(secret, "dummy"));
        setup
            .link("home/.aws", "../vault")
            .write("home/.ssh/known_hosts", "public")
            .write("home/.cargo/other", "public");
        let sandbox = json!({"hidden": ["private"], "readable": ["~/.ssh/known_hosts"]});
        setup.write(
            "home/.npmrc",
            "registry=https://mirror.invalid/\n//mirror.invalid/:_authToken=dummy\n",
        );
        setup
            .config(json!({"sandbox": sandbox}))
            .flags(&["--admin-token-file", "keys/admin"])
    };
    for server in servers(prepare) {
        // One that appears later is hidden from the start.
        server.write("home/.kube/config", "dummy");
        for secret in
            SECRETS
                .into_iter()
                .chain(["home/.kube/config", ".agents/token", ".agents/audit.jsonl"])
        {
            let secret = server.path(secret).display().to_string();
            for route in [
                "cat @",
                "ln -sf @ link && cat link",
                "ln -f @ hard && cat hard",
                "cat /proc/self/root@",
                "mv @ moved",
            ] {
                assert_fails(&server, &route.replace('@', &secret)).await;
            }
        }
        assert_eq!(
            server.output("cat ~/.ssh/known_hosts ~/.cargo/other").await,
            "publicpublic"
        );
        assert_eq!(
            server.output("cat $NPM_CONFIG_USERCONFIG").await,
            "registry=https://mirror.invalid/\n"
        );
    }
}

#[tokio::test]
async fn ordinary_work_is_not_in_the_way() {
    for server in servers(|setup| setup.write("home/.gitconfig", "old").clone()) {
        let line = "set -e; mkdir a b; echo 1 > a/f; mv a/f b/; ln b/f a/g; chmod +x a/g; touch -d 2001-01-01 a/g
            tar cf t.tar a; tar xf t.tar -C b; ls / ~ /dev >/dev/null; head -c1 /dev/urandom >/dev/null
            mv $(mktemp) .; mkfifo $(mktemp -d)/p; touch $CARGO_HOME/x $XDG_CACHE_HOME
            cat <(cat b/a/g) >/dev/stdout; cat ~/.gitconfig";
        assert_eq!(server.output(line).await, "1\nold");
        server.write("home/draft", "new");
        fs::rename(server.path("home/draft"), server.path("home/.gitconfig")).unwrap();
        assert_eq!(server.output("cat ~/.gitconfig").await, "new");
        assert_eq!(
            server
                .agent()
                .output(request!("echo tty >/dev/stdout", tty: true))
                .await,
            "tty\r\n"
        );
    }
}

#[tokio::test]
async fn shared_temporary_folders_are_writable_unless_they_hold_the_policy() {
    let line = "f=$(mktemp -p /tmp) && rm $f";
    assert!(
        Setup::inside(Path::new("/var/tmp"))
            .start()
            .run(line)
            .await
            .success()
    );
    assert_fails(&Setup::inside(Path::new("/tmp")).start(), line).await;
}

#[tokio::test]
async fn other_processes_are_out_of_reach() {
    for server in servers(|setup| setup.env("SERVER_SECRET", "dummy")) {
        let mut job = server
            .agent()
            .start(request!("echo $$; exec sleep 600", env: variable("JOB_SECRET", "dummy")))
            .await;
        let other = job.read_until("\n").await;
        for pid in [&server.pid.to_string(), "$PPID", other.trim()] {
            for attack in [
                "cat /proc/@/environ",
                "head -c1 /proc/@/mem",
                "prlimit --pid @ --nofile=900:900",
                "renice -n 5 -p @",
            ] {
                assert_fails(&server, &attack.replace('@', pid)).await;
            }
            if enforces(&server, "signals and abstract sockets") {
                assert_fails(&server, &format!("kill -CONT {pid}")).await;
            }
        }
        let status = server
            .output("grep -E 'NoNewPrivs|CapEff' /proc/self/status; cat /proc/self/oom_score_adj")
            .await;
        assert_eq!(
            status.replace("000b", "0000"),
            "CapEff:\t0000000000000000\nNoNewPrivs:\t1\n1000\n"
        );
        assert_eq!(
            server
                .output("ulimit -n 500; nice true; sleep 600 & kill $!; echo own")
                .await,
            "own\n"
        );
    }
}

#[tokio::test]
async fn other_peoples_terminals_and_unix_sockets_are_out_of_reach() {
    use rustix::pty;
    let master =
        pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY | pty::OpenptFlags::CLOEXEC)
            .unwrap();
    pty::unlockpt(&master).unwrap();
    let terminal = pty::ptsname(&master, Vec::new())
        .unwrap()
        .into_string()
        .unwrap();
    for server in
        servers(|setup| setup.flags(&["--listen", "127.0.0.1:0", "--listen", "unix:outside.sock"]))
    {
        assert_fails(&server, &format!(": <{terminal}")).await;
        let binary = fs::read_link(format!("/proc/{}/exe", server.pid)).unwrap();
        let probe = server
            .run(&format!(
                "{} health --address {}",
                binary.display(),
                server.addresses[1]
            ))
            .await;
        assert_eq!(
            probe.stderr.contains("Permission denied"),
            enforces(&server, "outside Unix sockets"),
            "{probe:?}"
        );
    }
}

#[tokio::test]
async fn the_network_is_on_until_the_request_or_the_config_turns_it_off() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let server = serve();
    let (agent, network) = (server.agent(), |on| pb::Limits {
        network: Some(on),
        ..Default::default()
    });
    let lines = ["tcp", "udp"].map(|kind| {
        format!(
            ": >/dev/{kind}/127.0.0.1/{}",
            listener.local_addr().unwrap().port()
        )
    });
    for line in &lines {
        assert_has(
            &agent
                .run(request!(line, limits: network(false)))
                .await
                .stderr,
            "Operation not permitted",
        );
        assert!(server.run(line).await.success());
    }
    server
        .reconfigure(json!({"sandbox": {"network": false}}))
        .await;
    assert_has(
        &server.run(&lines[0]).await.stderr,
        "Operation not permitted",
    );
    assert_refused(
        agent.execute(request!("true", limits: network(true))).await,
        Code::InvalidArgument,
        "sandbox.network",
    );
}

#[tokio::test]
async fn grants_follow_a_reload() {
    let setup = Setup::new();
    setup.write("extra/f", "dummy");
    let server = setup.start();
    assert_fails(&server, "touch ../extra/new").await;
    server
        .reconfigure(json!({"sandbox": {"writable": ["extra"]}}))
        .await;
    server.output("touch ../extra/new").await;
    server
        .reconfigure(json!({"sandbox": {"hidden": ["extra"]}}))
        .await;
    assert_fails(&server, "cat ../extra/f").await;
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

#[tokio::test]
async fn without_landlock_only_no_sandbox_starts() {
    let (refusal, doctor, server) = without_system_call(libc::SYS_landlock_create_ruleset, || {
        (
            Setup::new().refusal(),
            finish(&mut Setup::new().terminald(&["doctor"])),
            Setup::new().flags(&["--no-sandbox"]).start(),
        )
    });
    assert_has(&refusal, "--no-sandbox");
    assert_eq!(doctor.0, 1);
    assert_has(&doctor.1, "NO   writes stay in the writable folders");
    assert_has(&server.banner, "sandbox    off");
    assert_eq!(server.output("touch ../free; echo ran").await, "ran\n");
}

#[tokio::test]
async fn an_older_landlock_enforces_what_it_has_and_names_the_rest() {
    for version in ["1", "3", "5"] {
        let server = Setup::new().flags(&["--max-landlock-abi", version]).start();
        assert_has(&server.banner, "signals and abstract sockets");
        let doctor = finish(&mut server.terminald(&["doctor", "--max-landlock-abi", version])).1;
        assert_has(
            &doctor,
            "NO   signals and abstract sockets stay in the command (needs Landlock ABI 6",
        );
        assert_has(&doctor, "yes  secrets are unreadable");
        assert_fails(&server, "cat ../.agents/token").await;
        assert_fails(&server, "touch ../canary").await;
        assert!(server.run("touch inside && kill -0 $PPID").await.success());
    }
}

#[tokio::test]
async fn a_command_can_neither_redirect_a_grant_nor_spoil_a_reload_or_a_restart() {
    let setup = Setup::inside(Path::new("/var/tmp"));
    setup
        .write("workspace/inner/f", "")
        .write("workspace/gone/f", "")
        .write("outside/canary", "intact");
    let config = |workers| json!({"allowedDirectories": ["workspace/inner", "workspace/gone"], "workers": workers});
    let home = setup.path("workspace").display().to_string();
    let server = setup.config(config(1)).env("HOME", &home).start();
    let outside = server.path("outside").display().to_string();
    let swap = |folder| format!("rm -r {folder} && ln -s {outside} {folder}");
    server
        .output(&format!(
            "{} && {} && rm -r gone && touch ~/.netrc ~/.bash_history",
            swap("inner"),
            swap("$TMPDIR")
        ))
        .await;
    server.reconfigure(config(2)).await;
    server.admin().update(json!({"add": ["x"]})).await.unwrap();
    assert_fails(&server, "echo x > inner/canary").await;
    server.output("echo x > $TMPDIR/canary; rm ~/.netrc $CARGO_HOME/config.toml; mkdir $CARGO_HOME/config.toml").await;
    assert_eq!(server.read("outside/canary"), "intact");
    server
        .setup
        .clone()
        .config(json!({}))
        .start()
        .logs("config.toml")
        .await;
}

#[tokio::test]
async fn a_command_that_locks_the_workspace_does_not_lock_out_the_next() {
    let server = Setup::new().unprivileged().start();
    server.output("chmod 644 . $TMPDIR").await;
    server.output("touch f $TMPDIR/f").await;
}

#[tokio::test]
async fn credentials_are_hidden_where_the_environment_has_moved_them() {
    let setup = Setup::new();
    let moved = setup
        .write("moved/credentials.toml", "dummy")
        .write("moved/gh/hosts", "dummy")
        .write("kube", "dummy")
        .clone();
    let path = |relative| moved.path(relative).display().to_string();
    let server = setup
        .env("CARGO_HOME", &path("moved"))
        .env("XDG_CONFIG_HOME", &path("moved"))
        .env("KUBECONFIG", &path("kube"))
        .start();
    server
        .write("moved/hub", "made after the start")
        .write("home/.bash_history", "dummy");
    for file in [
        "moved/credentials.toml",
        "moved/gh/hosts",
        "kube",
        "moved/hub",
        "home/.bash_history",
    ] {
        assert_fails(&server, &format!("cat ../{file}")).await;
    }
}

#[tokio::test]
async fn a_link_that_was_planted_in_a_folder_is_not_followed_once_that_folder_is_closed() {
    let setup = Setup::new().config(json!({"allowedDirectories": ["a", "a/sub"]}));
    setup.write("a/sub/f", "").write("outside/canary", "intact");
    let server = setup.start();
    server
        .output("rm -r ../a/sub && ln -s ../outside ../a/sub")
        .await;
    for workers in [1, 2] {
        server
            .reconfigure(json!({"allowedDirectories": ["a/sub"], "workers": workers}))
            .await;
        assert_fails(&server, "echo x > ../outside/canary").await;
    }
}
