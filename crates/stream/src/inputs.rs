//! Where streams come from.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, SystemTime};

use downpour_engine::job::Notify;
use downpour_engine::source::{Decode, Feed, LogCodec, Position, Stamp, Summary, WorkerId};
use downpour_engine::time::Tick;
use downpour_engine::{Error, Guarantee, Operator, Result, Source};
use parking_lot::Mutex;

use crate::batches::send_all;
use crate::packed::{pack, unpack};
use crate::runtime::fault::{Site, guard};
use crate::runtime::gather::Bundle;
use crate::runtime::parcel::{Body, Label, Out, Parcel};
use crate::runtime::plan::Builder;
use crate::{Batch, Connector, Pipeline, Record, Stream};

/// How soon a source that waits for something else notices it, or a stop.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

impl Pipeline {
    /// The lines that the server at `HOST:PORT` sends, such as `nc -lk 9999`. A lost connection is made again.
    #[doc(alias = "socketTextStream")]
    #[track_caller]
    pub fn socket(&self, name: &str, address: &str) -> Stream<'_, String> {
        let (host, port) = address.rsplit_once(':').unwrap_or_else(|| {
            let error = Error::new(format!("the address \"{address}\" has no port"));
            self.refuse(Site::here("socket"), error.hint("write it as HOST:PORT, such as localhost:9999"));
            (address, "")
        });
        self.read(name, Connector::new("TCPClientInput", [("server", host.trim_matches(['[', ']'])), ("port", port)]))
    }

    /// The lines of the files that are in a folder or appear there, and of what is appended to them.
    #[doc(alias("textFileStream", "fileStream"))]
    #[track_caller]
    pub fn folder(&self, name: &str, path: &str) -> Stream<'_, String> {
        self.read(name, Connector::new("FileInput", [("path", path), ("follow", "true")]))
    }

    /// The records that other threads of this program send, each list in one batch. Sending waits until the job takes
    /// the list, and fails once it has stopped. With checkpoints the records are logged, as those of a socket are.
    #[doc(alias("queueStream", "receiverStream", "FeederBatchSpout"))]
    pub fn queue<T: Record>(&self, name: &str) -> (SyncSender<Vec<T>>, Stream<'_, T>) {
        let ((sender, receiver), name) = (sync_channel(0), name.to_owned());
        let node = self.add_built(&[], move |builder, _| {
            builder.has_source = true;
            Ok(builder.graph.source(&name, Box::new(Queue(receiver)), None, || Ready))
        });
        (sender, Stream::new(self, node, 1))
    }

    /// The first list in batch 1, the second in batch 2, and so on. A job with no other inputs ends after the last.
    #[doc(alias("queueStream", "FixedBatchSpout"))]
    #[track_caller]
    pub fn batches<T: Record>(&self, lists: impl IntoIterator<Item = Vec<T>>) -> Stream<'_, T> {
        let mut lists: Vec<Vec<T>> = lists.into_iter().collect();
        self.made(Site::here("batches"), lists.len() as u64, move |batch| {
            lists.get_mut(batch.number as usize - 1).map(std::mem::take).unwrap_or_default()
        })
    }

    /// What `make` gives for each batch, without end. It may block. After a crash it is asked again for the batches
    /// that no checkpoint covers, which have had no effect.
    #[doc(alias("IBatchSpout", "ConstantInputDStream"))]
    #[track_caller]
    pub fn generate<T: Record>(&self, make: impl FnMut(Batch) -> Vec<T> + Send + 'static) -> Stream<'_, T> {
        self.made(Site::here("generate"), u64::MAX, make)
    }

    fn made<T: Record>(
        &self,
        site: Site,
        until: u64,
        make: impl FnMut(Batch) -> Vec<T> + Send + 'static,
    ) -> Stream<'_, T> {
        let make = Arc::new(Mutex::new(make));
        let node = self.add_built(&[], move |builder, _| {
            builder.made_until = builder.made_until.max(Some(until));
            let ticks = builder.gather(&[], 1, 1);
            Ok(builder.beside(&site.to_string(), ticks, move |_| {
                let make = Arc::clone(&make);
                move |Bundle { batch, .. }, _: &Notify, out: &mut Out<'_>| {
                    match guard(|| make.lock()(batch)) {
                        Ok(records) => send_all(0, records, out),
                        Err(reason) => out.reject(site.letter(reason, format!("(batch {})", batch.number))),
                    }
                    Ok(())
                }
            }))
        });
        Stream::new(self, node, 1)
    }
}

