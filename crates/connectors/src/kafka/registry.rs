//! Talks to a schema registry by Confluent's REST API, on the source's or the sink's thread.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use downpour_engine::{Error, Result};
use downpour_formats::{Format, Messages, SchemaRegistry};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::Agent;
use ureq::http::Request;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use url::Url;

use super::cluster::{REQUEST_TIME, RETRY_PAUSE};
use crate::outage::Failure;
use crate::web;

const ANSWER_BYTES_MAX: u64 = 16 << 20;
const REFERENCES_MAX: usize = 256;
/// An id that the registry lacks is not asked for again so soon.
const ABSENCE_TIME: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Stored {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Reference {
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct Registered {
    id: u32,
}

/// How a registry says no. A proxy in front of one that is down says it otherwise.
#[derive(Deserialize)]
struct Refusal {
    #[serde(rename = "error_code")]
    _code: u32,
    message: String,
}

pub struct Registry {
    shared: Arc<SchemaRegistry>,
    agent: Agent,
    absent: HashMap<u32, Instant>,
}

impl Registry {
    /// The SerDe's registry, if it has one, once that has answered and accepted the login.
    pub fn connect(format: &dyn Format, timeout: Duration) -> Result<Option<Self>> {
        let Some(shared) = format.registry() else { return Ok(None) };
        let roots = shared.ca_file.as_deref().map_or(Ok(RootCerts::PlatformVerifier), read_certificates)?;
        let url = Url::parse(&shared.url).map_err(|error| Error::new(format!("\"registry\" is no URL: {error}")))?;
        let config = web::client_config(&url, REQUEST_TIME)
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            // Requests are rare, and the server may have closed a connection since the last.
            .max_idle_connections(0);
        let (registry, started) =
            (Self { shared, agent: config.build().into(), absent: HashMap::new() }, Instant::now());
        loop {
            match registry.ask::<Stored>("schemas/ids/0", None) {
                Ok(_) => return Ok(Some(registry)),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(cause)) if started.elapsed() >= timeout => {
                    return Err(Error::new(format!("cannot {}: {cause}", registry.doing()))
                        .hint("start the registry, or correct the property \"registry\""));
                }
                Err(Failure::Passing(_)) => std::thread::sleep(RETRY_PAUSE),
            }
        }
    }

    /// Completes "cannot ...".
    pub fn doing(&self) -> String {
        format!("reach the schema registry at {}", self.shared.url)
    }

    /// The ids in these messages that the decoders do not know yet.
    pub fn strangers(&mut self, messages: &Messages) -> BTreeSet<u32> {
        self.absent.retain(|_, asked| asked.elapsed() < ABSENCE_TIME);
        let mut ids = BTreeSet::new();
        ids.extend(messages.contents().filter_map(|content| Some(SchemaRegistry::split(content)?.0)));
        ids.retain(|id| !self.shared.knows(*id) && !self.absent.contains_key(id));
        ids
    }

    /// Makes a schema known to the decoders, if the registry has it.
    pub fn fetch(&mut self, id: u32) -> Result<(), Failure> {
        // Ids are signed, and some registries answer a negative one as they would a wrong address.
        let asked = i32::try_from(id).ok().map(|id| self.ask::<Stored>(&format!("schemas/ids/{id}"), None));
        match asked.transpose()?.flatten() {
            None => _ = self.absent.insert(id, Instant::now()),
            Some(Stored { kind: Some(kind), .. }) if kind != "AVRO" => {
                self.shared.learn(id, Err(format!("it is of the type {kind}, not Avro")));
            }
            Some(Stored { schema, references, .. }) => {
                let texts = self.referenced(references.unwrap_or_default())?;
                self.shared.learn(id, texts.map(|texts| (schema, texts)));
            }
        }
        Ok(())
    }

    fn referenced(&self, mut open: Vec<Reference>) -> Result<Result<Vec<String>, String>, Failure> {
        let (mut seen, mut texts) = (BTreeSet::new(), Vec::new());
        while let Some(reference) = open.pop() {
            if !seen.insert(reference.clone()) {
                continue;
            }
            if seen.len() > REFERENCES_MAX {
                return Ok(Err(format!("it refers to more than {REFERENCES_MAX} others")));
            }
            let Reference { subject, version } = reference;
            let path = format!("{}/versions/{version}?deleted=true", subject_path(&subject));
            let Some(Stored { schema, references, .. }) = self.ask(&path, None)? else {
                return Ok(Err(format!("it refers to version {version} of \"{subject}\", which is gone")));
            };
            texts.extend((!texts.contains(&schema)).then_some(schema));
            open.extend(references.unwrap_or_default());
        }
        Ok(Ok(texts))
    }

    /// Gives the encoders their schema's id. A schema that is there already needs no right to write.
    pub fn register(&self, topic: &str) -> Result<(), Failure> {
        let subject = self.shared.subject.clone().unwrap_or_else(|| format!("{topic}-value"));
        let (path, body) = (subject_path(&subject), serde_json::json!({"schema": self.shared.schema}).to_string());
        let found = match self.ask(&path, Some(&body))? {
            None => self.ask(&format!("{path}/versions"), Some(&body))?,
            found => found,
        };
        let Registered { id } =
            found.ok_or_else(|| Error::new(format!("cannot register the subject \"{subject}\"")))?;
        self.shared.registered(id);
        Ok(())
    }

    /// Gets, or with a body posts. `None` if the registry itself says that there is no such thing.
    fn ask<T: DeserializeOwned>(&self, path: &str, body: Option<&str>) -> Result<Option<T>, Failure> {
        const JSON: &str = "application/vnd.schemaregistry.v1+json";
        let url = &self.shared.url;
        let refused = |why: String| Error::new(format!("the schema registry at {url} {why}"));
        let mut request = Request::builder().uri(format!("{url}/{path}"));
        if let Some((user, password)) = &self.shared.login {
            request = request.header("Authorization", web::basic_authorization(format!("{user}:{password}")));
        }
        let sent = match body {
            Some(body) => {
                request.method("POST").header("Content-Type", JSON).body(body).map(|post| self.agent.run(post))
            }
            None => request.body(()).map(|get| self.agent.run(get)),
        };
        let broken = |error: ureq::Error| match error.to_string() {
            why if why.contains("certificate") => Failure::Lasting(
                refused(format!("is not trusted: {why}")).hint("give its authority in the property \"registryCaFile\""),
            ),
            why => Failure::Passing(why),
        };
        let mut response = sent.map_err(|error| refused(format!("cannot be asked: {error}")))?.map_err(broken)?;
        let answer = response.body_mut().with_config().limit(ANSWER_BYTES_MAX).read_to_vec().map_err(broken)?;
        let (status, refusal) = (response.status(), serde_json::from_slice::<Refusal>(&answer).ok());
        match (status.as_u16(), refusal) {
            (200, _) => serde_json::from_slice(&answer)
                .map_err(|error| Failure::Passing(format!("the answer is not a registry's: {error}"))),
            (404, Some(_)) => Ok(None),
            (401 | 403, _) => Err(refused(format!("refused the login: {status}"))
                .hint("check the properties \"registryUser\" and \"registryPassword\", and the user's rights")
                .into()),
            (409 | 422, Some(Refusal { message, .. })) => Err(refused(format!("refused the schema: {message:.500}"))
                .hint("give a compatible one in the property \"schema\", or another \"subject\"")
                .into()),
            _ => Err(Failure::Passing(format!("it answers {status}"))),
        }
    }
}

fn subject_path(subject: &str) -> String {
    format!("subjects/{}", utf8_percent_encode(subject, NON_ALPHANUMERIC))
}

fn read_certificates(path: &str) -> Result<RootCerts> {
    let pem =
        std::fs::read(path).map_err(|error| Error::new(format!("cannot read the certificates in {path}: {error}")))?;
    let certificates = Vec::from_iter(parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    }));
    if certificates.is_empty() {
        return Err(Error::new(format!("{path} holds no certificate in PEM")));
    }
    Ok(certificates.into())
}
