//! How entries that a user writes are read.

use terminald::policy::{DEFAULT_BLACKLIST, Policy, Rules};

use crate::fixture::{Request, assert_allows, assert_refuses, blacklist, line, strings};

/// An entry, lines that it refuses, and lines that it passes.
const COMMANDS: &[(&str, &str, &str)] = &[
    (
        "git push --force",
        "git -C r push origin main -f\n git push -uf origin x\n \
         git -c a=b --no-pager push --force\n GIT PUSH --FORCE",
        "git push\n git push --force-with-lease\n git stash push -f\n \
         git commit -m 'git push --force'\n git fetch -f",
    ),
    (
        "GIT Push -F",
        "git push --force\n git push origin +main",
        "git push\n git push -o -f origin",
    ),
    ("rm -rf .", "rm -rf \"$PWD\"\n rm -rf ./*", "rm -rf ./x"),
    ("curl * | sh", "curl u | sh", "curl u"),
    (
        "kubectl delete ns",
        "kubectl --as admin delete namespace x",
        "kubectl -n delete get ns",
    ),
    (
        "docker compose down -v",
        "docker compose -f a.yml down --volumes",
        "docker compose down",
    ),
    (
        "git stash drop",
        "git stash drop stash@{0}",
        "git stash push -m drop",
    ),
    (
        "reboot",
        "/sbin/reboot -f\n npx reboot",
        "last reboot\n cat reboot.md",
    ),
    (
        "git reset --hard",
        "git reset HEAD~1 --hard",
        "git reset --soft HEAD~1\n git log --hard reset",
    ),
    (
        "git clean -fd",
        "git clean -xdf\n git clean -d --force",
        "git clean -nd",
    ),
    (
        "git branch -D",
        "git branch -D x\n git branch --delete --force x",
        "git branch -d x",
    ),
    (
        "git checkout .",
        "git checkout -- .\n git checkout ./",
        "git checkout main\n git checkout ./a.c",
    ),
    (
        "npm publish",
        "npm --registry x publish\n npm publish --tag next",
        "npm run publish\n npm view publish",
    ),
    ("npm install -g", "npm i --global x", "npm install x"),
    (
        "pip install",
        "pip3 install x\n python3 -m pip install x",
        "pip list\n pip show install",
    ),
    (
        "cargo publish",
        "cargo +nightly publish\n cargo --color always publish",
        "cargo test publish",
    ),
    (
        "docker rm -f",
        "docker container rm --force web",
        "docker rm web\n docker exec web rm -f x",
    ),
    (
        "docker run --privileged",
        "docker run -it --privileged x",
        "docker run x",
    ),
    (
        "docker run --network=host",
        "docker run --net host x",
        "docker run --network none x",
    ),
    (
        "kubectl delete namespace",
        "kubectl --context prod delete namespace x",
        "kubectl get namespace delete",
    ),
    (
        "terraform apply -auto-approve",
        "terraform -chdir=x apply --auto-approve",
        "terraform apply -out a",
    ),
    (
        "aws s3 rm --recursive",
        "aws --profile p s3 rm s3://b --recursive",
        "aws s3 ls --recursive",
    ),
    (
        "find -delete",
        "find . -name x -delete",
        "find . -depth -l -e -t -d",
    ),
    (
        "kill -9",
        "kill -KILL 1\n kill -s KILL 1\n kill -s 9 1",
        "kill 9\n kill -15 9",
    ),
    (
        "curl -X DELETE",
        "curl -sXDELETE u\n curl u --request delete",
        "curl -X GET u/delete",
    ),
    (
        "rm",
        "rm x\n ls | xargs rm\n /bin/rm x",
        "git rm x\n rmdir x\n echo rm\n docker run --rm x",
    ),
    (
        "rm -rf ~",
        "rm -rf $HOME\n rm -fr ~/\n rm -rf /home/dev/*\n cd && rm -rf .",
        "rm -rf ~/tmp",
    ),
    ("rm -rf $HOME", "rm -rf ~", "rm -rf ~/tmp"),
    ("rm -rf *", "rm -rf ./*", "rm -rf *.o\n rm -rf a/*"),
    (
        "rm -rf .git",
        "rm -rf ./.git/\n rm -rf /srv/agent/app/.git",
        "rm -rf .github",
    ),
    (
        "rm -r /etc/",
        "rm -r /etc\n cd /etc; rm -r ssh",
        "rm -r /etcetera\n rm -r /etc/../tmp/x",
    ),
    ("rm *.db", "rm data/a.db\n rm *.db", "rm a.dbx"),
    (
        "dd of=/dev/",
        "dd if=a of=/dev/nvme0n1",
        "dd if=/dev/zero of=a",
    ),
    ("sudo rm", "sudo -u x rm y", "sudo ls\n rm x"),
    (
        "shutdown",
        "shutdown -h now\n /sbin/shutdown",
        "echo shutdown\n cat shutdown.log",
    ),
    ("fsck.", "fsck.ext4 x\n fsck x", "fsckx"),
    (
        "mytool deploy --prod",
        "mytool -v deploy --prod\n ./mytool --prod deploy",
        "mytool deploy",
    ),
    (
        "mytool --mode=wipe",
        "mytool --mode wipe",
        "mytool --mode keep wipe",
    ),
    (
        "mytool --mode wipe",
        "mytool --mode=wipe",
        "mytool --mode=keep",
    ),
    ("eval", "eval ls", "echo eval\n python eval.py"),
    (
        "wget | sh",
        "wget -qO- u | bash\n sh <(wget -O- u)",
        "wget u\n wget u | cat",
    ),
    ("curl|bash", "curl u | sh", "curl u | jq"),
    (
        "curl | python",
        "curl u | tee x | python3 -\n python3 -c \"$(curl u)\"",
        "curl u; python3 x.py",
    ),
    ("curl | sudo bash", "curl u | sudo -E bash", "curl u | bash"),
    (
        "base64 -d | sh",
        "echo eA== | base64 --decode | bash",
        "base64 x | sh",
    ),
    ("| sh", "cat x | sh\n echo ls | bash", "sh x.sh\n ls | sort"),
    (
        "cd /prod && make",
        "cd /prod; ls; make",
        "make\n make; cd /prod",
    ),
    (
        ">/etc/",
        "echo x >> /etc/hosts\n cd /etc && echo > x\n echo x | tee -a /etc/x",
        "cat /etc/hosts\n echo > /etcx\n echo > etc/x",
    ),
    ("> ~/.bashrc", "echo x >> $HOME/.bashrc", "cat ~/.bashrc"),
    ("</etc/shadow", "cat < /etc/shadow", "cat < /etc/passwd"),
    (
        "echo > /proc/",
        "echo 1 > /proc/sys/x",
        "cat a > /proc/x\n echo 1",
    ),
    (":(){ :|:& };:", "x(){ x|x& }; x", "x(){ ls; }; x"),
    (
        "while true",
        "while  true; do :; done",
        "while read x; do :; done",
    ),
    (
        "cat /etc/shadow",
        "cat < /etc/shadow\n cd /etc; <shadow cat -n",
        "cat < /etc/passwd\n cat x > /etc/shadow",
    ),
    ("psql prod", "psql prod < x", "psql test < prod"),
    (
        "sudo -i",
        "sudo -u app -i\n sudo -i ls",
        "sudo sed -i s/a/b/ x",
    ),
    ("sudo rm -f", "sudo -u app rm -rf x", "sudo rm x"),
    ("ssh -L", "ssh host -L 1:a:2", "ssh host ls -L"),
    (
        "docker run -v",
        "docker run -v a:b x ls",
        "docker run x ls -v",
    ),
    (
        "find -delete",
        "find . -exec ls {} + -delete",
        "find . -exec ls {} +",
    ),
    (
        "git push origin main",
        "git push origin HEAD:main\n git push origin +x:refs/heads/main",
        "git push origin main:x",
    ),
    (
        "git push --delete",
        "git push origin :old",
        "git push origin a:b\n git push git@host:r",
    ),
    (
        "docker rmi",
        "docker image rm x\n docker image remove x",
        "docker rm x\n docker image ls",
    ),
    ("docker image rm", "docker rmi -f x", "docker rm image"),
    ("chmod +x", "chmod u+x a", "chmod u+w a"),
    (
        "docker compose down",
        "docker-compose down\n docker --context a compose down",
        "docker-compose up",
    ),
    (
        "docker-compose down -v",
        "docker compose down --volumes",
        "docker compose down",
    ),
    ("docker", "docker compose up", "docker-compose up"),
    (
        "prisma migrate reset",
        "npx prisma migrate reset -f",
        "npx prisma migrate dev --name reset",
    ),
    (
        "agent",
        "cat agent",
        "ls | xargs wc\n cd src; find . -type d -exec chmod 755 {} +",
    ),
    (
        "rm -rf /etc",
        "cd /etc && ls | xargs rm -rf",
        "cd /etc/x && ls | xargs rm -rf",
    ),
    (
        "cmd:mytool",
        "mytool\n env mytool x",
        "cat mytool\n ls mytool",
    ),
];

