//! A Flux file, with its includes, the values of its variables and its programs' folder.

use std::collections::BTreeMap;
use std::path::Path;

use downpour_engine::Error;
use downpour_topology::flux::{self, Included};

use super::{Bundle, confined, file_name};
use crate::cli::failure::Failure;
use crate::cli::flux::Arguments;
use crate::cli::job_file::{self, Variables};

const VARIABLES_FILE: &str = ".variables.properties";
const RESOURCES: &str = "resources";

/// Also returns the topology's name.
pub fn gather(job: &Path, given: &Variables, arguments: &Arguments) -> Result<(Bundle, String), Failure> {
    let parts = arguments.variables(given).and_then(|known| flux::parts(job, &known)).map_err(Failure::Usage)?;
    let (name, mut text) = (file_name(job)?, job_file::read(job)?);
    let mut bundle = Bundle::script(&name, arguments.portable())?;
    for (index, included) in parts.includes.iter().enumerate() {
        let place = match confined(&included.written).filter(|place| *place != name && bundle.lacks(place)) {
            Some(place) => place,
            None => {
                let place = format!(".includes/{index}/{}", file_name(&included.path)?);
                text = renamed(job, &text, included, &place).map_err(Failure::Usage)?;
                place
            }
        };
        bundle.add_path(&place, &included.path)?;
    }
    bundle.add_text(&name, text)?;
    if !parts.variables.is_empty() {
        bundle.add_text(VARIABLES_FILE, properties(&parts.variables))?;
        bundle.arguments.extend(["--filter", VARIABLES_FILE].map(String::from));
    }
    let folder = job.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let beside = Some(folder.join(RESOURCES)).filter(|beside| beside.is_dir());
    if let Some(resources) =
        arguments.resources().map_err(Failure::Usage)?.or(beside).or(parts.has_programs.then(|| folder.into()))
    {
        bundle.add_path(RESOURCES, &resources)?;
    }
    Ok((bundle, parts.name))
}

/// Points an include that leads out of the job's folder at its copy.
fn renamed(job: &Path, text: &str, Included { line, written, .. }: &Included, place: &str) -> Result<String, Error> {
    let mut lines: Vec<String> = text.split_inclusive('\n').map(String::from).collect();
    let Some(named) = lines.get_mut(*line as usize - 1).filter(|named| named.contains(written)) else {
        let error = Error::new(format!("{}:{line}: this include cannot be sent with the job", job.display()));
        return Err(error.hint("move the file below the working directory, or write its path without variables"));
    };
    *named = named.replacen(written, place, 1);
    Ok(lines.concat())
}

fn properties(variables: &BTreeMap<String, String>) -> String {
    let escaped = |text: &str| -> String {
        let unit = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        text.encode_utf16().map(unit).collect()
    };
    variables.iter().map(|(name, value)| format!("{}={}\n", escaped(name), escaped(value))).collect()
}
