//! What a command can do to other processes and their terminals.

use std::{fs, os::unix::fs::PermissionsExt};

use rustix::pty::{self, OpenptFlags};

use super::pair::{EACCES, ENOENT, EPERM, Pair, SERVER_PID, SITUATIONS, assert_denied};
use crate::harness::*;

/// Leaves a job running, with its process id in the file `job`.
async fn start_job(server: &Server) {
    let line = "echo $$ > job; echo started; exec sleep 600";
    let request = request!(line, env: variable("JOB_SECRET", "dummy"));
    let mut job = server.agent().start(request).await;
    job.read_until("started").await;
}

#[tokio::test]
async fn other_processes_are_out_of_reach() {
    // Any user may lower a priority.
    let niceness = rustix::process::getpriority_process(None).unwrap() + 1;
    for situation in SITUATIONS {
        let pair = Pair::start(situation, |setup| setup.env("SERVER_SECRET", "dummy"));
        for server in pair.servers() {
            start_job(server).await;
        }
        for pid in [SERVER_PID, "$PPID", "$(cat job)"] {
            pair.denies(&format!("cat /proc/{pid}/environ"), EACCES)
                .await;
            pair.denies(&format!("prlimit --pid {pid} --nofile=900:900"), EPERM)
                .await;
            pair.denies(&format!("renice -n {niceness} -p {pid}"), EPERM)
                .await;
            let has_scopes = pair.host.landlock >= 6;
            pair.denies_if(has_scopes, &format!("kill -CONT {pid}"), EPERM)
                .await;

            // It is only opened, because a read at an unmapped address fails for anyone.
            let open_memory = format!("true </proc/{pid}/mem");
            if pair.host.tracing {
                pair.denies(&open_memory, EACCES).await;
            } else {
                for server in pair.servers() {
                    assert_denied(server, &open_memory, EACCES).await;
                }
            }
        }
        let on_its_own = "set -e; ulimit -n 500; nice true; sleep 600 & kill $!; echo own";
        assert_eq!(pair.confined.output(on_its_own).await, "own\n");
    }
}

#[tokio::test]
async fn a_command_keeps_no_privilege_but_roots_for_files() {
    const CHOWN_DAC_OVERRIDE_AND_FOWNER: u64 = 0xb;
    for situation in SITUATIONS {
        let (server, host) = situation.start(situation.setup());
        let kept = if host.root {
            CHOWN_DAC_OVERRIDE_AND_FOWNER
        } else {
            0
        };
        let line = "grep -E 'NoNewPrivs|CapEff' /proc/self/status; cat /proc/self/oom_score_adj";
        let expected = format!("CapEff:\t{kept:016x}\nNoNewPrivs:\t1\n1000\n");
        assert_eq!(server.output(line).await, expected, "{situation:?}");
    }
}

#[tokio::test]
async fn other_peoples_terminals_are_out_of_reach() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags).unwrap();
    pty::unlockpt(&master).unwrap();
    let terminal = pty::ptsname(&master, Vec::new()).unwrap();
    let terminal = terminal.to_str().unwrap();
    // Its mode must not be what keeps an ordinary user out.
    fs::set_permissions(terminal, fs::Permissions::from_mode(0o644)).unwrap();

    for situation in SITUATIONS {
        let pair = Pair::start(situation, |setup| setup);
        // With mounts, commands have a /dev/pts of their own.
        let cause = if pair.host.mounts { ENOENT } else { EACCES };
        pair.denies(&format!("true <{terminal}"), cause).await;
        let open_a_new_one = "script --quiet --return --command true /dev/null";
        pair.denies_if(!pair.host.mounts, open_a_new_one, EACCES)
            .await;
    }
}
