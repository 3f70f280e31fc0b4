//! What the server says that it enforces must agree with the probe of the host.

use super::{
    pair::{EACCES, Pair, SITUATIONS, Situation},
    probe::Host,
};
use crate::{faults::without_system_call, harness::*};

/// The table in docs/security.md.
fn protections(host: Host) -> [(&'static str, bool); 10] {
    let abi = host.landlock;
    [
        ("writes stay in the writable folders", true),
        ("secrets are unreadable", true),
        ("no new privileges, tracing", true),
        ("links and renames work", abi >= 2),
        ("other files cannot be truncated", abi >= 3 || host.mounts),
        ("devices take no ioctl", abi >= 5),
        ("signals and abstract sockets stay in the command", abi >= 6),
        ("outside Unix sockets are unreachable", abi >= 9),
        ("other files keep their mode, owner and times", host.mounts),
        ("commands can open terminals of their own", host.mounts),
    ]
}

async fn assert_summary_agrees(server: &Server, host: Host) {
    let request = pb::DescribeRequest {};
    let described = server.agent().terminal().describe(request).await.unwrap();
    let summary = described.into_inner().sandbox;
    assert_has(&server.banner, &format!("sandbox    {summary}\n"));

    let is_full = protections(host).iter().all(|&(_, enforced)| enforced);
    let extent = if is_full { "full" } else { "partial" };
    assert_has(
        &summary,
        &format!("{extent} (Landlock ABI {},", host.landlock),
    );
    for (name, enforced) in protections(host) {
        let is_called_missing = summary.contains(name);
        assert_eq!(is_called_missing, !enforced, "{name}: {summary}: {host:?}");
    }
}

fn assert_doctor_agrees(report: &str, host: Host) {
    for (name, enforced) in protections(host) {
        let answer = if enforced { "yes" } else { "NO" };
        assert_has(report, &format!("  {answer:<4} {name}"));
    }
}

#[tokio::test]
async fn the_banner_and_describe_name_exactly_what_the_host_lacks() {
    for situation in SITUATIONS {
        let (server, host) = situation.start(situation.setup());
        assert_summary_agrees(&server, host).await;
    }
}

#[test]
fn doctor_names_exactly_what_the_host_lacks() {
    let check = |setup: Setup| {
        let (code, report, errors) = finish(&mut setup.terminald(&["doctor"]));
        assert_eq!(code, 0, "{errors}");
        assert_doctor_agrees(&report, Host::probe(&setup));
    };
    check(Setup::new());
    check(Setup::new().unprivileged());
    without_system_call(libc::SYS_unshare, || check(Setup::new()));
}

#[tokio::test]
async fn an_older_landlock_enforces_what_it_has_and_names_the_rest() {
    for version in [1, 3, 5] {
        let limit = ["--max-landlock-abi", &version.to_string()];
        let pair = Pair::start(Situation::Plain, |setup| setup.flags(&limit));
        let host = Host {
            landlock: pair.host.landlock.min(version),
            ..pair.host
        };
        assert_summary_agrees(&pair.confined, host).await;
        let (_, report, _) = finish(pair.confined.terminald(&["doctor"]).args(limit));
        assert_doctor_agrees(&report, host);
        assert_has(&report, "stay in the command (needs Landlock ABI 6");

        pair.denies("cat ../.agents/token", EACCES).await;
        pair.denies("touch ../canary", pair.host.write_denial())
            .await;
        pair.confined.output("touch inside && kill -0 $PPID").await;
    }
}

#[tokio::test]
async fn without_landlock_only_no_sandbox_starts() {
    let server = without_system_call(libc::SYS_landlock_create_ruleset, || {
        assert_has(&Setup::new().refusal(), "--no-sandbox");
        let (code, report, _) = finish(&mut Setup::new().terminald(&["doctor"]));
        assert_eq!(code, 1);
        assert_has(&report, "NO   writes stay in the writable folders");
        Setup::new().flags(&["--no-sandbox"]).start()
    });
    assert_has(&server.banner, "sandbox    off");
    assert_eq!(server.output("touch ../free; echo ran").await, "ran\n");
}
