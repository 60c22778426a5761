//! Makes corrected dead letters into a chunk that their input's SerDe reads.

use std::borrow::Cow;

use downpour_engine::dead_letter::Record;
use downpour_formats::{Chunk, Format};

/// For [`downpour_engine::source::Decode::chunk_of`]. It refuses where a record alone would be read wrongly.
pub fn corrected(format: &dyn Format, records: &[Record], header: Option<&str>) -> Result<Chunk, String> {
    if format.container().is_some() {
        return Err("its input reads whole files: put the corrected rows in a new file".into());
    }
    if format.reads_envelopes() {
        return Err("its input also reads a message's key, place or headers: send a corrected message instead".into());
    }
    let splitter = format.splitter();
    if splitter.has_header() && header.is_none() {
        return Err("its input finds fields by a header: give the first line of the record's file as the header".into());
    }
    let encode = |text| splitter.encode(text).ok_or("it has a character that the input's encoding lacks");
    let mut encoded = Vec::new();
    for record in records {
        encoded.push(match record {
            Record::Text(text) => encode(text)?,
            Record::Bytes(bytes) => Cow::from(&bytes[..]),
        });
    }
    Ok(splitter.chunk_of(encoded.iter().map(AsRef::as_ref), header.map(encode).transpose()?.as_deref()))
}
