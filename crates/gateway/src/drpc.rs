//! Storm's `DistributedRPC` service: Thrift's binary protocol, in frames.

use std::io;
use std::time::Duration;

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TMessageIdentifier, TMessageType,
    TOutputProtocol, TType,
};
use thrift::{ApplicationError, ApplicationErrorKind, TConfiguration};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::api::queries::{self, bare};
use crate::auth::sasl;
use crate::served::Served;
use crate::wire::Refusal;
use crate::{Caller, REQUEST_BYTES_MAX, Role};

const IDLE_TIME_MAX: Duration = Duration::from_secs(600);
/// For a frame to arrive once it has begun, and for an answer to be taken.
const FRAME_TIME_MAX: Duration = Duration::from_secs(10);

/// Answers calls one after another. Anything that is not a call ends the connection, as it leaves no way to answer.
pub async fn converse(stream: TcpStream, served: Served, anonymous: Role) -> io::Result<()> {
    let (mut stream, client) = timeout(IDLE_TIME_MAX, sasl::greet(stream, &served, anonymous)).await??;
    loop {
        let length = timeout(IDLE_TIME_MAX, stream.read_u32()).await?? as usize;
        if length > REQUEST_BYTES_MAX {
            return Ok(());
        }
        let mut frame = vec![0; length];
        timeout(FRAME_TIME_MAX, stream.read_exact(&mut frame)).await??;
        let reply = reply(&frame, &client.caller(&served), &served).await.map_err(io::Error::other)?;
        let framed = [&(reply.len() as u32).to_be_bytes(), &reply[..]].concat();
        timeout(FRAME_TIME_MAX, stream.write_all(&framed)).await??;
        timeout(FRAME_TIME_MAX, stream.flush()).await??;
    }
}

/// The call's header, and its function and arguments if it is to `execute`.
fn read_call(frame: &[u8]) -> thrift::Result<(TMessageIdentifier, Result<[String; 2], ApplicationError>)> {
    let limits = TConfiguration::builder().max_string_size(Some(frame.len())).build()?;
    let mut input = TBinaryInputProtocol::with_config(frame, false, limits);
    let call = input.read_message_begin()?;
    if call.name != "execute" || call.message_type != TMessageType::Call {
        let message = format!("there is no method \"{}\"; this service has \"execute\"", call.name);
        return Ok((call, Err(ApplicationError::new(ApplicationErrorKind::UnknownMethod, message))));
    }
    let mut read_arguments = || -> thrift::Result<_> {
        let mut arguments = <[String; 2]>::default();
        loop {
            let field = input.read_field_begin()?;
            match (field.field_type, field.id) {
                (TType::Stop, _) => return Ok(arguments),
                (TType::String, Some(id @ 1..=2)) => arguments[id as usize - 1] = input.read_string()?,
                (other, _) => input.skip(other)?,
            }
        }
    };
    let unreadable =
        |_| ApplicationError::new(ApplicationErrorKind::ProtocolError, "the arguments are not two UTF-8 texts");
    Ok((call, read_arguments().map_err(unreadable)))
}

async fn reply(frame: &[u8], caller: &Caller, served: &Served) -> thrift::Result<Vec<u8>> {
    let (call, arguments) = read_call(frame)?;
    let outcome = match arguments {
        Ok([function, arguments]) => Ok(match caller.require(served.gate.role_for(&function)) {
            Ok(()) => queries::call(served, function, arguments, bare).await.map(|(_, text)| text),
            Err(refusal) => Err(refusal),
        }),
        Err(error) => Err(error),
    };
    let mut reply = Vec::new();
    let output = &mut TBinaryOutputProtocol::new(&mut reply, true);
    let message_type = if outcome.is_ok() { TMessageType::Reply } else { TMessageType::Exception };
    output.write_message_begin(&TMessageIdentifier { message_type, ..call })?;
    match outcome {
        Ok(answer) => write_result(output, answer),
        Err(error) => thrift::Error::write_application_error_to_out_protocol(&error, output),
    }?;
    Ok(reply)
}

/// The text in field 0, or a `DRPCExecutionException` in field 1, or an `AuthorizationException` in field 2.
fn write_result(output: &mut impl TOutputProtocol, answer: Result<String, Refusal>) -> thrift::Result<()> {
    let field = |ty, id: i16| TFieldIdentifier::new("", ty, id);
    match answer {
        Ok(text) => {
            output.write_field_begin(&field(TType::String, 0))?;
            output.write_string(&text)?;
        }
        Err(refusal) => {
            let is_denied = matches!(refusal.status.as_u16(), 401 | 403);
            output.write_field_begin(&field(TType::Struct, if is_denied { 2 } else { 1 }))?;
            output.write_field_begin(&field(TType::String, 1))?;
            output.write_string(&refusal.message)?;
            if !is_denied {
                output.write_field_begin(&field(TType::I32, 2))?;
                output.write_i32(refusal.kind().1)?;
            }
            output.write_field_stop()?;
        }
    }
    output.write_field_stop()
}
