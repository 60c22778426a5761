# The mini-cluster of hdfs.sh, which demands Kerberos and encrypts its calls and blocks, with the KDC of kerberos.sh
# in the same folder. The user etl may write anywhere.

. "$scripts/servers.d/kerberos.sh"
. "$scripts/servers.d/hdfs.sh"

install_server() { "$scripts/servers" install kerberos hdfs; }

serve() {
  make_realm
  krb5kdc -n &
  until is_listening "$(port kdc)"; do sleep 0.05; done
  local part setting settings=()
  for part in namenode datanode; do
    settings+=("dfs.$part.keytab.file=$folder/server.keytab" "dfs.$part.kerberos.principal=hdfs/localhost@$realm")
  done
  settings+=(
    hadoop.security.authentication=kerberos hadoop.rpc.protection=privacy dfs.data.transfer.protection=privacy
    "dfs.web.authentication.kerberos.principal=HTTP/localhost@$realm" dfs.block.access.token.enable=true
    ignore.secure.ports.for.testing=true "hadoop.user.group.static.mapping.overrides=etl=supergroup;hdfs=;bob="
  )
  {
    echo "<configuration>"
    for setting in "${settings[@]}"; do
      echo "<property><name>${setting%%=*}</name><value>${setting#*=}</value></property>"
    done
    echo "</configuration>"
  } | tee core-site.xml >hdfs-site.xml
  JAVA_TOOL_OPTIONS=-Djava.security.krb5.conf=$folder/krb5.conf serve_mini_cluster
}

addresses() { echo "localhost:$(port rpc)"; }
