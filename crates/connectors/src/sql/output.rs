//! SqlOutput.
//!
//! Rows wait in the checkpoint. Once that is durable, one transaction writes them and records the checkpoint's number
//! in the [`Ledger`]. A repeat finds the number there and only reads back which rows were refused. A job without
//! checkpoints does the same at once for each block of rows, with numbers of its own.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::thread;

use bytes::Bytes;
use downpour_engine::job::Notify;
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::{DeadLetter, Error, Guarantee, Result, Sink};
use downpour_formats::{Properties, PropertyError};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::address::Address;
use super::dialect::TableName;
use super::fault::Fault;
use super::fit::{Fits, RowEncoder};
use super::ledger::{self, Ledger, Rejection};
use super::lines;
use super::link::Link;
use super::sift::Sieve;
use super::table::{Shape, Table};
use crate::outage::{Failure, Patience};
use crate::{Output, OutputSpec, Records, keyed, records, stored};

/// Only a single row makes a block longer. Small enough for any server's packets.
const BLOCK_BYTES_MAX: usize = 1 << 20;
const COMPRESSION_LEVEL: i32 = 1;
const IN_MEMORY: &str = "compressing into memory cannot fail";

/// One checkpoint's rows, as the checkpoint holds them.
#[derive(Serialize, Deserialize)]
struct Parcel {
    writer: String,
    shape: Shape,
    /// No checkpoint that holds this parcel holds one from before this number.
    oldest_needed: u64,
    /// Whole lines, compressed with zstd.
    blocks: Vec<Bytes>,
}

struct Session {
    link: Link,
    shape: Shape,
    /// The table of an earlier script may have changed since. That matters only if it still lacks rows.
    table: Result<Table>,
    ledger: Ledger,
}

impl Session {
    fn open(mut link: Link, shape: &Shape, is_current: bool) -> Result<Self, Fault> {
        let table = match Table::open(&mut link, shape) {
            Err(Fault::Lasting(error)) if !is_current => {
                Err(error.hint("the checkpoint holds rows for the table as it was: undo the change for one start"))
            }
            table => Ok(table?),
        };
        let ledger = Ledger::open(&mut link, &shape.table)?;
        Ok(Self { link, shape: shape.clone(), table, ledger })
    }

    /// Writes a parcel unless the database has it. Returns the number that was recorded before.
    fn publish(&mut self, parcel: &Parcel, number: u64) -> Result<(u64, Vec<Rejection>), Fault> {
        let Self { link, table, ledger, .. } = self;
        let recorded = ledger.begin(link, &parcel.writer)?;
        let rejections;
        if recorded >= number {
            rejections = ledger.rejections(link, &parcel.writer, number)?;
        } else {
            rejections = write_blocks(link, table.as_mut().map_err(|error| error.clone())?, &parcel.blocks)?;
            ledger.record(link, &parcel.writer, number, parcel.oldest_needed, &rejections)?;
        }
        link.execute("COMMIT", Vec::new())?;
        Ok((recorded, rejections))
    }
}

/// Unpacks each block while the server works on the one before.
fn write_blocks(link: &mut Link, table: &mut Table, blocks: &[Bytes]) -> Result<Vec<Rejection>, Fault> {
    let (mut rejections, mut sieve, mut first) = (Vec::new(), Sieve::default(), 0);
    thread::scope(|scope| {
        let mut unpacking = None;
        for (index, block) in blocks.iter().enumerate() {
            let next = blocks.get(index + 1).map(|next| scope.spawn(|| unpack(next)));
            let lines = match std::mem::replace(&mut unpacking, next) {
                Some(unpacked) => unpacked.join().expect("unpacking does not panic")?,
                None => unpack(block)?,
            };
            let refused = table.write(link, &lines, &mut sieve)?.into_iter();
            rejections.extend(refused.map(|(line, reason)| (first + line, ledger::shorten(&reason))));
            first += memchr::memchr_iter(b'\n', lines.as_bytes()).count();
        }
        Ok(rejections)
    })
}

