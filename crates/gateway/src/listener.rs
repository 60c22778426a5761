//! Claims a port, and says who may use it.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::RangeInclusive;

use downpour_cluster::tls::TlsFiles;
use downpour_engine::{Error, Result};
use tokio_rustls::TlsAcceptor;

use crate::auth::Access;

const DEFAULT_PORTS: RangeInclusive<u16> = 8080..=9079;

/// A bound port on which nothing is answered yet.
pub struct Listener {
    pub(crate) socket: TcpListener,
    /// As the user wrote it.
    pub(crate) host: String,
    pub(crate) access: Access,
    pub(crate) tls: Option<TlsAcceptor>,
}

impl Listener {
    /// Binds exactly this `HOST:PORT`. Port 0 is any free one.
    pub fn bind(address: &str) -> Result<Self> {
        Self::bind_for("--listen", address)
    }

    /// As [`Listener::bind`], for an address that another option than `--listen` gave.
    pub fn bind_for(option: &str, address: &str) -> Result<Self> {
        let socket = TcpListener::bind(address).map_err(|error| refused(option, address, &error))?;
        Ok(Self::new(socket, address.rsplit_once(':').unwrap_or_default().0.to_owned()))
    }

    /// Binds `127.0.0.1:8080`, or the next port that is free.
    pub fn bind_default() -> Result<Self> {
        let host = Ipv4Addr::LOCALHOST;
        let ports: Vec<_> = DEFAULT_PORTS.map(|port| (host, port).into()).collect();
        let described = format!("{host}, ports {} to {}", DEFAULT_PORTS.start(), DEFAULT_PORTS.end());
        let socket = TcpListener::bind(&ports[..]).map_err(|error| refused("--listen", &described, &error))?;
        Ok(Self::new(socket, host.to_string()))
    }

    /// Says who may ask the gateway that is started with this listener, on its Thrift ports too.
    #[must_use]
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// With `files`, the gateway speaks HTTP only over TLS, and Thrift over TLS to clients that begin it.
    pub fn tls(self, files: Option<&TlsFiles>) -> Result<Self> {
        Ok(Self { tls: files.map(TlsFiles::server).transpose()?.map(TlsAcceptor::from), ..self })
    }

    /// The address that is bound, if other hosts may reach it.
    pub fn address_off_loopback(&self) -> Option<SocketAddr> {
        self.socket.local_addr().ok().filter(|address| !address.ip().is_loopback())
    }

    fn new(socket: TcpListener, host: String) -> Self {
        Self { socket, host, access: Access::default(), tls: None }
    }
}

fn refused(option: &str, address: &str, error: &io::Error) -> Error {
    Error::new(format!("cannot listen on {address}: {error}")).hint(match error.kind() {
        ErrorKind::AddrInUse => format!("stop the program that has this port, or choose another with {option}"),
        _ => format!("give {option} an address of this machine, such as 127.0.0.1:8080"),
    })
}
