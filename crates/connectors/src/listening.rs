//! The port of a source that others connect to.

use std::io::ErrorKind;
use std::net::TcpListener;

use downpour_engine::{Error, Result};
use downpour_formats::{Properties, PropertyError};

/// Reads the property `address`. A bare port is on loopback.
pub(crate) fn address(properties: &mut Properties) -> Result<String, PropertyError> {
    let written = properties.required("address")?;
    let (host, port) = written.trim().rsplit_once(':').unwrap_or(("", written.trim()));
    if port.parse::<u16>().is_err() || host.contains('/') {
        let complaint = format!("must be a port, or a host and a port as in \"0.0.0.0:9000\", not \"{written}\"");
        return Err(properties.invalid("address", complaint));
    }
    Ok(format!("{}:{port}", if host.is_empty() { "127.0.0.1" } else { host }))
}

/// Returns the address that was bound, and a listener that does not block.
pub(crate) fn bind(address: &str) -> Result<(String, TcpListener)> {
    let bound = TcpListener::bind(address).and_then(|listener| {
        listener.set_nonblocking(true)?;
        Ok((listener.local_addr()?.to_string(), listener))
    });
    bound.map_err(|error| {
        let failure = Error::new(format!("cannot listen on {address}: {error}"));
        match error.kind() {
            ErrorKind::AddrInUse => failure.hint("stop the program that uses the port, or choose another address"),
            _ => failure,
        }
    })
}
