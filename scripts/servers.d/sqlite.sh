# SQLite has no server. This provides its shell, and an empty database whose path is the address.

home=/usr

install_server() { need sqlite3 sqlite3 sqlite; }

serve() {
  sqlite3 shop.db VACUUM
  touch ready
  sleep infinity
}

is_ready() { [ -e ready ]; }

addresses() { echo "$folder/shop.db"; }
