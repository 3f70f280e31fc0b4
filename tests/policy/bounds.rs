//! Time and stack stay bounded on any input.

use std::time::{Duration, Instant};

use terminald::policy::{DEFAULT_BLACKLIST, Dialect, Policy, RefusalKind, Rules, Verdict};

use crate::fixture::{assert_refuses, compile, defaults, line, strings};
use crate::shapes::{HARMLESS, HOSTILE, line_of};

/// Half of what the server gives its threads.
const STACK_BYTES: usize = 2 << 20;

fn on_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new()
        .stack_size(STACK_BYTES)
        .spawn(test)
        .unwrap()
        .join()
        .unwrap();
}

/// Uses every kind of entry, and both traces.
fn thorough(dialect: Dialect) -> Policy {
    let blacklist = strings(
        &[
            &DEFAULT_BLACKLIST[..],
            &[
                "DROP TABLE",
                "/etc/shadow",
                "text:zzz",
                "re:z{3}",
                "ls > /etc/",
            ],
        ]
        .concat(),
    );
    compile(Rules {
        blacklist,
        whitelist: Some(strings(&["ls", "cat", "a"])),
        dialect,
        ..Rules::default()
    })
}

fn time(policy: &Policy, text: &str) -> Duration {
    let (request, start) = (line(text), Instant::now());
    drop(request.judge(policy));
    start.elapsed()
}

#[test]
fn time_grows_linearly() {
    const GROWTH: usize = 16;
    on_small_stack(|| {
        for policy in [thorough(Dialect::Bash), thorough(Dialect::Cmd)] {
            for shape in HARMLESS.iter().chain(HOSTILE) {
                let (short, long) = (line_of(shape, 8 << 10), line_of(shape, GROWTH * (8 << 10)));
                // Quadratic time would multiply by 256. The slack and the retries are for a busy machine.
                let is_linear = || {
                    time(&policy, &long)
                        < time(&policy, &short) * 4 * GROWTH as u32 + Duration::from_millis(50)
                };
                assert!((0..3).any(|_| is_linear()), "{}", shape.0);
            }
        }
    });
}

#[test]
fn length_alone_is_no_reason_to_refuse_and_hides_nothing() {
    let policy = defaults();
    for shape in HARMLESS {
        let refusal = line(&(line_of(shape, 128 << 10) + "\nsudo id")).refusal(&policy);
        assert_eq!(
            refusal.entry.as_deref(),
            Some("sudo "),
            "{}: {refusal}",
            shape.0
        );
    }
}

#[test]
fn nesting_is_followed_to_its_limit_and_refused_past_it() {
    on_small_stack(|| {
        let policy = defaults();
        for (opening, closing) in [
            ("echo $(", ")"),
            ("( ", " )"),
            ("if a; then ", "; fi"),
            ("env ", ""),
            ("echo \"${a:-$(", ")}\""),
            ("eval ", ""),
        ] {
            for depth in 1..200 {
                let text = [&opening.repeat(depth), "sudo id", &closing.repeat(depth)].concat();
                let kind = line(&text).refusal(&policy).kind;
                assert!(depth > 30 || kind == RefusalKind::Blacklist, "{text}");
                assert!(depth <= 64 || kind == RefusalKind::Syntax, "{text}");
            }
        }
    });
}

#[test]
fn functions_that_double_at_each_call_are_not_followed_forever() {
    let definitions: String = (1..25)
        .map(|n| format!("f{n}() {{ f{m}; f{m}; }}; ", m = n - 1))
        .collect();
    let start = Instant::now();
    assert!(matches!(
        line(&format!("{definitions} f24")).judge(&defaults()),
        Verdict::Allow(_)
    ));
    assert_refuses(&defaults(), &format!("{definitions} f24; sudo id"));
    assert!(start.elapsed() < Duration::from_secs(10));
}

#[test]
fn mangled_lines_get_a_well_formed_verdict() {
    let samples = include_str!("data/cases.jsonl")
        .lines()
        .chain(include_str!("data/placements.jsonl").lines());
    let command = |row| {
        serde_json::from_str::<serde_json::Value>(row).unwrap()["command"]
            .as_str()
            .unwrap()
            .chars()
            .collect()
    };
    let samples: Vec<Vec<char>> = samples.map(command).collect();
    let noise: Vec<char> = "'\"`$(){}[]<>|&;\\\n #=~*%^!-é語\0".chars().collect();
    let mut random = fastrand::Rng::with_seed(1);
    let policies = [thorough(Dialect::Bash), thorough(Dialect::Cmd)];
    for _ in 0..20_000 {
        let mut text = random.choice(&samples).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..=text.len());
            let other = random.choice(&samples).unwrap();
            let insert = if random.bool() {
                vec![*random.choice(&noise).unwrap()]
            } else {
                other[random.usize(..other.len())..].to_vec()
            };
            text.splice(at..(at + random.usize(..3)).min(text.len()), insert);
        }
        let text: String = text.into_iter().collect();
        if let Verdict::Refuse(refusal) = line(&text).judge(random.choice(&policies).unwrap()) {
            assert!(
                refusal.message.len() < 900
                    && refusal.span.is_none_or(|span| text.get(span).is_some()),
                "{text:?}"
            );
        }
    }
}
