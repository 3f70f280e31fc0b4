//! Which names are known to be programs or builtins.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::name::family_of;

/// An entry that begins with one of these is only ever a command. Names that also open a common
/// phrase in another language, such as `truncate` and `install`, are left out so that they are
/// searched as text too.
const WELL_KNOWN: &str = "\
    7z adduser ansible ansible-playbook apk apt apt-get ar at aws awk az base64 basename bash \
    blkdiscard brew bun bundle bunzip2 busybox bzip2 cargo cat cc cfdisk chattr chgrp chmod chown \
    chpasswd chroot clang cmake composer conda cp cpio crontab cryptsetup csh curl cut dash date \
    dd delgroup deluser deno df diff dig diskutil dmesg dnf doas docker docker-compose dotnet dpkg \
    du emacs env fdisk find firewall-cmd fish flatpak fsck ftp g++ gcc gcloud gdisk gem gh git go \
    gpg gradle grep groupadd groupdel gsutil gunzip gzip halt hdparm head helm hostname \
    hostnamectl htop ifconfig ifdown init insmod ip ip6tables iptables java journalctl jq killall \
    ksh kubectl launchctl less ln losetup ls lsof lvremove make mdadm mkdir mke2fs mkfifo mkfs \
    mknod mkswap modprobe mongo mongosh more mount mv mvn mysql nano nc ncat netcat netstat nft \
    nice nmap node nohup npm npx nsenter openssl pacman parted passwd perl php ping pip pipx \
    pkexec pkill pnpm podman poetry poweroff printenv ps psql pulumi pvremove python reboot \
    redis-cli rg rm rmdir rmmod route rpm rsync ruby rustc rustup scp screen sed service setfacl \
    sfdisk sftp sgdisk sh shred sleep snap socat sort sqlite3 srm ssh ssh-keygen strace su sudo \
    svn swapoff swapon sysctl systemctl tail tar tcpdump tcsh tee telinit telnet terraform timeout \
    tmux tofu top touch tr tune2fs twine ufw umount uname uniq unlink unshare unzip useradd \
    userdel usermod uv vagrant vgremove vi vim visudo wc wget whoami wipefs xargs xz yarn yes yum \
    zfs zip zpool zsh zypper";

/// Windows programs, whose switches begin with a slash.
const WINDOWS: &str = "\
    attrib bcdedit cacls cipher cmd del dir diskpart erase format icacls net netsh powershell pwsh \
    rd reg regedit ren robocopy runas sc schtasks shutdown takeown taskkill vssadmin wevtutil wmic \
    xcopy";

/// The builtins and reserved words of bash and dash.
const BUILTINS: &str = "\
    ! . : [ [[ ]] { } alias bg bind break builtin caller case cd chdir command compgen complete \
    compopt continue coproc declare dirs disown do done echo elif else enable esac eval exec exit \
    export false fc fg fi for function getopts hash help history if in jobs kill let local logout \
    mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source \
    suspend test then time times trap true type typeset ulimit umask unalias unset until wait \
    while";

/// Those builtins that an entry can only mean as a command.
const WELL_KNOWN_BUILTINS: &str =
    ". alias cd echo eval exec exit export history kill printf source trap ulimit umask unset";

static WELL_KNOWN_SET: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| set_of(&[WELL_KNOWN, WINDOWS, WELL_KNOWN_BUILTINS]));
static WINDOWS_SET: LazyLock<FxHashSet<&str>> = LazyLock::new(|| set_of(&[WINDOWS]));
static BUILTIN_SET: LazyLock<FxHashSet<&str>> = LazyLock::new(|| set_of(&[BUILTINS]));

fn set_of(name_lists: &[&'static str]) -> FxHashSet<&'static str> {
    name_lists
        .iter()
        .flat_map(|list| list.split_ascii_whitespace())
        .collect()
}

pub(in crate::policy) fn is_well_known(program: &str) -> bool {
    WELL_KNOWN_SET.contains(program) || WELL_KNOWN_SET.contains(family_of(program))
}

pub(in crate::policy) fn is_builtin(name: &str) -> bool {
    BUILTIN_SET.contains(name)
}

pub(in crate::policy) fn is_windows_style(program: &str) -> bool {
    WINDOWS_SET.contains(program)
}
