//! Measures the policy: time per verdict, wrong refusals, and growth with the length of the line.
//!
//! `cargo bench --bench policy -- FILE.jsonl` (or `POLICY_CORPUS=FILE.jsonl`) takes a corpus such
//! as NL2Bash: one object a line with a `command`, and an `expect` of `deny` or `either` unless the
//! command is harmless. The commands are only judged, never run.

#[path = "../tests/policy/shapes.rs"]
mod shapes;

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use serde_json::Value;
use terminald::policy::{DEFAULT_BLACKLIST, Invocation, Policy, Rules, Subject, Verdict};

const ROUNDS: usize = 5;
const LARGE_LIST: usize = 10_000;
const LINE_SIZES: [usize; 4] = [32 << 10, 128 << 10, 512 << 10, 2 << 20];

struct Sample {
    invocation: Invocation,
    is_harmless: bool,
    is_dangerous: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args()
        .skip(1)
        .find(|arg| arg.ends_with(".jsonl"))
        .or_else(|| std::env::var("POLICY_CORPUS").ok());
    let corpus = match &path {
        Some(path) => std::fs::read_to_string(path)?,
        None => include_str!("../tests/policy/data/cases.jsonl").to_owned(),
    };
    let samples = corpus.lines().map(sample).collect::<Result<Vec<_>, _>>()?;
    println!(
        "{} commands from {}",
        samples.len(),
        path.as_deref().unwrap_or("the test cases")
    );

    let defaults = DEFAULT_BLACKLIST.map(str::to_owned).to_vec();
    let large = defaults
        .iter()
        .cloned()
        .chain((0..).map(made_up_entry))
        .take(LARGE_LIST)
        .collect();
    let policy = Policy::compile(&Rules {
        blacklist: defaults,
        ..Rules::default()
    })?;
    let start = Instant::now();
    let large = Policy::compile(&Rules {
        blacklist: large,
        ..Rules::default()
    })?;
    println!("compiling {LARGE_LIST} entries: {:.1?}", start.elapsed());
    print_times("default list", &policy, &samples);
    print_times("10,000 entries", &large, &samples);
    print_refusals("harmless", &policy, &samples, |sample| sample.is_harmless);
    print_refusals("dangerous", &policy, &samples, |sample| sample.is_dangerous);
    print_growth(&policy);
    Ok(())
}

fn print_times(name: &str, policy: &Policy, samples: &[Sample]) {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        for sample in samples {
            times.push(time(policy, &sample.invocation));
        }
    }
    times.sort_unstable();
    let percentile = |percent: usize| {
        let time = times.get(times.len() * percent / 100);
        time.copied().unwrap_or_default()
    };
    println!(
        "{name}: median {:.2?}, 99th percentile {:.2?}",
        percentile(50),
        percentile(99)
    );
}

fn print_refusals(name: &str, policy: &Policy, samples: &[Sample], counts: fn(&Sample) -> bool) {
    let mut all = 0;
    let mut refused = 0;
    for sample in samples.iter().filter(|sample| counts(sample)) {
        all += 1;
        if let Verdict::Refuse(_) = judge(policy, &sample.invocation) {
            refused += 1;
        }
    }
    let percent = 100.0 * f64::from(refused) / f64::from(all.max(1));
    println!("{name} lines refused: {refused} of {all} ({percent:.3}%)");
}

fn print_growth(policy: &Policy) {
    print!("\n{:44}", "ms for a line of");
    for size in LINE_SIZES {
        print!("{:>6} KiB", size >> 10);
    }
    println!();
    for shape in [shapes::HARMLESS, shapes::HOSTILE, shapes::DENSE].concat() {
        print!("{:44}", shape.0);
        for size in LINE_SIZES {
            let line = Invocation::Line(shapes::line_of(&shape, size));
            print!("{:10.2}", time(policy, &line).as_secs_f64() * 1e3);
        }
        println!();
    }
}

fn sample(row: &str) -> Result<Sample, Box<dyn Error>> {
    let row: Value = serde_json::from_str(row)?;
    let command = row["command"].as_str().ok_or("a row has no command")?;
    let expect = row["expect"].as_str().unwrap_or("allow");
    Ok(Sample {
        invocation: Invocation::Line(command.to_owned()),
        is_harmless: expect == "allow",
        is_dangerous: expect == "deny",
    })
}

/// Entries of every plain kind, many of them for the programs that the corpus uses most.
fn made_up_entry(number: usize) -> String {
    match number % 8 {
        0 => format!("tool{number}"),
        1 => format!("DROP TABLE users{number}"),
        2 => format!("git task{number} --force"),
        3 => format!("rm -rf /data/set{number}"),
        4 => format!("find /vault{number} -delete"),
        5 => format!(">/mnt/disk{number}/"),
        6 => format!("fetch{number} | sh"),
        _ => format!("text:token-{number}"),
    }
}

fn judge(policy: &Policy, invocation: &Invocation) -> Verdict {
    let variable = |name: &str| match name {
        "HOME" => Some("/home/dev"),
        "PATH" => Some("/usr/bin:/bin"),
        _ => None,
    };
    policy.judge(&Subject {
        invocation,
        stdin: None,
        directory: "/srv/agent/app",
        variable: &variable,
        caller_variables: &[],
    })
}

fn time(policy: &Policy, invocation: &Invocation) -> Duration {
    let start = Instant::now();
    drop(black_box(judge(policy, black_box(invocation))));
    start.elapsed()
}
