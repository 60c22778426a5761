//! Whole jobs in one worker: their results, their ends, and reading them while they run.

use std::time::Duration;

use bytes::Bytes;
use downpour_engine::checkpoint::ObjectStorage;
use downpour_engine::job::Durability;
use downpour_engine::query::QueryError;
use downpour_engine::{Context, Error, Graph, Job, Options, dead_letter};

use crate::support::*;

#[test]
fn any_number_of_threads_gives_the_same_result() {
    for threads in 1..=4 {
        Rig::with_orders(200).finish(threads);
    }
}

#[test]
fn an_empty_input_and_an_empty_graph_end() {
    Rig::default().finish(2);
    let outcome = Job::start(Graph::new("nothing"), Options::default()).unwrap().wait().unwrap();
    assert!(outcome.finished);
}

#[test]
fn without_checkpoints_output_is_published_at_the_end() {
    let rig = Rig::with_orders(50);
    let job = Job::start(rig.graph(), Options { threads: 3, ..Options::default() }).unwrap();
    wait_until("windows close", || !rig.output.written().is_empty());
    assert_eq!((rig.output.published(), job.resumed(), job.handle().status().checkpoint), (vec![], None, None));
    rig.input.complete();
    assert_eq!(job.wait().unwrap().ledger.bad, rig.bad_lines().len() as u64);
    assert_eq!(rig.output.published(), expected(&rig.input.rows()));
}

#[test]
fn without_checkpoints_dead_letters_are_those_of_the_latest_run() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("letters");
    for chunks in [0, 80, 30, 0] {
        let rig = Rig::with_orders(chunks);
        rig.input.complete();
        let (durability, existed) = (Durability::None { dead_letters: Some(folder.clone()) }, folder.exists());
        Job::start(rig.graph(), Options { threads: 2, durability, ..Options::default() }).unwrap().wait().unwrap();
        assert_eq!(folder.exists(), existed || chunks > 0);
        if folder.exists() {
            let mut kept = Vec::new();
            dead_letter::read(&ObjectStorage::shared_folder(&folder).unwrap(), |letter| {
                kept.push(letter.origin.unwrap());
                true
            })
            .unwrap();
            kept.sort();
            assert_eq!(kept, rig.bad_lines());
        }
    }
}

#[test]
fn a_stream_can_have_several_readers_and_a_map_several_inputs() {
    let (left, right, both, alone) = (Input::default(), Input::default(), Output::default(), Output::default());
    left.add_times(0, &[1, 2, 3]);
    right.add_times(0, &[4, 5]);
    let mut graph = Graph::new("fork");
    let streams = [("left", left), ("right", right)].map(|(name, input)| {
        input.complete();
        graph.source(name, Box::new(input), None, || Rows)
    });
    for (name, inputs, output) in [("both", &streams[..], &both), ("alone", &streams[..1], &alone)] {
        let odd = graph.map("odd", inputs, |_| {
            |rows: Vec<(Row, i64)>, context: &mut Context<'_, Vec<i64>>| {
                let odd: Vec<_> = rows.iter().map(|(row, _)| row.time).filter(|time| time % 2 == 1).collect();
                context.filtered(rows.len() - odd.len());
                context.send(odd);
            }
        });
        graph.sink(name, odd, output.sink());
    }
    let ledger = Job::start(graph, Options::default()).unwrap().wait().unwrap().ledger;
    assert_eq!((both.published(), alone.published()), (vec![1, 3, 5], vec![1, 3]));
    assert_eq!((ledger.read, ledger.filtered, ledger.written), (5, 3, 5));
}

#[test]
fn reads_agree_with_the_positions_that_they_name() {
    for threads in 1..=4 {
        let rig = Rig::with_orders(1);
        let job = rig.start(threads);
        let mut covered = 0;
        for round in 1..=15 {
            rig.grow_to(round * 20);
            let lines = rig.read_and_recount(&job);
            assert!(lines >= std::mem::replace(&mut covered, lines));
        }
        wait_until("a read covers everything", || rig.read_and_recount(&job) == 9000);
    }
}

#[test]
fn a_job_that_stays_answers_after_its_end_and_after_a_restart() {
    let rig = Rig::with_orders(40);
    rig.input.complete();
    for threads in [2, 3] {
        let job = Job::start(rig.graph(), Options { stay: true, ..rig.options(threads) }).unwrap();
        let handle = job.handle();
        wait_until("the job has finished", || handle.status().finished);
        assert_eq!(rig.output.published(), expected(&rig.input.rows()));
        assert_eq!(rig.read_and_recount(&job), 1200);
        assert!(matches!(handle.read("route", Bytes::new(), PATIENCE), Err(QueryError::Unknown(_))));
        handle.stop();
        rig.check(job.wait().unwrap());
        assert_eq!(handle.read("totals", Bytes::new(), PATIENCE), Err(QueryError::NotRunning));
    }
}

