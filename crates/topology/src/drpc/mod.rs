//! Distributed RPC: a call enters a topology as a tuple, and a bolt answers it.

mod batch;
mod linear;
mod requests;

use std::time::Duration;

use downpour_engine::query::QueryError;

pub use self::batch::BatchBolt;
pub use self::linear::{LinearBoltDeclarer, LinearDrpcBuilder};
pub(crate) use self::requests::{Functions, News, Requests};
use crate::{BasicBolt, BasicCollector, Declarer, Result, Spout, SpoutCollector, Tuple, Value, values};

/// Emits each call of a function as the fields `args` and `return-info`. If the tuple's tree fails or times out, so
/// does the call.
#[doc(alias = "DRPCSpout")]
pub struct DrpcSpout {
    function: String,
    /// In a linear topology the first field is the request's id, and an answer counts only once the tree is acked.
    is_linear: bool,
}

impl DrpcSpout {
    /// Serves the function of this name.
    pub fn new(function: &str) -> Self {
        Self { function: function.into(), is_linear: false }
    }
}

impl Spout for DrpcSpout {
    type Id = i64;

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(if self.is_linear { ["request", "args"] } else { ["args", "return-info"] });
        declarer.function = Some(self.function.clone());
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<i64>) -> Result {
        let Some((id, arguments)) = out.context().shared.requests.fetch(&self.function) else {
            out.pause(Duration::MAX);
            return Ok(());
        };
        let return_info = || format!(r#"{{"id":"{id}","host":"localhost","port":0}}"#);
        out.emit(if self.is_linear { values![id, arguments] } else { values![arguments, return_info()] }, Some(id))?;
        Ok(())
    }

    fn ack(&mut self, id: i64, out: &mut SpoutCollector<i64>) -> Result {
        let shared = &out.context().shared;
        if self.is_linear && shared.plan.is_acking {
            shared.tell_of_request(id, News::Confirmed);
        }
        Ok(())
    }

    fn fail(&mut self, id: i64, out: &mut SpoutCollector<i64>) -> Result {
        let shared = &out.context().shared;
        let timeout = shared.plan.timeout.filter(|_| out.has_timed_out);
        let error = timeout.map_or_else(|| QueryError::Invalid("Request failed".into()), QueryError::Deadline);
        shared.tell_of_request(id, News::Answered(Err(error)));
        Ok(())
    }
}

/// Answers calls. Its input is the result and the `return-info` of a [`DrpcSpout`], by position. The first answer wins.
#[derive(Default)]
pub struct ReturnResults;

impl BasicBolt for ReturnResults {
    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector<'_>) -> Result {
        if !input.is_tick() {
            let return_info: serde_json::Value = serde_json::from_str(input.get(1)?).unwrap_or_default();
            let id = return_info["id"].as_str().and_then(|id| id.parse().ok());
            let id = id.ok_or("the second field is not the return-info of a DRPC spout")?;
            out.context().shared.tell_of_request(id, News::Answered(Ok(java_text(input.get(0)?))));
        }
        Ok(())
    }
}

/// A value as Java would print it, which is what Storm's callers get.
fn java_text(value: &Value) -> String {
    match value {
        Value::Float(number) => {
            let mut digits = Vec::new();
            downpour_formats::text::write_double(*number, &mut digits);
            String::from_utf8_lossy(&digits).into()
        }
        Value::List(items) => format!("[{}]", items.iter().map(java_text).collect::<Vec<_>>().join(", ")),
        Value::Map(entries) => {
            let entries: Vec<_> = entries.iter().map(|(key, item)| format!("{key}={}", java_text(item))).collect();
            format!("{{{}}}", entries.join(", "))
        }
        other => other.to_string(),
    }
}
