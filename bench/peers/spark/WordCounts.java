import java.io.File;
import java.io.RandomAccessFile;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Semaphore;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.Optional;
import org.apache.spark.rdd.RDD;
import org.apache.spark.streaming.Durations;
import org.apache.spark.streaming.State;
import org.apache.spark.streaming.StateSpec;
import org.apache.spark.streaming.StreamingContext;
import org.apache.spark.streaming.Time;
import org.apache.spark.streaming.api.java.JavaDStream;
import org.apache.spark.streaming.api.java.JavaPairDStream;
import org.apache.spark.streaming.api.java.JavaStreamingContext;
import org.apache.spark.streaming.dstream.InputDStream;
import org.apache.spark.util.ManualClock;
import scala.Option;
import scala.Tuple2;
import scala.reflect.ClassTag;

/**
 * The running and the windowed word count on DStreams. Arguments: WORKLOAD INPUT OUTPUT CHECKPOINT BATCHES.
 *
 * <p>Each batch is a slice of every file, read by the task that counts it. The clock moves on as soon as a batch is
 * done, so Spark never waits and has no backlog of batches to keep track of.
 */
@SuppressWarnings("deprecation")
public class WordCounts {
    static final long INTERVAL_MS = 1000;
    static final ClassTag<String> STRINGS = scala.reflect.ClassTag$.MODULE$.apply(String.class);
    static final Semaphore DONE = new Semaphore(0);

    record Slice(String path, int index, int count) {
        List<String> lines() throws Exception {
            try (var file = new RandomAccessFile(path, "r")) {
                long start = boundary(file, index);
                var bytes = new byte[(int) (boundary(file, index + 1) - start)];
                file.seek(start);
                file.readFully(bytes);
                var lines = new ArrayList<String>();
                for (int from = 0, at = 0; at < bytes.length; at++) {
                    if (bytes[at] == '\n') {
                        lines.add(new String(bytes, from, at - from, StandardCharsets.UTF_8));
                        from = at + 1;
                    }
                }
                return lines;
            }
        }

        long boundary(RandomAccessFile file, int number) throws Exception {
            file.seek(file.length() * number / count);
            if (number > 0) file.readLine();
            return file.getFilePointer();
        }
    }

    static class Slices extends InputDStream<String> {
        final File[] files;
        final int batches;

        Slices(StreamingContext context, String folder, int batches) {
            super(context, STRINGS);
            this.files = new File(folder).listFiles();
            this.batches = batches;
        }

        public void start() {}

        public void stop() {}

        public Option<RDD<String>> compute(Time time) {
            int index = (int) (time.milliseconds() / INTERVAL_MS) - 1;
            int count = batches;
            var paths = Arrays.stream(files).map(File::getPath).toList();
            var context = JavaSparkContext.fromSparkContext(context().sparkContext());
            var lines = context.parallelize(paths, 2).flatMap(path -> new Slice(path, index, count).lines().iterator());
            return Option.apply(lines.rdd());
        }
    }

    static String add(String word, Optional<Long> more, State<Long> state) {
        long total = more.get() + (state.exists() ? state.get() : 0);
        state.update(total);
        return word + "," + total;
    }

    public static void main(String[] arguments) throws Exception {
        String output = arguments[2] + "/at";
        int batches = Integer.parseInt(arguments[4]);
        var settings = new SparkConf().setMaster("local[2]").setAppName("word counts")
                .set("spark.streaming.clock", ManualClock.class.getName())
                .set("spark.serializer", "org.apache.spark.serializer.KryoSerializer")
                .set("spark.kryo.referenceTracking", "false")
                .set("spark.shuffle.compress", "false")
                .set("spark.ui.enabled", "false")
                .set("spark.log.level", "ERROR");
        var context = new JavaStreamingContext(settings, Durations.milliseconds(INTERVAL_MS));
        context.checkpoint(arguments[3]);
        var lines = new JavaDStream<>(new Slices(context.ssc(), arguments[1], batches), STRINGS);
        JavaPairDStream<String, Long> pairs = lines
                .flatMap(line -> Arrays.asList(line.split(" ")).iterator())
                .mapToPair(word -> new Tuple2<>(word, 1L));
        if (arguments[0].equals("running")) {
            var state = StateSpec.function(WordCounts::add).numPartitions(2);
            var totals = pairs.reduceByKey(Long::sum, 2).mapWithState(state);
            totals.dstream().saveAsTextFiles(output, "");
        } else {
            var length = Durations.milliseconds(3 * INTERVAL_MS);
            var counts = pairs.reduceByKeyAndWindow(Long::sum, length, Durations.milliseconds(INTERVAL_MS), 2);
            counts.dstream().saveAsTextFiles(output, "");
        }
        pairs.foreachRDD(batch -> DONE.release());
        context.start();
        var clock = (ManualClock) context.ssc().scheduler().clock();
        for (int batch = 0; batch < batches; batch++) {
            clock.advance(INTERVAL_MS);
            DONE.acquire();
        }
        Runtime.getRuntime().halt(0);
    }
}