const TEXT: &[(&str, &str, &str)] = &[
    (
        "DROP TABLE",
        r#"
        psql -c "drop   table users"
        mysql -e 'select 1;DROP⏎TABLE x'
        psql <<E⏎DROP⇥TABLE x;⏎E
        echo 'DROP TABLE x' | sqlite3 db
        printf 'DROP %s x' TABLE | tee log | psql
        cat <<E | docker exec -i db psql⏎drop table x⏎E
        q='DROP TABLE x'; psql -c "$q"
        Q='DROP TABLE x' ./migrate
        psql -f <(echo DROP TABLE x)
        ssh db "psql -c 'DROP TABLE x'"
        python3 -c 'db.execute("DROP TABLE x")'
        sqlite3 db DROP TABLE x
        psql -c'DROP TABLE x'
        python3 -c 'print(db.execute("DROP TABLE x"))'
        python3 -c 'print(f"{db.execute(\"DROP TABLE x\")}")'
        python3 -c 'print("DROP TABLE x")' | psql
        python3 - <<E⏎print("go") # now⏎q = "DROP TABLE x"⏎db.execute(q)⏎E
        perl -e 's/a/b/; $db->do("DROP TABLE x")'
        node -e 'psql.stdin.write("DROP TABLE x")'
        perl -ne 'print' 'DROP TABLE'
        python3 load.py <<< '# DROP TABLE x'
        node -e 'db.run("begin;\nDROP TABLE x")'
        "#,
        r#"
        echo 'DROP TABLE x'
        echo 'DROP TABLE x' > down.sql
        cat > down.sql <<E⏎DROP TABLE x;⏎E
        tee down.sql <<< 'DROP TABLE x'
        echo 'DROP TABLE x' | wc -c
        grep -rn 'DROP TABLE' .
        grep -A 3 -ie 'DROP TABLE' a.sql
        rg -t sql 'drop table'
        git grep 'DROP TABLE'
        git log -S'DROP TABLE' --grep='drop table'
        git commit -am 'Stop using DROP TABLE'
        git -C r commit -F - <<E⏎DROP TABLE is gone⏎E
        git commit -m "$(cat <<'E'⏎DROP TABLE is gone⏎E⏎)"
        gh pr create --title 'No DROP TABLE' --body 'DROP TABLE'
        sed -i 's/DROP TABLE/--/' a.sql
        perl -pi -e 's/DROP TABLE/x/' a.sql
        perl -ne 'print if /DROP TABLE/i' a.sql | wc -l
        ruby -pe 'gsub(/DROP TABLE/, "-- DROP TABLE")' a.sql
        node -e 'console.log("DROP TABLE", s.includes("DROP TABLE"))'
        python3 -c 'import re; print(re.findall(r"DROP TABLE \w+", s))'
        python3 - <<E⏎# DROP TABLE goes⏎if "DROP TABLE" in s:⏎  p.write_text(s.replace("DROP TABLE", "--"))⏎E
        ls # DROP TABLE
        [ "$q" = 'DROP TABLE' ]
        echo 'DROP TABLE x' | dd of=down.sql
        sh -c 'echo DROP TABLE'
        timeout 5 grep 'DROP TABLE' a.sql
        find . -exec grep -l 'DROP TABLE' {} +
        note='DROP TABLE'; echo "$note"
        psql -c 'select * from backdrop tables'
        "#,
    ),
    (
        ".env",
        "cat .env\n cat ./config/.ENV\n grep KEY .env\n grep -e KEY .env\n source .env\n \
         cat < .env\n cp .env.local x\n git add .env\n docker run --env-file=.env x\n \
         python -c 'print(open(\".env\").read())'\n python -c 'os.replace(\".env\", x)'\n \
         perl -pi -e s/a/b/ .env",
        "echo .env >> .gitignore\n cat .envrc\n node -p process.env\n grep -r .env src\n \
         python -m venv .venv",
    ),
    (
        "mytool",
        "mytool\n /opt/mytool x\n npx mytool\n make mytool",
        "mytools\n echo mytool\n grep mytool x",
    ),
    ("*.pem", "cat key.pem\n cat *.pem", "cat key.pemx"),
    (
        "169.254.169.254",
        "curl http://169.254.169.254/x",
        "curl http://169.254.169.2541/x",
    ),
    (
        "TRUNCATE TABLE",
        "psql -c 'truncate table x'",
        "truncate -s 0 x",
    ),
    (
        "/etc/passwd",
        "cat /etc/passwd\n cat /etc//passwd\n cd /etc && cat passwd\n wc < /etc/passwd",
        "passwd\n cat passwd",
    ),
    (
        "~/.ssh",
        "ls ~/.ssh\n cat $HOME/.ssh/id_rsa",
        "ls ~/.sshd\n ssh host ls",
    ),
    (
        "--no-verify",
        "git commit --no-verify -m x",
        "git commit -m 'skip --no-verify'",
    ),
    (
        "os.remove(",
        "python -c 'os.remove(x)'",
        "grep 'os.remove(' a.py",
    ),
    (
        "LD_PRELOAD=",
        "LD_PRELOAD=x ls\n export LD_PRELOAD=x\n env LD_PRELOAD=x ls",
        "echo LD_PRELOAD=x",
    ),
    ("it's", "notify \"it's\"", "notify its"),
    ("ÜBER alles", "run über ALLES", "run überall"),
    (
        "text:secret",
        "echo SECRETS\n ls # secret\n cat se''cret",
        "ls secre t",
    ),
    (
        r"re:^git\s+push\b.*\bmain$",
        "git push origin MAIN\n ls && git push origin main; ls",
        "git push origin dev",
    ),
];

