# Redis, which logs every write and so survives a kill. Its second address takes TLS, from a client with a certificate.
# A file extra.conf in the folder adds settings.

password=right-horse-battery

install_server() {
  need_server redis-server redis-server redis redis-server
  need openssl openssl openssl
}

serve() {
  [ -e server.pem ] || make_certificates
  touch extra.conf
  redis-server --bind 127.0.0.1 --port "$(port plain)" --requirepass "$password" --save "" --appendonly yes \
    --tls-port "$(port tls)" --tls-cert-file server.pem --tls-key-file server.key --tls-ca-cert-file ca.pem \
    --cluster-port "$(port cluster)" --include extra.conf
}

is_ready() { [ "$(REDISCLI_AUTH=$password redis-cli -p "$(port plain)" ping)" = PONG ]; }

addresses() { echo "127.0.0.1:$(port plain) 127.0.0.1:$(port tls) $password"; }
