//! What a Flux file needs beside itself, so that it can be sent to another host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use downpour_engine::{Error, Result};

use super::document::Document;
use super::substitution::Substitution;
use super::{Variables, default_name};

/// What [`parts`] finds.
pub struct Parts {
    /// The job's name.
    pub name: String,
    /// The files that it includes, in order.
    pub includes: Vec<Included>,
    /// The variables that they all use. These may be secrets.
    pub variables: BTreeMap<String, String>,
    /// Whether a component is a program, which may need the files around it.
    pub has_programs: bool,
}

/// An entry of `includes`.
pub struct Included {
    /// The line of the main file that names it.
    pub line: u64,
    /// Its name there, with variables replaced.
    pub written: String,
    /// Where it is.
    pub path: PathBuf,
}

/// Reads a Flux file and those that it includes, without building the topology, whose classes may be known only where
/// it will run.
pub fn parts(path: &Path, variables: &Variables) -> Result<Parts> {
    let mut substitution = Substitution::new(variables);
    let document = Document::read(path, &mut substitution);
    let document = document.map_err(|error| Error { message: substitution.conceal(error.message), ..error })?;
    let mut classes = document.spouts.iter().chain(&document.bolts).filter_map(|it| it.value.class_name.as_ref());
    let has_programs = classes.any(|class| class.value.contains(".FluxShell"));
    let name = document.name.unwrap_or_else(|| default_name(path));
    Ok(Parts { name, includes: document.includes, variables: substitution.used, has_programs })
}
