//! Decoding by way of JSON. A [`Translator`] respells each record as JSON rows and JsonSerDe reads those, so names,
//! conversions and the reasons for bad values are the same for every such format.

use std::sync::Arc;

use bytes::Bytes;

use crate::serdes::inner;
use crate::{BadRecord, Chunk, Column, Decoded, Decoder, Format, Origins, Splitter, Type, Zone};

/// Of one chunk. Avro messages of a few bytes can each stand for kilobytes, and a decoder's offsets have 31 bits.
const TEXT_BYTES_MAX: usize = 1 << 30;

/// Respells records.
pub(crate) trait Translator: Send + 'static {
    /// Whether a message may hold any bytes, rather than UTF-8.
    const IS_BINARY: bool;

    /// Adds the rows that a record stands for, which may be none. After an error they are taken back.
    fn translate(&mut self, record: &[u8], rows: &mut JsonRows) -> Result<(), String>;
}

/// Flat JSON objects, one on each line.
#[derive(Default)]
pub(crate) struct JsonRows {
    pub text: Vec<u8>,
    /// For each row, whether it deletes its key.
    deletes: Vec<bool>,
}

impl JsonRows {
    /// Adds a row whose members `write` appends, each after a [`JsonRows::name`].
    pub fn add(&mut self, deletes: bool, write: impl FnOnce(&mut Self) -> Result<(), String>) -> Result<(), String> {
        self.text.push(b'{');
        write(self)?;
        self.text.extend_from_slice(b"}\n");
        self.deletes.push(deletes);
        Ok(())
    }

    /// Begins a member.
    pub fn name(&mut self, name: &str) {
        self.text.extend((self.text.last() != Some(&b'{')).then_some(b','));
        self.string(name);
        self.text.push(b':');
    }

    pub fn string(&mut self, text: &str) {
        serde_json::to_writer(&mut self.text, text).expect("writing to memory cannot fail");
    }

    /// Adds a value that is JSON already, and may be spread over lines.
    pub fn json(&mut self, value: &str) {
        self.text.extend(value.bytes().map(|byte| if byte == b'\n' { b' ' } else { byte }));
    }
}

/// What the decoders of one stream share.
#[derive(Clone)]
pub(crate) struct Translation {
    pub columns: Arc<[Column]>,
    lines: Arc<dyn Format>,
    json: Arc<dyn Format>,
}

impl Translation {
    pub fn new(columns: &[Column], zone: &Zone) -> Self {
        let lines = inner("LineSerDe", &[Column::new("record", Type::String)], "16MiB", zone);
        Self { columns: columns.into(), lines, json: inner("JsonSerDe", columns, "256MiB", zone) }
    }

    pub fn splitter(&self) -> Splitter {
        self.lines.splitter()
    }

    /// JsonSerDe for the same columns.
    pub fn json(&self) -> &dyn Format {
        &*self.json
    }

    pub fn decoder(&self, translator: impl Translator, wanted: &[usize]) -> Box<dyn Decoder> {
        Box::new(Translating { lines: self.lines.decoder(&[]), translator, json: self.json.decoder(wanted) })
    }
}

struct Translating<T> {
    lines: Box<dyn Decoder>,
    translator: T,
    json: Box<dyn Decoder>,
}

impl<T: Translator> Decoder for Translating<T> {
    fn decode(&mut self, chunk: &Chunk) -> Decoded {
        let (records, lines, mut bad, origins) = match chunk.envelopes.as_ref().filter(|_| T::IS_BINARY) {
            Some(envelopes) => {
                (envelopes.each.len(), envelopes.each.len() as u64, Vec::new(), Origins::of_messages(chunk))
            }
            None => {
                let Decoded { rows, lines, bad, origins, .. } = self.lines.decode(chunk);
                (rows, lines, bad, origins)
            }
        };
        let mut reject = |record, reason| {
            let (line, bytes) = origins.find(record);
            bad.push(BadRecord { line, rows_before: 0, bytes: Bytes::copy_from_slice(bytes), reason });
        };
        let (mut rows, mut record_of_row, mut skipped) = (JsonRows::default(), Vec::with_capacity(records), 0);
        for record in 0..records {
            let (length, count) = (rows.text.len(), rows.deletes.len());
            let outcome = match length {
                ..TEXT_BYTES_MAX => self.translator.translate(origins.find(record).1, &mut rows),
                _ => Err("the messages that were read together with it expand to more than 1 GiB".into()),
            };
            match outcome {
                Ok(()) if rows.deletes.len() == count => skipped += 1,
                Ok(()) => record_of_row.resize(rows.deletes.len(), record as u32),
                Err(reason) => {
                    rows.text.truncate(length);
                    rows.deletes.truncate(count);
                    reject(record, reason);
                }
            }
        }
        let decoded = self.json.decode(&Bytes::from(rows.text).into());
        decoded.bad.into_iter().for_each(|bad| reject(record_of_row[bad.line as usize] as usize, bad.reason));
        let good = Vec::from_iter((0..decoded.rows).map(|row| decoded.origins.line_of(row) as usize));
        let deleted = (0..good.len()).filter(|&row| rows.deletes[good[row]]).collect();
        let origins = origins.pick(good.iter().map(|&row| record_of_row[row]).collect());
        origins.place(&mut bad, decoded.rows);
        Decoded { columns: decoded.columns, rows: decoded.rows, lines, bad, deleted, skipped, origins }
    }
}
