//! The allowlist, and the variables that a caller may set.

use terminald::policy::{Dialect, Policy, RefusalKind, Rules};

use crate::fixture::{
    Request, allowlist, argv, assert_allows, assert_refuses, compile, defaults, line, rows, strings,
};

fn policy() -> Policy {
    let listed = [
        "ls",
        "cat",
        "echo",
        "printf",
        "grep",
        "wc",
        "git status",
        "git log",
        "env",
        "timeout",
        "xargs",
        "find",
        "bash",
        "sh",
        "./build.sh",
    ];
    compile(Rules {
        allowlist: Some(strings(&listed)),
        settable: strings(&["APP_*", "DEBUG"]),
        ..Rules::default()
    })
}

#[test]
fn each_script_of_a_wrapper_must_be_listed() {
    let policy = allowlist(&["hyperfine", "concurrently", "ls"]);
    assert_allows(&policy, "hyperfine -w 1 ls 'ls -l'");
    assert_refuses(
        &policy,
        "hyperfine ls 'rm x'\n concurrently ls 'rm x'\n hyperfine ls $X",
    );
}

#[test]
fn listed_commands_and_harmless_builtins_pass() {
    assert_allows(
        &policy(),
        r#"
        ls -la *.rs ~/x "$HOME" $(cat list) > out.txt
        'ls' | grep x | wc -l
        git status --short && git log -3 || true
        cd src; pwd; ./build.sh --fast
        echo hi >&2; printf '%s\n' "$USER" 2>/dev/null
        for f in *.c; do wc -l "$f"; done
        while IFS= read -r name; do ls "$name"; done < list
        if [ -f "$HOME/x" ]; then cat x; fi
        [[ -f $x && $? -eq 0 ]] && ls
        n=0; n=$((n + 1)); for ((i = 0; i < 3; i++)); do ls; done
        for i in 1 2 3; do echo $((i * 2)); done
        for i in {1..500}; do [ $? -eq 0 ] && echo $((i)); done
        show() { ls; }⏎cd x; show
        show() { ls "$@"; }; show a
        set -euo pipefail; ls
        LANG=C LC_ALL=C APP_MODE=x ls
        export DEBUG=1; ls
        env NO_COLOR=1 timeout 5 git status
        time command ls
        find . -name '*.c' -exec grep -l x {} +
        find "$dir" -name '*.c'
        find . -name *.c
        ls | xargs wc -l
        bash -c 'ls | wc -l'
        echo ls | sh
        bash -e ./build.sh "$1"
        cat <<E⏎$(ls)⏎E
        "#,
    );
}

#[test]
fn every_command_in_the_line_must_be_listed() {
    assert_refuses(
        &policy(),
        r#"
        rm x
        lsof
        LS
        ./ls
        /tmp/ls
        /bin/ls
        ./cd
        build.sh
        git
        git push
        git statusx
        git -c core.pager=x status
        git 'status x'
        ls; rm x
        ls & rm x
        ls $(rm x)
        ls <(rm x)
        ls > "`rm x`"
        ls ${x:-$(rm x)}
        cat <<E⏎$(rm x)⏎E
        nice ls
        env rm x
        env cd
        exec rm x
        command rm x
        builtin source x
        eval rm x
        timeout 5 rm x
        bash -c 'ls; rm x'
        echo rm x | sh
        find . -exec rm {} +
        ls | xargs rm
        ls() { rm x; }; ls
        . ./x.sh
        bash test.sh
        bash ls
        trap ls EXIT
        hash -p /bin/rm ls
        enable -f x.so ls
        alias ls=rm
        > notes
        true > notes
        "#,
    );
}

