//! Topologies as their users see them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use downpour_engine::{Job, Options};
use downpour_topology::*;

struct Numbers(std::ops::Range<u64>, Arc<AtomicU64>);

impl Spout for Numbers {
    type Id = u64;

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["n"]).bounded();
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<u64>) -> Result {
        match self.0.next() {
            Some(n) => _ = out.emit(values![n], Some(n))?,
            None => out.finish(),
        }
        Ok(())
    }

    fn ack(&mut self, _: u64, _: &mut SpoutCollector<u64>) -> Result {
        self.1.fetch_add(1, SeqCst);
        Ok(())
    }
}

struct Pass;

impl BasicBolt for Pass {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["n"]);
    }

    fn execute(&mut self, input: &Tuple, out: &mut BasicCollector) -> Result {
        out.emit(input.values().clone()).map(drop)
    }
}

#[test]
fn every_tuple_is_acked_in_a_job_and_in_local_mode() {
    let acked = Arc::new(AtomicU64::new(0));
    let topology = || {
        let (mut builder, acked) = (TopologyBuilder::new(), acked.clone());
        builder.spout("numbers", move || Numbers(0..5000, acked.clone())).parallelism(2);
        builder.basic_bolt("a", || Pass).parallelism(3).shuffle_grouping("numbers");
        builder.basic_bolt("b", || Pass).parallelism(3).fields_grouping("a", ["n"]);
        builder.build("t", Config::new()).unwrap()
    };
    let outcome = Job::start(topology().into_graph().unwrap(), Options::default()).unwrap().wait().unwrap();
    assert_eq!((outcome.finished, outcome.ledger.read, acked.load(SeqCst)), (true, 10_000, 10_000));
    Local::new(topology()).unwrap().finish().unwrap();
    assert_eq!(acked.load(SeqCst), 20_000);
}
