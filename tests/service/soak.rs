//! Mixed and hostile load, after which nothing has leaked. `SOAK_CALLS` and `SOAK_SEED` make it
//! longer or different.

use std::{
    cell::Cell,
    ops::Range,
    time::{Duration, Instant},
};

use futures_util::StreamExt;
use rustix::process::Signal;
use tonic::Status;

use crate::harness::*;

/// More than the workers and the queue together, so that some calls are refused.
const CALLERS: usize = 20;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn config(version: u64) -> serde_json::Value {
    json!({
        "workers": 6 + version % 5,
        "queueLength": 10,
        "commandBlacklist": [format!("entry{version}")],
    })
}

/// Each call prints its own number, so output that went to the wrong caller shows.
struct Soak {
    server: Server,
    agent: Client,
    refused: Cell<u64>,
    kills: Cell<u64>,
    lost: Cell<u64>,
}

impl Soak {
    /// Returns the server's heap afterwards, in MiB.
    async fn load(&self, numbers: Range<u64>, random: &mut fastrand::Rng) -> u64 {
        let calls = numbers.map(|number| self.call_when_there_is_room(number, random.u32(..1000)));
        let mut calls = futures_util::stream::iter(calls).buffer_unordered(CALLERS);
        while calls.next().await.is_some() {}
        until("all have ended", async || {
            self.server.admin().activity().await.running.is_empty()
        })
        .await;
        status_field(self.server.pid, "RssAnon").unwrap() >> 10
    }

    async fn call_when_there_is_room(&self, number: u64, kind: u32) {
        let give_up = Instant::now() + PATIENCE;
        while let Err(status) = self.call(number, kind).await {
            assert_eq!(status.code(), Code::ResourceExhausted, "{status}");
            assert!(!status.message().contains("descriptors"), "{status}");
            assert!(Instant::now() < give_up, "{status}");
            self.refused.update(|count| count + 1);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    async fn call(&self, number: u64, kind: u32) -> Result<(), Status> {
        match kind {
            0..2 => self.kill_a_worker(),
            2..6 => _ = self.server.write(CONFIG, config(number).to_string()),
            6..40 => self.cancel(number).await?,
            40..70 => self.stream(number).await?,
            70..80 => self.run_job(number).await?,
            _ => self.execute(number, kind).await?,
        }
        Ok(())
    }

    fn kill_a_worker(&self) {
        if let Some(&worker) = self.server.workers().first() {
            self.kills.update(|count| count + 1);
            signal(worker, Signal::KILL);
        }
    }

    /// A worker runs one command at a time, so each kill can cost only one.
    fn count_if_lost(&self, result: &pb::ExecuteResponse) -> bool {
        let is_lost = result.outcome() == Outcome::Lost;
        if is_lost {
            self.lost.update(|count| count + 1);
            assert!(self.lost <= self.kills, "lost with no kill: {result:.300?}");
        }
        is_lost
    }

    async fn cancel(&self, number: u64) -> Result<(), Status> {
        let line = format!("echo {number}; setsid sleep 600 & sleep 600");
        let call = self.agent.execute(request!(line));
        if let Ok(ended) = tokio::time::timeout(Duration::from_millis(number % 20), call).await {
            let is_lost = self.count_if_lost(&ended?);
            assert!(is_lost);
        }
        Ok(())
    }

    async fn stream(&self, number: u64) -> Result<(), Status> {
        let request = request!(format!("yes {number} | head -20000"));
        let events = Events::from(self.agent.terminal().execute_stream(request).await?);
        let mut streamed = Vec::<u8>::new();
        let result = events.finish(async |bytes| streamed.extend(bytes)).await;
        let is_lost = self.count_if_lost(&result);
        assert!(is_lost || streamed == format!("{number}\n").repeat(20_000).as_bytes());
        Ok(())
    }

    async fn run_job(&self, number: u64) -> Result<(), Status> {
        let request = request!(format!("echo {number}"));
        let job = self.agent.jobs().start_job(request).await?.into_inner();
        let (output, result) = self.agent.job(&job.job_id).read_to_end().await;
        let is_lost = self.count_if_lost(&result);
        assert!(is_lost || output == format!("{number}\n"));
        Ok(())
    }

    async fn execute(&self, number: u64, kind: u32) -> Result<(), Status> {
        let echo = format!("echo {number}");
        let mut stdout = format!("{number}\n");
        let mut outcome = Outcome::Exited;
        let request = match kind {
            80..100 => {
                stdout.clear();
                outcome = Outcome::TimedOut;
                request!("sleep 600", timeout_seconds: 0.02)
            }
            100..110 => request!(format!("yes {number} | head -c 5M >&2; {echo}")),
            110..160 => request!(format!("(setsid sleep 600 &); {echo}")),
            160..220 => {
                let session = (number % 50).to_string();
                request!(format!("export N={number}; echo $N"), session_id: session)
            }
            220..300 => request!("cat", input: stdin(&stdout)),
            300..310 => {
                stdout = format!("{number}\r\n");
                request!(echo, tty: true)
            }
            _ => request!(format!("/bin/{echo}")),
        };
        let result = self.agent.execute(request).await?;
        let is_right = if self.count_if_lost(&result) {
            stdout.starts_with(&result.stdout)
        } else {
            result.stdout == stdout && result.outcome() == outcome
        };
        let mut errors = result.stderr.lines().take(100);
        let has_own_errors = errors.all(|line| line == number.to_string());
        assert!(is_right && has_own_errors, "{number}: {result:.300?}");
        Ok(())
    }
}

#[tokio::test]
async fn nothing_is_mixed_up_or_leaked() {
    let server = serve_with(config(0));
    let idle_descriptors = server.descriptors();
    let descriptors_of_a_new_worker = descriptors_of(server.workers()[0]);
    let soak = Soak {
        agent: server.agent(),
        server,
        refused: Cell::default(),
        kills: Cell::default(),
        lost: Cell::default(),
    };
    let calls = setting("SOAK_CALLS", 4000);
    let mut random = fastrand::Rng::with_seed(setting("SOAK_SEED", 1));
    let memory_midway = soak.load(0..calls / 2, &mut random).await;
    let memory_at_end = soak.load(calls / 2..calls, &mut random).await;
    println!(
        "{calls} calls, {} refused and retried, {} lost to {} kills; \
         heap {memory_midway} MiB midway, {memory_at_end} MiB at the end",
        soak.refused.get(),
        soak.lost.get(),
        soak.kills.get(),
    );

    let server = &soak.server;
    assert!(soak.refused.get() > 0);
    assert!(memory_at_end < memory_midway + 24);
    assert_eq!(server.commands(), [0; 0]);
    for worker in server.workers() {
        assert!(descriptors_of(worker) <= descriptors_of_a_new_worker + 2);
    }
    // An ended job keeps its output, a worker its socket, and this test its connection.
    let jobs = soak.agent.jobs().list_jobs(pb::ListJobsRequest {}).await;
    let jobs = jobs.unwrap().into_inner().jobs.len();
    until("descriptors are closed", async || {
        server.descriptors() <= idle_descriptors + jobs + server.workers().len() + 8
    })
    .await;
    assert_eq!(server.output("find . $TMPDIR -mindepth 1").await, "");
}
