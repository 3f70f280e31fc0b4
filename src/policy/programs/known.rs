//! Names: which are programs, shells or builtins, and which mean the same.

use std::sync::LazyLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Grammar, index, lists};

/// An entry that begins with one of these is only ever a command. Names that also open a common phrase in another
/// language, such as `truncate` and `install`, are left out so that they are searched as text too.
const WELL_KNOWN: &str = "\
    7z adduser ansible ansible-playbook apk apt apt-get ar at aws awk az base64 basename bash blkdiscard brew bun \
    bundle bunzip2 busybox bzip2 cargo cat cc cfdisk chattr chgrp chmod chown chpasswd chroot clang cmake composer \
    conda cp cpio crontab cryptsetup csh curl cut dash date dd delgroup deluser deno df diff dig diskutil dmesg dnf \
    doas docker docker-compose dotnet dpkg du emacs env fdisk find firewall-cmd fish flatpak fsck ftp g++ gcc gcloud \
    gdisk gem gh git go gpg gradle grep groupadd groupdel gsutil gunzip gzip halt hdparm head helm hostname \
    hostnamectl htop ifconfig ifdown init insmod ip ip6tables iptables java journalctl jq killall ksh kubectl \
    launchctl less ln losetup ls lsof lvremove make mdadm mkdir mke2fs mkfifo mkfs mknod mkswap modprobe mongo \
    mongosh more mount mv mvn mysql nano nc ncat netcat netstat nft nice nmap node nohup npm npx nsenter openssl \
    pacman parted passwd perl php ping pip pipx pkexec pkill pnpm podman poetry poweroff printenv ps psql pulumi \
    pvremove python reboot redis-cli rg rm rmdir rmmod route rpm rsync ruby rustc rustup scp screen sed service \
    setfacl sfdisk sftp sgdisk sh shred sleep snap socat sort sqlite3 srm ssh ssh-keygen strace su sudo svn swapoff \
    swapon sysctl systemctl tail tar tcpdump tcsh tee telinit telnet terraform timeout tmux tofu top touch tr tune2fs \
    twine ufw umount uname uniq unlink unshare unzip useradd userdel usermod uv vagrant vgremove vi vim visudo wc \
    wget whoami wipefs xargs xz yarn yes yum zfs zip zpool zsh zypper";

/// Windows programs, whose switches begin with a slash.
const WINDOWS: &str = "attrib bcdedit cacls cipher cmd del dir diskpart erase format icacls net netsh \
    powershell pwsh rd reg regedit ren robocopy runas sc schtasks shutdown takeown taskkill vssadmin \
    wevtutil wmic xcopy";

/// The builtins and reserved words of bash and dash.
const BUILTINS: &str = "! . : [ [[ ]] { } alias bg bind break builtin caller case cd chdir command compgen complete \
    compopt continue coproc declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg \
    fi for function getopts hash help history if in jobs kill let local logout mapfile popd printf pushd pwd read \
    readarray readonly return select set shift shopt source suspend test then time times trap true type typeset \
    ulimit umask unalias unset until wait while";

/// Those builtins that an entry can only mean as a command.
const WELL_KNOWN_BUILTINS: &str =
    ". alias cd echo eval exec exit export history kill printf source trap ulimit umask unset";

const SHELLS: [(&str, Grammar); 3] = [
    ("bash rbash", Grammar::Bash),
    ("sh dash ash posh", Grammar::Sh),
    (
        "zsh ksh ksh93 mksh pdksh yash fish csh tcsh",
        Grammar::Foreign,
    ),
];

/// The first name in each row stands for the others.
const FAMILIES: [&str; 8] = [
    "del erase",
    "rd rmdir",
    "awk gawk mawk nawk",
    "nc ncat netcat",
    "node nodejs",
    "powershell pwsh",
    "sudo sudo-rs",
    "vi vim",
];
/// Programs that are installed under names such as `python3.12`.
const VERSIONED: &str = "python pip perl ruby php lua pypy";
/// Programs that come in one variant for each file system, such as `mkfs.ext4`.
const DOTTED: &str = "mkfs. fsck. mount.";
/// `mkfs.sh` is somebody's script, not one of the `mkfs.` programs.
const SOURCE_SUFFIXES: &str = "sh bash py pl rb js ts ps1 bat cmd";

