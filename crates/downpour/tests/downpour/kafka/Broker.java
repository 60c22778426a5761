import java.io.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.*;

/** A broker's Java clients. They take one command a line until their input closes. Each answer ends in the line "ok". */
public class Broker {
    static final PrintStream out = new PrintStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out)));
    static final Map<String, KafkaProducer<byte[], byte[]>> producers = new HashMap<>();
    static String address;
    static Admin admin;
    static KafkaConsumer<byte[], byte[]> consumer;

    public static void main(String[] arguments) throws Exception {
        System.setOut(System.err);
        address = arguments[0];
        BlockingQueue<String> commands = new LinkedBlockingQueue<>();
        new Thread(() -> {
            try {
                new BufferedReader(new InputStreamReader(System.in)).lines().forEach(commands::add);
            } finally {
                Runtime.getRuntime().halt(0);
            }
        }).start();
        connect();
        while (true) {
            try {
                serve(commands.take().split(" "));
                out.println("ok");
            } catch (Exception error) {
                out.println("failed " + error);
            }
            out.flush();
        }
    }

    static void connect() {
        admin = Admin.create(Map.of("bootstrap.servers", address));
        consumer = new KafkaConsumer<>(
            Map.of("bootstrap.servers", address, "isolation.level", "read_committed", "fetch.max.wait.ms", 10),
            new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    static void serve(String[] words) throws Exception {
        switch (words[0]) {
            case "ping" -> admin.describeCluster().nodes().get();
            case "create" -> {
                NewTopic topic = new NewTopic(words[1], Integer.parseInt(words[2]), (short) 1);
                Map<String, String> settings = new HashMap<>();
                for (int at = 3; at < words.length; at += 2) {
                    settings.put(words[at], words[at + 1]);
                }
                admin.createTopics(List.of(topic.configs(settings))).all().get();
                await(words[1], Integer.parseInt(words[2]));
            }
            case "delete" -> {
                // It would have the broker make the topic again, by asking for it.
                Optional.ofNullable(producers.remove("none")).ifPresent(KafkaProducer::close);
                admin.deleteTopics(List.of(words[1])).all().get();
                await("the topic is still there", () -> !admin.listTopics().names().get().contains(words[1]));
            }
            case "commit-open" -> producers.get("open").commitTransaction();
            case "grow" -> {
                admin.createPartitions(Map.of(words[1], NewPartitions.increaseTo(Integer.parseInt(words[2])))).all().get();
                await(words[1], Integer.parseInt(words[2]));
            }
            case "set" -> {
                var topic = new ConfigResource(ConfigResource.Type.TOPIC, words[1]);
                var change = new AlterConfigOp(new ConfigEntry(words[2], words[3]), AlterConfigOp.OpType.SET);
                admin.incrementalAlterConfigs(Map.of(topic, List.of(change))).all().get();
                await("the setting has not changed",
                    () -> admin.describeConfigs(List.of(topic)).all().get().get(topic).get(words[2]).value().equals(words[3]));
            }
            case "move", "moved" -> move(Integer.parseInt(words[1]), List.of(words).subList(2, words.length), words[0].equals("moved"));
            case "trim" -> admin.deleteRecords(
                Map.of(new TopicPartition(words[1], 0), RecordsToDelete.beforeOffset(Long.parseLong(words[2])))).all().get();
            case "send" -> send(words[1], words[2], Arrays.copyOfRange(words, 3, words.length));
            case "written" -> await(words[1], 1).values().forEach(out::println);
            case "read" -> read(words[1], true);
            case "peek" -> read(words[1], false);
            case "offsets", "expire", "metadata" -> {
                for (GroupListing group : admin.listGroups().all().get()) {
                    var offsets = admin.listConsumerGroupOffsets(group.groupId()).partitionsToOffsetAndMetadata().get();
                    for (TopicPartition partition : offsets.keySet()) {
                        if (partition.topic().equals(words[1]) && offsets.get(partition) != null) {
                            var offset = offsets.get(partition);
                            out.println(words[0].equals("metadata") ? offset.metadata() : partition + "=" + offset.offset());
                            if (words[0].equals("expire")) {
                                var settled = new ListConsumerGroupOffsetsOptions().requireStable(true);
                                admin.listConsumerGroupOffsets(group.groupId(), settled).all().get();
                                admin.deleteConsumerGroupOffsets(group.groupId(), Set.of(partition)).all().get();
                            }
                        }
                    }
                }
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
    }

    static void await(String otherwise, Callable<Boolean> isDone) throws Exception {
        for (int tries = 0; !isDone.call(); tries++, Thread.sleep(20)) {
            if (tries > 3000) {
                throw new TimeoutException(otherwise);
            }
        }
    }

    /** Starts to move the topics' partitions to a broker, or waits until it alone has them. */
    static void move(int node, List<String> topics, boolean waits) throws Exception {
        for (int tries = 0; tries < 6000; tries++, Thread.sleep(20)) {
            if (admin.describeCluster().nodes().get().stream().noneMatch(known -> known.id() == node)
                || !admin.listTopics(new ListTopicsOptions().listInternal(true)).names().get().containsAll(topics)) {
                continue;
            }
            Map<TopicPartition, Optional<NewPartitionReassignment>> moves = new HashMap<>();
            admin.describeTopics(topics).allTopicNames().get().forEach((name, topic) -> topic.partitions().stream()
                .filter(partition -> !waits || partition.replicas().size() > 1 || partition.replicas().get(0).id() != node)
                .forEach(partition -> moves.put(
                    new TopicPartition(name, partition.partition()), Optional.of(new NewPartitionReassignment(List.of(node))))));
            if (!waits) {
                admin.alterPartitionReassignments(moves).all().get();
            }
            if (!waits || moves.isEmpty()) {
                return;
            }
        }
        throw new TimeoutException("the partitions have not moved");
    }

    /** Waits until so many partitions of the topic answer, and returns their high watermarks. */
    static Map<TopicPartition, Long> await(String topic, int count) throws Exception {
        for (int tries = 0; ; tries++) {
            try {
                Map<TopicPartition, OffsetSpec> asked = new HashMap<>();
                admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions()
                    .forEach(partition -> asked.put(new TopicPartition(topic, partition.partition()), OffsetSpec.latest()));
                Map<TopicPartition, Long> ends = new HashMap<>();
                admin.listOffsets(asked).all().get().forEach((partition, end) -> ends.put(partition, end.offset()));
                if (ends.size() >= count) {
                    return ends;
                }
            } catch (ExecutionException error) {
                if (tries > 3000) {
                    throw error;
                }
            }
            Thread.sleep(20);
        }
    }

    /** `how` is "commit", "abort", "open" or a compression. Each message is "partition,timestamp,value", and perhaps ",key,header=value,...". */
    static void send(String topic, String how, String[] messages) throws Exception {
        boolean transacts = how.equals("commit") || how.equals("abort") || how.equals("open");
        var producer = producers.computeIfAbsent(transacts && !how.equals("open") ? "transactions" : how, name -> {
            var made = new KafkaProducer<>(
                Map.of("bootstrap.servers", address, "metadata.max.age.ms", 500, "batch.size", 200_000, "transaction.timeout.ms", 600_000,
                    transacts ? "transactional.id" : "compression.type", name),
                new ByteArraySerializer(), new ByteArraySerializer());
            if (transacts) {
                made.initTransactions();
            }
            return made;
        });
        if (transacts) {
            producer.beginTransaction();
        }
        List<Future<RecordMetadata>> sent = new ArrayList<>();
        for (String message : messages) {
            String[] fields = message.split(",", -1);
            Long time = fields[1].equals("-") ? null : Long.valueOf(fields[1]);
            byte[] key = fields.length > 3 ? bytes(fields[3]) : null;
            var record = new ProducerRecord<>(topic, Integer.valueOf(fields[0]), time, key, bytes(fields[2]));
            Arrays.stream(fields).skip(4).map(header -> header.split("=", -1))
                .forEach(header -> record.headers().add(header[0], bytes(header[1])));
            sent.add(producer.send(record));
        }
        for (var future : sent) {
            future.get();
        }
        if (how.equals("open")) {
            return;
        }
        if (how.equals("commit")) {
            producer.commitTransaction();
        } else if (transacts) {
            producer.abortTransaction();
        }
        if (transacts) {
            read(topic, true);
        }
    }

    /** Waits for open transactions to end, or stops at them. Prints "partition key value", and the partition that Java picks for the key. */
    static void read(String topic, boolean waits) throws Exception {
        Map<TopicPartition, Long> written = await(topic, 1);
        Map<TopicPartition, Long> ends = waits ? written : consumer.endOffsets(written.keySet());
        consumer.assign(ends.keySet());
        consumer.seekToBeginning(ends.keySet());
        long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(2);
        while (ends.keySet().stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
            for (var record : consumer.poll(Duration.ofMillis(20))) {
                byte[] key = record.key();
                int picked = key == null ? -1 : org.apache.kafka.clients.producer.internals.BuiltInPartitioner.partitionForKey(key, ends.size());
                out.print(record.partition() + " " + hex(key) + " " + hex(record.value()) + " " + picked);
                record.headers().forEach(header -> out.print(" " + header.key() + "=" + hex(header.value())));
                out.println();
            }
            if (System.nanoTime() > deadline) {
                throw new TimeoutException("a transaction stays open");
            }
        }
        consumer.assign(List.of());
    }

    static byte[] bytes(String hex) {
        return hex.equals("-") ? null : HexFormat.of().parseHex(hex);
    }

    static String hex(byte[] bytes) {
        return bytes == null ? "-" : HexFormat.of().formatHex(bytes);
    }
}
