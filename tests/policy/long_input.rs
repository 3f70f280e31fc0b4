//! Standard input longer than a script may be: refused as code, allowed as data.

use terminald::policy::{MAX_SCRIPT_BYTES, Policy, RefusalKind, Verdict};

use crate::fixture::{Request, argv, blacklist, defaults, line, rows};

/// `ending` after one long comment, `bytes` in all.
fn input_of(bytes: usize, ending: &str) -> Vec<u8> {
    let comment = "#".repeat(bytes - ending.len() - 1);
    format!("{comment}\n{ending}").into_bytes()
}

fn fed<'a>(text: &str, stdin: &'a [u8]) -> Request<'a> {
    Request {
        stdin: Some(stdin),
        ..line(text)
    }
}

#[test]
fn input_that_would_be_run_has_the_limit_of_a_line() {
    let readers = r#"
        sh
        bash -s a
        cat | sh
        tee log | head -1 | bash
        bash -c 'env sh'
        sh <&0
        sh /dev/stdin
        source /dev/stdin
        . <(cat)
        eval "$(cat)"
        eval "echo $(cat)"
        sh -c "$(cat)"
        $(cat)
        read -r x; $x
        ssh host
        xargs rm
        cat | xargs -I{} sh -c {}
        parallel
        python3
        cat | node -
        python3 -c "$(cat)"
    "#;
    let policy = defaults();
    let short = input_of(100, "ls");
    let too_long = input_of(MAX_SCRIPT_BYTES + 1, "ls");
    for text in rows(readers) {
        fed(&text, &short).permit(&policy);
        let refusal = fed(&text, &too_long).refusal(&policy);
        assert_eq!(refusal.kind, RefusalKind::Syntax, "{text}");
        assert!(refusal.message.contains("limit is 2 MiB"), "{refusal}");
    }
    let shell = Request {
        stdin: Some(&too_long),
        ..argv(&["sh"])
    };
    assert_eq!(shell.refusal(&policy).kind, RefusalKind::Syntax);
}

#[test]
fn a_script_of_exactly_the_limit_is_judged_to_its_end() {
    let policy = defaults();
    fed("sh", &input_of(MAX_SCRIPT_BYTES, "ls")).permit(&policy);
    let refusal = fed("sh", &input_of(MAX_SCRIPT_BYTES, "sudo id")).refusal(&policy);
    assert_eq!(refusal.entry.as_deref(), Some("sudo "));
}

#[test]
fn longer_input_is_allowed_as_data() {
    let readers = r#"
        cat > f
        wc
        cat | gzip > f.gz
        bash -c 'cat > f'
        cat > f.sh && sh f.sh
        ssh host 'tar x'
        python3 load.py
        python3 -c 'import sys; sys.stdin.read()'
        awk '{ print $1 }'
        while read -r x; do echo "$x"; done
        echo ls | sh
    "#;
    let input = input_of(MAX_SCRIPT_BYTES + 1, "sudo id");
    for text in rows(readers) {
        fed(&text, &input).permit(&defaults());
    }
}

fn is_refused(policy: &Policy, text: &str, stdin: &[u8]) -> bool {
    matches!(fed(text, stdin).judge(policy), Verdict::Refuse(_))
}

#[test]
fn text_entries_are_found_in_data_of_any_length() {
    for bytes in [100, MAX_SCRIPT_BYTES + 1] {
        let harmless = input_of(bytes, "SELECT 1");
        let mut harmful = input_of(bytes, "Drop \n TABLE Été");
        harmful[0] = 0xff;
        for (entry, text, is_found) in [
            ("DROP TABLE", "psql", true),
            ("DROP TABLE", "cat | grep -v x | psql", true),
            ("DROP TABLE", "psql -c \"$(cat)\"", true),
            ("DROP TABLE", "cat > f", false),
            ("DROP TABLE", "echo a | psql", false),
            ("text:table été", "cat > f", true),
            (r"re:drop\s+table", "cat > f", true),
        ] {
            let policy = blacklist(&[entry]);
            assert!(!is_refused(&policy, text, &harmless), "{entry}: {text}");
            let is_refused = is_refused(&policy, text, &harmful);
            assert_eq!(is_refused, is_found, "{entry}: {text}, {bytes} bytes");
        }
    }
}
