# RabbitMQ, from the system's package, with its C client's tools. The second address is for TLS, with the certificate in
# server.pem. The user is ann, the password right-horse-battery.

home=/usr/lib/rabbitmq

install_server() {
  need_server "$home/bin/rabbitmq-server" rabbitmq-server rabbitmq-server rabbitmq-server epmd.socket
  need amqp-publish amqp-tools librabbitmq-tools
  need openssl openssl openssl
}

serve() {
  [ -e server.pem ] || openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=rabbitmq \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE -keyout server.key -out server.pem
  cat >rabbitmq.conf <<SETTINGS
listeners.tcp.1 = 127.0.0.1:$(port amqp)
listeners.ssl.1 = 127.0.0.1:$(port amqps)
ssl_options.certfile = $folder/server.pem
ssl_options.keyfile = $folder/server.key
ssl_options.verify = verify_none
default_user = ann
default_pass = right-horse-battery
SETTINGS
  export HOME=$folder RABBITMQ_CONF_ENV_FILE=$folder/none RABBITMQ_CONFIG_FILE=$folder/rabbitmq.conf RABBITMQ_LOGS=-
  export RABBITMQ_ADVANCED_CONFIG_FILE=$folder/advanced.config RABBITMQ_ENABLED_PLUGINS_FILE=$folder/plugins
  export RABBITMQ_MNESIA_BASE=$folder/data RABBITMQ_LOG_BASE=$folder RABBITMQ_NODENAME=rabbit@localhost
  export RABBITMQ_DIST_PORT=$(port erlang) ERL_EPMD_PORT=$(port epmd) ERL_EPMD_ADDRESS=127.0.0.1
  # Erlang would start a port mapper that outlives it, listen on every interface, and spin while it is idle.
  export ERL_FLAGS="-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none"
  epmd &
  "$home/bin/rabbitmq-server"
}

is_ready() { is_listening "$(port amqp)" && is_listening "$(port amqps)"; }

addresses() { echo "127.0.0.1:$(port amqp) 127.0.0.1:$(port amqps)"; }
