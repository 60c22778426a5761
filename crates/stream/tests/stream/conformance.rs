//! The cases in `tests/conformance/dstream`, which were recorded from Spark. Records are JSON values.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;
use std::time::Duration;

use downpour_stream::{Pipeline, Record, Stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

type Values<'p> = Stream<'p, Value>;

fn case(name: &str) -> Value {
    serde_json::from_slice(&fs::read(repository(&format!("tests/conformance/dstream/{name}.json"))).unwrap()).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn time(value: &Value) -> Duration {
    Duration::from_millis(value.as_u64().unwrap())
}

fn typed<T: Record>(stream: Values<'_>) -> Stream<'_, T> {
    stream.map(|value| serde_json::from_value(value).unwrap())
}

fn numbers(stream: Values<'_>) -> Stream<'_, (Value, i64)> {
    typed(stream)
}

fn pairs(stream: Values<'_>) -> Stream<'_, (Value, Value)> {
    typed(stream)
}

fn values<T: Record>(stream: Stream<'_, T>) -> Values<'_> {
    stream.map(|record| json!(record))
}

/// Java's rule: empty pieces at the end are dropped, unless the text is empty.
fn split(pattern: &regex::Regex, text: &str) -> Vec<Value> {
    let mut pieces: Vec<&str> = pattern.split(text).collect();
    while !text.is_empty() && pieces.pop_if(|piece| piece.is_empty()).is_some() {}
    pieces.into_iter().map(Value::from).collect()
}

struct Program<'p> {
    pipeline: &'p Pipeline,
    case: &'p Value,
    /// Each call of the function of `updateStateByKey`, as its key, new values and old state.
    calls: Arc<Mutex<Vec<Value>>>,
}

impl<'p> Program<'p> {
    fn stream(&self, input: &str, operations: &[Value], name: &str) -> Values<'p> {
        let mut stream =
            self.pipeline.batches(list(&self.case["inputs"][input]).iter().map(|batch| list(batch).to_vec()));
        for (index, operation) in operations.iter().enumerate() {
            let next = operations.get(index + 1).unwrap_or(&Value::Null);
            stream = self.apply(stream, operation, next, &format!("{name} {index}"));
        }
        stream
    }

    fn apply(&self, stream: Values<'p>, op: &Value, next: &Value, name: &str) -> Values<'p> {
        let other = || self.stream(op["other"].as_str().unwrap(), list(&op["other_operations"]), "other");
        let (length, slide, has_inverse) =
            (|| time(&op["window_ms"]), || time(&op["slide_ms"]), op["inverse"] == "subtract");
        let (add, subtract) = (|a: &i64, b: &i64| a + b, |a: &i64, b: &i64| a - b);
        match (op["op"].as_str().unwrap(), op["fn"].as_str().unwrap_or_default()) {
            ("flatMap", "split") => {
                let pattern = regex::Regex::new(op["pattern"].as_str().unwrap()).unwrap();
                stream.flat_map(move |line| split(&pattern, line.as_str().unwrap()))
            }
            ("map", "pair_with_one") => stream.map(|word| json!([word, 1])),
            ("map", "key_by_remainder") => {
                let divisor = op["divisor"].as_i64().unwrap();
                stream.map(move |number| json!([number.as_i64().unwrap() % divisor, number]))
            }
            ("transform", "drop_listed") => {
                let listed = list(&op["list"]).to_vec();
                stream.transform(move |_, words| words.into_iter().filter(|word| !listed.contains(word)).collect())
            }
            ("count", _) => values(stream.count()),
            ("countByValue", _) => values(stream.count_by_value()),
            ("reduce", "add") => values(typed(stream).reduce(add)),
            ("reduceByKey", "add") => values(numbers(stream).reduce_by_key(add)),
            ("union", _) => stream.union(other()),
            ("join", _) => values(pairs(stream).join(pairs(other()))),
            ("leftOuterJoin", _) => values(pairs(stream).left_outer_join(pairs(other()))),
            ("rightOuterJoin", _) => values(pairs(stream).right_outer_join(pairs(other()))),
            ("fullOuterJoin", _) => values(pairs(stream).full_outer_join(pairs(other()))),
            ("cogroup", _) => values(pairs(stream).cogroup(pairs(other()))),
            ("window", _) => stream.window(name, length(), slide()).records(),
            ("countByWindow", _) => values(stream.window(name, length(), slide()).count()),
            ("countByValueAndWindow", _) => values(stream.window(name, length(), slide()).count_by_value()),
            ("groupByKeyAndWindow", _) => values(pairs(stream).window(name, length(), slide()).group_by_key()),
            ("reduceByWindow", "add") => {
                let window = typed(stream).window(name, length(), slide());
                values(if has_inverse { window.reduce_with_inverse(add, subtract) } else { window.reduce(add) })
            }
            ("reduceByKeyAndWindow", "add") => {
                let (window, keeps_zero) = (numbers(stream).window(name, length(), slide()), op["filter"].is_null());
                values(if has_inverse {
                    window.reduce_by_key_with_inverse(add, subtract, move |&sum| keeps_zero || sum != 0)
                } else {
                    window.reduce_by_key(add)
                })
            }
            ("updateStateByKey", "running_sum" | "sum_or_drop") => self.update_state(stream, op, next, name),
            ("mapWithState", "sum_remove_on_negative") => {
                let (mapped, state) = numbers(stream).map_with_state(name, |key, value, sum: &mut Option<i64>| {
                    if value < 0 {
                        json!([key, "removed", sum.take()])
                    } else {
                        json!([key, "updated", *sum.insert(sum.unwrap_or(0) + value)])
                    }
                });
                let state = state.expire(time(&op["timeout_ms"]), time(&op["checkpoint_interval_ms"]));
                if next["op"] == "stateSnapshots" {
                    values(state.snapshots())
                } else {
                    mapped.union(state.expired().map(|(key, sum)| json!([key, "timeout", sum])))
                }
            }
            ("print", _) => {
                typed::<(String, i64)>(stream).print_first(op["num"].as_u64().unwrap_or(10) as usize);
                stream
            }
            ("foreachRDD", "visit_with_foreachPartition") => stream,
            ("foreachRDD", "visit_with_mapPartitions_only") => {
                let _unread: Values<'_> = stream.map_partitions(|_, _| panic!("only what leads to an output runs"));
                stream.filter(|_| false)
            }
            // These belong to the operation before, or to the test itself.
            ("stateSnapshots" | "checkpoint" | "saveAsTextFiles" | "start", _) => stream,
            unknown => panic!("no such operation: {unknown:?}"),
        }
    }

    fn update_state(&self, stream: Values<'p>, op: &Value, next: &Value, name: &str) -> Values<'p> {
        let (high, low) = (op["drop_if_total_at_least"].as_i64(), op["drop_if_idle_and_total_below"].as_i64());
        let calls = Arc::clone(&self.calls);
        let state = numbers(stream).update_state_by_key(name, move |key, new, old: Option<&i64>| {
            calls.lock().push(json!([key, new, old]));
            let total = old.unwrap_or(&0) + new.iter().sum::<i64>();
            let is_dropped =
                high.is_some_and(|high| total >= high) || new.is_empty() && low.is_some_and(|low| total < low);
            (!is_dropped).then_some(total)
        });
        let state =
            state.with_initial(list(&op["initial"]).iter().map(|pair| (pair[0].clone(), pair[1].as_i64().unwrap())));
        // All that remains of Spark's interval between checkpoints is that it times the sweeps.
        let state =
            if next["op"] == "checkpoint" { state.expire(Duration::MAX, time(&next["interval_ms"])) } else { state };
        values(state.snapshots())
    }
}

fn pipeline_for(case: &Value) -> Pipeline {
    Pipeline::new("case", time(&case["batch_interval_ms"])).starting_at(0)
}

fn declare<'p>(pipeline: &'p Pipeline, case: &'p Value, output: &Value) -> (Values<'p>, Arc<Mutex<Vec<Value>>>) {
    let program = Program { pipeline, case, calls: Arc::default() };
    (program.stream(output["input"].as_str().unwrap_or("main"), list(&output["operations"]), "main"), program.calls)
}

fn multiset(records: &[Value]) -> Vec<String> {
    sorted(records.iter().map(Value::to_string).collect())
}

fn expected(output: &Value) -> BTreeMap<u64, Vec<String>> {
    list(&output["batches"])
        .iter()
        .map(|batch| (batch["batch"].as_u64().unwrap(), multiset(list(&batch["records"]))))
        .collect()
}

fn actual(seen: &Seen<Value>) -> BTreeMap<u64, Vec<String>> {
    seen.0.lock().iter().map(|(&number, records)| (number, multiset(records))).collect()
}

fn check_output(case: &Value, output: &Value, threads: usize) {
    let (screen, folder) = (Screen::default(), TempDir::new().unwrap());
    let pipeline = pipeline_for(case).printing_to(screen.clone());
    let ((stream, calls), first) = (declare(&pipeline, case, output), &output["operations"][0]);
    if first["op"] == "saveAsTextFiles" {
        let prefix = folder.path().join(first["prefix"].as_str().unwrap());
        let suffix = first["suffix"].as_str().unwrap_or_default();
        typed::<(String, i64)>(stream).save_as_text_files(prefix.to_str().unwrap(), suffix);
    }
    let seen = Seen::of("seen", stream);
    assert_eq!(try_run(pipeline, options(threads)).unwrap().ledger.bad, 0);

    let (name, mut wanted) = (&output["name"], expected(output));
    if let Some(lines) = output["stdout_lines"].as_array() {
        assert_eq!(screen.text().lines().collect::<Vec<_>>(), *lines);
    } else if output["files"].is_object() {
        let folders = fs::read_dir(folder.path()).unwrap();
        let files = folders.flat_map(|batch| fs::read_dir(batch.unwrap().path()).unwrap()).map(|file| {
            let path = file.unwrap().path();
            (path.strip_prefix(folder.path()).unwrap().display().to_string(), fs::read_to_string(path).unwrap())
        });
        assert_eq!(json!(files.collect::<BTreeMap<_, _>>()), output["files"]);
    } else if output["observe"] == "function_calls" {
        // A key's calls are in the order of the batches, which threads need not keep among themselves.
        let by_key = |mut calls: Vec<Value>| {
            calls.sort_by_key(|call| call[0].to_string());
            calls
        };
        let wanted = list(&output["batches"]).iter().flat_map(|batch| list(&batch["records"])).cloned().collect();
        assert_eq!(by_key(calls.lock().clone()), by_key(wanted));
    } else {
        // Where Spark fails, the window is empty.
        wanted.extend(output["spark_fails_at_batch"].as_u64().map(|number| (number, Vec::new())));
        assert_eq!(actual(&seen), wanted, "{name} on {threads} threads");
    }
}

macro_rules! cases {
    ($($test:ident $file:literal)*) => {$(
        #[test]
        fn $test() {
            let case = case($file);
            assert!(!list(&case["outputs"]).is_empty());
            for output in list(&case["outputs"]) {
                [1, 3].into_iter().for_each(|threads| check_output(&case, output, threads));
            }
        }
    )*};
}

cases! {
    word_count "01-word-count"
    running_word_count "02-running-word-count"
    transform_blacklist "04-transform-blacklist"
    window_word_count "05-window-word-count"
    outputs "06-outputs"
    inverse_reduce "07-inverse-reduce"
    update_state_drop "08-update-state-drop"
    joins "09-joins"
    counts_and_windows "10-counts-and-windows"
    map_with_state "11-map-with-state"
}

/// On the virtual clock one checkpoint may cover several batches, so those before the third may also come again.
#[test]
fn restart_from_checkpoint() {
    let case = case("03-restart-from-checkpoint");
    let (last, [first, second]) =
        (case["restart"]["stop_after_batch"].as_u64().unwrap(), [0, 1].map(|run| &case["outputs"][run]));
    for threads in [1, 3] {
        let folder = TempDir::new().unwrap();
        let run = |output, fails_at| {
            let pipeline = pipeline_for(&case);
            let stream = declare(&pipeline, &case, output).0;
            let seen = Seen::of("seen", stream);
            stream.for_each_batch(
                "crash",
                move |batch, _| if batch.number == fails_at { Err("a crash".into()) } else { Ok(()) },
            );
            (try_run(pipeline, checkpointed(folder.path(), threads)), actual(&seen))
        };
        let (outcome, seen) = run(first, last);
        assert_says(outcome, "a crash");
        assert_eq!(seen, expected(first));
        let (outcome, mut seen) = run(second, 0);
        assert!(outcome.unwrap().finished);
        assert_eq!(seen.split_off(&last), expected(second));
        assert!(seen.iter().all(|(number, records)| expected(first)[number] == *records));
    }
}

#[test]
fn validation() {
    let case = case("12-validation");
    for check in list(&case["checks"]) {
        let name = check["name"].as_str().unwrap();
        // Building consumes a pipeline, so these do not compile; its documentation tests that.
        if ["operation_after_start", "start_after_stop"].contains(&name) {
            continue;
        }
        let pipeline = pipeline_for(&case);
        let _ = declare(&pipeline, &case, check);
        match check["spark_message_contains"].as_str() {
            // No folder needs to be set: there is a default.
            None | Some("checkpoint directory has not been set") => assert!(pipeline.build().is_ok(), "{name}"),
            Some("different slide durations") => assert_says(pipeline.build(), "different slides, 2s and 4s"),
            Some("No output operations") => assert_says(pipeline.build(), "has no output"),
            Some(_) => assert_says(pipeline.build(), "must be a multiple of the stream's slide"),
        }
    }
}
