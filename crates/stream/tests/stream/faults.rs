//! Closures that panic, and declarations that are wrong.

use std::time::Duration;

use downpour_stream::{Aggregator, Pipeline, Record, Stream};
use tempfile::TempDir;

use crate::support::*;

fn unlucky(number: i64) -> i64 {
    assert!(number != 13, "unlucky");
    number
}

/// The output of two batches of pairs, and the records that became dead letters.
fn survivors<U: Record + Ord>(
    declare: impl for<'p> Fn(Stream<'p, (char, i64)>) -> Stream<'p, U>,
) -> (Vec<U>, Vec<String>) {
    let (pipeline, folder) = (virtual_pipeline(), TempDir::new().unwrap());
    let seen = Seen::of("seen", declare(pipeline.batches([vec![('a', 1), ('a', 13), ('b', 2)], vec![('a', 4)]])));
    let outcome = try_run(pipeline, checkpointed(folder.path(), 2)).unwrap();
    let letters = dead_letters(folder.path());
    assert_eq!(outcome.ledger.bad, letters.len() as u64);
    assert!(letters.iter().all(|(_, reason)| reason.contains("unlucky")), "{letters:?}");
    (sorted(seen.all()), letters.into_iter().map(|(record, _)| record).collect())
}

#[test]
fn a_panic_costs_its_record() {
    let lost = || vec!["(a,13)".to_owned()];
    assert_eq!(survivors(|pairs| pairs.map(|(_, number)| unlucky(number))), (vec![1, 2, 4], lost()));
    let siblings = survivors(|pairs| pairs.flat_map(|(_, number)| [number, -number]).map(unlucky));
    assert_eq!(siblings, (vec![-13, -4, -2, -1, 1, 2, 4], lost()));
    let refused =
        survivors(|pairs| pairs.try_map(|(_, number)| if number == 13 { Err("unlucky") } else { Ok(number) }));
    assert_eq!(refused, (vec![1, 2, 4], lost()));
    assert_eq!(
        survivors(|pairs| pairs.reduce_by_key(|a, b| a + unlucky(*b))),
        (vec![('a', 1), ('a', 4), ('b', 2)], lost())
    );
    let chained = Aggregator::count().and(Aggregator::sum_of(|&number| unlucky(number)));
    let totals = survivors(|pairs| pairs.persistent_aggregate("totals", chained.clone()).new_values());
    assert_eq!(totals, (vec![('a', (1, 1)), ('a', (2, 5)), ('b', (1, 2))], lost()));
    let sums = survivors(|pairs| {
        pairs.map_with_state("sums", |_, number, sum| *sum.insert(sum.unwrap_or(0) + unlucky(number))).0
    });
    assert_eq!(sums, (vec![1, 2, 5], lost()));
}

#[test]
fn a_panic_over_many_records_costs_those_and_keeps_the_state() {
    let (states, letters) = survivors(|pairs| {
        let sum = |_: &char, new: &[i64], old: Option<&i64>| {
            Some(old.unwrap_or(&0) + new.iter().copied().map(unlucky).sum::<i64>())
        };
        pairs.update_state_by_key("sums", sum).with_initial([('a', 100)]).snapshots()
    });
    assert_eq!((states, letters), (vec![('a', 100), ('a', 104), ('b', 2), ('b', 2)], vec!["(a,[1, 13])".into()]));
    let batch = ["(a,1)", "(a,13)", "(b,2)"].map(String::from).to_vec();
    let transformed =
        survivors(|pairs| pairs.transform(|_, pairs| pairs.into_iter().map(|pair| unlucky(pair.1)).collect()));
    assert_eq!(transformed, (vec![4], batch.clone()));
    let (_, letters) = survivors(|pairs| {
        pairs.for_each_batch("save", |_, pairs| {
            pairs.into_iter().for_each(|pair| _ = unlucky(pair.1));
            Ok(())
        });
        pairs
    });
    assert_eq!(letters, batch);
}

#[test]
fn wrong_declarations_are_refused_with_their_place() {
    let refused = |declare: fn(&Pipeline, Stream<'_, i64>), text| {
        let pipeline = virtual_pipeline();
        declare(&pipeline, pipeline.batches([vec![1]]));
        assert_says(try_run(pipeline, options(1)), text);
    };
    refused(
        |_, numbers| numbers.window("w", Duration::ZERO, SECOND).count().print(),
        "window at crates/stream/tests/stream/faults.rs:",
    );
    refused(
        |_, numbers| numbers.window("w", Duration::from_secs(1 << 40), SECOND).count().print(),
        "more than 4294967295 batches",
    );
    refused(|_, numbers| numbers.repartition(0).print(), "from 1 to 1024 partitions, not 0");
    refused(|_, numbers| numbers.count_window("w", 2, 0, Aggregator::count()).print(), "must be 1 or more");
    refused(|pipeline, _| pipeline.socket("lines", "localhost").print(), "has no port");
    refused(
        |_, numbers| (0..2).for_each(|_| numbers.for_each_batch("save", |_, _| Ok(()))),
        "two callbacks are named \"save\"",
    );
    refused(|_, numbers| (0..2).for_each(|_| numbers.window("w", SECOND, SECOND).count().print()), "are named \"w\"");
    assert_says(Pipeline::new("test", Duration::from_micros(1500)).build(), "must be whole milliseconds");

    let (one, other) = (virtual_pipeline(), virtual_pipeline());
    one.batches([vec![1]]).union(other.batches([vec![2]])).print();
    assert_says(one.build(), "belongs to another pipeline");
}
