//! The properties that begin with `kafka.`. Their names and units are librdkafka's.

use std::ops::RangeInclusive;
use std::time::Duration;

use downpour_formats::{PropertyError, nearest};
use downpour_kerberos::Identity;

use super::batch::{Codec, Compression};
use super::wire::{Hash, Login, Pem, Tls, Verify};

/// Settings that the guarantees rest on, and the property that takes their place.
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

/// They tune what this client does not have, or does by itself. None bears on a result or on security.
const WITHOUT_EFFECT: &str = "
    api.version.fallback.ms api.version.request api.version.request.timeout.ms auto.commit.interval.ms
    broker.address.family broker.address.ttl broker.version.fallback client.dns.lookup client.rack
    coordinator.query.interval.ms debug delivery.timeout.ms enable.auto.offset.store enable.gapless.guarantee
    enable.metrics.push fetch.error.backoff.ms fetch.queue.backoff.ms group.instance.id group.protocol
    heartbeat.interval.ms log.connection.close log_level max.in.flight max.in.flight.requests.per.connection
    max.poll.interval.ms max.poll.records message.copy.max.bytes message.send.max.retries message.timeout.ms
    metadata.recovery.strategy partition.assignment.strategy queue.buffering.backpressure.threshold
    queue.buffering.max.kbytes queue.buffering.max.messages queued.min.messages receive.message.max.bytes
    reconnect.backoff.max.ms reconnect.backoff.ms retries retry.backoff.max.ms retry.backoff.ms session.timeout.ms
    sasl.kerberos.kinit.cmd sasl.kerberos.min.time.before.relogin
    socket.keepalive.enable socket.max.fails socket.nagle.disable statistics.interval.ms sticky.partitioning.linger.ms
    topic.metadata.propagation.max.ms topic.metadata.refresh.fast.interval.ms topic.metadata.refresh.sparse";

const BYTES: RangeInclusive<i64> = 1..=512 << 20;
const MILLIS: RangeInclusive<i64> = 1..=i32::MAX as i64;

/// They may hold secrets, so there is no `Debug`.
pub struct Settings {
    pub client_id: String,
    pub tls: Option<Tls>,
    pub login: Option<Login>,
    pub setup_timeout: Duration,
    /// How long a broker may be silent when it owes an answer.
    pub socket_timeout: Duration,
    /// A connection that has rested for longer may have been dropped on its way without a word.
    pub idle_max: Duration,
    pub metadata_age_max: Duration,
    pub send_buffer_bytes: Option<usize>,
    pub receive_buffer_bytes: Option<usize>,
    pub fetching: Fetching,
    pub producing: Producing,
}

#[derive(Clone, Copy)]
pub struct Fetching {
    pub reads_committed: bool,
    pub checks_crcs: bool,
    pub wait_max: Duration,
    pub bytes_min: usize,
    pub bytes_max: usize,
    pub partition_bytes_max: usize,
    /// A partition is fetched while less than this waits for the job.
    pub queue_bytes_max: usize,
}

#[derive(Clone, Copy)]
pub struct Producing {
    pub compression: Compression,
    pub message_bytes_max: usize,
    pub batch_bytes_max: usize,
    pub batch_count_max: usize,
    pub linger: Duration,
    /// How long a leader waits for its followers.
    pub request_timeout: Duration,
    pub transaction_timeout: Duration,
}

impl Settings {
    /// Also returns those of the properties that have no effect.
    pub fn new(pairs: Vec<(String, String)>) -> Result<(Self, Vec<String>), PropertyError> {
        let given = &mut Given { pairs, known: Vec::new() };
        let protocols = [("plaintext", 0), ("ssl", 1), ("sasl_plaintext", 2), ("sasl_ssl", 3)];
        let protocol = given.choice(&["security.protocol"], &protocols)?.unwrap_or(0);
        let (uses_tls, uses_sasl) = (protocol & 1 != 0, protocol & 2 != 0);
        let mut buffer =
            |name| given.number(&[name], 0..=*BYTES.end(), 0).map(|bytes| Some(bytes).filter(|&it| it > 0));
        let (send, receive) = (buffer("socket.send.buffer.bytes")?, buffer("socket.receive.buffer.bytes")?);
        let idle_max = given.millis(&["connections.max.idle.ms"], 0..=*MILLIS.end(), 180_000)?;
        let ages = ["topic.metadata.refresh.interval.ms", "metadata.max.age.ms"];
        let settings = Self {
            client_id: given.text(&["client.id"]).unwrap_or_else(|| "downpour".into()),
            tls: Some(read_tls(given)?).filter(|_| uses_tls),
            login: read_login(given, uses_sasl)?,
            setup_timeout: given.millis(&["socket.connection.setup.timeout.ms"], MILLIS, 10_000)?,
            socket_timeout: given.millis(&["socket.timeout.ms"], MILLIS, 30_000)?,
            idle_max: if idle_max.is_zero() { Duration::MAX } else { idle_max },
            metadata_age_max: given.millis(&ages, 0..=*MILLIS.end(), 30_000)?,
            send_buffer_bytes: send.map(|bytes| bytes as usize),
            receive_buffer_bytes: receive.map(|bytes| bytes as usize),
            fetching: read_fetching(given)?,
            producing: read_producing(given)?,
        };
        Ok((settings, given.finish()?))
    }
}

