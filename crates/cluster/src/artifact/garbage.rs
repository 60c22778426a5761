//! Deletes artifacts that no job needs from the shared storage. Any number of nimbuses may do so at once.

use std::collections::BTreeSet;

use super::{FOLDER, pieces};
use crate::error::{ControlError, Result};
use crate::model::{Artifact, Job, Record};
use crate::storage::SharedStorage;
use crate::store::Store;

/// How long an upload waits for its submission.
const UNUSED_MS: u64 = 3_600_000;

/// Deletes what no job runs and nobody has used in the hour before `now`. Returns the hashes that jobs need.
pub fn collect_garbage(store: &dyn Store, storage: &SharedStorage, now: u64) -> Result<BTreeSet<String>> {
    // A submission rewrites its artifact's record, so it is either among the jobs read next, or foils the deletion.
    let artifacts = Artifact::list(store)?;
    let jobs = Job::all(store)?;
    let needed: BTreeSet<_> = jobs.iter().flat_map(Job::artifacts).map(|artifact| artifact.hash.clone()).collect();
    let mut kept: BTreeSet<_> = jobs.iter().flat_map(Job::artifacts).flat_map(pieces).collect();
    let is_old = |time: u64| now.saturating_sub(time) > UNUSED_MS;
    for stored in &artifacts {
        let is_unused = !needed.contains(&stored.value.hash) && is_old(stored.value.used_at);
        if !(is_unused && store.transact(&[stored.unchanged()], &[stored.value.delete()])?) {
            kept.extend(pieces(&stored.value));
        }
    }
    let storage = storage.open_root().map_err(ControlError::Unavailable)?;
    for name in storage.list(FOLDER).map_err(ControlError::Unavailable)? {
        // A young piece may belong to an upload that has no record yet.
        let uploaded_at = name.split('-').nth(1).and_then(|time| time.parse().ok());
        if !kept.contains(&name) && uploaded_at.is_some_and(is_old) {
            storage.delete(&name).map_err(ControlError::Unavailable)?;
        }
    }
    Ok(needed)
}
