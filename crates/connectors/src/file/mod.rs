//! Files, on this machine or on S3 or HDFS. FileInput reads them to their end (`bounded`), as they come and grow
//! (`follow`) or from a pipe (`pipe`). `volume` and `output::shelf` hold what differs from place to place.

mod bounded;
mod cursor;
mod follow;
mod input;
mod listing;
mod output;
mod packing;
mod pipe;
mod remote_listing;
mod tail;
mod volume;

use std::fmt::Display;
use std::path::Path;

use downpour_engine::Error;
use downpour_formats::{Properties, PropertyError};
pub(crate) use input::FileInput;
pub(crate) use output::output;

use crate::remote::{self, Site};

/// What the property `path` names.
enum Location {
    Local(String),
    Remote(Box<Site>),
}

impl Location {
    fn new(properties: &mut Properties) -> Result<Self, PropertyError> {
        let path = properties.required("path")?;
        match remote::scheme(&path) {
            _ if path.is_empty() => Err(properties.invalid("path", "is empty")),
            Some(_) => Ok(Self::Remote(Box::new(Site::new("path", &path, properties)?))),
            None if path == pipe::STANDARD_INPUT => Ok(Self::Local(path)),
            None => Ok(Self::Local(crate::origin::resolve(&path))),
        }
    }
}

fn failed(action: &str, path: &Path, cause: &impl Display) -> Error {
    Error::new(format!("cannot {action} {}: {cause}", path.display()))
}
