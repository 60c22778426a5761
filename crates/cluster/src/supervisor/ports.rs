//! A supervisor's ports: the first for its logs, then two for each slot. Listening on the first claims the others.

use std::io::ErrorKind;
use std::net::{Ipv6Addr, TcpListener};

use downpour_engine::{Error, Result};

use crate::model::SlotAddresses;

/// Where Storm's slots start too. It is below the ports that systems hand to outgoing connections.
const FIRST_PORT: u16 = 6700;
/// Supervisors that share a host start this far apart. Each has as many slots as fit.
const STRIDE: u16 = 200;
const TRIES: u16 = 100;
/// The most slots of one supervisor.
pub const SLOTS_MAX: usize = (STRIDE as usize - 1) / 2;

pub struct Ports {
    host: String,
    pub first: u16,
    slots: u16,
}

impl Ports {
    /// Takes `given`, or else `remembered` if that can be had, or else the first run of ports that are all free.
    pub fn claim(host: &str, slots: usize, given: Option<u16>, remembered: Option<u16>) -> Result<(Self, TcpListener)> {
        let host = if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.into() };
        let at = |first| Self { host: host.clone(), first, slots: slots as u16 };
        // Its own workers may be listening on the others of those that it had.
        let known = given.or(remembered).map(|first| (first, true));
        let others = (0..TRIES).filter(|_| given.is_none()).map(|step| (FIRST_PORT + step * STRIDE, false));
        for (ports, is_known) in known.into_iter().chain(others).map(|(first, is_known)| (at(first), is_known)) {
            match TcpListener::bind(ports.logs()) {
                Ok(listener) if is_known || ports.are_free() => return Ok((ports, listener)),
                Err(error) if error.kind() != ErrorKind::AddrInUse || given.is_some() => {
                    return Err(Error::new(format!("cannot listen at {}: {error}", ports.logs()))
                        .hint("--host must be a name or an address of this machine, and --port a free port"));
                }
                _ => {}
            }
        }
        Err(Error::new(format!("found no free ports on {host}")).hint("choose the first with --port"))
    }

    fn are_free(&self) -> bool {
        (1..=2 * self.slots).all(|offset| TcpListener::bind(self.address(offset)).is_ok())
    }

    fn address(&self, offset: u16) -> String {
        format!("{}:{}", self.host, self.first.saturating_add(offset))
    }

    pub fn logs(&self) -> String {
        self.address(0)
    }

    pub fn slots(&self) -> Vec<SlotAddresses> {
        let addresses = |slot| SlotAddresses { link: self.address(2 * slot + 1), http: self.address(2 * slot + 2) };
        (0..self.slots).map(addresses).collect()
    }
}
