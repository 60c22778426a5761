//! Keeps the manual true and complete.

use downpour_cql_expr::{ForeignAggregate, function_names};

use crate::cases::outcome;

const PAGE: &str = include_str!("../../../../docs/cql-expressions.md");

#[test]
fn every_example_holds() {
    let pieces: Vec<&str> = PAGE.split('`').collect();
    let examples: Vec<&[&str]> = pieces.windows(3).filter(|three| three[1] == " → ").collect();
    assert_eq!(examples.len(), PAGE.matches('→').count());
    for example in examples {
        let actual = outcome(&example[0].replace("\\|", "|"), "UTC");
        let shown = actual.split_once(" :: ").or(actual.split_once(": ")).map_or(&*actual, |(shown, _)| shown);
        assert_eq!(shown, example[2], "{} gives {actual}", example[0]);
    }
}

#[test]
fn every_scalar_function_is_named() {
    let of_queries = ["avg", "count", "max", "min", "sum", "previous", "rank", "row_number", "split", "unnest"];
    let mut missing = function_names();
    missing.retain(|name| !ForeignAggregate::is_name(name) && !of_queries.contains(&name.as_str()));
    missing.retain(|name| !PAGE.contains(&format!("`{name}`")) && !PAGE.contains(&format!("`{name}(")));
    assert_eq!(missing, [""; 0]);
}
