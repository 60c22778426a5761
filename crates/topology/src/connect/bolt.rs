//! A sink as a bolt. The tasks encode their tuples and push them into the graph, through a source of their own.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use bytes::Bytes;
use downpour_connectors::{MakeEncoder, Records};
use downpour_engine::source::{Decode, Feed, Partition, Position, Stamp, Summary, WorkerId};
use downpour_engine::time::Tick;
use downpour_engine::{self as engine, Error, Guarantee, Operator, Source};
use downpour_formats::{Decoder, Encoder, Format, JsonRows, PropertyError, Splitter};
use parking_lot::Mutex;

use super::order::{self, Ticketed};
use super::{Connector, refused};
use crate::runtime::Shared;
use crate::{Bolt, BoltDeclarer, Collector, Context, Load, Result, TaskId, TopologyBuilder, Tuple, Value};

const BATCH_TUPLES_MAX: usize = 2048;
const BATCH_BYTES_MAX: usize = 1 << 20;
/// How soon a task looks again whether the sink has caught up.
const RETRY_AFTER: Duration = Duration::from_millis(5);
const LOOK_FOR_STOP_EVERY: Duration = Duration::from_millis(250);

/// [`Records`], in a form that can cross an exchange.
type Rows = (Bytes, Vec<u32>);

struct Link {
    is_in_graph: AtomicBool,
    /// While the source runs.
    inlet: Mutex<Option<(Feed<Rows>, Partition<Rows>)>>,
    /// Each task says when it is done.
    done: Sender<()>,
}

impl TopologyBuilder {
    /// Adds a bolt that writes a row for each tuple, and acks it once a checkpoint covers the row. A tuple that does
    /// not fit the fields is a dead letter. In [`Local`](crate::Local) mode it checks the types and writes nothing.
    pub fn connector_bolt(&mut self, id: &str, connector: Connector) -> engine::Result<BoltDeclarer<'_>> {
        let (sink, encoder) = output(id, &connector).map_err(refused("bolt", id))?;
        let (done, all_done) = channel();
        let link = Arc::new(Link { is_in_graph: AtomicBool::new(false), inlet: Mutex::new(None), done });
        let (inlet_link, name, node) = (Arc::clone(&link), id.to_owned(), format!("rows of {id}"));
        let graph_node = Some(node.clone());
        self.extensions.push(Box::new(move |graph, shared| {
            let tasks = shared.plan.find(&name).map_or(0..0, |bolt| bolt.tasks());
            let inlet = Inlet { link: inlet_link, all_done, shared: Arc::clone(shared), tasks };
            inlet.link.is_in_graph.store(true, Relaxed);
            let rows = graph.source(&node, Box::new(inlet), None, || Stamper);
            let rows = order::gather(graph, rows);
            let records = graph.operator("", None, &[rows], |_| InOrder(Vec::new()));
            graph.sink(&name, records, sink);
            Ok(())
        }));
        let connector = Arc::new(connector);
        let declarer = self.bolt(id, move || ConnectorBolt {
            rows: JsonRows::new(&connector.columns, &connector.zone).expect("the fields were checked"),
            make_encoder: Arc::clone(&encoder),
            encoder: None,
            connector: Arc::clone(&connector),
            link: Arc::clone(&link),
            batch: Vec::new(),
            batch_bytes: 0,
        });
        declarer.draft.declared.graph_node = graph_node;
        Ok(declarer)
    }
}

fn output(id: &str, connector: &Connector) -> Result<(Box<dyn engine::Sink<Records>>, MakeEncoder), PropertyError> {
    let Connector { columns, zone, console, .. } = connector;
    if columns.is_empty() {
        return Err(PropertyError::new("it has no fields to write").with_hint("list them, with their types"));
    }
    JsonRows::new(columns, zone)?;
    let output = connector.assembly().output(id, (zone, console), connector.serde.is_some(), |columns| {
        let format = connector.format(columns)?;
        Ok(if connector.is_key_and_message { Arc::new(SecondColumn(format)) } else { format })
    })?;
    Ok((output.sink, output.encoder))
}

