//! Measures the service with a native client. `cargo bench --bench service -- [SECTION…]` runs some or all sections.
//!
//! Whatever is compared is measured in turns, so that a change in the machine's load reaches every side.
#![allow(
    clippy::unwrap_used,
    reason = "a benchmark that cannot go on should stop"
)]

#[cfg(target_os = "linux")]
#[path = "../../tests/service/harness/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod harness;

#[cfg(target_os = "linux")]
mod baseline;
#[cfg(target_os = "linux")]
mod measure;
#[cfg(target_os = "linux")]
mod targets;
#[cfg(target_os = "linux")]
mod wide;

#[cfg(target_os = "linux")]
fn main() {
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if chosen == [baseline::ARGUMENT] {
        return baseline::serve();
    }
    let wants = |section| chosen.is_empty() || chosen.iter().any(|it| it == section);
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(async {
            macro_rules! sections {
            ($($module:ident::$section:ident),*) => {$(
                if wants(stringify!($section)) {
                    println!("\n## {}", stringify!($section));
                    $module::$section().await;
                }
            )*};
        }
            sections!(
                targets::latency,
                targets::throughput,
                targets::streaming,
                targets::start,
                wide::interfaces,
                wide::scale
            );
        });
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("This benchmark needs Linux.");
}
