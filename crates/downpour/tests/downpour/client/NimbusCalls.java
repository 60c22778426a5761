import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.apache.storm.StormSubmitter;
import org.apache.storm.generated.*;
import org.apache.storm.testing.TestWordCounter;
import org.apache.storm.testing.TestWordSpout;
import org.apache.storm.thrift.TException;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.utils.NimbusClient;
import org.apache.storm.utils.Utils;

/** Storm's own submitter and Nimbus client. The argument is a port on localhost, where the job "words" runs. */
public class NimbusCalls {
  interface Call {
    void make() throws Exception;
  }

  static void refused(Call call) throws Exception {
    try {
      call.make();
      System.out.println("> not refused");
    } catch (TException | RuntimeException thrown) {
      Throwable refusal = thrown.getCause() == null ? thrown : thrown.getCause();
      Object message = refusal.getClass().getMethod("get_msg").invoke(refusal);
      System.out.println("> " + refusal.getClass().getSimpleName() + ": " + message);
    }
  }

  static byte[] jar(String entry) throws Exception {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ZipOutputStream zip = new ZipOutputStream(bytes)) {
      zip.putNextEntry(new ZipEntry(entry));
      zip.write("sleep 600".getBytes());
    }
    return bytes.toByteArray();
  }

  static String upload(Nimbus.Iface nimbus, String entry) throws Exception {
    String location = nimbus.beginFileUpload();
    nimbus.uploadChunk(location, ByteBuffer.wrap(jar(entry)));
    nimbus.finishFileUpload(location);
    return location;
  }

  static void print(TopologySummary topology) {
    System.out.println("> " + topology.get_name() + " " + topology.get_status() + " " + topology.get_owner());
  }

  public static void main(String[] arguments) throws Exception {
    Map<String, Object> own = new HashMap<>();
    own.put("nimbus.seeds", List.of("localhost"));
    own.put("nimbus.thrift.port", Integer.parseInt(arguments[0]));
    Map<String, Object> settings = Utils.readDefaultConfig();
    settings.putAll(own);
    Nimbus.Iface nimbus = NimbusClient.Builder.withConf(settings).build().getClient();
    ClusterSummary cluster = nimbus.getClusterInfo();
    System.out.println("> " + cluster.get_supervisors_size() + " supervisors, leader " + nimbus.getLeader().is_isLeader());
    print(nimbus.getTopologySummary(nimbus.getTopologySummaries().get(0).get_id()));

    TopologyBuilder builder = new TopologyBuilder();
    builder.setSpout("lines", new TestWordSpout());
    builder.setBolt("count", new TestWordCounter()).shuffleGrouping("lines");
    System.setProperty("storm.jar", Files.write(Path.of("job.jar"), jar("Job.class")).toString());
    refused(() -> StormSubmitter.submitTopology("java", own, builder.createTopology()));

    ShellComponent program = new ShellComponent();
    program.set_execution_command("sh");
    program.set_script("spout.sh");
    SpoutSpec spout = new SpoutSpec(ComponentObject.shell(program), new ComponentCommon(Map.of(), Map.of()));
    StormTopology shell = new StormTopology(Map.of("idle", spout), Map.of(), Map.of());
    String location = upload(nimbus, "resources/spout.sh");
    refused(() -> nimbus.submitTopology("shell", upload(nimbus, "resources/../../spout.sh"), "{}", shell));
    refused(() -> nimbus.submitTopology("shell", "job.jar", "{}", shell));
    refused(() -> nimbus.submitTopology("words", location, "{}", shell));
    refused(() -> nimbus.activate("missing"));
    refused(() -> nimbus.killTopology("words"));

    nimbus.submitTopology("shell", location, "{}", shell);
    RebalanceOptions overrides = new RebalanceOptions();
    overrides.set_topology_conf_overrides("{\"topology.debug\": true}");
    refused(() -> nimbus.rebalance("shell", overrides));
    KillOptions later = new KillOptions();
    later.set_wait_secs(600);
    nimbus.killTopologyWithOpts("shell", later);
    print(nimbus.getTopologySummaryByName("shell"));
    System.exit(0);
  }
}
