//! Makes a failing case small enough to read.

use super::case::Case;
use super::expr::Expr;

/// Each leaves a query whose rows are still fixed.
const SIMPLIFICATIONS: &[fn(&mut Case)] = &[
    |case| case.interruptions.clear(),
    |case| case.threads = 1,
    |case| case.read_bytes = 65_536,
    |case| case.zone_hours = 0,
    |case| case.upstream = None,
    |case| case.query.limit = None,
    |case| (case.query.limit, case.query.order_by) = (None, Vec::new()),
    |case| case.query.numbering = None,
    |case| case.query.having = None,
    |case| case.query.filter = None,
    |case| case.query.source.filter = None,
    |case| case.query.source.partition = None,
    |case| case.query.source.exclude_now = false,
    |case| case.query.join.iter_mut().for_each(|join| join.right.filter = None),
    |case| case.query.join.iter_mut().for_each(|join| join.right.partition = None),
];

pub fn shrink(mut case: Case, fails: impl Fn(&Case) -> bool) -> Case {
    let attempt = |case: &mut Case, change: &dyn Fn(&mut Case)| {
        let mut smaller = case.clone();
        change(&mut smaller);
        let has_good_records = smaller.files.iter().all(|file| file[0].get("ts").integer().is_some());
        if has_good_records && smaller.to_string() != case.to_string() && fails(&smaller) {
            *case = smaller;
        }
    };
    for _ in 0..2 {
        SIMPLIFICATIONS.iter().for_each(|change| attempt(&mut case, change));
        for item in (0..case.query.items.len()).rev() {
            attempt(&mut case, &|case| {
                let query = &mut case.query;
                let is_used = !query.order_by.is_empty() || query.numbering.is_some();
                if !is_used && matches!(query.items[item], Expr::Aggregate { .. }) {
                    query.items.remove(item);
                }
            });
        }
        for (file, run) in
            [8, 3, 1].into_iter().flat_map(|run| (0..case.files.len()).map(move |file| (file, run))).collect::<Vec<_>>()
        {
            for start in (0..case.files[file].len()).step_by(run).rev() {
                attempt(&mut case, &|case| {
                    let records = &mut case.files[file];
                    if records.len() > run {
                        records.drain(start..records.len().min(start + run));
                    }
                });
            }
        }
    }
    case
}
