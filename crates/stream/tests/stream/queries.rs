//! DRPC functions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use downpour_engine::query::{Cell, QueryError};
use downpour_engine::{JobHandle, Options};
use downpour_stream::store::{MemoryStore, Stored};
use downpour_stream::{Aggregator, Decimal, Pipeline, Reader};
use tempfile::TempDir;

use crate::support::*;

/// The answer as a DRPC client gets it.
pub fn call(job: &JobHandle, function: &str, arguments: &str) -> Result<String, QueryError> {
    let cell = |cell| match cell {
        Cell::Null => "null".into(),
        Cell::Boolean(value) => value.to_string(),
        Cell::Number(digits) => digits,
        Cell::Text(text) => format!("{text:?}"),
    };
    let row = |row: Vec<Cell>| format!("[{}]", row.into_iter().map(cell).collect::<Vec<_>>().join(","));
    Ok(format!(
        "[{}]",
        job.call(function, arguments, PATIENCE)?.rows.into_iter().map(row).collect::<Vec<_>>().join(",")
    ))
}

#[test]
fn answers_are_tridents_tuples() {
    let pipeline = virtual_pipeline();
    let sales = pipeline.batches([vec![("d1".to_owned(), 12.5), ("d3".to_owned(), 1e7)]]);
    let sales = sales.persistent_aggregate("sales", Aggregator::sum()).reader();
    let every = sales.clone();
    pipeline.query("sales", move |request| {
        let found = sales.get(request, request.args().split_whitespace())?;
        Ok(found.into_iter().map(|found| (request.args().to_owned(), found)).collect::<Vec<_>>())
    });
    pipeline.query("count", move |request| Ok([every.all(request)?.len()]));
    pipeline.query("parse", |request| Ok([(request.args().parse::<Decimal>()?, true, f64::NAN, vec![Some(1), None])]));
    pipeline.query("panic", |request| Ok([request.args().as_bytes()[9]]));
    let job = start(pipeline, Options { stay: true, ..options(3) });
    let handle = job.handle();
    wait_for("the end", || handle.status().finished.then_some(()));

    assert_eq!(call(&handle, "sales", "d1 d2").unwrap(), r#"[["d1 d2","d1",12.5],["d1 d2","d2",null]]"#);
    assert_eq!(call(&handle, "sales", "d3").unwrap(), r#"[["d3","d3",1.0E7]]"#);
    assert_eq!(call(&handle, "sales", "").unwrap(), "[]");
    assert_eq!(call(&handle, "count", "").unwrap(), "[[2]]");
    assert_eq!(call(&handle, "parse", "0.10").unwrap(), "[[0.10,true,null,[1,null]]]");
    let failure = |function, arguments| call(&handle, function, arguments).unwrap_err();
    assert!(matches!(failure("parse", "x"), QueryError::Invalid(why) if why.contains("not a decimal number")));
    assert!(matches!(failure("panic", ""), QueryError::Invalid(why) if why.contains("panicked: index out of bounds")));
    assert!(matches!(failure("sails", ""), QueryError::Unknown(why) if why.contains("count, panic, parse, sales")));
    stop(job);
    assert_eq!(failure("sales", "d1"), QueryError::NotRunning);
}

/// Every batch adds 1 to each of many keys, so an answer from whole batches has one count for all.
pub fn counting_in_step(pipeline: &Pipeline, stored: Option<Stored>, is_over: &Arc<AtomicBool>) {
    let is_over = Arc::clone(is_over);
    let keys = pipeline
        .generate(move |_| if is_over.load(Relaxed) { Vec::new() } else { (0..40).map(|key| (key, ())).collect() });
    let counts: Reader<u32, u64> = match stored {
        Some(stored) => keys.repartition(3).persistent_aggregate_in("counts", stored, Aggregator::count()).reader(),
        None => keys.repartition(3).persistent_aggregate("counts", Aggregator::count()).reader(),
    };
    pipeline.query("counts", move |request| {
        Ok(counts.get(request, 0..40_u32)?.into_iter().map(|(_, count)| count.unwrap_or(0)))
    });
}

pub fn assert_whole_batches(job: &JobHandle) {
    let mut last = 0;
    while last < 60 {
        let counts: Vec<[u64; 1]> = serde_json::from_str(&call(job, "counts", "").unwrap()).unwrap();
        assert!(counts.iter().all(|count| *count == counts[0]) && counts[0][0] >= last, "{counts:?} after {last}");
        last = counts[0][0];
    }
}

#[test]
fn answers_come_from_whole_batches() {
    for stored in [None, Some(Stored::opaque(MemoryStore::default()).cache(10))] {
        let (pipeline, folder, is_over) = (live_pipeline(), TempDir::new().unwrap(), Arc::default());
        counting_in_step(&pipeline, stored, &is_over);
        let job = start(pipeline, checkpointed(folder.path(), 3));
        assert_whole_batches(&job.handle());
        is_over.store(true, Relaxed);
        stop(job);
    }
}
