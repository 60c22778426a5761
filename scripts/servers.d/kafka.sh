# One broker of Apache Kafka, in KRaft mode. Its second address asks for a login.

version=4.1.2
home=$cache/kafka-$version

install_server() { maven_jars "$home" "org.apache.kafka:kafka_2.13:$version"; }

serve() {
  cat >server.properties <<SETTINGS
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$(port controller)
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$(port plain),SASL_PLAINTEXT://127.0.0.1:$(port sasl),CONTROLLER://127.0.0.1:$(port controller)
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="right-horse-battery";
# A broker that was killed cannot register again until its session has run out.
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=5000
log.dirs=$folder/data
log.retention.ms=-1
log.cleaner.dedupe.buffer.size=4194304
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
SETTINGS
  [ -e data/meta.properties ] ||
    small_java -cp "$home/*" kafka.tools.StorageTool format -t ZG93bnBvdXItdGVzdHMtMQ -c server.properties
  small_java -cp "$home/*" kafka.Kafka server.properties
}

is_ready() { is_listening "$(port plain)" && is_listening "$(port sasl)"; }

addresses() { echo "127.0.0.1:$(port plain) 127.0.0.1:$(port sasl)"; }
