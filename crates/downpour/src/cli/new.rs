//! `downpour new`: a project with a small topology and its test.

use std::fs;
use std::path::{Path, PathBuf};

use downpour_engine::Error;

use super::failure::Failure;
use super::print::{self, shell_word};

macro_rules! template {
    ($path:literal) => {
        include_str!(concat!("../../templates/", $path))
    };
}

const PYTHON: &[(&str, &str)] = &[
    (".gitignore", ".downpour/\n__pycache__/\n"),
    ("README.md", template!("python/README.md")),
    ("bolts.py", template!("python/bolts.py")),
    ("multilang.py", template!("python/multilang.py")),
    ("sentences.txt", template!("sentences.txt")),
    ("test_topology.py", template!("python/test_topology.py")),
    ("topology.yaml", template!("python/topology.yaml")),
];

const RUST: &[(&str, &str)] = &[
    (".gitignore", ".downpour/\ntarget/\n"),
    ("Cargo.toml", template!("rust/Cargo.toml.in")),
    ("README.md", template!("rust/README.md")),
    ("sentences.txt", template!("sentences.txt")),
    ("src/main.rs", template!("rust/main.rs")),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to make, whose name is also the topology's
    folder: PathBuf,

    /// What its components are written in
    #[arg(long, alias = "lang", default_value = "rust")]
    language: Language,

    /// For Rust: the folder of a clone of downpour, or its git URL [default: the source that this program was built from]
    #[arg(long, value_name = "PLACE")]
    source: Option<String>,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Language {
    /// A program on the downpour library
    Rust,
    /// A Flux file, and bolts that need only Python 3.9
    Python,
}

/// The inside of a string in double quotes, which TOML and Python read as JSON does.
fn escaped(path: &Path) -> String {
    let quoted = serde_json::Value::from(path.to_string_lossy()).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Where the project's manifest finds the library. It is never a registry, where the name may be a stranger's.
fn library(source: Option<&str>) -> Result<String, Error> {
    let (folder, complaint) = match source {
        Some(url) if url.contains("://") => return Ok(format!("git = \"{}\"", escaped(url.as_ref()))),
        Some(clone) => {
            (Path::new(clone).join("crates").join("downpour"), format!("{clone} is not a clone of downpour"))
        }
        None => (env!("CARGO_MANIFEST_DIR").into(), "a Rust project needs downpour's source".to_owned()),
    };
    match std::path::absolute(folder) {
        Ok(folder) if folder.join("Cargo.toml").is_file() => Ok(format!("path = \"{}\"", escaped(&folder))),
        _ => Err(Error::new(complaint).hint(
            "give --source the folder of a clone, or a git URL that starts like https:// or ssh://; \
             --language python needs neither",
        )),
    }
}

pub fn run(Arguments { folder, language, source }: &Arguments) -> Result<(), Failure> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) || !name.chars().all(is_plain) || name == "downpour"
    {
        let error = Error::new(format!("a project cannot be named \"{name}\""));
        return Err(Failure::Usage(error.hint("begin with a letter, and go on with letters, digits, _ and -")));
    }
    if fs::read_dir(folder).map_or_else(|_| folder.exists(), |mut entries| entries.next().is_some()) {
        let error = Error::new(format!("{} already exists", folder.display()));
        return Err(Failure::Usage(error.hint("choose another name, or an empty folder")));
    }
    let python = if cfg!(windows) { "python" } else { "python3" };
    let (files, library, commands) = match language {
        Language::Rust => (RUST, library(source.as_deref()).map_err(Failure::Usage)?, "cargo run\n  cargo test".into()),
        Language::Python => (PYTHON, String::new(), format!("downpour run topology.yaml\n  {python} -m unittest")),
    };
    let program = escaped(&std::env::current_exe().unwrap_or_else(|_| "downpour".into()));
    for (file, template) in files {
        let text = template.replace("{{name}}", &name).replace("{{program}}", &program);
        let path = folder.join(file);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, text.replace("{{library}}", &library)))
            .map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))?;
    }
    print::note(format!(
        "made {name}. To run and test it:\n  cd {}\n  {commands}",
        shell_word(&folder.to_string_lossy())
    ));
    Ok(())
}
