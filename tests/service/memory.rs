//! The memory of all commands together is bounded, and each is charged only its own.

use std::{
    fs::File,
    io::{Read, Write},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
};

use rustix::fs::{CWD, Mode, inotify};

use crate::harness::*;

const MIB: u64 = 1 << 20;

/// A small machine for a server to see in `/proc/meminfo`, on which commands use real memory.
struct Machine {
    workspace: PathBuf,
    /// What is available while no command runs.
    left_for_commands: AtomicU64,
    readings: AtomicU64,
}

impl Machine {
    /// The server keeps 64 MiB of this in reserve.
    const TOTAL: u64 = 1024 * MIB;

    fn start() -> (Arc<Self>, Server) {
        let setup = Setup::new().in_mount_namespace("mount --bind meminfo /proc/meminfo");
        let machine = Arc::new(Self {
            workspace: setup.path("workspace"),
            left_for_commands: Self::TOTAL.into(),
            readings: AtomicU64::default(),
        });
        // A named pipe, so that each reading is as of the moment when the server asks.
        let pipe = setup.path("meminfo");
        rustix::fs::mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();
        let watch = inotify::init(inotify::CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&watch, &pipe, inotify::WatchFlags::CLOSE_NOWRITE).unwrap();
        let mut reader_closed = File::from(watch);
        let in_thread = machine.clone();
        std::thread::spawn(move || {
            while let Ok(mut writer) = File::options().write(true).open(&pipe) {
                _ = writer.write_all(in_thread.meminfo().as_bytes());
                drop(writer);
                _ = reader_closed.read(&mut [0; 256]);
                in_thread.readings.fetch_add(1, SeqCst);
            }
        });
        (machine, setup.start())
    }

    fn meminfo(&self) -> String {
        let left = self.left_for_commands.load(SeqCst);
        let available_kib = left.saturating_sub(self.held_by_commands()) >> 10;
        let total_kib = Self::TOTAL >> 10;
        format!("MemTotal: {total_kib} kB\nMemAvailable: {available_kib} kB\n")
    }

    fn held_by_commands(&self) -> u64 {
        let processes = processes_in(&self.workspace).into_iter();
        let sizes = processes.filter_map(|pid| status_field(pid, "RssAnon"));
        sizes.sum::<u64>() << 10
    }

    /// Each decision takes at most two readings.
    async fn wait_for_several_decisions(&self) {
        let enough = self.readings.load(SeqCst) + 8;
        until("more readings", async || {
            self.readings.load(SeqCst) >= enough
        })
        .await;
    }
}

fn holding(mebibytes: u64) -> String {
    format!("(head -c {mebibytes}M /dev/zero; sleep 600) | tail -c {mebibytes}M")
}

#[tokio::test]
async fn when_the_machine_is_short_only_the_largest_command_is_stopped() {
    let (machine, server) = Machine::start();
    let agent = server.agent();
    machine.left_for_commands.store(160 * MIB, SeqCst);
    let small = agent.start(request!("sleep 600")).await;
    let medium = agent.start(request!(holding(40))).await;
    until("it has its memory", async || {
        machine.held_by_commands() >= 40 * MIB
    })
    .await;

    // It is the largest by the time that the reserve is reached, and far below its own limit.
    let line = format!("echo so far; {}", holding(90));
    let request = request!(line, output_format: pb::OutputFormat::Report);
    let result = agent.run(request).await;
    assert_eq!(result.outcome(), Outcome::MemoryLimit, "{result:?}");
    assert_has(&result.report, "the machine was short of memory");
    assert_has(&result.report, "so far");
    assert!(result.peak_memory_bytes > 40 * MIB, "{result:?}");

    machine.wait_for_several_decisions().await;
    assert_eq!(medium.stop().await.outcome(), Outcome::Stopped);
    assert_eq!(small.stop().await.outcome(), Outcome::Stopped);
}

#[tokio::test]
async fn background_processes_count_and_small_commands_outlast_another_programs_shortage() {
    let (machine, server) = Machine::start();
    let agent = server.agent();
    let small = agent.start(request!("sleep 600")).await;
    let in_background = request!(format!("{} &", holding(40)), keep_background: true);
    let mut large = agent.job(&agent.run(in_background).await.job_id);
    until("it has its memory", async || {
        machine.held_by_commands() >= 40 * MIB
    })
    .await;

    machine.left_for_commands.store(0, SeqCst);
    let (_, result) = large.read_to_end().await;
    assert_eq!(result.outcome(), Outcome::MemoryLimit);

    machine.wait_for_several_decisions().await;
    assert_eq!(server.output("echo still runs").await, "still runs\n");
    assert_eq!(small.stop().await.outcome(), Outcome::Stopped);
}

#[tokio::test]
async fn the_default_limit_is_half_of_the_machine() {
    let (_machine, server) = Machine::start();
    let mut terminal = server.agent().terminal();
    let description = terminal.describe(pb::DescribeRequest::default()).await;
    let limits = description.unwrap().into_inner().limits.unwrap();
    assert_eq!(limits.memory_mb, 512);
}

#[tokio::test]
async fn a_large_request_does_not_raise_the_peak_that_commands_report() {
    let server = serve();
    let agent = server.agent();
    let peak_of = async |words: &[&str]| agent.run(argv(words)).await.peak_memory_bytes;
    let usual = peak_of(&["true"]).await;
    let limit = usual + 4 * MIB;

    // Ordinary work, and a command that really is large, cost no worker.
    let workers = server.workers();
    server.run("sleep 600 & sleep 0.3").await;
    agent.output(request!("tty", tty: true)).await;
    let large = server.run("head -c 60M /dev/zero | tail -c 60M | cksum");
    assert!(large.await.peak_memory_bytes >= 60 * MIB);
    assert_eq!(
        server.output("echo $PPID").await.trim().parse(),
        Ok(workers[0])
    );

    let many_words = vec!["true"; 120_000];
    let during = peak_of(&many_words).await;
    let after = peak_of(&["true"]).await;
    assert!(during < limit && after < limit, "{usual} {during} {after}");

    let too_many_words = argv(&[vec!["true"], vec!["a-word-of-some-length"; 90_000]].concat());
    let refusal = agent.execute(too_many_words).await;
    assert_refused(refusal, Code::InvalidArgument, "the system's limit");
    let after = peak_of(&["true"]).await;
    assert!(after < limit, "{usual} {after}");
}