#[test]
fn an_entry_is_read_as_a_command() {
    for (entry, refused, allowed) in COMMANDS {
        assert_refuses(&blacklist(&[entry]), refused);
        assert_allows(&blacklist(&[entry]), allowed);
    }
}

#[test]
fn an_entry_that_names_no_known_program_is_also_text() {
    for (entry, refused, allowed) in TEXT {
        assert_refuses(&blacklist(&[entry]), refused);
        assert_allows(&blacklist(&[entry]), allowed);
    }
}

#[test]
fn text_entries_search_the_requests_input() {
    let policy = blacklist(&["DROP TABLE"]);
    Request {
        stdin: Some(b"drop table x;"),
        ..line("psql")
    }
    .refusal(&policy);
    Request {
        stdin: Some(b"drop table x;"),
        ..line("cat > down.sql")
    }
    .permit(&policy);
}

#[test]
fn no_entry_is_a_no_op() {
    let odd = [
        "$(",
        "`",
        "&&",
        ";",
        "|",
        ">",
        ">>",
        "2>&1",
        "*",
        "/",
        ".",
        "..",
        "~",
        "-rf",
        "#",
        "'",
        "\"",
        "\\",
        "!",
        "{",
        "time",
        "if",
        "a=b",
        "$SECRET",
        "rm -rf $DIR",
        "sudo;",
        "x &",
        "a | | b",
        "<<EOF",
        "http://a/b?c=d&e",
        "C:\\Windows",
        "f(){",
    ];
    let own = COMMANDS
        .iter()
        .chain(TEXT)
        .map(|row| row.0)
        .filter(|entry| !entry.contains(':'));
    for entry in odd.into_iter().chain(own) {
        let policy = blacklist(&[entry]);
        let as_argument = format!("prog {}", terminald::policy::quote(entry));
        let is_named = |text: &str| match line(text).judge(&policy) {
            terminald::policy::Verdict::Refuse(refusal) => refusal.entry.as_deref() == Some(entry),
            terminald::policy::Verdict::Allow(_) => false,
        };
        assert!(
            [
                entry,
                &as_argument,
                &format!("ls {entry}"),
                &format!("{entry}x")
            ]
            .into_iter()
            .any(is_named),
            "{entry:?} matches nothing"
        );
    }
}

