import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.generated.KillOptions;
import org.apache.storm.shade.net.minidev.json.JSONValue;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/**
 * The acked word count of the example `throughput_vs_latency`, on a LocalCluster.
 *
 * <p>Each line of standard input is the JSON of one run. All runs share the JVM, so that its compiler stays warm.
 */
public class StormWordCount {
  static final int SPOUTS = 5, STALL_SECONDS = 90;

  static class Run {
    String[] lines;
    long rate, warmUpNanos, measuredNanos;
    volatile long start;
    final CountDownLatch opened = new CountDownLatch(SPOUTS + 8 + 12), drained = new CountDownLatch(SPOUTS);
    final Map<Integer, Sentences> spouts = new ConcurrentHashMap<>();
    final ConcurrentLinkedQueue<Map<String, long[]>> counts = new ConcurrentLinkedQueue<>();
  }

  static volatile Run current;

  public static class Sentences extends BaseRichSpout {
    transient Run run;
    transient SpoutOutputCollector out;
    int index, samples;
    long emitted, pending, measured, failed;
    boolean isDrained;
    int[] latencies = new int[16];

    public void open(Map<String, Object> config, TopologyContext context, SpoutOutputCollector out) {
      this.out = out;
      run = current;
      index = context.getThisTaskIndex();
      run.spouts.put(index, this);
      run.opened.countDown();
    }

    public void nextTuple() {
      if (run.start == 0 || isDrained) return;
      long now = System.nanoTime() - run.start, number = emitted * SPOUTS + index;
      if (now >= run.warmUpNanos + run.measuredNanos) {
        isDrained = pending == 0;
        if (isDrained) run.drained.countDown();
        return;
      }
      long due = run.rate == 0 ? now : number * 1_000_000_000L / run.rate;
      if (due > now) return;
      out.emit(new Values(run.lines[(int) (number % run.lines.length)]), due);
      emitted++;
      pending++;
    }

    public void ack(Object due) {
      pending--;
      long now = System.nanoTime() - run.start;
      if (now >= run.warmUpNanos && now < run.warmUpNanos + run.measuredNanos) measured++;
      if (run.rate > 0 && (Long) due >= run.warmUpNanos) {
        if (samples == latencies.length) latencies = Arrays.copyOf(latencies, 2 * samples);
        latencies[samples++] = (int) ((now - (Long) due) / 1000);
      }
    }

    public void fail(Object due) {
      pending--;
      failed++;
    }

    public void declareOutputFields(OutputFieldsDeclarer declarer) {
      declarer.declare(new Fields("sentence"));
    }
  }

  public static class Split extends BaseBasicBolt {
    public void prepare(Map<String, Object> config, TopologyContext context) {
      current.opened.countDown();
    }

    public void execute(Tuple input, BasicOutputCollector out) {
      for (String word : input.getString(0).split(" ")) out.emit(new Values(word));
    }

    public void declareOutputFields(OutputFieldsDeclarer declarer) {
      declarer.declare(new Fields("word"));
    }
  }

  public static class Count extends BaseBasicBolt {
    final HashMap<String, long[]> counts = new HashMap<>();

    public void prepare(Map<String, Object> config, TopologyContext context) {
      current.counts.add(counts);
      current.opened.countDown();
    }

    public void execute(Tuple input, BasicOutputCollector out) {
      String word = input.getString(0);
      out.emit(new Values(word, ++counts.computeIfAbsent(word, absent -> new long[1])[0]));
    }

    public void declareOutputFields(OutputFieldsDeclarer declarer) {
      declarer.declare(new Fields("word", "count"));
    }
  }

  @SuppressWarnings("unchecked")
  static void run(LocalCluster cluster, String name, Map<String, Object> order) throws Exception {
    Run run = current = new Run();
    run.lines = Files.readAllLines(Path.of((String) order.get("input"))).toArray(String[]::new);
    run.rate = ((Number) order.get("rate")).longValue();
    run.warmUpNanos = (long) (((Number) order.get("warm_up")).doubleValue() * 1e9);
    run.measuredNanos = (long) (((Number) order.get("seconds")).doubleValue() * 1e9);
    List<Number> executors = (List<Number>) order.get("executors");
    TopologyBuilder builder = new TopologyBuilder();
    builder.setSpout("sentences", new Sentences(), executors.get(0)).setNumTasks(SPOUTS);
    builder.setBolt("split", new Split(), executors.get(1)).setNumTasks(8).shuffleGrouping("sentences");
    builder.setBolt("count", new Count(), executors.get(2)).setNumTasks(12).fieldsGrouping("split", new Fields("word"));
    Config config = new Config();
    config.putAll((Map<String, Object>) order.get("config"));
    cluster.submitTopology(name, config, builder.createTopology());
    run.opened.await();
    run.start = System.nanoTime();
    run.drained.await();

    List<Long> emitted = new ArrayList<>();
    long measured = 0, failed = 0;
    for (int index = 0; index < SPOUTS; index++) {
      Sentences spout = run.spouts.get(index);
      emitted.add(spout.emitted);
      measured += spout.measured;
      failed += spout.failed;
    }
    int[] latencies =
        run.spouts.values().stream().flatMapToInt(spout -> Arrays.stream(spout.latencies, 0, spout.samples)).sorted().toArray();
    Map<String, Object> report = new HashMap<>(Map.of("emitted", emitted, "acked", measured, "failed", failed));
    if (latencies.length > 0) {
      report.put("p50_us", latencies[latencies.length / 2]);
      report.put("p99_us", latencies[(int) (latencies.length * 99L / 100)]);
    }
    try (PrintWriter output = new PrintWriter((String) order.get("output"), "UTF-8")) {
      for (Map<String, long[]> counts : run.counts) counts.forEach((word, count) -> output.println(word + " " + count[0]));
    }
    KillOptions atOnce = new KillOptions();
    atOnce.set_wait_secs(0);
    cluster.killTopologyWithOpts(name, atOnce);
    while (Thread.getAllStackTraces().keySet().stream().anyMatch(thread -> thread.getName().contains("-executor["))) {
      Thread.sleep(50);
    }
    System.out.println("report " + JSONValue.toJSONString(report));
  }

  @SuppressWarnings("unchecked")
  public static void main(String[] arguments) throws Exception {
    Map<String, Object> prompt = Map.of("supervisor.monitor.frequency.secs", 1, "nimbus.monitor.freq.secs", 1);
    LocalCluster cluster = new LocalCluster.Builder().withDaemonConf(prompt).build();
    java.util.Scanner orders = new java.util.Scanner(System.in);
    for (int number = 0; orders.hasNextLine(); number++) {
      Map<String, Object> order = (Map<String, Object>) JSONValue.parse(orders.nextLine());
      long patience = STALL_SECONDS + ((Number) order.get("seconds")).longValue();
      CompletableFuture<Void> ended = new CompletableFuture<>();
      ended.orTimeout(patience, TimeUnit.SECONDS).exceptionally(late -> {
        System.out.println("The LocalCluster has stalled for " + STALL_SECONDS + " s. Run the benchmark again.");
        Runtime.getRuntime().halt(1);
        return null;
      });
      run(cluster, "words" + number, order);
      ended.complete(null);
    }
    Runtime.getRuntime().halt(0);
  }
}
