//! storm-kafka-client's spout and bolt, configured as Flux files do, against Apache Kafka.

use std::collections::BTreeSet;

use super::start;
use crate::kafka::broker::{LIVE, PASSWORD, SHARED};
use crate::support::Sandbox;

const TOPOLOGY: &str = r#"
name: copy
components:
  - id: builder
    className: org.apache.storm.kafka.spout.KafkaSpoutConfig$Builder
    constructorArgs: ["${brokers}", [flux-in]]
    properties:
      - {name: firstPollOffsetStrategy, value: UNCOMMITTED_EARLIEST}
      - {name: offsetCommitPeriodMs, value: 1000}
    configMethods:
      - {name: setProp, args: [group.id, flux-readers]}
      - name: setProp
        args: [{value.deserializer: org.apache.kafka.common.serialization.StringDeserializer, max.poll.records: 10}]
  - {id: config, className: org.apache.storm.kafka.spout.KafkaSpoutConfig, constructorArgs: [ref: builder]}
  - {id: topic, className: org.apache.storm.kafka.bolt.selector.DefaultTopicSelector, constructorArgs: [flux-out]}
  - id: mapper
    className: org.apache.storm.kafka.bolt.mapper.FieldNameBasedTupleToKafkaMapper
    constructorArgs: [partition, value]
  - id: producer
    className: java.util.Properties
    configMethods:
      - {name: put, args: [bootstrap.servers, "${guarded}"]}
      - {name: put, args: [acks, 1]}
      - {name: put, args: [security.protocol, SASL_PLAINTEXT]}
      - {name: put, args: [sasl.mechanism, PLAIN]}
      - {name: put, args: [sasl.jaas.config, 'a.PlainLoginModule required username="ann" password="${password}";']}
spouts:
  - {id: in, className: org.apache.storm.kafka.spout.KafkaSpout, constructorArgs: [ref: config], parallelism: 2}
bolts:
  - id: out
    className: org.apache.storm.kafka.bolt.KafkaBolt
    parallelism: 2
    configMethods:
      - {name: withProducerProperties, args: [ref: producer]}
      - {name: withTopicSelector, args: [ref: topic]}
      - {name: withTupleToKafkaMapper, args: [ref: mapper]}
streams:
  - {from: in, to: out, grouping: {type: FIELDS, args: [topic, partition, offset, key]}}
"#;

#[test]
fn a_topic_is_copied_at_least_once_across_kills() {
    let sandbox = Sandbox::new();
    sandbox.write("copy.yaml", TOPOLOGY);
    ["flux-in", "flux-out"].iter().for_each(|topic| drop(SHARED.ask(&format!("create {topic} 2"))));
    let (brokers, guarded) = (&SHARED.address, &SHARED.guarded_address);
    let line =
        format!("run copy.yaml --set brokers={brokers} --set guarded={guarded} --set password={PASSWORD} {LIVE}");
    let mut expected = BTreeSet::new();
    for round in 0..3 {
        let values: Vec<String> = (0..500).map(|index| format!("{round},\"{index}\"\n张")).collect();
        SHARED.send("flux-in", round % 2, &values);
        expected.extend(values.into_iter().map(|value| (Some((round % 2).to_string()), value)));
        let mut job = start(&sandbox, &line);
        job.until("a checkpoint", |_| sandbox.manifest("saved").filter(|it| it.ledger.read > 500 * round as u64));
        job.end_with(libc::SIGKILL);
    }
    let mut job = start(&sandbox, &line);
    let copied = || BTreeSet::from_iter(SHARED.peek("flux-out").into_iter().map(|it| (it.key, it.value)));
    job.until("every message", |_| (copied() == expected).then_some(()));
    job.says("answering queries");
    let ended = job.end_with(libc::SIGINT).ok().said("the Kafka setting max.poll.records has no effect");
    assert!(!ended.said("copy.yaml:9: the property offsetCommitPeriodMs").stderr.contains(PASSWORD));
}
