//! What the server prints when it is ready.

use std::{fmt::Write, path::Path};

use super::{listen::Address, tls::TlsFiles};
use crate::{host::Host, policy::quote};

pub fn banner(host: &Host, addresses: &[Address], token: &Path, tls: Option<&TlsFiles>) -> String {
    let site = host.site();
    let mut text = format!("terminald {}\n", crate::VERSION);
    let mut row = |name: &str, value: String| _ = writeln!(text, "  {name:<10} {value}");
    for address in addresses {
        row("listening", address.to_string());
    }
    row("config", site.describe_config());
    row("workspace", site.workspace.display().to_string());
    row("sandbox", host.support().summary());
    if let Some(address) = addresses.first() {
        _ = writeln!(text, "\nTry it:\n  {}", grpcurl_line(address, token, tls));
    }
    text
}

/// grpcurl expands the header itself, so the token is never in an argument list.
fn grpcurl_line(address: &Address, token: &Path, tls: Option<&TlsFiles>) -> String {
    let security = match (address, tls) {
        (Address::Unix(_), _) | (Address::Tcp(_), None) => "-plaintext",
        (Address::Tcp(_), Some(files)) if files.client_authorities.is_none() => "-cacert CA.pem",
        (Address::Tcp(_), Some(_)) => "-cacert CA.pem -cert CLIENT.pem -key CLIENT.key",
    };
    let target = match address {
        Address::Unix(path) => format!("unix://{}", path.display()),
        Address::Tcp(address) => address.clone(),
    };
    format!(
        "TOKEN=$(cat {}) grpcurl {security} -expand-headers \
         -H 'authorization: Bearer ${{TOKEN}}' \
         -d '{{\"command\": \"echo hello\"}}' {} terminal.v1.TerminalService/Execute",
        quote(&token.to_string_lossy()),
        quote(&target)
    )
}
