//! A simple command skips the shell, and nobody can tell.

use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::ExitStatusExt},
};

use crate::harness::*;

#[rustfmt::skip]
const LINES: [&str; 24] = [
    "env", "printenv _ PWD SHLVL", "/usr/bin/env", "echo -e a\\\\tb", "echo --version", "pwd",
    "true --help", "printf %q 'a b'", "test -v HOME", "ls *.txt", "ls '*.txt'", "ls -d ~",
    "ls -d '~' {a,b}.txt", "basename \"a  b\"\\ c", "./no-shebang one", "./shebang 'a b'",
    "./bad-interpreter", "./a.txt", "./folder", "no-such-program x", "./suicide",
    "cat /proc/self/cmdline", "local-tool", "-dash",
];

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[tokio::test]
async fn both_paths_give_the_same_output_exit_and_environment() {
    for shell in ["/bin/bash", "/bin/sh"] {
        let setup = Setup::new()
            .config(json!({"shell": shell, "env": {"set": {"PATH": "bin:/usr/bin:/bin"}}}));
        setup
            .write("workspace/a.txt", "")
            .write("workspace/b.txt", "")
            .write("workspace/folder/f", "");
        for (name, script) in [
            ("no-shebang", "echo \"$0 $1\"; exit 4"),
            ("shebang", "#!/bin/sh\necho \"$0 $1 $_\""),
            ("bad-interpreter", "#!/no/such\n"),
            ("suicide", "#!/bin/sh\nkill -TERM $$"),
            ("bin/local-tool", "#!/usr/bin/env bash\necho \"$0\""),
        ] {
            let path = format!("workspace/{name}");
            fs::set_permissions(
                setup.write(&path, script).path(&path),
                PermissionsExt::from_mode(0o755),
            )
            .unwrap();
        }
        let server = setup.start();
        let environment = server.agent().output(argv(&["env"])).await;
        for line in LINES {
            let mut real = server.program(shell);
            real.args(["-c", "--", line])
                .current_dir(server.path("workspace"))
                .env_clear();
            let real = real
                .envs(environment.lines().filter_map(|pair| pair.split_once('=')))
                .output()
                .unwrap();
            let ours = server.run(line).await;
            let (stdout, stderr) = (
                String::from_utf8(real.stdout).unwrap(),
                String::from_utf8(real.stderr).unwrap(),
            );
            assert_eq!(
                (
                    sorted(&ours.stdout),
                    ours.stderr,
                    ours.exit_code,
                    ours.signal
                ),
                (
                    sorted(&stdout),
                    stderr,
                    real.status.code(),
                    real.status.signal().unwrap_or(0)
                ),
                "{shell} -c {line}"
            );
        }
    }
}

#[tokio::test]
async fn a_simple_command_really_starts_no_shell() {
    // The name makes it pass for bash, and it fails whatever it is asked.
    let setup = Setup::new().config(json!({"shell": "./bash"}));
    fs::set_permissions(
        setup.write("bash", "#!/bin/sh\nexit 99").path("bash"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let server = setup.start();
    assert_eq!(server.output("basename /a/b").await, "b\n");
    assert_eq!(server.run("basename /a/$X").await.exit_code, Some(99));
    assert_eq!(
        server
            .agent()
            .run(request!("basename a", env: variable("SHLVL", "3")))
            .await
            .exit_code,
        Some(99)
    );
}

#[tokio::test]
async fn a_restricted_bash_is_never_skipped() {
    for (name, is_allowed) in [("bash", true), ("rbash", false)] {
        let setup = Setup::new();
        setup.link(&format!("bin/{name}"), "/bin/bash");
        let shell = setup.path(&format!("bin/{name}"));
        let server = setup.config(json!({"shell": shell})).start();
        let result = server.run("/bin/echo hi").await;
        assert_eq!(result.success(), is_allowed, "{result:?}");
        assert_eq!(result.stderr.contains("restricted"), !is_allowed);
    }
}
