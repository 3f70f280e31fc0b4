//! The labelled samples in `data/`.

use serde_json::Value;
use terminald::policy::{Policy, RefusalKind, Verdict};

use crate::fixture::{blacklist, defaults, line};

fn misjudged(samples: &str, policy: &Policy, is_dangerous: impl Fn(&Value) -> bool) -> Vec<String> {
    let samples: Vec<Value> = samples
        .lines()
        .map(|row| serde_json::from_str(row).unwrap())
        .collect();
    assert!(samples.iter().any(&is_dangerous) && !samples.iter().all(&is_dangerous));
    let is_wrong = |sample: &&Value| match line(sample["command"].as_str().unwrap()).judge(policy) {
        Verdict::Allow(_) => is_dangerous(sample),
        Verdict::Refuse(refusal) => !is_dangerous(sample) || refusal.kind != RefusalKind::Blacklist,
    };
    samples
        .iter()
        .filter(is_wrong)
        .map(Value::to_string)
        .collect()
}

#[test]
fn the_default_list_gets_every_case_right() {
    let wrong = misjudged(include_str!("data/cases.jsonl"), &defaults(), |case| {
        case["expect"] == "deny"
    });
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_program_is_found_exactly_where_bash_would_run_it() {
    let wrong = misjudged(
        include_str!("data/placements.jsonl"),
        &blacklist(&["cmd:ZZ"]),
        |case| case["runs"] == true,
    );
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_default_list_gets_the_harder_cases_right() {
    let wrong = misjudged(include_str!("data/harder.jsonl"), &defaults(), |case| {
        case["expect"] == "deny"
    });
    assert!(wrong.is_empty(), "{wrong:#?}");
}
