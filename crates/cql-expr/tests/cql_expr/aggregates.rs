//! DataFusion's aggregates, and their saved states.

use downpour_cql_expr::{Expr, ForeignAccumulator, ForeignAggregate, function_names};
use downpour_formats::{Type, Zone};

use crate::harness::{Table, show};

/// Each with its arguments, and its value over all the rows of [`table`].
const CALLS: &[(&str, &[&str], &str)] = &[
    ("any_value", &["n"], "1.50"),
    ("approx_distinct", &["s"], "3"),
    ("approx_median", &["x"], "4.0"),
    ("approx_percentile_cont", &["x", "1.0"], "7.0"),
    ("approx_percentile_cont_with_weight", &["x", "y", "1.0"], "7.0"),
    ("array_agg", &["s"], "[a, b, a, c]"),
    ("bit_and", &["x"], "1"),
    ("bit_or", &["x"], "7"),
    ("bit_xor", &["x"], "0"),
    ("bool_and", &["x > 1"], "false"),
    ("bool_or", &["x > 1"], "true"),
    ("corr", &["y", "x"], "1.0"),
    ("covar_pop", &["y", "x"], "10.0"),
    ("covar_samp", &["y", "x"], "13.333333333333334"),
    ("first_value", &["s"], "a"),
    ("last_value", &["n"], "4"),
    ("median", &["x"], "4.0"),
    ("nth_value", &["s", "2"], "b"),
    ("percentile_cont", &["x", "0.25"], "2.5"),
    ("regr_avgx", &["y", "x"], "4.0"),
    ("regr_avgy", &["y", "x"], "8.0"),
    ("regr_count", &["y", "x"], "4"),
    ("regr_intercept", &["y", "x"], "0.0"),
    ("regr_r2", &["y", "x"], "1.0"),
    ("regr_slope", &["y", "x"], "2.0"),
    ("regr_sxx", &["y", "x"], "20.0"),
    ("regr_sxy", &["y", "x"], "40.0"),
    ("regr_syy", &["y", "x"], "80.0"),
    ("stddev", &["x"], "2.581988897471611"),
    ("stddev_pop", &["x"], "2.23606797749979"),
    ("string_agg", &["s", "'-'"], "a-b-a-c"),
    ("var", &["x"], "6.666666666666667"),
    ("var_pop", &["x"], "5.0"),
];

fn table() -> Table {
    Table::new(5, "UTC")
        .with("x", Type::Int, &["1", "3", "NULL", "5", "7"])
        .with("y", Type::Double, &["2", "6", "NULL", "10", "14"])
        .with("n", Type::AnyDecimal, &["1.50", "2", "NULL", "3", "4"])
        .with("s", Type::String, &["a", "b", "NULL", "a", "c"])
}

fn find(name: &str, arguments: &[&str]) -> ForeignAggregate {
    let arguments: Vec<Expr> = arguments.iter().map(|text| table().bind(text).unwrap()).collect();
    ForeignAggregate::find(name, &arguments).unwrap().unwrap()
}

fn rows(aggregate: &ForeignAggregate, start: usize, count: usize) -> Vec<arrow_array::ArrayRef> {
    aggregate.arguments().iter().map(|argument| table().slice(start, count).array(argument)).collect()
}

fn value(aggregate: &ForeignAggregate, state: &ForeignAccumulator) -> String {
    state.value().map_or_else(|why| why, |array| show(&array, aggregate.result_type(), 0, &Zone::default()))
}

#[test]
fn reading_saving_and_merging_change_nothing() {
    let mut wrong = Vec::new();
    for (name, arguments, expected) in CALLS {
        let aggregate = find(name, arguments);
        let (mut whole, mut merged) = (aggregate.accumulator(), aggregate.accumulator());
        for (start, count) in [(0, 0), (0, 2), (2, 1), (3, 2)] {
            let (mut part, mut saved) = (aggregate.accumulator(), Vec::new());
            part.add(&rows(&aggregate, start, count));
            part.save(&mut saved);
            merged.merge(&saved);
            whole.add(&rows(&aggregate, start, count));
            whole.value().unwrap();
            whole.save(&mut Vec::new());
        }
        let actual = [value(&aggregate, &whole), value(&aggregate, &merged)];
        wrong.extend((actual != [*expected; 2]).then_some((name, actual)));
    }
    assert_eq!(wrong, []);
}

#[test]
fn every_aggregate_has_a_case() {
    let aliases = ["covar", "quantile_cont", "stddev_samp", "var_population", "var_samp", "var_sample"];
    let mut names = function_names();
    names.retain(|name| ForeignAggregate::is_name(name) && !aliases.contains(&name.as_str()));
    assert_eq!(names, CALLS.iter().map(|call| call.0).collect::<Vec<_>>());
}

#[test]
fn a_median_forgets_the_rows_that_leave() {
    let aggregate = find("median", &["x"]);
    let mut state = aggregate.accumulator();
    state.add(&rows(&aggregate, 0, 5));
    assert!(state.can_remove() && !find("stddev", &["x"]).accumulator().can_remove());
    state.remove(&rows(&aggregate, 0, 3));
    assert_eq!(value(&aggregate, &state), "6.0");
    state.remove(&rows(&aggregate, 3, 2));
    assert_eq!(value(&aggregate, &state), "NULL");
}

#[test]
fn a_stored_state_still_loads_and_a_damaged_one_says_so() {
    let aggregate = find("var_pop", &["x"]);
    let stored = std::fs::read("tests/cql_expr/cases/var_pop.state").unwrap();
    for (bytes, expected) in [(&stored[..], "5.0"), (&stored[..40], "var_pop: the saved state is damaged")] {
        let mut state = aggregate.accumulator();
        state.merge(bytes);
        assert_eq!(value(&aggregate, &state), expected);
    }
}
