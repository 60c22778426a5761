# Apache HBase and its REST gateway in one process, with the data in a local folder. A second gateway, at the second
# address, demands Kerberos.

version=${DOWNPOUR_HBASE_VERSION:-2.6.1}
home=$cache/hbase-$version
launcher=$scripts/servers.d/HBaseServer.java

install_server() {
  need ktutil krb5-user krb5-workstation
  # Hadoop's web libraries clash with the gateway's. The last two are unused, and have no fixed version.
  maven_exclusions="com.sun.jersey:* org.mortbay.jetty:* javax.servlet:servlet-api net.minidev:json-smart org.glassfish:javax.el"
  maven_jars "$home" org.apache.hbase:hbase-{rest,server}:"$version" com.sun.xml.bind:jaxb-impl:2.2.3-1
  cmp -s "$launcher" "$home/HBaseServer.java" && return
  javac -proc:none -nowarn -cp "$home/*" -d "$home" "$launcher"
  cp "$launcher" "$home"
}

serve() {
  # It holds only the sessions of the last run, which would have to time out.
  rm -rf zookeeper
  make_service_keytab HTTP/localhost
  small_java --add-opens=java.base/{java.{io,lang,lang.reflect,nio,util,util.concurrent},jdk.internal.{misc,ref},sun.nio.ch}=ALL-UNNAMED \
    -Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true -Djava.security.krb5.conf=krb5.conf \
    -cp "$home:$home/*" HBaseServer "$folder" "$(port rest)" "$(port kerberos)"
}

is_ready() { is_listening "$(port kerberos)"; }

addresses() { echo "http://127.0.0.1:$(port rest) http://localhost:$(port kerberos)"; }
