//! HTTPOutput. Rows are cut into batches that are stored in the next checkpoint, and posted once that is durable. So
//! a delivery that a crash repeats has the same body and the same idempotency key as the first.

use std::num::NonZeroU64;

use bytes::Bytes;
use downpour_engine::job::Notify;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::{DeadLetter, Guarantee, Result, Sink};
use downpour_formats::{Properties, PropertyError};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::webhook::{Verdict, Webhook};
use crate::outage::Patience;
use crate::{OutputSpec, Records, records, stored};

const BATCH_ROWS: u64 = 500;
const BATCH_BYTES: u64 = 1_000_000;

/// What goes around and between the rows of a body.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Wrapping {
    start: Bytes,
    separator: Bytes,
    end: Bytes,
}

impl Wrapping {
    fn around(&self, rows: &[&[u8]]) -> Vec<u8> {
        [&self.start[..], &rows.join(&self.separator[..]), &self.end].concat()
    }
}

/// A checkpoint's output.
#[derive(Serialize, Deserialize)]
struct Parcel {
    /// Tells this output's keys from any other's.
    sender: String,
    wrapping: Wrapping,
    /// Each is a zstd frame of rows, with its length before each as four little-endian bytes.
    batches: Vec<Bytes>,
}

pub(crate) struct HttpOutput {
    webhook: Webhook,
    patience: Patience,
    stream: String,
    wrapping: Wrapping,
    terminator_bytes: usize,
    batch_rows: u64,
    batch_bytes: u64,
    sender: String,
    is_checkpointed: bool,
    /// The batch that is being filled, and its rows.
    filling: (Vec<u8>, u64),
    batches: Vec<Bytes>,
    /// Stands in for the checkpoint's number in a job that has none.
    batches_posted: u64,
    rejected: Vec<DeadLetter>,
    has_warned: bool,
}

impl HttpOutput {
    pub fn new(properties: &mut Properties, spec: &OutputSpec) -> Result<Self, PropertyError> {
        let format = spec.format;
        let is_array = properties.choice("body", &[("lines", false), ("array", true)])?.unwrap_or(false);
        let batch_rows = crate::positive(properties, "batchRows")?.map_or(BATCH_ROWS, NonZeroU64::get);
        let is_json = format.extension().contains("json");
        if is_array && !is_json {
            return Err(properties.invalid("body", "can be an array only with JsonSerDe"));
        }
        let content_type = match format.extension() {
            _ if is_json && (is_array || batch_rows == 1) => "application/json",
            _ if is_json => "application/x-ndjson",
            "csv" => "text/csv",
            _ if format.writes_lines() => "text/plain",
            _ => "application/octet-stream",
        };
        let wrapping = if is_array {
            Wrapping { start: "[".into(), separator: ",".into(), end: "]".into() }
        } else {
            let line_end = Bytes::from(if format.writes_lines() { "\n" } else { "" });
            Wrapping { start: format.preamble().unwrap_or_default().into(), separator: line_end.clone(), end: line_end }
        };
        Ok(Self {
            webhook: Webhook::new(properties, content_type)?,
            patience: Patience::new(properties)?,
            stream: spec.stream.into(),
            wrapping,
            terminator_bytes: format.writes_lines().into(),
            batch_rows,
            batch_bytes: properties.bytes("batchSize")?.unwrap_or(BATCH_BYTES),
            sender: String::new(),
            is_checkpointed: true,
            filling: Default::default(),
            batches: Vec::new(),
            batches_posted: 0,
            rejected: Vec::new(),
            has_warned: false,
        })
    }

    fn close_batch(&mut self) -> Result<()> {
        let (framed, count) = std::mem::take(&mut self.filling);
        if count == 0 {
            return Ok(());
        }
        if self.is_checkpointed {
            self.batches.push(zstd::bulk::compress(&framed, 1).expect("memory can be written").into());
            return Ok(());
        }
        self.batches_posted += 1;
        let name = format!("{}/0/{}", self.sender, self.batches_posted);
        self.deliver(&name, &self.wrapping.clone(), 0, &unframe(&framed).collect::<Vec<_>>())
    }

    /// Posts the rows of the batch `name` from the `first` on. If they are refused, halves find the rows at fault.
    fn deliver(&mut self, name: &str, wrapping: &Wrapping, first: usize, rows: &[&[u8]]) -> Result<()> {
        let key = format!("{:032x}", xxh3_128(format!("{name}/{first}/{}", rows.len()).as_bytes()));
        let (doing, body) = (format!("post to {}", self.webhook), wrapping.around(rows));
        let Verdict::Refused(reason) = self.patience.persist(&doing, || self.webhook.post(&key, &body))? else {
            return Ok(());
        };
        drop(body);
        if let [row] = rows {
            if !std::mem::replace(&mut self.has_warned, true) {
                (self.patience.notify)(&format!(
                    "warning: {} refuses rows, which become dead letters: {reason}",
                    self.webhook
                ));
            }
            self.rejected.push(records::refused(&self.stream, row.to_vec(), reason));
            return Ok(());
        }
        let (early, late) = rows.split_at(rows.len() / 2);
        self.deliver(name, wrapping, first, early)?;
        self.deliver(name, wrapping, first + early.len(), late)
    }
}

fn unframe(mut framed: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = u32::from_le_bytes(framed.split_off(..4)?.try_into().ok()?);
        framed.split_off(..length as usize)
    })
}

impl Sink<Records> for HttpOutput {
    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn notify_with(&mut self, notify: &Notify) {
        self.patience.notify = notify.clone();
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        // A run's id alone is too short to be unique among all that a receiver ever hears from.
        self.sender = format!("{}-{:016x}", run.id, fastrand::u64(..));
        self.is_checkpointed = run.checkpointed;
        self.webhook.reach()
    }

    fn write(&mut self, records: Records) -> Result<()> {
        for record in records.iter().filter(|record| !record.is_empty()) {
            let row = &record[..record.len() - self.terminator_bytes];
            if (self.wrapping.start.len() + self.filling.0.len() + record.len()) as u64 > self.batch_bytes {
                self.close_batch()?;
            }
            let (framed, count) = &mut self.filling;
            framed.extend_from_slice(&(row.len() as u32).to_le_bytes());
            framed.extend_from_slice(row);
            *count += 1;
            if *count == self.batch_rows {
                self.close_batch()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.is_checkpointed { Ok(()) } else { self.close_batch() }
    }

    fn prepare(&mut self, _: u64) -> Result<Option<Bytes>> {
        self.close_batch()?;
        let (sender, wrapping, batches) =
            (self.sender.clone(), self.wrapping.clone(), std::mem::take(&mut self.batches));
        Ok((!batches.is_empty()).then(|| stored::encode(&Parcel { sender, wrapping, batches })))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        let Parcel { sender, wrapping, batches } = stored::decode(&prepared.data, "prepared output")?;
        for (index, batch) in batches.iter().enumerate() {
            let framed = zstd::decode_all(&batch[..]).map_err(stored::damaged)?;
            let name = format!("{sender}/{}/{index}", prepared.checkpoint);
            self.deliver(&name, &wrapping, 0, &unframe(&framed).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    fn rejected(&mut self) -> Vec<DeadLetter> {
        std::mem::take(&mut self.rejected)
    }
}
