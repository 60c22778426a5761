# One member of Apache ZooKeeper. Its second address takes TLS, from a client with a certificate. See `member_ports` for a
# cluster.

version=3.9.4
home=$cache/zookeeper-$version

install_server() {
  need openssl openssl openssl
  maven_jars "$home" "org.apache.zookeeper:zookeeper:$version" io.dropwizard.metrics:metrics-core:4.1.12.1 \
    org.xerial.snappy:snappy-java:1.1.10.5
}

serve() {
  [ -e server.pem ] || make_certificates
  cat server.key server.pem >keys.pem
  mkdir -p data
  member_number >data/myid
  cat >zoo.cfg <<SETTINGS
dataDir=$folder/data
tickTime=1000
initLimit=20
syncLimit=3
maxClientCnxns=0
preAllocSize=1024
admin.enableServer=false
clientPortAddress=$(host)
clientPort=$(port plain)
secureClientPortAddress=$(host)
secureClientPort=$(port tls)
serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory
ssl.keyStore.location=$folder/keys.pem
ssl.trustStore.location=$folder/ca.pem
SETTINGS
  paste -d : <(member_hosts) <(member_ports peer) <(member_ports election) | awk '{ print "server." NR "=" $0 }' >>zoo.cfg
  small_java -cp "$home/*" org.apache.zookeeper.server.quorum.QuorumPeerMain zoo.cfg
}

is_ready() { exec 3<>"/dev/tcp/$(host)/$(port plain)" && echo srvr >&3 && timeout 5 grep -q ^Mode <&3; }

addresses() { echo "$(host):$(port plain) $(host):$(port tls)"; }
