//! Holds parcels until their batch is whole. Checkpoints fall only where a batch ends, so none of this is state.

use std::mem::take;

use downpour_engine::job::Notify;
use downpour_engine::operator::ThreadId;
use downpour_engine::time::{Batch, Tick};
use downpour_engine::{Call, Context, Data, Operator, Result, Stream};

use super::parcel::{Out, Parcel};
use super::plan::{Builder, Cadence, Edge};

/// Parcels by the input that they came from.
pub struct Inbox(Vec<Vec<Parcel>>);

impl Inbox {
    pub fn new(ports: usize) -> Self {
        Self(vec![Vec::new(); ports])
    }

    pub fn put(&mut self, port: usize, parcel: Parcel) {
        // Its chunk of input would stay in memory with it.
        self.0[port].push(Parcel { source: None, ..parcel });
    }

    /// One input's parcels, in order.
    pub fn take(&mut self, port: usize) -> Vec<Parcel> {
        let mut parcels = take(&mut self.0[port]);
        parcels.sort_by(|a, b| a.label.cmp(&b.label));
        parcels
    }

    pub fn take_all(&mut self) -> Vec<Vec<Parcel>> {
        (0..self.0.len()).map(|port| self.take(port)).collect()
    }
}

/// All that one thread has got of a batch.
#[derive(Clone)]
pub struct Bundle {
    pub batch: Batch,
    /// Each input's parcels, in order.
    pub inputs: Vec<Vec<Parcel>>,
}

impl Data for Bundle {
    fn rows(&self) -> usize {
        self.inputs.iter().flatten().map(Data::rows).sum()
    }

    fn bytes(&self) -> usize {
        self.inputs.iter().flatten().map(Data::bytes).sum()
    }
}

struct Gather {
    inbox: Inbox,
    /// `None` on a thread that takes no part.
    cadence: Option<Cadence>,
}

impl Operator<Parcel, Bundle> for Gather {
    fn accept(&mut self, port: usize, parcel: Parcel, _: &mut Context<'_, Bundle>) {
        self.inbox.put(port, parcel);
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Bundle>) {
        if let Some(batch) = self.cadence.as_ref().and_then(|cadence| cadence.due(tick)) {
            context.send(Bundle { batch, inputs: self.inbox.take_all() });
        }
    }
}

/// A [`Call`] that is a closure.
struct Blocking<F>(F, Option<Notify>);

impl<F: FnMut(Bundle, &Notify, &mut Out<'_>) -> Result<()> + 'static> Call<Bundle, Parcel> for Blocking<F> {
    fn open(&mut self, notify: &Notify) -> Result<()> {
        self.1 = Some(notify.clone());
        Ok(())
    }

    fn call(&mut self, bundle: Bundle, out: &mut Out<'_>) -> Result<()> {
        (self.0)(bundle, self.1.as_ref().expect("a call is opened first"), out)
    }
}

impl Builder {
    /// Gives each of the first `threads` threads a bundle for every batch of a stream, even an empty one.
    pub fn gather(&mut self, inputs: &[Edge], slide: u64, threads: usize) -> Stream<Bundle> {
        let (cadence, ports) = (self.cadence(slide), inputs.len());
        self.graph.operator("", None, inputs, move |thread| Gather {
            inbox: Inbox::new(ports),
            cadence: (thread.index < threads).then(|| cadence.clone()),
        })
    }

    /// Gives the first thread a bundle with the whole of every batch.
    pub fn gather_all(&mut self, inputs: &[Edge], slide: u64) -> Stream<Bundle> {
        let inputs: Vec<Edge> = inputs.iter().map(|&input| self.on_first_thread(input)).collect();
        self.gather(&inputs, slide, 1)
    }

    /// Hands bundles to code that may block.
    pub fn beside<F: FnMut(Bundle, &Notify, &mut Out<'_>) -> Result<()> + 'static>(
        &mut self,
        name: &str,
        bundles: Stream<Bundle>,
        build: impl Fn(ThreadId) -> F + Send + Sync + 'static,
    ) -> Edge {
        self.graph.call(name, &[bundles], move |thread| Blocking(build(thread), None))
    }
}
