//! A confined server, beside one that differs from it only by `--no-sandbox`.

use serde_json::Value;

use super::probe::Host;
use crate::{faults::without_system_call, harness::*};

pub const EACCES: &str = "Permission denied";
pub const ENOENT: &str = "No such file or directory";
pub const EPERM: &str = "Operation not permitted";
pub const EROFS: &str = "Read-only file system";
pub const EXDEV: &str = "Invalid cross-device link";

/// In a line, this stands for the process id of the server that runs it.
pub const SERVER_PID: &str = "SERVER_PID";

#[derive(Clone, Copy, Debug)]
pub enum Situation {
    /// As whoever runs the tests.
    Plain,
    OrdinaryUser,
    /// As in most containers.
    NoNamespaces,
    /// As in a container on Linux 5.15.
    OldestKernel,
}

pub const SITUATIONS: [Situation; 4] = [
    Situation::Plain,
    Situation::OrdinaryUser,
    Situation::NoNamespaces,
    Situation::OldestKernel,
];

impl Situation {
    pub fn setup(self) -> Setup {
        match self {
            Self::OrdinaryUser => Setup::new().unprivileged(),
            Self::Plain | Self::NoNamespaces | Self::OldestKernel => Setup::new(),
        }
    }

    /// Starts a confined server, and probes the host as that server finds it.
    pub fn start(self, setup: Setup) -> (Server, Host) {
        let start = |setup: Setup| {
            let host = Host::probe(&setup);
            (setup.start(), host)
        };
        match self {
            Self::Plain | Self::OrdinaryUser => start(setup),
            Self::NoNamespaces => {
                let (server, host) = without_system_call(libc::SYS_unshare, || start(setup));
                assert!(!host.mounts);
                (server, host)
            }
            Self::OldestKernel => {
                let setup = setup.flags(&["--max-landlock-abi", "1"]);
                let (server, mut host) = Self::NoNamespaces.start(setup);
                host.landlock = 1;
                (server, host)
            }
        }
    }
}

pub struct Pair {
    pub host: Host,
    pub confined: Server,
    pub control: Server,
    /// It is made at the start, because a line may move the control's token file.
    control_agent: Client,
}

impl Pair {
    pub fn start(situation: Situation, prepare: impl Fn(Setup) -> Setup) -> Self {
        Self::with_sandbox_settings(situation, json!({}), prepare)
    }

    /// Only the confined server gets the settings, since `--no-sandbox` refuses some of them.
    pub fn with_sandbox_settings(
        situation: Situation,
        sandbox: Value,
        prepare: impl Fn(Setup) -> Setup,
    ) -> Self {
        // The output of a test that fails then says where it was.
        eprintln!("{situation:?}");
        let setup = prepare(situation.setup().config(json!({"sandbox": sandbox})));
        let (confined, host) = situation.start(setup);
        let control = prepare(situation.setup().config(json!({})));
        let control = control.flags(&["--no-sandbox"]).start();
        Self {
            host,
            confined,
            control_agent: control.agent(),
            control,
        }
    }

    pub fn servers(&self) -> [&Server; 2] {
        [&self.confined, &self.control]
    }

    /// The line fails in the sandbox with this cause, and succeeds without it.
    pub async fn denies(&self, line: &str, cause: &str) {
        assert_denied(&self.confined, line, cause).await;
        self.run_control(line).await;
    }

    /// As [`Self::denies`], for a line that alters or removes the file `@` when it succeeds. The
    /// control's file is put back afterwards.
    pub async fn denies_on_file(&self, line: &str, file: &str, cause: &str) {
        self.run_control(&format!("cp -p {file} ../saved")).await;
        self.denies(&line.replace('@', file), cause).await;
        self.run_control(&format!("mv -f ../saved {file}")).await;
    }

    /// Where the host lacks what a denial needs, the line must succeed in the sandbox too.
    pub async fn denies_if(&self, is_enforced: bool, line: &str, cause: &str) {
        if is_enforced {
            self.denies(line, cause).await;
        } else {
            self.confined.output(&with_pid(line, &self.confined)).await;
        }
    }

    pub async fn run_control(&self, line: &str) {
        let request = request!(with_pid(line, &self.control));
        let result = self.control_agent.run(request).await;
        assert!(result.success(), "with no sandbox: {line}: {result:?}");
    }
}

fn with_pid(line: &str, server: &Server) -> String {
    line.replace(SERVER_PID, &server.pid.to_string())
}

pub async fn assert_denied(server: &Server, line: &str, cause: &str) {
    let result = server.run(&with_pid(line, server)).await;
    assert!(
        !result.success() && result.stderr.contains(cause) && !result.stdout.contains("dummy"),
        "{line} must fail with {cause:?}: {result:?}"
    );
}
