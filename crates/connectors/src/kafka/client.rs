//! What the input and the output share: their common properties, their clients, and the telling of trouble.

use std::time::{Duration, Instant};

use downpour_engine::{Error, Result};
use downpour_formats::{Format, Properties, PropertyError};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{ClientConfig, ClientContext};

/// Of the long names of properties.
pub const PREFIX: &str = "operator.kafka.";
/// How long one request may take before it is tried again.
pub const REQUEST_TIME: Duration = Duration::from_secs(10);
pub const RETRY_PAUSE: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

const WITHOUT_EFFECT: [&str; 4] = ["zookeepers", "zkSessionTimeout", "zkSyncTime", "messageSerializerClass"];

/// Settings of the client that the guarantees rest on, and the property that takes their place.
const RESERVED: [(&str, Option<&str>); 10] = [
    ("bootstrap.servers", Some("brokers")),
    ("metadata.broker.list", Some("brokers")),
    ("group.id", Some("groupId")),
    ("auto.offset.reset", Some("start")),
    ("transactional.id", Some("guarantee")),
    ("enable.idempotence", None),
    ("enable.auto.commit", None),
    ("enable.partition.eof", None),
    ("delivery.report.only.error", None),
    ("allow.auto.create.topics", None),
];

pub type Consumer = BaseConsumer<Complaints>;

/// How to reach a cluster. The settings may hold secrets, so there is no `Debug`.
#[derive(Clone)]
pub struct Cluster {
    pub brokers: String,
    settings: Vec<(String, String)>,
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
        if brokers.trim().is_empty() || brokers.contains('@') {
            return Err(properties.invalid("brokers", "must be hosts and ports, as in \"one:9092,two:9092\""));
        }
        if format.preamble().is_some() {
            return Err(PropertyError::new("Kafka's messages have no header line")
                .with_hint("remove the SerDe's property \"header\""));
        }
        let settings = properties.take_prefixed("kafka.");
        settings.iter().try_for_each(|(key, value)| check_setting(key, value))?;
        let warning = (!ignored.is_empty()).then(|| {
            format!("warning: these properties of {} have no effect: {}", properties.owner(), ignored.join(", "))
        });
        let connect_timeout = properties.duration("connectTimeout")?.unwrap_or(CONNECT_TIMEOUT);
        Ok(Self { brokers, settings, connect_timeout, warning })
    }

    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.iter().rfind(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    /// The user's settings over `defaults`.
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        let common = [
            ("bootstrap.servers", self.brokers.as_str()),
            ("client.id", "downpour"),
            ("allow.auto.create.topics", "false"),
            ("reconnect.backoff.max.ms", "1000"),
            ("socket.keepalive.enable", "true"),
            ("socket.nagle.disable", "true"),
        ];
        common.iter().chain(defaults).for_each(|&(key, value)| _ = config.set(key, value));
        self.settings.iter().for_each(|(key, value)| _ = config.set(key, value));
        config
    }

    /// librdkafka wants a group even of a consumer that never joins one, as ours never do.
    pub fn consumer_config(&self, group: Option<&str>) -> ClientConfig {
        self.config(&[
            ("group.id", group.unwrap_or("downpour")),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "error"),
            // These hold for each partition's queue, and a full one is what pauses its partition.
            ("queued.min.messages", "20000"),
            ("queued.max.messages.kbytes", "4096"),
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", "100"),
        ])
    }

    /// Asks until the cluster answers, refuses us, or has been silent for `connectTimeout`.
    pub fn first_answer<T>(&self, consumer: &Consumer, ask: impl Fn(Duration) -> KafkaResult<T>) -> Result<T> {
        let (started, mut patience) = (Instant::now(), Duration::from_millis(500));
        loop {
            let left = self.connect_timeout.saturating_sub(started.elapsed());
            let error = match ask(patience.min(left).max(Duration::from_millis(100))) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let cause = cause(consumer, &error);
            if consumer.context().is_refused() {
                return Err(Error::new(format!("Kafka at {} refused the login: {cause}", self.brokers))
                    .hint("check the properties kafka.sasl.* and kafka.security.protocol"));
            }
            if cause.contains("certificate verify failed") {
                return Err(Error::new(format!("Kafka at {} is not trusted: {cause}", self.brokers))
                    .hint("give its authority in kafka.ssl.ca.location, and a host that its certificate names"));
            }
            if started.elapsed() >= self.connect_timeout {
                return Err(Error::new(format!("cannot reach Kafka at {}: {cause}", self.brokers))
                    .hint("start the broker, or correct the property \"brokers\""));
            }
            std::thread::sleep(Duration::from_millis(50));
            patience *= 2;
        }
    }

    /// Fails, with the cause, unless the topic can be used.
    pub fn check_topic(&self, consumer: &Consumer, topic: &str) -> Result<()> {
        let metadata = self.first_answer(consumer, |patience| consumer.fetch_metadata(Some(topic), patience))?;
        match metadata.topics().iter().find_map(|topic| topic.error()).map(Code::from) {
            None | Some(Code::LeaderNotAvailable) => Ok(()),
            Some(Code::UnknownTopicOrPartition) => {
                Err(Error::new(format!("Kafka at {} has no topic \"{topic}\"", self.brokers))
                    .hint("create the topic, or correct the property \"topic\""))
            }
            Some(code) => Err(Error::new(format!("cannot use the topic \"{topic}\" at {}: {code}", self.brokers))),
        }
    }
}

