//! Random topologies whose bolts join, fail, drop, delay and crash, checked against a ledger of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use crate::support::*;

const SPOUT_TASKS: usize = 2;

#[derive(Default)]
struct Tree {
    /// Tuples that have been emitted and not acked.
    open: usize,
    verdicts: Vec<bool>,
    /// Whether one of its tuples has been failed, dropped, delayed or in a crash.
    was_harmed: bool,
}

/// The trees by their roots' numbers. Each tuple carries the numbers of its trees.
type Ledger = Arc<Mutex<BTreeMap<i64, Tree>>>;

struct Roots(Ledger, usize);

impl Roots {
    fn hear(&self, root: i64, is_ack: bool) -> Result {
        let ledger = &mut *self.0.lock();
        let tree = ledger.get_mut(&root).unwrap();
        tree.verdicts.push(is_ack);
        if is_ack && tree.open > 0 {
            return Err(format!("{root} was acked with {} tuples open", tree.open).into());
        }
        Ok(())
    }
}

impl Spout for Roots {
    type Id = i64;

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["roots", "hops", "key"]).bounded();
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<i64>) -> Result {
        let ledger = &mut *self.0.lock();
        let root = ledger.len() as i64;
        if ledger.len() < self.1 {
            let open = out.emit(values![vec![root], 0, root], Some(root))?.len();
            ledger.insert(root, Tree { open, ..Tree::default() });
        } else {
            out.finish();
        }
        Ok(())
    }

    fn ack(&mut self, root: i64, _: &mut SpoutCollector<i64>) -> Result {
        self.hear(root, true)
    }

    fn fail(&mut self, root: i64, _: &mut SpoutCollector<i64>) -> Result {
        self.hear(root, false)
    }
}

struct Chaos {
    ledger: Ledger,
    random: Rng,
    held: Vec<Tuple>,
}

impl Chaos {
    fn mark(&self, tuples: &[Tuple], mut change: impl FnMut(&mut Tree)) -> Vec<i64> {
        let roots = tuples.iter().flat_map(|tuple| tuple.get::<&[Value]>("roots").unwrap());
        let roots: BTreeSet<_> = roots.map(|root| i64::from_value(root).unwrap()).collect();
        roots.iter().for_each(|root| change(self.ledger.lock().get_mut(root).unwrap()));
        roots.into_iter().collect()
    }

    fn harm(&self, tuple: &Tuple) {
        self.mark(std::slice::from_ref(tuple), |tree| tree.was_harmed = true);
    }

    /// Emits a few tuples that are anchored to all of `anchors`, and acks those.
    fn pass_on(&mut self, anchors: Vec<Tuple>, out: &mut Collector) -> Result {
        let hops = anchors.iter().map(|tuple| tuple.get::<i64>("hops").unwrap()).max().unwrap_or(i64::MAX);
        for _ in 0..if hops < 3 { self.random.usize(0..3) } else { 0 } {
            // Counted before the emit, since a receiver on another thread may be quick.
            let roots = self.mark(&anchors, |tree| tree.open += 1000);
            let copies = out.emit(&anchors, values![roots, hops + 1, self.random.i64(..)])?.len();
            self.mark(&anchors, |tree| tree.open = tree.open + copies - 1000);
        }
        for anchor in anchors {
            self.mark(std::slice::from_ref(&anchor), |tree| tree.open -= 1);
            out.ack(anchor);
        }
        Ok(())
    }
}

impl Bolt for Chaos {
    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["roots", "hops", "key"]);
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        if input.is_tick() {
            return self.end_of_input(out);
        }
        let fate = self.random.u8(..100);
        if fate < 12 {
            self.harm(&input);
        }
        match fate {
            0..2 => out.fail(input),
            2..4 => drop(input),
            4..5 => return Err("a crash".into()),
            5..6 => return Err(Failed.into()),
            6..12 => self.held.push(input),
            _ => self.pass_on(vec![input], out)?,
        }
        Ok(())
    }

    fn end_of_input(&mut self, out: &mut Collector) -> Result {
        let held = std::mem::take(&mut self.held);
        self.pass_on(held, out)
    }
}

fn random_topology(seed: u64, roots: usize, tick: std::time::Duration, ledger: &Ledger) -> TopologyBuilder {
    let (mut random, mut builder) = (Rng::with_seed(seed), TopologyBuilder::new());
    let shared = ledger.clone();
    builder
        .spout("0", move || Roots(shared.clone(), roots))
        .parallelism(SPOUT_TASKS)
        .max_pending(random.usize(20..200));
    let bolts = random.usize(1..5);
    for id in 1..=bolts {
        let (ledger, seeds) = (ledger.clone(), Mutex::new(random.fork()));
        let make = move || Chaos { ledger: ledger.clone(), random: seeds.lock().fork(), held: Vec::new() };
        let mut bolt = builder.bolt(&id.to_string(), make).parallelism(random.usize(1..4)).tick_every(tick);
        // The second may close a cycle.
        for from in [random.usize(..id), random.usize(..=bolts)] {
            let key = || vec!["key".to_owned()];
            let groupings = [
                Grouping::Shuffle,
                Grouping::None,
                Grouping::All,
                Grouping::Fields(key()),
                Grouping::PartialKey(key()),
            ];
            bolt = bolt.grouping(&*from.to_string(), random.choice(groupings).unwrap());
        }
    }
    builder
}

/// Returns each tree's verdict.
fn check(seed: u64, ledger: &Ledger, spout: &Stats, has_exact_clock: bool) -> Vec<bool> {
    assert_eq!(spout.errors, [""; 0], "seed {seed}");
    let check = |(root, tree): (&i64, &Tree)| {
        assert_eq!(tree.verdicts.len(), 1, "seed {seed}, root {root}");
        assert!(tree.verdicts[0] || tree.was_harmed || !has_exact_clock, "seed {seed}: {root} failed for no reason");
        tree.verdicts[0]
    };
    ledger.lock().iter().map(check).collect()
}

#[test]
fn every_tuple_gets_one_verdict_and_no_ack_is_early_in_local_mode() {
    let run = |seed| {
        let ledger = Ledger::default();
        let builder = random_topology(seed, 60, (1 + seed as u32 % 3) * 20 * SECOND, &ledger);
        let mut local = local(builder, Config::new());
        local.finish().unwrap();
        check(seed, &ledger, &local.stats("0"), true)
    };
    let verdicts: Vec<_> = (0..100).map(run).collect();
    let acked = verdicts.concat().into_iter().filter(|&is_ack| is_ack).count();
    assert!((1500..5500).contains(&acked), "{acked} of 6000 were acked");
    assert_eq!((0..10).map(run).collect::<Vec<_>>(), verdicts[..10], "local mode is deterministic");
}

#[test]
fn every_tuple_gets_one_verdict_and_no_ack_is_early_on_threads_and_workers() {
    let start = |seed| {
        let (ledger, config) = (Ledger::default(), Config::new().with("topology.message.timeout.secs", 0.1));
        let topology = || patient(random_topology(seed, 400, 20 * MILLISECOND, &ledger), config.clone());
        let crew = Crew::with(1 + seed as usize % 4, || threads(1 + seed as usize % 3), topology);
        (seed, ledger, crew)
    };
    let first = std::env::var("DOWNPOUR_TEST_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap() * 12);
    for (seed, ledger, mut crew) in (first..first + 12).map(start).collect::<Vec<_>>() {
        assert_eq!(crew.wait().unwrap().ledger.read, 400, "seed {seed}");
        assert_eq!(check(seed, &ledger, &crew.stats("0"), false).len(), 400);
    }
}
