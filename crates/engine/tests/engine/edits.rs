//! Jobs that are edited, paused, reassigned and started from savepoints.

use std::time::Duration;

use downpour_engine::checkpoint::{Change, ChangeKind, savepoint};
use downpour_engine::{Job, Options, Result};

use crate::support::*;
use crate::workers::start_all;

fn start_discarding(rig: &Rig, names: &[&str]) -> Result<Job> {
    Job::start(rig.graph(), Options { discard: names.iter().map(|&name| name.into()).collect(), ..rig.options(2) })
}

#[test]
fn an_edit_lists_what_is_kept_new_and_dropped() {
    let shape = |names| Rig { names, ..Rig::default() }.graph().shape().unwrap();
    let changes =
        shape(["shop", "orders", "totals", "max by key", "summary"]).changes_from(&shape(Rig::default().names));
    let names = |list: &[Change]| list.iter().map(|change| (change.kind, change.name.clone())).collect::<Vec<_>>();
    assert_eq!(names(&changes.kept), [(ChangeKind::Input, "orders".into())]);
    assert_eq!(names(&changes.new), [(ChangeKind::State, "totals".into()), (ChangeKind::Output, "summary".into())]);
    assert_eq!(names(&changes.dropped), [(ChangeKind::State, "totals".into()), (ChangeKind::Output, "report".into())]);
}

#[test]
fn state_is_discarded_only_by_name_and_never_comes_back() {
    for edited in [["shop", "orders", "totals", "max by key", "report"], ["shop", "orders", "sums", "sum", "report"]] {
        let mut rig = Rig::with_orders(30);
        rig.run_and_stop(3);
        let former = std::mem::replace(&mut rig.names, edited);
        assert_fails(start_discarding(&rig, &["orders"]), "\"totals\"");
        for (names, discard) in [(edited, &["totals"][..]), (edited, &[]), (former, &[edited[2]]), (former, &[])] {
            rig.names = names;
            let job = start_discarding(&rig, discard).unwrap();
            assert_eq!(rig.read(&job).0, 0);
            job.handle().checkpoint(PATIENCE).unwrap();
        }
    }
}

#[test]
fn an_edit_that_fails_before_its_first_checkpoint_loses_nothing() {
    let mut rig = Rig::with_orders(30);
    rig.run_and_stop(2);
    let former = std::mem::replace(&mut rig.names, ["shop", "sales", "sums", "sum", "report"]);
    let interval = std::mem::replace(&mut rig.interval, Duration::MAX);
    let job = start_discarding(&rig, &["orders", "totals"]).unwrap();
    rig.read(&job);
    drop(job);
    (rig.names, rig.interval) = (former, interval);
    rig.grow_to(60);
    rig.finish(3);
}

#[test]
fn a_lower_term_cannot_take_the_job_back() {
    let rig = Rig::with_orders(30);
    let start = |term| Job::start(rig.graph(), Options { term, ..rig.options(1) });
    for term in [Some(5), Some(5), None, Some(7)] {
        drop(start(term).unwrap());
        let before = rig.disk.objects();
        assert_fails(start(Some(4)), "has been given to other workers");
        assert_eq!(rig.disk.objects(), before);
    }
    assert_fails(start(Some(5)), "has been given to other workers");
    rig.finish(2);
}

#[test]
fn a_paused_job_reads_nothing_in_any_worker_and_still_answers() {
    let rig = Rig::with_orders(20);
    let jobs = start_all(2, || (rig.graph(), Options { paused: true, ..rig.options(1) }));
    assert_eq!(settled(|| rig.read_and_recount(&jobs[0])), 0);
    jobs[1].handle().resume();
    wait_until("all is read", || rig.read_and_recount(&jobs[0]) == 600);
    jobs[0].handle().pause();
    wait_until("the other worker has heard", || jobs[1].handle().is_paused());
    rig.grow_to(40);
    // Each partition may have been granted one chunk before the pause.
    assert!(settled(|| rig.read_and_recount(&jobs[1])) <= 630);
    jobs[0].handle().resume();
    rig.input.complete();
    jobs.into_iter().for_each(|job| rig.check(job.wait().unwrap()));
}

#[test]
fn a_savepoint_of_a_running_job_starts_another_under_any_name() {
    let rig = Rig { interval: Duration::MAX, ..Rig::with_orders(30) };
    let (saved, jobs) = (Disk::default(), start_all(2, || (rig.graph(), rig.options(1))));
    assert_fails(savepoint::take(&rig.disk, &saved), "there is no checkpoint");
    wait_until("all is read", || rig.read_and_recount(&jobs[0]) == 900);
    let number = jobs[1].handle().checkpoint(PATIENCE).unwrap();
    assert_eq!(savepoint::take(&rig.disk, &saved).unwrap(), number);
    drop(jobs);

    let mut other = Rig::with_orders(5);
    other.names[0] = "copy";
    other.run_and_stop(1);
    savepoint::restore(&saved, &other.disk, "copy").unwrap();
    other.grow_to(45);
    let job = other.start(3);
    assert_eq!(job.resumed().unwrap().ledger.read, 900);
    wait_until("the rest is read", || other.read_and_recount(&job) == 1350);
    assert_eq!(job.handle().status().ledger.read, 450);
}