fn check_setting(key: &str, value: &str) -> Result<(), PropertyError> {
    let refusal = |why: &str| PropertyError {
        key: Some(format!("kafka.{key}")),
        ..PropertyError::new(format!("the property \"kafka.{key}\" {why}"))
    };
    if let Some((_, instead)) = RESERVED.iter().find(|(reserved, _)| *reserved == key) {
        let hint = instead.map_or("remove it".into(), |instead| format!("use the property \"{instead}\""));
        return Err(refusal("is set by the connector").with_hint(hint));
    }
    let Err(error) = ClientConfig::new().set(key, value).create_native_config() else { return Ok(()) };
    let why = describe(&error);
    let hint = if why.contains("OpenSSL") || value.to_lowercase().ends_with("ssl") {
        "TLS needs a build with the feature \"kafka-tls\""
    } else {
        "the settings are librdkafka's, some of which differ from the Java client's"
    };
    Err(refusal(&format!("is refused by the client: {why}")).with_hint(hint))
}

/// The client's own text for a wrong setting would show its value.
fn describe(error: &KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, why, ..) => why.trim().to_owned(),
        KafkaError::Nul(_) => "it holds a zero byte".into(),
        _ => error.to_string(),
    }
}

pub fn cannot_create(error: &KafkaError) -> Error {
    Error::new(format!("cannot set up the Kafka client: {}", describe(error))).hint("check the kafka.* properties")
}

pub fn consumer(config: &ClientConfig) -> Result<Consumer> {
    config.create_with_context(Complaints::default()).map_err(|error| cannot_create(&error))
}

/// Takes a consumer's waiting events, which would otherwise pile up.
pub fn serve(consumer: &Consumer) {
    // An event that is only a line of the log also gives `None`.
    let mut quiet = 0;
    while quiet < 16 {
        quiet = if consumer.poll(Duration::ZERO).is_some() { 0 } else { quiet + 1 };
    }
}

/// Why a request failed. Its own error is mostly a bare timeout.
pub fn cause(consumer: &Consumer, error: &KafkaError) -> String {
    serve(consumer);
    consumer.context().latest().unwrap_or_else(|| error.to_string())
}

/// The latest thing that a client has found wrong with its connections.
#[derive(Default)]
pub struct Complaints(Mutex<Option<(Option<Code>, String)>>);

impl Complaints {
    pub fn latest(&self) -> Option<String> {
        self.0.lock().as_ref().map(|(_, reason)| reason.clone())
    }

    pub fn forget(&self) {
        *self.0.lock() = None;
    }

    fn is_refused(&self) -> bool {
        matches!(*self.0.lock(), Some((Some(Code::Authentication), _)))
    }
}

impl ClientContext for Complaints {
    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        if code != Some(Code::AllBrokersDown) {
            *self.0.lock() = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Complaints {}

pub fn is_topic_name(name: &str) -> bool {
    (1..=249).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
