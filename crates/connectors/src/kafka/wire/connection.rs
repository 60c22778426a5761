//! One connection to one broker, with one request in flight at most.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use downpour_formats::Buffer;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion};
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, StreamOwned};
use socket2::{Domain, Socket, Type};

use super::requests::Request;
use super::{Fault, check, text};
use crate::kafka::settings::Settings;

const DEFAULT_PORT: u16 = 9092;
/// Of an answer. The first is held to less, as it may come from something that is not Kafka.
const ANSWER_BYTES_MAX: usize = 1 << 30;
const FIRST_ANSWER_BYTES_MAX: usize = 1 << 20;
/// Smaller answers are not worth a recycled buffer.
const POOLED_BYTES_MIN: usize = 64 << 10;
/// After so long a rest, a look at the socket comes before the next request.
const TRUSTED_REST: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub host: Arc<str>,
    pub port: u16,
}

impl Address {
    /// Reads `host`, `host:9092` or `[::1]:9092`, perhaps after a listener's name and `://`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.split_once("://").map_or(text, |(_, rest)| rest);
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()?),
            None => (text, DEFAULT_PORT),
        };
        let host = host.trim_matches(['[', ']']);
        (!host.is_empty() && !host.contains(['@', '/'])).then(|| Self { host: host.into(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

/// What it takes to connect to any broker of a cluster.
pub struct Dialer {
    pub settings: Arc<Settings>,
    pub tls: Option<Arc<ClientConfig>>,
    /// For each step from the first packet until the login is over.
    pub setup_timeout: Duration,
}

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Connection {
    pub address: Address,
    settings: Arc<Settings>,
    stream: Box<dyn Stream>,
    /// The same as under `stream`.
    socket: TcpStream,
    /// The broker's oldest and newest of each request. Empty until its first answer.
    versions: HashMap<i16, (i16, i16)>,
    /// Of the last request.
    correlation: i32,
    version_sent: i16,
    outgoing: Vec<u8>,
    /// When the last request was answered, unless it has not been.
    answered: Option<Instant>,
    /// When the broker would soon want another login.
    expires: Option<Instant>,
}

impl Dialer {
    pub fn dial(&self, address: &Address) -> Result<Connection, Fault> {
        let set_up = || {
            let mut connection = self.connect(address).map_err(|error| Fault::of_socket(address, &error))?;
            let answer = connection.ask(&ApiVersionsRequest::default())?;
            check(answer.error_code)?;
            let versions = answer.api_keys.iter().map(|api| (api.api_key, (api.min_version, api.max_version)));
            connection.versions = versions.collect();
            if let Some(login) = &self.settings.login {
                let began = Instant::now();
                let lifetime = login.perform(&mut connection)?;
                connection.expires = lifetime.and_then(|lifetime| began.checked_add(lifetime / 5 * 4));
            }
            let timeout = self.settings.socket_timeout + self.settings.fetching.wait_max;
            set_timeout(&connection.socket, timeout).map_err(|error| Fault::of_socket(address, &error))?;
            Ok(connection)
        };
        set_up().map_err(|fault| if let Fault::Broken(why) = fault { Fault::Unreachable(why) } else { fault })
    }

    fn connect(&self, address: &Address) -> io::Result<Connection> {
        let socket = self.open_socket(address)?;
        set_timeout(&socket, self.setup_timeout)?;
        let stream: Box<dyn Stream> = match &self.tls {
            Some(config) => {
                let name = ServerName::try_from(address.host.to_string()).map_err(io::Error::other)?;
                let session = ClientConnection::new(Arc::clone(config), name).map_err(io::Error::other)?;
                Box::new(StreamOwned::new(session, socket.try_clone()?))
            }
            None => Box::new(socket.try_clone()?),
        };
        Ok(Connection {
            address: address.clone(),
            settings: Arc::clone(&self.settings),
            stream,
            socket,
            versions: HashMap::new(),
            correlation: 0,
            version_sent: 0,
            outgoing: Vec::new(),
            answered: None,
            expires: None,
        })
    }

    fn open_socket(&self, address: &Address) -> io::Result<TcpStream> {
        let mut outcome = Err(io::Error::other("the name has no address"));
        for candidate in (&*address.host, address.port).to_socket_addrs()? {
            outcome = Socket::new(Domain::for_address(candidate), Type::STREAM, None).and_then(|socket| {
                socket.set_keepalive(true)?;
                self.settings.send_buffer_bytes.map_or(Ok(()), |bytes| socket.set_send_buffer_size(bytes))?;
                self.settings.receive_buffer_bytes.map_or(Ok(()), |bytes| socket.set_recv_buffer_size(bytes))?;
                socket.connect_timeout(&candidate.into(), self.setup_timeout)?;
                socket.set_tcp_nodelay(true).map(|()| socket.into())
            });
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

fn set_timeout(socket: &TcpStream, timeout: Duration) -> io::Result<()> {
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))
}

impl Connection {
    /// Whether it can take another request. One that the broker has closed meanwhile cannot.
    pub fn is_usable(&self) -> bool {
        let Some(rest) = self.answered.map(|answered| answered.elapsed()) else { return false };
        let is_silent = || {
            let peeked = self.socket.set_nonblocking(true).and_then(|()| self.socket.peek(&mut [0]));
            peeked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
                && self.socket.set_nonblocking(false).is_ok()
        };
        self.expires.is_none_or(|expires| Instant::now() < expires)
            && (rest < TRUSTED_REST || rest < self.settings.idle_max && is_silent())
    }

    /// The version in which this broker is asked.
    pub fn version<R: Request>(&self) -> Result<i16, Fault> {
        let (key, ours) = (R::KEY, R::NEWEST);
        match self.versions.get(&(key as i16)) {
            _ if key == ApiKey::ApiVersions => Ok(ours),
            Some(&(oldest, newest)) if oldest <= ours && newest >= R::VERSIONS.min => Ok(ours.min(newest)),
            _ => Err(Fault::TooOld(format!("{} has no version of the request {key:?} that can be used", self.address))),
        }
    }

    pub fn ask<R: Request>(&mut self, request: &R) -> Result<R::Response, Fault> {
        self.send(request)?;
        self.receive::<R>()
    }

    pub fn send<R: Request>(&mut self, request: &R) -> Result<(), Fault> {
        self.send_as(request, self.version::<R>()?)
    }

    pub fn send_as<R: Request>(&mut self, request: &R, version: i16) -> Result<(), Fault> {
        self.version_sent = version;
        self.correlation = self.correlation.wrapping_add(1) & i32::MAX;
        let header = RequestHeader::default().with_request_api_key(R::KEY as i16).with_request_api_version(version);
        let header = header.with_correlation_id(self.correlation).with_client_id(Some(text(&self.settings.client_id)));
        let outgoing = &mut self.outgoing;
        outgoing.clear();
        outgoing.extend_from_slice(&[0; 4]);
        let encoded = header.encode(outgoing, R::header_version(version));
        encoded.and_then(|()| request.encode(outgoing, version)).map_err(|error| {
            Fault::TooOld(format!("{} has only version {version} of the request {:?}: {error}", self.address, R::KEY))
        })?;
        let length = outgoing.len() as u32 - 4;
        outgoing[..4].copy_from_slice(&length.to_be_bytes());
        self.answered = None;
        let sent = self.stream.write_all(outgoing).and_then(|()| self.stream.flush());
        sent.map_err(|error| Fault::of_socket(&self.address, &error))
    }

    pub fn receive<R: Request>(&mut self) -> Result<R::Response, Fault> {
        let version = self.version_sent;
        let mut answer = self.read_answer().map_err(|error| Fault::of_socket(&self.address, &error))?;
        let header = ResponseHeader::decode(&mut answer, R::Response::header_version(version));
        let decoded = header.and_then(|_| R::Response::decode(&mut answer, version));
        self.answered = decoded.is_ok().then(Instant::now);
        decoded.map_err(|error| Fault::Broken(format!("the answer of {} cannot be read: {error}", self.address)))
    }

    fn read_answer(&mut self) -> io::Result<Bytes> {
        let strange = || io::Error::other("its answer is not in Kafka's protocol; check kafka.security.protocol");
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        if length > if self.versions.is_empty() { FIRST_ANSWER_BYTES_MAX } else { ANSWER_BYTES_MAX } {
            return Err(strange());
        }
        let answer = if length < POOLED_BYTES_MIN {
            let mut answer = vec![0; length];
            self.stream.read_exact(&mut answer)?;
            answer.into()
        } else {
            let mut buffer = Buffer::with_at_least(length);
            self.stream.read_exact(&mut buffer.0[..length])?;
            buffer.into_bytes().slice(..length)
        };
        Some(answer).filter(|answer: &Bytes| answer.starts_with(&self.correlation.to_be_bytes())).ok_or_else(strange)
    }
}
