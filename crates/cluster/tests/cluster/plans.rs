//! What the leader decides in each situation.

use std::collections::BTreeSet;

use downpour_cluster::nimbus::{Health, TRIAL_MS, plan};
use downpour_cluster::worker::Phase;
use downpour_engine::Error;

use crate::world::{BROKEN, World, job, lost};

fn running(slots: &[usize], workers: &[usize]) -> World {
    let mut world = World::with_slots(slots);
    workers.iter().enumerate().for_each(|(index, &workers)| world.submit(job(&format!("job{index}"), workers)));
    world.settle();
    world
}

#[test]
fn workers_are_spread_over_the_hosts_and_share_their_cores() {
    let world = running(&[4, 4, 4], &[2, 4]);
    assert_eq!([world.slots(0), world.slots(1)], ["a0 b0", "c0 a1 b1 c1"]);
    assert_eq!([0, 1].map(|index| world.jobs[index].assignment.as_ref().unwrap().threads), [4, 2]);
}

#[test]
fn a_job_short_of_slots_says_so_and_one_with_none_is_served_first() {
    let mut world = running(&[], &[1]);
    assert_eq!(world.problem(0), "there is no slot for it, as no supervisor is running");

    world = running(&[2], &[1, 2, 1]);
    assert_eq!([world.slots(1), world.slots(2)], ["a1", ""]);
    assert_eq!(world.problem(1), "it has 1 of its 2 workers: no slot is free");
    assert_eq!(world.problem(2), "there is no free slot for it: other jobs have all 2");
    world.jobs[0].kill_at = Some(0);
    world.settle();
    assert_eq!([world.slots(0), world.slots(1)], ["a1", "a0"]);
    world.jobs[1].kill_at = Some(0);
    world.settle();
    assert_eq!((&*world.slots(0), world.problem(0)), ("a1 a0", ""));
}

#[test]
fn only_the_workers_of_a_lost_host_move() {
    let mut world = running(&[2, 2, 2], &[2]);
    let term = world.jobs[0].term;
    world.hosts[1].health = Health::Doubted;
    assert_eq!(world.decide(), 0);
    world.hosts[1].health = lost();
    world.decide();
    assert_eq!((&*world.slots(0), world.jobs[0].term > term), ("a0 c0", true));
}

#[test]
fn the_workers_of_a_host_that_gives_up_its_slots_move_at_once() {
    let mut world = running(&[1, 1], &[1]);
    world.hosts[0].host.slots.clear();
    world.hosts[0].host.workers.clear();
    world.decide();
    assert_eq!(world.slots(0), "b0");
}

#[test]
fn a_job_with_nowhere_to_go_waits_for_its_host() {
    let mut world = running(&[1], &[1]);
    let term = world.jobs[0].term;
    world.hosts[0].health = lost();
    world.settle();
    assert_eq!(world.problem(0), "it has lost its worker on a, and there is no free slot");
    assert!(world.jobs[0].stranded);
    world.hosts[0].health = Health::Alive;
    world.settle();
    assert_eq!((world.jobs[0].term, world.problem(0)), (term, ""));
}

#[test]
fn a_worker_outlives_its_supervisor_for_as_long_as_the_job_runs() {
    let mut world = running(&[1, 1, 1], &[2]);
    world.hosts[1].health = Health::Lost { answering: [0].into() };
    world.settle();
    assert!(world.slots(0) == "a0 b0" && world.problem(0).starts_with("the supervisor on b is silent"));
    world.hosts[0].host.workers[0].phase = Phase::Connecting;
    world.decide();
    assert_eq!(world.slots(0), "a0 c0");
}

#[test]
fn a_killed_job_goes_after_its_wait_and_its_last_worker() {
    let mut world = running(&[1], &[1]);
    world.jobs[0].kill_at = Some(world.now + 1000);
    world.settle();
    assert_eq!(world.slots(0), "a0");
    (world.now, world.hosts[0].health) = (world.now + 1000, Health::Lost { answering: [0].into() });
    world.settle();
    assert!(world.problem(0).contains("is silent"));
    world.hosts[0].health = Health::Alive;
    world.settle();
    assert!(world.jobs.is_empty());
}

#[test]
fn a_failing_worker_moves_and_a_job_that_fails_everywhere_comes_to_rest() {
    let mut world = running(&[2, 2, 2, 2, 2, 2], &[1]);
    world.sick.insert("a".into());
    world.settle();
    assert_eq!(world.slots(0), "b0");
    world.jobs[0].version.artifact.hash = BROKEN.into();
    world.settle();
    assert_eq!(world.slots(0), "d0");
}

