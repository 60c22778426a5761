//! A job with every kind of state, keyed and broadcast, and a stored checkpoint of it in each format version.
//!
//! A fixture is never regenerated, and the job must not change: a new version gets a new folder.

use std::path::Path;

use downpour_engine::checkpoint::{Checkpoints, Folder, Manifest, Object, ObjectStorage, Part, Storage};
use downpour_engine::operator::ThreadId;
use downpour_engine::sink::Prepared;
use downpour_engine::state::{Grouping, KeyGroup, State};
use downpour_engine::time::Tick;
use downpour_engine::{Context, Graph, Job, Operator, Routed};

use crate::support::kinds::{Action, Change, Contents, KINDS, Subject};
use crate::support::*;

/// Whether it is broadcast state, its kind, and what one thread holds.
type Held = (bool, String, Contents);

fn row(number: u32) -> Row {
    Row { time: number.into(), key: number * number % 31, amount: u64::from((number + 1) * 7 % 41) }
}

fn change(row: &Row) -> Change {
    let action = match row.amount {
        1 => Action::Close,
        2..12 => Action::Remove,
        _ => Action::Add,
    };
    Change {
        action,
        pane: row.time % 3 - 1,
        key: row.key.to_string().repeat(row.key as usize).into(),
        value: row.amount as u8,
    }
}

struct Everything {
    thread: ThreadId,
    /// Each kind by key, and then each as broadcast state.
    states: Vec<Box<dyn Subject>>,
    rows: Vec<Row>,
}

impl Operator<Vec<Row>, Vec<Held>> for Everything {
    fn accept(&mut self, _: usize, rows: Vec<Row>, _: &mut Context<'_, Vec<Held>>) {
        self.rows.extend(rows);
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Vec<Held>>) {
        self.rows.sort_by_key(|row| row.time);
        for change in self.rows.drain(..).map(|row| change(&row)) {
            let owner = KeyGroup::of(&change.key).thread(self.thread.count);
            let first = if change.action == Action::Close || owner == self.thread.index { 0 } else { KINDS.len() };
            self.states[first..].iter_mut().for_each(|state| state.apply(&change));
        }
        if tick.end {
            let held = |(index, state): (usize, Box<dyn Subject>)| {
                (index >= KINDS.len(), KINDS[index % KINDS.len()].name.into(), state.into_contents())
            };
            context.send(self.states.drain(..).enumerate().map(held).collect());
        }
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        self.states.iter_mut().for_each(|state| visit(&mut **state));
    }
}

fn start(rig: &Rig, output: &Output<Held>, threads: usize) -> Job {
    let mut graph = Graph::new("everything");
    let rows = graph.source("orders", Box::new(rig.input.clone()), Some(rig.event_time), || Rows);
    let routed = graph.map("broadcast", &[rows], |thread| {
        move |rows: Vec<(Row, i64)>, context: &mut Context<'_, Routed<Vec<Row>>>| {
            let data: Vec<_> = rows.into_iter().map(|(row, _)| row).collect();
            (0..thread.count).for_each(|thread| context.send(Routed { thread, data: data.clone() }));
        }
    });
    let everywhere = graph.exchange(routed);
    let held = graph.operator("everything", Some("each kind twice".into()), &[everywhere], |thread| {
        let groupings = [Grouping::Key, Grouping::Fixed(KeyGroup::BROADCAST)];
        let states = groupings.iter().flat_map(|grouping| KINDS.iter().map(|kind| (kind.new)(grouping.clone())));
        Everything { thread, states: states.collect(), rows: Vec::new() }
    });
    graph.sink("held", held, output.sink());
    Job::start(graph, rig.options(threads)).unwrap()
}

fn add_rows(rig: &Rig, numbers: std::ops::Range<u32>) {
    rig.input.add(0, &[numbers.map(row).collect()]);
}

/// Runs the job to its end and checks that its state is that of the first `count` rows.
fn finish(rig: &Rig, threads: usize, count: u32) {
    let output = Output::default();
    rig.input.complete();
    assert_eq!(start(rig, &output, threads).wait().unwrap().ledger.read, u64::from(count));
    for kind in &KINDS {
        let mut model = Contents::new();
        (0..count).map(row).filter(|row| row.amount > 0).for_each(|row| (kind.model)(&mut model, &change(&row)));
        assert!(!model.is_empty());
        let held = |broadcast| {
            output
                .published()
                .into_iter()
                .filter(move |held| (held.0, &*held.1) == (broadcast, kind.name))
                .map(|held| held.2)
        };
        assert_eq!(held(false).flatten().collect::<Contents>(), model, "{}", kind.name);
        assert_eq!(held(true).collect::<Vec<_>>(), vec![model; threads], "broadcast {}", kind.name);
    }
    let letters: Vec<_> = rig.disk.dead_letters().into_iter().map(|letter| (letter.reason, letter.record)).collect();
    let bad = (0..count).filter(|&number| row(number).amount == 0);
    assert_eq!(letters, bad.map(|number| ("no amount".into(), number.to_string().into())).collect::<Vec<_>>());
}

#[test]
fn keyed_and_broadcast_state_survive_restarts_at_other_thread_counts() {
    let rig = Rig::default();
    for round in 0..8 {
        let _job = start(&rig, &Output::default(), round as usize * 3 % 4 + 1);
        for first in (round * 90..round * 90 + 90).step_by(30) {
            add_rows(&rig, first..first + 30);
            rig.wait_for_checkpoint();
        }
    }
    finish(&rig, 3, 720);
}

/// Written by two threads: 120 rows in four checkpoints, and 30 more that are only in the input log.
#[test]
fn a_checkpoint_in_format_1_still_opens() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-1");
    let fixture = ObjectStorage::shared_folder(&folder).unwrap();
    for threads in [1, 3] {
        let rig = Rig::default();
        for name in Folder::ALL.iter().flat_map(|folder| fixture.list(folder.name()).unwrap()) {
            rig.disk.create(&name, vec![fixture.get(&name).unwrap().unwrap()]).unwrap();
        }
        let manifest = rig.disk.manifest();
        let lane = &manifest.sources["orders"].partitions["lane 0"];
        assert_eq!((lane.position.offset, lane.lines, lane.rows, lane.watermark), (4, 120, 118, 119));
        assert_eq!((manifest.clocks.event.time, manifest.latest_event), (119, Some(119)));
        rig.input.script().logged = true;
        finish(&rig, threads, 150);
    }
}

#[test]
fn a_manifest_in_format_2_holds_bulky_output_as_it_is() {
    let prepared = |checkpoint, data: &[u8]| Prepared { checkpoint, data: data.to_vec().into() };
    let outputs = [("a", vec![prepared(1, b""), prepared(2, &[b'\n'; 5000])]), ("b", vec![prepared(2, b"small")])];
    let mut part = Part::default();
    part.prepared = outputs.map(|(name, all)| (name.to_owned(), all)).into();
    let (disk, expected) = (Disk::default(), part.prepared.clone());
    let mut checkpoints = Checkpoints::claim(disk.storage(), Manifest::default()).unwrap();
    checkpoints.commit(vec![part], Default::default(), false).unwrap();
    let stored = disk.get(&Object::manifest(disk.manifest().number).to_string()).unwrap().unwrap();
    assert!(stored.len() < 6000, "{} bytes", stored.len());
    assert_eq!(disk.manifest().prepared, expected);

    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/manifest-2");
    let fixture = Manifest::latest(&ObjectStorage::shared_folder(&folder).unwrap()).unwrap().unwrap();
    assert_eq!(fixture.prepared, expected);
}
