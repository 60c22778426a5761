//! A Thrift connection: calls in frames, one after another, with or without a login.

use std::io;
use std::time::Duration;

use thrift::{ApplicationError, ApplicationErrorKind};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::codec::{Call, Outcome, Struct, Value};
use crate::auth::sasl::{self, Client};
use crate::served::Served;
use crate::{REQUEST_BYTES_MAX, Role};

const IDLE_TIME_MAX: Duration = Duration::from_secs(600);
/// For a frame to arrive once it has begun, and for an answer to be taken.
const FRAME_TIME_MAX: Duration = Duration::from_secs(10);

/// The methods on one port.
pub trait Service: Send + Sync {
    fn call(
        &self,
        method: &str,
        arguments: Struct,
        client: &Client,
        served: &Served,
    ) -> impl Future<Output = Outcome> + Send;
}

/// Anything that is not a call ends the connection, as it leaves no way to answer. `anonymous` is the role of a client
/// that does not log in.
pub async fn converse(stream: TcpStream, served: Served, anonymous: Role, service: impl Service) -> io::Result<()> {
    let (mut stream, client) = timeout(IDLE_TIME_MAX, sasl::greet(stream, &served, anonymous)).await??;
    loop {
        let length = timeout(IDLE_TIME_MAX, stream.read_u32()).await?? as usize;
        if length > REQUEST_BYTES_MAX {
            return Ok(());
        }
        let mut frame = vec![0; length];
        timeout(FRAME_TIME_MAX, stream.read_exact(&mut frame)).await??;
        let (call, arguments) = Call::read(&frame).map_err(io::Error::other)?;
        let result = match arguments {
            Ok(arguments) => service.call(call.method(), arguments, &client, &served).await,
            Err(damaged) => Err(damaged),
        };
        let reply = call.reply(result).map_err(io::Error::other)?;
        let framed = [&(reply.len() as u32).to_be_bytes(), &reply[..]].concat();
        timeout(FRAME_TIME_MAX, stream.write_all(&framed)).await??;
        timeout(FRAME_TIME_MAX, stream.flush()).await??;
    }
}

pub fn unknown_method(method: &str, known: &str) -> ApplicationError {
    let message = format!("there is no method \"{method}\"; this service has {known}");
    ApplicationError::new(ApplicationErrorKind::UnknownMethod, message)
}

/// A result that is one of Storm's exceptions, which all have their message in field 1.
pub fn exception(field: i16, message: &str) -> Struct {
    Struct(vec![(field, Value::from([(1, message.into())]))])
}