struct SqlOutput {
    address: Address,
    shape: Arc<Shape>,
    stream: String,
    patience: Patience,
    fits: Arc<OnceLock<Fits>>,
    session: Option<Session>,
    /// Names this run, stream and worker in the ledger.
    writer: String,
    /// Without checkpoints, how many parcels have been published.
    published: Option<u64>,
    /// Until then, what is committed was prepared by an earlier process.
    has_started: bool,
    block: Vec<u8>,
    compressor: zstd::bulk::Compressor<'static>,
    blocks: Vec<Bytes>,
    uncommitted: VecDeque<u64>,
    letters: Vec<DeadLetter>,
}

pub(crate) fn output(spec: &OutputSpec, properties: &mut Properties) -> Result<Output, PropertyError> {
    let address = Address::new(properties)?;
    let dialect = address.dialect();
    let table = TableName::parse(&properties.required("table")?, dialect)
        .ok_or_else(|| properties.invalid("table", "must be a name, or a schema and a name with a dot between"))?;
    let columns = spec.columns;
    let key = keyed::column_list(properties, "key", columns)?.unwrap_or_default();
    let delete = keyed::delete_when(properties, columns)?;
    if delete.is_some_and(|column| key.is_empty() || key.contains(&column)) {
        return Err(properties.invalid("deleteWhen", "needs the property \"key\", and a column outside it"));
    }
    let shape = Arc::new(Shape { table, columns: columns.to_vec(), key, delete });
    let encoder = RowEncoder { shape: Arc::clone(&shape), dialect, zone: spec.zone.clone(), fits: Arc::default() };
    let sink = SqlOutput {
        address,
        shape,
        stream: spec.stream.into(),
        patience: Patience::new(properties)?,
        fits: Arc::clone(&encoder.fits),
        session: None,
        writer: String::new(),
        published: None,
        has_started: false,
        block: Vec::new(),
        compressor: zstd::bulk::Compressor::new(COMPRESSION_LEVEL).expect(IN_MEMORY),
        blocks: Vec::new(),
        uncommitted: VecDeque::new(),
        letters: Vec::new(),
    };
    Ok(Output { sink: Box::new(sink), encoder: Arc::new(move || Box::new(encoder.clone())), uses_serde: false })
}

fn unpack(block: &[u8]) -> Result<String> {
    let size = zstd::zstd_safe::get_frame_content_size(block).ok().flatten();
    let lines = size.and_then(|size| zstd::bulk::decompress(block, size as usize).ok());
    let lines = lines.and_then(|lines| String::from_utf8(lines).ok());
    lines.ok_or_else(|| stored::damaged("a block cannot be expanded"))
}

impl SqlOutput {
    fn doing(&self, shape: &Shape) -> String {
        format!("write to \"{}\" at {}", shape.table, self.address.place())
    }

    /// Repeats an attempt, on a new connection each time, for as long as it may yet work.
    fn persist<T>(&mut self, shape: &Shape, mut attempt: impl FnMut(&mut Session) -> Result<T, Fault>) -> Result<T> {
        let (doing, is_current) = (self.doing(shape), *shape == *self.shape);
        self.patience.persist(&doing, || {
            let known = self.session.take().filter(|session| session.shape == *shape);
            let session = known.map_or_else(|| Session::open(Link::connect(&self.address)?, shape, is_current), Ok);
            let outcome = session.and_then(|mut session| Ok((attempt(&mut session)?, session)));
            let (done, session) = outcome.map_err(|fault| match fault.into() {
                Failure::Lasting(error) => Failure::Lasting(error.within(format!("cannot {doing}"))),
                passing => passing,
            })?;
            self.session = Some(session);
            Ok(done)
        })
    }

    fn seal_block(&mut self) {
        if !self.block.is_empty() {
            let packed = self.compressor.compress(&self.block).expect(IN_MEMORY);
            self.blocks.push(Bytes::copy_from_slice(&packed));
            self.block.clear();
        }
    }

