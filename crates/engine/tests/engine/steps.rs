//! Steps that block, sinks that reject rows, and jobs that run in batches.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use downpour_engine::dead_letter::Kind;
use downpour_engine::job::{Durability, Notify};
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::time::{Batches, Tick};
use downpour_engine::{Call, Context, DeadLetter, Error, Graph, Guarantee, Job, Operator, Options, Result, Sink};
use parking_lot::Mutex;

use crate::support::*;
use crate::workers::start_all;

type Stamped = Vec<(Row, i64)>;

fn source(rig: &Rig) -> (Graph, downpour_engine::Stream<Stamped>) {
    let mut graph = Graph::new("steps");
    let rows = graph.source("orders", Box::new(rig.input.clone()), None, || Rows);
    (graph, rows)
}

fn amounts(rig: &Rig) -> Vec<u64> {
    let mut amounts = Vec::from_iter(rig.input.rows().iter().map(|row| row.amount).filter(|&amount| amount > 0));
    amounts.sort_unstable();
    amounts
}

/// Grows the input and aborts the job some times, each soon after a checkpoint.
fn abort_repeatedly(rig: &Rig, graph: impl Fn() -> Graph) {
    for round in 1..=12 {
        rig.grow_to(round * 10);
        let enough = (rig.disk.manifest().ledger.read + 1).max(round as u64 * 250);
        let job = Job::start(graph(), rig.options(1 + round % 3)).unwrap();
        wait_until("a checkpoint is taken", || rig.disk.manifest().ledger.read >= enough);
        drop(job);
    }
    rig.input.complete();
}

/// Waits for a gate before each answer.
struct Gated(Arc<Mutex<Result<()>>>);

impl Call<Stamped, Vec<u64>> for Gated {
    fn open(&mut self, _: &Notify) -> Result<()> {
        self.0.lock().clone()
    }

    fn call(&mut self, rows: Stamped, context: &mut Context<'_, Vec<u64>>) -> Result<()> {
        self.0.lock().clone()?;
        context.send(rows.iter().map(|(row, _)| row.amount).collect());
        Ok(())
    }
}

fn gated(rig: &Rig, gate: &Arc<Mutex<Result<()>>>, output: &Output<u64>) -> Graph {
    let ((mut graph, rows), gate) = (source(rig), Arc::clone(gate));
    let answers = graph.call("gate", &[rows], move |_| Gated(Arc::clone(&gate)));
    graph.sink("out", answers, output.sink());
    graph
}

#[test]
fn what_a_call_answers_is_published_once_whatever_the_aborts() {
    let (rig, gate, output) = (Rig::default(), Arc::new(Mutex::new(Ok(()))), Output::default());
    abort_repeatedly(&rig, || gated(&rig, &gate, &output));
    Job::start(gated(&rig, &gate, &output), rig.options(2)).unwrap().wait().unwrap();
    assert_eq!(output.published(), amounts(&rig));
}

#[test]
fn a_blocked_call_stops_the_source_and_loses_nothing() {
    let (rig, gate, output) = (Rig::with_orders(200), Arc::new(Mutex::new(Ok(()))), Output::default());
    rig.input.script().chunk_bytes = 1 << 20;
    rig.input.complete();
    let closed = gate.lock();
    let job = Job::start(gated(&rig, &gate, &output), rig.options(2)).unwrap();
    assert!(settled(|| rig.input.script().lanes.values().map(|lane| lane.pushed).sum::<usize>()) < 100);
    drop(closed);
    job.wait().unwrap();
    assert_eq!(output.published(), amounts(&rig));
}

#[test]
fn a_call_that_cannot_open_fails_even_a_job_without_input() {
    let (rig, gate) = (Rig::default(), Arc::new(Mutex::new(Err(Error::new("no such table")))));
    rig.input.complete();
    let job = Job::start(gated(&rig, &gate, &Output::default()), rig.options(2));
    assert_fails(job.and_then(Job::wait), "gate: no such table");
}

/// Refuses amounts that are multiples of seven, when it commits them.
#[derive(Default)]
struct Picky {
    written: Vec<u64>,
    refused: Vec<u64>,
}

