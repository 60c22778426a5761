# No server, but the Python libraries that multilang components are written with. Tests put $home/bin on the PATH.

home=$cache/python-pystorm-3.1.4-streamparse-5.0.1

install_server() {
  [ ! -e "$home/.installed" ] || return 0
  need ps procps procps-ng
  echo "installing pystorm and streamparse in $home"
  python3 -m venv --clear "$home"
  "$home/bin/pip" install --quiet --disable-pip-version-check pystorm==3.1.4 streamparse==5.0.1
  touch "$home/.installed"
}

serve() { fail "there is nothing to run; its programs are in $home/bin"; }

is_ready() { false; }
