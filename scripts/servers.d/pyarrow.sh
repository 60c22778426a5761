# No server, but Arrow's C++ reader and writer of Parquet, whose address is its Python.

version=21.0.0
home=$cache/pyarrow-$version

install_server() {
  [ ! -e "$home/.installed" ] || return 0
  echo "installing pyarrow in $home"
  python3 -m venv --clear "$home"
  "$home/bin/pip" install --quiet --disable-pip-version-check "pyarrow==$version"
  touch "$home/.installed"
}

serve() { sleep infinity; }

is_ready() { true; }

addresses() { echo "$home/bin/python"; }
