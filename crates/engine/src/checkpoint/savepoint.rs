//! Copies of a checkpoint, to start from later.
//!
//! A savepoint holds state, clocks and positions, and is itself the checkpoint of a new run. Output and dead letters
//! up to its cut stay with the run that made them.

use bytes::Bytes;

use super::shape::new_run_id;
use super::{Author, Folder, Manifest, Object, SegmentWriter, Storage, frame};
use crate::{Error, Result};

/// Copies the newest checkpoint in `from`, even while its job runs, and returns its number.
pub fn take(from: &dyn Storage, to: &dyn Storage) -> Result<u64> {
    copy(from, to, None)
}

/// Starts a new run of the job named `job` in `to`, in place of whatever that holds. No job may be running there.
pub fn restore(from: &dyn Storage, to: &dyn Storage, job: &str) -> Result<()> {
    copy(from, to, Some(job)).map(drop)
}

fn newest(storage: &dyn Storage) -> Result<Manifest> {
    let manifest = Manifest::latest(storage)?.filter(|manifest| manifest.checkpoint > 0);
    manifest.ok_or_else(|| Error::new(format!("there is no checkpoint in {}", storage.location())))
}

fn copy(from: &dyn Storage, to: &dyn Storage, job: Option<&str>) -> Result<u64> {
    let mut manifest = newest(from)?;
    let (number, segments) = loop {
        let number = Object::newest(to)?.map_or(0, Object::start).max(manifest.number) + 1;
        let at = Object { folder: Folder::State, number, generation: number, worker: 0, part: 0 };
        let mut writer = SegmentWriter::new(at, Author::Start, 0);
        let copied = manifest
            .segments
            .iter()
            .try_for_each(|file| writer.add(to, vec![Bytes::new(), frame::read(from, &file.name, frame::STATE)?]));
        let Err(error) = copied else { break (number, writer.finish(to)?) };
        writer.abandon(to);
        // A running job may have merged the segments meanwhile.
        match newest(from)? {
            newer if newer.segments != manifest.segments => manifest = newer,
            _ => return Err(error),
        }
    };
    let taken = manifest.checkpoint;
    manifest.sources.values_mut().for_each(|source| source.log.clear());
    let copy = Manifest {
        job: job.map_or(manifest.job, String::from),
        run: new_run_id(),
        origin: number,
        generation: number,
        term: Manifest::latest(to).ok().flatten().and_then(|replaced| replaced.term),
        number,
        checkpoint: number,
        segments,
        prepared: Default::default(),
        dead_letters: Default::default(),
        ..manifest
    };
    Object::manifest(number).create(to, copy.seal())?;
    Ok(taken)
}
