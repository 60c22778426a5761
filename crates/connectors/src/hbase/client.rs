//! Batched reads and writes of one table through the REST gateway, and what its errors mean.
//!
//! The gateway reads much into a key that stands in a URL: wildcards, ranges and its own routes. Only new gateways take
//! base64 there, so each request has its own way around that.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use downpour_engine::Error;
use downpour_formats::{Properties, PropertyError};
use downpour_kerberos::Identity;
use percent_encoding::{
    NON_ALPHANUMERIC, percent_decode_str, percent_encode, percent_encode_byte, utf8_percent_encode,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use ureq::Agent;
use ureq::http::{Method, Request};
use url::Url;

use super::columns::families;
use crate::outage::Failure;
use crate::{kerberos, web};

/// A byte of a key can take six in a URL.
pub const KEY_BYTES_MAX: usize = 10_000;
/// So many requests may be under way at once.
pub const REQUESTS_MAX: usize = 4;
/// What proxies commonly allow. Only a single long key makes a longer URL, which the gateway takes up to 64 KiB.
const URL_BYTES_MAX: usize = 7500;
const REPLY_BYTES_MAX: u64 = 1 << 30;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// How HBase says that it will never take a row: the gateway's limit on cells, the region server's, and a constraint.
const ROW_FAULTS: [&str; 3] = ["KeyValue size too large", "exceeds limit of", "ConstraintException"];

/// Where a gateway is and how to log in. It holds a password, so there is no `Debug`.
#[derive(Clone)]
pub struct Gateway {
    agent: Agent,
    /// Without a user or password.
    url: Url,
    authorization: Option<String>,
    kerberos: Option<Identity>,
}

impl Gateway {
    pub fn new(properties: &mut Properties) -> Result<Self, PropertyError> {
        let url = Url::parse(properties.required("url")?.trim()).ok();
        let mut url =
            url.filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none()).ok_or_else(|| {
                properties.invalid("url", "is not the URL of a REST gateway").with_hint("write http://host:8080")
            })?;
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = properties.text("userName").unwrap_or_else(|| decoded(url.username()));
        let password = properties.text("password").or_else(|| url.password().map(decoded));
        let authorization = (!user.is_empty() || password.is_some())
            .then(|| web::basic_authorization(format!("{user}:{}", password.unwrap_or_default())));
        let kerberos = kerberos::identity(properties)?;
        if kerberos.is_some() && authorization.is_some() {
            return Err(PropertyError::new("give either a user and password, or Kerberos"));
        }
        url.set_password(None).and(url.set_username("")).expect("an HTTP URL has a host");
        url.set_fragment(None);
        let config = web::client_config(&url, REQUEST_TIMEOUT)
            .max_idle_connections_per_host(REQUESTS_MAX)
            .timeout_connect(Some(CONNECT_TIMEOUT));
        Ok(Self { agent: config.build().into(), url, authorization, kerberos })
    }
}

/// Says why a key cannot be used.
pub fn check_key(key: &[u8]) -> Result<(), String> {
    if (1..=KEY_BYTES_MAX).contains(&key.len()) {
        return Ok(());
    }
    Err(format!("the key has {} bytes, but HBase's gateway takes from 1 to {KEY_BYTES_MAX}", key.len()))
}

/// The newest value of a column.
#[derive(Deserialize)]
pub struct Cell {
    /// `family:qualifier`.
    #[serde(deserialize_with = "from_base64")]
    pub column: Vec<u8>,
    pub timestamp: i64,
    #[serde(rename = "$", default, deserialize_with = "from_base64")]
    pub value: Vec<u8>,
}

#[derive(Deserialize)]
pub struct FoundRow {
    #[serde(deserialize_with = "from_base64")]
    pub key: Vec<u8>,
    #[serde(rename = "Cell")]
    pub cells: Vec<Cell>,
}

#[derive(Deserialize)]
struct CellSet {
    #[serde(rename = "Row")]
    rows: Vec<FoundRow>,
}

