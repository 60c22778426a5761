import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedOutputStream;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Arguments: BROKERS TOPIC, then "create", "fill COMPRESSION FILE FILE", or "drain FILE", which also deletes it. */
public final class Topics {
    private static final int PARTITIONS = 2;

    public static void main(String[] args) throws Exception {
        String brokers = args[0], topic = args[1];
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", brokers))) {
            if (args[2].equals("drain")) {
                drain(admin, brokers, topic, args[3]);
                admin.deleteTopics(List.of(topic)).all().get();
                return;
            }
            admin.createTopics(List.of(new NewTopic(topic, PARTITIONS, (short) 1))).all().get();
        }
        if (args[2].equals("fill")) {
            fill(brokers, topic, args[3], List.of(args).subList(4, args.length));
        }
    }

    private static void fill(String brokers, String topic, String compression, List<String> files) throws Exception {
        Map<String, Object> settings =
                Map.of("bootstrap.servers", brokers, "batch.size", 262144, "linger.ms", 50, "compression.type", compression);
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            for (int partition = 0; partition < PARTITIONS; partition++) {
                try (var lines = Files.newBufferedReader(Path.of(files.get(partition)))) {
                    for (String line; (line = lines.readLine()) != null; ) {
                        producer.send(new ProducerRecord<>(topic, partition, null, line.getBytes(UTF_8)));
                    }
                }
            }
        }
    }

    /** Reads what is committed, up to the high watermarks: so it waits for transactions that are still open. */
    private static void drain(Admin admin, String brokers, String topic, String file) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed",
                "max.poll.records", 10000, "receive.buffer.bytes", -1);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
                OutputStream out = new BufferedOutputStream(new FileOutputStream(file), 1 << 20)) {
            for (TopicPartition partition : IntStream.range(0, PARTITIONS).mapToObj(n -> new TopicPartition(topic, n)).toList()) {
                long end = admin.listOffsets(Map.of(partition, OffsetSpec.latest())).partitionResult(partition).get().offset();
                consumer.assign(List.of(partition));
                consumer.seekToBeginning(List.of(partition));
                while (consumer.position(partition) < end) {
                    for (var message : consumer.poll(Duration.ofMillis(100))) {
                        out.write(message.value());
                        out.write('\n');
                    }
                }
            }
        }
    }
}
