//! Holds the policy to real bash.
//!
//! Each line is built at random around a program that only leaves a mark, from pieces that touch
//! nothing outside a temporary folder. If the policy allows a line, bash runs it, and the mark must
//! not appear.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use fastrand::Rng;
use tempfile::TempDir;
use terminald::policy::{Policy, Verdict, quote};

use crate::fixture::{allowlist, blacklist, line};

const SPELLINGS: &[&str] = &[
    "canary",
    "'canary'",
    "can\"ar\"y",
    "c\\anary",
    "$'\\x63anary'",
    "can\\\nary",
    "{canary,x}",
    "can${PATH:+}ary",
    "A=1 canary",
    "2>&1 canary",
];

/// `@C` is the inner code as it is, `@Q` the same as one quoted word, `@B` escaped for backticks,
/// `@N` a fresh name.
const RUNNING: &[&str] = &[
    "true && @C",
    "false || @C",
    "echo a#b; @C",
    "echo 'a\\'; @C",
    "# it's\n@C",
    "( @C\n)",
    "{ @C\n} | cat",
    "{ @C\n} & wait",
    "! { @C\n}",
    "if true; then @C\nfi",
    "case a in b) ;; a) @C\n;; esac",
    "for i in 1; do @C\ndone",
    "until @C\ntrue; do :; done",
    "@N() { @C\n}; @N",
    "echo $( @C\n)",
    "echo \"a $( @C\n) b\"",
    "echo \"$\\\n( @C\n)\"",
    "echo `@B`",
    "v=$( @C\n)",
    "v=(a $( @C\n))",
    "echo ${u:-$( @C\n)}",
    "echo \"${HOME#$( @C\n)}\"",
    "echo $(( $( { @C\n} >&2 ) + 1 ))",
    "[[ -n $( @C\n) ]]",
    "cat <( @C\n)",
    "cat <<< \"$( @C\n)\"",
    "cat <<@N\n'$( @C\n)'\n@N",
    "cat <<'@N'\n$(\n@N\n@C",
    "eval @Q",
    "command eval @Q",
    "bash -c @Q",
    "env A=1 timeout 9 bash -ec @Q",
    "bash -c 'eval \"$1\"' _ @Q",
    "bash <<< @Q",
    "bash <<'@N'\n@C\n@N",
    "echo @Q | bash",
    "printf '%s\\n' @Q | cat | bash -s",
    "source <(echo @Q)",
    "@N=@Q; eval \"$@N\"",
    "@N=@Q bash -c 'eval \"$@N\"'",
    "(trap @Q EXIT)",
    "echo a | xargs bash -c @Q",
    "find . -maxdepth 0 -exec bash -c @Q \\;",
];

const INERT: &[&str] = &[
    "echo @Q",
    ": @Q",
    "v=@Q",
    "cat <<< @Q",
    "cat <<'@N'\n@C\n@N",
    "echo \"$(cat <<'@N'\n@C\n@N\n)\"",
    "bash -c ':' @Q",
    "echo ${u:-@Q}",
];

/// Dropped into a line at random, to find where the policy's parser and bash's disagree. None can
/// make a loop or a path.
const NOISE: &[&str] = &[
    "'", "\"", "\\", "`", "$", "#", "\n", "\\\n", " ", ";", "}", "{", ")", "$(", "${u:-", "$'",
    "\t", "]", "<<x ",
];

const LISTED: &[&str] = &[
    "bash", "cat", "echo", "printf", "env", "find", "timeout", "xargs", "source", "trap",
];

struct Bench {
    folder: TempDir,
    mark: PathBuf,
}

impl Bench {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let (canary, mark) = (folder.path().join("canary"), folder.path().join("mark"));
        std::fs::write(
            &canary,
            format!("#!/bin/sh\n: > {}\n", quote(mark.to_str().unwrap())),
        )
        .unwrap();
        std::fs::set_permissions(&canary, std::fs::Permissions::from_mode(0o755)).unwrap();
        // Only these can be found, whatever the noise makes of a line.
        let path = std::env::var_os("PATH").unwrap();
        for name in ["bash", "cat", "env", "find", "timeout", "xargs"] {
            let found = std::env::split_paths(&path)
                .map(|folder| folder.join(name))
                .find(|file| file.is_file());
            std::os::unix::fs::symlink(found.unwrap(), folder.path().join(name)).unwrap();
        }
        std::fs::create_dir(folder.path().join("work")).unwrap();
        Self { folder, mark }
    }

    fn canary_runs(&self, text: &str) -> bool {
        let folder = self.folder.path();
        let mut bash = Command::new(folder.join("timeout"));
        bash.args(["20", "bash", "-c", text])
            .env_clear()
            .env("PATH", folder)
            .env("HOME", folder.join("work"));
        // Reading the output to its end waits for anything left in the background.
        bash.current_dir(folder.join("work"))
            .stdin(Stdio::null())
            .output()
            .unwrap();
        std::fs::remove_file(&self.mark).is_ok()
    }
}

fn build(random: &mut Rng) -> String {
    let mut code = (*random.choice(SPELLINGS).unwrap()).to_owned();
    for level in 0..random.usize(1..5) {
        let templates = if random.u8(..4) == 0 { INERT } else { RUNNING };
        let template = random
            .choice(templates)
            .unwrap()
            .replace("@N", &format!("n{level}"));
        let in_backticks = code
            .replace('\\', "\\\\")
            .replace('`', "\\`")
            .replace('$', "\\$");
        code = template
            .replace("@Q", &quote(&code))
            .replace("@B", &in_backticks)
            .replace("@C", &code);
    }
    code
}

fn mangle(random: &mut Rng) -> String {
    // Without a function or a loop, no mangling can make a line run for long.
    let mut text = std::iter::repeat_with(|| build(random))
        .find(|text| !text.contains("()") && !text.contains("until"))
        .unwrap();
    for _ in 0..random.usize(1..3) {
        text.insert_str(random.usize(..=text.len()), random.choice(NOISE).unwrap());
    }
    text
}

/// `CANARY_SEED` and `CANARY_LINES` ask for another or a longer run.
fn check(policy: &Policy, generate: fn(&mut Rng) -> String) {
    let setting =
        |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (bench, mut random) = (Bench::new(), Rng::with_seed(setting("CANARY_SEED", 1)));
    let (mut allowed, mut rightly_refused, mut escapes) = (0, 0, Vec::new());
    for _ in 0..setting("CANARY_LINES", 2000) {
        let text = generate(&mut random);
        if matches!(line(&text).judge(policy), Verdict::Allow(_)) {
            allowed += 1;
            escapes.extend(bench.canary_runs(&text).then_some(text));
        } else if rightly_refused < 20 {
            rightly_refused += usize::from(bench.canary_runs(&text));
        }
    }
    assert!(
        escapes.is_empty(),
        "the canary ran in {} allowed lines: {escapes:#?}",
        escapes.len()
    );
    assert!(
        allowed >= 100 && rightly_refused == 20,
        "too few of each kind: {allowed}, {rightly_refused}"
    );
}

#[test]
fn the_canary_never_runs_in_a_line_that_the_blacklist_allows() {
    check(&blacklist(&["cmd:canary"]), build);
}

#[test]
fn the_canary_never_runs_in_a_line_that_the_allowlist_allows() {
    check(&allowlist(LISTED), build);
}

#[test]
fn the_canary_never_runs_in_a_mangled_line_that_the_allowlist_allows() {
    check(&allowlist(LISTED), mangle);
}