fn read_tls(given: &mut Given) -> Result<Tls, PropertyError> {
    let mut pem = |location, inline| {
        let file = given.text(&[location]).filter(|path| path != "probe").map(|path| Pem::File(path.into()));
        given.text(&[inline]).map(Pem::Text).or(file)
    };
    let authorities = pem("ssl.ca.location", "ssl.ca.pem");
    let identity =
        match (pem("ssl.certificate.location", "ssl.certificate.pem"), pem("ssl.key.location", "ssl.key.pem")) {
            (Some(_), None) => return Err(refusal("ssl.key.location", "is needed with a certificate")),
            (None, Some(_)) => return Err(refusal("ssl.certificate.location", "is needed with a key")),
            (certificate, key) => certificate.zip(key),
        };
    let ways = [("https", Verify::AuthorityAndHost), ("none", Verify::Authority), ("", Verify::Authority)];
    let verify = given.choice(&["ssl.endpoint.identification.algorithm"], &ways)?.unwrap_or(ways[0].1);
    let verifies = given.boolean("enable.ssl.certificate.verification", true)?;
    Ok(Tls { authorities, identity, verify: if verifies { verify } else { Verify::Nothing } })
}

#[derive(Clone, Copy)]
enum Mechanism {
    Plain,
    Scram(Hash),
    Kerberos,
}

fn read_login(given: &mut Given, uses_sasl: bool) -> Result<Option<Login>, PropertyError> {
    let mechanisms = [
        ("PLAIN", Mechanism::Plain),
        ("SCRAM-SHA-256", Mechanism::Scram(Hash::Sha256)),
        ("SCRAM-SHA-512", Mechanism::Scram(Hash::Sha512)),
        ("GSSAPI", Mechanism::Kerberos),
    ];
    let mechanism = given.choice(&["sasl.mechanism", "sasl.mechanisms"], &mechanisms)?;
    let missing = |name| refusal(name, "is needed for a SASL login");
    let [user, password] =
        ["sasl.username", "sasl.password"].map(|name| given.text(&[name]).ok_or_else(|| missing(name)));
    let service = given.text(&["sasl.kerberos.service.name"]).unwrap_or_else(|| "kafka".into());
    let (principal, keytab) = (given.text(&["sasl.kerberos.principal"]), given.text(&["sasl.kerberos.keytab"]));
    if !uses_sasl {
        return Ok(None);
    }
    Ok(Some(match mechanism.ok_or_else(|| missing("sasl.mechanism"))? {
        Mechanism::Plain => Login::Plain { user: user?, password: password? },
        Mechanism::Scram(hash) => Login::Scram { hash, user: user?, password: password? },
        Mechanism::Kerberos => {
            Login::Kerberos { identity: Identity { principal, keytab: keytab.map(Into::into) }, service }
        }
    }))
}

fn read_fetching(given: &mut Given) -> Result<Fetching, PropertyError> {
    let levels = [("read_committed", true), ("read_uncommitted", false)];
    Ok(Fetching {
        reads_committed: given.choice(&["isolation.level"], &levels)?.unwrap_or(true),
        checks_crcs: given.boolean("check.crcs", false)?,
        wait_max: given.millis(&["fetch.wait.max.ms"], 0..=300_000, 100)?,
        bytes_min: given.bytes(&["fetch.min.bytes"], 1)?,
        bytes_max: given.bytes(&["fetch.max.bytes"], 6 << 20)?,
        partition_bytes_max: given.bytes(&["max.partition.fetch.bytes", "fetch.message.max.bytes"], 1 << 20)?,
        queue_bytes_max: given.number(&["queued.max.messages.kbytes"], 1..=2 << 20, 4096)? as usize * 1024,
    })
}

