# One member of etcd. Its second address takes TLS, from a client with a certificate. See `member_ports` for a cluster.

install_server() {
  need_server etcd etcd-server etcd etcd
  need curl curl curl
  need openssl openssl openssl
}

serve() {
  [ -e server.pem ] || make_certificates
  local peers= index=0 peer clients="http://$(host):$(port plain),https://$(host):$(port tls)"
  for peer in $(paste -d : <(member_hosts) <(member_ports peer)); do peers+=",m$((++index))=http://$peer"; done
  ETCD_UNSUPPORTED_ARCH=arm64 etcd --name "m$(member_number)" --data-dir data --initial-cluster "${peers#,}" \
    --{listen,initial-advertise}-peer-urls="http://$(host):$(port peer)" --{listen,advertise}-client-urls="$clients" \
    --cert-file server.pem --key-file server.key --trusted-ca-file ca.pem --client-cert-auth
}

is_ready() { curl --silent --noproxy '*' --max-time 5 "http://$(host):$(port plain)/health" | grep -q '"health":"true"'; }

addresses() { echo "$(host):$(port plain) $(host):$(port tls)"; }
