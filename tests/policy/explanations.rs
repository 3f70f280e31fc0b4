//! A refusal names the entry and the part at fault.

use terminald::policy::{Invocation, RefusalKind, quote};

use crate::fixture::{Request, allowlist, argv, blacklist, defaults, line, strings};

#[test]
fn the_span_covers_the_part_that_matched() {
    for (text, entry, part) in [
        ("ls é && rm -fr / ; ls", "rm -rf /", "rm -fr /"),
        ("timeout 5 sudo id | wc", "sudo ", "sudo id"),
        ("echo \"$(sudo id)\"", "sudo ", "sudo id"),
        ("bash -c 'ls; sudo id'", "sudo ", "sudo id"),
        ("sh <<E\nls\nsudo id\nE", "sudo ", "sudo id"),
        ("sh -c sudo\\ id", "sudo ", "sudo\\ id"),
        (
            "ls; curl u | tee x | bash; ls",
            "curl | sh",
            "curl u | tee x | bash",
        ),
        ("cat x > /dev/sda; ls", ">/dev/sd", "> /dev/sda"),
        ("ls; f(){ f|f& }; f", ":(){", "f(){ f|f& }"),
    ] {
        let refusal = line(text).refusal(&defaults());
        assert_eq!(
            (refusal.kind, refusal.entry.as_deref()),
            (RefusalKind::Blacklist, Some(entry))
        );
        assert_eq!(&text[refusal.span.unwrap()], part);
        assert!(
            refusal
                .message
                .starts_with("Command is not allowed by terminal blacklist: ")
        );
        assert!(
            refusal.message.contains(entry) && refusal.message.contains(part),
            "{}",
            refusal.message
        );
    }
}

#[test]
fn a_text_entry_points_at_its_words() {
    let text = "psql -c 'select 1; Drop Table x'";
    for entry in ["DROP TABLE", "text:drop table", r"re:drop\stable"] {
        assert_eq!(
            &text[line(text).refusal(&blacklist(&[entry])).span.unwrap()],
            "Drop Table"
        );
    }
}

#[test]
fn the_message_shows_what_variables_came_to() {
    let message = line("rm -rf \"$OUT\"/*").refusal(&defaults()).message;
    assert!(
        message.contains("'rm -rf \"$OUT\"/*', which amounts to 'rm -rf /*'"),
        "{message}"
    );
}

#[test]
fn spans_of_argv_index_its_quoted_text() {
    let request = argv(&["env", "A=it's", "sudo", "a b"]);
    assert_eq!(
        &request.invocation.text()[request.refusal(&defaults()).span.unwrap()],
        "sudo 'a b'"
    );
    assert_eq!(
        Invocation::Argv(strings(&["ls", "-l", "", "it's"])).text(),
        r"ls -l '' 'it'\''s'"
    );
    assert_eq!(
        ["--out=a/b.c", "a=b", "if"].map(quote),
        ["--out=a/b.c", "'a=b'", "'if'"]
    );
}

#[test]
fn a_match_in_the_requests_input_has_no_span() {
    let refusal = Request {
        stdin: Some(b"sudo id"),
        ..line("sh")
    }
    .refusal(&defaults());
    assert_eq!(refusal.span, None);
    assert!(
        refusal.message.contains("'sudo id' in the command's input"),
        "{}",
        refusal.message
    );
}

#[test]
fn the_allowlist_names_the_command() {
    let policy = allowlist(&["ls", "git status"]);
    assert!(
        line("ls | rm -f x")
            .refusal(&policy)
            .message
            .starts_with("Command 'rm' is not allowed.")
    );
    assert!(
        line("git push -f")
            .refusal(&policy)
            .message
            .starts_with("Command 'git push' is not allowed.")
    );
    assert!(
        line("$CC x.c")
            .refusal(&policy)
            .message
            .starts_with("Command '$CC' is not allowed.")
    );
}

#[test]
fn a_line_that_does_not_parse_is_refused_with_the_position() {
    for (text, expected) in [
        ("echo 'a", "line 1, column 6: this ' is never closed"),
        ("echo \"a $(b)", "line 1, column 6: this \" is never closed"),
        ("ls\necho é )", "line 2, column 8: unexpected )"),
        ("if true; then ls", "ends before the closing fi"),
        ("ls |", "ends in the middle of a command"),
        ("ls && && ls", "column 7: unexpected &&"),
        ("bash -c 'ls; done'", "column 14: unexpected done"),
    ] {
        let refusal = line(text).refusal(&blacklist(&[]));
        assert_eq!(refusal.kind, RefusalKind::Syntax);
        assert!(
            refusal.span.is_some() && refusal.message.contains(expected),
            "{}",
            refusal.message
        );
    }
}

#[test]
fn messages_stay_short_however_long_the_parts() {
    let long = "\u{1}語".repeat(5000);
    let entry = format!("git {long}");
    let refusal = line(&format!("g''it {long}")).refusal(&blacklist(&[&entry]));
    assert!(refusal.message.len() < 900, "{}", refusal.message.len());
    assert_eq!(refusal.entry, Some(entry));
    assert!(line(&long).refusal(&allowlist(&["ls"])).message.len() < 900);
}
