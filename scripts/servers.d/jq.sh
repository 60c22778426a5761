# No server, but a tool that the manual's commands use, whose path is the address.

home=/usr

install_server() { need jq jq jq; }

serve() { sleep infinity; }

is_ready() { true; }

addresses() { command -v jq; }
