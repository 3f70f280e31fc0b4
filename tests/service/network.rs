//! Listeners, tokens, TLS, and the bounds on callers with no token.

use std::os::unix::fs::PermissionsExt;

use tokio::{io::AsyncReadExt, net::TcpStream};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::harness::*;

#[tokio::test]
async fn every_listener_wants_a_token_that_is_never_shown() {
    let setup = Setup::new().flags(&[
        "--listen",
        "127.0.0.1:0",
        "--listen",
        "unix:s.sock",
        "--log-level",
        "trace",
    ]);
    drop(std::os::unix::net::UnixListener::bind(setup.path("s.sock")).unwrap());
    let server = setup.start();
    let token = server.token();
    for address in &server.addresses {
        for wrong in [
            None,
            Some(""),
            Some(&token[1..]),
            Some(&format!("{token}0")),
        ] {
            assert_refused(
                Client::new(channel(address), wrong)
                    .execute(request!("true"))
                    .await,
                Code::Unauthenticated,
                "token",
            );
        }
        assert_eq!(
            Client::new(channel(address), Some(&token))
                .output(request!("echo hi"))
                .await,
            "hi\n"
        );
    }
    server.logs("command ended").await;
    assert!(
        ![
            &server.banner,
            &server.log(),
            &server.read(".agents/audit.jsonl")
        ]
        .iter()
        .any(|text| text.contains(&token))
    );
    for file in [
        ".agents/token",
        ".agents/admin-token",
        ".agents/audit.jsonl",
    ] {
        assert_eq!(
            server.path(file).metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
    assert_has(&server.setup.clone().refusal(), "already in use");
}

#[tokio::test]
async fn reflection_answers_in_both_versions_with_no_token() {
    macro_rules! services {
        ($version:ident, $address:expr) => {{
            use tonic_reflection::pb::$version::{
                ServerReflectionRequest, server_reflection_client, server_reflection_request,
            };
            let message_request = Some(server_reflection_request::MessageRequest::ListServices(
                String::new(),
            ));
            let request = tokio_stream::once(ServerReflectionRequest {
                host: String::new(),
                message_request,
            });
            let mut client =
                server_reflection_client::ServerReflectionClient::new(channel($address));
            format!(
                "{:?}",
                client
                    .server_reflection_info(request)
                    .await
                    .unwrap()
                    .into_inner()
                    .message()
                    .await
            )
        }};
    }
    let server = serve();
    for listed in [
        services!(v1, &server.addresses[0]),
        services!(v1alpha, &server.addresses[0]),
    ] {
        assert!(
            listed.contains("terminal.v1.TerminalService")
                && listed.contains("grpc.health.v1.Health"),
            "{listed}"
        );
    }
}

#[tokio::test]
async fn a_mounted_token_is_reloaded_and_a_blank_one_opens_nothing() {
    let setup = Setup::new().flags(&["--token-file", "secret/token"]);
    setup
        .write("secret/..1/token", "\u{FEFF}first\r\n")
        .link("secret/..data", "..1")
        .link("secret/token", "..data/token");
    let server = setup.start();
    let with = |token| Client::new(channel(&server.addresses[0]), Some(token));
    server.write("secret/..2/token", "second");
    assert_eq!(
        with("first")
            .run(request!("cat ../secret/*/token ../secret/..2/token"))
            .await
            .stdout,
        ""
    );
    server.link("secret/next", "..2");
    std::fs::rename(server.path("secret/next"), server.path("secret/..data")).unwrap();
    server.logs("reloaded the tokens").await;
    assert_refused(
        with("first").execute(request!("true")).await,
        Code::Unauthenticated,
        "not valid",
    );

    server.write("secret/token", "\n");
    server.logs("last good ones").await;
    assert!(
        with("").execute(request!("true")).await.is_err()
            && with("second").execute(request!("true")).await.is_ok()
    );
    assert_has(&server.setup.clone().refusal(), "one word");
}

#[test]
fn plain_text_beyond_loopback_needs_a_flag() {
    assert_has(
        &Setup::new().flags(&["--listen", "0.0.0.0:0"]).refusal(),
        "--allow-plaintext",
    );
}

#[tokio::test]
async fn tls_files_are_hidden_from_commands_and_reloaded() {
    let (setup, old, new) = (Setup::new().flags(&TLS), Authority::new(), Authority::new());
    assert_has(&setup.clone().refusal(), "server.key");
    old.install(&setup);
    let server = setup.start();
    let token = server.token();
    assert!(server.agent().execute(request!("true")).await.is_err());
    let established = old.client(&server, None, Some(&token));
    assert_has(
        &established
            .run(request!("cat ../tls/server.key"))
            .await
            .stderr,
        "Permission denied",
    );

    new.install(&server);
    until("the new certificate", async || {
        new.client(&server, None, Some(&token))
            .execute(request!("true"))
            .await
            .is_ok()
    })
    .await;
    server.write("tls/server.key", "broken");
    server.logs("TLS files were not loaded").await;
    assert!(established.run(request!("true")).await.success());
    assert_eq!(
        finish(&mut server.cli(&[
            "health",
            "--ca-cert",
            "tls/ca.pem",
            "--server-name",
            "localhost"
        ]))
        .1,
        "SERVING\n"
    );
}

#[tokio::test]
async fn a_client_certificates_name_stands_for_a_token() {
    let (agent, admin) = ("spiffe://example.org/agent", "admin.example.org");
    let setup = Setup::new().flags(&TLS).flags(&[
        "--tls-client-ca",
        "tls/ca.pem",
        "--tls-agent-name",
        agent,
        "--tls-admin-name",
        admin,
    ]);
    let authority = Authority::new();
    authority.install(&setup);
    let server = setup.start();
    let named = |name| authority.client(&server, Some(authority.issue(name)), None);
    assert!(named(agent).run(request!("true")).await.success());
    assert_eq!(server.audited("start")[0]["caller"], agent);
    assert_refused(
        named(agent).update(json!({"reset": true})).await,
        Code::PermissionDenied,
        "admin",
    );
    assert_refused(
        named("spiffe://example.org/other")
            .execute(request!("true"))
            .await,
        Code::Unauthenticated,
        "token",
    );
    for identity in [None, Some(Authority::new().issue(admin))] {
        assert!(
            authority
                .client(&server, identity, Some(&server.token()))
                .execute(request!("true"))
                .await
                .is_err()
        );
    }

    let (certificate, key) = authority.issue(admin);
    server
        .write("client.pem", certificate)
        .write("client.key", key);
    let mut command = server.cli(&[
        "blacklist",
        "add",
        "x",
        "--state",
        "none",
        "--ca-cert",
        "tls/ca.pem",
        "--server-name",
        "localhost",
    ]);
    assert_has(
        &finish(command.args(["--client-cert", "client.pem", "--client-key", "client.key"])).1,
        "added",
    );
}

#[tokio::test]
async fn callers_with_no_token_cannot_use_the_server_up() {
    let server = Setup::new().flags(&["--max-connections", "20"]).start();
    let established = server.agent();
    let mut job = established.start(request!("cat")).await;
    let mut silent = Vec::new();
    for _ in 0..100 {
        silent.push(TcpStream::connect(&server.addresses[0]).await.unwrap());
    }
    assert_eq!(server.output("echo new").await, "new\n");
    job.write("old", true).await.unwrap();
    assert_eq!(job.read_to_end().await.0, "old");
    assert_eq!(
        server.audited("start")[0]["peer"],
        server.audited("control")[0]["peer"]
    );

    let mut health = HealthClient::new(channel(&server.addresses[0]));
    let mut watches = Vec::new();
    for _ in 0..16 {
        watches.push(health.watch(HealthCheckRequest::default()).await.unwrap());
    }
    assert_refused(
        health.watch(HealthCheckRequest::default()).await,
        Code::ResourceExhausted,
        "too many",
    );
    let huge = Client::new(channel(&server.addresses[0]), Some(&"x".repeat(40_000)));
    assert_ne!(
        huge.execute(request!("true")).await.unwrap_err().code(),
        Code::Unauthenticated
    );

    // The newest were not evicted, and go for never having spoken.
    for mut connection in silent {
        assert!(!matches!(
            tokio::time::timeout(PATIENCE, connection.read(&mut [0])).await,
            Ok(Ok(1..)) | Err(_)
        ));
    }
}

#[tokio::test]
async fn a_request_may_be_compressed_and_one_that_is_too_long_is_refused_by_name() {
    let server = serve();
    let mut compressing = server
        .agent()
        .terminal()
        .send_compressed(tonic::codec::CompressionEncoding::Gzip);
    assert_eq!(
        compressing
            .execute(request!("echo hi"))
            .await
            .unwrap()
            .into_inner()
            .stdout,
        "hi\n"
    );
    let too_long = request!("cat", input: stdin("x".repeat(33 << 20)));
    assert_refused(
        server.agent().execute(too_long).await,
        Code::InvalidArgument,
        "32 MiB",
    );
}

#[test]
fn the_command_line_says_why_tls_failed() {
    let (setup, key) = (
        Setup::new().flags(&TLS),
        rcgen::KeyPair::generate().unwrap(),
    );
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    setup
        .write(TLS[1], params.self_signed(&key).unwrap().pem())
        .write(TLS[3], key.serialize_pem());
    let server = setup.start();
    assert_has(&finish(&mut server.cli(&["health"])).2, "--ca-cert");
    assert_has(
        &finish(&mut server.cli(&["health", "--ca-cert", TLS[1]])).2,
        "CA:FALSE",
    );
}
