//! Text written to a shell that is already running.

use terminald::policy::{MAX_SCRIPT_BYTES, RefusalKind, ShellInput};

use crate::fixture::{DIRECTORY, defaults};

/// The index of the first write that is refused.
fn first_refused(writes: &[&str]) -> Option<usize> {
    let (policy, mut input) = (defaults(), ShellInput::default());
    writes.iter().position(|text| {
        input
            .check_write(&policy, DIRECTORY, text.as_bytes())
            .is_err()
    })
}

#[test]
fn the_write_that_completes_a_refused_command_is_refused() {
    for writes in [
        &["sudo id\n"][..],
        &["ls\nsudo id\nls\n"],
        &["su", "do id", "\r"],
        &["rm -rf \\\n", "/\n"],
        &["echo 'a\n", "b'; sudo id\n"],
        &["if true; then\n", "sudo id\n", "fi\n"],
        &["sh <<E\n", "sudo id\n", "E\n"],
        &["curl u |\n", "sh\n"],
        &["cd /\n", "rm -rf *\n"],
        &["S=sudo\n", "$S id\n"],
        &["alias s=sudo\n", "s id\n"],
        &["echo 'open\n", "\x03", "sudo id\n"],
        &["echo \x15sudo id\n"],
        &["sudx", "\x7fo id\n"],
        &["sudé\x08o id\n"],
        &["echo \x17sudo id\n"],
        &["su\0do id\n"],
        &["\x1b[200~sudo id\x1b[201~\r"],
        &["print(1))\nsudo id\n"],
        &["sudo id\n\x03"],
        &["if true; then\n", ")\n", "sudo id\n"],
        &["sudo id", "\x04"],
    ] {
        assert_eq!(first_refused(writes), Some(writes.len() - 1), "{writes:?}");
    }
}

#[test]
fn other_text_passes() {
    for writes in [
        &["ls\n", "\n", "echo sudo\n"][..],
        &["rm -rf /", "tmp/x\n"],
        &["rm -rf /\\\n", "tmp/x\n"],
        &["cat > notes <<E\n", "sudo id\n", "E\n"],
        &["echo 'a\n", "sudo id\n", "'\n"],
        &["sudo id", "\x03", "\n"],
        &["sudo id\x15ls\n"],
        &["rm -rf \"$SET_EARLIER\"/*\n"],
        &[
            "python3\n",
            "print(format(1, 'x'))\n",
            "x = `a b (`\n",
            "def f(x):\n",
        ],
    ] {
        assert_eq!(first_refused(writes), None, "{writes:?}");
    }
}

#[test]
fn a_refused_write_changes_nothing() {
    let (policy, mut input) = (defaults(), ShellInput::default());
    input.check_write(&policy, DIRECTORY, b"rm -rf /").unwrap();
    for _ in 0..2 {
        assert_eq!(
            input
                .check_write(&policy, DIRECTORY, b"\n")
                .unwrap_err()
                .entry
                .as_deref(),
            Some("rm -rf /")
        );
    }
    input
        .check_write(&policy, DIRECTORY, b"\x15cd /\nsudo id\n")
        .unwrap_err();
    input
        .check_write(&policy, DIRECTORY, b"tmp/x\nrm -rf *\n")
        .unwrap();
}

#[test]
fn closing_the_input_completes_the_last_line() {
    let (policy, mut input) = (defaults(), ShellInput::default());
    input.check_close(&policy, DIRECTORY).unwrap();
    input.check_write(&policy, DIRECTORY, b"sudo id").unwrap();
    input.check_close(&policy, DIRECTORY).unwrap_err();
}

#[test]
fn a_long_here_document_can_be_typed_line_by_line() {
    let mut writes = vec!["cat > notes <<END\n"];
    writes.extend(std::iter::repeat_n("sudo is only a word here\n", 50_000));
    writes.extend(["END\n", "sudo id\n"]);
    assert_eq!(first_refused(&writes), Some(writes.len() - 1));
}

#[test]
fn an_unfinished_command_cannot_grow_without_bound() {
    let (policy, mut input) = (defaults(), ShellInput::default());
    let chunk = vec![b'a'; 1 << 16];
    let refusal = (0..100)
        .find_map(|_| input.check_write(&policy, DIRECTORY, &chunk).err())
        .unwrap();
    assert_eq!(refusal.kind, RefusalKind::Syntax);
    input.check_write(&policy, DIRECTORY, b"\x03ls\n").unwrap();
}

#[test]
fn one_write_has_the_limit_of_a_line() {
    let (policy, mut input) = (defaults(), ShellInput::default());
    let mut text = vec![b'#'; MAX_SCRIPT_BYTES - 1];
    text.push(b'\n');
    input.check_write(&policy, DIRECTORY, &text).unwrap();
    text.push(b'\n');
    let refusal = input.check_write(&policy, DIRECTORY, &text).unwrap_err();
    assert!(refusal.message.contains("one write is 2 MiB"), "{refusal}");
}

#[test]
fn pending_bytes_are_those_of_the_unfinished_command() {
    let (policy, mut input) = (defaults(), ShellInput::default());
    for (text, pending) in [("ls\nec", 2), ("ho 'a\nb", 9), ("'\n", 0)] {
        input
            .check_write(&policy, DIRECTORY, text.as_bytes())
            .unwrap();
        assert_eq!(input.pending_bytes(), pending, "{text}");
    }
}

#[test]
fn one_write_cannot_have_text_judged_over_and_over() {
    for piece in ["ls\n\x03", "a\x04"] {
        assert_eq!(first_refused(&[&piece.repeat(4)]), None, "{piece:?}");
        assert_eq!(first_refused(&[piece; 100]), None, "{piece:?}");
        assert_eq!(first_refused(&[&piece.repeat(100)]), Some(0), "{piece:?}");
    }
    for key in ["\x03", "\x04"] {
        assert_eq!(first_refused(&["ls", &key.repeat(100)]), None, "{key:?}");
    }
}