struct ConnectorBolt {
    connector: Arc<Connector>,
    link: Arc<Link>,
    rows: JsonRows,
    make_encoder: MakeEncoder,
    /// Only in a job, since an encoder may rely on what its sink found when it was opened.
    encoder: Option<Box<dyn Encoder>>,
    batch: Vec<Tuple>,
    batch_bytes: usize,
}

impl ConnectorBolt {
    /// Returns the batch's rows, and why each tuple that has none is refused.
    fn encode(&mut self) -> (Rows, Vec<(usize, String)>) {
        let (typed, mut bytes, mut ends) = (self.rows.take(), Vec::with_capacity(self.batch_bytes), Vec::new());
        let mut refused = typed.bad;
        for (columns, tuples) in typed.good {
            let Some(encoder) = &mut self.encoder else { break };
            let mut own_ends = Vec::with_capacity(tuples.len());
            let unfit = encoder.encode(&columns, tuples.len(), &mut bytes, &mut own_ends);
            let is_fit = |row: &usize| unfit.binary_search_by_key(row, |(row, _)| *row).is_err();
            ends.extend((0..tuples.len()).filter(is_fit).map(|row| own_ends[row]));
            refused.extend(unfit.into_iter().map(|(row, why)| (tuples[row], why)));
        }
        refused.sort();
        ((bytes.into(), ends), refused)
    }
}

impl Bolt for ConnectorBolt {
    fn prepare(&mut self, context: &Context) -> Result {
        self.encoder = self.link.is_in_graph.load(Relaxed).then(&*self.make_encoder);
        let required = &self.connector.columns[usize::from(self.connector.is_key_and_message)..];
        for stream in context.component().inputs().iter().map(|input| input.stream()) {
            if let Some(column) = required.iter().find(|column| !stream.fields().contains(&column.name)) {
                let (field, from) = (&column.name, stream.component());
                let error = Error::new(format!("it writes the field \"{field}\", which \"{from}\" does not emit"));
                return Err(error.hint(format!("the fields are {:?}", stream.fields())).into());
            }
        }
        Ok(())
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        if input.is_tick() {
            return Ok(());
        }
        self.rows.push(|column, json| {
            let position = input.fields().iter().position(|field| *field == self.connector.columns[column].name);
            let start = json.len();
            let _ = match position.map_or(&Value::Null, |position| &input.values()[position]) {
                Value::Float(number) if number.is_infinite() => {
                    serde_json::to_writer(&mut *json, if *number < 0.0 { "-Infinity" } else { "Infinity" })
                }
                Value::Float(number) if number.is_nan() => serde_json::to_writer(&mut *json, "NaN"),
                value => serde_json::to_writer(&mut *json, value),
            };
            self.batch_bytes += json.len() - start + 1;
        });
        self.batch.push(input);
        if self.batch.len() == 1 {
            out.context().wake_after(Duration::ZERO);
        }
        Ok(())
    }

    fn woken(&mut self, out: &mut Collector) -> Result {
        let link = Arc::clone(&self.link);
        let has_room = |(feed, partition): &(Feed<Rows>, Partition<Rows>)| {
            feed.wait_for([partition], Duration::ZERO).is_some() || feed.is_stopping()
        };
        if link.is_in_graph.load(Relaxed) && !link.inlet.lock().as_ref().is_some_and(has_room) {
            self.batch.iter().for_each(|tuple| out.reset_timeout(tuple));
            out.context().wake_after(RETRY_AFTER);
            return Ok(());
        }
        let (rows, refused) = self.encode();
        match &*link.inlet.lock() {
            Some((_, partition)) if !rows.1.is_empty() => partition.push(rows, self.batch_bytes, Position::default()),
            // The job has stopped, so they must not be acked.
            None if link.is_in_graph.load(Relaxed) => self.batch.clear(),
            _ => {}
        }
        let mut refused = refused.into_iter().peekable();
        for (index, tuple) in self.batch.drain(..).enumerate() {
            match refused.next_if(|(refused, _)| *refused == index) {
                Some((_, why)) => out.reject(tuple, why),
                None => out.ack_at_checkpoint(tuple),
            }
        }
        self.batch_bytes = 0;
        Ok(())
    }

