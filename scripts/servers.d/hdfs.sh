# Hadoop's mini-cluster: a name node and a data node in one process.

version=3.4.2
home=$cache/hadoop-$version

install_server() {
  need curl curl curl
  maven_jars "$home" org.apache.hadoop:hadoop-client-{api,runtime,minicluster}:"$version"
}

# It reads any core-site.xml in the folder.
serve_mini_cluster() {
  local format=
  [ -e formatted ] || format=-format
  small_java -cp "$folder:$home/*" org.apache.hadoop.test.MiniDFSClusterManager $format \
    -nnport "$(port rpc)" -httpport "$(port web)" \
    -D "hdfs.minidfs.basedir=$folder/data" -D dfs.heartbeat.interval=1
}

serve() { serve_mini_cluster; }

# After a restart, the name node takes no writes until it has heard of its blocks.
is_ready() {
  local state
  state=$(curl --noproxy '*' --silent --max-time 5 "http://127.0.0.1:$(port web)/jmx?qry=Hadoop:name=FSNamesystemState,*")
  [[ $state == *'"FSState" : "Operational"'* && $state == *'"NumLiveDataNodes" : 1'* ]] && touch formatted
}

addresses() { echo "127.0.0.1:$(port rpc)"; }
