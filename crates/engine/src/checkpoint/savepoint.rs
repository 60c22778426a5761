//! Copies of a checkpoint, to start from later.
//!
//! A savepoint holds state, clocks and positions, and is itself the checkpoint of a new run. Output and dead letters
//! up to its cut stay with the run that made them.

use super::protocol::store_segment;
use super::shape::new_run_id;
use super::{Folder, Manifest, Object, Storage};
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
    let state = loop {
        match manifest.load_state(from) {
            Ok(state) => break state,
            // A running job may have merged the segments meanwhile.
            Err(error) => match newest(from)? {
                newer if newer.segments != manifest.segments => manifest = newer,
                _ => return Err(error),
            },
        }
    };
    let (taken, number) = (manifest.checkpoint, Object::newest(to)?.map_or(0, Object::start).max(manifest.number) + 1);
    manifest.segments.clear();
    for (part, segment) in (2..).zip(state) {
        let object = Object { folder: Folder::State, number, generation: number, worker: 0, part };
        manifest.segments.push(store_segment(to, object, vec![segment])?);
    }
    manifest.sources.values_mut().for_each(|source| source.log.clear());
    let copy = Manifest {
        job: job.map_or(manifest.job, String::from),
        run: new_run_id(),
        origin: number,
        generation: number,
        term: Manifest::latest(to).ok().flatten().and_then(|replaced| replaced.term),
        number,
        checkpoint: number,
        prepared: Default::default(),
        dead_letters: Default::default(),
        ..manifest
    };
    Object::manifest(number).create(to, copy.seal())?;
    Ok(taken)
}
