//! storm-kafka-client's spout and bolt, as KafkaInput and KafkaOutput.

use downpour_engine::Result;
use downpour_formats::Type;

use super::Object;
use super::object::text_of;
use crate::connect::Connector;

const BUILDER: &str = "kafka.spout.KafkaSpoutConfig$Builder";
const ONLY_VALUE: &str = "flux.examples.OnlyValueRecordTranslator";

const SPOUT_TUNING: &[&str] = &[
    "setPollTimeoutMs",
    "setOffsetCommitPeriodMs",
    "setMaxUncommittedOffsets",
    "setProcessingGuarantee",
    "setTupleTrackingEnforced",
    "setMetricsTimeBucketSizeInSecs",
    "setRetry",
];

/// Settings of the Java client that the connector lacks, or decides by itself.
const CLIENT_TUNING: &[&str] = &[
    "acks",
    "auto.commit.interval.ms",
    "auto.offset.reset",
    "buffer.memory",
    "enable.auto.commit",
    "enable.idempotence",
    "fetch.max.wait.ms",
    "max.block.ms",
    "max.poll.records",
    "receive.buffer.bytes",
    "retries",
    "send.buffer.bytes",
];

pub fn spout(object: &Object, warnings: &mut Vec<String>) -> Result<Connector> {
    let config = object.arguments().object(0)?.among(&["kafka.spout.KafkaSpoutConfig"])?;
    let builder = config.arguments().object(0)?.among(&[BUILDER])?;
    let arguments = builder.arguments();
    let connector = Connector::new("KafkaInput").serde("LineSerDe").property("brokers", arguments.get::<String>(0)?);
    let mut connector = if arguments.is_reference(1) {
        let pattern = arguments.object(1)?.among(&["java.util.regex.Pattern"])?;
        connector.property("topicPattern", pattern.arguments().get::<String>(0)?)
    } else {
        connector.property("topic", arguments.texts(1)?.join(","))
    };

    let mut settings = Vec::from_iter(builder.property("groupId")?.map(|group| ("group.id".to_owned(), group)));
    for call in builder.calls("setProp") {
        match call.len() {
            1 => settings.extend(call.entries(0)?),
            _ => settings.push((call.get(0)?, text_of(&call.get(1)?))),
        }
    }
    connector = with_settings(connector, settings, builder, warnings)?;

    let since = builder.property::<u64>("startTimeStamp")?.unwrap_or(0).to_string();
    connector = match builder.property::<String>("firstPollOffsetStrategy")?.as_deref() {
        None | Some("UNCOMMITTED_EARLIEST") => connector.property("fromBeginning", "true"),
        Some("UNCOMMITTED_LATEST") => connector.property("fromBeginning", "false"),
        Some("EARLIEST") => connector.property("start", "earliest"),
        Some("LATEST") => connector.property("start", "latest"),
        Some("TIMESTAMP") => connector.property("start", since),
        Some(other) => {
            let error = builder.error(format!("the firstPollOffsetStrategy \"{other}\" is not known here"));
            return Err(error.hint("use EARLIEST, LATEST, TIMESTAMP, UNCOMMITTED_EARLIEST or UNCOMMITTED_LATEST"));
        }
    };
    if let Some(period) = builder.property::<u64>("partitionRefreshPeriodMs")? {
        connector = connector.property("discoveryInterval", format!("{period}ms"));
    }
    if builder.property("emitNullTuples")? == Some(true) {
        return Err(builder.error("null tuples cannot be emitted").hint("remove emitNullTuples"));
    }
    builder.ignore(SPOUT_TUNING, warnings);

    let translator = builder.reference("setRecordTranslator")?;
    let translator = translator.map(|it| it.among(&["kafka.spout.DefaultRecordTranslator", ONLY_VALUE])).transpose()?;
    if translator.is_none_or(|translator| translator.stock_name() != ONLY_VALUE) {
        let envelope =
            [("topic", Type::String), ("partition", Type::Int), ("offset", Type::Long), ("key", Type::String)];
        for (name, ty) in envelope {
            connector = connector.field(name, ty).property(format!("{name}Column"), name);
        }
    }
    Ok(connector.field("value", Type::String))
}

pub fn bolt(object: &Object, warnings: &mut Vec<String>) -> Result<Connector> {
    let (mut settings, mut topic) = (Vec::new(), None);
    for call in object.calls("withProducerProperties") {
        settings = call.entries(0)?;
    }
    for call in object.calls("withTopicSelector") {
        let selector =
            call.is_reference(0).then(|| call.object(0)?.among(&["kafka.bolt.selector.DefaultTopicSelector"]));
        topic = Some(selector.transpose()?.map_or(call, Object::arguments).get::<String>(0)?);
    }
    let topic = topic.ok_or_else(|| object.error("this KafkaBolt has no topic").hint("call withTopicSelector"))?;
    if !settings.iter().any(|(key, _)| key == "bootstrap.servers") {
        return Err(object.error("this KafkaBolt has no bootstrap.servers").hint("call withProducerProperties"));
    }
    let (key, message) = match object.reference("withTupleToKafkaMapper")? {
        Some(mapper) => {
            let names = mapper.among(&["kafka.bolt.mapper.FieldNameBasedTupleToKafkaMapper"])?.arguments();
            (names.get::<Option<String>>(0)?, names.get::<Option<String>>(1)?)
        }
        None => (None, None),
    };
    let (key, message) = (key.unwrap_or_else(|| "key".into()), message.unwrap_or_else(|| "message".into()));
    object.ignore(&["setAsync", "setFireAndForget"], warnings);

    let connector = Connector::new("KafkaOutput").property("topic", topic).property("guarantee", "atLeastOnce");
    let mut connector = connector.property("key", &key).field(key, Type::String).field(message, Type::String);
    connector.is_key_and_message = true;
    with_settings(connector, settings, object, warnings)
}

/// Gives the Java client's settings to the connector, which knows most by the same names.
fn with_settings(
    mut connector: Connector,
    settings: Vec<(String, String)>,
    owner: &Object,
    warnings: &mut Vec<String>,
) -> Result<Connector> {
    for (key, value) in settings {
        connector = match &*key {
            "bootstrap.servers" => connector.property("brokers", value),
            "group.id" => connector.property("groupId", value),
            "max.request.size" => connector.property("kafka.message.max.bytes", value),
            "sasl.jaas.config" => {
                let quoted = |name: &str| value.split_once(&format!("{name}=\""))?.1.split_once('"').map(|it| it.0);
                let unreadable = || owner.error("sasl.jaas.config has no username=\"…\" and password=\"…\"");
                let (name, password) = quoted("username").zip(quoted("password")).ok_or_else(unreadable)?;
                connector.property("kafka.sasl.username", name).property("kafka.sasl.password", password)
            }
            "key.serializer" | "value.serializer" | "key.deserializer" | "value.deserializer" => {
                if !value.ends_with(".StringSerializer") && !value.ends_with(".StringDeserializer") {
                    let error = owner.error(format!("the {key} {value} cannot run, since no Java does"));
                    return Err(error.hint("use Kafka's own for strings, or a downpour connector with a SerDe"));
                }
                connector
            }
            _ if CLIENT_TUNING.contains(&&*key) => {
                warnings.push(owner.error(format!("the Kafka setting {key} has no effect here")).message);
                connector
            }
            _ => connector.property(format!("kafka.{key}"), value),
        };
    }
    Ok(connector)
}
