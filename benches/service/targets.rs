//! The service beside its floor, a bare spawn, and beside the baseline service.

use std::{
    io::Read,
    time::{Duration, Instant, SystemTime},
};

use futures_util::future::join_all;
use pb::execute_stream_response::Event;

use crate::{baseline::Baseline, harness::*, measure::*};

const SIMPLE: &str = "/bin/echo hi";
const PIPELINE: &str = "seq 100 | sort -r | head -3";
const CALLERS: usize = 8;
const STREAMED_BYTES: usize = 1 << 30;

pub async fn latency() {
    let server = setup()
        .flags(&["--listen", "127.0.0.1:0", "--listen", "unix:s"])
        .start();
    let (unconfined, baseline) = (setup().flags(&["--no-sandbox"]).start(), Baseline::start());
    let (tcp, unix, plain) = (
        server.agent(),
        Client::new(channel(&server.addresses[1]), Some(&server.token())),
        unconfined.agent(),
    );
    let floor = async |argv: &[&str]| bare(argv).output().unwrap();
    let sides = [
        side("floor", || floor(&["/bin/echo", "hi"])),
        side("terminald", || tcp.output(request!(SIMPLE))),
        side("terminald, Unix socket", || unix.output(request!(SIMPLE))),
        side("terminald --no-sandbox", || plain.output(request!(SIMPLE))),
        side("baseline", || baseline.client.output(request!(SIMPLE))),
        side("Check alone", || tcp.check(request!(SIMPLE))),
    ];
    compare(SIMPLE, &sides, 4000).await;
    let sides = [
        side("floor", || floor(&["/bin/bash", "-c", PIPELINE])),
        side("terminald", || tcp.output(request!(PIPELINE))),
    ];
    compare(PIPELINE, &sides, 1000).await;
    let sides = [
        side("no session", || tcp.output(request!(":"))),
        side("session_id", || tcp.output(request!(":", session_id: "s"))),
    ];
    compare("the shortest shell command", &sides, 2000).await;
}

pub async fn throughput() {
    const CALLS_EACH: usize = 200;
    let (server, baseline) = (setup().start(), Baseline::start());
    let agent = server.agent();
    let load = async |client: &Client| {
        let caller = async |_| {
            for _ in 0..CALLS_EACH {
                client.output(request!(SIMPLE)).await;
            }
        };
        join_all((0..CALLERS).map(caller)).await
    };
    let spawning =
        || (0..CALLS_EACH).for_each(|_| _ = bare(&["/bin/echo", "hi"]).output().unwrap());
    let floor =
        async || std::thread::scope(|scope| (0..CALLERS).for_each(|_| _ = scope.spawn(spawning)));
    let sides = [
        side("baseline", || load(&baseline.client)),
        side("terminald", || load(&agent)),
        side("floor", floor),
    ];
    let rates: Vec<_> = medians(&sides, 7)
        .await
        .iter()
        .map(|median| (CALLERS * CALLS_EACH) as f64 / median)
        .collect();
    println!("{SIMPLE}, {CALLERS} callers");
    sides.iter().zip(&rates).for_each(|((name, _), rate)| {
        println!("  {name:<28} {rate:>10.0} /s {:>7.2}x", rate / rates[0])
    });

    // Calls leave on a schedule whether or not earlier ones are back, so a stall counts against every call in it.
    let (rate, (tick, mut ticks)) = (rates[1] / 2.0, tokio::sync::mpsc::unbounded_channel());
    std::thread::spawn(move || {
        let begun = Instant::now();
        for number in 0..(rate * 5.0) as u32 {
            std::thread::sleep(
                (begun + Duration::from_secs_f64(f64::from(number) / rate))
                    .duration_since(Instant::now()),
            );
            tick.send(Instant::now()).unwrap();
        }
    });
    let mut calls = tokio::task::JoinSet::new();
    while let Some(left) = ticks.recv().await {
        let agent = agent.clone();
        calls.spawn(async move {
            (
                agent.output(request!(SIMPLE)).await,
                left.elapsed().as_secs_f64() * 1e3,
            )
                .1
        });
    }
    let mut samples = calls.join_all().await;
    let [median, p99] = [0.5, 0.99].map(|fraction| quantile(&mut samples, fraction));
    println!(
        "at half of that ({rate:.0}/s): median {median:.3} ms, p99 {p99:.3} ms, {:.2}x",
        p99 / median
    );
}

pub async fn streaming() {
    let server = setup().start();
    let endpoint =
        tonic::transport::Endpoint::from_shared(format!("http://{}", server.addresses[0])).unwrap();
    let (stock, large_frames) = (
        server.agent(),
        Client::new(
            endpoint.max_frame_size(1 << 20).connect_lazy(),
            Some(&server.token()),
        ),
    );
    let producers = [
        format!("head -c {STREAMED_BYTES} /dev/zero"),
        format!("seq 999999999 | head -c {STREAMED_BYTES}"),
    ];
    for producer in &producers {
        let pipe = async || {
            let mut child = bare(&["/bin/bash", "-c", producer]).spawn().unwrap();
            let mut buffer = vec![0; 256 << 10];
            while child.stdout.as_mut().unwrap().read(&mut buffer).unwrap() > 0 {}
            child.wait().unwrap();
        };
        let stream = async |client: &Client, format: pb::OutputFormat| {
            let result = Events::of(client, request!(producer, output_format: format))
                .await
                .finish(async |_| {})
                .await;
            assert_eq!(result.stdout_total_bytes, STREAMED_BYTES as u64);
        };
        let sides = [
            side("plain pipe", pipe),
            side("bytes", || stream(&stock, pb::OutputFormat::Bytes)),
            side("text", || stream(&stock, pb::OutputFormat::Text)),
            side("bytes, 1 MiB HTTP/2 frames", || {
                stream(&large_frames, pb::OutputFormat::Bytes)
            }),
        ];
        println!("{producer}");
        let times = medians(&sides, 5).await;
        for ((name, _), time) in sides.iter().zip(&times) {
            println!(
                "  {name:<28} {:>10.0} MB/s {:>4.0}%",
                STREAMED_BYTES as f64 / time / 1e6,
                times[0] / time * 100.0
            );
        }
    }

    let mut events = Events::of(
        &stock,
        request!("for i in {1..500}; do sleep 0.002; echo $EPOCHREALTIME; done"),
    )
    .await;
    let mut delays = Vec::new();
    while let Event::Stdout(text) = events.next().await {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        delays.extend(
            text.lines()
                .map(|written| (now - written.parse::<f64>().unwrap()) * 1e3),
        );
    }
    println!(
        "from a write to its event: median {:.3} ms, p99 {:.3} ms",
        quantile(&mut delays, 0.5),
        quantile(&mut delays, 0.99)
    );
}

pub async fn start() {
    let (setup, mut floors, mut starts) = (setup(), Vec::new(), Vec::new());
    for _ in 0..50 {
        floors.push(seconds(async { bare(&["/bin/bash", "-c", "true"]).output().unwrap() }).await);
        let begun = Instant::now();
        let server = setup.clone().start();
        server.output(SIMPLE).await;
        starts.push(begun.elapsed().as_secs_f64());
        tokio::task::spawn_blocking(|| drop(server)).await.unwrap();
    }
    let [floor, start] = [floors, starts].map(|mut samples| quantile(&mut samples, 0.5) * 1e3);
    println!(
        "start to first result: {start:.2} ms, {:.1}x one `bash -c true` ({floor:.3} ms)",
        start / floor
    );
}
