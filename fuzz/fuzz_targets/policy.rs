//! Feeds arbitrary text to the policy as a line, as arguments, as typed input and as an entry. Nothing is executed.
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
    let variable = |name: &str| {
        [("HOME", "/home/é"), ("X", "a b")]
            .iter()
            .find(|it| it.0 == name)
            .map(|it| it.1)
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

fuzz_target!(|data: &[u8]| {
    let Some((mode, bytes)) = data.split_last() else {
        return;
    };
    let text = String::from_utf8_lossy(bytes);
    let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let policy = &POLICIES[usize::from(mode & 1)];
    match mode {
        0 | 1 => drop(judge(
            policy,
            &Invocation::Argv(first.split(' ').map(str::to_owned).collect()),
            Some(rest.as_bytes()),
        )),
        2 | 3 => {
            let mut input = ShellInput::default();
            bytes
                .chunks(7)
                .for_each(|write| drop(input.check_write(policy, DIRECTORY, write)));
            drop(input.check_close(policy, DIRECTORY));
        }
        4 => {
            let rules = Rules {
                blacklist: vec![first.to_owned()],
                ..Rules::default()
            };
            drop(rules.listed_words(first, "~"));
            drop(
                Rules {
                    dialect: Dialect::Cmd,
                    ..Rules::default()
                }
                .listed_words(first, "~"),
            );
            let compiled = Policy::compile(&rules);
            assert_eq!(
                compiled.is_err(),
                rules.blacklist_readings()[0].starts_with("blacklist entry")
            );
            compiled
                .iter()
                .for_each(|policy| drop(judge(policy, &Invocation::Line(rest.to_owned()), None)));
        }
        5 => drop(judge(policy, &Invocation::Line(text.to_string()), None)),
        _ => as_line(&text),
    }
});
