//! Timing, and what every side has in common.

use std::{
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use futures_util::future::LocalBoxFuture;

use crate::harness::*;

/// With no locale to load, a command is as short as it gets, which is the hardest case for a service.
pub const ENVIRONMENT: [(&str, &str); 2] = [("PATH", "/usr/bin:/bin"), ("LANG", "C")];
const TURNS: usize = 10;

/// A default server. It has the real home folder, whose size decides how many rules the sandbox has.
pub fn setup() -> Setup {
    let home = std::env::home_dir().unwrap();
    let setup =
        Setup::inside(Path::new(env!("CARGO_TARGET_TMPDIR"))).env("HOME", home.to_str().unwrap());
    ENVIRONMENT
        .into_iter()
        .fold(setup, |setup, (name, value)| setup.env(name, value))
}

/// The floor: a program started with no service, with pipes for its output.
pub fn bare(argv: &[&str]) -> Command {
    let mut command = Command::new(argv[0]);
    command
        .args(&argv[1..])
        .env_clear()
        .envs(ENVIRONMENT)
        .stdin(Stdio::null())
        .stdout(Stdio::piped());
    command
}

pub type Side<'a> = (&'a str, Box<dyn Fn() -> LocalBoxFuture<'a, ()> + 'a>);

pub fn side<'a, F: Future + 'a>(name: &'a str, call: impl Fn() -> F + 'a) -> Side<'a> {
    (
        name,
        Box::new(move || Box::pin(futures_util::FutureExt::map(call(), drop))),
    )
}

pub async fn seconds(call: impl Future) -> f64 {
    let begun = Instant::now();
    call.await;
    begun.elapsed().as_secs_f64()
}

pub fn quantile(samples: &mut [f64], fraction: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * fraction).round() as usize]
}

/// The median time of each side, in seconds, after one call to warm it up.
pub async fn medians(sides: &[Side<'_>], calls: usize) -> Vec<f64> {
    let mut samples = vec![Vec::new(); sides.len()];
    for (_, call) in sides {
        call().await;
    }
    for _ in 0..TURNS.min(calls) {
        for ((_, call), samples) in sides.iter().zip(&mut samples) {
            for _ in 0..calls.div_ceil(TURNS) {
                samples.push(seconds(call()).await);
            }
        }
    }
    samples
        .iter_mut()
        .map(|samples| quantile(samples, 0.5))
        .collect()
}

/// Prints each side's median, and its ratio to the first.
pub async fn compare(title: &str, sides: &[Side<'_>], calls: usize) {
    println!("{title}");
    let medians = medians(sides, calls).await;
    for ((name, _), median) in sides.iter().zip(&medians) {
        println!(
            "  {name:<28} {:>10.3} ms {:>7.2}x",
            median * 1e3,
            median / medians[0]
        );
    }
}
