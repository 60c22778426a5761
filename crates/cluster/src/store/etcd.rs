//! A member of etcd 3.4 or later, through the JSON form of its v3 API.
//!
//! In that form keys and values are base64, numbers are strings, and fields that are empty, zero or false are left out.

use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use parking_lot::Mutex;
use serde_json::{Value, json};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::DefaultConnector;
use ureq::{Agent, Body};

use super::address::Address;
use super::replicated::{Member, Members, Snapshot, WATCH_SILENCE_MAX};
use super::resolver::Remembering;
use super::{Entry, Result, StoreError, Write, is_in, start_of};
use crate::tls::{self, TlsFiles};

/// gRPC's INVALID_ARGUMENT, PERMISSION_DENIED and UNAUTHENTICATED.
const REFUSALS: [u64; 3] = [3, 7, 16];
const ADDRESSES_KEPT: Duration = Duration::from_secs(5);

struct Etcd {
    agent: Agent,
    url: String,
    /// With a slash at its end.
    prefix: String,
    history: Option<Arc<History>>,
}

/// etcd keeps every revision until it is told not to, and heartbeats would fill its quota within days.
struct History {
    kept: Duration,
    /// A revision, and when it was the newest.
    mark: Mutex<Option<(u64, Instant)>>,
}

impl History {
    /// Takes the newest revision, and now and then returns one that is old enough to compact to.
    fn expired(&self, newest: u64) -> Option<u64> {
        let mut mark = self.mark.lock();
        if mark.is_some_and(|(_, since)| since.elapsed() < self.kept) {
            return None;
        }
        mark.replace((newest, Instant::now())).map(|(revision, _)| revision)
    }
}

pub(super) fn members(address: &Address, files: Option<&TlsFiles>) -> downpour_engine::Result<Members> {
    let config = tls::agent(files)?.build();
    let scheme = if files.is_some() { "https" } else { "http" };
    let history = address.history.map(|kept| Arc::new(History { kept, mark: Mutex::default() }));
    let member = |host| {
        let (url, prefix) = (format!("{scheme}://{host}/v3"), format!("{}/", address.prefix));
        let resolver = Remembering::new(DefaultResolver::default(), ADDRESSES_KEPT);
        let agent = Agent::with_parts(config.clone(), DefaultConnector::default(), resolver);
        Box::new(Etcd { agent, url, prefix, history: history.clone() }) as Box<dyn Member>
    };
    Ok(address.members.iter().map(member).collect())
}

fn unavailable(why: impl ToString) -> StoreError {
    StoreError::Unavailable(why.to_string())
}

