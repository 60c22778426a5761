# No server, but what the fault suite needs: the tools for namespaces, and a Python with a client for Kafka.

version=2.16.1
home=$cache/confluent-kafka-$version

install_server() {
  need ip iproute2 iproute
  need unshare util-linux util-linux
  [ ! -e "$home/.installed" ] || return 0
  echo "installing confluent-kafka in $home"
  python3 -m venv --clear "$home"
  "$home/bin/pip" install --quiet --disable-pip-version-check "confluent-kafka==$version"
  touch "$home/.installed"
}

serve() { fail "there is nothing to run; its Python is in $home/bin"; }

is_ready() { false; }
