//! What a job makes of a checkpoint that it did not write as it now is: `--dry-run` and `--from-savepoint`.

use std::path::Path;

use downpour_engine::checkpoint::{self, Changes, Intent, Manifest, Shape, Storage, savepoint};
use downpour_engine::{Error, Graph};

use super::execute::{Settings, remote, shared_storage};
use super::failure::Failure;
use super::print;

/// Opens a place that should hold a checkpoint already, without making it.
fn existing(place: &Path) -> Result<(std::sync::Arc<dyn Storage>, Manifest), Failure> {
    let storage = (remote(place)?.is_some() || place.is_dir()).then(|| shared_storage(place)).transpose()?;
    let manifest = storage.as_deref().map(Manifest::latest).transpose()?.flatten();
    let missing = || Failure::Usage(Error::new(format!("there is no checkpoint in {}", place.display())));
    storage.zip(manifest).ok_or_else(missing)
}

pub fn dry_run(graph: &Graph, place: &Path) -> Result<(), Failure> {
    let mut changes = graph.shape()?.changes_from(&Shape::held_by(&existing(place)?.1));
    // A checkpoint names only the outputs that it holds rows for.
    for list in [&mut changes.kept, &mut changes.new] {
        list.retain(|change| change.kind != checkpoint::ChangeKind::Output);
    }
    print_changes(&changes)
}

/// A line for each part of an edited job.
pub fn print_changes(Changes { kept, new, dropped }: &Changes) -> Result<(), Failure> {
    for (fate, changes) in [("kept", kept), ("new", new), ("dropped", dropped)] {
        changes.iter().try_for_each(|change| print::line(format!("{fate:8} {:7} {}", change.kind, change.name)))?;
    }
    Ok(())
}

/// Puts a savepoint in the place of the job's checkpoint, once it is certain that the job can go on from it.
pub fn restore(place: &Path, storage: &dyn Storage, graph: &Graph, settings: &Settings) -> Result<(), Failure> {
    if !settings.fresh && Manifest::latest(storage)?.is_some_and(|manifest| manifest.checkpoint > 0) {
        let error = Error::new(format!("the job already has a checkpoint in {}", storage.location()));
        return Err(Failure::Usage(
            error.hint("leave --from-savepoint out to resume it, or add --fresh to replace it"),
        ));
    }
    let (saved, manifest) = existing(place)?;
    let intent = Intent { discard: settings.discard.clone(), ..Intent::default() };
    checkpoint::inspect(&*saved, &Shape { job: manifest.job, ..graph.shape()? }, &intent)?;
    Ok(savepoint::restore(&*saved, storage, graph.name())?)
}
