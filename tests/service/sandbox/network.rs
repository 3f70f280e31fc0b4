//! What a command can connect to. Every socket here is the test's own.

use std::net::TcpListener;

use super::pair::{EACCES, EPERM, Pair, SITUATIONS, assert_denied};
use crate::harness::*;

#[tokio::test]
async fn outside_unix_sockets_are_out_of_reach_where_landlock_governs_them() {
    let listen = ["--listen", "127.0.0.1:0", "--listen", "unix:outside.sock"];
    for situation in SITUATIONS {
        let pair = Pair::start(situation, |setup| setup.flags(&listen));
        for server in pair.servers() {
            let binary = std::fs::read_link(format!("/proc/{}/exe", server.pid)).unwrap();
            server.link("client", binary);
        }
        let line = "../client health --address unix:../outside.sock";
        pair.denies_if(pair.host.landlock >= 9, line, EACCES).await;
    }
}

fn network(is_on: bool) -> pb::Limits {
    pb::Limits {
        network: Some(is_on),
        ..Default::default()
    }
}

#[tokio::test]
async fn the_network_is_on_until_the_request_or_the_config_turns_it_off() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let lines = ["tcp", "udp"].map(|protocol| format!(": >/dev/{protocol}/127.0.0.1/{port}"));
    let server = serve();
    let agent = server.agent();
    for line in &lines {
        let offline = agent.run(request!(line, limits: network(false))).await;
        assert_has(&offline.stderr, EPERM);
        server.output(line).await;
    }

    server
        .reconfigure(json!({"sandbox": {"network": false}}))
        .await;
    for line in &lines {
        assert_denied(&server, line, EPERM).await;
    }
    let loosened = agent.execute(request!("true", limits: network(true))).await;
    assert_refused(loosened, Code::InvalidArgument, "sandbox.network");
}
