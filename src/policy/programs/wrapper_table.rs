//! Programs and builtins that run another command, and where in their arguments it stands.

use super::grammar::Grammar;
use super::launch::Context;
use super::wrapper::{ALL_OPERANDS, Runs, Wrapper};

/// The command runs here, as a child process.
const fn local(names: &'static str, valued_options: &'static str) -> Wrapper {
    Wrapper {
        names,
        subcommand: "",
        valued_options,
        operands: 0,
        marker: "",
        runs: Runs::Command,
        context: Context::Child,
        grammar: Some(Grammar::Sh),
        script_options: "",
        directory_options: "",
        variable_options: "",
        no_command_options: "",
        opaque_options: "",
        takes_assignments: false,
        opens_shell: false,
    }
}

/// The command runs in the shell itself.
const fn builtin(names: &'static str) -> Wrapper {
    Wrapper {
        context: Context::SameShell,
        grammar: None,
        ..local(names, "")
    }
}

/// The command runs as another user, in a container or on another machine.
const fn elsewhere(names: &'static str, valued_options: &'static str) -> Wrapper {
    Wrapper {
        context: Context::Elsewhere,
        ..local(names, valued_options)
    }
}

/// The command runs here, in an environment that the tool prepares.
const fn tool(
    names: &'static str,
    subcommand: &'static str,
    valued_options: &'static str,
) -> Wrapper {
    Wrapper {
        subcommand,
        runs: Runs::Task,
        context: Context::Prepared,
        ..local(names, valued_options)
    }
}

/// Most long options of container tools take a value, so the list is of those that do not.
const CONTAINER_OPTIONS: &str = "\
    -a -c -e -f -h -H -l -m -p -u -v -w --* --build? --compatibility? --debug? --detach? \
    --disable-content-trust? --dry-run? --help? --init? --interactive? --latest? --no-deps? \
    --no-healthcheck? --no-TTY? --no-tty? --oom-kill-disable? --privileged? --publish-all? \
    --quiet? --quiet-pull? --read-only? --remove-orphans? --replace? --rm? --service-ports? \
    --sig-proxy? --tls? --tlsverify? --tty? --use-aliases?";