#[derive(Deserialize)]
struct Schema {
    #[serde(rename = "ColumnSchema")]
    families: Vec<Family>,
}

#[derive(Deserialize)]
struct Family {
    name: String,
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

/// A key, and a value or none for each of the table's columns.
pub struct Row<'a> {
    pub key: &'a str,
    pub values: Vec<Option<&'a [u8]>>,
}

struct Reply {
    status: u16,
    body: Vec<u8>,
}

impl Reply {
    /// The first exception of a stack trace, or else the start of the text.
    fn summary(&self) -> String {
        let text = String::from_utf8_lossy(&self.body[..self.body.len().min(4096)]);
        let line = text.lines().find(|line| line.contains("Exception")).unwrap_or(&text);
        let words: Vec<_> = line.split_whitespace().take(30).collect();
        format!("HTTP {} {}", self.status, words.join(" ")).chars().filter(|c| !c.is_control()).take(400).collect()
    }
}

/// Some columns of a table.
#[derive(Clone)]
pub struct Table {
    pub gateway: Gateway,
    pub name: String,
    /// Each `family:qualifier`.
    pub columns: Vec<String>,
}

impl Table {
    /// Holds no secret.
    pub fn description(&self) -> String {
        format!("the HBase table \"{}\" at {}", self.name, self.gateway.url.as_str().trim_end_matches('/'))
    }

    /// Finds a wrong address, password, table or family.
    pub fn check(&self) -> Result<(), Error> {
        self.at_start(self.check_schema())
    }

    /// Finds a gateway that only reads.
    pub fn check_writable(&self) -> Result<(), Error> {
        self.at_start(self.put(&[], 0)).map(drop)
    }

    fn at_start<T>(&self, result: Result<T, Failure>) -> Result<T, Error> {
        result.map_err(|failure| match failure {
            Failure::Lasting(error) => error,
            Failure::Passing(cause) => Error::new(format!("cannot reach {}: {cause}", self.description()))
                .hint("check the property \"url\", and that HBase and its REST gateway run"),
        })
    }

    fn check_schema(&self) -> Result<(), Failure> {
        let reply = self.request(Method::GET, "schema", &[])?;
        if reply.status == 404 {
            return Err(Error::new(format!("{} does not exist", self.description()))
                .hint("create it, or check the properties \"table\" and \"url\"")
                .into());
        }
        let known: Vec<_> = self.parse::<Schema>(&reply)?.families.into_iter().map(|family| family.name).collect();
        match families(&self.columns).into_iter().find(|family| !known.iter().any(|known| known == family)) {
            Some(family) => Err(Error::new(format!("{} has no column family \"{family}\"", self.description()))
                .hint(format!("its families are {}", known.join(", ")))
                .into()),
            None => Ok(()),
        }
    }