/// The label of a source's records.
pub(crate) fn label(stamp: &Stamp) -> Label {
    Label { partition: 0, place: vec![stamp.rank, stamp.first_row, stamp.ticket] }
}

/// Passes on records that need no decoding.
struct Ready;

impl<T: Record> Decode<Vec<T>> for Ready {
    type Decoded = Vec<T>;
    type Output = Parcel;

    fn decode(&mut self, records: Vec<T>, _: i64) -> (Vec<T>, Summary) {
        let count = records.len() as u64;
        (records, Summary { lines: count, rows: count, ..Summary::default() })
    }

    fn finish(&mut self, records: Vec<T>, stamp: &Stamp, out: &mut Out<'_>) {
        if !records.is_empty() {
            out.send(Parcel::new(label(stamp), Body::of(records)));
        }
    }
}

struct Queue<T>(Receiver<Vec<T>>);

impl<T: Record> Source<Vec<T>> for Queue<T> {
    fn is_bounded(&self) -> bool {
        false
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnceFromLog
    }

    fn log_codec(&self) -> Option<LogCodec<Vec<T>>> {
        Some(LogCodec { encode: pack::<Vec<T>>, decode: |entry| unpack(&entry).ok() })
    }

    fn open(&mut self, _: WorkerId) -> Result<()> {
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<Vec<T>>) -> Result<()> {
        let restored = feed.restored();
        restored.keys().for_each(|name| feed.forget(name));
        let number = restored.values().map(|state| state.number.wrapping_add(1)).max().unwrap_or(0);
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let (partition, mut offset) = (feed.open(&format!("queue {started}"), number), 0);
        feed.ready();
        while partition.wait() {
            match self.0.recv_timeout(POLL_INTERVAL * 10) {
                Ok(records) => {
                    offset += records.len() as u64;
                    let bytes = size_of_val(records.as_slice());
                    partition.push(records, bytes, Position { offset, ..Position::default() });
                }
                Err(RecvTimeoutError::Timeout) => {}
                // Ending here would mark the run as finished, and the next start would take nothing.
                Err(RecvTimeoutError::Disconnected) => _ = feed.sleep(Duration::from_secs(3600)),
            }
        }
        Ok(())
    }
}

/// Keeps a job running while it has batches to make, or only queries to answer: it would end with its sources.
pub(crate) fn keep_time(builder: &mut Builder) {
    let Some(until) = builder.made_until.or((!builder.has_source).then_some(u64::MAX)) else { return };
    if !builder.has_source {
        builder.last_batch.store(until, Relaxed);
    }
    let clock = Clock { until, is_over: Arc::default() };
    let nothing = builder.graph.source("(batches)", Box::new(clock.clone()), None, || Ready);
    builder.graph.operator("", None, &[nothing], move |_| clock.clone());
}

#[derive(Clone)]
struct Clock {
    until: u64,
    is_over: Arc<AtomicBool>,
}

impl Source<Vec<()>> for Clock {
    fn is_bounded(&self) -> bool {
        self.until < u64::MAX
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn open(&mut self, _: WorkerId) -> Result<()> {
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<Vec<()>>) -> Result<()> {
        feed.ready();
        let pause = if self.is_bounded() { POLL_INTERVAL } else { Duration::from_secs(3600) };
        while !self.is_over.load(Relaxed) && feed.sleep(pause) {}
        Ok(())
    }
}

impl Operator<Parcel, Parcel> for Clock {
    fn accept(&mut self, _: usize, _: Parcel, _: &mut Out<'_>) {}

    fn end_epoch(&mut self, tick: &Tick, _: &mut Out<'_>) {
        if tick.batch.is_some_and(|batch| batch.number >= self.until) {
            self.is_over.store(true, Relaxed);
        }
    }
}