    fn take_parcel(&mut self, number: u64) -> Option<Parcel> {
        self.seal_block();
        (!self.blocks.is_empty()).then(|| Parcel {
            writer: self.writer.clone(),
            shape: Shape::clone(&self.shape),
            oldest_needed: self.uncommitted.front().copied().unwrap_or(number),
            blocks: std::mem::take(&mut self.blocks),
        })
    }

    fn publish(&mut self, parcel: &Parcel, number: u64) -> Result<()> {
        let (recorded, rejections) = self.persist(&parcel.shape, |session| session.publish(parcel, number))?;
        if self.has_started && recorded > number {
            return Err(overtaken(&parcel.shape));
        }
        self.keep_letters(parcel, rejections)
    }

    fn keep_letters(&mut self, parcel: &Parcel, rejections: Vec<Rejection>) -> Result<()> {
        let (mut rejections, mut number) = (rejections.into_iter().peekable(), 0);
        for block in &parcel.blocks {
            if rejections.peek().is_none() {
                break;
            }
            for line in unpack(block)?.split_inclusive('\n') {
                if let Some((_, reason)) = rejections.next_if(|(rejected, _)| *rejected == number) {
                    let values =
                        lines::fields(line).into_iter().map(|field| lines::unescape(field).unwrap_or_default());
                    self.letters.push(records::refused(&self.stream, values.collect::<Vec<_>>().join(","), reason));
                }
                number += 1;
            }
        }
        Ok(())
    }
}

fn overtaken(shape: &Shape) -> Error {
    stored::overtaken(format!("the table \"{}\"", shape.table))
}

impl Sink<Records> for SqlOutput {
    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn replaces_rows(&self) -> bool {
        !self.shape.key.is_empty()
    }

    fn notify_with(&mut self, notify: &Notify) {
        self.patience.notify = Arc::clone(notify);
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.writer = format!("{}-{:016x}-{}", run.id, xxh3_64(self.stream.as_bytes()), run.worker.index);
        self.published = (!run.checkpointed).then_some(0);
        let shape = Arc::clone(&self.shape);
        // Only a server that has been reached once is waited for.
        Link::connect(&self.address).map_err(|fault| self.address.unreachable(&fault))?;
        let fits = self.persist(&shape, |session| Ok(session.table.as_ref().map_err(Error::clone)?.fits.clone()))?;
        self.fits.get_or_init(|| fits);
        Ok(())
    }

    fn start(&mut self, _: &Run, generation: u64) -> Result<()> {
        self.has_started = true;
        let (shape, writer) = (Arc::clone(&self.shape), self.writer.clone());
        let recorded = self.persist(&shape, |Session { link, ledger, .. }| {
            let recorded = ledger.begin(link, &writer)?;
            link.execute("ROLLBACK", Vec::new()).map(|_| recorded)
        })?;
        if recorded >= generation.max(1) { Err(overtaken(&shape)) } else { Ok(()) }
    }

    fn write(&mut self, records: Records) -> Result<()> {
        for row in records.iter() {
            if self.block.len() + row.len() > BLOCK_BYTES_MAX {
                self.seal_block();
                self.flush()?;
            }
            self.block.extend_from_slice(row);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let Some(number) = self.published.map(|published| published + 1) else { return Ok(()) };
        let Some(parcel) = self.take_parcel(number) else { return Ok(()) };
        self.published = Some(number);
        self.publish(&parcel, number)
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<Option<Bytes>> {
        if self.published.is_some() {
            self.flush()?;
            let (shape, writer) = (Arc::clone(&self.shape), self.writer.clone());
            self.persist(&shape, |Session { link, ledger, .. }| ledger.forget(link, &writer))?;
        }
        let parcel = self.take_parcel(checkpoint);
        self.uncommitted.extend(parcel.as_ref().map(|_| checkpoint));
        Ok(parcel.map(|parcel| stored::encode(&parcel)))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        self.publish(&stored::decode(&prepared.data, "prepared output")?, prepared.checkpoint)?;
        self.uncommitted.retain(|&number| number > prepared.checkpoint);
        Ok(())
    }

    fn rejected(&mut self) -> Vec<DeadLetter> {
        std::mem::take(&mut self.letters)
    }
}
