//! What earlier releases stored must still open. Never write a fixture again: add another.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use downpour_stream::store::{MemoryStore, Store};
use downpour_stream::{Aggregator, Decimal, Pipeline};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::recovery::{Journal, keep_everything};
use crate::support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Unit,
    Newtype(Option<Option<()>>),
    Tuple(i128, u128),
    Struct { text: String, list: Vec<f32> },
}

type Everything = (Vec<Shape>, BTreeMap<i8, (bool, char)>, f64, Decimal, std::ffi::CString, serde_json::Value);

fn everything() -> Everything {
    let shapes = vec![
        Shape::Unit,
        Shape::Newtype(Some(None)),
        Shape::Newtype(Some(Some(()))),
        Shape::Tuple(i128::MIN, u128::MAX),
        Shape::Struct { text: "长".repeat(30), list: vec![0.5] },
    ];
    let map = [(-1, (true, 'é')), (127, (false, 'x'))].into();
    (shapes, map, 1e7, "1.50".parse().unwrap(), c"ab".into(), serde_json::json!({"a": [1, null, 2.5]}))
}

/// The program whose checkpoint the fixture is. It crashed while the outputs of its fifth batch were being made.
fn program(journal: &Journal, store: &MemoryStore, screen: &Screen) -> Pipeline {
    let pipeline = virtual_pipeline().printing_to(screen.clone());
    let batch =
        |number: i64| (0..number % 4).map(|at| (format!("k{}", (number * 7 + at) % 9), number % 5 - at)).collect();
    let pairs = pipeline.batches((1..=150).map(batch));
    keep_everything(pairs, journal, store);
    pairs.print();
    let once = pipeline.batches([vec![(everything(), everything())]]);
    journal.record(
        "kept",
        once.persistent_aggregate("kept", Aggregator::reduce(|_, new: &Everything| new.clone())).snapshots().count(),
    );
    pipeline
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

#[test]
fn the_first_format_of_state_prepared_output_and_owners_resumes() {
    let (fixture, folder) = (repository("crates/stream/tests/fixtures/1"), TempDir::new().unwrap());
    copy_folder(&fixture.join("checkpoint"), folder.path());
    let (owner, values): (String, BTreeMap<String, String>) =
        serde_json::from_slice(&fs::read(fixture.join("store.json")).unwrap()).unwrap();
    let (journal, mut store, screen): (Journal, MemoryStore, Screen) = Default::default();
    assert!(store.claim(None, &owner).unwrap());
    values.iter().for_each(|(key, value)| store.insert(key, value));
    let pipeline = program(&journal, &store, &screen);
    pipeline.batches([vec![()]]).for_each_batch("crash", |_, _| Ok(()));
    let job = start(pipeline, checkpointed(folder.path(), 3));
    assert!(job.resumed().is_some_and(|resumed| !resumed.finished) && job.wait().unwrap().finished);

    let (whole_journal, whole_store, whole_screen) = Default::default();
    try_run(program(&whole_journal, &whole_store, &whole_screen), options(1)).unwrap();
    let (resumed, mut wanted) = (journal.entries(), whole_journal.entries());
    let first = resumed.keys().map(|(_, batch)| *batch).min().unwrap();
    wanted.retain(|(_, batch), _| *batch >= first);
    assert!(first <= 5 && resumed == wanted);
    assert_eq!(store.values(), whole_store.values());
    assert!(screen.text().contains("Time: 5000 ms") && whole_screen.text().ends_with(&screen.text()));
}

#[test]
fn every_shape_of_value_is_kept_and_printed() {
    let screen = Screen::default();
    let pipeline = virtual_pipeline().printing_to(screen.clone());
    let kept = pipeline.batches([vec![everything()]]).window("kept", SECOND, SECOND).records();
    kept.print();
    let seen = Seen::of("seen", kept);
    try_run(pipeline, options(2)).unwrap();
    assert_eq!(seen.all(), [everything()]);
    let shapes = format!("Newtype(Some(None)), Newtype(Some(Some(()))), Tuple({},{})", i128::MIN, u128::MAX);
    let rest = "{-1: (true,é), 127: (false,x)},1.0E7,1.50,[97, 98],{a: [1, (), 2.5]}";
    let line = format!("([Unit, {shapes}, Struct{{text: {}, list: [0.5]}}],{rest})", "长".repeat(30));
    assert_eq!(screen.text().lines().nth(3), Some(&*line));
}
