//! Mixed and hostile load, after which nothing has leaked. `SOAK_CALLS` and `SOAK_SEED` make it longer or different.

use std::{cell::Cell, time::Duration};

use futures_util::StreamExt;
use rustix::process::Signal;

use crate::harness::*;

/// More than the workers and the queue together, so that some calls are refused.
const CALLERS: usize = 20;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn config(version: u64) -> serde_json::Value {
    json!({"workers": 6 + version % 5, "queueLength": 10, "commandBlacklist": [format!("entry{version}")]})
}

/// Each call prints its own number, so output that went to the wrong caller shows.
async fn one_call(
    server: &Server,
    agent: &Client,
    number: u64,
    kind: u32,
) -> Result<(), tonic::Status> {
    let (mark, echo) = (format!("{number}\n"), format!("echo {number}"));
    let (request, expected, outcome) = match kind {
        0..2 => {
            server
                .workers()
                .into_iter()
                .take(1)
                .for_each(|worker| signal(worker, Signal::KILL));
            return Ok(());
        }
        2..6 => {
            server.write(CONFIG, config(number).to_string());
            return Ok(());
        }
        6..40 => {
            let call = agent.execute(request!(format!("{echo}; setsid sleep 600 & sleep 600")));
            let cancelled = tokio::time::timeout(Duration::from_millis(number % 20), call).await;
            return cancelled.map_or(Ok(()), |ended| {
                ended.map(|result| assert_eq!(result.outcome(), Outcome::Lost))
            });
        }
        40..70 => {
            let events = agent
                .terminal()
                .execute_stream(request!(format!("yes {number} | head -20000")))
                .await?;
            let mut streamed = Vec::<u8>::new();
            let result = Events::from(events)
                .finish(async |bytes| streamed.extend(bytes))
                .await;
            assert!(
                streamed == mark.repeat(20_000).as_bytes() || result.outcome() == Outcome::Lost
            );
            return Ok(());
        }
        70..80 => {
            let id = agent
                .jobs()
                .start_job(request!(echo))
                .await?
                .into_inner()
                .job_id;
            let (output, result) = agent.job(&id).read_to_end().await;
            assert!(output == mark || result.outcome() == Outcome::Lost);
            return Ok(());
        }
        80..100 => (
            request!("sleep 600", timeout_seconds: 0.02),
            String::new(),
            Outcome::TimedOut,
        ),
        100..110 => (
            request!(format!("yes {number} | head -c 5M >&2; {echo}")),
            mark,
            Outcome::Exited,
        ),
        110..160 => (
            request!(format!("(setsid sleep 600 &); {echo}")),
            mark,
            Outcome::Exited,
        ),
        160..220 => (
            request!(format!("export N={number}; echo $N"), session_id: (number % 50).to_string()),
            mark,
            Outcome::Exited,
        ),
        220..300 => (request!("cat", input: stdin(&mark)), mark, Outcome::Exited),
        300..310 => (
            request!(echo, tty: true),
            format!("{number}\r\n"),
            Outcome::Exited,
        ),
        _ => (request!(format!("/bin/{echo}")), mark, Outcome::Exited),
    };
    let result = agent.execute(request).await?;
    let is_right = if result.outcome() == Outcome::Lost {
        expected.starts_with(&result.stdout)
    } else {
        (&result.stdout, result.outcome()) == (&expected, outcome)
    };
    assert!(
        is_right
            && result
                .stderr
                .lines()
                .take(100)
                .all(|line| line == number.to_string()),
        "{number}: {result:.300?}"
    );
    Ok(())
}

#[tokio::test]
async fn nothing_is_mixed_up_or_leaked() {
    let server = serve_with(config(0));
    let (agent, calls, refused) = (server.agent(), setting("SOAK_CALLS", 4000), Cell::new(0));
    let mut random = fastrand::Rng::with_seed(setting("SOAK_SEED", 1));
    let mut load = async |numbers: std::ops::Range<u64>| {
        let call = async |(number, kind)| {
            while let Err(status) = one_call(&server, &agent, number, kind).await {
                assert!(
                    status.code() == Code::ResourceExhausted
                        && !status.message().contains("descriptors"),
                    "{status}"
                );
                refused.set(refused.get() + 1);
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        futures_util::stream::iter(numbers.map(|number| (number, random.u32(..1000))))
            .for_each_concurrent(CALLERS, call)
            .await;
        until("all have ended", async || {
            server.admin().activity().await.running.is_empty()
        })
        .await;
        status_field(server.pid, "RssAnon").unwrap() >> 10
    };
    let worker_descriptors =
        |worker| std::fs::read_dir(format!("/proc/{worker}/fd")).map_or(0, Iterator::count);
    let (idle_descriptors, descriptors_of_a_new_worker) = (
        server.descriptors(),
        worker_descriptors(server.workers()[0]),
    );
    let (memory_midway, memory_at_end) = (load(0..calls / 2).await, load(calls / 2..calls).await);
    println!(
        "{calls} calls, {} refused and retried; heap {memory_midway} MiB midway, {memory_at_end} MiB at the end",
        refused.get()
    );

    assert!(refused.get() > 0 && memory_at_end < memory_midway + 24);
    assert_eq!(server.commands(), [0; 0]);
    assert!(
        server
            .workers()
            .into_iter()
            .all(|worker| worker_descriptors(worker) <= descriptors_of_a_new_worker + 2)
    );
    // An ended job keeps its output, a worker its socket, and this test its connection.
    let jobs = agent
        .jobs()
        .list_jobs(pb::ListJobsRequest {})
        .await
        .unwrap()
        .into_inner()
        .jobs
        .len();
    until("descriptors are closed", async || {
        server.descriptors() <= idle_descriptors + jobs + server.workers().len() + 8
    })
    .await;
    assert_eq!(server.output("find . $TMPDIR -mindepth 1").await, "");
}
