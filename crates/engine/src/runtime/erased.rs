//! The graph's typed parts behind untyped traits, so that the runtime is compiled once.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use bytes::Bytes;

use super::Worker;
use super::dataflow::Edge;
use super::input_log::{self, Replay};
use crate::call::Call;
use crate::dead_letter::Record;
use crate::job::Notify;
use crate::operator::{Context, Effects, Operator, ThreadId};
use crate::sink::{Prepared, Run, Sink};
use crate::source::{Decode, EventTime, Feed, Source, Stamp, Summary, WorkerId};
use crate::state::State;
use crate::time::{Clocks, Tick};
use crate::{Data, DeadLetter, Guarantee, Result};

trait AnyData: Any + Send {
    fn duplicate(&self) -> Packet;
    fn measure(&self) -> (usize, usize);
}

impl<D: Data> AnyData for D {
    fn duplicate(&self) -> Packet {
        Packet::new(self.clone())
    }

    fn measure(&self) -> (usize, usize) {
        (self.rows(), self.bytes())
    }
}

/// Any [`Data`].
pub struct Packet(Box<dyn AnyData>);

impl Clone for Packet {
    fn clone(&self) -> Self {
        self.0.duplicate()
    }
}

impl Packet {
    pub fn new<D: Data>(data: D) -> Self {
        Self(Box::new(data))
    }

    pub fn open<D: Data>(self) -> D {
        unbox(self.0)
    }

    pub fn peek<D: Data>(&self) -> &D {
        (&*self.0 as &dyn Any).downcast_ref().expect("streams are typed when the graph is built")
    }

    pub fn rows(&self) -> usize {
        self.0.measure().0
    }

    pub fn bytes(&self) -> usize {
        self.0.measure().1
    }
}

fn unbox<T: 'static>(boxed: Box<dyn Any>) -> T {
    *boxed.downcast().expect("streams are typed when the graph is built")
}

pub type Chunk = Box<dyn Any + Send>;
pub type Build<T> = Box<dyn Fn(ThreadId) -> Box<T> + Send + Sync>;
pub type AnyMap = dyn FnMut(Packet, &mut Effects);

pub struct Node {
    pub name: String,
    pub inputs: Vec<usize>,
    pub kind: Kind,
}

pub enum Kind {
    Source { event_time: Option<EventTime>, loads_first: bool, decoder: Build<dyn AnyDecoder> },
    Map(Build<AnyMap>),
    Call(Build<dyn AnyCall>),
    Operator { signature: Option<String>, build: Build<dyn AnyOperator> },
    PassOn,
    Exchange(for<'scope> fn(Edge<'scope>) -> Edge<'scope>),
    Sink { index: usize },
}

pub fn map<I: Data, O: Data, F: FnMut(I, &mut Context<'_, O>) + 'static>(
    build: impl Fn(ThreadId) -> F + Send + Sync + 'static,
) -> Build<AnyMap> {
    Box::new(move |thread| {
        let mut logic = build(thread);
        Box::new(move |packet, effects| logic(packet.open(), &mut Context::new(effects, Clocks::default())))
    })
}

/// A part of the graph, with the types that its trait needs.
struct With<P, Types>(P, PhantomData<Types>);

pub trait AnyDecoder {
    fn decode(&mut self, chunk: Chunk, horizon: i64) -> (Box<dyn Any>, Summary);
    fn finish(&mut self, decoded: Box<dyn Any>, stamp: &Stamp, effects: &mut Effects);
    fn chunk_of(&self, records: &[Record], header: Option<&str>) -> Result<Chunk, String>;
}

pub fn decoder<C: Send + 'static, D: Decode<C>>(
    build: impl Fn() -> D + Send + Sync + 'static,
) -> Build<dyn AnyDecoder> {
    Box::new(move |_| Box::new(With::<D, C>(build(), PhantomData)))
}

impl<C: Send + 'static, D: Decode<C>> AnyDecoder for With<D, C> {
    fn chunk_of(&self, records: &[Record], header: Option<&str>) -> Result<Chunk, String> {
        Ok(Box::new(self.0.chunk_of(records, header)?))
    }

    fn decode(&mut self, chunk: Chunk, horizon: i64) -> (Box<dyn Any>, Summary) {
        let (decoded, summary) = self.0.decode(unbox(chunk), horizon);
        (Box::new(decoded), summary)
    }

    fn finish(&mut self, decoded: Box<dyn Any>, stamp: &Stamp, effects: &mut Effects) {
        self.0.finish(unbox(decoded), stamp, &mut Context::new(effects, Clocks::default()));
    }
}

pub trait AnyCall {
    fn open(&mut self, notify: &Notify) -> Result<()>;
    fn call(&mut self, packet: Packet, effects: &mut Effects) -> Result<()>;
}

pub fn call<I: Data, O: Data, C: Call<I, O>>(
    build: impl Fn(ThreadId) -> C + Send + Sync + 'static,
) -> Build<dyn AnyCall> {
    Box::new(move |thread| Box::new(With::<C, (I, O)>(build(thread), PhantomData)))
}

