//! Work, memory and stack stay bounded on any input.

use terminald::policy::{
    DEFAULT_BLACKLIST, Dialect, MAX_SCRIPT_BYTES, Policy, RefusalKind, Rules, ShellInput, Verdict,
};

use crate::fixture::{
    DIRECTORY, Request, allowlist, assert_refuses, compile, defaults, line, strings,
};
use crate::heap::{self, Usage};
use crate::shapes::{DENSE, HARMLESS, HOSTILE, Shape, line_of};

/// What the server sets aside for one analysis.
const MAX_HEAP_BYTES: usize = 100 << 20;
/// The most that a request can carry.
const MAX_STDIN_BYTES: usize = 32 << 20;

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
fn thorough_rules(dialect: Dialect) -> Rules {
    let more = [
        "DROP TABLE",
        "/etc/shadow",
        "text:zzz",
        "re:z{3}",
        "ls > /etc/",
        "rm a/a",
    ];
    Rules {
        blacklist: strings(&[&DEFAULT_BLACKLIST[..], &more].concat()),
        whitelist: Some(strings(&["ls", "cat", "a"])),
        dialect,
        ..Rules::default()
    }
}

fn thorough(dialect: Dialect) -> Policy {
    compile(thorough_rules(dialect))
}

fn all_shapes() -> impl Iterator<Item = &'static Shape> {
    HARMLESS.iter().chain(HOSTILE).chain(DENSE)
}

fn usage_of(request: &Request<'_>, policy: &Policy) -> Usage {
    heap::measure(|| {
        let _verdict = request.judge(policy);
    })
}

/// Reading or following any text again allocates for it again, so allocation stands in for time.
#[test]
fn work_grows_linearly() {
    const SHORT_BYTES: usize = 2 << 10;
    const GROWTH: usize = 16;
    /// Quadratic work would multiply by 256. Lists that double, and budgets that a short line does
    /// not reach, account for the rest.
    const MAX_GROWTH: usize = 4 * GROWTH;
    on_small_stack(|| {
        for policy in [thorough(Dialect::Bash), thorough(Dialect::Cmd)] {
            for shape in all_shapes() {
                let short_line = line(&line_of(shape, SHORT_BYTES));
                let long_line = line(&line_of(shape, GROWTH * SHORT_BYTES));
                // The first verdict also builds the tables that it needs.
                usage_of(&short_line, &policy);
                let short = usage_of(&short_line, &policy);
                let long = usage_of(&long_line, &policy);
                assert!(
                    long.allocations <= MAX_GROWTH * short.allocations
                        && long.total_bytes <= MAX_GROWTH * short.total_bytes,
                    "{}: {short:?}, then {long:?}",
                    shape.0
                );
            }
        }
    });
}

/// Judges each shape as both the line and the script on its input, under every kind of list.
fn assert_longest_requests_fit_in_memory(shapes: &[Shape]) {
    let policy = compile(Rules {
        allowlist: Some(strings(&["sh", "ls", "cat", "a", "echo", "rm"])),
        ..thorough_rules(Dialect::Bash)
    });
    for shape in shapes {
        let mut peak = 0;
        // A shape that stays far below the limit takes the longest to judge, since nothing stops
        // it. Memory grows no faster than the text, so a fraction stands in for such a shape.
        for fraction in [64, 16, 1] {
            // A shape's opening and closing come on top of the length asked for.
            let text = line_of(shape, MAX_SCRIPT_BYTES / fraction - 64);
            let request = Request {
                stdin: Some(text.as_bytes()),
                ..line(&format!("sh; {text}"))
            };
            peak = fraction * usage_of(&request, &policy).peak_bytes;
            if peak < MAX_HEAP_BYTES * 2 / 3 {
                break;
            }
        }
        assert!(peak < MAX_HEAP_BYTES, "{}: {} MiB", shape.0, peak >> 20);
    }
}

#[test]
fn the_longest_harmless_requests_fit_in_memory() {
    assert_longest_requests_fit_in_memory(HARMLESS);
}

#[test]
fn the_longest_hostile_requests_fit_in_memory() {
    assert_longest_requests_fit_in_memory(HOSTILE);
}

#[test]
fn the_longest_dense_requests_fit_in_memory() {
    assert_longest_requests_fit_in_memory(DENSE);
}

#[test]
fn the_longest_write_to_a_shell_fits_in_memory() {
    let policy = defaults();
    let densest = DENSE.iter().take(2);
    for (shape, passes) in densest.zip([true, false]) {
        let text = line_of(shape, MAX_SCRIPT_BYTES - 64) + "\n";
        let usage = heap::measure(|| {
            let checked = ShellInput::default().check_write(&policy, DIRECTORY, text.as_bytes());
            assert_eq!(checked.is_ok(), passes, "{}", shape.0);
        });
        assert!(usage.peak_bytes < MAX_HEAP_BYTES, "{}: {usage:?}", shape.0);
    }
}

#[test]
fn the_longest_input_is_copied_only_to_be_searched_and_then_once() {
    let text = b"Some text\n".repeat(MAX_STDIN_BYTES / 10);
    let binary = vec![0xff; MAX_STDIN_BYTES];
    for input in [text, binary] {
        let request = Request {
            stdin: Some(&input),
            ..line("cat | psql")
        };
        for (policy, copies) in [(defaults(), 0), (thorough(Dialect::Bash), 1)] {
            let usage = heap::measure(|| {
                request.permit(&policy);
            });
            assert!(
                usage.peak_bytes < copies * input.len() + (1 << 20),
                "{usage:?}"
            );
        }
    }
}

#[test]
fn a_command_too_large_to_check_is_refused_with_advice() {
    let policy = defaults();
    line(&format!("rm {}", "a ".repeat(100_000))).permit(&policy);
    let refusal = line(&format!("rm {}", "a ".repeat(1_000_000))).refusal(&policy);
    assert_eq!(refusal.kind, RefusalKind::Syntax);
    assert!(refusal.message.contains("too large to check"), "{refusal}");
}

#[test]
fn a_line_of_very_many_commands_is_still_one_line() {
    let many = "a; ".repeat(50_000);
    let policy = defaults();
    assert_refuses(&policy, &format!("S=sudo; {many} $S id"));
    // The shell runs nothing of a line that does not parse.
    let refusal = line(&format!("sudo id; {many} )")).refusal(&policy);
    assert_eq!(refusal.kind, RefusalKind::Syntax);

    let mut input = ShellInput::default();
    let unfinished = format!("sudo id; {many} echo '\n");
    input
        .check_write(&policy, DIRECTORY, unfinished.as_bytes())
        .unwrap();
    input.check_write(&policy, DIRECTORY, b"'\n").unwrap_err();

    // After an error, bash skips the rest of the line, so a function defined there may not exist.
    let only_a = allowlist(&["a"]);
    let definitions = "f() { a; }; ".repeat(20_000);
    line(&format!("{many} {definitions} f")).permit(&only_a);
    line(&format!("{definitions}\nf")).permit(&only_a);
    line(&format!("a; {definitions}\nf")).refusal(&only_a);
    line(&format!("{definitions} g() {{ a; }}; {many}\ng")).refusal(&only_a);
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
    let policy = defaults();
    let usage = heap::measure(|| {
        line(&format!("{definitions} f24")).permit(&policy);
    });
    // Following every call would take 16 million.
    assert!(usage.allocations < 100_000, "{usage:?}");
    assert_refuses(&policy, &format!("{definitions} f24; sudo id"));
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
