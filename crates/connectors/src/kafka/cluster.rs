//! What the input and the output share: their common properties, and the first contact with the brokers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use downpour_engine::{Error, Result};
use downpour_formats::{Format, Properties, PropertyError};

use super::settings::Settings;
use super::wire::{Address, Client, Code, Dialer, Fault};

/// Of the long names of properties.
pub const PREFIX: &str = "operator.kafka.";
/// How long one request may take before it is tried again.
pub const REQUEST_TIME: Duration = Duration::from_secs(10);
pub const RETRY_PAUSE: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const SETUP_TIMEOUT_MIN: Duration = Duration::from_secs(1);

const WITHOUT_EFFECT: [&str; 4] = ["zookeepers", "zkSessionTimeout", "zkSyncTime", "messageSerializerClass"];

/// How to reach a cluster.
pub struct Cluster {
    pub brokers: String,
    addresses: Vec<Address>,
    pub settings: Arc<Settings>,
    pub connect_timeout: Duration,
    /// About properties that have no effect.
    pub warning: Option<String>,
}

impl Cluster {
    pub fn new(properties: &mut Properties, format: &dyn Format) -> Result<Self, PropertyError> {
        properties.set_prefix(PREFIX);
        let ignored: Vec<_> = WITHOUT_EFFECT.into_iter().filter(|name| properties.text(name).is_some()).collect();
        let brokers = properties.required("brokers").map_err(|error| match ignored.first() {
            Some(&"zookeepers") => error.with_hint("ZooKeeper is not used: add brokers = \"host:9092\""),
            _ => error,
        })?;
        let addresses = brokers.split([',', ' ']).filter(|text| !text.is_empty()).map(Address::parse);
        let Some(addresses) =
            addresses.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty() && !brokers.contains('@'))
        else {
            return Err(properties.invalid("brokers", "must be hosts and ports, as in \"one:9092,two:9092\""));
        };
        if format.preamble().is_some() {
            return Err(PropertyError::new("Kafka's messages have no header line")
                .with_hint("remove the SerDe's property \"header\""));
        }
        let (settings, unused) = Settings::new(properties.take_prefixed("kafka."))?;
        if settings.tls.is_none() && brokers.to_ascii_lowercase().contains("ssl://") {
            return Err(properties.invalid("brokers", "names TLS, but kafka.security.protocol does not"));
        }
        let ignored = Vec::from_iter(ignored.into_iter().chain(unused.iter().map(String::as_str)));
        let warning = (!ignored.is_empty()).then(|| {
            format!("warning: these properties of {} have no effect: {}", properties.owner(), ignored.join(", "))
        });
        let connect_timeout = properties.duration("connectTimeout")?.unwrap_or(CONNECT_TIMEOUT);
        Ok(Self { brokers, addresses, settings: settings.into(), connect_timeout, warning })
    }

    /// Reads the files that TLS needs. It connects only when it is asked something.
    pub fn client(&self) -> Result<Client> {
        let tls = self.settings.tls.as_ref().map(|tls| tls.config()).transpose()?;
        let setup_timeout = self.settings.setup_timeout.min(self.connect_timeout.max(SETUP_TIMEOUT_MIN));
        let dialer = Dialer { settings: Arc::clone(&self.settings), tls, setup_timeout };
        Ok(Client::new(dialer.into(), self.addresses.clone()))
    }

    /// Asks until the cluster answers, refuses us, or has been silent for `connectTimeout`.
    pub fn first_answer<T>(&self, mut ask: impl FnMut() -> Result<T, Fault>) -> Result<T> {
        let (started, brokers) = (Instant::now(), &self.brokers);
        loop {
            let (message, hint) = match ask() {
                Ok(answer) => return Ok(answer),
                Err(Fault::Login(why)) => (
                    format!("Kafka at {brokers} refused the login: {why}"),
                    "check the properties kafka.sasl.* and kafka.security.protocol",
                ),
                Err(Fault::Untrusted(why)) => (
                    format!("Kafka at {brokers} is not trusted: {why}"),
                    "give its authority in kafka.ssl.ca.location, and a host that its certificate names",
                ),
                Err(Fault::TooOld(why)) => {
                    (format!("Kafka at {brokers} is too old: {why}"), "0.11 is the oldest, and 1.0 with SASL")
                }
                Err(fault) if started.elapsed() >= self.connect_timeout => (
                    format!("cannot reach Kafka at {brokers}: {fault}"),
                    "start the broker, or correct the property \"brokers\" or kafka.security.protocol",
                ),
                Err(_) => {
                    std::thread::sleep(Duration::from_millis(50).max(started.elapsed() / 8).min(RETRY_PAUSE));
                    continue;
                }
            };
            return Err(Error::new(message).hint(hint));
        }
    }

    /// Returns its number of partitions, or fails with the cause why it cannot be used.
    pub fn check_topic(&self, client: &mut Client, topic: &str) -> Result<usize> {
        let found = self.first_answer(|| match client.leaders(topic) {
            Err(Fault::Refused(code, _)) if !matches!(code, Code::LeaderNotAvailable | Code::BrokerNotAvailable) => {
                Ok(Err(code))
            }
            leaders => leaders.map(|leaders| Ok(leaders.len())),
        })?;
        found.map_err(|code| match code {
            Code::UnknownTopicOrPartition => Error::new(format!("Kafka at {} has no topic \"{topic}\"", self.brokers))
                .hint("create the topic, or correct the property \"topic\""),
            _ => Error::new(format!("cannot use the topic \"{topic}\" at {}: {code}", self.brokers)),
        })
    }
}

pub fn is_topic_name(name: &str) -> bool {
    (1..=249).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
