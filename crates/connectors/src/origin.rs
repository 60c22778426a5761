//! Where relative paths of data start in a job that was submitted to a cluster.
//!
//! Its working directory is a supervisor's copy of its artifact, which is a cache: output written there would be lost.
//! So the artifact names the folder that it was submitted from, and relative paths mean what they meant there.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// The file in a submitted job's working directory that holds the path at which relative paths of data start.
pub const ORIGIN_FILE: &str = ".submitted-from";

static ORIGIN: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::fs::read_to_string(ORIGIN_FILE).ok().map(Into::into));

/// The path is unchanged unless it is relative and the job was submitted.
pub(crate) fn resolve(path: &str) -> String {
    match &*ORIGIN {
        Some(origin) if Path::new(path).is_relative() => origin.join(path).to_string_lossy().into_owned(),
        _ => path.to_owned(),
    }
}

/// Where a path of data leads on this host, for what can only write here. `None` if it is a URL.
pub fn local_path(path: &str) -> Option<String> {
    crate::remote::scheme(path).is_none().then(|| resolve(path))
}

/// Keeps the origin's own characters from being read as wildcards.
pub(crate) fn as_pattern(resolved: &str) -> String {
    let origin = ORIGIN.as_deref().and_then(Path::to_str).unwrap_or_default();
    resolved.strip_prefix(origin).map_or(resolved.to_owned(), |rest| glob::Pattern::escape(origin) + rest)
}
