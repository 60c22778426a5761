//! A job's working folder on a host: links to its artifact's files, beside whatever the job writes.
//!
//! The folder stays the same through upgrades, and only the links are ever removed, so output under a relative path
//! is never lost to the cleaning of a cache.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::worker::{VERSION, read_json, write_json};

const CONTENTS_FILE: &str = ".downpour-artifact.json";

/// What came from the artifact.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Contents {
    version: u32,
    /// Set once every file is in place.
    source: Option<PathBuf>,
    /// Each folder comes before what it holds.
    paths: Vec<PathBuf>,
}

/// Puts an unpacked artifact's files into a working folder, in place of those of any other.
pub fn furnish(workspace: &Path, artifact: &Path) -> io::Result<()> {
    let list = workspace.join(CONTENTS_FILE);
    if read_json::<Contents>(&list).is_ok_and(|contents| contents.source.as_deref() == Some(artifact)) {
        return Ok(());
    }
    clear(workspace);
    fs::create_dir_all(workspace)?;
    let mut contents = Contents { version: VERSION, ..Contents::default() };
    walk(artifact, Path::new(""), &mut contents.paths)?;
    contents.paths.retain(|path| path != Path::new(CONTENTS_FILE));
    write_json(&list, &contents)?;
    for path in &contents.paths {
        let (from, to) = (artifact.join(path), workspace.join(path));
        if from.is_dir() {
            fs::create_dir_all(to)?;
            continue;
        }
        match fs::remove_file(&to) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?,
        }
    }
    write_json(&list, &Contents { source: Some(artifact.into()), ..contents })
}

/// Removes what [`furnish`] put there, and the folder if nothing else is in it.
pub fn clear(workspace: &Path) {
    let list = workspace.join(CONTENTS_FILE);
    let Ok(contents) = read_json::<Contents>(&list) else { return };
    // First, so that a crash cannot leave a list that claims missing files.
    let _ = fs::remove_file(list);
    for path in contents.paths.iter().rev().filter(|path| super::is_inside(path)).map(|path| workspace.join(path)) {
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
    }
    let _ = fs::remove_dir(workspace);
}

fn walk(root: &Path, folder: &Path, paths: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let entry = entry?;
        let path = folder.join(entry.file_name());
        paths.push(path.clone());
        if entry.file_type()?.is_dir() {
            walk(root, &path, paths)?;
        }
    }
    Ok(())
}
