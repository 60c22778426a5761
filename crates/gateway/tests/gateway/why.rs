//! Causes that are too costly to stage in a real job.

use downpour_engine::metrics::{OperatorStatus, Status};
use downpour_gateway::insight::{Cause, Look, Rates, ThreadRates, why};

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
