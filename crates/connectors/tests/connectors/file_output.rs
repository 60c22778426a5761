//! FileOutput.

use std::fs;
use std::path::Path;

use bytes::Bytes;
use downpour_connectors::{Console, Records};
use downpour_engine::sink::{Prepared, Run};
use downpour_engine::source::WorkerId;
use downpour_engine::{Error, Guarantee, Result, Sink};
use tempfile::tempdir;

use crate::harness::*;

pub fn start(sink: &mut dyn Sink<Records>) {
    let run = Run { id: "0123abcd".into(), worker: WorkerId { index: 0, count: 1 }, checkpointed: true };
    sink.open(&run).unwrap();
    sink.start(&run, 1).unwrap();
}

#[test]
fn rows_are_hidden_until_their_checkpoint_is_committed() {
    let folder = tempdir().unwrap();
    let out = folder.path().join("made/here");
    let mut sink = output("FileOutput", &[("path", text(&out))], &format("CSVSerDe", &[("header", "true")]));
    start(&mut *sink);
    let prepared = [(2, "1,a\n"), (3, "2,b\n")].map(|(checkpoint, row)| {
        sink.write(records(&[row])).unwrap();
        Prepared { checkpoint, data: sink.prepare(checkpoint).unwrap().unwrap() }
    });
    assert_eq!(sink.prepare(4).unwrap(), None);
    assert_eq!((names(&out).len(), published(&out).as_str()), (2, ""));
    sink.commit(&prepared[0]).unwrap();
    assert_eq!(published(&out), "id,text\n1,a\n");
    prepared.iter().for_each(|prepared| sink.commit(prepared).unwrap());
    assert_eq!(published(&out), "id,text\n1,a\nid,text\n2,b\n");
    assert_eq!(names(&out), ["part-0000000002-000-out-0123abcd.csv", "part-0000000003-000-out-0123abcd.csv"]);
}

#[test]
fn a_hidden_file_that_is_removed_fails_the_job() {
    let folder = tempdir().unwrap();
    let mut sink = output("FileOutput", &[("path", text(folder.path()))], &csv());
    start(&mut *sink);
    sink.write(records(&["1,a\n"])).unwrap();
    fs::remove_file(folder.path().join(&names(folder.path())[0])).unwrap();
    assert!(sink.prepare(2).unwrap_err().message.starts_with("cannot write to the folder"));
}

#[test]
fn outputs_of_any_name_can_share_a_folder() {
    let folder = tempdir().unwrap();
    for stream in ["a.b", "a-b", "../a", "销售"] {
        let properties = properties("FileOutput", &[("path", text(folder.path()))]);
        let mut sink = sink("FileOutput", stream, properties, &csv(), &Console::default()).unwrap();
        start(&mut *sink);
        sink.write(records(&["1,a\n"])).unwrap();
        let data = sink.prepare(2).unwrap().unwrap();
        sink.commit(&Prepared { checkpoint: 2, data }).unwrap();
    }
    assert_eq!(published(folder.path()), "1,a\n".repeat(4));
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    AfterPrepare,
    BeforeCommit,
    AfterCommit,
}

struct Crashing(Box<dyn Sink<Records>>, Moment);

impl Crashing {
    fn pass(&self, moment: Moment) -> Result<()> {
        if moment == self.1 { Err(Error::new("crashed")) } else { Ok(()) }
    }
}

impl Sink<Records> for Crashing {
    fn guarantee(&self) -> Guarantee {
        self.0.guarantee()
    }

    fn open(&mut self, run: &Run) -> Result<()> {
        self.0.open(run)
    }

    fn start(&mut self, run: &Run, generation: u64) -> Result<()> {
        self.0.start(run, generation)
    }

    fn write(&mut self, records: Records) -> Result<()> {
        self.0.write(records)
    }

    fn prepare(&mut self, checkpoint: u64) -> Result<Option<Bytes>> {
        self.0.prepare(checkpoint).and_then(|data| self.pass(Moment::AfterPrepare).map(|()| data))
    }

    fn commit(&mut self, prepared: &Prepared) -> Result<()> {
        self.pass(Moment::BeforeCommit)?;
        self.0.commit(prepared)?;
        self.pass(Moment::AfterCommit)
    }
}

fn crash(mut setup: Setup, moment: Moment) {
    setup.sink = Some(Box::new(Crashing(setup.sink.take().unwrap(), moment)));
    assert!(setup.failure().message.ends_with("crashed"));
}

fn copy(folder: &Path) -> Setup {
    let input = folder.join("in.csv");
    if !input.exists() {
        fs::write(&input, rows(0..100)).unwrap();
    }
    Setup::file(&input).publishing(&folder.join("out"))
}

#[test]
fn a_crash_at_any_step_of_publishing_leaves_one_copy() {
    for moment in [Moment::AfterPrepare, Moment::BeforeCommit, Moment::AfterCommit] {
        let folder = tempdir().unwrap();
        let out = folder.path().join("out");
        let setup = || copy(folder.path()).checkpoints(&folder.path().join("checkpoint"), NEVER);
        crash(setup(), moment);
        assert_eq!((names(&out).len(), published(&out).is_empty()), (1, moment != Moment::AfterCommit));
        let seen = setup().run();
        assert_eq!(seen.chunk_sizes.lock().is_empty(), moment != Moment::AfterPrepare);
        assert_eq!((names(&out).len(), published(&out)), (1, rows(0..100)));
    }
}

#[test]
fn without_checkpoints_a_failed_run_leaves_nothing() {
    let folder = tempdir().unwrap();
    crash(copy(folder.path()), Moment::AfterPrepare);
    eventually("the hidden file to go", || names(&folder.path().join("out")).is_empty());
    copy(folder.path()).run();
    assert_eq!(published(&folder.path().join("out")), rows(0..100));
}

#[test]
fn a_folder_with_another_runs_output_is_refused_and_left_alone() {
    let folder = tempdir().unwrap();
    let out = folder.path().join("out");
    fs::create_dir(&out).unwrap();
    fs::write(out.join("README"), "notes\n").unwrap();
    copy(folder.path()).run();
    let before = names(&out);
    let error = copy(folder.path()).refusal();
    assert!(error.message.contains("holds the output of another run, such as part-"), "{error}");
    assert_eq!((names(&out), published(&out)), (before, format!("notes\n{}", rows(0..100))));
}

#[test]
fn a_path_that_is_a_file_is_refused() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("out"), "mine").unwrap();
    let error = copy(folder.path()).refusal();
    assert!(error.message.contains("is a file, but FileOutput writes to a folder"), "{error}");
}