fn number(value: &Value) -> Option<u64> {
    value.as_str()?.parse().ok()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn parse(body: Body) -> Result<Value> {
    let text = body.into_with_config().limit(u32::MAX.into()).read_to_vec().map_err(unavailable)?;
    // An error is followed by the text of an HTTP trailer.
    let answer = serde_json::Deserializer::from_slice(&text).into_iter().next().and_then(Result::ok);
    answer.ok_or_else(|| {
        unavailable("it does not answer as etcd 3.4 or later does; check the port, and TLS on both sides")
    })
}

impl Etcd {
    /// `limit` is for the whole exchange; without one, only silence ends it.
    fn send(&self, path: &str, request: &Value, limit: Option<Duration>) -> Result<Body> {
        let post = self.agent.post(format!("{}/{path}", self.url)).config();
        let post = match limit {
            Some(_) => post.timeout_global(limit),
            None => post.timeout_connect(Some(WATCH_SILENCE_MAX)).timeout_per_read(Some(WATCH_SILENCE_MAX)),
        };
        // A member without a leader then says so at once, instead of waiting for one.
        let sent = post.build().header("Grpc-Metadata-hasleader", "true").send(request.to_string());
        let response = sent.map_err(|error| match error {
            ureq::Error::Timeout(_) => unavailable("no answer in time"),
            ureq::Error::Io(error) => unavailable(error),
            error => unavailable(error),
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        let problem = parse(response.into_body())?;
        let message = problem["message"].as_str().unwrap_or(status.as_str()).to_owned();
        if message.contains("space exceeded") {
            return Err(StoreError::Refused(format!("{message}; compact and defragment it, then disarm its alarm")));
        }
        let is_refusal = problem["code"].as_u64().is_some_and(|code| REFUSALS.contains(&code));
        Err(if is_refusal { StoreError::Refused(message) } else { unavailable(message) })
    }

    fn call(&self, path: &str, request: &Value, limit: Duration) -> Result<Value> {
        let answer = parse(self.send(path, request, Some(limit))?)?;
        if answer["header"].is_object() { Ok(answer) } else { Err(unavailable("its answer is not etcd's")) }
    }

    fn key(&self, key: &str) -> String {
        BASE64.encode(format!("{}{key}", self.prefix))
    }

    /// Everything in and below a folder: '0' follows '/'.
    fn range(&self, folder: &str) -> Value {
        let start = format!("{}{}", self.prefix, start_of(folder));
        json!({ "key": BASE64.encode(&start), "range_end": BASE64.encode(format!("{}0", &start[..start.len() - 1])) })
    }

    fn entry(&self, pair: &Value) -> Result<Entry> {
        let bytes = |field: &str| BASE64.decode(pair[field].as_str().unwrap_or_default()).ok();
        let entry = || {
            let key = String::from_utf8_lossy(&bytes("key")?).strip_prefix(&self.prefix)?.to_owned();
            Some(Entry { key, value: bytes("value")?.into(), revision: number(&pair["mod_revision"])? })
        };
        entry().ok_or_else(|| unavailable("its answer holds a malformed key"))
    }
}

impl Member for Etcd {
    fn read(&self, keys: &[&str], limit: Duration) -> Result<Snapshot> {
        let reads: Vec<_> = keys.iter().map(|key| json!({ "request_range": { "key": self.key(key) } })).collect();
        let answer = self.call("kv/txn", &json!({ "success": reads }), limit)?;
        let mut snapshot = Snapshot::default();
        for (index, key) in keys.iter().enumerate() {
            let found = items(&answer["responses"][index]["response_range"]["kvs"]).next();
            snapshot.entries.insert(key.to_string(), found.map(|pair| self.entry(pair)).transpose()?);
        }
        Ok(snapshot)
    }

    fn list(&self, folder: &str, limit: Duration) -> Result<Vec<Entry>> {
        let answer = self.call("kv/range", &self.range(folder), limit)?;
        let mut entries = items(&answer["kvs"]).map(|pair| self.entry(pair)).collect::<Result<Vec<_>>>()?;
        entries.retain(|entry| is_in(folder, &entry.key));
        Ok(entries)
    }

    fn commit(&self, unchanged: &Snapshot, writes: &[Write], limit: Duration) -> Result<bool> {
        let compare = unchanged.entries.iter().map(|(key, entry)| {
            let revision = entry.as_ref().map_or(0, |entry| entry.revision).to_string();
            json!({ "key": self.key(key), "target": "MOD", "result": "EQUAL", "mod_revision": revision })
        });
        let success = writes.iter().map(|write| match write {
            Write::Put(key, value) => json!({ "request_put": { "key": self.key(key), "value": BASE64.encode(value) } }),
            Write::Delete(key) => json!({ "request_delete_range": { "key": self.key(key) } }),
        });
        let request = json!({ "compare": compare.collect::<Value>(), "success": success.collect::<Value>() });
        let answer = self.call("kv/txn", &request, limit)?;
        let newest = number(&answer["header"]["revision"]);
        if let Some(old) = self.history.as_ref().zip(newest).and_then(|(history, newest)| history.expired(newest)) {
            // It fails if somebody has compacted further already; otherwise the next one makes up for it.
            let _ = self.call("kv/compaction", &json!({ "revision": old.to_string() }), limit);
        }
        Ok(answer["succeeded"] == true)
    }

    fn watch(&self, folder: &str, wake: &dyn Fn() -> bool) -> Result<()> {
        let body = self.send("watch", &json!({ "create_request": self.range(folder) }), None)?;
        let mut outcome = Err(unavailable("the watch did not start"));
        for line in BufReader::new(body.into_reader()).lines().map_while(Result::ok) {
            let message: Value = serde_json::from_str(&line).map_err(unavailable)?;
            if !message["result"].is_object() || message["result"]["canceled"] == true {
                return Err(unavailable("the watch was cancelled"));
            }
            outcome = Ok(());
            if !wake() {
                break;
            }
        }
        outcome
    }
}
