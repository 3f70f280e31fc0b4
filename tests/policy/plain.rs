//! Direct execution and the entries of each list agree on what one plain command is.

use terminald::policy::{Policy, Rules, Verdict};

use crate::fixture::{
    allowlist, assert_allows, assert_refuses, blacklist, compile, defaults, line, strings,
};

/// How a text compares with the plain command `uname -a`.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Same,
    /// It has a reserved word in front.
    Modified,
    /// It runs in the background, which a blacklist does not tell apart.
    Background,
    More,
}

const AWKWARD: &[(&str, Kind)] = &[
    ("uname -a", Kind::Same),
    ("  'uname' \"-a\"\n", Kind::Same),
    ("uname -a;", Kind::Same),
    ("uname -a # note", Kind::Same),
    ("uname \\\n -a", Kind::Same),
    ("time uname -a", Kind::Modified),
    ("time -p uname -a", Kind::Modified),
    ("! uname -a", Kind::Modified),
    ("! time uname -a;", Kind::Modified),
    ("uname -a &", Kind::Background),
    ("time uname -a &", Kind::More),
    ("uname -a > out", Kind::More),
    ("< in uname -a", Kind::More),
    ("uname -a 2>&1", Kind::More),
    ("uname -a <<< x", Kind::More),
    ("A=1 uname -a", Kind::More),
    ("uname -a; id", Kind::More),
    ("uname -a && id", Kind::More),
    ("uname -a | wc", Kind::More),
    ("uname -a\nid", Kind::More),
    ("(uname -a)", Kind::More),
    ("{ uname -a; }", Kind::More),
    ("coproc uname -a", Kind::More),
    ("uname -a $(id)", Kind::More),
];

fn allows_plain_command(policy: &Policy) -> bool {
    let verdict = line("uname -a").judge(policy);
    matches!(verdict, Verdict::Allow(permit) if !permit.needs_confirmation)
}

#[test]
fn only_a_plain_command_is_executed_directly() {
    for &(text, kind) in AWKWARD {
        let expected = (kind == Kind::Same).then(|| strings(&["uname", "-a"]));
        assert_eq!(line(text).permit(&defaults()).direct, expected, "{text}");
    }
}

#[test]
fn an_allowlist_entry_allows_no_more_than_it_says() {
    for &(text, kind) in AWKWARD {
        let compiled = Policy::compile(&Rules {
            allowlist: Some(strings(&[text])),
            ..Rules::default()
        });
        let loads = matches!(kind, Kind::Same | Kind::Modified);
        assert_eq!(compiled.is_ok(), loads, "{text}");
        if let Ok(policy) = compiled {
            line(text).permit(&policy);
            assert_eq!(allows_plain_command(&policy), kind == Kind::Same, "{text}");
        }
    }
}

#[test]
fn a_whitelist_entry_confirms_no_more_than_it_says() {
    for &(text, kind) in AWKWARD {
        let policy = compile(Rules {
            whitelist: Some(strings(&[text])),
            ..Rules::default()
        });
        assert_eq!(allows_plain_command(&policy), kind == Kind::Same, "{text}");
    }
}

#[test]
fn a_blacklist_entry_refuses_no_more_than_it_says() {
    for &(text, kind) in AWKWARD {
        let policy = blacklist(&[text]);
        if kind != Kind::More {
            line(text).refusal(&policy);
        }
        let names_plain_command = matches!(kind, Kind::Same | Kind::Background);
        assert_eq!(
            allows_plain_command(&policy),
            !names_plain_command,
            "{text}"
        );
    }
}

#[test]
fn an_entry_that_begins_with_time_lists_only_the_timed_command() {
    assert_allows(
        &allowlist(&["time uname", "time timeout 5 make", "timeout", "ls"]),
        r"
        time uname -a
        time -p uname
        \time uname
        time ls
        time uname | ls
        time timeout 5 make
        ",
    );
    assert_refuses(
        &allowlist(&["time uname", "time", "timeout", "ls"]),
        "
        uname
        ! uname
        time id
        time ls; uname
        time ls | uname
        time ls $(uname)
        time a=1; uname
        LANG=$(time b=1) uname
        time timeout 5 uname
        time { uname; }
        ",
    );
}
