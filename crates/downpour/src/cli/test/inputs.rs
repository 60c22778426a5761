//! Makes every input of a case read files, to their end.

use std::path::Path;
use std::sync::Arc;

use downpour_connectors::{Input, SOURCES};
use downpour_cql::Registry;
use downpour_engine::Source;
use downpour_formats::{Chunk, Properties, PropertyError};

use super::classes::names;

const FILE_INPUT: &str = "FileInput";

pub type ByteSource = Box<dyn Source<Chunk>>;

/// Puts a FileInput that reads `read_bytes` at a time in the place of each of `classes` that is a built-in source of
/// records.
/// `adapt` gets the stream's name and that FileInput, and returns the source to use.
pub fn replace(
    classes: &[String],
    registry: &mut Registry,
    read_bytes: Option<u64>,
    adapt: impl Fn(&str, ByteSource) -> downpour_engine::Result<ByteSource> + Send + Sync + 'static,
) {
    let adapt = Arc::new(adapt);
    for written in classes {
        let Some(&class) = SOURCES.iter().find(|&&class| class != "RandomGen" && names(written, class)) else {
            continue;
        };
        let adapt = Arc::clone(&adapt);
        registry.source(written, move |stream, mut properties, format| {
            let path =
                properties.text("path").filter(|path| class == FILE_INPUT && path != "-" && !path.contains("://"));
            let mut pairs = vec![("path".to_owned(), path.map_or_else(|| stand_in(class, stream.name), Ok)?)];
            pairs.extend(read_bytes.map(|bytes| ("readSize".to_owned(), bytes.to_string())));
            let properties = Properties::new(FILE_INPUT, pairs, Vec::new());
            match downpour_connectors::source(FILE_INPUT, properties, format, stream.columns)? {
                Input::Bytes(files) => {
                    adapt(stream.name, files).map(Input::Bytes).map_err(|error| PropertyError::new(error.message))
                }
                rows => Ok(rows),
            }
        });
    }
}

fn stand_in(class: &str, stream: &str) -> Result<String, PropertyError> {
    let own = format!("{stream}.txt");
    [own.as_str(), "input.txt"].into_iter().find(|name| Path::new(name).exists()).map(String::from).ok_or_else(|| {
        PropertyError::new(format!("a test reads a file in place of this {class}, and the case has none"))
            .with_hint(format!("put the records of \"{stream}\" in {own} or input.txt"))
    })
}