#[test]
fn what_cannot_be_known_is_refused() {
    assert_refuses(
        &policy(),
        r#"
        $CMD
        $UNSET ls
        c=ls; $c
        $(cat name)
        l?
        "$dir"/ls
        git $SUB
        git stat*
        eval "$(cat x)"
        eval ls *
        bash -c "ls $x"
        bash -c "$(cat x)"
        cat x | sh
        sh < x
        sh <(cat x)
        bash "$script"
        bash /dev/fd/3 3<<< 'rm x'
        echo 'ls x' | grep -o x | sh
        { read -rn5 x; sh; } <<< 'echo rm x'
        { false && echo "ls '"; echo "rm x #'"; } | sh
        echo 'ls \nrm x' | sh
        sh -c "ls \$'\\'; rm x #'"
        sh -c '((rm -x))'
        bash -kc 'ls PATH=.'
        timeout $T ls
        timeout * ls
        env $OPTIONS ls
        env A"$x" ls
        env -S 'ls' 
        ls | xargs git
        ls | xargs env
        ls | xargs find
        ls | xargs -I{} sh -c 'ls {}'
        ls | xargs -I ls ls
        ls | xargs -I "x$y" ls
        find . -exec {} \;
        find . $(cat options)
        find . "$action" rm {} \;
        false && rm() { ls; }; rm x
        rm() { ls; } & rm x
        (rm() { ls; }); rm x
        rm() { ls; }; command rm x
        rm() { ls; }; env rm x
        rm() { ls; }; bash -c 'rm x'
        rm() { ls; }; unset -f rm; rm x
        x='a[$(rm y)]'; echo $((x))
        for i in 1 2; do echo $((x)); x=$(cat y); done
        echo $(( $(cat x) ))
        ls 'a[$(rm y)]'; echo $((_))
        read -r x; [[ $x -eq 1 ]]
        read -r; echo ${a[REPLY]}
        x=$(cat y); echo ${!x}
        x=$(cat y); echo ${x@P}
        x=$(cat y); echo ${z:x}
        x=$(cat y); let x
        declare -i n; n=$(cat y)
        declare -n r=PATH; r=.
        declare -a "a=$(cat y)"
        test -v 'a[$(rm y)]'
        [ $(cat y) ]
        printf -v 'a[$(rm y)]' x
        printf "$(cat y)" x
        read 'a[$(rm y)]'
        unset 'a[$(rm y)]'
        set -k; ls PATH=.
        x=$(cat y); z=$x$x; echo $((z))
        x=$(cat y); printf -v z %s%s "$x" "$x"; echo $((z))
        a=(); declare a="$(cat y)"
        printf %n PATH; ls
        wait "$(cat y)"; ls
        : $((1/0)); rm() { ls; }⏎rm x
        rm() { ls; }; wc() { rm x; }; export -f wc; bash -c wc
        f() { echo ls | sh; }; echo() { cat x; }; f
        env "-$x" ls
        sh -c 'env -u {LANG,ls} rm x'
        ls | xargs -I{} -L1 env
        ls | xargs --rep sh -c 'ls {}'
        find . -fprintf -exec ls -exec rm {} \;
        set -a; http_proxy=x; ls
        "#,
    );
}

#[test]
fn variables_that_could_run_other_code_cannot_be_set_on_the_line() {
    assert_refuses(
        &policy(),
        r#"
        PATH=. ls
        PATH=.; ls
        PATH+=:. ls
        PATH[0]=.; ls
        export PATH=.; ls
        declare -x LD_PRELOAD=x.so; ls
        LD_PRELOAD=x.so ls
        env NODE_OPTIONS=-r ls
        env -u PATH ls
        GIT_CONFIG_COUNT=1 git status
        GIT_PAGER=x git log
        FOO=1 ls
        http_proxy=x ls
        x=1; export x; ls
        unset PATH; ls
        for PATH in .; do ls; done
        read PATH; ls
        printf -v PATH .; ls
        getopts a PATH; ls
        getopts -- a PATH; ls
        export -p PATH=.; ls
        : ${CDPATH:=.}
        ((PATH=1)); ls
        : {PATH}>x; ls
        coproc PATH { ls; }
        BASH_CMDS[ls]=/bin/rm; ls
        bash -c 'PATH=. ls'
        "#,
    );
}

