//! What the server prints when it is ready.

use std::{fmt::Write, path::Path};

use super::{listen::Address, tls::TlsFiles};
use crate::{engine::Engine, policy::quote};

pub fn banner(
    engine: &Engine,
    addresses: &[Address],
    token: &Path,
    tls: Option<&TlsFiles>,
) -> String {
    let site = engine.store.site();
    let mut text = format!("terminald {}\n", crate::VERSION);
    let mut row = |name: &str, value: String| _ = writeln!(text, "  {name:<10} {value}");
    addresses
        .iter()
        .for_each(|address| row("listening", address.to_string()));
    row("config", site.describe_config());
    row("workspace", site.workspace.display().to_string());
    row("sandbox", engine.support.summary());
    if let Some(address) = addresses.first() {
        _ = writeln!(text, "\nTry it:\n  {}", grpcurl_line(address, token, tls));
    }
    text
}

/// grpcurl expands the header itself, so the token is never in an argument list.
fn grpcurl_line(address: &Address, token: &Path, tls: Option<&TlsFiles>) -> String {
    let (security, target) = match (address, tls) {
        (Address::Unix(path), _) => ("-plaintext", format!("unix://{}", path.display())),
        (Address::Tcp(address), None) => ("-plaintext", address.clone()),
        (
            Address::Tcp(address),
            Some(TlsFiles {
                client_authorities: None,
                ..
            }),
        ) => ("-cacert CA.pem", address.clone()),
        (Address::Tcp(address), Some(_)) => (
            "-cacert CA.pem -cert CLIENT.pem -key CLIENT.key",
            address.clone(),
        ),
    };
    format!(
        "TOKEN=$(cat {}) grpcurl {security} -expand-headers -H 'authorization: Bearer ${{TOKEN}}' \
         -d '{{\"command\": \"echo hello\"}}' {} terminal.v1.TerminalService/Execute",
        quote(&token.to_string_lossy()),
        quote(&target)
    )
}
