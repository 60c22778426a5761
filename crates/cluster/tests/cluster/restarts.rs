//! When a supervisor starts a worker again.

use std::time::Duration;

use downpour_cluster::model::WorkerStatus;
use downpour_cluster::supervisor::Ending;
use downpour_cluster::worker::Phase;
use downpour_engine::Error;

/// The waits in milliseconds after so many ends of one kind, and the status after them.
fn waits(count: usize, phase: Phase, was_up: bool, lived_secs: u64) -> (Vec<Option<u128>>, WorkerStatus) {
    let mut status = WorkerStatus::default();
    let ending = Ending { phase, was_up, lived: Duration::from_secs(lived_secs), error: Error::new("why") };
    ((0..count).map(|_| ending.clone().judge(&mut status).map(|wait| wait.as_millis())).collect(), status)
}

#[test]
fn a_worker_that_fails_is_tried_ever_more_slowly() {
    let (waits, status) = waits(100, Phase::Failed, false, 0);
    assert_eq!(waits[..9], [0, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000].map(Some));
    assert_eq!((waits[99], status.failures, status.error), (Some(30_000), 100, Some(Error::new("why"))));
}

#[test]
fn a_running_worker_that_is_killed_is_restarted_at_once_but_not_for_ever() {
    assert_eq!(waits(12, Phase::Running, true, 1).0[8..], [0, 0, 500, 1000].map(Some));
}

#[test]
fn a_peer_s_fault_does_not_count_against_a_worker() {
    let (lost, status) = waits(20, Phase::PeerLost, true, 1);
    assert_eq!((lost[19], status.failures, status.missed_meetings, status.error), (Some(0), 0, 0, None));
    assert_eq!(waits(20, Phase::Stopped, true, 1).1.failures, 0);
    let (_, status) = waits(2, Phase::PeerLost, false, 20);
    assert_eq!((status.failures, status.missed_meetings), (0, 2));
}

#[test]
fn a_superseded_worker_is_not_restarted() {
    let (waits, status) = waits(1, Phase::Superseded, true, 1);
    assert!(waits == [None] && status.is_superseded());
}
