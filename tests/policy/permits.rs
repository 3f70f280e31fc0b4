//! What comes with permission: direct execution, confirmation, and whether a shell reads the
//! caller's input.

use terminald::policy::{Policy, Rules};

use crate::fixture::{Request, argv, compile, defaults, line, rows, strings};

fn confirming(whitelist: Vec<String>) -> Policy {
    compile(Rules {
        whitelist: Some(whitelist),
        ..Rules::default()
    })
}

#[test]
fn one_program_with_literal_words_needs_no_shell() {
    for (text, words) in [
        ("ls", &["ls"][..]),
        (
            "  /bin/echo  'a b' \"c\"d e\\ f '' # note\n",
            &["/bin/echo", "a b", "cd", "e f", ""],
        ),
        (
            "git diff HEAD~1 --stat=80;",
            &["git", "diff", "HEAD~1", "--stat=80"],
        ),
        (
            "find . -name '*.c' -exec wc {} \\;",
            &["find", ".", "-name", "*.c", "-exec", "wc", "{}", ";"],
        ),
        ("grep \"a\\b\\$\" x", &["grep", "a\\b$", "x"]),
    ] {
        assert_eq!(
            line(text).permit(&defaults()).direct,
            Some(strings(words)),
            "{text}"
        );
    }
}

#[test]
fn anything_more_needs_the_shell() {
    let lines = r#"
        echo hi
        'pwd'
        kill 1
        [ -f x ]
        time ls
        ! ls
        ls &
        ls; ls
        ls⏎ls
        ls | wc
        (ls)
        ls > x
        A=1 ls
        ls *.c
        ls a?
        ls [ab]
        ls ~
        make prefix=~/x
        ls {a,b}
        ls $HOME
        ls "$(pwd)"
        ls $'a'
        ls $"a"
        ls \
        ''
        %1
        # nothing
    "#;
    for text in rows(lines) {
        assert_eq!(line(&text).permit(&defaults()).direct, None, "{text}");
    }
    assert_eq!(argv(&["ls"]).permit(&defaults()).direct, None);
}

#[test]
fn a_shell_that_reads_the_callers_input_is_reported() {
    let policy = defaults();
    for text in rows(
        "bash\n sh -i\n env X=1 bash --norc\n cat | sh\n ssh host\n docker exec -it web bash\n \
         cd x && exec zsh -l\n su -\n bash -c bash\n sh -s a\n $SHELL",
    ) {
        assert!(line(&text).permit(&policy).shell_reads_stdin, "{text}");
    }
    assert!(argv(&["/bin/bash"]).permit(&policy).shell_reads_stdin);
    for text in rows(
        "cat\n python3\n bash x.sh\n bash -c ls\n echo ls | sh\n sh < x\n ssh host ls\n \
         bash --version\n eval \"$(ssh-agent)\"",
    ) {
        assert!(!line(&text).permit(&policy).shell_reads_stdin, "{text}");
    }
}

#[test]
fn only_whitelisted_lines_skip_confirmation() {
    let policy = confirming(strings(&["ls", "git status"]));
    assert!(policy.is_restrictive() && !defaults().is_restrictive());
    for text in ["ls -l", "cd x && git status -s"] {
        assert!(!line(text).permit(&policy).needs_confirmation, "{text}");
    }
    for text in [
        "make",
        "echo hi",
        ": > notes",
        "ls; make",
        "./ls",
        "PATH=. ls",
        "$CMD",
    ] {
        assert!(line(text).permit(&policy).needs_confirmation, "{text}");
    }
    assert!(
        Request {
            variables: &[("PATH", ".")],
            ..line("ls")
        }
        .permit(&policy)
        .needs_confirmation
    );
    assert!(!line("make").permit(&defaults()).needs_confirmation);
}

#[test]
fn always_allow_adds_the_narrowest_entries_that_pass_the_line() {
    for (text, entries) in [
        ("git push origin main", &["git push origin main"][..]),
        (
            "ls && make test | tee 'a b'; make test",
            &["make test", "tee 'a b'"],
        ),
        ("timeout 5 make", &["timeout 5 make"]),
        (
            "sh -c 'make; make test'",
            &["sh -c 'make; make test'", "make", "make test"],
        ),
        ("find . -exec wc {} +", &["find . -exec wc '{}' +"]),
        ("rm -f *.o", &["rm -f '*.o'"]),
        ("ls $(pwd) \"$x\"; make", &["make"]),
        (
            "python3 --version; node -v",
            &["python3 --version", "node -v"],
        ),
        ("python3 x.py <<< data", &["python3 x.py"]),
        ("ls | python3 -m json.tool", &["python3 -m json.tool"]),
        ("psql -c 'select 1'", &["psql -c 'select 1'"]),
    ] {
        let additions = line(text)
            .permit(&confirming(strings(&["ls"])))
            .whitelist_additions;
        assert_eq!(additions, strings(entries));
        assert!(
            !line(text)
                .permit(&confirming([strings(&["ls"]), additions].concat()))
                .needs_confirmation,
            "{text}"
        );
    }
}

#[test]
fn always_allow_is_not_offered_when_no_entry_would_do() {
    for text in ["make; $CMD", "PATH=. make", "cat x | sh", "'' x"] {
        let permit = line(text).permit(&confirming(Vec::new()));
        assert!(
            permit.needs_confirmation && permit.whitelist_additions.is_empty(),
            "{text}"
        );
    }
}

#[test]
fn always_allow_is_not_offered_when_an_entry_would_cover_far_more_than_the_line() {
    let lines = r#"
        git $(echo status)
        make; rm -f $(cat list)
        git add -- "$(cat name)"
        for f in *.o; do rm "$f"; done
        cat list | xargs rm -f
        cat list | nice xargs rm -f
        bash ci.sh $(cat list)
        python3 <<EOF⏎print(1)⏎EOF
        python3
        python3 -u - < x.py
        python3 /dev/stdin <<< 'print(1)'
        python3 <(echo 'print(1)')
        echo 1 | node
        perl <<< 1
        sh <<< make
        timeout 5 env python3 <<< 1
        uv run python - <<< 1
        docker exec -i db psql app <<< 'select 1'
        sqlite3 app.db < x.sql
    "#;
    for text in rows(lines) {
        let permit = line(&text).permit(&confirming(strings(&["cat", "echo", "bash"])));
        assert!(
            permit.needs_confirmation && permit.whitelist_additions.is_empty(),
            "{text}"
        );
    }
    let fed = Request {
        stdin: Some(b"select 1"),
        ..argv(&["psql", "app"])
    }
    .permit(&confirming(Vec::new()));
    assert!(fed.needs_confirmation && fed.whitelist_additions.is_empty());
    let listed = confirming(strings(&["git", "uv run python"]));
    assert!(
        !line("git $(git config x); uv run python <<< 1")
            .permit(&listed)
            .needs_confirmation
    );
}
