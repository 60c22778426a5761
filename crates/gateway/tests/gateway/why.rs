//! Causes that are too costly to stage in a real job.

use downpour_engine::metrics::{Kind, OperatorStatus, Status};
use downpour_gateway::insight::{Cause, Look, Rates, Severity, ThreadRates, why};

#[test]
fn load_that_is_spread_over_many_operators_is_not_health() {
    let cause = |busy| {
        let ids = (0..50).map(|number: u32| number.to_string());
        let operators = ids.clone().map(|id| OperatorStatus { id, ..OperatorStatus::default() }).collect();
        let rates = || Rates { busy, threads: vec![ThreadRates { rows: 1., busy }; 2], ..Rates::default() };
        let (status, rates) = (Status { operators, threads: 2, ..Status::default() }, ids.map(|id| (id, rates())));
        why(&Look { status, rates: rates.collect(), span_ms: 5000, read_rate: 2., clock_moved: true }).cause
    };
    assert_eq!(cause(0.018), Cause::Overloaded { percent: 90 });
    assert_eq!(cause(0.01), Cause::Healthy { rate: 2 });
}

#[test]
fn a_window_is_trouble_only_while_the_clock_stands_still() {
    let said = |clock_moved| {
        let window = OperatorStatus { id: "sums".into(), waits_for: Some(60_000), ..OperatorStatus::default() };
        let sink = OperatorStatus { kind: Kind::Sink, inputs: vec!["sums".into()], ..OperatorStatus::default() };
        let status = Status { operators: vec![window, sink], event_time: Some(33_000), ..Status::default() };
        why(&Look { status, clock_moved, ..Look::default() })
    };
    let (moving, still) = (said(true), said(false));
    assert_eq!(moving.sentence, "Nothing holds the job back: its next window closes in 27 seconds of event time.");
    assert!(still.sentence.contains("27 seconds short of it; only newer rows move it"), "{}", still.sentence);
    assert_eq!([moving.severity, still.severity], [Severity::Ok, Severity::Info]);
}
