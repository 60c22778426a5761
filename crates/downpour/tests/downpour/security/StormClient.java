import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.Callable;
import org.apache.storm.generated.AuthorizationException;
import org.apache.storm.utils.DRPCClient;
import org.apache.storm.utils.NimbusClient;
import org.apache.storm.utils.Utils;

/** Storm's own clients, with Kerberos. Arguments: the ports of DRPC and Nimbus, and a JAAS file for each user. */
public class StormClient {
  public static void main(String[] arguments) throws Exception {
    int drpcPort = Integer.parseInt(arguments[0]);
    int nimbusPort = Integer.parseInt(arguments[1]);
    for (String login : Arrays.copyOfRange(arguments, 2, arguments.length)) {
      Map<String, Object> settings = Utils.readDefaultConfig();
      settings.put("storm.thrift.transport", "org.apache.storm.security.auth.kerberos.KerberosSaslTransportPlugin");
      settings.put("java.security.auth.login.config", login);
      try (DRPCClient drpc = new DRPCClient(settings, "localhost", drpcPort);
          NimbusClient nimbus = NimbusClient.Builder.withConf(settings).buildWithNimbusHostPort("localhost", nimbusPort)) {
        report(() -> drpc.execute("counts", "rain"));
        report(() -> {
          nimbus.getClient().deactivate("words");
          return "done";
        });
      }
    }
    System.exit(0);
  }

  /** The mark tells these lines from those of Storm's log. */
  private static void report(Callable<String> call) throws Exception {
    try {
      System.out.println("> " + call.call());
    } catch (AuthorizationException refusal) {
      System.out.println("> refused: " + refusal.get_msg());
    }
  }
}
