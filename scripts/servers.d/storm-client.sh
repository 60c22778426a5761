# No server, but Apache Storm's own Java client. Tests put $home/* on the class path.

version=2.8.3
home=$cache/storm-client-$version

install_server() { maven_jars "$home" "org.apache.storm:storm-client:$version"; }

serve() { fail "there is nothing to run; its jars are in $home"; }

is_ready() { false; }
