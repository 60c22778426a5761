# No server, but Chromium and the npm packages that check, bundle and drive the web UI. Building downpour needs neither.

manifest=$scripts/../crates/gateway/ui
home=$cache/web-tools-$(cksum <"$manifest/package-lock.json" | cut -d ' ' -f 1)

install_server() {
  has chromium-browser || need chromium chromium chromium
  need npm npm nodejs-npm
  [ ! -e "$home/.installed" ] || return 0
  echo "installing the web UI's tools in $home"
  mkdir -p "$home"
  cp "$manifest"/package{,-lock}.json "$home"
  (cd "$home" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
  touch "$home/.installed"
}

serve() { fail "there is nothing to run; its programs are in $home/node_modules/.bin"; }

is_ready() { false; }