pub(super) const WRAPPERS: &[Wrapper] = &[
    builtin("builtin"),
    Wrapper {
        no_command_options: "-v -V",
        ..builtin("command")
    },
    Wrapper {
        runs: Runs::Script,
        ..builtin("eval")
    },
    local("exec", "-a"),
    local(
        "nohup setsid unbuffer chronic busybox toybox eatmydata nocache catchsegv setpgid cpulimit",
        "-l --limit",
    ),
    local(
        "tini dumb-init torsocks proxychains proxychains4 fakeroot dbus-run-session valgrind",
        "-f",
    ),
    local("coreutils fakechroot ifne linux32 linux64", ""),
    local("ssh-agent", "-a -E -O -P -t"),
    local(
        "systemd-inhibit systemd-cat",
        "-p -t --what --who --why --mode --identifier --priority",
    ),
    local("nice", "-n --adjustment"),
    Wrapper {
        no_command_options: "-p -P -u",
        ..local("ionice", "-c -n -p -P -u --class --classdata")
    },
    local("stdbuf", "-i -o -e --input --output --error"),
    local("time gtime", "-f -o --format --output"),
    local("caffeinate", "-t -w"),
    local(
        "numactl",
        "-C -N -m -i -p --cpunodebind --membind --physcpubind --interleave --preferred",
    ),
    local("prlimit", "-o -p --output --pid"),
    local(
        "setpriv",
        "--reuid --regid --groups --inh-caps --ambient-caps --bounding-set --securebits \
         --pdeathsig",
    ),
    local(
        "xvfb-run",
        "-e -f -n -p -s -w --server-args --server-num --auth-file --error-file",
    ),
    local("sshpass", "-p -f -d -P"),
    local("rlwrap", "-a? -f -H -s -S -C -P"),
    Wrapper {
        variable_options: "-E",
        ..local(
            "strace ltrace",
            "-a -b -e -E -I -o -O -p -P -s -S -u -X --output",
        )
    },
    Wrapper {
        operands: 1,
        ..local("timeout gtimeout", "-k -s --kill-after --signal")
    },
    Wrapper {
        operands: 1,
        no_command_options: "-p --pid",
        ..local("taskset chrt", "-T -P -D")
    },
    Wrapper {
        operands: 1,
        ..local("faketime setarch", "")
    },
    Wrapper {
        operands: 1,
        script_options: "-c --command",
        ..local(
            "flock",
            "-c -w -E --command --timeout --wait --conflict-exit-code",
        )
    },
    Wrapper {
        takes_assignments: true,
        directory_options: "-C --chdir",
        variable_options: "-u --unset",
        script_options: "-S --split-string",
        opaque_options: "-S --split-string",
        ..local(
            "env genv",
            "-a -u -C -S -P --argv0 --unset --chdir --split-string",
        )
    },
    Wrapper {
        takes_assignments: true,
        ..local("cross-env", "")
    },
    Wrapper {
        runs: Runs::Script,
        opaque_options: "-x --exec",
        ..local("watch", "-n -q -d? --interval --equexit")
    },
    Wrapper {
        runs: Runs::Nothing,
        operands: 1,
        script_options: "-c --command",
        opens_shell: true,
        ..local("script", "-c -B -E -I -O -T -m -o --command")
    },
    Wrapper {
        runs: Runs::PerItem,
        opaque_options: "--process-slot-var",
        ..local(
            "xargs gxargs",
            "-a -d -e? -E -i? -I -J -l? -L -n -P -s --arg-file --delimiter --max-args --max-chars \
             --max-procs --process-slot-var --replace?",
        )
    },
    Wrapper {
        runs: Runs::ScriptPerItem,
        ..local(
            "parallel",
            "-a -C -d -I -j -L -n -N -P -S --colsep --delay --halt --joblog --jobs --results \
             --timeout",
        )
    },
    Wrapper {
        runs: Runs::Nothing,
        operands: ALL_OPERANDS,
        no_command_options: "-l -r -d -c -f",
        opens_shell: true,
        ..elsewhere("at batch", "-f -q -t")
    },
    Wrapper {
        takes_assignments: true,
        opens_shell: true,
        context: Context::Prepared,
        directory_options: "-D --chdir",
        no_command_options: "-e -l -v -K -V --edit --list --validate",
        ..local(
            "sudo doas pkexec run0",
            "-C -D -g -h -p -r -R -t -T -u -U --chdir --group --host --prompt --user --login?",
        )
    },
    Wrapper {
        runs: Runs::Nothing,
        operands: 2,
        script_options: "-c --command",
        opens_shell: true,
        ..elsewhere("su sg", "-c -g -G -s -w --command --group --shell")
    },
    Wrapper {
        script_options: "-c --command",
        ..elsewhere("runuser", "-c -g -G -s -u --command --group --shell --user")
    },
    Wrapper {
        operands: 1,
        ..elsewhere("gosu su-exec setuidgid", "")
    },
    Wrapper {
        operands: 1,
        opens_shell: true,
        ..elsewhere("chroot", "--userspec --groups")
    },
    Wrapper {
        opens_shell: true,
        ..elsewhere(
            "nsenter unshare firejail",
            "-t -S -G -R --target --setuid --setgid --map-user --map-group --root",
        )
    },
    elsewhere(
        "systemd-run",
        "-E -H -M -p -u --unit --property --setenv --uid --gid --slice --description",
    ),
    Wrapper {
        opens_shell: true,
        ..elsewhere("wsl", "-d -u --distribution --user --cd")
    },
    Wrapper {
        operands: 1,
        runs: Runs::Script,
        opens_shell: true,
        no_command_options: "-G -N -O -Q -V -W",
        opaque_options: "-F",
        ..elsewhere(
            "ssh autossh rsh",
            "-b -B -c -D -e -E -F -i -I -J -l -L -m -o -O -p -P -Q -R -S -w -W",
        )
    },
    Wrapper {
        subcommand: "exec|run|container exec|container run|compose exec|compose run",
        operands: 1,
        runs: Runs::Task,
        script_options: "--entrypoint",
        directory_options: "-w --workdir",
        ..elsewhere(
            "docker podman nerdctl docker-compose podman-compose",
            CONTAINER_OPTIONS,
        )
    },
    Wrapper {
        subcommand: "exec|rsh|run|debug",
        marker: "--",
        operands: 1,
        ..elsewhere(
            "kubectl oc",
            "-c -n -s --container --namespace --context --kubeconfig --cluster --server --user",
        )
    },
    Wrapper {
        subcommand: "exec",
        operands: 1,
        ..elsewhere("lxc incus multipass", "--env --cwd --user --group")
    },
    Wrapper {
        subcommand: "compute ssh",
        runs: Runs::Nothing,
        operands: ALL_OPERANDS,
        script_options: "--command",
        opens_shell: true,
        ..elsewhere("gcloud", "--command")
    },
    Wrapper {
        subcommand: "rebase",
        runs: Runs::Nothing,
        operands: ALL_OPERANDS,
        script_options: "-x --exec",
        ..local("git", "-C -c -x --exec")
    },
    Wrapper {
        operands: ALL_OPERANDS,
        marker: "--args",
        ..local("gdb", "")
    },
    Wrapper {
        operands: ALL_OPERANDS,
        marker: "-x -X --exec --exec-batch",
        runs: Runs::PerItem,
        ..local("fd fdfind", "")
    },
    Wrapper {
        operands: ALL_OPERANDS,
        marker: "--",
        ..tool("dotenv doppler op aws-vault mise bwrap", "", "")
    },
    Wrapper {
        subcommand: "stat|record|trace",
        ..local("perf", "-c -C -e -F -o -p -r -t")
    },
    Wrapper {
        runs: Runs::CommandOrScript,
        ..local("entr", "")
    },
    Wrapper {
        runs: Runs::Scripts,
        opaque_options: "-p -s -c --prepare --setup --cleanup",
        ..local("hyperfine", "-c -m -M -n -p -r -s -w --*")
    },
    Wrapper {
        runs: Runs::Scripts,
        ..tool(
            "concurrently",
            "",
            "-c -m -n -p -s --names --prefix --prefix-colors --success",
        )
    },
    Wrapper {
        runs: Runs::Script,
        ..tool(
            "watchexec",
            "",
            "-d -e -f -i -s -w --exts --filter --ignore --watch",
        )
    },
    Wrapper {
        runs: Runs::Script,
        ..elsewhere("pdsh pssh parallel-ssh", "-f -g -h -H -l -p -R -t -u -w -x")
    },
    Wrapper {
        subcommand: "ssh",
        runs: Runs::Script,
        opens_shell: true,
        ..elsewhere("minikube colima", "-n -p --node --profile")
    },
    Wrapper {
        subcommand: "shell",
        operands: 1,
        opens_shell: true,
        ..elsewhere("limactl", "--shell --workdir")
    },
    Wrapper {
        subcommand: "netns exec",
        operands: 1,
        ..local("ip", "")
    },
    Wrapper {
        subcommand: "shell",
        runs: Runs::Script,
        opens_shell: true,
        ..elsewhere("adb", "-s -t -H -P")
    },
    Wrapper {
        subcommand: "ssh",
        runs: Runs::Nothing,
        operands: 1,
        script_options: "-c --command",
        opens_shell: true,
        ..elsewhere("vagrant", "-c --command")
    },
    Wrapper {
        runs: Runs::CommandOrScript,
        ..tool(
            "tmux",
            "new|new-session|new-window|split-window",
            "-c -e -f -F -L -n -s -S -t -x -y",
        )
    },
    Wrapper {
        subcommand: "send-keys|send",
        runs: Runs::Script,
        ..elsewhere("tmux", "-L -N -S -t")
    },
    Wrapper {
        script_options: "-c --call",
        ..tool("npx bunx", "", "-c -p --call --package")
    },
    Wrapper {
        script_options: "-c --call",
        ..tool(
            "npm",
            "exec|x",
            "-c -p -w --call --package --prefix --registry --workspace",
        )
    },
    Wrapper {
        no_command_options: "-X -r -x -v",
        ..tool("screen", "", "-c -e -h -p -S -t -T")
    },
    Wrapper {
        runs: Runs::Script,
        ..tool("git", "submodule foreach", "-C -c")
    },
    tool("git", "bisect run", "-C -c"),
    tool(
        "uv poetry pipenv pdm hatch rye pixi",
        "run",
        "-p -w -e --python --with --project --directory --extra --group --env-file --package",
    ),
    tool(
        "conda mamba micromamba",
        "run",
        "-n -p --name --prefix --cwd",
    ),
    tool(
        "bundle pnpm yarn rbenv pyenv asdf",
        "exec",
        "-C -F --dir --filter",
    ),
    Wrapper {
        operands: 1,
        ..tool("direnv", "exec", "")
    },
    Wrapper {
        operands: 1,
        ..tool("rustup", "run", "")
    },
    Wrapper {
        runs: Runs::Nothing,
        operands: ALL_OPERANDS,
        script_options: "--run --command",
        ..tool("nix-shell", "", "-A -I --run --command")
    },
    Wrapper {
        operands: ALL_OPERANDS,
        marker: "-c --command",
        ..tool("nix", "develop|shell", "")
    },
];
