//! HBaseOutput.
//!
//! Rows wait in the checkpoint, together with a timestamp that is higher than that of the checkpoint before. Once it is
//! durable, each key's last row is written with that timestamp. HBase keeps the highest, so doing it again, even late
//! and from a stale process, changes nothing.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use downpour_engine::job::Notify;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::{DeadLetter, Guarantee, Result, Sink};
use downpour_formats::{Properties, PropertyError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::client::{Gateway, REQUESTS_MAX, Row, Table};
use super::columns;
use super::rows::{self, Layout, RowEncoder};
use crate::keyed::{self, KeyTemplate, StoredNames};
use crate::outage::{Failure, Patience};
use crate::spool::{self, Spool};
use crate::{Output, OutputSpec, Records, records, stored};

/// Without checkpoints, this much is sent even if more output is waiting.
const UNSENT_BYTES_MAX: usize = 4 << 20;
const BATCH_ROWS_MAX: usize = 1000;
const BATCH_BYTES_MAX: usize = 1 << 20;

/// One checkpoint's rows, as the checkpoint holds them.
#[derive(Serialize, Deserialize)]
struct Parcel {
    table: String,
    columns: Vec<String>,
    timestamp: i64,
    records: Bytes,
}

struct HBaseOutput {
    table: Table,
    patience: Patience,
    stream: String,
    is_checkpointed: bool,
    /// The highest so far.
    timestamp: i64,
    unsent: Vec<u8>,
    unprepared: Spool,
    rejected: Vec<DeadLetter>,
}

pub(crate) fn output(spec: &OutputSpec, properties: &mut Properties) -> Result<Output, PropertyError> {
    let (gateway, name) = (Gateway::new(properties)?, columns::table(properties)?);
    let key = KeyTemplate::of_output(properties, spec.columns)?;
    let delete_when = keyed::delete_when(properties, spec.columns)?;
    let names = StoredNames::new(properties);
    let stored = names.stored(spec.columns, &key.columns().chain(delete_when).collect::<Vec<_>>())?;
    let columns = columns::qualified(properties, &names, stored.iter().map(|&column| &spec.columns[column]))?;
    keyed::demand_distinct(&columns)?;
    let sink = HBaseOutput {
        table: Table { gateway, name, columns },
        patience: Patience::new(properties)?,
        stream: spec.stream.into(),
        is_checkpointed: false,
        timestamp: 0,
        unsent: Vec::new(),
        unprepared: Spool::default(),
        rejected: Vec::new(),
    };
    let layout = Arc::new(Layout { columns: spec.columns.to_vec(), zone: spec.zone.clone(), key, stored, delete_when });
    let encoder = Arc::new(move || Box::new(RowEncoder(Arc::clone(&layout))) as _);
    Ok(Output { sink: Box::new(sink), encoder, uses_serde: false })
}

impl HBaseOutput {
    fn next_timestamp(&mut self) -> i64 {
        // Running ahead of the clock would let these cells outrank those of the next run.
        if Timestamp::now().as_millisecond() == self.timestamp {
            thread::sleep(Duration::from_millis(1));
        }
        self.timestamp = Timestamp::now().as_millisecond().max(self.timestamp + 1);
        self.timestamp
    }

    fn publish(&mut self, table: &Table, timestamp: i64, records: &[u8]) -> Result<()> {
        let doing = format!("write to {}", table.description());
        // Where HBase refuses a key's last row, the one before it counts: these are the places before which to look.
        let mut limits: Option<HashMap<&str, usize>> = None;
        while limits.as_ref().is_none_or(|limits| !limits.is_empty()) {
            let mut latest = HashMap::new();
            for (place, row) in rows::decode(records, table.columns.len()).enumerate() {
                if limits.as_ref().is_none_or(|limits| limits.get(row.key).is_some_and(|&limit| place < limit)) {
                    latest.insert(row.key, (place, row));
                }
            }
            // In the order of keys, a batch touches few regions.
            let mut rows: Vec<_> = latest.values().map(|(_, row)| row).collect();
            rows.sort_unstable_by_key(|row| row.key);
            let mut refused = HashMap::new();
            for wave in batches(&rows).chunks(REQUESTS_MAX) {
                for (row, reason) in self.patience.persist(&doing, || write(table, wave, timestamp))? {
                    let (place, Row { key, .. }) = latest[row.key];
                    refused.insert(key, place);
                    self.rejected.push(self.dead_letter(row, &reason));
                }
            }
            limits = Some(refused);
        }
        Ok(())
    }

    fn dead_letter(&self, row: &Row, reason: &str) -> DeadLetter {
        let values = row.values.iter().map(|value| value.unwrap_or_default());
        let record = std::iter::once(row.key.as_bytes()).chain(values).collect::<Vec<_>>().join(&b',');
        records::refused(&self.stream, record, format!("HBase rejects it: {reason}"))
    }
}

fn batches<'a, 'r>(mut rows: &'a [&'r Row<'r>]) -> Vec<&'a [&'r Row<'r>]> {
    let mut batches = Vec::new();
    while !rows.is_empty() {
        let mut bytes = 0;
        let has_room = |row: &&&Row| {
            let size = row.key.len() + row.values.iter().flatten().map(|value| value.len()).sum::<usize>();
            bytes += size;
            bytes - size < BATCH_BYTES_MAX
        };
        let batch;
        (batch, rows) = rows.split_at(rows.iter().take(BATCH_ROWS_MAX).take_while(has_room).count());
        batches.push(batch);
    }
    batches
}

type Refused<'r> = Vec<(&'r Row<'r>, String)>;

/// Writes the batches at the same time, and returns the rows that HBase refuses.
fn write<'r>(table: &Table, batches: &[&[&'r Row<'r>]], timestamp: i64) -> Result<Refused<'r>, Failure> {
    let refused: Vec<_> = in_parallel(batches, |rows| {
        let with_values: Vec<_> = rows.iter().copied().filter(|row| row.values.iter().any(Option::is_some)).collect();
        put(table, &with_values, timestamp)
    })?;
    let refused_keys: HashSet<_> = refused.iter().map(|(row, _)| row.key).collect();
    // A delete takes a request for each row, and most NULLs replace nothing, so it pays to look first.
    let stale = in_parallel(batches, |rows| {
        let with_nulls = || rows.iter().filter(|row| row.values.contains(&None) && !refused_keys.contains(row.key));
        let found = table.get(with_nulls().map(|row| row.key))?;
        let stale_columns = |row: &&'r Row<'r>| {
            let cells = found.get(row.key.as_bytes())?;
            let has = |column: &&str| {
                cells.iter().any(|cell| cell.column == column.as_bytes() && cell.timestamp <= timestamp)
            };
            let nulls = table.columns.iter().zip(&row.values).filter(|(_, value)| value.is_none());
            let columns: Vec<_> = nulls.map(|(column, _)| column.as_str()).filter(has).collect();
            (!columns.is_empty()).then_some((*row, columns))
        };
        Ok(with_nulls().filter_map(stale_columns).collect())
    })?;
    let undeleted = in_parallel(&stale, |(row, columns)| {
        Ok(Vec::from_iter(table.delete(row.key, columns, timestamp)?.err().map(|reason| (*row, reason))))
    })?;
    Ok([refused, undeleted].concat())
}

/// The gateway does not say which row it refuses, so the batch is halved until one is left.
fn put<'r>(table: &Table, rows: &[&'r Row<'r>], timestamp: i64) -> Result<Refused<'r>, Failure> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    match (table.put(rows, timestamp)?, rows) {
        (Ok(()), _) => Ok(Vec::new()),
        (Err(reason), [row]) => Ok(vec![(row, reason)]),
        (Err(_), _) => {
            let (first, second) = rows.split_at(rows.len() / 2);
            Ok([put(table, first, timestamp)?, put(table, second, timestamp)?].concat())
        }
    }
}

/// Shares the items among a few threads, and joins their results in order.
fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<Vec<R>, Failure> + Sync,
) -> Result<Vec<R>, Failure> {
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(REQUESTS_MAX).max(1));
        let threads: Vec<_> =
            shares.map(|share| scope.spawn(|| share.iter().map(&work).collect::<Result<Vec<_>, _>>())).collect();
        let mut results = Vec::new();
        for thread in threads {
            results
                .extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?.into_iter().flatten());
        }
        Ok(results)
    })
}

