//! Components made of closures, and ways to run them.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use downpour_engine::{Job, Options};
pub use downpour_topology::*;
use parking_lot::Mutex;

pub use crate::crew::{Crew, durable, patient};

pub const MILLISECOND: Duration = Duration::from_millis(1);
pub const SECOND: Duration = Duration::from_secs(1);
/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !has_happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(2 * MILLISECOND);
    }
}

/// Blocks bolts until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    pub fn open(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn pass(&self) {
        wait_until("the gate is open", || self.0.load(SeqCst));
    }
}

/// What components have seen, for the test to look at.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, item: T) {
        self.0.lock().push(item);
    }

    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock())
    }
}

/// A bolt that runs a closure, of which each instance has its own copy. It has the streams `default` and `side`.
#[derive(Clone)]
pub struct Doing<F>(F);

pub fn doing<F>(execute: F) -> impl Fn() -> Doing<F> + Send + Sync + 'static
where
    F: FnMut(Tuple, &mut Collector) -> Result + Clone + Send + Sync + 'static,
{
    move || Doing(execute.clone())
}

impl<F: FnMut(Tuple, &mut Collector) -> Result + Send + 'static> Bolt for Doing<F> {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["x"]).stream("side", ["x"]);
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        (self.0)(input, out)
    }
}

/// Emits its input again.
pub struct Pass;

impl BasicBolt for Pass {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["x"]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
        out.emit(input.values().clone()).map(drop)
    }
}

/// A bolt that leaves its tuples, with a collector, for the test to settle.
pub struct Keeper(Log<(Tuple, Collector)>);

pub fn keeper(kept: &Log<(Tuple, Collector)>) -> impl Fn() -> Keeper + use<> {
    let kept = kept.clone();
    move || Keeper(kept.clone())
}

impl Bolt for Keeper {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["x"]).stream("side", ["x"]);
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        self.0.push((input, out.clone()));
        Ok(())
    }
}

pub fn ack_all(kept: &Log<(Tuple, Collector)>) {
    kept.take().into_iter().for_each(|(tuple, mut out)| out.ack(tuple));
}

/// A spout that runs a closure, and logs each verdict as the id and whether it was acked.
pub struct Emitting<F>(F, Log<(i64, bool)>);

pub fn emitting<F>(verdicts: &Log<(i64, bool)>, next: F) -> impl Fn() -> Emitting<F> + Send + Sync + use<F>
where
    F: FnMut(&mut SpoutCollector<i64>) -> Result + Clone + Send + Sync + 'static,
{
    let verdicts = verdicts.clone();
    move || Emitting(next.clone(), verdicts.clone())
}

impl<F: FnMut(&mut SpoutCollector<i64>) -> Result + Send + 'static> Spout for Emitting<F> {
    type Id = i64;

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["x"]).stream("side", ["x"]).stream("pairs", ["x", "y"]);
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<i64>) -> Result {
        (self.0)(out)
    }

    fn ack(&mut self, id: i64, _: &mut SpoutCollector<i64>) -> Result {
        self.1.push((id, true));
        Ok(())
    }

    fn fail(&mut self, id: i64, _: &mut SpoutCollector<i64>) -> Result {
        self.1.push((id, false));
        Ok(())
    }
}

/// Emits each number with itself as the id, and finishes.
pub fn numbers(mut range: std::ops::Range<i64>) -> impl FnMut(&mut SpoutCollector<i64>) -> Result + Clone {
    move |out| {
        match range.next() {
            Some(number) => _ = out.emit(values![number], Some(number))?,
            None => out.finish(),
        }
        Ok(())
    }
}

/// A builder with the spout `in`, for the test to feed.
pub fn builder() -> TopologyBuilder {
    let mut builder = TopologyBuilder::new();
    builder.spout("in", emitting(&Log::new(), numbers(0..0)));
    builder
}

pub fn fed(builder: TopologyBuilder, config: Config) -> Local {
    Local::with_fed_spouts(builder.build("test", config).unwrap(), &["in"]).unwrap()
}

pub fn local(builder: TopologyBuilder, config: Config) -> Local {
    Local::new(builder.build("test", config).unwrap()).unwrap()
}

pub fn start(builder: TopologyBuilder, config: Config, options: Options) -> (Job, TopologyHandle) {
    let topology = builder.build("test", config).unwrap();
    let handle = topology.handle();
    (Job::start(topology.into_graph().unwrap(), options).unwrap(), handle)
}

pub fn threads(threads: usize) -> Options {
    Options { threads, ..Options::default() }
}

/// A folder with a copy of a stored checkpoint.
pub fn fixture(name: &str) -> tempfile::TempDir {
    fn copy(from: &Path, to: &Path) {
        std::fs::create_dir_all(to).unwrap();
        for entry in std::fs::read_dir(from).unwrap().map(|entry| entry.unwrap()) {
            let (from, to) = (entry.path(), to.join(entry.file_name()));
            if from.is_dir() { copy(&from, &to) } else { std::fs::copy(from, to).map(drop).unwrap() }
        }
    }
    let folder = tempfile::tempdir().unwrap();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name), folder.path());
    folder
}

pub fn each<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Vec<Values> {
    items.into_iter().map(|item| values![item.into()]).collect()
}
