//! A command starts in the folder that was checked and on a worker that is up to date, or the
//! refusal says why it cannot.

use std::fs;

use rustix::process::Signal;
use tokio::task::JoinHandle;

use crate::{
    faults::{with_failing_call, without_system_call},
    harness::*,
};

#[test]
fn a_server_that_could_never_run_a_command_says_why_at_its_start() {
    // The kernel's answer to a process that is already in 16 Landlock domains.
    let call = libc::SYS_landlock_restrict_self;
    let refusal = with_failing_call(call, libc::E2BIG, || Setup::new().refusal());
    assert_has(&refusal, "cannot enter a Landlock domain");
    assert_has(&refusal, "(os error 7)");
    assert!(!refusal.contains("Try again"), "{refusal}");
}

#[tokio::test]
async fn mounts_are_given_up_only_where_they_are_not_allowed() {
    let server = with_failing_call(libc::SYS_unshare, libc::EPERM, serve);
    server.logs("going on without read-only mounts").await;
    assert_has(&server.log(), "(os error 1)");
    assert_eq!(server.output("echo runs").await, "runs\n");

    let refusal = with_failing_call(libc::SYS_unshare, libc::EIO, || Setup::new().refusal());
    assert_has(&refusal, "cannot enter a mount namespace");
    assert_has(&refusal, "(os error 5)");
}

#[tokio::test]
async fn a_lasting_fault_names_its_step_and_only_a_shortage_says_to_try_again() {
    // Without the sandbox, only a command that has no network needs a filter.
    let start = || Setup::new().unprivileged().flags(&["--no-sandbox"]).start();
    let limits = pb::Limits {
        network: Some(false),
        ..Default::default()
    };
    let offline = request!("touch canary", limits: limits);
    for (errno, code, says_try_again) in [
        (libc::EINVAL, Code::FailedPrecondition, false),
        (libc::ENOMEM, Code::ResourceExhausted, true),
    ] {
        let server = with_failing_call(libc::SYS_seccomp, errno, start);
        let answer = server.agent().execute(offline.clone()).await;
        let refusal = assert_refused(answer, code, "cannot install a seccomp filter");
        assert_has(refusal.message(), &format!("(os error {errno})"));
        assert_eq!(refusal.message().contains("Try again"), says_try_again);
        assert_eq!(server.output("ls").await, "");
    }

    // The first command leaves a process that was made ahead of time, before any filter was needed.
    let server = start();
    server.output("true").await;
    server.agent().output(offline).await;
    assert_eq!(server.output("ls").await, "canary\n");
}

type Call = JoinHandle<Result<pb::ExecuteResponse, tonic::Status>>;

/// Holds a request between the server's last check and its start, by suspending the only worker.
async fn hold_before_start(server: &Server, request: ExecuteRequest) -> (Call, Suspended) {
    let suspended = Suspended::new(server.workers()[0]).await;
    let starts = server.audited("start").len();
    let call = server.agent().spawn(request);
    until("it is admitted", async || {
        server.audited("start").len() > starts
    })
    .await;
    (call, suspended)
}

/// Resumes its process when it is dropped, also by a failed assertion.
struct Suspended(u32);

impl Suspended {
    async fn new(pid: u32) -> Self {
        signal(pid, Signal::STOP);
        let status = || fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        until("it is suspended", async || status().contains("(stopped)")).await;
        Self(pid)
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        signal(self.0, Signal::CONT);
    }
}

#[tokio::test]
async fn a_directory_that_becomes_a_link_before_the_start_is_refused() {
    let unconfined = || Setup::new().flags(&["--no-sandbox"]).start();
    let old_kernel = without_system_call(libc::SYS_openat2, unconfined);
    for server in [serve(), unconfined(), old_kernel] {
        server.write("workspace/a/b/file", "inside");
        server.write("outside/b/file", "outside");
        let request = request!("cat file", working_directory: "a/b");

        let (call, suspended) = hold_before_start(&server, request.clone()).await;
        drop(suspended);
        assert_eq!(call.await.unwrap().unwrap().stdout, "inside");

        let (call, suspended) = hold_before_start(&server, request).await;
        fs::rename(server.path("workspace/a"), server.path("workspace/moved")).unwrap();
        server.link("workspace/a", server.path("outside"));
        drop(suspended);
        assert_refused(
            call.await.unwrap(),
            Code::PermissionDenied,
            "now leads through a link",
        );
    }
}

#[tokio::test]
async fn a_stop_that_a_stale_worker_was_told_reaches_the_next_one() {
    let server = serve();
    let request = request!("sleep 600", timeout_seconds: 600);
    fs::remove_dir(server.path("workspace")).unwrap();
    let (call, suspended) = hold_before_start(&server, request).await;
    call.abort();
    _ = call.await;
    // A round trip gives the server time to pass the stop on.
    server.admin().activity().await;
    drop(suspended);
    until("the end", async || !server.audited("end").is_empty()).await;
    assert_eq!(server.audited("end")[0]["outcome"], "stopped");
}

#[tokio::test]
async fn a_volume_that_is_mounted_over_the_workspace_is_used_from_the_next_command() {
    let server = Setup::new().in_mount_namespace("true").start();
    server.output("touch covered").await;
    let mut mount = server.program("nsenter");
    mount.args(["--target", &server.pid.to_string()]);
    mount.args(["--user", "--mount", "--preserve-credentials"]);
    mount.args(["mount", "-t", "tmpfs", "volume"]);
    let (code, _, error) = finish(mount.arg(server.path("workspace")));
    assert_eq!(code, 0, "{error}");
    assert_eq!(server.output("touch new; ls").await, "new\n");
}

#[tokio::test]
async fn a_command_of_an_older_sandbox_costs_the_newer_one_no_worker() {
    let server = serve();
    let old_worker = server.workers()[0];
    let waiting = request!("touch running; until [ -e go ]; do sleep 0.01; done");
    let old_command = server.agent().spawn(waiting);
    server.appears("workspace/running").await;

    server.write("extra/file", "");
    let config = json!({"sandbox": {"writable": [server.path("extra")]}});
    server.reconfigure(config).await;
    let new_worker = server.output("echo $PPID").await;
    assert_ne!(new_worker.trim(), old_worker.to_string());

    server.write("workspace/go", "");
    assert!(old_command.await.unwrap().unwrap().success());
    until("the old sandbox is gone", async || {
        !server.workers().contains(&old_worker)
    })
    .await;
    assert_eq!(server.output("echo $PPID").await, new_worker);
}

#[tokio::test]
async fn a_descriptor_that_the_server_inherited_reaches_no_worker() {
    let open_one = "exec 77>inherited; exec \"$@\"";
    let server = Setup::new().through(&["bash", "-c", open_one, "-"]).start();
    let has_it = |pid: u32| fs::read_link(format!("/proc/{pid}/fd/77")).is_ok();
    assert!(has_it(server.pid));
    assert!(!has_it(server.workers()[0]));
    assert_eq!(server.run("test -e /dev/fd/77").await.exit_code, Some(1));
}
