//! A state in Redis, laid out as Trident's RedisMapState does: in one hash, or in a string for each key.

use std::time::Duration;

use downpour_engine::Error;
use downpour_formats::{Properties, PropertyError};
use redis::{Cmd, FromRedisValue, Value, cmd};

use super::client::{Address, Client};
use crate::outage::Failure;
use crate::store::{KeyLayout, Store, Write, joined};

/// A hash with each state's owner.
const OWNERS: &str = "downpour:owners";
const GLOBAL_KEY: &str = "$REDIS-MAP-STATE-GLOBAL";
const SCAN_COUNT: usize = 1000;

/// Takes the state's name, the old owner or nothing, and the new one.
const CLAIM: &str = "if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
    redis.call('HSET', KEYS[1], ARGV[1], ARGV[3]) return 1";

enum Layout {
    Hash(String),
    Strings { prefix: String },
}

struct RedisStore {
    client: Client,
    layout: Layout,
    expiry: Option<Duration>,
}

pub(crate) fn store(properties: &mut Properties) -> Result<Box<dyn Store>, PropertyError> {
    let client = Client::new(Address::new(properties)?);
    let layout = match (properties.text("hash"), properties.text("prefix")) {
        (Some(_), Some(_)) => return Err(properties.invalid("prefix", "is for strings, so it cannot go with \"hash\"")),
        (Some(hash), None) => Layout::Hash(hash),
        (None, prefix) => Layout::Strings { prefix: prefix.unwrap_or_default() },
    };
    let expiry = properties.duration("expireAfter")?;
    if expiry.is_some_and(|expiry| expiry.as_millis() == 0) {
        return Err(properties.invalid("expireAfter", "must be at least a millisecond"));
    }
    Ok(Box::new(RedisStore { client, layout, expiry }))
}

impl RedisStore {
    fn name(&self) -> String {
        match &self.layout {
            Layout::Hash(hash) => format!("hash:{hash}"),
            Layout::Strings { prefix } => format!("strings:{prefix}"),
        }
    }

    fn call<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T, Failure> {
        let reply = self.client.call(command)?;
        self.read(reply)
    }

    fn read<T: FromRedisValue>(&mut self, reply: Value) -> Result<T, Failure> {
        if let Value::ServerError(error) = reply {
            return Err(self.client.failure(&error.into()));
        }
        T::from_redis_value(reply).map_err(|_| {
            Error::new(format!("{} holds a key or a value that is not UTF-8 text", self.client.name()))
                .hint("give the state a \"hash\", a \"prefix\" or a database of its own")
                .into()
        })
    }
}

impl Store for RedisStore {
    fn open(&mut self) -> Result<(), Failure> {
        Ok(self.client.check()?)
    }

    fn key_layout(&self) -> KeyLayout {
        Box::new(|fields| if fields.is_empty() { GLOBAL_KEY.into() } else { joined(fields) })
    }

    fn get(&mut self, keys: &[String]) -> Result<Vec<Option<String>>, Failure> {
        match &self.layout {
            _ if keys.is_empty() => Ok(Vec::new()),
            Layout::Hash(hash) => self.call(&cmd("HMGET").arg(hash).arg(keys).clone()),
            // MGET would pass over a key of another type, which the next write would then destroy.
            Layout::Strings { prefix } => {
                let gets: Vec<Cmd> = keys.iter().map(|key| cmd("GET").arg(format!("{prefix}{key}")).clone()).collect();
                self.client.pipeline(&gets)?.into_iter().map(|reply| self.read(reply)).collect()
            }
        }
    }

    fn put(&mut self, write: &Write<'_>) -> Result<bool, Failure> {
        let (mut keys, mut arguments) = (vec![OWNERS.to_owned()], Vec::new());
        if let Layout::Hash(hash) = &self.layout {
            keys.push(hash.clone());
        }
        for (key, value) in write.entries {
            match &self.layout {
                Layout::Hash(_) => arguments.push(key.as_str()),
                Layout::Strings { prefix } => keys.push(format!("{prefix}{key}")),
            }
            arguments.push(value.as_deref().unwrap_or_default());
        }
        let mut command = cmd("EVAL");
        command.arg(include_str!("put.lua")).arg(keys.len()).arg(keys).arg(self.name()).arg(write.owner);
        command.arg(self.expiry.map_or(0, |expiry| expiry.as_millis().min(1 << 52) as u64)).arg(arguments);
        self.call(&command)
    }

    fn scan(&mut self, visit: &mut dyn FnMut(&str, &str)) -> Result<(), Failure> {
        let mut cursor = 0_u64;
        loop {
            let mut command = Cmd::new();
            let found: Vec<String>;
            match &self.layout {
                Layout::Hash(hash) => {
                    command.arg("HSCAN").arg(hash).arg(cursor).arg("COUNT").arg(SCAN_COUNT);
                    (cursor, found) = self.call(&command)?;
                    found.as_chunks().0.iter().for_each(|[key, value]| visit(key, value));
                }
                Layout::Strings { prefix } => {
                    // A backslash makes any byte stand for itself.
                    let pattern = Vec::from_iter(prefix.bytes().flat_map(|byte| [b'\\', byte]).chain([b'*']));
                    let skipped = prefix.len();
                    command.arg("SCAN").arg(cursor).arg("MATCH").arg(pattern).arg("COUNT").arg(SCAN_COUNT);
                    (cursor, found) = self.call(command.arg("TYPE").arg("string"))?;
                    let keys = Vec::from_iter(found.iter().map(|key| key[skipped..].to_owned()));
                    let values = self.get(&keys)?;
                    keys.iter().zip(values).for_each(|(key, value)| value.iter().for_each(|value| visit(key, value)));
                }
            }
            if cursor == 0 {
                return Ok(());
            }
        }
    }

    fn owner(&mut self) -> Result<Option<String>, Failure> {
        self.call(&cmd("HGET").arg(OWNERS).arg(self.name()).clone())
    }

    fn claim(&mut self, old: Option<&str>, new: &str) -> Result<bool, Failure> {
        self.call(
            &cmd("EVAL").arg(CLAIM).arg(1).arg(OWNERS).arg(self.name()).arg(old.unwrap_or_default()).arg(new).clone(),
        )
    }
}
