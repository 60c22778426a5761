//! What must stop a job with its cause, lose nothing, and never make it start from zero.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use downpour_engine::checkpoint::ObjectStorage;
use downpour_engine::job::Durability;
use downpour_engine::{Job, Options, Result};

use crate::support::*;

/// A job that was stopped halfway, with more input waiting.
fn halfway() -> Rig {
    let rig = Rig::with_orders(25);
    rig.run_and_stop(2);
    rig.grow_to(50);
    rig
}

#[track_caller]
fn assert_refused(rig: &Rig, cause: &str) {
    let (stored, published) = (rig.disk.objects(), rig.output.published());
    let error = rig.try_start(2).err().expect("the start is refused");
    assert!(error.message.contains(cause) && error.hint.is_some(), "expected {cause:?} in {error:?}");
    assert_eq!((rig.disk.objects(), rig.output.published()), (stored, published));
}

/// The manifest and the state that it names.
fn needed(rig: &Rig) -> Vec<String> {
    let segments = rig.disk.manifest().segments.into_iter().map(|segment| segment.name);
    rig.disk.names("manifests").into_iter().chain(segments).collect()
}

#[test]
fn a_full_disk_stops_the_job_until_there_is_room() {
    for (folder, logged) in [("manifests", false), ("state", false), ("dead-letters", false), ("log", true)] {
        let rig = Rig::with_orders(25);
        rig.input.script().logged = logged;
        let job = rig.start(2);
        rig.wait_for_checkpoint();
        settled(|| rig.disk.platter().steps);
        rig.disk.platter().full = Some(folder);
        rig.grow_to(50);
        assert_fails(job.wait(), &format!("cannot write memory/{folder}/"));
        rig.disk.platter().full = Some("");
        assert_fails(rig.try_start(1), "No space left on device");
        rig.disk.platter().full = None;
        // What a sender could not get logged, it sends again.
        rig.input.script().logged = false;
        rig.finish(3);
    }
}

#[test]
fn a_damaged_checkpoint_is_refused() {
    let rig = halfway();
    let intact = rig.disk.objects();
    for name in needed(&rig) {
        let bytes = &intact[&name];
        let flipped = [0, 5, 8, bytes.len() / 2, bytes.len() - 1].map(|at| {
            let mut bytes = bytes.to_vec();
            bytes[at] ^= 1;
            Bytes::from(bytes)
        });
        for damaged in flipped.into_iter().chain([0, 7, bytes.len() - 1].map(|length| bytes.slice(..length))) {
            rig.disk.platter().objects.insert(name.clone(), damaged);
            assert_refused(&rig, &format!("the checkpoint is damaged: memory/{name}"));
        }
        rig.disk.platter().objects.remove(&name);
        assert_refused(&rig, "the checkpoint is damaged");
        rig.disk.platter().objects = intact.clone();
    }
    rig.finish(1);
}

#[test]
fn an_older_manifest_does_not_stand_in_for_a_damaged_one() {
    let rig = halfway();
    let mut both = rig.disk.objects();
    rig.run_and_stop(1);
    both.extend(rig.disk.objects());
    both.insert(rig.disk.names("manifests").remove(0), "rubbish, and long enough".into());
    rig.disk.platter().objects = both;
    assert_refused(&rig, "its checksum does not match");
    let rig = Rig { disk: rig.disk, fresh: true, ..Rig::with_orders(10) };
    rig.finish(1);
}

#[test]
fn a_checkpoint_in_a_newer_format_is_refused() {
    let rig = halfway();
    let intact = rig.disk.objects();
    for name in needed(&rig) {
        let mut bytes = intact[&name][..intact[&name].len() - 4].to_vec();
        bytes[4..8].copy_from_slice(&4u32.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        rig.disk.platter().objects.insert(name.clone(), bytes.into());
        assert_refused(&rig, &format!("memory/{name} is in format 4, but this release reads only up to 3"));
        rig.disk.platter().objects = intact.clone();
    }
}

#[test]
fn a_checkpoint_that_does_not_fit_the_job_is_refused() {
    let mut rig = halfway();
    rig.output.destination().failing = Some("commit");
    // The start itself commits, if the stop came before the last output was known to be published.
    assert_fails(rig.try_start(1).and_then(Job::wait), "cannot commit");
    rig.output.destination().failing = None;
    let causes = [
        "it belongs to the job \"shop\", not to \"other\"",
        "it holds positions for the input \"orders\", which the job no longer has",
        "it holds state for \"totals\", which the job no longer has",
        "the state of \"totals\" was: sum by key\n  but is now: other",
        "it holds rows for the output \"report\", which the job no longer has",
    ];
    for (index, cause) in causes.into_iter().enumerate() {
        let name = std::mem::replace(&mut rig.names[index], "other");
        assert_refused(&rig, cause);
        rig.names[index] = name;
    }
    rig.finish(4);
}

#[test]
fn an_edited_job_keeps_its_state() {
    let rig = halfway();
    let (mut graph, extra, copy) = (rig.graph(), Input::default(), Output::default());
    extra.add_times(0, &[5000]);
    extra.complete();
    let rows = graph.source("extra", Box::new(extra), None, || Rows);
    let totals = graph.operator("more totals", Some("new".into()), &[rows], |_| Totals::default());
    graph.sink("copy", totals, copy.sink());
    rig.input.complete();
    Job::start(graph, rig.options(1)).unwrap().wait().unwrap();
    assert_eq!((rig.output.published(), copy.published()), (expected(&rig.input.rows()), vec![(5100, 0, 1)]));
}

fn start_in(rig: &Rig, folder: &Path) -> Result<Job> {
    let storage = Arc::new(ObjectStorage::folder(folder)?);
    let durability = Durability::Checkpoints { storage, interval: rig.interval, fresh: false };
    Job::start(rig.graph(), Options { durability, ..rig.options(2) })
}

#[test]
fn a_folder_serves_one_process_at_a_time() {
    let (rig, folder) = (Rig::with_orders(25), tempfile::tempdir().unwrap());
    let first = start_in(&rig, folder.path()).unwrap();
    assert_fails(start_in(&rig, folder.path()), "is in use by another process");
    wait_until("the first takes a checkpoint", || first.handle().status().checkpoint.is_some());
    let kept = first.handle();
    drop(first);
    let half_written = folder.path().join("manifests/000000000099#1");
    std::fs::write(&half_written, "DPMF").unwrap();
    rig.input.complete();
    let second = start_in(&rig, folder.path()).unwrap();
    assert!(second.resumed().unwrap().checkpoint >= kept.status().checkpoint.unwrap());
    second.wait().unwrap();
    assert_eq!((rig.output.published(), half_written.exists()), (expected(&rig.input.rows()), false));
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let (rig, folder) = (Rig::with_orders(25), tempfile::tempdir().unwrap());
    let obstacle = folder.path().join("state");
    std::fs::write(&obstacle, "in the way").unwrap();
    assert_fails(start_in(&rig, &obstacle), &format!("cannot use the folder {}", obstacle.display()));
    assert_fails(start_in(&rig, folder.path()).and_then(Job::wait), &obstacle.display().to_string());
    std::fs::remove_file(obstacle).unwrap();
    rig.input.complete();
    start_in(&rig, folder.path()).unwrap().wait().unwrap();
    assert_eq!(rig.output.published(), expected(&rig.input.rows()));
}
