//! Times a sink's calls, counts the rows that it has taken, and files its messages under its name.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::Metrics;
use crate::job::Notify;
use crate::runtime::Packet;
use crate::runtime::erased::AnySink;
use crate::sink::{Prepared, Run};
use crate::{DeadLetter, Guarantee, Result};

pub(super) struct Watched {
    pub sink: Box<dyn AnySink>,
    pub metrics: Arc<Metrics>,
    pub node: usize,
}

impl Watched {
    fn timed<T>(&mut self, rows: usize, call: impl FnOnce(&mut dyn AnySink) -> T) -> T {
        self.metrics.in_sink(self.node, rows, || call(&mut *self.sink))
    }
}

impl AnySink for Watched {
    fn guarantee(&self) -> Guarantee {
        self.sink.guarantee()
    }

    fn notify_with(&mut self, _: &Notify) {
        self.sink.notify_with(&self.metrics.voice(self.node));
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.sink.open(run)
    }

    fn start(&mut self, run: &Run, generation: u64) -> Result<()> {
        self.sink.start(run, generation)
    }

    fn write(&mut self, packet: Packet) -> Result<()> {
        self.timed(packet.rows(), |sink| sink.write(packet))
    }

    fn flush(&mut self) -> Result<()> {
        self.timed(0, |sink| sink.flush())
    }

    fn due(&self) -> Option<Instant> {
        self.sink.due()
    }

    fn is_full(&self) -> bool {
        self.sink.is_full()
    }

    fn ending(&mut self) {
        self.sink.ending();
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<Option<Bytes>> {
        self.timed(0, |sink| sink.prepare(checkpoint))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        self.timed(0, |sink| sink.commit(prepared))
    }

    fn rejected(&mut self) -> Vec<DeadLetter> {
        self.sink.rejected()
    }
}
