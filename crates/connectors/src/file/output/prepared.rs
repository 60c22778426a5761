//! What a checkpoint holds of a FileOutput.

use bytes::Bytes;
use downpour_engine::Result;
use serde::{Deserialize, Serialize};

use crate::stored;

const VERSION: u8 = 2;
const WHAT: &str = "prepared output";

#[derive(Serialize, Deserialize)]
pub(super) struct Batch {
    /// An absolute path or a URL, to find the files even if the script names another folder by then.
    pub folder: String,
    /// In the order of publishing.
    pub files: Vec<Staged>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Staged {
    pub name: String,
    /// From the output's folder.
    pub published: String,
    pub form: Form,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Form {
    /// Ready to be renamed. It may have been made from a log, which is then no longer needed.
    Whole { log: Option<String> },
    /// Still open, and published only if its process dies. A Parquet log says where its last segment starts.
    Log { length: u64, last_segment: Option<u64> },
}

impl Batch {
    pub fn encode(&self) -> Bytes {
        stored::encode_as(VERSION, self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        if bytes.first() == Some(&VERSION) {
            return stored::decode_as(VERSION, bytes, WHAT);
        }
        let (folder, name, published) = stored::decode(bytes, WHAT)?;
        Ok(Self { folder, files: vec![Staged { name, published, form: Form::Whole { log: None } }] })
    }
}
