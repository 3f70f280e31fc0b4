//! Policies and requests for the tests, and assertions over tables of lines.

use terminald::policy::{
    DEFAULT_BLACKLIST, Invocation, Permit, Policy, Refusal, Rules, Subject, Verdict,
};

pub const DIRECTORY: &str = "/srv/agent/app";
const ENVIRONMENT: [(&str, &str); 3] = [
    ("HOME", "/home/dev"),
    ("PATH", "/usr/bin:/bin"),
    ("USER", "dev"),
];

pub fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.to_owned()).collect()
}

pub fn compile(rules: Rules) -> Policy {
    Policy::compile(&rules).unwrap()
}

pub fn blacklist(entries: &[&str]) -> Policy {
    compile(Rules {
        blacklist: strings(entries),
        ..Rules::default()
    })
}

pub fn defaults() -> Policy {
    blacklist(&DEFAULT_BLACKLIST)
}

pub fn allowlist(entries: &[&str]) -> Policy {
    compile(Rules {
        allowlist: Some(strings(entries)),
        ..Rules::default()
    })
}

pub struct Request<'a> {
    pub invocation: Invocation,
    pub stdin: Option<&'a [u8]>,
    pub directory: &'a str,
    /// Set by the caller, on top of the server's own.
    pub variables: &'a [(&'a str, &'a str)],
}

pub fn line(text: &str) -> Request<'static> {
    Request {
        invocation: Invocation::Line(text.to_owned()),
        stdin: None,
        directory: DIRECTORY,
        variables: &[],
    }
}

pub fn argv(words: &[&str]) -> Request<'static> {
    Request {
        invocation: Invocation::Argv(strings(words)),
        ..line("")
    }
}

impl Request<'_> {
    pub fn judge(&self, policy: &Policy) -> Verdict {
        let names: Vec<&str> = self.variables.iter().map(|(name, _)| *name).collect();
        policy.judge(&Subject {
            invocation: &self.invocation,
            stdin: self.stdin,
            directory: self.directory,
            variable: &|name| {
                self.variables
                    .iter()
                    .chain(&ENVIRONMENT)
                    .find(|(known, _)| *known == name)
                    .map(|(_, value)| *value)
            },
            caller_variables: &names,
        })
    }

    #[track_caller]
    pub fn permit(&self, policy: &Policy) -> Permit {
        match self.judge(policy) {
            Verdict::Allow(permit) => permit,
            Verdict::Refuse(refusal) => panic!("{:?} was refused: {refusal}", self.invocation),
        }
    }

    #[track_caller]
    pub fn refusal(&self, policy: &Policy) -> Refusal {
        match self.judge(policy) {
            Verdict::Allow(_) => panic!("{:?} was allowed", self.invocation),
            Verdict::Refuse(refusal) => refusal,
        }
    }
}

/// The lines of a table, one to a row, with `⏎` for a newline and `⇥` for a tab.
pub fn rows(table: &str) -> Vec<String> {
    let rows = table.lines().map(str::trim).filter(|row| !row.is_empty());
    rows.map(|row| row.replace('⏎', "\n").replace('⇥', "\t"))
        .collect()
}

#[track_caller]
fn assert_none_wrong(table: &str, wrong: impl Fn(&str) -> Option<String>) {
    let rows = rows(table);
    assert!(!rows.is_empty());
    let failures: Vec<String> = rows
        .iter()
        .filter_map(|row| Some(format!("{row:?}: {}", wrong(row)?)))
        .collect();
    assert!(
        failures.is_empty(),
        "{} of {} are wrong:\n{}",
        failures.len(),
        rows.len(),
        failures.join("\n")
    );
}

#[track_caller]
pub fn assert_allows(policy: &Policy, table: &str) {
    assert_none_wrong(table, |row| match line(row).judge(policy) {
        Verdict::Allow(_) => None,
        Verdict::Refuse(refusal) => Some(refusal.message),
    });
}

/// A line that merely fails to parse does not count as refused.
#[track_caller]
pub fn assert_refuses(policy: &Policy, table: &str) {
    assert_none_wrong(table, |row| match line(row).judge(policy) {
        Verdict::Allow(_) => Some("allowed".to_owned()),
        Verdict::Refuse(refusal) => {
            (refusal.kind == terminald::policy::RefusalKind::Syntax).then_some(refusal.message)
        }
    });
}