#[test]
fn a_request_may_set_only_harmless_and_settable_names() {
    let policy = policy();
    for name in [
        "PATH",
        "LD_PRELOAD",
        "NODE_OPTIONS",
        "GIT_CONFIG_KEY_0",
        "http_proxy",
        "DEBUGGER",
        "IFS",
    ] {
        let refusal = Request {
            variables: &[(name, "x")],
            ..line("ls")
        }
        .refusal(&policy);
        assert_eq!(refusal.kind, RefusalKind::Variable);
        assert!(refusal.message.contains(name) && !policy.may_set(name, Some("x")));
    }
    for name in ["LANG", "NO_COLOR", "APP_MODE", "DEBUG"] {
        Request {
            variables: &[(name, "x")],
            ..line("ls")
        }
        .permit(&policy);
        assert!(policy.may_set(name, Some("x")));
    }
}

#[test]
fn variables_that_run_code_are_refused_in_both_modes() {
    let anything = compile(Rules {
        allowlist: Some(strings(&["ls"])),
        settable: strings(&["*"]),
        ..Rules::default()
    });
    for policy in [defaults(), anything] {
        for variable in [
            ("BASH_ENV", "x"),
            ("BASH_FUNC_ls%%", "() { x; }"),
            ("SHELLOPTS", "xtrace"),
            ("PS4", "$(x)"),
            ("ENV", "./x"),
        ] {
            assert_eq!(
                Request {
                    variables: &[variable],
                    ..line("ls")
                }
                .refusal(&policy)
                .kind,
                RefusalKind::Variable
            );
            assert!(!policy.may_set(variable.0, Some(variable.1)));
        }
        Request {
            variables: &[("ENV", "production"), ("PATH", "/bin")],
            ..line("ls")
        }
        .permit(&policy);
    }
}

#[test]
fn the_blacklist_wins() {
    let policy = compile(Rules {
        blacklist: strings(&["git push"]),
        allowlist: Some(strings(&["git"])),
        ..Rules::default()
    });
    assert_eq!(
        line("git push").refusal(&policy).kind,
        RefusalKind::Blacklist
    );
    line("git pull").permit(&policy);
}

#[test]
fn an_empty_list_runs_nothing() {
    assert_refuses(&allowlist(&[]), "ls\n true\n echo hi");
    assert_refuses(&allowlist(&[" "]), "ls");
}

#[test]
fn argv_has_no_builtins() {
    let policy = policy();
    argv(&["git", "status", "$(rm x)"]).permit(&policy);
    argv(&["cd", "x"]).refusal(&policy);
    argv(&["env", "PATH=.", "ls"]).refusal(&policy);
}

#[test]
fn an_entry_for_a_wrapper_lists_the_command_that_it_spells_out() {
    let policy = allowlist(&[
        "uv run pytest",
        "ssh build uptime",
        "docker exec web git status",
        "sh ci.sh",
    ]);
    assert_allows(
        &policy,
        "uv run pytest -x\n ssh build uptime\n docker exec web git status -s\n sh ci.sh -v",
    );
    assert_refuses(
        &policy,
        "pytest\n uv run pytest; pytest\n uv run rm\n ssh build uptime '; rm x'\n \
         docker exec web git push",
    );
}

#[test]
fn a_shell_that_may_not_be_bash_gets_only_syntax_that_both_read_alike() {
    let policy = compile(Rules {
        allowlist: Some(strings(&["ls"])),
        dialect: Dialect::Sh,
        ..Rules::default()
    });
    assert_allows(&policy, "ls \"$(ls)\" 2>&1 && ls");
    assert_refuses(
        &policy,
        "[[ -f x || rm ]]\n ((rm -x))\n ls &>x rm y\n ls $'\\'; rm x #'",
    );
}

#[test]
fn builtins_that_print_any_text_must_be_listed() {
    assert_refuses(
        &allowlist(&["git status"]),
        "echo '[core]' > .git/config; git status\n printf x",
    );
}