#[test]
fn a_job_that_fails_on_every_host_is_spread_again_and_then_slow_to_move() {
    let mut world = running(&[3, 3, 3], &[3]);
    let hosts =
        |world: &World| world.jobs[0].placements().iter().map(|at| at.supervisor.clone()).collect::<BTreeSet<_>>();
    world.jobs[0].version.artifact.hash = BROKEN.into();
    world.settle();
    assert!(hosts(&world).len() == 3 && world.jobs[0].is_to_blame);

    world.hosts[1].host.workers[0].failures = 10;
    world.jobs[0].version.artifact.hash = "mended".into();
    world.settle();
    assert!(hosts(&world).iter().eq(["a", "c"]) && !world.jobs[0].is_to_blame);
}

#[test]
fn hosts_that_cannot_reach_each_other_are_parted() {
    let mut world = running(&[2, 2], &[2]);
    world.hosts.iter_mut().for_each(|observed| observed.host.workers[0].missed_meetings = 2);
    world.decide();
    assert_eq!(world.slots(0), "a0 a1");
}

#[test]
fn a_superseded_worker_gets_a_new_term() {
    let mut world = running(&[1], &[1]);
    let (term, worker) = (world.jobs[0].term, &mut world.hosts[0].host.workers[0]);
    (worker.pid, worker.phase, world.now) = (None, Phase::Superseded, world.now + 60_000);
    world.decide();
    assert!(world.jobs[0].term > term);
}

#[test]
fn nothing_is_stopped_before_every_host_has_the_new_version() {
    let mut world = running(&[2, 2], &[1]);
    let term = world.jobs[0].term;
    world.propose(0, "second", 2, false);
    world.decide();
    world.obey(0);
    world.decide();
    assert_eq!((world.jobs[0].term, &world.jobs[0].fetchers[..]), (term, &["a".to_owned(), "b".to_owned()][..]));
    world.obey(1);
    world.decide();
    assert_eq!((&*world.slots(0), world.jobs[0].version.number, world.jobs[0].former.is_some()), ("a0 b0", 2, true));
    world.settle();
    assert!(world.jobs[0].former.is_none() && world.jobs[0].rejected.is_none());
}

#[test]
fn a_version_that_cannot_be_fetched_is_given_up_without_a_pause() {
    let mut world = running(&[1], &[1]);
    let term = world.jobs[0].term;
    world.propose(0, "second", 1, false);
    world.hosts[0].host.fetch_errors.insert("second".into(), Error::new("the disk is full"));
    world.decide();
    let job = &world.jobs[0];
    assert_eq!((job.term, &*job.rejected.as_ref().unwrap().error.message), (term, "a: the disk is full"));
}

#[test]
fn a_version_is_rolled_back_only_if_it_has_never_worked() {
    let swapped = |hash| {
        let mut world = running(&[2], &[1]);
        world.propose(0, hash, 2, false);
        world.jobs[0].next.as_mut().unwrap().description.shape.sources.push("added".into());
        world.decide();
        world.all_obey();
        world.decide();
        world
    };
    let mut world = swapped(BROKEN);
    world.settle();
    let job = &world.jobs[0];
    assert_eq!((job.version.number, &*world.slots(0), &*job.version.discard[0]), (1, "a0", "added"));
    assert_eq!(job.rejected.as_ref().unwrap().error.message, "it is broken");

    world = swapped("second");
    world.all_obey();
    world.hosts[0].host.workers[0].failures = 1;
    world.decide();
    assert_eq!((world.jobs[0].version.number, world.jobs[0].former.is_some()), (2, false));

    world = swapped("slow");
    world.now += TRIAL_MS;
    assert!(plan(&world.jobs, &world.hosts, world.now + 1, false).is_empty(), "a new leader's news may be old");
    world.decide();
    assert_eq!(world.jobs[0].version.number, 1);
}

#[test]
fn a_rebalance_uses_a_new_host_and_leaves_the_first_worker_in_place() {
    let mut world = running(&[4, 4], &[1]);
    world.hosts[1].health = lost();
    world.submit(job("crowded", 2));
    world.settle();
    world.hosts[1].health = Health::Alive;
    world.settle();
    assert_eq!(world.slots(1), "a1 a2");
    world.propose(1, "first", 2, true);
    world.settle();
    assert_eq!(world.slots(1), "a1 b0");
}