impl Sink<Stamped> for Picky {
    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn open(&mut self, _: &Run) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, rows: Stamped) -> Result<()> {
        self.written.extend(rows.iter().map(|(row, _)| row.amount));
        Ok(())
    }

    fn prepare(&mut self, _: u64) -> Result<Option<Bytes>> {
        Ok(Some(postcard::to_stdvec(&std::mem::take(&mut self.written)).unwrap().into()))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        let amounts: Vec<u64> = postcard::from_bytes(&prepared.data).unwrap();
        self.refused.extend(amounts.into_iter().filter(|amount| amount % 7 == 0));
        Ok(())
    }

    fn rejected(&mut self) -> Vec<DeadLetter> {
        let letter = |amount: u64| DeadLetter {
            kind: Kind::Bad,
            by: "out".into(),
            origin: None,
            reason: amount.to_string(),
            record: Bytes::new(),
        };
        self.refused.drain(..).map(letter).collect()
    }
}

fn picky(rig: &Rig) -> Graph {
    let (mut graph, rows) = source(rig);
    graph.sink("out", rows, Box::new(Picky::default()));
    graph
}

#[track_caller]
fn check_rejected(rig: &Rig, bad: u64) {
    let letters = rig.disk.dead_letters();
    assert_eq!(bad, letters.len() as u64);
    let rejected = letters.iter().filter(|letter| letter.by == "out").map(|letter| letter.reason.parse().unwrap());
    let mut rejected: Vec<u64> = rejected.collect();
    rejected.sort_unstable();
    assert_eq!(rejected, Vec::from_iter(amounts(rig).into_iter().filter(|amount| amount % 7 == 0)));
}

#[test]
fn rows_that_a_commit_rejects_are_kept_once_even_those_of_the_last() {
    let rig = Rig::default();
    abort_repeatedly(&rig, || picky(&rig));
    rig.grow_to(150);
    for _ in 0..2 {
        check_rejected(&rig, Job::start(picky(&rig), rig.options(2)).unwrap().wait().unwrap().ledger.bad);
    }
}

#[test]
fn rows_that_any_worker_rejects_are_counted_by_all() {
    let rig = Rig::with_orders(50);
    rig.input.complete();
    let outcomes: Vec<_> = start_all(3, || (picky(&rig), rig.options(1))).into_iter().map(Job::wait).collect();
    outcomes.into_iter().for_each(|outcome| check_rejected(&rig, outcome.unwrap().ledger.bad));

    let options = Options { durability: Durability::None { dead_letters: None }, ..rig.options(2) };
    check_rejected(&rig, Job::start(picky(&rig), options).unwrap().wait().unwrap().ledger.bad);
}

#[test]
fn a_rejection_is_stored_although_no_more_input_comes() {
    let rig = Rig::with_orders(10);
    let _job = Job::start(picky(&rig), rig.options(2)).unwrap();
    let bad = rig.input.rows().iter().filter(|row| row.amount % 7 == 0).count() as u64;
    wait_until("all are stored", || rig.disk.manifest().ledger.bad == bad);
    check_rejected(&rig, bad);
}

/// Gives each batch's number, time and sum. The open batch is not state.
struct BatchSum(u64);

impl Operator<Stamped, Vec<(u64, i64, u64)>> for BatchSum {
    fn accept(&mut self, _: usize, rows: Stamped, _: &mut Context<'_, Vec<(u64, i64, u64)>>) {
        self.0 += rows.iter().map(|(row, _)| row.amount).sum::<u64>();
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Vec<(u64, i64, u64)>>) {
        if let Some(batch) = tick.batch {
            context.send(vec![(batch.number, batch.time, std::mem::take(&mut self.0))]);
        }
    }
}

#[test]
fn batches_have_no_gaps_and_cover_each_row_once_whatever_the_aborts() {
    let (rig, output) = (Rig::default(), Output::default());
    let graph = || {
        let (mut graph, rows) = source(&rig);
        graph.in_batches(Batches { interval_ms: 10, start: None });
        let sums = graph.operator("sum", None, &[rows], |_| BatchSum(0));
        graph.sink("out", sums, output.sink());
        graph
    };
    abort_repeatedly(&rig, graph);
    rig.grow_to(150);
    Job::start(graph(), rig.options(2)).unwrap().wait().unwrap();

    let mut batches = BTreeMap::<_, u64>::new();
    output.published().into_iter().for_each(|(number, time, sum)| *batches.entry((number, time)).or_default() += sum);
    let zero = batches.keys().next().unwrap().1 - 10;
    assert!(zero % 10 == 0 && batches.len() > 12);
    assert!(batches.keys().copied().eq((1..=batches.len() as u64).map(|number| (number, zero + 10 * number as i64))));
    assert_eq!(batches.values().sum::<u64>(), amounts(&rig).iter().sum::<u64>());
}
