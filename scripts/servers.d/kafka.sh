# One broker of Apache Kafka, in KRaft mode. Its second address asks for a login, its third for TLS and a login, and its
# fourth for TLS with a certificate from ca.pem. Its fifth asks for Kerberos.

version=4.1.2
home=$cache/kafka-$version
password=right-horse-battery

install_server() {
  need openssl openssl openssl
  need ktutil krb5-user krb5-workstation
  maven_jars "$home" "org.apache.kafka:kafka_2.13:$version"
}

serve() {
  [ -e keys.pem ] || { make_certificates && cat server.key server.pem >keys.pem; }
  make_service_keytab kafka/localhost
  local security=org.apache.kafka.common.security roles=broker controller=
  # The first of a cluster is its controller too.
  [ "$(member_number)" != 1 ] || roles+=,controller controller=,CONTROLLER://127.0.0.1:$(port controller)
  cat >server.properties <<SETTINGS
process.roles=$roles
node.id=$(member_number)
controller.quorum.voters=1@127.0.0.1:$(member_ports controller | sed -n 1p)
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://$(host):$(port plain),SASL_PLAINTEXT://127.0.0.1:$(port sasl),SASL_SSL://127.0.0.1:$(port sasl-tls),\
SSL://127.0.0.1:$(port tls),KERBEROS://localhost:$(port kerberos)$controller
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,\
KERBEROS:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_plaintext.plain.sasl.jaas.config=$security.plain.PlainLoginModule required user_ann="$password";
listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=$security.plain.PlainLoginModule required user_ann="$password";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=$security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=$security.scram.ScramLoginModule required;
listener.name.kerberos.sasl.enabled.mechanisms=GSSAPI
listener.name.kerberos.gssapi.sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required isInitiator=false \
useKeyTab=true storeKey=true keyTab="$folder/service.keytab" principal="kafka/localhost@$realm";
sasl.kerberos.service.name=kafka
sasl.kerberos.principal.to.local.rules=RULE:[1:\$1],RULE:[2:\$1]
listener.name.ssl.ssl.client.auth=required
ssl.keystore.type=PEM
ssl.keystore.location=$folder/keys.pem
ssl.truststore.type=PEM
ssl.truststore.location=$folder/ca.pem
num.network.threads=1
replica.fetch.backoff.ms=50
# A broker that was killed cannot register again until its session has run out.
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=5000
log.dirs=$folder/data
log.retention.ms=-1
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=4194304
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
SETTINGS
  [ -e data/meta.properties ] ||
    small_java -cp "$home/*" kafka.tools.StorageTool format -t ZG93bnBvdXItdGVzdHMtMQ -c server.properties \
      --add-scram "SCRAM-SHA-256=[name=ann,password=$password]" --add-scram "SCRAM-SHA-512=[name=ann,password=$password]"
  small_java -Djava.security.krb5.conf=krb5.conf -cp "$home/*" kafka.Kafka server.properties
}

is_ready() { is_listening "$(port plain)" && is_listening "$(port sasl)"; }

addresses() {
  echo "$(host):$(port plain)" 127.0.0.1:{"$(port sasl)","$(port sasl-tls)","$(port tls)"} "localhost:$(port kerberos)"
}
