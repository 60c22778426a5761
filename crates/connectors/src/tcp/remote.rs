//! The server that a client connects to.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::{TcpStream, ToSocketAddrs};
use std::num::NonZeroU16;
use std::time::Duration;

use downpour_formats::{Properties, PropertyError};

#[derive(Clone)]
pub(super) struct Remote {
    server: String,
    port: u16,
    /// How long connecting may take.
    pub timeout: Duration,
}

impl Remote {
    pub fn new(properties: &mut Properties) -> Result<Self, PropertyError> {
        properties.set_prefix("operator.tcpclient.");
        let server = properties.required("server")?.trim().trim_matches(['[', ']']).to_owned();
        let port = properties.required("port")?;
        let port: NonZeroU16 = (port.trim().parse())
            .map_err(|_| properties.invalid("port", format!("must be from 1 to 65535, not \"{port}\"")))?;
        let timeout = properties.duration("sessionTimeout")?.unwrap_or(Duration::from_secs(20));
        if timeout.is_zero() {
            return Err(properties.invalid("sessionTimeout", "must be more than 0"));
        }
        Ok(Self { server, port: port.get(), timeout })
    }

    /// Tries each of the server's addresses once.
    pub fn connect(&self) -> io::Result<TcpStream> {
        let mut failure = io::Error::new(ErrorKind::NotFound, "the name has no address");
        for address in (self.server.as_str(), self.port).to_socket_addrs()? {
            match TcpStream::connect_timeout(&address, self.timeout) {
                // Dialling a free local port again and again ends up connecting a socket to itself.
                Ok(socket) if socket.local_addr().ok() == Some(address) => {
                    failure = ErrorKind::ConnectionRefused.into()
                }
                Ok(socket) => return Ok(socket),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { server, port, .. } = self;
        if server.contains(':') { write!(formatter, "[{server}]:{port}") } else { write!(formatter, "{server}:{port}") }
    }
}
