//! Jobs of several workers, linked over loopback TCP.

use std::net::{Shutdown, TcpListener, TcpStream};

use downpour_engine::job::{Durability, Peers};
use downpour_engine::{Graph, Job, Options, Result};

use crate::flow::{add_heavy, heavy_copy};
use crate::support::*;

fn connected() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

fn start_linked(graph: Graph, options: Options, links: Vec<Option<TcpStream>>) -> Result<Job> {
    Job::start(graph, Options { peers: Some(Peers::plain(links).unwrap()), ..options })
}

pub fn start_all(count: usize, worker: impl Fn() -> (Graph, Options)) -> Vec<Job> {
    let start = |peers| {
        let (graph, options) = worker();
        Job::start(graph, Options { peers: Some(peers), ..options }).unwrap()
    };
    Peers::loopback(count).unwrap().into_iter().map(start).collect()
}

fn start_workers(rig: &Rig, count: usize, threads: usize) -> Vec<Job> {
    start_all(count, || (rig.graph(), rig.options(threads)))
}

#[test]
fn workers_give_the_result_of_one() {
    for (count, threads) in [(2, 1), (2, 2), (3, 1), (4, 1)] {
        let rig = Rig::with_orders(150);
        rig.input.complete();
        let outcomes: Vec<_> = start_workers(&rig, count, threads).into_iter().map(Job::wait).collect();
        outcomes.into_iter().for_each(|outcome| rig.check(outcome.unwrap()));
    }
}

#[test]
fn workers_need_no_checkpoints_and_can_exchange_large_batches() {
    let rig = Rig::default();
    rig.input.add(0, &[orders(0, 8000).concat()]);
    rig.input.add(1, &[orders(1, 8000).concat()]);
    rig.input.complete();
    let options = || Options { durability: Durability::None { dead_letters: None }, ..rig.options(1) };
    for job in start_all(2, || (rig.graph(), options())) {
        assert_eq!(job.wait().unwrap().ledger.read, 160_000);
    }
    assert_eq!(rig.output.published(), expected(&rig.input.rows()));
}

#[test]
fn any_worker_can_be_read_and_stopped_and_any_number_can_resume() {
    let rig = Rig::default();
    for (round, (count, threads)) in (1..).zip([(2, 2), (3, 1), (1, 3), (2, 1)]) {
        rig.grow_to(round * 40);
        let jobs = start_workers(&rig, count, threads);
        for job in &jobs {
            wait_until("a read covers everything", || rig.read_and_recount(job) == round as u64 * 1200);
        }
        jobs[count - 1].handle().stop();
        jobs.into_iter().for_each(|job| assert_eq!(job.wait().unwrap().ledger.read, round as u64 * 1200));
    }
    rig.finish(2);
}

#[test]
fn a_worker_that_fails_tells_the_others_why_and_nothing_is_lost() {
    let rig = Rig::default();
    for round in 1..=12 {
        rig.grow_to(round * 30);
        let jobs = start_workers(&rig, 2 + round % 2, 1 + round % 3);
        if round % 3 == 0 {
            rig.wait_for_checkpoint();
        } else {
            std::thread::sleep(std::time::Duration::from_millis(round as u64));
        }
        jobs[round % 4 / 2].handle().abort();
        jobs.into_iter().for_each(|job| assert_fails(job.wait(), "the job was aborted"));
    }
    rig.finish(2);
}

#[test]
fn a_lost_link_fails_both_workers_with_a_clear_error() {
    let rig = Rig::default();
    for round in 1..=6 {
        rig.grow_to(round * 50);
        let (near, far) = connected();
        let cable = near.try_clone().unwrap();
        let jobs = [vec![None, Some(near)], vec![Some(far), None]]
            .map(|links| start_linked(rig.graph(), rig.options(2), links).unwrap());
        rig.read(&jobs[1]);
        cable.shutdown(Shutdown::Both).unwrap();
        for (job, peer) in jobs.into_iter().zip([1, 0]) {
            assert_fails(job.wait(), &format!("the link to worker {peer} was lost"));
        }
    }
    rig.finish(3);
}

#[test]
fn a_worker_can_be_aborted_while_its_peer_says_nothing() {
    let (rig, (near, _silent)) = (Rig::with_orders(10), connected());
    let job = start_linked(rig.graph(), rig.options(1), vec![None, Some(near)]).unwrap();
    job.handle().abort();
    assert_fails(job.wait(), "the job was aborted");
}

#[test]
fn workers_that_do_not_fit_together_are_refused() {
    let (rig, (near, far)) = (Rig::with_orders(10), connected());
    let first = start_linked(rig.graph(), rig.options(1), vec![None, Some(near)]).unwrap();
    assert_fails(start_linked(rig.graph(), rig.options(2), vec![Some(far), None]), "has 2 threads and the first has 1");
    assert_fails(first.wait(), "the link to worker 1 was lost");
    let gone = connected().0;
    assert_fails(start_linked(rig.graph(), rig.options(1), vec![Some(gone), None]), "lost while the job was starting");
    assert_fails(start_linked(rig.graph(), rig.options(1), vec![None, None]), "a link to every worker but itself");
}

#[test]
fn a_blocked_sink_stops_the_sources_of_other_workers() {
    let (rig, output) = (Rig::default(), Output::default());
    add_heavy(&rig.input, 0, 0..1000);
    rig.input.complete();
    output.set_blocked(true);
    let jobs = start_all(2, || (heavy_copy(&rig, &output), rig.options(1)));
    wait_until("32 MiB wait", || rig.input.pushed(0) > 32);
    let pushed = settled(|| rig.input.pushed(0));
    output.set_blocked(false);
    assert!(pushed <= 50, "{pushed} MiB were read");
    jobs.into_iter().for_each(|job| assert_eq!(job.wait().unwrap().ledger.written, 1000));
}

#[test]
fn the_log_of_every_worker_is_replayed() {
    let rig = Rig { interval: std::time::Duration::MAX, ..Rig::with_orders(10) };
    rig.input.script().logged = true;
    let jobs = start_workers(&rig, 3, 1);
    let logged = || rig.disk.names("log").iter().filter(|name| name.starts_with("log/000000000010-")).count();
    wait_until("every worker has logged its input", || logged() == 3);
    jobs[0].handle().abort();
    drop(jobs);
    rig.input.complete();
    start_workers(&rig, 2, 2).into_iter().for_each(|job| assert!(job.wait().unwrap().finished));
    rig.finish(1);
}
