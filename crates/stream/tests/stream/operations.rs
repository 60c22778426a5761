//! Each of Trident's operations, and those of Spark's that no recorded case has.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use downpour_stream::{Aggregator, Decimal, Stream};
use parking_lot::Mutex;

use crate::support::*;

const NUMBERS: &[&[i64]] = &[&[3, 1, 4, 1, 5], &[], &[9, 2, 6]];

fn glom<T: downpour_stream::Record>(stream: Stream<'_, T>) -> Stream<'_, (usize, Vec<T>)> {
    stream.map_partitions(|partition, records| vec![(partition, records)])
}

fn by_parity(numbers: Stream<'_, i64>) -> Stream<'_, (i64, i64)> {
    numbers.map(|number| (number % 2, number))
}

fn listing() -> Aggregator<i64, Vec<i64>> {
    Aggregator::reducer(Vec::new(), |list, &number| list.push(number))
}

#[test]
fn each_emits_any_number_and_filter_keeps_or_drops() {
    let each =
        results(NUMBERS, |numbers| numbers.each(|number, out| out.extend((4..number).map(|step| (number, step)))));
    assert_eq!(each, [vec![(5, 4)], vec![], vec![(9, 4), (9, 5), (9, 6), (9, 7), (9, 8), (6, 4), (6, 5)]]);
    assert_eq!(results(NUMBERS, |numbers| numbers.filter(|number| number % 2 == 0)), [vec![4], vec![], vec![2, 6]]);
}

#[test]
fn map_and_flat_map_replace_and_inspect_only_looks() {
    let sum = Arc::new(AtomicI64::new(0));
    let mapped = results(NUMBERS, |numbers| {
        let sum = Arc::clone(&sum);
        let pairs = by_parity(numbers.inspect(move |&number| _ = sum.fetch_add(number, Relaxed)));
        let pairs = pairs.map_values(|number| number * 10).flat_map_values(|number| (number > 40).then_some(number));
        pairs.map(|(_, number)| number).flat_map(|number| [number, -number])
    });
    assert_eq!(mapped, [vec![50, -50], vec![], vec![90, -90, 60, -60]]);
    assert_eq!(sum.load(Relaxed), 2 * 31);
}

#[test]
fn repartitionings() {
    let shuffled = results(NUMBERS, |numbers| glom(numbers.repartition(2)));
    assert_eq!(shuffled[0], [(0, vec![3, 4, 5]), (1, vec![1, 1])]);
    assert_eq!(shuffled[1], [(0, vec![]), (1, vec![])]);
    let by_key = results(NUMBERS, |numbers| {
        glom(numbers.partition_by(7, |number| number % 2)).filter(|(_, all)| !all.is_empty())
    });
    assert_eq!(sorted(by_key[0].iter().map(|(_, all)| all.clone()).collect()), [vec![3, 1, 1, 5], vec![4]]);
    let everywhere = results(NUMBERS, |numbers| glom(numbers.partition_with(2, |_| 0..2)));
    assert_eq!(everywhere[2], [(0, vec![9, 2, 6]), (1, vec![9, 2, 6])]);
    let custom = results(NUMBERS, |numbers| glom(numbers.partition_with(4, |&number| [number as usize / 3])));
    assert_eq!(custom[2], [(0, vec![2]), (1, vec![]), (2, vec![6]), (3, vec![9])]);
}

#[test]
fn global_batch_global_and_identity() {
    assert_eq!(results(NUMBERS, |numbers| glom(numbers.repartition(3).repartition(1)))[2], [(0, vec![9, 2, 6])]);
    let turns = results(NUMBERS, |numbers| glom(numbers.partition_by_batch(3)).filter(|(_, all)| !all.is_empty()));
    assert_eq!(turns, [vec![(1, vec![3, 1, 4, 1, 5])], vec![], vec![(0, vec![9, 2, 6])]]);
    let kept = results(NUMBERS, |numbers| glom(numbers.repartition(2).map(|number| -number)));
    assert_eq!(kept[2], [(0, vec![-9, -6]), (1, vec![-2])]);
}

#[test]
fn aggregates_give_their_zero_for_an_empty_batch_or_partition() {
    let partial = results(NUMBERS, |numbers| numbers.repartition(2).partition_aggregate(Aggregator::sum()));
    assert_eq!(partial, [[12, 2], [0, 0], [15, 2]]);
    assert_eq!(results(NUMBERS, |numbers| numbers.repartition(2).aggregate(Aggregator::sum())), [[14], [0], [17]]);
    assert_eq!(results(NUMBERS, |numbers| numbers.aggregate(listing()).flat_map(|all| all)), NUMBERS);
    let prices = ["12.30", "0.1", "-2"].map(|price| price.parse::<Decimal>().unwrap());
    let sums = results(&[&prices, &[]], |prices| prices.aggregate(Aggregator::sum()).map(|sum| sum.to_string()));
    assert_eq!(sums, [["10.40"], ["0"]]);
}

#[test]
fn groups_give_nothing_for_absent_keys() {
    let counts = sorted_results(NUMBERS, |numbers| by_parity(numbers).aggregate_by_key(Aggregator::count()));
    assert_eq!(counts, [vec![(0, 1), (1, 4)], vec![], vec![(0, 2), (1, 1)]]);
    let lists = sorted_results(NUMBERS, |numbers| by_parity(numbers).aggregate_by_key(listing()));
    assert_eq!(lists[0], [(0, vec![4]), (1, vec![3, 1, 1, 5])]);
    assert_eq!(sorted_results(NUMBERS, |numbers| by_parity(numbers).group_by_key()), lists);
}

#[test]
fn chained_aggregates_stand_side_by_side() {
    let both = results(NUMBERS, |numbers| numbers.aggregate(Aggregator::count().and(Aggregator::sum())));
    assert_eq!(both, [[(5, 14)], [(0, 0)], [(3, 17)]]);
    let crossed = results(NUMBERS, |numbers| {
        let chained = numbers.aggregate(Aggregator::count().and(listing()));
        chained.each(|(count, all), out| out.extend(all.into_iter().map(|number| (count, number))))
    });
    assert_eq!(crossed[1..], [vec![], vec![(3, 9), (3, 2), (3, 6)]]);
}

#[test]
fn extremes_are_whole_records() {
    let by_value = |a: &(i64, i64), b: &(i64, i64)| a.1.cmp(&b.1);
    let least =
        results(NUMBERS, |numbers| by_parity(numbers).repartition(2).partition_aggregate(Aggregator::min_by(by_value)));
    assert_eq!(least, [vec![(1, 3), (1, 1)], vec![], vec![(0, 6), (0, 2)]]);
    let greatest = results(NUMBERS, |numbers| by_parity(numbers).aggregate(Aggregator::max_by(by_value)));
    assert_eq!(greatest, [vec![(1, 5)], vec![], vec![(1, 9)]]);
    let odd_first = |a: &i64, b: &i64| (b % 2).cmp(&(a % 2));
    let first = results(NUMBERS, |numbers| numbers.repartition(3).aggregate(Aggregator::first_by(3, odd_first)));
    assert_eq!(first, [[vec![1, 1, 3]], [vec![]], [vec![9, 2, 6]]]);
}

#[test]
fn persistent_aggregates_and_their_new_values() {
    let sums = sorted_results(NUMBERS, |numbers| {
        by_parity(numbers).persistent_aggregate("sums", Aggregator::sum()).new_values()
    });
    assert_eq!(sums, [vec![(0, 4), (1, 10)], vec![], vec![(0, 12), (1, 19)]]);
    let global = results(NUMBERS, |numbers| {
        numbers.map(|number| ((), number)).persistent_aggregate("all", listing()).snapshots()
    });
    assert_eq!(global[1..], [[((), vec![3, 1, 4, 1, 5])], [((), vec![3, 1, 4, 1, 5, 9, 2, 6])]]);
}

#[test]
fn partition_persist_gets_each_partition_with_its_transaction() {
    let (pipeline, calls) = (virtual_pipeline(), Arc::new(Mutex::new(Vec::new())));
    let (numbers, shared) = (pipeline.batches([vec![1, 2, 3], vec![4]]), Arc::clone(&calls));
    numbers.repartition(2).for_each_partition("persist", move |batch, partition, records: Vec<i64>| {
        shared.lock().push((batch.number, batch.time, partition, records));
        Ok(())
    });
    try_run(pipeline, options(3)).unwrap();
    let wanted = [(1, 1000, 0, vec![1, 3]), (1, 1000, 1, vec![2]), (2, 2000, 0, vec![4]), (2, 2000, 1, vec![])];
    assert_eq!(*calls.lock(), wanted);
}

#[test]
fn a_state_query_sees_the_same_batch() {
    let found = results_with(NUMBERS, sorted, |pipeline, numbers| {
        let sums = by_parity(numbers).persistent_aggregate("sums", Aggregator::sum());
        pipeline.batches([vec![(1, 'a'), (7, 'b')], vec![(0, 'c')], vec![(0, 'd'), (0, 'e')]]).look_up(sums)
    });
    assert_eq!(found[..2], [vec![(1, ('a', Some(10))), (7, ('b', None))], vec![(0, ('c', Some(4)))]]);
    assert_eq!(found[2], [(0, ('d', Some(12))), (0, ('e', Some(12)))]);

    let pipeline = virtual_pipeline();
    let sums = by_parity(pipeline.batches([vec![1]])).persistent_aggregate("sums", Aggregator::sum());
    sums.new_values().look_up(sums).print();
    assert_says(pipeline.build(), "comes from the state that it looks up");
}

#[test]
fn merge_join_and_multi_reduce() {
    assert_eq!(results(NUMBERS, |numbers| numbers.map(|number| -number).union(numbers))[2], [-9, -2, -6, 9, 2, 6]);
    let joined = sorted_results(NUMBERS, |numbers| {
        let evens = numbers.filter(|number| number % 2 == 0).map(|number| (number, ()));
        numbers.map(|number| (number, None::<i64>)).left_outer_join(evens).window("kept", SECOND, SECOND).records()
    });
    assert_eq!(joined[2], [(2, (None, Some(()))), (6, (None, Some(()))), (9, (None, None))]);
    let sizes = results(NUMBERS, |numbers| {
        numbers.transform_with(numbers.count(), |batch, numbers, counts| vec![(batch.time, numbers.len(), counts[0])])
    });
    assert_eq!(sizes, [[(1000, 5, 5)], [(2000, 0, 0)], [(3000, 3, 3)]]);
}

#[test]
fn windows_by_count_and_by_time_are_for_each_partition() {
    let sliding = results(NUMBERS, |numbers| numbers.count_window("last", 3, 2, listing()));
    assert_eq!(sliding, [vec![vec![3, 1], vec![1, 4, 1]], vec![], vec![vec![1, 5, 9], vec![9, 2, 6]]]);
    let tumbling =
        sorted_results(NUMBERS, |numbers| numbers.repartition(2).count_window("last", 2, 2, Aggregator::sum()));
    assert_eq!(tumbling, [vec![2, 7], vec![], vec![14]]);
    let timed = results(NUMBERS, |numbers| {
        numbers.repartition(2).window("last", 3 * SECOND, SECOND).records().partition_aggregate(listing())
    });
    assert_eq!(timed[2], [vec![3, 4, 5, 9, 6], vec![1, 1, 2]]);
    assert_eq!(
        results(NUMBERS, |numbers| numbers.window("last", SECOND, SECOND).aggregate(Aggregator::sum())),
        [[14], [0], [17]]
    );
}

#[test]
fn every_kind_of_window_equals_a_recount() {
    let mut random = seeded();
    for _ in 0..6 {
        let (length, slide) = (random.usize(1..6), random.usize(1..5));
        let mut batch = |_| (0..random.usize(..4)).map(|_| (random.u8(..3), random.i64(1..9))).collect();
        let input: Vec<Vec<(u8, i64)>> = (0..16).map(&mut batch).collect();
        let recount = |end: usize| {
            let sum = |key| {
                input[end.saturating_sub(length)..end]
                    .concat()
                    .iter()
                    .filter(|pair| pair.0 == key)
                    .map(|pair| pair.1)
                    .sum()
            };
            (0..3).map(|key| (key, sum(key))).filter(|&(_, sum)| sum > 0).collect::<Vec<(u8, i64)>>()
        };
        let pipeline = virtual_pipeline();
        let stream = pipeline.batches(input.clone());
        let window = |name| stream.window(name, SECOND * length as u32, SECOND * slide as u32);
        let seen = [
            Seen::of("a", window("panes").reduce_by_key(|a, b| a + b)),
            Seen::of("b", window("inverse").reduce_by_key_with_inverse(|a, b| a + b, |a, b| a - b, |&sum| sum != 0)),
            Seen::of("c", window("records").aggregate_by_key(Aggregator::reducer(0, |sum, value| *sum += value))),
        ];
        try_run(pipeline, options(2)).unwrap();
        let wanted: Vec<_> = (slide..=16).step_by(slide).map(recount).collect();
        for seen in seen {
            assert_eq!(seen.batches().into_iter().map(sorted).collect::<Vec<_>>(), wanted, "{length} every {slide}");
        }
    }
}

#[test]
fn a_broadcast_is_refreshed_and_outlives_a_failed_load() {
    let scaled = results_with(
        &[&[1, 2], &[1], &[1], &[1], &[1], &[1], &[1]],
        |batch| batch,
        |pipeline, numbers| {
            let mut loads = [Ok(10), Ok(20), Err("down".into()), Ok(40)].into_iter();
            let factor = pipeline.broadcast(2 * SECOND, move || loads.next().unwrap());
            numbers.repartition(3).each_with(factor, |number: i64, factor, out| out.emit(number * factor))
        },
    );
    assert_eq!(scaled.concat(), [10, 20, 10, 20, 20, 20, 20, 40]);

    let pipeline = virtual_pipeline();
    let never = pipeline.broadcast::<i64>(SECOND, || Err("no such table".into()));
    pipeline.batches([vec![1]]).each_with(never, |number: i64, _, out| out.emit(number)).print();
    assert_says(try_run(pipeline, options(1)), "no such table");
}

#[test]
fn a_forked_stream_runs_its_closures_once() {
    let (pipeline, calls) = (virtual_pipeline(), Arc::new(AtomicI64::new(0)));
    let counted = Arc::clone(&calls);
    let numbers = pipeline.batches([vec![1, 2]]).inspect(move |_| _ = counted.fetch_add(1, Relaxed));
    let (doubled, total) =
        (Seen::of("a", numbers.map(|number| number * 2)), Seen::of("b", numbers.reduce(|a, b| a + b)));
    try_run(pipeline, options(2)).unwrap();
    assert_eq!((doubled.all(), total.all(), calls.load(Relaxed)), (vec![2, 4], vec![3], 2));
}