#[test]
fn a_read_that_cannot_be_served_in_time_says_so() {
    let rig = Rig::with_orders(1);
    let (release, gate) = std::sync::mpsc::channel::<()>();
    let gate = std::sync::Arc::new(parking_lot::Mutex::new(gate));
    let mut graph = rig.graph();
    let rows = graph.source("more", Box::new(rig.input.clone()), None, || Rows);
    graph.map("stuck", &[rows], move |_| {
        let _ = gate.lock().recv();
        |_: Vec<(Row, i64)>, _: &mut Context<'_, Vec<()>>| {}
    });
    let job = Job::start(graph, rig.options(1)).unwrap();
    let timeout = Duration::from_millis(20);
    let answer = job.handle().read("totals", Bytes::new(), timeout);
    drop(release);
    assert_eq!(answer, Err(QueryError::Deadline(timeout)));
    assert!(job.handle().read("totals", Bytes::new(), PATIENCE).is_ok());
}

#[test]
fn the_status_counts_each_operator() {
    let rig = Rig::with_orders(30);
    let job = rig.start(2);
    rig.wait_for_checkpoint();
    wait_until("the status shows the checkpoint", || job.handle().status().checkpoint.is_some());
    let status = job.handle().status();
    let good = 900 - rig.bad_lines().len() as u64;
    let closed = expected(&rig.input.rows()).iter().filter(|total| total.0 < 300).count() as u64;
    let counts: Vec<_> = status.operators.iter().map(|node| (&*node.name, node.rows_in, node.rows_out)).collect();
    assert_eq!(counts, [("orders", 900, good), ("route", good, good), ("totals", good, closed), ("report", closed, 0)]);
    assert!(status.operators[2].state_bytes > 0);
    assert_eq!((&*status.job, status.event_time, status.finished), ("shop", Some(299), false));
}

#[test]
fn a_failing_source_or_sink_is_named_and_nothing_is_lost() {
    let rig = Rig::with_orders(30);
    rig.input.script().failure = Some(Error::new("no such file"));
    assert_fails(rig.try_start(2), "input \"orders\": no such file");
    rig.input.script().failure = None;
    rig.output.destination().failing = Some("open");
    assert_fails(rig.try_start(2), "output \"report\": cannot open");
    assert!(rig.disk.objects().is_empty());
    for method in ["write", "prepare", "commit"] {
        rig.output.destination().failing = Some(method);
        assert_fails(rig.start(2).wait(), &format!("output \"report\": cannot {method}"));
        assert_eq!(rig.output.published(), []);
    }
    rig.output.destination().failing = None;
    let job = rig.start(3);
    rig.input.script().failure = Some(Error::new("the disk is gone"));
    assert_fails(job.wait(), "input \"orders\": the disk is gone");
    rig.input.script().failure = None;
    rig.finish(2);
}

#[test]
fn a_panic_in_an_operator_fails_the_job_on_every_thread() {
    let rig = Rig::with_orders(30);
    let mut graph = rig.graph();
    let rows = graph.source("more", Box::new(rig.input.clone()), None, || Rows);
    graph.map("faulty", &[rows], |_| |_: Vec<(Row, i64)>, _: &mut Context<'_, Vec<()>>| panic!("a broken invariant"));
    assert_fails(Job::start(graph, rig.options(3)).unwrap().wait(), "internal error: a broken invariant");
    let mut graph = rig.graph();
    graph.operator::<Vec<(Row, i64)>, _, _>("unborn", None, &[], |thread| {
        assert!(thread.index != 1, "cannot be built");
        Totals::default()
    });
    assert_fails(Job::start(graph, rig.options(3)).unwrap().wait(), "internal error: cannot be built");
}

#[test]
fn an_input_of_nothing_but_bad_records_is_an_error() {
    for (count, complete, cause) in [
        (1, true, "its only record is"),
        (7, true, "all of its 7 records are"),
        (100, false, "its first 100 records are all"),
    ] {
        let rig = Rig::default();
        rig.input.add(0, &vec![vec![Row { time: 0, key: 0, amount: 0 }]; count]);
        rig.input.script().complete = complete;
        assert_fails(rig.start(2).wait(), &format!("cannot read the input \"orders\": {cause} bad: lane 0: no amount"));
    }
}

#[test]
fn a_wrong_graph_or_thread_count_is_refused() {
    let rig = Rig::default();
    assert_fails(rig.try_start(0), "from 1 to 1024 threads");
    assert_fails(rig.try_start(1025), "from 1 to 1024 threads");
    let mut graph = rig.graph();
    graph.source("orders", Box::new(Input::default()), None, || Rows);
    assert_fails(Job::start(graph, rig.options(1)), "two parts of the job are named \"orders\"");
}
