//! Reads the file that describes a job, its name, and the values that the user gives its variables.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use downpour_cluster::worker::VALUES_VARIABLE;
use downpour_engine::Error;
use encoding_rs::{Encoding, UTF_8};

use super::failure::Failure;

#[derive(clap::Args, Clone, Default)]
pub struct Variables {
    /// Give ${NAME} in the job's file this value; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    pub values: Vec<(String, String)>,
}

impl Variables {
    /// Adds the values that a cluster has kept off this process's command line.
    pub fn add_from_cluster(&mut self) -> Result<(), Failure> {
        let Ok(json) = std::env::var(VALUES_VARIABLE) else { return Ok(()) };
        let wrong = |why: &str| Failure::Usage(Error::new(format!("a value of --set is wrong: {why}")));
        let given: Vec<String> = serde_json::from_str(&json).map_err(|_| wrong("it has been damaged"))?;
        given.iter().try_for_each(|text| assignment(text).map(|value| self.values.push(value))).map_err(wrong)
    }
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// Reads a script's file.
pub fn read(path: &Path) -> Result<String, Failure> {
    let name = path.display().to_string();
    read_from(&name, File::open(path).map_err(|error| unreadable(&name, error))?)
}

/// Reads a script in UTF-8, or in UTF-16 with a byte-order mark. `name` is for messages.
pub fn read_from(name: &str, reader: impl Read) -> Result<String, Failure> {
    let bytes = downpour_formats::read_definition(reader).map_err(|error| unreadable(name, error))?;
    match Encoding::for_bom(&bytes).filter(|(encoding, _)| *encoding != UTF_8) {
        Some((utf16, mark)) => {
            let text = utf16.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
            text.map(String::from).ok_or_else(|| unreadable(name, "it starts as UTF-16 but is damaged"))
        }
        None => String::from_utf8(bytes).map_err(|error| {
            let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
            let error = Error::new(format!("{name}:{line}: the script is not UTF-8 text"));
            Failure::Usage(error.hint("save it as UTF-8; if it is in GBK, `iconv -f GBK -t UTF-8` converts it"))
        }),
    }
}

/// The name of a job that is given by its file or its name.
pub fn name_of(job: &Path) -> Result<String, Failure> {
    if job.is_file() && super::flux::is_flux(job) {
        return downpour_topology::flux::job_name(job).map_err(Failure::Usage);
    }
    #[cfg(feature = "cql")]
    if job.is_file() {
        return name_in_script(job);
    }
    Ok(job.to_string_lossy().into_owned())
}

/// Parsing is enough, so the script's variables need no values.
#[cfg(feature = "cql")]
fn name_in_script(path: &Path) -> Result<String, Failure> {
    use downpour_cql_syntax::ast::StatementKind;

    let text = read(path)?;
    let statements = downpour_cql_syntax::parse(&text)
        .map_err(|error| downpour_cql::ScriptErrors(vec![error.render(&path.to_string_lossy(), &text)]))?;
    Ok(match statements.into_iter().next_back().map(|statement| statement.kind) {
        Some(StatementKind::Submit { name, .. }) => name.text,
        _ => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
    })
}

fn unreadable(name: &str, cause: impl std::fmt::Display) -> Failure {
    Failure::Usage(Error::new(format!("cannot read the script {name}: {cause}")))
}
