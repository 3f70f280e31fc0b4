//! Feeds arbitrary text to the policy as a line, as arguments, as typed input and as an entry.
//! Nothing is executed.
//!
//! `cargo fuzz run -s none policy -- -dict=fuzz/shell.dict -max_total_time=600 -timeout=5`

#![no_main]

#[allow(
    dead_code,
    unused_imports,
    reason = "a library's interface, of which this program uses a part"
)]
#[path = "../../src/policy/mod.rs"]
mod policy;

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use policy::{
    DEFAULT_BLACKLIST, Dialect, Invocation, Permit, Policy, Rules, ShellInput, Subject, Verdict,
};

const DIRECTORY: &str = "/srv/app";
const MORE_ENTRIES: [&str; 8] = [
    "git push -f",
    "DROP TABLE",
    "~/.ssh",
    "text:zzz",
    "re:q{3}",
    "cat | nc",
    "cd /x && ls",
    "echo > /etc/",
];

static POLICIES: LazyLock<[Policy; 2]> = LazyLock::new(|| {
    let blacklist: Vec<String> = DEFAULT_BLACKLIST
        .into_iter()
        .chain(MORE_ENTRIES)
        .map(str::to_owned)
        .collect();
    [Dialect::Bash, Dialect::Cmd].map(|dialect| {
        let rules = Rules {
            blacklist: blacklist.clone(),
            whitelist: Some(Vec::new()),
            dialect,
            ..Rules::default()
        };
        Policy::compile(&rules).expect("the entries are valid")
    })
});

/// Judges, and checks that a refusal is well formed.
fn judge(policy: &Policy, invocation: &Invocation, stdin: Option<&[u8]>) -> Option<Permit> {
    let variable = |name: &str| match name {
        "HOME" => Some("/home/é"),
        "X" => Some("a b"),
        _ => None,
    };
    let subject = Subject {
        invocation,
        stdin,
        directory: DIRECTORY,
        variable: &variable,
        caller_variables: &[],
    };
    match policy.judge(&subject) {
        Verdict::Allow(permit) => Some(permit),
        Verdict::Refuse(refusal) => {
            assert!(refusal.message.len() < 900);
            assert!(
                refusal
                    .span
                    .is_none_or(|span| invocation.text().get(span).is_some())
            );
            None
        }
    }
}

fn as_line(text: &str) {
    let line = Invocation::Line(text.to_owned());
    let Some(permit) = judge(&POLICIES[0], &line, None) else {
        return;
    };
    if let Some(argv) = permit.direct {
        // Quoting the words again must give the same words.
        let requoted = Invocation::Line(Invocation::Argv(argv.clone()).text().into_owned());
        let again = judge(&POLICIES[0], &requoted, None).and_then(|permit| permit.direct);
        assert!(again.is_none_or(|again| again == argv));
    }
    if !permit.whitelist_additions.is_empty() {
        let rules = Rules {
            whitelist: Some(permit.whitelist_additions),
            ..Rules::default()
        };
        let permit = judge(
            &Policy::compile(&rules).expect("there is no blacklist"),
            &line,
            None,
        );
        assert!(
            permit.is_some_and(|permit| !permit.needs_confirmation),
            "always allow must pass the line"
        );
    }
}

/// The first line is the arguments, and the rest their input.
fn as_arguments(policy: &Policy, text: &str) {
    let (words, stdin) = text.split_once('\n').unwrap_or((text, ""));
    let argv = Invocation::Argv(words.split(' ').map(str::to_owned).collect());
    judge(policy, &argv, Some(stdin.as_bytes()));
}

fn as_typed_input(policy: &Policy, bytes: &[u8]) {
    let mut input = ShellInput::default();
    for write in bytes.chunks(7) {
        let pending = input.pending_bytes();
        if input.check_write(policy, DIRECTORY, write).is_err() {
            assert_eq!(
                input.pending_bytes(),
                pending,
                "a refused write changes nothing"
            );
        }
    }
    let _verdict = input.check_close(policy, DIRECTORY);
}

/// The first line is an entry, and the rest a line to judge by it.
fn as_entry(text: &str) {
    let (entry, line) = text.split_once('\n').unwrap_or((text, ""));
    for dialect in [Dialect::Bash, Dialect::Cmd] {
        let rules = Rules {
            blacklist: vec![entry.to_owned()],
            dialect,
            ..Rules::default()
        };
        let _words = rules.listed_words(entry, "~");
        let compiled = Policy::compile(&rules);
        let is_described_as_error = rules.blacklist_readings()[0].starts_with("blacklist entry");
        assert_eq!(compiled.is_err(), is_described_as_error);
        if let Ok(policy) = compiled {
            judge(&policy, &Invocation::Line(line.to_owned()), None);
        }
    }
}

fuzz_target!(|data: &[u8]| {
    let Some((mode, bytes)) = data.split_last() else {
        return;
    };
    let text = String::from_utf8_lossy(bytes);
    let policy = &POLICIES[usize::from(mode & 1)];
    match mode {
        0 | 1 => as_arguments(policy, &text),
        2 | 3 => as_typed_input(policy, bytes),
        4 => as_entry(&text),
        5 => {
            judge(policy, &Invocation::Line(text.to_string()), None);
        }
        _ => as_line(&text),
    }
});
