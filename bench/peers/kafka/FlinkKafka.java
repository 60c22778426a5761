import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.KafkaSinkBuilder;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.KafkaSourceBuilder;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonFactory;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.core.JsonParser;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Kafka to Kafka, exactly once. Arguments: datastream|sql BROKERS INPUT OUTPUT LEAST_STATUS COMPRESSION CHECKPOINT. */
public final class FlinkKafka {
    private static final JsonFactory JSON = new JsonFactory();
    private static final Map<String, String> CONSUMER = Map.of(
            "isolation.level", "read_committed", "max.poll.records", "10000", "receive.buffer.bytes", "-1",
            "check.crcs", "false"); // as in downpour

    public static void main(String[] args) throws Exception {
        StreamExecutionEnvironment env = FlinkSetup.environment(args[6]);
        Map<String, String> producer = Map.of(
                "batch.size", "524288", "linger.ms", "50", "send.buffer.bytes", "-1", "compression.type", args[5],
                "transaction.timeout.ms", "600000");
        if (args[0].equals("sql")) {
            sql(env, args[1], args[2], args[3], Integer.parseInt(args[4]), producer);
        } else {
            dataStream(env, args[1], args[2], args[3], Integer.parseInt(args[4]), producer);
        }
        System.exit(0);
    }

    private static void dataStream(StreamExecutionEnvironment env, String brokers, String input, String output,
            int leastStatus, Map<String, String> producer) throws Exception {
        KafkaSourceBuilder<byte[]> source = KafkaSource.<byte[]>builder().setBootstrapServers(brokers).setTopics(input)
                .setStartingOffsets(OffsetsInitializer.earliest()).setBounded(OffsetsInitializer.latest())
                .setDeserializer(new Convert(leastStatus));
        CONSUMER.forEach(source::setProperty);
        KafkaSinkBuilder<byte[]> sink = KafkaSink.<byte[]>builder().setBootstrapServers(brokers)
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE).setTransactionalIdPrefix(output)
                .setRecordSerializer((line, context, time) -> new ProducerRecord<>(output, line));
        producer.forEach(sink::setProperty);
        env.fromSource(source.build(), WatermarkStrategy.noWatermarks(), input).sinkTo(sink.build());
        env.execute();
    }

    /** Does the whole job in the source, on the message's bytes. */
    private record Convert(int leastStatus) implements KafkaRecordDeserializationSchema<byte[]> {
        @Override
        public void deserialize(ConsumerRecord<byte[], byte[]> message, Collector<byte[]> out) throws IOException {
            long ts = 0, bytes = 0;
            String user = null, url = null;
            try (JsonParser json = JSON.createParser(message.value())) {
                json.nextToken();
                for (String field; (field = json.nextFieldName()) != null; ) {
                    switch (field) {
                        case "ts" -> ts = json.nextLongValue(0);
                        case "user" -> user = json.nextTextValue();
                        case "url" -> url = json.nextTextValue();
                        case "bytes" -> bytes = json.nextLongValue(0);
                        case "status" -> {
                            if (json.nextLongValue(0) < leastStatus) {
                                return;
                            }
                        }
                        default -> json.nextToken();
                    }
                }
            }
            out.collect((ts + "," + user + "," + url + "," + bytes).getBytes(UTF_8));
        }

        @Override
        public TypeInformation<byte[]> getProducedType() {
            return PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;
        }
    }

    private static void sql(StreamExecutionEnvironment env, String brokers, String input, String output,
            int leastStatus, Map<String, String> producer) throws Exception {
        StreamTableEnvironment sql = StreamTableEnvironment.create(env);
        sql.executeSql("""
                CREATE TABLE requests (ts BIGINT, `user` STRING, url STRING, status INT, `bytes` BIGINT)
                WITH (%s, 'format' = 'json', 'scan.startup.mode' = 'earliest-offset',
                    'scan.bounded.mode' = 'latest-offset')""".formatted(options(brokers, input, CONSUMER)));
        sql.executeSql("""
                CREATE TABLE chosen (ts BIGINT, `user` STRING, url STRING, `bytes` BIGINT)
                WITH (%s, 'format' = 'csv', 'sink.delivery-guarantee' = 'exactly-once',
                    'sink.transactional-id-prefix' = '%s')""".formatted(options(brokers, output, producer), output));
        sql.executeSql("INSERT INTO chosen SELECT ts, `user`, url, `bytes` FROM requests WHERE status >= " + leastStatus)
                .await();
    }

    private static String options(String brokers, String topic, Map<String, String> client) {
        StringBuilder options = new StringBuilder(
                "'connector' = 'kafka', 'topic' = '%s', 'properties.bootstrap.servers' = '%s'".formatted(topic, brokers));
        client.forEach((key, value) -> options.append(", 'properties.%s' = '%s'".formatted(key, value)));
        return options.toString();
    }
}
