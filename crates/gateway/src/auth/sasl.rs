//! The start of a Thrift connection: TLS and a SASL login, each if the client begins it. The first byte tells, as no
//! frame is so long that its length begins like either.
//!
//! SASL's messages are those of Thrift's `TSaslTransport`. After them come the usual frames.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use axum::http::StatusCode;
use downpour_kerberos::SaslStep;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::gate::unauthorized;
use super::keyring::Proof;
use super::{Caller, Role};
use crate::served::Served;
use crate::server::{Stream, TLS_HANDSHAKE};
use crate::wire::Refusal;

const START: u8 = 1;
const OK: u8 = 2;
const BAD: u8 = 3;
const COMPLETE: u8 = 5;

const LOGIN_TIME_MAX: Duration = Duration::from_secs(10);
/// Tickets of Active Directory reach 48 KB.
const MESSAGE_BYTES_MAX: u32 = 64 << 10;

/// Who is at the other end of a Thrift connection.
#[derive(Clone)]
pub struct Client {
    proof: Option<Proof>,
    anonymous: Role,
    address: SocketAddr,
}

impl Client {
    /// Ask for each call: a token may have been revoked since the last.
    pub fn caller(&self, served: &Served) -> Caller {
        match self.proof.as_ref().and_then(|proof| served.gate.caller(proof)) {
            Some(caller) => Caller { role: caller.role.max(self.anonymous), ..caller },
            None => Caller::anonymous(self.anonymous),
        }
    }

    /// Adds a call that changes something to the audit log, unless it was refused for lack of a credential.
    pub async fn record(&self, served: &Served, action: String, outcome: StatusCode) {
        if outcome != StatusCode::UNAUTHORIZED {
            served.record(&self.caller(served), self.address, action, outcome).await;
        }
    }
}

/// Waits for the client's first byte, and leads it through its login. Without one, it has the role `anonymous`.
pub async fn greet(stream: TcpStream, served: &Served, anonymous: Role) -> io::Result<(Box<dyn Stream>, Client)> {
    let (address, mut first) = (stream.peer_addr()?, [0]);
    stream.peek(&mut first).await?;
    let greeting = async {
        let mut stream: BufReader<Box<dyn Stream>> = BufReader::new(match &served.gate.tls {
            Some(tls) if first == [TLS_HANDSHAKE] => Box::new(tls.accept(stream).await?),
            _ => Box::new(stream),
        });
        let mut proof = None;
        if stream.fill_buf().await?.first() == Some(&START) {
            match log_in(&mut stream, served).await {
                Ok(proved) => proof = Some(proved),
                Err(refusal) => {
                    send(&mut stream, BAD, refusal.message.as_bytes()).await?;
                    return Err(io::ErrorKind::PermissionDenied.into());
                }
            }
            send(&mut stream, COMPLETE, &[]).await?;
        }
        Ok((Box::new(stream) as Box<dyn Stream>, Client { proof, anonymous, address }))
    };
    timeout(LOGIN_TIME_MAX, greeting).await?
}

async fn log_in(stream: &mut impl Stream, served: &Served) -> Result<Proof, Refusal> {
    let (mechanism, mut response) = (receive(stream).await?, receive(stream).await?);
    let acceptor = match (&mechanism[..], &served.gate.access.kerberos) {
        (b"GSSAPI", Some(kerberos)) => kerberos.acceptor.clone(),
        // The two names before the password count for nothing.
        (b"PLAIN", _) => {
            let password = response.splitn(3, |byte| *byte == 0).nth(2).unwrap_or_default();
            return Ok(served.check_token(&String::from_utf8_lossy(password)).await?.proof);
        }
        (_, Some(_)) => return Err(unauthorized("the mechanisms are GSSAPI, and PLAIN with a token as its password")),
        (_, None) => return Err(unauthorized("this server has no Kerberos; use PLAIN with a token as its password")),
    };
    let refused = |error| unauthorized(format!("the ticket is refused: {error}"));
    let mut server = served.blocking(move |_| acceptor.sasl().map_err(refused)).await?;
    loop {
        let step;
        (step, server) = served.blocking(move |_| Ok((server.step(&response).map_err(refused)?, server))).await?;
        match step {
            SaslStep::Done(principal) => return Ok(Proof::Principal(principal)),
            SaslStep::Challenge(challenge) => send(stream, OK, &challenge).await.map_err(broken)?,
        }
        response = receive(stream).await?;
    }
}

async fn receive(stream: &mut impl Stream) -> Result<Vec<u8>, Refusal> {
    let (status, length) = (stream.read_u8().await.map_err(broken)?, stream.read_u32().await.map_err(broken)?);
    if !matches!(status, START | OK | COMPLETE) || length > MESSAGE_BYTES_MAX {
        return Err(Refusal::invalid(format!("that is no SASL message of at most {MESSAGE_BYTES_MAX} bytes")));
    }
    let mut message = vec![0; length as usize];
    stream.read_exact(&mut message).await.map_err(broken)?;
    Ok(message)
}

async fn send(stream: &mut impl Stream, status: u8, message: &[u8]) -> io::Result<()> {
    stream.write_all(&[&[status], &(message.len() as u32).to_be_bytes()[..], message].concat()).await?;
    stream.flush().await
}

fn broken(error: io::Error) -> Refusal {
    Refusal::invalid(format!("the login broke off: {error}"))
}
