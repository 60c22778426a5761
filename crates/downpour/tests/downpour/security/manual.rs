//! The commands of docs/security.md.

use downpour_cluster::tls::TlsFiles;

use super::realm::REALM;
use super::{SCRIPT, WORDS};
use crate::manual::Reader;

#[test]
fn tokens_tls_and_kerberos_work_as_shown() {
    let mut reader = Reader::of("docs/security.md");
    TlsFiles::make_for_trial(&reader.sandbox.path(""), "host", &["localhost", "127.0.0.1"]).unwrap();
    reader.run("downpour server --tls-certificate host.pem --tls-key host.key --tls-authority ca.pem --private-reads");
    reader.run("export CURL_CA_BUNDLE=ca.pem").replace("dp_…", "$(downpour token show)").step().stop();
    reader.replace("0.0.0.0:8080", "127.0.0.1:0").step().stop();

    reader.sandbox.write("job.cql", SCRIPT);
    reader.sandbox.write("words", WORDS);
    reader.run(&format!("export KRB5_CONFIG={}/krb5.conf KRB5CCNAME=$PWD/tickets", REALM.0.folder.display()));
    reader.replace("--listen nimbus.example:8080", "--private-reads").replace("EXAMPLE.COM", "DOWNPOUR.TEST");
    reader.replace("nimbus.keytab", REALM.keytab("server").display()).replace("kinit", "echo 'key of ann' | kinit");
    // On the server's own machine, the command would take its token.
    reader.replace("downpour submit", "XDG_STATE_HOME=$PWD/elsewhere downpour submit").follow();
    reader.until("downpour list", "ann@DOWNPOUR.TEST");
}
