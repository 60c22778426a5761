//! Reading a log on another host: three lines of JSON on one connection, within TLS if the cluster has it.
//!
//! The supervisor sends a challenge. The reader signs that and its request with the supervisor's secret, which only
//! those who can read the store know, and which never crosses this connection. The supervisor sends the text.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use downpour_engine::Error;
use hmac::{Hmac, KeyInit, Mac};
use rustls::{ClientConnection, ServerConfig, ServerConnection, StreamOwned};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::files::PIECE_BYTES;
use super::{LogText, Logs};
use crate::error::{ControlError, Result};
use crate::model::{Host, check_name, random_hex};
use crate::net::{Hurried, connect};
use crate::tls::{TlsFiles, server_name};

const CONVERSATION_TIME: Duration = Duration::from_secs(10);
const CONNECTIONS_MAX: usize = 64;
const REQUEST_BYTES_MAX: u64 = 4096;
/// JSON spells a byte with at most six.
const ANSWER_BYTES_MAX: u64 = 7 * PIECE_BYTES;

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub job: String,
    pub worker: usize,
    pub from: Option<u64>,
}

impl Request {
    fn signature(&self, challenge: &str, secret: &str) -> String {
        let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("a key may have any length");
        mac.update(format!("logs {challenge} {} {:?} {}", self.worker, self.from, self.job).as_bytes());
        hex::encode(mac.finalize().into_bytes())
    }
}

/// Asks a supervisor.
pub fn fetch(host: &Host, tls: Option<&TlsFiles>, request: &Request) -> Result<LogText> {
    let ask = || {
        let stream = connect(&host.logs, CONVERSATION_TIME)?;
        let Some(tls) = tls else { return ask_on(stream, &host.secret, request) };
        let (config, name) = (tls.client().map_err(io::Error::other)?, server_name(&host.logs));
        let session = ClientConnection::new(config, name.map_err(io::Error::other)?).map_err(io::Error::other)?;
        ask_on(StreamOwned::new(session, stream), &host.secret, request)
    };
    let answer = ask().unwrap_or_else(|error| Err(error.to_string()));
    answer.map_err(|why| {
        ControlError::unavailable(format!("cannot read the log from the supervisor at {}: {why}", host.logs))
            .hint(format!("it is in logs/{} in that supervisor's data folder", request.job))
    })
}

fn ask_on(mut stream: impl Read + Write, secret: &str, request: &Request) -> io::Result<Result<LogText, String>> {
    let challenge: String = receive(&mut stream, REQUEST_BYTES_MAX)?;
    send(&mut stream, &(request, request.signature(&challenge, secret)))?;
    receive(&mut stream, ANSWER_BYTES_MAX)
}

fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes())?;
    stream.flush()
}

/// The two sides take turns, so nothing follows the line.
fn receive<T: DeserializeOwned>(stream: &mut impl Read, bytes_max: u64) -> io::Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(bytes_max)).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

/// Answers readers until it is dropped.
pub struct LogServer {
    address: SocketAddr,
    service: Arc<Service>,
}

struct Service {
    logs: Arc<Logs>,
    secret: String,
    tls: Option<Arc<ServerConfig>>,
    is_closed: AtomicBool,
}

impl LogServer {
    pub fn start(
        listener: TcpListener,
        logs: Arc<Logs>,
        secret: String,
        tls: Option<&TlsFiles>,
    ) -> Result<Self, Error> {
        let tls = tls.map(TlsFiles::mutual_server).transpose()?;
        let address = listener.local_addr().map_err(|error| Error::new(format!("cannot serve logs: {error}")))?;
        let service = Arc::new(Service { logs, secret, tls, is_closed: AtomicBool::new(false) });
        let server = Self { address, service: Arc::clone(&service) };
        std::thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !service.is_closed.load(Ordering::SeqCst)) {
                match stream {
                    // Each conversation holds one reference.
                    Ok(stream) if Arc::strong_count(&service) < CONNECTIONS_MAX => {
                        let service = Arc::clone(&service);
                        let _ = std::thread::Builder::new().spawn(move || service.serve(stream));
                    }
                    Ok(_) => {}
                    Err(_) => std::thread::sleep(Duration::from_millis(100)),
                }
            }
        });
        Ok(server)
    }
}

impl Drop for LogServer {
    fn drop(&mut self) {
        self.service.is_closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect_timeout(&self.address, Duration::from_secs(1));
    }
}

impl Service {
    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        let stream = Hurried::new(stream, CONVERSATION_TIME);
        let Some(tls) = &self.tls else { return self.answer(stream) };
        self.answer(StreamOwned::new(ServerConnection::new(Arc::clone(tls)).map_err(io::Error::other)?, stream))
    }

    fn answer(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let challenge = random_hex(16);
        send(&mut stream, &challenge)?;
        let (request, signature): (Request, String) = receive(&mut stream, REQUEST_BYTES_MAX)?;
        let is_signed = request.signature(&challenge, &self.secret).as_bytes().ct_eq(signature.as_bytes());
        let answer = if is_signed.into() && check_name(&request.job).is_ok() {
            self.logs.read(&request.job, request.worker, request.from).map_err(|error| error.to_string())
        } else {
            Err("the request is not signed with this supervisor's secret".to_owned())
        };
        send(&mut stream, &answer)
    }
}