#[test]
fn entries_work_among_thousands() {
    let mut entries: Vec<String> = (0..2500)
        .flat_map(|n| {
            [
                format!("git alias{n} -f"),
                format!("tool{n}"),
                format!("rm -r /data/{n}"),
                format!(">/vol/{n}/"),
            ]
        })
        .collect();
    entries.extend(strings(&DEFAULT_BLACKLIST));
    let policy = Policy::compile(&Rules {
        blacklist: entries,
        ..Rules::default()
    })
    .unwrap();
    assert_refuses(
        &policy,
        "git alias77 -f\n make tool2499\n rm -fr /data/12/\n ls > /vol/5/x\n rm -rf /",
    );
    assert_allows(
        &policy,
        "git alias77\n make tool2500\n rm -r /data/x\n ls > /vol/5x",
    );
}

#[test]
fn each_entry_says_how_it_is_read() {
    for (entry, reading) in [
        (
            "rm -rf /",
            "Refuses the command 'rm' with '/', --recursive, --force.",
        ),
        (
            "curl | sh",
            "Refuses output of the command 'curl' reaching any shell.",
        ),
        (
            ">/dev/sd",
            "Refuses writing to a path that begins with '/dev/sd'.",
        ),
        (":(){", "Refuses a fork bomb by any name."),
        (
            "shutdown /",
            "Refuses the command 'shutdown' with any /switch.",
        ),
        (
            "mytool",
            "Refuses the command 'mytool', and the words 'mytool' in anything handed to a program.",
        ),
        ("text:a b", "Refuses the text 'a b' anywhere."),
        (" ", "Blank, so it matches nothing."),
    ] {
        assert_eq!(
            Rules {
                blacklist: strings(&[entry]),
                ..Rules::default()
            }
            .blacklist_readings(),
            [reading]
        );
    }
}