#[test]
fn an_entry_that_is_not_one_plain_command_is_an_error_only_in_the_allowlist() {
    let in_both =
        "git *\n npm run test:*\n ls ?.c\n ls | wc\n cd x && make\n ls > x\n ls⏎wc\n (ls)";
    let in_bash = "git {log,status}\n ls; wc\n ls &\n A=1 make\n $HOME/tool\n ls $(pwd)\n \
     echo 'a\n Bash(git:*)\n ''";
    let in_cmd = "%TOOLS%\\x.exe\n dir & ver";
    for (dialect, own) in [(Dialect::Bash, in_bash), (Dialect::Cmd, in_cmd)] {
        for entry in [rows(in_both), rows(own)].concat() {
            let list = Some(strings(&["ls", &entry]));
            let rules = Rules {
                allowlist: list.clone(),
                dialect,
                ..Rules::default()
            };
            let error = Policy::compile(&rules).expect_err(&entry).to_string();
            assert!(
                error.contains(&format!("'{entry}'"))
                    && error.contains("covers any further arguments"),
                "{error}"
            );
            compile(Rules {
                whitelist: list,
                dialect,
                ..Rules::default()
            });
        }
    }
}

#[test]
fn a_plain_entry_has_the_words_that_the_shell_would_give_it() {
    for (dialect, entry, words) in [
        (Dialect::Bash, " ", &[][..]),
        (Dialect::Bash, "./ci.sh", &["./ci.sh"]),
        (
            Dialect::Bash,
            "~/bin/tool ~ '~/x'",
            &["/home/dev/bin/tool", "/home/dev", "~/x"],
        ),
        (
            Dialect::Bash,
            "git log --format=%H @{u}..HEAD~1",
            &["git", "log", "--format=%H", "@{u}..HEAD~1"],
        ),
        (Dialect::Bash, "[", &["["]),
        (Dialect::Bash, ".", &["."]),
        (Dialect::Bash, "time", &["time"]),
        (
            Dialect::Bash,
            r#"'my tool' "*.c" \| 日本"#,
            &["my tool", "*.c", "|", "日本"],
        ),
        (
            Dialect::Bash,
            "pip install .[dev]",
            &["pip", "install", ".[dev]"],
        ),
        (
            Dialect::Bash,
            "curl localhost/?a=b",
            &["curl", "localhost/?a=b"],
        ),
        (
            Dialect::Bash,
            "docker ps --format {{.ID}},{{.Image}}",
            &["docker", "ps", "--format", "{{.ID}},{{.Image}}"],
        ),
        (
            Dialect::Cmd,
            r"C:\tools\x.exe /q",
            &[r"C:\tools\x.exe", "/q"],
        ),
        (
            Dialect::Cmd,
            r#""C:\Program Files (x86)\x.exe" "*.c""#,
            &[r"C:\Program Files (x86)\x.exe", "*.c"],
        ),
        (
            Dialect::Cmd,
            "git log --format=%H",
            &["git", "log", "--format=%H"],
        ),
    ] {
        let rules = Rules {
            allowlist: Some(strings(&[entry])),
            dialect,
            ..Rules::default()
        };
        assert_eq!(rules.listed_words(entry, "/home/dev").unwrap(), words);
        compile(rules);
    }
}

#[test]
fn a_tilde_in_an_entry_is_the_home_directory() {
    let policy = allowlist(&["~/bin/tool", "cat ~/notes", "/home/dev/bin/other", "bash"]);
    assert_allows(
        &policy,
        "~/bin/tool x\n /home/dev/bin/tool\n cat ~/notes\n ~/bin/other\n bash ~/bin/tool",
    );
    assert_refuses(
        &policy,
        "'~/bin/tool'\n /HOME/dev/bin/tool\n \"$x\"/bin/tool\n cat \"$x\"/notes\n cat ~/keys",
    );
}
