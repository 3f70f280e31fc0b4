//! The commands' `TMPDIR`: made even on a full disk, and removed whatever was left in it.

use std::{
    fs::{self, File, Permissions, TryLockError},
    os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink},
    path::{Path, PathBuf},
};

use rustix::process::{Signal, geteuid};

use crate::{faults::with_failing_call, harness::*, sandbox::probe::Host};

/// What the server logs when it has dealt with the folders of earlier servers.
const CLEANED: &str = "looked for the temporary folders of earlier servers";
const LOCKED_MODE: u32 = 0o1700;
const ANOTHER_USER: u32 = 65533;

/// 25,000 nested folders, of which some have no access. They are stacked a thousand at a time, so
/// that no path is too long.
const NEST: &str = "set -e; cd $TMPDIR; mkdir top; chain=$(printf 'd/%.0s' {1..1000})
    for round in {1..25}; do
        mkdir -p new/$chain; touch new/file; mv top new/$chain; chmod 0 new/d/d; mv new top
    done";

/// Stands for `/tmp`, so that no other server cleans it. It is not a `TempDir`, whose own removal
/// would overflow the stack if a test failed and left a deep tree.
struct SystemFolder(PathBuf);

impl SystemFolder {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap().keep().canonicalize().unwrap();
        set_mode(&folder, 0o1777);
        Self(folder)
    }

    fn serve(&self, setup: Setup) -> Setup {
        let setup = setup.env("TMPDIR", self.0.to_str().unwrap());
        setup.flags(&["--log-level", "debug"])
    }

    /// Makes a folder that holds one file.
    fn make(&self, name: &str, mode: u32) -> PathBuf {
        let folder = self.0.join(name);
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("file"), "").unwrap();
        set_mode(&folder, mode);
        folder
    }

    fn count(&self) -> usize {
        self.0.read_dir().unwrap().count()
    }
}

impl Drop for SystemFolder {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            fs::remove_dir_all(&self.0).unwrap();
        }
    }
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

async fn tmpdir(server: &Server) -> PathBuf {
    server.output("printf %s $TMPDIR").await.into()
}

#[track_caller]
fn assert_private_and_locked(folder: &Path) {
    assert_eq!(
        folder.symlink_metadata().unwrap().mode() & 0o7777,
        LOCKED_MODE
    );
    let attempt = File::open(folder).unwrap().try_lock();
    assert!(
        matches!(attempt, Err(TryLockError::WouldBlock)),
        "{attempt:?}"
    );
}

/// An ordinary user, whom modes bind, with far fewer descriptors than the tree has levels.
fn with_few_descriptors() -> Setup {
    let setup = Setup::new().unprivileged();
    setup.through(&["prlimit", "--nofile=128:128"])
}

#[tokio::test]
async fn a_deep_tree_is_removed_at_the_exit() {
    let system = SystemFolder::new();
    let mut server = system.serve(with_few_descriptors()).start();
    server.output(NEST).await;
    assert_eq!(system.count(), 1);

    signal(server.pid, Signal::TERM);
    assert!(server.exited().await.success(), "{}", server.log());
    assert_eq!(system.count(), 0, "{}", server.log());
}

#[tokio::test]
async fn a_deep_tree_that_a_killed_server_left_is_removed_by_the_next() {
    let system = SystemFolder::new();
    let mut killed = system.serve(with_few_descriptors()).start();
    let abandoned = tmpdir(&killed).await;
    // Neither a date in the future nor a closed root may keep it.
    killed.output(NEST).await;
    killed
        .output("touch -d tomorrow $TMPDIR; chmod u-rwx $TMPDIR")
        .await;
    signal(killed.pid, Signal::KILL);
    killed.exited().await;
    assert!(abandoned.exists());

    let server = killed.setup.clone().start();
    assert_eq!(server.output("echo serving").await, "serving\n");
    server.logs(CLEANED).await;
    assert!(!abandoned.exists(), "{}", server.log());
}

#[tokio::test]
async fn only_what_a_killed_server_of_this_user_left_is_removed() {
    let system = SystemFolder::new();
    let running = system.serve(Setup::new()).start();
    running.output("touch $TMPDIR/file").await;
    let other_name = system.make("other-name", LOCKED_MODE);
    let unmarked = system.make("terminald-commands-unmarked", 0o700);
    let mut kept = vec![tmpdir(&running).await, unmarked, other_name.clone()];
    // Only root can make a folder of another user's, and only root could remove it.
    if geteuid().is_root() {
        let foreign = system.make("terminald-commands-foreign", LOCKED_MODE);
        chown(&foreign, Some(ANOTHER_USER), None).unwrap();
        kept.push(foreign);
    }
    symlink(&other_name, system.0.join("terminald-commands-link")).unwrap();
    let abandoned = system.make("terminald-commands-abandoned", LOCKED_MODE);
    symlink(&other_name, abandoned.join("link")).unwrap();

    let server = system.serve(Setup::new()).start();
    server.logs(CLEANED).await;
    assert!(!abandoned.exists());
    for folder in kept {
        assert!(folder.join("file").exists(), "{folder:?}");
    }
}