    fn load(&self) -> Load {
        match self.batch.len() {
            0 => Load::Idle,
            count if count < BATCH_TUPLES_MAX && self.batch_bytes < BATCH_BYTES_MAX => Load::Busy,
            _ => Load::Full,
        }
    }

    fn cleanup(&mut self) -> Result {
        let _ = self.link.done.send(());
        Ok(())
    }
}

/// Keeps a partition open for this worker's tasks until they are all done.
struct Inlet {
    link: Arc<Link>,
    all_done: Receiver<()>,
    shared: Arc<Shared>,
    tasks: Range<TaskId>,
}

impl Source<Rows> for Inlet {
    fn is_bounded(&self) -> bool {
        true
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::AtLeastOnce
    }

    fn open(&mut self, _: WorkerId) -> engine::Result<()> {
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<Rows>) -> engine::Result<()> {
        *self.link.inlet.lock() = Some((feed.clone(), feed.open("tuples", 0)));
        feed.ignore_pause();
        feed.ready();
        let mut running = self.tasks.filter(|&task| self.shared.is_here(task)).count();
        let (stop_time, mut stopped_at) = (self.shared.plan.stop_time(), None);
        while running > 0 && !feed.is_abandoned() && stopped_at.is_none_or(|at: Instant| at.elapsed() < stop_time) {
            running -= usize::from(self.all_done.recv_timeout(LOOK_FOR_STOP_EVERY).is_ok());
            stopped_at = stopped_at.or_else(|| feed.is_stopping().then(Instant::now));
        }
        self.link.inlet.lock().take().into_iter().for_each(|(_, partition)| partition.close());
        Ok(())
    }
}

/// The rows were counted when their spout read them.
struct Stamper;

impl Decode<Rows> for Stamper {
    type Decoded = Rows;
    type Output = Ticketed<Rows>;

    fn decode(&mut self, rows: Rows, _: i64) -> (Rows, Summary) {
        (rows, Summary::default())
    }

    fn finish(&mut self, contents: Rows, stamp: &Stamp, context: &mut engine::Context<'_, Ticketed<Rows>>) {
        context.send(Ticketed { ticket: stamp.ticket, rows: contents.1.len(), contents });
    }
}

struct InOrder(Vec<Ticketed<Rows>>);

impl Operator<Ticketed<Rows>, Records> for InOrder {
    fn accept(&mut self, _: usize, rows: Ticketed<Rows>, _: &mut engine::Context<'_, Records>) {
        self.0.push(rows);
    }

    fn end_epoch(&mut self, _: &Tick, context: &mut engine::Context<'_, Records>) {
        order::in_order(&mut self.0).for_each(|(bytes, ends)| context.send(Records { bytes, ends }));
    }
}

/// Writes the second column's text as the whole record, with nothing round it.
struct SecondColumn(Arc<dyn Format>);

impl Format for SecondColumn {
    fn splitter(&self) -> Splitter {
        self.0.splitter()
    }

    fn decoder(&self, wanted: &[usize]) -> Box<dyn Decoder> {
        self.0.decoder(wanted)
    }

    fn encoder(&self) -> Box<dyn Encoder> {
        Box::new(Self(Arc::clone(&self.0)))
    }

    fn preamble(&self) -> Option<Vec<u8>> {
        None
    }

    fn extension(&self) -> &'static str {
        self.0.extension()
    }

    fn writes_lines(&self) -> bool {
        false
    }

    fn likely_cause(&self, _: &[u8]) -> Option<String> {
        None
    }
}

impl Encoder for SecondColumn {
    fn encode(
        &mut self,
        columns: &[ArrayRef],
        _: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)> {
        let mut refused = Vec::new();
        for (row, text) in columns[1].as_string_view().iter().enumerate() {
            match text {
                Some(text) => out.extend_from_slice(text.as_bytes()),
                None => refused.push((row, "its message is null".to_owned())),
            }
            ends.push(out.len() as u32);
        }
        refused
    }
}
