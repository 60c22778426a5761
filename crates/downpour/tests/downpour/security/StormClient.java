import java.util.Arrays;
import java.util.Map;
import org.apache.storm.generated.AuthorizationException;
import org.apache.storm.utils.DRPCClient;
import org.apache.storm.utils.Utils;

/** Storm's own clients, with Kerberos. Arguments: a service, its port on localhost, and a JAAS file for each call. */
public class StormClient {
  public static void main(String[] arguments) throws Exception {
    int port = Integer.parseInt(arguments[1]);
    for (String login : Arrays.copyOfRange(arguments, 2, arguments.length)) {
      Map<String, Object> settings = Utils.readDefaultConfig();
      settings.put("storm.thrift.transport", "org.apache.storm.security.auth.kerberos.KerberosSaslTransportPlugin");
      settings.put("java.security.auth.login.config", login);
      try (DRPCClient client = new DRPCClient(settings, "localhost", port)) {
        System.out.println("> " + client.execute("counts", "rain"));
      } catch (AuthorizationException refusal) {
        System.out.println("> refused: " + refusal.get_msg());
      }
    }
    System.exit(0);
  }
}
