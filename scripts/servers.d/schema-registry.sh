# Apicurio Registry, in memory, by its copy of Confluent's API: the URL without TLS, and the one with. A restart empties it.
# Apache Avro's Java library is installed beside it.

version=2.3.1.Final
home=$cache/apicurio-$version

install_server() {
  need openssl openssl openssl
  maven_jars "$home/avro" org.apache.avro:avro:1.12.2
  [ ! -e "$home/.installed" ] || return 0
  need mvn maven maven
  mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy \
    -Dartifact="io.apicurio:apicurio-registry-app:$version:tar.gz:all" -DoutputDirectory="$home"
  tar -xzf "$home"/*.tar.gz -C "$home"
  rm "$home"/*.tar.gz
  touch "$home/.installed"
}

serve() {
  [ -e server.pem ] || make_certificates
  small_java -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port="$(port plain)" -Dquarkus.http.ssl-port="$(port tls)" \
    -Dquarkus.http.ssl.certificate.file=server.pem -Dquarkus.http.ssl.certificate.key-file=server.key \
    -jar "$home/apicurio-registry-app-$version-runner.jar"
}

is_ready() { is_listening "$(port plain)" && is_listening "$(port tls)"; }

addresses() { echo "http://127.0.0.1:$(port plain)/apis/ccompat/v6 https://127.0.0.1:$(port tls)/apis/ccompat/v6"; }
