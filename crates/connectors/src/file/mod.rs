//! Local files. FileInput reads them to their end (`bounded`), as they grow (`follow`) or from a pipe (`pipe`).

mod bounded;
mod cursor;
mod follow;
mod input;
mod listing;
mod output;
mod packing;
mod pipe;
mod tail;

use std::fmt::Display;
use std::path::Path;

use downpour_engine::Error;
use downpour_formats::{Properties, PropertyError};
pub(crate) use input::FileInput;
pub(crate) use output::FileOutput;

/// Reads the property `path`.
fn local_path(properties: &mut Properties) -> Result<String, PropertyError> {
    let path = properties.required("path")?;
    match path.split_once("://") {
        _ if path.is_empty() => Err(properties.invalid("path", "is empty")),
        // The URL is not repeated, because it may hold a password.
        Some((scheme, _)) if scheme.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '+') => {
            Err(properties
                .invalid("path", format!("is a {scheme}:// URL, but this release takes only local paths"))
                .with_hint("give a path on this machine, such as \"data/orders\""))
        }
        _ => Ok(path),
    }
}

fn failed(action: &str, path: &Path, cause: &impl Display) -> Error {
    Error::new(format!("cannot {action} {}: {cause}", path.display()))
}