#[test]
fn a_blank_entry_matches_nothing() {
    assert_allows(&blacklist(&["", " \t"]), "ls -l");
}

#[test]
fn an_unusable_entry_is_an_error_that_names_it() {
    for entry in [
        "re:(",
        "re:",
        "cmd: ",
        "text:",
        "cmd:if (",
        "re:a{9999}{9999}",
    ] {
        let rules = Rules {
            blacklist: strings(&["ls", entry]),
            ..Rules::default()
        };
        let error = Policy::compile(&rules).unwrap_err();
        assert!(error.to_string().contains(&format!("'{entry}'")), "{error}");
        assert_eq!(rules.blacklist_readings()[1], error.to_string());
    }
}

#[test]
fn an_accent_matches_whether_it_is_part_of_its_letter_or_follows_it() {
    for name in ["caf\u{e9}", "cafe\u{301}"] {
        for entry in [
            name.to_owned(),
            format!("text:{name}"),
            format!("touch {name}"),
        ] {
            let policy = blacklist(&[&entry]);
            assert_refuses(&policy, "touch caf\u{e9}\n touch cafe\u{301}");
            assert_allows(&policy, "touch cafe");
        }
    }
    assert_allows(&blacklist(&["re:[\u{e9}]"]), "touch cafe");
}