/// Starts the server in a mount namespace of its own, after `script` has run there.
fn after_mounting(setup: Setup, host: Host, script: &str) -> Setup {
    let script = format!("set -e; {script}; exec \"$@\"");
    setup
        .through(&["bash", "-c", &script, "bash"])
        .through(host.mount_namespace())
}

#[tokio::test]
async fn cleaning_crosses_no_mount_point() {
    let system = SystemFolder::new();
    let mounted = system.make("mounted", LOCKED_MODE);
    let abandoned = system.make("terminald-commands-a", LOCKED_MODE);
    let inner = system.make("terminald-commands-a/inner", 0o700);
    system.make("terminald-commands-b", LOCKED_MODE);

    let mut setup = system.serve(Setup::new());
    let host = Host::probe(&setup);
    if host.mounts {
        let script = "for place in a/inner b; do
            mount --bind $TMPDIR/mounted $TMPDIR/terminald-commands-$place; done";
        setup = after_mounting(setup, host, script);
    }
    let server = setup.start();
    server.logs(CLEANED).await;
    assert!(mounted.join("file").exists() && !abandoned.join("file").exists());
    // Where nothing could be mounted on it, it is a folder like any other.
    assert_eq!(inner.exists(), host.mounts);
}

#[tokio::test]
async fn a_server_that_starts_on_a_full_disk_gets_its_folder_once_there_is_room() {
    let system = SystemFolder::new();
    let setup = system.serve(Setup::new());
    let host = Host::probe(&setup);
    if !host.mounts {
        // The disk can only be made to look full, and for good.
        drop(setup.clone().start());
        let server = with_failing_call(libc::SYS_mkdirat, libc::ENOSPC, || setup.start());
        assert!(!tmpdir(&server).await.exists());
        return;
    }
    let script = "mount -t tmpfs -o nr_inodes=4 none $TMPDIR; touch $TMPDIR/{1,2,3}";
    let server = after_mounting(setup, host, script).start();
    let as_the_server_sees =
        |path: &Path| PathBuf::from(format!("/proc/{}/root{}", server.pid, path.display()));
    server.logs("No space left on device").await;
    assert_eq!(server.output("echo ran > f; cat f").await, "ran\n");
    let folder = as_the_server_sees(&tmpdir(&server).await);
    assert!(!folder.exists());

    for filler in ["1", "2"] {
        fs::remove_file(as_the_server_sees(&system.0.join(filler))).unwrap();
    }
    server.output("touch $TMPDIR/file").await;
    assert!(folder.join("file").exists());
    assert_private_and_locked(&folder);
}

#[tokio::test]
async fn whatever_takes_the_folders_place_it_is_private_and_locked_for_the_next_command() {
    let system = SystemFolder::new();
    let elsewhere = system.make("elsewhere", 0o755);
    let server = system.serve(Setup::new()).start();
    let folder = tmpdir(&server).await;
    for change in [
        "chmod 777 $1",
        "rmdir $1",
        "rmdir $1; mkdir -m 0 $1",
        "rmdir $1; touch $1",
        "rmdir $1; ln -s elsewhere $1",
    ] {
        let mut shell = server.program("sh");
        shell.args(["-ec", change, "sh"]).arg(&folder);
        assert_eq!(finish(&mut shell).0, 0);
        server.output("touch $TMPDIR/new && rm $TMPDIR/new").await;
        assert_private_and_locked(&folder);
    }
    assert_eq!(elsewhere.metadata().unwrap().mode() & 0o7777, 0o755);
    drop(server);
    assert_eq!(system.count(), 1);
}

/// Puts a folder that is open to all in the place of the server's. It is another user's if the test
/// can make it so.
async fn take_the_name(server: &Server, system: &SystemFolder) -> PathBuf {
    let folder = tmpdir(server).await;
    fs::remove_dir(&folder).unwrap();
    system.make(folder.file_name().unwrap().to_str().unwrap(), 0o777);
    if geteuid().is_root() {
        chown(&folder, Some(ANOTHER_USER), None).unwrap();
    }
    folder
}

#[tokio::test]
async fn another_users_folder_is_never_used_or_removed() {
    let system = SystemFolder::new();
    let server = system.serve(Setup::new().unprivileged()).start();
    let folder = take_the_name(&server, &system).await;
    if !geteuid().is_root() {
        // There is no second user here. One's own folder is taken over with its files.
        assert_eq!(server.output("ls $TMPDIR").await, "file\n");
        assert_private_and_locked(&folder);
        return;
    }
    let refusal = server.agent().execute(request!("touch canary")).await;
    assert_has(
        refusal.unwrap_err().message(),
        "another user has taken its name",
    );
    assert!(!server.path("workspace/canary").exists());
    drop(server);
    assert!(folder.join("file").exists());

    // Root can move it out of the way.
    let system = SystemFolder::new();
    let server = system.serve(Setup::new()).start();
    let folder = take_the_name(&server, &system).await;
    assert_eq!(server.output("ls $TMPDIR").await, "");
    assert_private_and_locked(&folder);
    drop(server);
    let moved = system.0.read_dir().unwrap().next().unwrap().unwrap();
    assert!(moved.path().join("file").exists());
}
