# MinIO, for S3, with one drive. It prints its address, its access key ID and its secret key.
# It speaks TLS if its folder has certs/public.crt, certs/private.key and their authority's certs/ca.crt.

version=2025.01.20.14.49.07
home=$cache/minio-$version

install_server() {
  need curl curl curl
  need openssl openssl openssl
  conda_packages "$home" "minio-server=$version"
}

serve() {
  export MINIO_ROOT_USER=ann MINIO_ROOT_PASSWORD=right-horse-battery
  # Left on, these would listen on a second port and ask the maker's servers for news.
  export MINIO_BROWSER=off MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off
  HOME=$folder exec "$home/bin/minio" server --quiet --certs-dir certs --address "127.0.0.1:$(port s3)" data
}

is_ready() {
  local scheme=http trust=
  [ ! -e certs/public.crt ] || scheme=https trust="--cacert certs/ca.crt"
  curl --noproxy '*' --silent --fail --max-time 2 $trust "$scheme://127.0.0.1:$(port s3)/minio/health/cluster"
}

addresses() { echo "127.0.0.1:$(port s3) ann right-horse-battery"; }
