//! What a stream knows of its schema registry. Only the connector talks to the registry, on its own thread: a source
//! learns a message's schema before it hands the message over, and a sink registers its schema before the first row.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use super::read::Reading;
use super::schema::Schema;
use crate::{Properties, PropertyError};

/// The first byte of a message in Confluent's wire format. The id of its schema follows.
const MAGIC: u8 = 0;

/// A schema's text, and those of the schemas that it refers to, or why it is of no use.
type Definition = Result<Arc<(String, Vec<String>)>, String>;

/// Where a schema registry is, and the schemas that have come from it. It holds a password, so there is no `Debug`.
pub struct SchemaRegistry {
    /// Without a final slash.
    pub url: String,
    /// The user and the password.
    pub login: Option<(String, String)>,
    /// A PEM file with the certificates to trust in place of the system's.
    pub ca_file: Option<String>,
    /// Where to register, if not under the topic's name.
    pub subject: Option<String>,
    /// What rows are written in.
    pub schema: String,
    written_id: OnceLock<u32>,
    known: RwLock<HashMap<u32, Definition>>,
}

impl SchemaRegistry {
    pub(super) fn new(properties: &mut Properties, schema: &str) -> Result<Option<Self>, PropertyError> {
        const DETAILS: [&str; 4] = ["registryUser", "registryPassword", "registryCaFile", "subject"];
        let details = DETAILS.map(|name| properties.text(name));
        let Some(url) = properties.text("registry") else {
            return match DETAILS.iter().zip(&details).find(|(_, given)| given.is_some()) {
                Some((name, _)) => Err(properties.invalid(name, "needs the property \"registry\"")),
                None => Ok(None),
            };
        };
        if url.contains('@') {
            let error = properties.invalid("registry", "cannot hold a login");
            return Err(error.with_hint("use the properties \"registryUser\" and \"registryPassword\""));
        }
        if !["http://", "https://"].iter().any(|scheme| url.starts_with(scheme)) || url.contains([',', ' ']) {
            return Err(properties.invalid("registry", "must be one URL, such as \"https://registry:8081\""));
        }
        let [user, password, ca_file, subject] = details;
        if user.is_none() && password.is_some() {
            return Err(properties.invalid("registryPassword", "needs the property \"registryUser\""));
        }
        Ok(Some(Self {
            url: url.trim_end_matches('/').into(),
            login: user.map(|user| (user, password.unwrap_or_default())),
            ca_file,
            subject,
            schema: schema.into(),
            written_id: OnceLock::new(),
            known: RwLock::default(),
        }))
    }

    /// The id of a message's schema, and the rest of the message.
    pub fn split(message: &[u8]) -> Option<(u32, &[u8])> {
        let (id, rest) = message.strip_prefix(&[MAGIC])?.split_first_chunk()?;
        Some((u32::from_be_bytes(*id), rest))
    }

    /// Whether [`SchemaRegistry::learn`] has been told of this id.
    pub fn knows(&self, id: u32) -> bool {
        self.known.read().unwrap_or_else(PoisonError::into_inner).contains_key(&id)
    }

    /// Takes a schema and those that it refers to, or why messages with this id cannot be read.
    pub fn learn(&self, id: u32, definition: Result<(String, Vec<String>), String>) {
        self.known.write().unwrap_or_else(PoisonError::into_inner).insert(id, definition.map(Arc::new));
    }

    /// Takes the id that the registry has given to [`SchemaRegistry::schema`].
    pub fn registered(&self, id: u32) {
        self.written_id.get_or_init(|| id);
    }

    /// What goes before each written value.
    pub(super) fn prefix(&self) -> Option<Vec<u8>> {
        Some([&[MAGIC][..], &self.written_id.get()?.to_be_bytes()].concat())
    }

    /// `None` if the registry has no such schema.
    pub(super) fn reading(&self, id: u32, columns: &[crate::Column]) -> Option<Result<Reading, String>> {
        let definition = self.known.read().unwrap_or_else(PoisonError::into_inner).get(&id)?.clone();
        let schema = definition.and_then(|definition| Schema::parse(&definition.0, &definition.1));
        let reading = schema.and_then(|schema| Reading::new(schema, columns));
        Some(reading.map_err(|why| format!("cannot use the schema {id}: {why}")))
    }
}