/// What a program writes to standard output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::policy) enum Output {
    Nothing,
    Arguments,
    Format,
    Directory,
    /// The path of the program that its last argument names.
    Location,
    /// Its last argument, as an absolute path.
    Path,
    /// The directory that holds its last argument.
    Parent,
    /// The names in a directory.
    Listing,
    /// The paths that `find` finds.
    Found,
    Input,
    /// Its files, or else its input.
    Files,
    /// Some selection or rewriting of its input.
    Selection,
    Unknown,
}

const OUTPUTS: [(&str, Output); 12] = [
    (
        ": true false cd export local declare set unset shift test [ sleep read",
        Output::Nothing,
    ),
    ("echo yes", Output::Arguments),
    ("printf", Output::Format),
    ("pwd", Output::Directory),
    ("which command", Output::Location),
    ("realpath readlink", Output::Path),
    ("dirname", Output::Parent),
    ("ls", Output::Listing),
    ("find gfind", Output::Found),
    ("tee pv", Output::Input),
    ("cat", Output::Files),
    (
        "awk gawk cut egrep envsubst fgrep grep head rg sed shuf sort tac tail tr uniq",
        Output::Selection,
    ),
];

static WELL_KNOWN_SET: LazyLock<FxHashSet<&str>> = LazyLock::new(|| {
    [WELL_KNOWN, WINDOWS, WELL_KNOWN_BUILTINS]
        .iter()
        .flat_map(|it| it.split_ascii_whitespace())
        .collect()
});
static WINDOWS_SET: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| WINDOWS.split_ascii_whitespace().collect());
static BUILTIN_SET: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| BUILTINS.split_ascii_whitespace().collect());
static FAMILY_BY_NAME: LazyLock<FxHashMap<&str, Vec<&&str>>> =
    LazyLock::new(|| index(&FAMILIES, |family| family));
static SHELL_BY_NAME: LazyLock<FxHashMap<&str, Vec<&(&str, Grammar)>>> =
    LazyLock::new(|| index(&SHELLS, |row| row.0));
static OUTPUT_BY_NAME: LazyLock<FxHashMap<&str, Vec<&(&str, Output)>>> =
    LazyLock::new(|| index(&OUTPUTS, |row| row.0));

pub(in crate::policy) fn is_well_known(program: &str) -> bool {
    WELL_KNOWN_SET.contains(program) || WELL_KNOWN_SET.contains(family_of(program))
}

pub(in crate::policy) fn is_builtin(name: &str) -> bool {
    BUILTIN_SET.contains(name)
}

pub(in crate::policy) fn is_windows_style(program: &str) -> bool {
    WINDOWS_SET.contains(program)
}

pub(super) fn shell_grammar(program: &str) -> Option<Grammar> {
    SHELL_BY_NAME.get(program)?.first().map(|row| row.1)
}

pub(in crate::policy) fn is_shell(program: &str) -> bool {
    shell_grammar(program).is_some()
}

pub(in crate::policy) fn output_of(program: &str) -> Output {
    OUTPUT_BY_NAME
        .get(program)
        .and_then(|rows| rows.first())
        .map_or(Output::Unknown, |row| row.1)
}

/// The general name of a program: `mkfs` for `mkfs.ext4`, `python` for `python3.12`, `del` for `erase`.
pub(in crate::policy) fn family_of(program: &str) -> &str {
    if let Some(family) = FAMILY_BY_NAME
        .get(program)
        .and_then(|rows| rows.first()?.split(' ').next())
    {
        return family;
    }
    let unversioned =
        program.trim_end_matches(|character: char| character.is_ascii_digit() || character == '.');
    if unversioned.len() < program.len() && lists(VERSIONED, unversioned) {
        return unversioned;
    }
    dotted_prefix(program)
        .filter(|prefix| lists(DOTTED, prefix))
        .map_or(program, |prefix| prefix.trim_end_matches('.'))
}

/// The `mkfs.` of `mkfs.ext4`.
pub(in crate::policy) fn dotted_prefix(program: &str) -> Option<&str> {
    let (prefix, suffix) = program.split_at(program.find('.')? + 1);
    (prefix.len() > 1 && !lists(SOURCE_SUFFIXES, suffix)).then_some(prefix)
}
