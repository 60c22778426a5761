//! Outboxes as bytes. Only processes of one job read them, and nothing stores them.
//!
//! Values have tags of their own: their form for serde is made to be stored, and costs more to read.

use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::runtime::Shared;
use crate::runtime::outlet::Outbox;
use crate::runtime::trees::{Edge, Report, Root};
use crate::{Stream, TaskId, Tuple, Value, Values};

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INT: u8 = 3;
const FLOAT: u8 = 4;
const DECIMAL: u8 = 5;
const TEXT: u8 = 6;
const BYTES: u8 = 7;
const LIST: u8 = 8;
const MAP: u8 = 9;

const ACKED: u8 = 0;
const FAILED: u8 = 1;
const ALIVE: u8 = 2;

fn streams_of(shared: &Shared, task: TaskId) -> &[&'static Stream] {
    shared.plan.components[shared.slot(task).component].streams()
}

/// Empties an outbox into a letter.
pub fn put_batch(out: &mut Vec<u8>, shared: &Shared, sender: TaskId, receiver: TaskId, outbox: &mut Outbox) {
    let (streams, bytes) = (streams_of(shared, sender), std::mem::take(&mut outbox.bytes));
    out.reserve(bytes / 4 + outbox.reports.len() * size_of::<Report>());
    for count in [sender as usize, receiver as usize, bytes, outbox.tuples.len(), outbox.reports.len()] {
        put_count(out, count);
    }
    for tuple in outbox.tuples.drain(..) {
        let stream = streams.iter().position(|&stream| std::ptr::eq(stream, tuple.stream));
        put_count(out, stream.expect("a task emits on its own streams"));
        tuple.values.iter().for_each(|value| put_value(out, value));
        put_count(out, tuple.edges.len());
        tuple.edges.iter().for_each(|&edge| put_edge(out, edge));
    }
    for report in outbox.reports.drain(..) {
        match report {
            Report::Acked(edge) => {
                out.push(ACKED);
                put_edge(out, edge);
            }
            Report::Failed(root) => put_word(out, FAILED, root.0),
            Report::Alive(root) => put_word(out, ALIVE, root.0),
        }
    }
}

/// Reads the sender, the receiver and the outbox.
pub fn take_batch(input: &mut &[u8], shared: &Shared) -> Option<(TaskId, TaskId, Outbox)> {
    let (sender, receiver) = (take_count(input)? as TaskId, take_count(input)? as TaskId);
    let (bytes, tuples, reports) = (take_count(input)?, take_count(input)?, take_count(input)?);
    let streams = streams_of(shared, sender);
    let mut outbox = Outbox { tuples: VecDeque::with_capacity(tuples), bytes, reports: Vec::with_capacity(reports) };
    for _ in 0..tuples {
        let stream = *streams.get(take_count(input)?)?;
        let values = match stream.fields().len() {
            1 => Values::from([take_value(input)?]),
            2 => Values::from([take_value(input)?, take_value(input)?]),
            count => take_values(input, count)?.into(),
        };
        let mut edges = SmallVec::new();
        for _ in 0..take_count(input)? {
            edges.push(take_edge(input)?);
        }
        outbox.tuples.push_back(Tuple::new(values, stream, sender, edges));
    }
    for _ in 0..reports {
        outbox.reports.push(match take_byte(input)? {
            ACKED => Report::Acked(take_edge(input)?),
            FAILED => Report::Failed(Root(take_word(input)?)),
            ALIVE => Report::Alive(Root(take_word(input)?)),
            _ => return None,
        });
    }
    Some((sender, receiver, outbox))
}

fn put_value(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => out.push(NULL),
        Value::Bool(value) => out.push(if *value { TRUE } else { FALSE }),
        Value::Int(number) => put_word(out, INT, *number as u64),
        Value::Float(number) => put_word(out, FLOAT, number.to_bits()),
        Value::Decimal(digits) => put_bytes(out, DECIMAL, digits.as_bytes()),
        Value::Text(text) => put_bytes(out, TEXT, text.as_bytes()),
        Value::Bytes(bytes) => put_bytes(out, BYTES, bytes),
        Value::List(items) => {
            out.push(LIST);
            put_count(out, items.len());
            items.iter().for_each(|item| put_value(out, item));
        }
        Value::Map(entries) => {
            out.push(MAP);
            put_count(out, entries.len());
            for (key, item) in entries.iter() {
                put_bytes(out, TEXT, key.as_bytes());
                put_value(out, item);
            }
        }
    }
}

fn take_value(input: &mut &[u8]) -> Option<Value> {
    Some(match take_byte(input)? {
        NULL => Value::Null,
        FALSE => Value::Bool(false),
        TRUE => Value::Bool(true),
        INT => Value::Int(take_word(input)? as i64),
        FLOAT => Value::Float(f64::from_bits(take_word(input)?)),
        DECIMAL => Value::Decimal(take_text(input)?.into()),
        TEXT => take_text(input)?.into(),
        BYTES => take_bytes(input)?.into(),
        LIST => take_count(input).and_then(|count| take_values(input, count))?.into(),
        MAP => {
            let entry = |input: &mut &[u8]| {
                take_byte(input)?;
                Some((take_text(input)?.to_owned(), take_value(input)?))
            };
            Value::Map((0..take_count(input)?).map(|_| entry(input)).collect::<Option<_>>().map(std::sync::Arc::new)?)
        }
        _ => return None,
    })
}

fn take_values(input: &mut &[u8], count: usize) -> Option<Vec<Value>> {
    let mut values = Vec::with_capacity(count.min(input.len()));
    for _ in 0..count {
        values.push(take_value(input)?);
    }
    Some(values)
}

fn put_edge(out: &mut Vec<u8>, edge: Edge) {
    out.extend(edge.root.0.to_le_bytes());
    out.extend(edge.value.to_le_bytes());
}

fn take_edge(input: &mut &[u8]) -> Option<Edge> {
    Some(Edge { root: Root(take_word(input)?), value: take_word(input)? })
}

/// Seven bits to a byte, the lowest first.
fn put_count(out: &mut Vec<u8>, count: usize) {
    if count < 0x80 {
        return out.push(count as u8);
    }
    out.push(count as u8 | 0x80);
    put_count(out, count >> 7);
}

fn take_count(input: &mut &[u8]) -> Option<usize> {
    let low = usize::from(take_byte(input)?);
    if low < 0x80 { Some(low) } else { Some(take_count(input)? << 7 | low & 0x7f) }
}

fn put_word(out: &mut Vec<u8>, tag: u8, word: u64) {
    out.push(tag);
    out.extend(word.to_le_bytes());
}

fn take_word(input: &mut &[u8]) -> Option<u64> {
    input.split_off(..8)?.try_into().ok().map(u64::from_le_bytes)
}

fn put_bytes(out: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
    out.push(tag);
    put_count(out, bytes.len());
    out.extend_from_slice(bytes);
}

fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let count = take_count(input)?;
    input.split_off(..count)
}

fn take_text<'a>(input: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(take_bytes(input)?).ok()
}

fn take_byte(input: &mut &[u8]) -> Option<u8> {
    input.split_off_first().copied()
}
