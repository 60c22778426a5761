# What the files in servers.d share. `need`, from packages.sh, installs a program that is not a service.

. "$(dirname "${BASH_SOURCE[0]}")/packages.sh"
PATH=$PATH:/usr/sbin
cache=${XDG_CACHE_HOME:-$HOME/.cache}/downpour
mkdir -p "$cache/ports"

# Like `need`, with the names of the packages' services at the end, so that they do not start with the machine.
need_server() {
  has "$1" && return
  install_packages "$2" "$3"
  if [ $# -gt 3 ] && [ -d /run/systemd/system ]; then as_root systemctl disable "${@:4}" || true; fi
}

# Takes a folder and packages of conda-forge. Their programs end up in FOLDER/bin.
conda_packages() {
  [ ! -e "$1/.installed" ] || return 0
  echo "installing ${*:2} in $1"
  local conda
  conda=$(command -v micromamba mamba conda | head -n 1) || true
  if [ -z "$conda" ]; then
    echo "error: ${*:2} comes from conda-forge; install micromamba, mamba or conda, then run this again"
    exit 1
  fi
  rm -rf "$1"
  "$conda" create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
  touch "$1/.installed"
}

# Takes a folder and Maven artifacts, each GROUP:NAME:VERSION[:CLASSIFIER], and puts their jars and all that they need there.
# Those in $maven_exclusions, each GROUP:NAME, are left out.
maven_jars() {
  need javac default-jdk-headless java-devel
  [ ! -d "$1" ] || return 0
  need mvn maven maven
  echo "installing ${*:2} in $1"
  local work=$1.partial artifact group name version classifier
  rm -rf "$work"
  mkdir -p "$work"
  {
    echo "<project><modelVersion>4.0.0</modelVersion>"
    echo "<groupId>downpour</groupId><artifactId>test-server</artifactId><version>1</version><dependencies>"
    for artifact in "${@:2}"; do
      IFS=: read -r group name version classifier <<<"$artifact"
      echo "<dependency><groupId>$group</groupId><artifactId>$name</artifactId><version>$version</version>"
      echo "${classifier:+<classifier>$classifier</classifier>}<exclusions>"
      for artifact in ${maven_exclusions:-}; do
        echo "<exclusion><groupId>${artifact%:*}</groupId><artifactId>${artifact#*:}</artifactId></exclusion>"
      done
      echo "</exclusions></dependency>"
    done
    echo "</dependencies></project>"
  } >"$work/pom.xml"
  mvn --batch-mode --quiet --file "$work/pom.xml" -DoutputDirectory="$work/jars" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
  mv "$work/jars" "$1"
  rm -rf "$work"
}

# Java, set to start quickly and to write nothing outside $folder. DOWNPOUR_JAVA_OPTIONS replaces the former, for benchmarks.
small_java() {
  java ${DOWNPOUR_JAVA_OPTIONS:--Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1} -XX:-UsePerfData -Djava.io.tmpdir="$folder" "$@"
}

is_listening() {
  grep -qs "^ *[0-9]*: [0-9A-F]*:$(printf %04X "$1") [0-9A-F:]* 0A " /proc/net/tcp /proc/net/tcp6
}

# Takes any name and prints a port for it, the same one as long as $folder exists. No other server gets that port
# meanwhile, and it is below those that the system hands out, so it stays free during a restart.
port() {
  local file=$folder/$1.port port
  {
    flock 7
    while [ ! -s "$file" ]; do
      port=$((20000 + RANDOM % 12000))
      if [ ! -e "$cache/ports/$port" ] && ! is_listening "$port"; then
        echo "$port" >"$file"
        ln -sfn "$file" "$cache/ports/$port"
      fi
    done
  } 7<"$cache/ports"
  cat "$file"
}

# Where a server listens. Only Kafka, etcd and ZooKeeper heed a file `host` in their folder.
host() { cat "$folder/host" 2>/dev/null || echo 127.0.0.1; }

# Servers form a cluster if the file `members` in each one's folder lists all of their folders. They are then ready only
# once most of them run. This takes a name, as `port` does, and prints each member's port.
member_ports() {
  local member
  members | while read -r member; do folder=$member port "$1"; done
}

member_hosts() {
  local member
  members | while read -r member; do echo "$(folder=$member host)"; done
}

members() { cat "$folder/members" 2>/dev/null || echo "$folder"; }

member_number() { members | grep -nxF "$folder" | cut -d : -f 1; }

# Runs a program that refuses to run as root. Root hands it, and $folder, to the user nobody.
unprivileged() {
  if [ "$(id -u)" = 0 ]; then
    chown -R nobody "$folder"
    HOME=$folder setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@"
  else
    "$@"
  fi
}

# Makes an authority, ca.pem, and its certificate for 127.0.0.1, server.pem with server.key. It needs openssl.
make_certificates() {
  local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365)
  "${new[@]}" -subj "/CN=Test authority" -keyout ca.key -out ca.pem
  "${new[@]}" -subj /CN=server -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE
}

realm=DOWNPOUR.TEST

# Takes a principal such as kafka/localhost, and writes service.keytab. Its key comes from its name, here as in
# kerberos.sh, so a server accepts the tickets of any of those KDCs. Also writes a krb5.conf, with a port for the KDC.
make_service_keytab() {
  cat >krb5.conf <<SETTINGS
[libdefaults]
  default_realm = $realm
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
  rdns = false
  udp_preference_limit = 1
[realms]
  $realm = {
    kdc = 127.0.0.1:$(port kdc)
  }
[domain_realm]
  localhost = $realm
SETTINGS
  [ -e service.keytab ] || printf '%s\n' "addent -password -p $1@$realm -k 1 -e aes256-cts-hmac-sha1-96" "key of $1" \
    "wkt service.keytab" | KRB5_CONFIG=krb5.conf ktutil
}
