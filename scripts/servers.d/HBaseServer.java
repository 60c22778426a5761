import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.LocalHBaseCluster;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Get;
import org.apache.hadoop.hbase.rest.RESTServer;
import org.apache.hadoop.hbase.zookeeper.MiniZooKeeperCluster;

/** ZooKeeper, a master, a region server and two REST gateways, on loopback. Arguments: a folder and their ports. */
public class HBaseServer {
  public static void main(String[] arguments) {
    try {
      serve(new File(arguments[0]).getAbsoluteFile(), arguments[1], arguments[2]);
    } catch (Throwable failure) {
      failure.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private static void serve(File folder, String port, String kerberosPort) throws Exception {
    Configuration settings = HBaseConfiguration.create();
    settings.set("hbase.rootdir", new File(folder, "data").toURI().toString());
    settings.set("hbase.tmp.dir", new File(folder, "tmp").getPath());
    settings.set("hbase.rest.host", "127.0.0.1");
    settings.set("hbase.rest.port", port);
    // The default local file system holds back the log's tail, which a kill would lose.
    settings.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    settings.set("hbase.unsafe.stream.capability.enforce", "false");
    settings.set("hbase.wal.provider", "filesystem");
    for (String name : new String[] {
      "hbase.zookeeper.quorum", "hbase.master.hostname", "hbase.master.ipc.address",
      "hbase.unsafe.regionserver.hostname", "hbase.regionserver.ipc.address",
    }) {
      settings.set(name, "localhost");
    }
    for (String part : new String[] {"master", "regionserver", "rest"}) {
      settings.set("hbase." + part + ".info.port", "-1");
    }
    settings.set("hbase.master.port", "0");
    settings.set("hbase.regionserver.port", "0");
    // Stricter than the defaults, so that tests meet these refusals.
    settings.set("hbase.client.keyvalue.maxsize", "2000000");
    settings.set("hbase.server.keyvalue.maxsize", "1000000");
    settings.set("hbase.rest.csrf.enabled", "true");
    settings.set("hbase.rest-csrf.browser-useragents-regex", ".*");
    settings.set("hbase.master.start.timeout.localHBaseCluster", "240000");
    // The defaults of these suit a large cluster.
    settings.set("hbase.master.wait.on.regionservers.mintostart", "1");
    settings.set("hbase.master.wait.on.regionservers.maxtostart", "1");
    settings.set("hbase.regionserver.msginterval", "200");
    settings.set("hbase.procedure.remote.dispatcher.delay.msec", "10");
    settings.set("hbase.assignment.dispatch.wait.msec", "10");
    settings.set("hbase.client.pause", "20");
    settings.set("hbase.regionserver.handler.count", "5");

    org.apache.log4j.BasicConfigurator.configure();
    org.apache.log4j.Logger.getRootLogger().setLevel(org.apache.log4j.Level.WARN);
    MiniZooKeeperCluster zooKeeper = new MiniZooKeeperCluster(settings);
    settings.setInt("hbase.zookeeper.property.clientPort", zooKeeper.startup(new File(folder, "zookeeper")));
    LocalHBaseCluster cluster = new LocalHBaseCluster(settings, 1, 1);
    cluster.startup();
    awaitTables(settings);
    RESTServer gateway = new RESTServer(settings);
    gateway.run();
    new RESTServer(withKerberos(settings, folder, kerberosPort)).run();
    gateway.join();
  }

  /** Adds the filter that the gateway of a secure cluster has. All gateways read the settings of the first. */
  private static Configuration withKerberos(Configuration settings, File folder, String port) {
    settings.set("hbase.rest.port", port);
    settings.set("hbase.rest.filter.classes", "org.apache.hadoop.hbase.rest.filter.AuthFilter");
    settings.set("hbase.rest.authentication.type", "kerberos");
    settings.set("hbase.rest.authentication.kerberos.principal", "*");
    settings.set("hbase.rest.authentication.kerberos.keytab", new File(folder, "service.keytab").getPath());
    settings.set("hbase.rest.authentication.kerberos.name.rules", "RULE:[1:$1]");
    return settings;
  }

  /** After a restart, the master is up before it has recovered the tables. */
  private static void awaitTables(Configuration settings) throws Exception {
    try (Connection connection = ConnectionFactory.createConnection(settings)) {
      for (TableName name : connection.getAdmin().listTableNames()) {
        if (connection.getAdmin().isTableEnabled(name)) {
          connection.getTable(name).exists(new Get(new byte[] {0}));
        }
      }
    }
  }
}
