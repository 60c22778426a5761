//! Random queries over random rows, run as real jobs and checked against a naive interpreter.
//!
//! The interpreter shares no code with the planner or its operators: [`windows`] and [`joins`] list the steps, and
//! [`select`] computes each step's rows from the whole window. `MODEL_SEEDS=100..5000` tries other seeds.

mod case;
mod expect;
mod expr;
mod generate;
mod joins;
mod run;
mod select;
mod shrink;
mod windows;

use std::cell::RefCell;
use std::ops::Range;

use case::Case;
use generate::Topic;
use run::Ran;

const SEEDS: Range<u64> = 0..60;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("MODEL_SEEDS") else { return SEEDS };
    let (start, end) = range.split_once("..").expect("MODEL_SEEDS is a range such as 0..100");
    start.parse().unwrap()..end.parse().unwrap()
}

/// The error shows the case and how the job differs from the interpreter.
fn judge(case: &Case) -> Result<Ran, String> {
    let expected = expect::expect(case);
    let ran = run::run(case).map_err(|error| format!("{case}-- fails\n{error}"))?;
    let dead_letters = [ran.ledger.late, ran.ledger.bad];
    if !expected.allows(&ran.lines) {
        return Err(format!("{case}-- expected\n{}-- actual\n{}", expected.example(), ran.lines.join("\n")));
    }
    match expected.dead_letters {
        Some(counts) if counts != dead_letters => {
            Err(format!("{case}-- late and bad: {dead_letters:?}, not {counts:?}"))
        }
        _ => Ok(ran),
    }
}

fn check(topic: Topic) {
    let (mut with_rows, mut resumed) = (0, 0);
    for seed in seeds() {
        let case = generate::case(topic, seed);
        match judge(&case) {
            Ok(ran) => {
                with_rows += usize::from(!ran.lines.is_empty());
                resumed += usize::from(ran.resumed_midway);
            }
            Err(report) => {
                let report = RefCell::new(report);
                shrink::shrink(case, |case| judge(case).map_err(|smaller| report.replace(smaller)).is_err());
                panic!("{topic:?}, seed {seed}:\n{}", report.into_inner());
            }
        }
    }
    println!("{topic:?}: {with_rows} cases had rows, and {resumed} resumed midway");
    assert!(with_rows >= seeds().count() / 2, "too few cases have any output");
}

#[test]
fn sliding_windows() {
    check(Topic::SlidingWindows);
}

#[test]
fn batch_windows() {
    check(Topic::BatchWindows);
}

#[test]
fn sorted_windows() {
    check(Topic::SortedWindows);
}

#[test]
fn hops_and_sessions() {
    check(Topic::HopsAndSessions);
}

#[test]
fn emit_every() {
    check(Topic::EmitEvery);
}

#[test]
fn joins() {
    check(Topic::Joins);
}

#[test]
fn join_aggregates() {
    check(Topic::JoinAggregates);
}

#[test]
fn within_joins() {
    check(Topic::WithinJoins);
}
