# The system's MariaDB, with the database "shop" of the user ann, whose password is right-horse-battery. It offers TLS,
# signed by $folder/ca.pem. Its defaults are the awkward ones: no strict mode, Latin-1, and a zone other than UTC.

home=/usr

install_server() {
  need_server mariadb-install-db "mariadb-server mariadb-client" mariadb-server mariadb
  need openssl openssl openssl
}

serve() {
  local options=(--no-defaults --datadir="$folder/data" --tmpdir="$folder" --innodb-log-file-size=32M) port
  port=$(port sql)
  if [ ! -d data ]; then
    make_certificates
    cat >setup.sql <<SQL
CREATE DATABASE IF NOT EXISTS shop;
CREATE USER IF NOT EXISTS ann IDENTIFIED BY 'right-horse-battery';
GRANT ALL ON *.* TO ann WITH GRANT OPTION;
SQL
    unprivileged mariadb-install-db "${options[@]}" --skip-test-db --skip-name-resolve --debug-no-sync
  fi
  unprivileged mariadbd "${options[@]}" --bind-address=127.0.0.1 --port="$port" --socket="$folder/socket" \
    --skip-name-resolve --init-file="$folder/setup.sql" --ssl-cert="$folder/server.pem" --ssl-key="$folder/server.key" \
    --sql-mode= --character-set-server=latin1 --default-time-zone=+05:30
}

is_ready() { mariadb --no-defaults -h 127.0.0.1 -P "$(port sql)" -u ann -pright-horse-battery -e "DO 1" shop; }

addresses() { echo "127.0.0.1:$(port sql)"; }
