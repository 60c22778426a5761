//! A program's operations, from their declaration to the engine's graph.

use std::cell::RefCell;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use downpour_connectors::Console;
use downpour_engine::time::Batches;
use downpour_engine::{Error, Graph, Result};

use crate::outputs::Output;
use crate::query::Functions;
use crate::runtime::fault::Site;
use crate::runtime::plan::{Builder, Edge, Kind, Node, Wiring};
use crate::state::Declared;

/// A job that runs in batches. Declare its streams, and hand it to `downpour::launch`.
///
/// A wrong declaration, such as a window that is no multiple of the interval, is reported when the pipeline is built.
/// Building consumes it, so nothing can be added to a job that runs:
///
/// ```compile_fail,E0505
/// let pipeline = downpour_stream::Pipeline::new("late", std::time::Duration::from_secs(1));
/// let lines = pipeline.socket("lines", "localhost:9999");
/// let graph = pipeline.build();
/// lines.print();
/// ```
#[doc(alias("StreamingContext", "JavaStreamingContext", "TridentTopology", "getOrCreate"))]
pub struct Pipeline {
    name: String,
    pub(crate) interval_ms: i64,
    start: Option<i64>,
    pub(crate) console: Console,
    pub(crate) plan: RefCell<Plan>,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub nodes: Vec<Node>,
    /// The nodes that run though no other reads them.
    pub roots: Vec<usize>,
    pub outputs: Vec<Output>,
    pub states: Vec<Declared>,
    pub functions: Functions,
    error: Option<Error>,
}

impl Pipeline {
    /// A job whose batches end at every multiple of `interval`. Its checkpoints are kept under `name`.
    #[track_caller]
    pub fn new(name: &str, interval: Duration) -> Self {
        let interval_ms = i64::from(u32::try_from(interval.as_millis()).unwrap_or(u32::MAX)).max(1);
        let pipeline =
            Self { name: name.into(), interval_ms, start: None, console: Console::stdout(), plan: RefCell::default() };
        if Duration::from_millis(interval_ms as u64) != interval {
            let complaint =
                format!("the interval is {interval:?}, but must be whole milliseconds, from 1 ms to 49 days");
            pipeline.refuse(Site::here("Pipeline::new"), Error::new(complaint));
        }
        pipeline
    }

    /// Counts batch times from `epoch_ms` rather than from the first start. Batches whose time has passed follow each
    /// other at once, so with [`Pipeline::batches`] a start at 0 gives a test a virtual clock.
    #[doc(alias = "ManualClock")]
    #[must_use]
    pub fn starting_at(self, epoch_ms: i64) -> Self {
        Self { start: Some(epoch_ms), ..self }
    }

    /// Sends what [`crate::Stream::print`] shows to `writer` instead of standard output.
    #[must_use]
    pub fn printing_to(self, writer: impl std::io::Write + Send + 'static) -> Self {
        Self { console: Console::to(writer), ..self }
    }

    /// The graph for [`downpour_engine::Job::start`], or the first mistake in the declarations. It opens nothing.
    pub fn build(self) -> Result<Graph> {
        let Plan { nodes, mut roots, outputs, functions, error, .. } = self.plan.into_inner();
        error.map_or(Ok(()), Err)?;
        roots.extend(outputs.iter().map(|output| output.node));
        if roots.is_empty() {
            return Err(Error::new(format!("the pipeline \"{}\" has no output", self.name))
                .hint("end a stream with print, write, for_each_batch or persistent_aggregate"));
        }
        let mut builder = Builder::new(Graph::new(self.name), nodes, &roots);
        builder.graph.in_batches(Batches { interval_ms: self.interval_ms, start: self.start });
        builder.graph.serve(Arc::new(functions));
        roots.iter().try_for_each(|&root| builder.edge(root).map(drop))?;
        crate::outputs::build(&mut builder, outputs, self.console)?;
        crate::inputs::keep_time(&mut builder);
        Ok(builder.graph)
    }

    pub(crate) fn add(&self, parents: &[usize], kind: Kind) -> usize {
        let nodes = &mut self.plan.borrow_mut().nodes;
        nodes.push(Node { parents: parents.to_vec(), kind: Some(kind) });
        nodes.len() - 1
    }

    pub(crate) fn add_built(
        &self,
        parents: &[usize],
        build: impl FnOnce(&mut Builder, Wiring) -> Result<Edge> + 'static,
    ) -> usize {
        self.add(parents, Kind::Built(Box::new(build)))
    }

    pub(crate) fn refuse(&self, place: impl Display, error: Error) {
        self.plan.borrow_mut().error.get_or_insert(error.within(place));
    }

    /// How many batches make `time`, which must be a multiple of `slide` of them.
    pub(crate) fn batches_in(&self, site: Site, what: &str, time: Duration, slide: u64) -> u64 {
        let unit = self.duration_of(slide);
        if time.is_zero() || !time.as_nanos().is_multiple_of(unit.as_nanos()) {
            let complaint = format!("the {what} is {time:?}, but must be a multiple of the stream's slide, {unit:?}");
            self.refuse(site, Error::new(complaint));
            return slide;
        }
        u32::try_from(time.as_millis() / self.interval_ms as u128).map(u64::from).unwrap_or_else(|_| {
            self.refuse(site, Error::new(format!("the {what} is {time:?}, which is more than {} batches", u32::MAX)));
            slide
        })
    }

    pub(crate) fn duration_of(&self, batches: u64) -> Duration {
        Duration::from_millis(batches * self.interval_ms as u64)
    }
}

impl TryFrom<Pipeline> for Graph {
    type Error = Error;

    fn try_from(pipeline: Pipeline) -> Result<Self> {
        pipeline.build()
    }
}