    /// The cells in this table's families, for those of the keys that have any. Each key has passed [`check_key`].
    pub fn get<'a>(&self, keys: impl Iterator<Item = &'a str>) -> Result<HashMap<Vec<u8>, Vec<Cell>>, Failure> {
        // A final star is a wildcard however it is encoded.
        let (starred, plain): (Vec<_>, Vec<_>) = keys.partition(|key| key.ends_with('*'));
        let families: Vec<_> = families(&self.columns).into_iter().map(encoded).collect();
        let families = families.join(",");
        // These are decoded twice.
        let items =
            plain.iter().map(|key| format!("row={}", format!("{}/{families}", encoded(key)).replace('%', "%25")));
        let (mut found, mut is_in_doubt) = (Vec::new(), false);
        for rows in joined(items, '&') {
            let reply = self.request(Method::GET, &format!("multiget?{rows}"), &[])?;
            if reply.status == 404 && reply.body.starts_with(b"No rows found") {
                is_in_doubt = true;
            } else {
                self.diagnose(&reply)?;
                found.extend(self.parse::<CellSet>(&reply)?.rows);
            }
        }
        for key in starred {
            found.extend(self.scan(key)?);
        }
        // Older gateways say the same of a table that is missing or disabled, but their scans fail then.
        if is_in_doubt {
            self.scan(plain[0])?;
        }
        Ok(found.into_iter().map(|row| (row.key, row.cells)).collect())
    }

    /// Reads one row as a range.
    fn scan(&self, key: &str) -> Result<Vec<FoundRow>, Failure> {
        self.range(&format!("startrow={0}&endrow={0}%00", encoded(key)))
    }

    /// The first `count` rows from a key on, each with its cells in this table's families.
    pub fn rows_from(&self, start: &[u8], count: usize) -> Result<Vec<FoundRow>, Failure> {
        self.range(&format!("startrow={}&limit={count}", percent_encode(start, NON_ALPHANUMERIC)))
    }

    fn range(&self, bounds: &str) -> Result<Vec<FoundRow>, Failure> {
        let families = families(&self.columns).into_iter().map(|family| format!("&column={}", encoded(family)));
        let path = format!("*?{bounds}{}", families.collect::<String>());
        let reply = self.request(Method::GET, &path, &[])?;
        self.diagnose(&reply)?;
        Ok(self.parse::<CellSet>(&reply)?.rows)
    }

    /// Writes the values that the rows have. The inner error says why HBase will never take one of the rows; others
    /// may have been written.
    pub fn put(&self, rows: &[&Row], timestamp: i64) -> Result<Result<(), String>, Failure> {
        let start =
            |column| format!(r#"{{"column":"{}","timestamp":{timestamp},"$":""#, BASE64_STANDARD.encode(column));
        let starts: Vec<_> = self.columns.iter().map(start).collect();
        let mut body = String::from(r#"{"Row":["#);
        for row in rows {
            body.push_str(if body.ends_with('[') { r#"{"key":""# } else { r#",{"key":""# });
            BASE64_STANDARD.encode_string(row.key, &mut body);
            body.push_str(r#"","Cell":["#);
            for (start, value) in starts.iter().zip(&row.values).filter_map(|(start, value)| Some((start, (*value)?))) {
                body.extend([if body.ends_with('[') { "" } else { "," }, start]);
                BASE64_STANDARD.encode_string(value, &mut body);
                body.push_str(r#""}"#);
            }
            body.push_str("]}");
        }
        body.push_str("]}");
        let reply = self.request(Method::PUT, "rows", body.as_bytes())?;
        let text = String::from_utf8_lossy(&reply.body);
        if reply.status == 413 || ROW_FAULTS.iter().any(|fault| text.contains(fault)) {
            return Ok(Err(reply.summary()));
        }
        self.diagnose(&reply).map(Ok)
    }

    /// Sets the first column of a row if it holds `old`, which is empty for nothing, and says whether it did.
    pub fn check_and_put(&self, key: &str, old: &str, new: &str) -> Result<bool, Failure> {
        let [row, column, old, new] = [key, &self.columns[0], old, new].map(|text| BASE64_STANDARD.encode(text));
        let [new, old] = [new, old].map(|value| format!(r#"{{"column":"{column}","$":"{value}"}}"#));
        let body = format!(r#"{{"Row":[{{"key":"{row}","Cell":[{new},{old}]}}]}}"#);
        let reply = self.request(Method::PUT, &format!("{}?check=put", encoded(key)), body.as_bytes())?;
        if reply.status == 304 { Ok(false) } else { self.diagnose(&reply).map(|()| true) }
    }

    /// Deletes the versions of these columns up to `timestamp`. The gateway has no way to do so for several rows. The
    /// inner error says why it cannot do so for this one.
    pub fn delete(&self, key: &str, columns: &[&str], timestamp: i64) -> Result<Result<(), String>, Failure> {
        // The web server refuses or resolves these in a path, however they are encoded.
        let needs_base64 = key.contains('\0') || key.split('/').any(|segment| matches!(segment, "." | ".."));
        let encode = |text: &str| match needs_base64 {
            true => BASE64_URL_SAFE_NO_PAD.encode(text),
            false => text.bytes().map(percent_encode_byte).collect(),
        };
        // With every byte encoded, no key looks like a route such as `schema`. One final star is dropped.
        let row = encode(key) + if key.ends_with('*') && !needs_base64 { "%2A" } else { "" };
        let query = if needs_base64 { "?e=b64" } else { "" };
        for columns in joined(columns.iter().copied().map(encode), ',') {
            let reply = self.request(Method::DELETE, &format!("{row}/{columns}/{timestamp}{query}"), &[])?;
            // An older gateway takes a column's base64 for the name of a family.
            if needs_base64 && reply.status == 404 {
                self.check_schema()?;
                return Ok(Err("the gateway is too old to delete cells of a key with NUL or a segment of dots".into()));
            }
            self.diagnose(&reply)?;
        }
        Ok(Ok(()))
    }

    fn request(&self, method: Method, path: &str, body: &[u8]) -> Result<Reply, Failure> {
        let Gateway { agent, url, authorization, kerberos } = &self.gateway;
        let mut table = url.clone();
        table.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().push(&self.name);
        let has_body = method == Method::PUT;
        let mut request = Request::builder().method(method).uri(format!("{table}/{path}"));
        request = request.header("Accept", "application/json").header("X-XSRF-HEADER", "downpour");
        let ticket = kerberos.as_ref().map(|identity| identity.negotiate(url.host_str().unwrap_or_default()));
        if let Some(authorization) = ticket.transpose()?.as_ref().or(authorization.as_ref()) {
            request = request.header("Authorization", authorization);
        }
        let sent = if has_body {
            request.header("Content-Type", "application/json").body(body).map(|request| agent.run(request))
        } else {
            request.body(()).map(|request| agent.run(request))
        };
        let passing = |error: ureq::Error| Failure::Passing(error.to_string());
        let unfit = |error| Error::new(format!("cannot make a request for {}: {error}", self.description()));
        let mut response = sent.map_err(unfit)?.map_err(passing)?;
        let body = response.body_mut().with_config().limit(REPLY_BYTES_MAX).read_to_vec().map_err(passing)?;
        Ok(Reply { status: response.status().as_u16(), body })
    }

    /// A failure may hide a table or family that is gone, which only the schema tells for sure.
    fn diagnose(&self, reply: &Reply) -> Result<(), Failure> {
        if matches!(reply.status, 404 | 500) {
            self.check_schema()?;
        }
        self.demand_success(reply)
    }

    fn demand_success(&self, reply: &Reply) -> Result<(), Failure> {
        let refusal = || Error::new(format!("the gateway of {} refuses: {}", self.description(), reply.summary()));
        Err(match reply.status {
            200 => return Ok(()),
            408 | 429 | 500.. => Failure::Passing(reply.summary()),
            401 => refusal()
                .hint("check the properties \"userName\" and \"password\", or \"kerberos\" and \"keytab\"")
                .into(),
            403 => refusal().hint("check the user's permissions, and that the gateway is not read-only").into(),
            _ => refusal().into(),
        })
    }

    fn parse<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T, Failure> {
        self.demand_success(reply)?;
        serde_json::from_slice(&reply.body).map_err(|error| {
            Error::new(format!("the answer for {} is not that of a REST gateway: {error}", self.description())).into()
        })
    }
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// Joins items into as few strings as fit a URL.
fn joined(items: impl Iterator<Item = String>, separator: char) -> Vec<String> {
    let mut lists: Vec<String> = Vec::new();
    for item in items {
        match lists.last_mut().filter(|list| list.len() + item.len() < URL_BYTES_MAX) {
            Some(list) => list.extend([separator].into_iter().chain(item.chars())),
            None => lists.push(item),
        }
    }
    lists
}
