//! Gathers the files that a job needs into an artifact, and uploads it.

mod flux;
#[cfg(feature = "cql")]
pub mod script;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use downpour_cluster::{Command, artifact};
use downpour_connectors::ORIGIN_FILE;
use downpour_engine::Error;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use tempfile::TempDir;

pub use self::flux::gather as of_flux;
use super::client::Client;
use super::failure::Failure;
use super::print;

/// An upload of this size is worth a line, since it may hold more than was meant.
const NOTABLE_BYTES: u64 = 10 << 20;

pub struct Bundle {
    /// The script or the program.
    pub file: String,
    arguments: Vec<String>,
    is_program: bool,
    /// By their paths in the artifact.
    files: BTreeMap<PathBuf, PathBuf>,
    texts: TempDir,
}

/// The name and text of the file that tells a job where its relative paths start.
pub fn origin() -> Option<(String, String)> {
    Some((ORIGIN_FILE.into(), std::env::current_dir().ok()?.to_str()?.into()))
}

/// Whether a file begins as executables do on Linux, macOS or Windows, or as a script that names its interpreter.
pub fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    let is_read = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    let magics: [&[u8]; 5] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ", b"#!"];
    is_read && magics.iter().any(|magic| start.starts_with(magic))
}

impl Bundle {
    fn script(file: &str, arguments: Vec<String>) -> Result<Self, Failure> {
        let texts = TempDir::new().map_err(no_room)?;
        let mut bundle = Self { file: file.into(), arguments, is_program: false, files: BTreeMap::new(), texts };
        origin().map(|(name, text)| bundle.add_text(&name, text)).transpose()?;
        Ok(bundle)
    }

    pub fn of_program(path: &Path, arguments: Vec<String>) -> Result<Self, Failure> {
        let name = file_name(path)?;
        let mut bundle = Self { is_program: true, ..Self::script(&name, arguments)? };
        bundle.add_path(&name, path)?;
        Ok(bundle)
    }

    /// Adds a file or a folder under its own path, or by its last name if that path leads out of the working directory.
    pub fn add_extra(&mut self, path: &Path) -> Result<(), Failure> {
        self.add_path(&path.to_str().and_then(confined).map_or_else(|| file_name(path), Ok)?, path)
    }

    fn lacks(&self, place: &str) -> bool {
        !self.files.contains_key(Path::new(place))
    }

    fn add_text(&mut self, place: &str, text: String) -> Result<(), Failure> {
        let path = self.texts.path().join(self.files.len().to_string());
        fs::write(&path, text).map_err(no_room)?;
        self.add_path(place, &path)
    }

    /// Of a folder, it leaves out what is hidden, such as `.git`, `.env` and a local run's checkpoints.
    fn add_path(&mut self, place: &str, path: &Path) -> Result<(), Failure> {
        let mut waiting = vec![(PathBuf::from(place), path.to_owned())];
        while let Some((place, path)) = waiting.pop() {
            let unreadable = |why: &dyn std::fmt::Display| {
                Failure::Usage(Error::new(format!("cannot send {}: {why}", path.display())))
            };
            if self.files.len() + waiting.len() > artifact::ENTRIES_MAX {
                return Err(unreadable(&format!("a job may have {} files", artifact::ENTRIES_MAX)));
            }
            let mut children = Vec::new();
            if fs::metadata(&path).map_err(|error| unreadable(&error))?.is_dir() {
                let names = fs::read_dir(&path).and_then(|folder| folder.map(|child| Ok(child?.file_name())).collect());
                children = names.map_err(|error| unreadable(&error))?;
                children.retain(|name| !name.as_encoded_bytes().starts_with(b".") && name != "__pycache__");
            } else if let Some(other) = self.files.insert(place.clone(), path.clone())
                && fs::canonicalize(&other).ok() != fs::canonicalize(&path).ok()
            {
                return Err(unreadable(&format!("the job has another file called {}", place.display())));
            }
            waiting.extend(children.iter().map(|name| (place.join(name), path.join(name))));
        }
        Ok(())
    }

    /// Returns the artifact's hash, and what to run in it. On a terminal, it shows how far it has come.
    pub fn upload(self, client: &Client) -> Result<(String, Command), Failure> {
        let style = |template| ProgressStyle::with_template(template).expect("a sound template").progress_chars("=> ");
        let bar = ProgressBar::no_length()
            .with_style(style("{spinner} packing, {bytes}"))
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        let packed = tempfile::tempfile().map_err(no_room)?;
        let written = artifact::pack(&self.files, BufWriter::new(bar.wrap_write(&packed))).map_err(Failure::Usage)?;
        written.into_inner().map_err(|error| no_room(error.into_error()))?;
        let bytes = bar.position();
        bar.set_style(style("uploading [{bar:20}] {bytes} of {total_bytes}, {bytes_per_sec}"));
        bar.set_length(bytes);
        bar.reset();
        let hash = client.upload(&packed, &bar)?;
        drop(bar);
        if bytes >= NOTABLE_BYTES {
            print::note(format!("uploaded {} in {} files", HumanBytes(bytes), self.files.len()));
        }
        let (file, args) = (self.file, self.arguments);
        Ok((hash, if self.is_program { Command::Program { file, args } } else { Command::Script { file, args } }))
    }
}

/// A path as it is in an artifact, unless it leads out of the working directory.
fn confined(path: &str) -> Option<String> {
    let parts = Path::new(path).components().filter(|part| *part != Component::CurDir);
    let names = parts.map(|part| if let Component::Normal(name) = part { name.to_str() } else { None });
    names.collect::<Option<Vec<_>>>().filter(|names| !names.is_empty()).map(|names| names.join("/"))
}

pub fn file_name(path: &Path) -> Result<String, Failure> {
    let name = path.file_name().and_then(|name| name.to_str()).map(String::from);
    name.ok_or_else(|| Failure::Usage(Error::new(format!("{} does not end in a name in UTF-8", path.display()))))
}

fn no_room(error: io::Error) -> Failure {
    Error::new(format!("cannot write in {}: {error}", std::env::temp_dir().display())).into()
}
