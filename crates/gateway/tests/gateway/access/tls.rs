//! TLS, and the files that it is made from.

use std::io::{Read, Write};
use std::net::TcpStream;

use downpour_cluster::tls::{self, TlsFiles};
use downpour_gateway::Listener;
use downpour_gateway::auth::Access;
use tempfile::TempDir;
use tokio_rustls::rustls::{ClientConnection, StreamOwned};

use super::thrift::assert_token_admits;
use super::{ADMIN, LOOPBACK};
use crate::Served;
use crate::drpc::connect_at;

fn new_host() -> (TempDir, TlsFiles) {
    let folder = TempDir::new().unwrap();
    let files = TlsFiles::make_for_trial(folder.path(), "host", &["127.0.0.1"]).unwrap();
    (folder, files)
}

#[test]
fn http_and_thrift_are_served_to_clients_that_trust_the_authority() {
    let ((_folder, files), (_other, strangers)) = (new_host(), new_host());
    let served =
        Served::on(Listener::bind(LOOPBACK).unwrap().tls(Some(&files)).unwrap().access(Access::with_secret(ADMIN)));
    let url = served.gateway.url();
    let log_in = |files, url: &str| {
        let agent = tls::agent(Some(files)).unwrap().build().new_agent();
        agent.post(format!("{url}/api/login")).header("Authorization", format!("Bearer {ADMIN}")).send_empty()
    };
    assert!(log_in(&files, &url).unwrap().headers()["set-cookie"].to_str().unwrap().ends_with("; Secure"));
    assert!(log_in(&strangers, &url).unwrap_err().to_string().contains("certificate"));
    assert!(log_in(&files, &url.replace("127.0.0.1", "localhost")).is_err(), "the name was not checked");

    let (mut plain, mut answer) = (TcpStream::connect(served.gateway.address()).unwrap(), String::new());
    plain.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    plain.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 400") && answer.contains("use https://"), "{answer}");

    let client = ClientConnection::new(files.client().unwrap(), tls::server_name(LOOPBACK).unwrap()).unwrap();
    assert_token_admits(StreamOwned::new(client, connect_at(&served, LOOPBACK)));
}

#[test]
fn each_wrong_file_is_named_with_its_fault() {
    let ((folder, good), (_other, other)) = (new_host(), new_host());
    for (files, file, complaint) in [
        (TlsFiles { key: other.key.clone(), ..good.clone() }, "host.key as the TLS key", "does not belong to"),
        (TlsFiles { key: good.certificate.clone(), ..good.clone() }, "host.pem as the TLS key", "no private key"),
        (TlsFiles { certificate: good.key.clone(), ..good.clone() }, "host.key as the TLS cert", "no certificate"),
        (TlsFiles { authority: folder.path().join("gone"), ..good.clone() }, "gone as the TLS authority", "os error 2"),
    ] {
        for error in [files.check().err(), files.mutual_server().err(), tls::agent(Some(&files)).err()] {
            let error = error.unwrap().message;
            assert!(error.contains(file) && error.contains(complaint), "{error}");
        }
    }
}
