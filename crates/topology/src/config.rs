//! Settings, under Storm's keys.

use std::collections::BTreeMap;
use std::time::Duration;

use downpour_engine::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub(crate) const NAME: &str = "topology.name";
pub(crate) const WORKERS: &str = "topology.workers";
pub(crate) const ACKERS: &str = "topology.acker.executors";
pub(crate) const CALL_TIMEOUT: &str = "drpc.request.timeout.secs";
pub(crate) const DEBUG: &str = "topology.debug";
pub(crate) const DRAIN_TIMEOUT: &str = "topology.drain.timeout.secs";
pub(crate) const TIMEOUTS: &str = "topology.enable.message.timeouts";
pub(crate) const TIMEOUT: &str = "topology.message.timeout.secs";
pub(crate) const PENDING_MAX: &str = "topology.max.spout.pending";
pub(crate) const TASKS: &str = "topology.tasks";
pub(crate) const TASKS_MAX: &str = "topology.max.task.parallelism";
pub(crate) const TICK: &str = "topology.tick.tuple.freq.secs";
pub(crate) const EVEN_SHUFFLE: &str = "topology.disable.loadaware.messaging";

/// Settings for a topology or one component. Keys that downpour does not know are passed on to the components.
///
/// ```
/// # use downpour_topology::Config;
/// let config = Config::new().with("topology.max.spout.pending", 1000).with("words.file", "words.txt");
/// assert_eq!(config.get("words.file").and_then(|file| file.as_str()), Some("words.txt"));
/// ```
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Config(BTreeMap<String, Json>);

/// Keys only, since values may be passwords.
impl std::fmt::Debug for Config {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

impl Config {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a key.
    #[doc(alias = "put")]
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<Json>) {
        self.0.insert(key.into(), value.into());
    }

    /// The same settings, and one more.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl Into<Json>) -> Self {
        self.set(key, value);
        self
    }

    /// A key's value, unless it is unset or null.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.0.get(key).filter(|value| !value.is_null())
    }

    pub(crate) fn defaults() -> Self {
        Self::new().with(DEBUG, false).with(TIMEOUTS, true).with(TIMEOUT, 30).with(EVEN_SHUFFLE, false)
    }

    pub(crate) fn overlaid(mut self, later: &Self) -> Self {
        self.0.extend(later.0.clone().into_iter().filter(|(_, value)| !value.is_null()));
        self
    }

    pub(crate) fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.read(key, "true or false", Json::as_bool)?.unwrap_or(false))
    }

    pub(crate) fn count(&self, key: &str, least: usize) -> Result<Option<usize>> {
        let count = |value: &Json| usize::try_from(value.as_u64()?).ok().filter(|&count| count >= least);
        self.read(key, &format!("a whole number from {least} up"), count)
    }

    pub(crate) fn seconds(&self, key: &str) -> Result<Option<Duration>> {
        let seconds = |value: &Json| value.as_f64().filter(|seconds| (0.001..=1e9).contains(seconds));
        Ok(self.read(key, "a number of seconds from 0.001 to a billion", seconds)?.map(Duration::from_secs_f64))
    }

    fn read<T>(&self, key: &str, wanted: &str, parse: impl Fn(&Json) -> Option<T>) -> Result<Option<T>> {
        let wrong = |value| Error::new(format!("{key} must be {wanted}, not {value}"));
        self.get(key).map(|value| parse(value).ok_or_else(|| wrong(value))).transpose()
    }
}

impl<K: Into<String>, V: Into<Json>> FromIterator<(K, V)> for Config {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(settings: I) -> Self {
        Self(settings.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}
