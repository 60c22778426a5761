# No server, but Prometheus's checker of metrics and rules, whose path is the address.

home=/usr

install_server() { need_server promtool prometheus golang-github-prometheus prometheus; }

serve() { sleep infinity; }

is_ready() { true; }

addresses() { command -v promtool; }
