# MIT's KDC. Its folder has the krb5.conf for clients, NAME.keytab for each user, and server.keytab for all services.
# A user's password is "key of NAME". The tickets of the user brief last four seconds.

install_server() {
  need ktutil krb5-user krb5-workstation
  need_server kadmin.local "krb5-kdc krb5-admin-server" krb5-server
  need curl curl curl
}

make_realm() {
  make_service_keytab HTTP/localhost
  cat >kdc.conf <<SETTINGS
[kdcdefaults]
  kdc_listen = 127.0.0.1:$(port kdc)
  kdc_tcp_listen = 127.0.0.1:$(port kdc)
[realms]
  $realm = {
    database_name = $folder/principals
    key_stash_file = $folder/stash
    supported_enctypes = aes256-cts-hmac-sha1-96:normal
  }
[logging]
  default = FILE:$folder/kdc.log
SETTINGS
  export KRB5_CONFIG=$folder/krb5.conf KRB5_KDC_PROFILE=$folder/kdc.conf
  [ ! -e server.keytab ] || return 0
  kdb5_util create -s -P "key of the realm"
  local name
  {
    for name in ann bob brief eve etl/localhost {HTTP,hdfs,kafka,storm}/localhost; do
      echo "addprinc -pw \"key of $name\" $name"
      echo "ktadd -norandkey -k ${name%/*}.keytab $name"
    done
    echo 'modprinc -maxlife "4 seconds" brief'
    echo "ktadd -norandkey -k server.keytab" {HTTP,hdfs,storm}/localhost
  } | kadmin.local -p root
}

serve() {
  make_realm
  krb5kdc -n
}

is_ready() { is_listening "$(port kdc)"; }

addresses() { echo "127.0.0.1:$(port kdc)"; }
