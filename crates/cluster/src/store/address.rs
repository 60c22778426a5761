//! The URL of a replicated store. It lists several hosts, so it is no URL to a general parser.

use std::fmt;
use std::time::Duration;

const EXAMPLE: &str = "etcd://HOST:2379,HOST:2379/PREFIX or zk://HOST:2181,HOST:2181/PREFIX";
const PREFIX: &str = "/downpour";
const TIMEOUT: Duration = Duration::from_secs(6);
/// As much as Kubernetes keeps, so that the two can share an etcd.
const HISTORY: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Etcd,
    ZooKeeper,
}

pub(super) struct Address {
    pub kind: Kind,
    /// Each as `host:port`.
    pub members: Vec<String>,
    /// Starts with a slash and does not end with one.
    pub prefix: String,
    pub timeout: Duration,
    /// How long etcd is to keep old revisions, unless that is left to others.
    pub history: Option<Duration>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, String> {
        // Before any error quotes a part of it.
        if url.contains('@') {
            return Err("the store's URL takes no user or password; it is a TLS certificate that logs in".into());
        }
        let (kind, port, rest) = match url.split_once("://") {
            Some(("etcd", rest)) => (Kind::Etcd, 2379, rest),
            Some(("zk", rest)) => (Kind::ZooKeeper, 2181, rest),
            _ => return Err(format!("the store's URL must look like {EXAMPLE}")),
        };
        let (rest, options) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
        let members = hosts.split(',').map(|host| member(host, port)).collect::<Result<_, _>>()?;
        let mut address = Self { kind, members, prefix: prefix(path)?, timeout: TIMEOUT, history: Some(HISTORY) };
        for option in options.split('&').filter(|option| !option.is_empty()) {
            match (option.split_once('=').unwrap_or((option, "")), kind) {
                (("timeout", value), _) => address.timeout = seconds("timeout", value)?,
                (("history", "keep"), Kind::Etcd) => address.history = None,
                (("history", value), Kind::Etcd) => address.history = Some(seconds("history", value)?),
                ((name, _), _) => {
                    return Err(format!("the store has no option {name:?}; it has timeout and, for etcd, history"));
                }
            }
        }
        Ok(address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scheme = if self.kind == Kind::Etcd { "etcd" } else { "zk" };
        write!(f, "{scheme}://{}{}", self.members.join(","), self.prefix)
    }
}

fn member(text: &str, usual_port: u16) -> Result<String, String> {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()),
        _ => (text, Some(usual_port)),
    };
    match (url::Host::parse(host), port) {
        (Ok(host), Some(port @ 1..)) => Ok(format!("{host}:{port}")),
        _ => Err(format!("{text:?} in the store's URL is not HOST:PORT, as in {EXAMPLE}")),
    }
}

fn prefix(path: &str) -> Result<String, String> {
    let is_plain = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    match path.trim_end_matches('/') {
        "" => Ok(PREFIX.into()),
        path if path.split('/').all(is_plain) => Ok(format!("/{path}")),
        path => Err(format!("the store's prefix {path:?} may hold only names of letters, digits, '-', '_' and '.'")),
    }
}

fn seconds(name: &str, value: &str) -> Result<Duration, String> {
    match value.parse::<u16>() {
        Ok(seconds @ 1..) => Ok(Duration::from_secs(seconds.into())),
        _ => Err(format!("the store's option {name} must be a whole number of seconds, from 1 to {}", u16::MAX)),
    }
}
