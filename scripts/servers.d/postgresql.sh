# The system's PostgreSQL, with the database "shop" of the user ann, whose password is right-horse-battery. It offers
# TLS, signed by $folder/ca.pem.

# Its backends leave the process group. This makes them all exit at once, as in a crash.
stop_signal=QUIT

# Debian keeps each version's programs off the path.
find_home() { home=$(dirname "$(dirname "$(ls -v /usr/bin/initdb /usr/lib/postgresql/*/bin/initdb 2>/dev/null | tail -n 1)")"); }
find_home || true

install_server() {
  need_server "$home/bin/initdb" postgresql "postgresql-server postgresql" postgresql
  need openssl openssl openssl
}

serve() {
  find_home || true
  local port
  port=$(port sql)
  if [ ! -d data ]; then
    make_certificates
    echo right-horse-battery >password
    unprivileged "$home/bin/initdb" -D data -U ann --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync
    echo "CREATE DATABASE shop" | unprivileged "$home/bin/postgres" --single -F -D data postgres
  fi
  unprivileged "$home/bin/postgres" -D data -h 127.0.0.1 -p "$port" -k "" -c timezone=Asia/Kolkata \
    -c ssl=on -c ssl_cert_file="$folder/server.pem" -c ssl_key_file="$folder/server.key" \
    -c dynamic_shared_memory_type=mmap -c log_min_messages=fatal
}

is_ready() { pg_isready -h 127.0.0.1 -p "$(port sql)" -U ann -d shop; }

addresses() { echo "127.0.0.1:$(port sql)"; }
