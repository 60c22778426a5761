//! Finds the objects that a URL stands for, by the rules for local paths.

use std::collections::BTreeMap;
use std::sync::Arc;

use downpour_engine::{Error, Result};
use glob::Pattern;
use xxhash_rust::xxh3::xxh3_64;

use super::listing::{Entry, is_hidden};
use crate::remote::{Kind, Object, Remote, join};

const WILDCARDS: [char; 3] = ['*', '?', '['];
/// Ends the name of a file that `hdfs dfs -put` is still writing.
const COPYING: &str = "._COPYING_";

/// An object that is written again is another file.
pub(super) fn identity(object: &Object) -> u64 {
    // Listings and reads may quote a version differently.
    xxh3_64(format!("{}\0{}\0{}", object.key, object.length, object.version.trim_matches('"')).as_bytes())
}

/// S3 has no such thing, so there a folder that is yet to come cannot be told from a misspelt one.
fn is_empty_folder(remote: &Remote) -> Result<bool> {
    let key = &remote.site.key;
    let (parent, name) = key.rsplit_once('/').unwrap_or(("", key));
    Ok(remote.list(parent, name, usize::MAX)?.folders.contains(key))
}

/// One part of a glob, between slashes.
enum Step {
    Name(String),
    /// With the text before its first wildcard.
    Match(Pattern, String),
    AnyFolders,
}

pub(super) struct RemoteListing {
    remote: Arc<Remote>,
    /// `None` if the path is one object.
    steps: Option<Vec<Step>>,
}

impl RemoteListing {
    pub fn new(remote: &Arc<Remote>) -> Result<Self> {
        let (key, url) = (&remote.site.key, remote.site.url(&remote.site.key));
        let has_content = || remote.list(key, "", 1).map(|found| found.objects.len() + found.folders.len() > 0);
        let is_glob = key.contains(WILDCARDS);
        let is_folder = key.is_empty() || has_content()?;
        let step = |part: &str| match part.split_once(WILDCARDS) {
            _ if part == "**" => Ok(Step::AnyFolders),
            Some((start, _)) => Pattern::new(part)
                .map(|pattern| Step::Match(pattern, start.into()))
                .map_err(|error| Error::new(format!("{url} does not exist, and is not a valid glob: {}", error.msg))),
            None => Ok(Step::Name(part.into())),
        };
        let steps = if !is_folder && remote.head(key)?.is_some() {
            None
        } else if is_glob && !is_folder {
            Some(key.split('/').map(step).collect::<Result<_>>()?)
        } else if !is_folder && remote.site.kind == Kind::Hdfs && !is_empty_folder(remote)? {
            return Err(Error::new(format!("the file or folder {url} does not exist")));
        } else {
            Some(vec![Step::Name(key.clone()), step("*")?])
        };
        Ok(Self { remote: Arc::clone(remote), steps })
    }

    /// The objects that exist now, in name order.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let mut found = Vec::new();
        match &self.steps {
            Some(steps) => self.walk("", steps, &mut found)?,
            None => found.extend(self.remote.head(&self.remote.site.key)?),
        }
        let entries = found.iter().map(|object| Entry {
            path: self.remote.site.url(&object.key).into(),
            id: identity(object),
            length: object.length,
            modified_nanos: object.modified_millis * 1_000_000,
        });
        Ok(entries.map(|entry| (entry.path.clone(), entry)).collect::<BTreeMap<_, _>>().into_values().collect())
    }

    fn walk(&self, folder: &str, steps: &[Step], found: &mut Vec<Object>) -> Result<()> {
        let is_visible = |key: &str| !is_hidden(key.as_ref()) && !key.ends_with(COPYING);
        match steps {
            [] => {}
            [Step::Name(name)] => found.extend(self.remote.head(&join(folder, name))?),
            [Step::Name(name), rest @ ..] => self.walk(&join(folder, name), rest, found)?,
            [Step::AnyFolders, rest @ ..] => {
                self.walk(folder, rest, found)?;
                let inner = self.remote.list(folder, "", usize::MAX)?.folders;
                inner.iter().filter(|key| is_visible(key)).try_for_each(|key| self.walk(key, steps, found))?;
            }
            [Step::Match(pattern, start), rest @ ..] => {
                let is_match = |key: &str| is_visible(key) && pattern.matches(key.rsplit('/').next().unwrap_or(key));
                // MinIO refuses a prefix of dots alone.
                let listed = self.remote.list(folder, start.trim_end_matches('.'), usize::MAX)?;
                found.extend(listed.objects.into_iter().filter(|object| rest.is_empty() && is_match(&object.key)));
                listed.folders.iter().filter(|key| is_match(key)).try_for_each(|key| self.walk(key, rest, found))?;
            }
        }
        Ok(())
    }

    /// The complaint when there are no entries.
    pub fn empty(&self) -> Error {
        Error::new(format!("there is no file at {}", self.remote.site.url(&self.remote.site.key)))
            .hint("subfolders and names that start with . or _ are skipped; follow = \"true\" waits for files to come")
    }
}