impl Sink<Records> for HBaseOutput {
    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn replaces_rows(&self) -> bool {
        true
    }

    fn notify_with(&mut self, notify: &Notify) {
        self.patience.notify = Arc::clone(notify);
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.is_checkpointed = run.checkpointed;
        self.table.check()?;
        self.table.check_writable()
    }

    fn write(&mut self, records: Records) -> Result<()> {
        // Without checkpoints there is no recovery, and the whole output would wait in memory for the job's end.
        if self.is_checkpointed {
            self.unprepared.push(&records.bytes);
            return Ok(());
        }
        self.unsent.extend_from_slice(&records.bytes);
        if self.unsent.len() >= UNSENT_BYTES_MAX { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        let (timestamp, records) = (self.next_timestamp(), std::mem::take(&mut self.unsent));
        self.publish(&self.table.clone(), timestamp, &records)
    }

    fn prepare(&mut self, _: u64) -> Result<Option<Bytes>> {
        self.flush()?;
        Ok(self.unprepared.take().map(|records| {
            let (table, columns) = (self.table.name.clone(), self.table.columns.clone());
            stored::encode(&Parcel { table, columns, timestamp: self.next_timestamp(), records })
        }))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        let Parcel { table: name, columns, timestamp, records } = stored::decode(&prepared.data, "prepared output")?;
        self.timestamp = self.timestamp.max(timestamp);
        let table = Table { gateway: self.table.gateway.clone(), name, columns };
        let mut unpacked = Vec::new();
        spool::reader(&records).read_to_end(&mut unpacked).map_err(stored::damaged)?;
        self.publish(&table, timestamp, &unpacked)
    }

    fn rejected(&mut self) -> Vec<DeadLetter> {
        std::mem::take(&mut self.rejected)
    }
}
