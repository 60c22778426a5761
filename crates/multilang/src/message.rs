//! What a child writes: where one message ends, and what it says.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Fault, Level};

/// The longest message that a child may write.
pub const MESSAGE_BYTES_MAX: usize = 16 << 20;
const EXCERPT_BYTES: usize = 200;

/// A tuple from a child.
#[derive(Debug)]
pub struct Emit {
    /// A JSON array.
    pub values: Box<RawValue>,
    /// The task that it is sent to directly.
    pub task: Option<i64>,
    stream: Option<String>,
    pub(crate) anchors: Vec<u64>,
    pub(crate) id: Option<Box<RawValue>>,
    pub(crate) wants_receivers: bool,
}

impl Emit {
    /// The stream that it is emitted on.
    pub fn stream(&self) -> &str {
        self.stream.as_deref().unwrap_or("default")
    }
}

pub enum Message {
    Pid,
    Emit(Emit),
    Ack(u64),
    Fail(u64),
    Sync,
    Log(Level, String),
    Unknown(String),
}

#[derive(Deserialize)]
struct Written<'a> {
    #[serde(borrow)]
    command: Option<Text<'a>>,
    pid: Option<u64>,
    id: Option<&'a RawValue>,
    tuple: Option<&'a RawValue>,
    anchors: Option<&'a RawValue>,
    stream: Option<String>,
    task: Option<i64>,
    need_task_ids: Option<bool>,
    msg: Option<Value>,
    level: Option<i64>,
    name: Option<Value>,
    params: Option<&'a RawValue>,
}

/// Borrowed where it can be, which a `Cow` in an `Option` never is.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn excerpt(bytes: &[u8]) -> String {
    let bytes = bytes.trim_ascii();
    let more = if bytes.len() > EXCERPT_BYTES { "…" } else { "" };
    format!("`{}{more}`", String::from_utf8_lossy(&bytes[..bytes.len().min(EXCERPT_BYTES)]))
}

fn tuple_id(id: &RawValue) -> Result<u64, Fault> {
    let unknown = |_| format!("named the tuple {}, which it was never given", excerpt(id.get().as_bytes()));
    id.get().trim_matches('"').parse().map_err(unknown)
}

fn anchors(written: &RawValue) -> Result<Vec<u64>, Fault> {
    match serde_json::from_str::<Vec<&RawValue>>(written.get()) {
        Ok(ids) => ids.into_iter().map(tuple_id).collect(),
        Err(_) => Ok(vec![tuple_id(written)?]),
    }
}

fn parse(text: &[u8]) -> Result<Message, Fault> {
    let wrong = |what: &dyn std::fmt::Display| format!("wrote {}, which is no message: {what}", excerpt(text));
    let written: Written = serde_json::from_slice(text).map_err(|error| wrong(&error))?;
    let plain = |value: Option<Value>| match value {
        Some(Value::String(text)) => text,
        other => other.unwrap_or_default().to_string(),
    };
    let settled = || tuple_id(written.id.ok_or_else(|| wrong(&"it has no \"id\""))?);
    let Some(Text(command)) = &written.command else {
        return written.pid.map(|_| Message::Pid).ok_or_else(|| wrong(&"it has no \"command\""));
    };
    Ok(match &**command {
        "emit" => {
            let values = written.tuple.filter(|values| values.get().starts_with('['));
            let task = written.task.filter(|&task| task != 0);
            Message::Emit(Emit {
                values: values.ok_or_else(|| wrong(&"its \"tuple\" must be an array"))?.to_owned(),
                task,
                stream: written.stream,
                anchors: written.anchors.map(anchors).transpose()?.unwrap_or_default(),
                id: written.id.map(RawValue::to_owned),
                wants_receivers: task.is_none() && written.need_task_ids != Some(false),
            })
        }
        "ack" => Message::Ack(settled()?),
        "fail" => Message::Fail(settled()?),
        "sync" => Message::Sync,
        "log" => {
            let level = match written.level {
                Some(0 | 1) => Level::Debug,
                Some(3) => Level::Warn,
                Some(4) => Level::Error,
                _ => Level::Info,
            };
            Message::Log(level, plain(written.msg))
        }
        "error" => Message::Log(Level::Failure, format!("Shell Process Exception: {}", plain(written.msg))),
        "metrics" => {
            let value = written.params.map_or("null", RawValue::get);
            Message::Log(Level::Debug, format!("metric {} = {value}", plain(written.name)))
        }
        other => Message::Unknown(excerpt(other.as_bytes())),
    })
}

/// Cuts a child's output at the lines that hold only `end`.
#[derive(Default)]
pub struct Framer {
    buffer: Vec<u8>,
    /// Where the current message and its last line start, and how far line ends have been looked for.
    message: usize,
    line: usize,
    searched: usize,
}

impl Framer {
    pub fn push(&mut self, bytes: &[u8]) {
        let done = std::mem::take(&mut self.message);
        self.buffer.drain(..done);
        (self.line, self.searched) = (self.line - done, self.searched - done);
        self.buffer.extend_from_slice(bytes);
    }

    pub fn next(&mut self) -> Option<Result<Message, Fault>> {
        let too_long = || Some(Err(format!("wrote a message of more than {} MiB", MESSAGE_BYTES_MAX >> 20)));
        while let Some(length) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            self.searched += length + 1;
            let start = std::mem::replace(&mut self.line, self.searched);
            let line = self.buffer[start..self.line].trim_ascii();
            if start == self.message && line.is_empty() {
                self.message = self.line;
            } else if start == self.message && line[0] != b'{' {
                // Waiting for `end` would pass a stray print off as a hang.
                return Some(Err(format!("printed {} on standard output, which is only for messages", excerpt(line))));
            } else if line == b"end" {
                let text = &self.buffer[std::mem::replace(&mut self.message, self.line)..start];
                return if text.len() > MESSAGE_BYTES_MAX { too_long() } else { Some(parse(text)) };
            }
        }
        self.searched = self.buffer.len();
        if self.buffer.len() - self.message > MESSAGE_BYTES_MAX + "end\r".len() { too_long() } else { None }
    }
}
