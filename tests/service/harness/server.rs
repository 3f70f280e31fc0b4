//! One server in a folder of its own.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Arc,
};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::{eventually, signal, until};

pub const BINARY: &str = env!("CARGO_BIN_EXE_terminald");
pub const CONFIG: &str = ".agents/terminal.json";
const NOBODY: u32 = 65534;

/// A server that has not started. Paths are relative to its folder, in which `home` is its home.
#[derive(Clone)]
pub struct Setup {
    folder: Arc<TempDir>,
    program: Vec<String>,
    flags: Vec<String>,
    env: Vec<(String, String)>,
    user: Option<u32>,
}

impl Setup {
    pub fn new() -> Self {
        Self::inside(&std::env::temp_dir())
    }

    pub fn inside(parent: &Path) -> Self {
        let folder = Arc::new(
            tempfile::Builder::new()
                .prefix("td-")
                .tempdir_in(parent.canonicalize().unwrap())
                .unwrap(),
        );
        fs::create_dir(folder.path().join("home")).unwrap();
        Self {
            folder,
            program: vec![BINARY.to_owned()],
            flags: Vec::new(),
            env: Vec::new(),
            user: None,
        }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
        self
    }

    pub fn link(&self, relative: &str, target: impl AsRef<Path>) -> &Self {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(relative)).unwrap();
        self
    }

    pub fn config(self, config: Value) -> Self {
        self.write(CONFIG, config.to_string());
        self
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Starts the binary through another program.
    pub fn through(mut self, wrapper: &[&str]) -> Self {
        self.program
            .splice(..0, wrapper.iter().map(ToString::to_string));
        self
    }

    /// Runs a copy of the binary that is in the folder.
    pub fn with_own_binary(mut self) -> Self {
        // Another process copies it: a descriptor that one of ours had open for writing would make it "busy".
        assert!(
            Command::new("cp")
                .arg(BINARY)
                .arg(self.path("terminald"))
                .status()
                .unwrap()
                .success()
        );
        self.program = vec![self.path("terminald").display().to_string()];
        self
    }

    /// Under root, runs as an ordinary user who owns the folder. Anyone else is one already.
    pub fn unprivileged(self) -> Self {
        if rustix::process::geteuid().is_root() {
            Self {
                user: Some(NOBODY),
                ..self.with_own_binary()
            }
        } else {
            self
        }
    }

    /// Any program, in the server's folder and environment, and as its user.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .env_clear()
            .stdin(Stdio::null());
        command
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.path("home"))
            .env("LANG", "C.UTF-8")
            .envs(self.env.clone());
        command.envs(std::env::var("LLVM_PROFILE_FILE").map(|file| ("LLVM_PROFILE_FILE", file)));
        if let Some(user) = self.user {
            give_away(self.folder.path(), user);
            command.uid(user).gid(user);
        }
        command
    }

    pub fn terminald(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(&self.program[0]);
        command.args(&self.program[1..]).args(arguments);
        command
    }

    pub fn start(self) -> Server {
        self.try_start()
            .unwrap_or_else(|log| panic!("the server did not start: {log}"))
    }

    /// What the server said when it would not start.
    pub fn refusal(self) -> String {
        self.try_start().err().expect("the server started")
    }

    fn try_start(self) -> Result<Server, String> {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = self.terminald(&[]);
        if !self.flags.iter().any(|flag| flag == "--listen") {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        command
            .args(&self.flags)
            .stdout(Stdio::piped())
            .stderr(File::create(&log).unwrap());
        let mut child = command.spawn().unwrap();
        let mut banner = String::new();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        while !banner.contains("grpcurl") {
            if stdout.read_line(&mut banner).unwrap() == 0 {
                assert!(!child.wait().unwrap().success());
                return Err(fs::read_to_string(log).unwrap());
            }
        }
        let addresses = banner
            .lines()
            .filter_map(|line| line.trim().strip_prefix("listening"))
            .map(|it| it.trim().to_owned());
        Ok(Server {
            addresses: addresses.collect(),
            pid: child.id(),
            setup: self,
            child,
            banner,
            log,
        })
    }
}

fn give_away(path: &Path, user: u32) {
    _ = std::os::unix::fs::lchown(path, Some(user), Some(user));
    if !path.is_symlink() {
        fs::read_dir(path)
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|entry| give_away(&entry.path(), user));
    }
}

pub struct Server {
    pub setup: Setup,
    pub pid: u32,
    pub addresses: Vec<String>,
    pub banner: String,
    child: Child,
    log: tempfile::NamedTempFile,
}

impl std::ops::Deref for Server {
    type Target = Setup;

    fn deref(&self) -> &Setup {
        &self.setup
    }
}

pub fn serve() -> Server {
    Setup::new().start()
}

pub fn serve_with(config: Value) -> Server {
    Setup::new().config(config).start()
}

impl Server {
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub async fn logs(&self, text: &str) {
        until(text, async || self.log().contains(text)).await;
    }

    pub async fn appears(&self, relative: &str) {
        until(relative, async || self.path(relative).exists()).await;
    }

    /// The records of one kind in the audit log.
    pub fn audited(&self, event: &str) -> Vec<Value> {
        let log = self.read(".agents/audit.jsonl");
        log.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(|it| it["event"] == event)
            .collect()
    }

    /// A client command that is pointed at this server.
    pub fn cli(&self, arguments: &[&str]) -> Command {
        let mut command = self.terminald(arguments);
        command.env("TERMINALD_ADDRESS", &self.addresses[0]);
        command
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually("the server exits", async || self.child.try_wait().unwrap()).await
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            // Two different signals cannot merge into one, and the second ends the grace period.
            signal(self.pid, Signal::TERM);
            signal(self.pid, Signal::INT);
            self.child.wait().unwrap();
        }
        if std::thread::panicking() {
            eprintln!("the server's log:\n{:.4000}", self.log());
        }
    }
}

/// Runs a program to its end: exit code, standard output and standard error.
pub fn finish(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}
