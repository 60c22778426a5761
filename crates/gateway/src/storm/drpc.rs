//! Storm's `DistributedRPC` service.

use super::codec::{Outcome, Struct, Value, damaged};
use super::transport::{Service, exception, unknown_method};
use crate::api::queries::{Call, Form};
use crate::auth::sasl::Client;
use crate::served::Served;

pub struct Drpc;

impl Service for Drpc {
    /// Gives the text, or a `DRPCExecutionException` in field 1, or an `AuthorizationException` in field 2.
    async fn call(&self, method: &str, given: Struct, client: &Client, served: &Served) -> Outcome {
        if method != "execute" {
            return Err(unknown_method(method, "\"execute\""));
        }
        let text = |id| String::from_utf8(given.get(id).and_then(Value::bytes).unwrap_or_default().into());
        let (Ok(function), Ok(arguments)) = (text(1), text(2)) else {
            return Err(damaged("the arguments are not two UTF-8 texts"));
        };
        if let Err(refusal) = client.caller(served).require(served.gate.role_for(&function)) {
            return Ok(exception(2, &refusal.message));
        }
        Ok(Struct(vec![match (Call { job: None, function, arguments }).make(served, Form::Bare).await {
            Ok(reply) => (0, Value::Binary(reply.body)),
            Err(refusal) => (1, Value::from([(1, refusal.message.as_str().into()), (2, Value::I32(refusal.kind().1))])),
        }]))
    }
}
