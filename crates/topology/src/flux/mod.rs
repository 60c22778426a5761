//! Flux: topologies written in YAML.
//!
//! A `className` names a stand-in for one of Storm's stock classes, a connector, or whatever the program has put in
//! its [`Classes`].
//!
//! ```no_run
//! # use downpour_topology::flux;
//! let options = flux::Options::default();
//! let loaded = flux::load("topology.yaml".as_ref(), &options, &mut |warning| eprintln!("{warning}"))?;
//! let graph = loaded.topology.into_graph()?;
//! # Ok::<(), downpour_engine::Error>(())
//! ```

mod assemble;
mod classes;
mod document;
mod explain;
mod kafka;
mod object;
mod parts;
mod redis;
mod stock;
mod substitution;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use downpour_engine::{Error, Result};

pub use self::classes::Classes;
use self::document::Document;
pub use self::object::{Arguments, Object};
pub use self::parts::{Included, Parts, parts};
use self::substitution::Substitution;
pub use self::substitution::Variables;
use crate::Topology;
use crate::connect::Console;

/// Everything that [`load`] needs beside the file.
#[derive(Clone)]
pub struct Options {
    /// For `${name}`.
    pub variables: Variables,
    /// The user's own code.
    pub classes: Classes,
    /// Where programs run. By default that is the folder `resources` beside the file, or else the file's own folder.
    pub resources: Option<PathBuf>,
    /// By component, a `parallelism` in place of the file's.
    pub parallelism: BTreeMap<String, usize>,
    /// Where `ConsoleOutput` writes.
    pub console: Console,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            variables: Variables::default(),
            classes: Classes::default(),
            resources: None,
            parallelism: BTreeMap::new(),
            console: Console::stdout(),
        }
    }
}

/// What a Flux file describes.
pub struct Loaded {
    /// The topology.
    pub topology: Topology,
    /// Its components and streams, for people. It shows no argument and no setting, since those may be secrets.
    pub plan: String,
}

/// Reads a Flux file and those that it includes. Nothing is started. Errors and warnings begin with a file and a line.
pub fn load(path: &Path, options: &Options, warn: &mut dyn FnMut(&str)) -> Result<Loaded> {
    let (mut substitution, mut warnings) = (Substitution::new(&options.variables), Vec::new());
    let loaded = Document::read(path, &mut substitution)
        .and_then(|document| assemble::assemble(document, path, options, &mut warnings));
    for warning in substitution.warnings.iter().chain(&warnings) {
        warn(&substitution.conceal(warning.clone()));
    }
    loaded.map_err(|error| Error { message: substitution.conceal(error.message), ..error })
}

/// The name of the job that a Flux file describes, if that needs no variable's value.
pub fn job_name(path: &Path) -> Result<String> {
    Ok(Document::name_in(path)?.unwrap_or_else(|| default_name(path)))
}

fn default_name(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().replace('.', "-")
}