impl<I: Data, O: Data, C: Call<I, O>> AnyCall for With<C, (I, O)> {
    fn open(&mut self, notify: &Notify) -> Result<()> {
        self.0.open(notify)
    }

    fn call(&mut self, packet: Packet, effects: &mut Effects) -> Result<()> {
        self.0.call(packet.open(), &mut Context::new(effects, Clocks::default()))
    }
}

pub trait AnyOperator {
    fn accept(&mut self, port: usize, packet: Packet, effects: &mut Effects, clocks: Clocks);
    fn end_epoch(&mut self, tick: &Tick, effects: &mut Effects, clocks: Clocks);
    fn state(&mut self, _visit: &mut dyn FnMut(&mut dyn State)) {}
    fn restored(&mut self, _clocks: &Clocks) {}
    fn answer(&mut self, _request: &[u8]) -> Vec<u8> {
        Vec::new()
    }
    /// Called after the epoch that checkpoint `number` ends with.
    fn checkpoint(&mut self, _number: u64, _is_last: bool) {}
}

pub fn operator<I: Data, O: Data, P: Operator<I, O>>(
    build: impl Fn(ThreadId) -> P + Send + Sync + 'static,
) -> Build<dyn AnyOperator> {
    Box::new(move |thread| Box::new(With::<P, (I, O)>(build(thread), PhantomData)))
}

impl<I: Data, O: Data, P: Operator<I, O>> AnyOperator for With<P, (I, O)> {
    fn accept(&mut self, port: usize, packet: Packet, effects: &mut Effects, clocks: Clocks) {
        self.0.accept(port, packet.open(), &mut Context::new(effects, clocks));
    }

    fn end_epoch(&mut self, tick: &Tick, effects: &mut Effects, clocks: Clocks) {
        self.0.end_epoch(tick, &mut Context::new(effects, clocks));
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        self.0.state(visit);
    }

    fn restored(&mut self, clocks: &Clocks) {
        self.0.restored(clocks);
    }

    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        self.0.answer(request)
    }
}

/// A source or sink as the user gave it.
pub struct Typed<T: ?Sized>(pub Box<T>);

pub trait AnySource: Send {
    fn is_bounded(&self) -> bool;
    fn guarantee(&self) -> Guarantee;
    fn open(&mut self, worker: WorkerId) -> Result<()>;
    fn run(self: Box<Self>, worker: Arc<Worker>, source: usize, replay: Vec<Replay>) -> Result<()>;
}

impl<C: Send + 'static> AnySource for Typed<dyn Source<C>> {
    fn is_bounded(&self) -> bool {
        self.0.is_bounded()
    }

    fn guarantee(&self) -> Guarantee {
        self.0.guarantee()
    }

    fn open(&mut self, worker: WorkerId) -> Result<()> {
        self.0.open(worker)
    }

    fn run(self: Box<Self>, worker: Arc<Worker>, source: usize, replay: Vec<Replay>) -> Result<()> {
        let codec = self.0.log_codec();
        let encode = codec.as_ref().filter(|_| worker.log.is_some()).map(|codec| codec.encode);
        let feed = Feed { worker, source, encode, chunk: PhantomData };
        input_log::replay(replay, codec.as_ref(), &feed)?;
        self.0.run(feed)
    }
}

pub trait AnySink: Send {
    fn guarantee(&self) -> Guarantee;
    fn notify_with(&mut self, notify: &Notify);
    fn open(&mut self, run: &Run) -> Result<()>;
    fn start(&mut self, run: &Run, generation: u64) -> Result<()>;
    fn write(&mut self, packet: Packet) -> Result<()>;
    fn flush(&mut self) -> Result<()>;
    fn due(&self) -> Option<std::time::Instant>;
    fn is_full(&self) -> bool;
    fn ending(&mut self);
    fn prepare(&mut self, checkpoint: u64) -> Result<Option<Bytes>>;
    fn commit(&mut self, prepared: &Prepared) -> Result<()>;
    fn rejected(&mut self) -> Vec<DeadLetter>;
}

impl<D: Data> AnySink for Typed<dyn Sink<D>> {
    fn guarantee(&self) -> Guarantee {
        self.0.guarantee()
    }

    fn notify_with(&mut self, notify: &Notify) {
        self.0.notify_with(notify);
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.0.open(run)
    }

    fn start(&mut self, run: &Run, generation: u64) -> Result<()> {
        self.0.start(run, generation)
    }

    fn write(&mut self, packet: Packet) -> Result<()> {
        self.0.write(packet.open())
    }

    fn flush(&mut self) -> Result<()> {
        self.0.flush()
    }

    fn due(&self) -> Option<std::time::Instant> {
        self.0.due()
    }

    fn is_full(&self) -> bool {
        self.0.is_full()
    }

    fn ending(&mut self) {
        self.0.ending();
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<Option<Bytes>> {
        self.0.prepare(checkpoint)
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        self.0.commit(prepared)
    }

    fn rejected(&mut self) -> Vec<DeadLetter> {
        self.0.rejected()
    }
}

impl Node {
    pub fn signature(&self) -> Option<&String> {
        if let Kind::Operator { signature, .. } = &self.kind { signature.as_ref() } else { None }
    }
}