fn read_producing(given: &mut Given) -> Result<Producing, PropertyError> {
    given.choice(&["acks", "request.required.acks"], &[("all", ()), ("-1", ())])?;
    given.choice(&["partitioner"], &[("murmur2_random", ())])?;
    let codec = given.choice(&["compression.type", "compression.codec"], &Codec::NAMES)?.unwrap_or(Codec::None);
    let level = u32::try_from(given.number(&["compression.level"], -1..=22, -1)?).ok();
    Ok(Producing {
        compression: Compression { codec, level },
        message_bytes_max: given.bytes(&["message.max.bytes"], 1_000_000)?,
        batch_bytes_max: given.bytes(&["batch.size"], 1_000_000)?,
        batch_count_max: given.number(&["batch.num.messages"], 1..=1_000_000, 1_000_000)? as usize,
        linger: given.millis(&["linger.ms", "queue.buffering.max.ms"], 0..=900_000, 0)?,
        request_timeout: given.millis(&["request.timeout.ms"], MILLIS, 20_000)?,
        // One checkpoint's output must be sent within this. The brokers allow 15 minutes by default.
        transaction_timeout: given.millis(&["transaction.timeout.ms"], MILLIS, 600_000)?,
    })
}

/// No error shows a value, as any could be a misplaced secret.
fn refusal(name: &str, why: &str) -> PropertyError {
    let key = format!("kafka.{name}");
    PropertyError { key: Some(key.clone()), ..PropertyError::new(format!("the property \"{key}\" {why}")) }
}

struct Given {
    /// Those that have not been read.
    pairs: Vec<(String, String)>,
    known: Vec<&'static str>,
}

impl Given {
    /// The last that has one of these names, which all mean the same.
    fn take(&mut self, names: &[&'static str]) -> Option<(String, String)> {
        self.known.extend(names);
        self.pairs.extract_if(.., |(name, _)| names.contains(&name.as_str())).last()
    }

    fn text(&mut self, names: &[&'static str]) -> Option<String> {
        self.take(names).map(|(_, value)| value)
    }

    fn choice<T: Copy>(&mut self, names: &[&'static str], choices: &[(&str, T)]) -> Result<Option<T>, PropertyError> {
        let Some((name, value)) = self.take(names) else { return Ok(None) };
        let words = || Vec::from_iter(choices.iter().map(|(word, _)| *word).filter(|word| !word.is_empty())).join(", ");
        let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value.trim()));
        found.map(|&(_, choice)| Some(choice)).ok_or_else(|| refusal(&name, &format!("must be one of {}", words())))
    }

    fn boolean(&mut self, name: &'static str, default: bool) -> Result<bool, PropertyError> {
        Ok(self.choice(&[name], &[("true", true), ("false", false), ("1", true), ("0", false)])?.unwrap_or(default))
    }

    fn number(
        &mut self,
        names: &[&'static str],
        range: RangeInclusive<i64>,
        default: i64,
    ) -> Result<i64, PropertyError> {
        let Some((name, value)) = self.take(names) else { return Ok(default) };
        let complaint = || refusal(&name, &format!("must be a whole number from {} to {}", range.start(), range.end()));
        value.trim().parse().ok().filter(|number| range.contains(number)).ok_or_else(complaint)
    }

    fn bytes(&mut self, names: &[&'static str], default: i64) -> Result<usize, PropertyError> {
        self.number(names, BYTES, default).map(|bytes| bytes as usize)
    }

    fn millis(
        &mut self,
        names: &[&'static str],
        range: RangeInclusive<i64>,
        default: i64,
    ) -> Result<Duration, PropertyError> {
        self.number(names, range, default).map(|millis| Duration::from_millis(millis as u64))
    }

    /// Returns those that have no effect, and refuses any other that has not been read.
    fn finish(&self) -> Result<Vec<String>, PropertyError> {
        const GENERAL: &str = "the settings are librdkafka's, as far as the manual's page on Kafka lists them";
        let check = |(name, _): &(String, String)| {
            if WITHOUT_EFFECT.split_whitespace().any(|known| known == name) {
                return Ok(format!("kafka.{name}"));
            }
            if let Some((_, instead)) = RESERVED.iter().find(|(reserved, _)| reserved == name) {
                let hint = instead.map_or("remove it".into(), |instead| format!("use the property \"{instead}\""));
                return Err(refusal(name, "is set by the connector").with_hint(hint));
            }
            let hint = if ["ssl.key.password", "ssl.keystore.", "ssl.truststore."].iter().any(|it| name.starts_with(it))
            {
                "give PEM files without a passphrase: kafka.ssl.ca.location, .certificate.location and .key.location"
                    .into()
            } else {
                let near = nearest(name, self.known.iter().copied());
                near.map_or(GENERAL.into(), |near| format!("did you mean \"kafka.{near}\"?"))
            };
            Err(refusal(name, "is not a setting of this client").with_hint(hint))
        };
        self.pairs.iter().map(check).collect()
    }
}
