# No server, but Arrow's C++ reader and writer of Parquet, through $home/bin/python.

version=21.0.0
home=$cache/pyarrow-$version

install_server() {
  [ ! -e "$home/.installed" ] || return 0
  echo "installing pyarrow in $home"
  python3 -m venv --clear "$home"
  "$home/bin/pip" install --quiet --disable-pip-version-check "pyarrow==$version"
  touch "$home/.installed"
}

serve() { fail "there is nothing to run; its Python is $home/bin/python"; }

is_ready() { false; }
