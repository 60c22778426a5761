//! How rows travel to KafkaOutput, and lie in checkpoints: for each, the lengths of its key and its value as four
//! little-endian bytes each, then the key and the value.

use std::sync::Arc;

use arrow_array::ArrayRef;
use downpour_formats::{Encoder, Format, TextWriter, Type, Zone};

const NO_KEY: u32 = u32::MAX;
/// More than Kafka adds to a message that is alone in its batch.
const OVERHEAD_BYTES: usize = 128;

/// A SerDe whose encoder writes framed messages.
#[derive(Clone)]
pub struct Framed {
    pub serde: Arc<dyn Format>,
    pub key: Option<(usize, Type)>,
    pub zone: Zone,
    /// The client's `message.max.bytes`.
    pub bytes_max: usize,
}

impl Framed {
    pub fn encoder(&self) -> Box<dyn Encoder> {
        Box::new(Framer { format: self.clone(), encoder: self.serde.encoder() })
    }
}

struct Framer {
    format: Framed,
    encoder: Box<dyn Encoder>,
}

impl Encoder for Framer {
    fn encode(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)> {
        let Framed { serde, key, zone, bytes_max } = &self.format;
        let (mut values, mut value_ends) = (Vec::with_capacity(out.capacity()), Vec::with_capacity(rows));
        let mut unwritable = self.encoder.encode(columns, rows, &mut values, &mut value_ends).into_iter().peekable();
        let keys = key.map(|(column, ty)| TextWriter::new(&columns[column], ty, zone));
        let (mut refused, mut key, mut start, terminator) =
            (Vec::new(), Vec::new(), 0, usize::from(serde.writes_lines()));
        for (row, end) in value_ends.into_iter().enumerate() {
            let record = &values[std::mem::replace(&mut start, end as usize)..end as usize];
            let value = &record[..record.len().saturating_sub(terminator)];
            let keys = keys.as_ref().filter(|keys| !keys.is_null(row));
            key.clear();
            keys.inspect(|keys| keys.write(row, &mut key));
            let bytes = key.len() + value.len() + OVERHEAD_BYTES;
            if let Some(refusal) = unwritable.next_if(|(unwritable, _)| *unwritable == row) {
                refused.push(refusal);
            } else if bytes > *bytes_max {
                refused.push((
                    row,
                    format!("the message needs {bytes} bytes, but kafka.message.max.bytes is {bytes_max}"),
                ));
            } else {
                out.extend_from_slice(&keys.map_or(NO_KEY, |_| key.len() as u32).to_le_bytes());
                out.extend_from_slice(&(value.len() as u32).to_le_bytes());
                out.extend_from_slice(&key);
                out.extend_from_slice(value);
            }
            ends.push(out.len() as u32);
        }
        refused
    }
}

/// The key and the value of each message.
pub fn messages(mut framed: &[u8]) -> impl Iterator<Item = (Option<&[u8]>, &[u8])> {
    std::iter::from_fn(move || {
        let mut length = || Some(u32::from_le_bytes(framed.split_off(..4)?.try_into().ok()?));
        let (key, value) = (length()?, length()?);
        let key = if key == NO_KEY { None } else { Some(framed.split_off(..key as usize)?) };
        Some((key, framed.split_off(..value as usize)?))
    })
}
