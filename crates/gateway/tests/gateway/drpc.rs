//! DRPC over Thrift, byte by byte.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use downpour_gateway::{Listener, REQUEST_BYTES_MAX};

use crate::Served;

const CALL: u8 = 1;
const REPLY: u8 = 2;
const EXCEPTION: u8 = 3;

pub fn sized(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&(bytes.as_ref().len() as u32).to_be_bytes(), bytes.as_ref()].concat()
}

fn header(kind: u8, method: &str) -> Vec<u8> {
    [&[0x80, 1, 0, kind], &sized(method)[..], &[0, 0, 0, 9]].concat()
}

fn text(id: u8, text: impl AsRef<[u8]>) -> Vec<u8> {
    [vec![11, 0, id], sized(text)].concat()
}

pub fn execute(function: &str, arguments: impl AsRef<[u8]>) -> Vec<u8> {
    [header(CALL, "execute"), text(1, function), text(2, arguments), vec![0]].concat()
}

fn connect(served: &Served) -> TcpStream {
    connect_at(served, "127.0.0.1:0")
}

pub fn connect_at(served: &Served, listen: &str) -> TcpStream {
    let address = served.gateway.serve_drpc(Listener::bind(listen).unwrap()).unwrap();
    let stream = TcpStream::connect(("127.0.0.1", address.port())).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream
}

/// `None` if the server has closed the connection.
pub fn exchange(stream: &mut (impl Read + Write), message: &[u8]) -> Option<Vec<u8>> {
    stream.write_all(&sized(message)).ok()?;
    let mut length = [0; 4];
    stream.read_exact(&mut length).ok()?;
    let mut reply = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut reply).unwrap();
    Some(reply)
}

#[test]
fn calls_are_answered_with_either_header_and_unknown_fields_are_skipped() {
    let served = Served::new();
    let mut stream = connect(&served);
    let old_header = [&sized("execute")[..], &[CALL, 0, 0, 0, 9]].concat();
    let list = vec![15, 0, 7, 8, 0, 0, 0, 1, 0, 0, 0, 5];
    let unusual = [old_header, text(2, "杭州"), list, text(1, "echo"), vec![0]].concat();
    for call in [execute("echo", "杭州"), unusual] {
        let answer = [header(REPLY, "execute"), text(0, r#"[["杭州"]]"#), vec![0]].concat();
        assert_eq!(exchange(&mut stream, &call), Some(answer));
    }
}

#[test]
fn each_failure_has_its_type_and_leaves_the_connection_usable() {
    let served = Served::new();
    let mut stream = connect(&served);
    for (function, kind) in [("faulty", 0), ("stopped", 1), ("slow", 2), ("invalid", 3), ("other", 3)] {
        let reply = exchange(&mut stream, &execute(function, "")).unwrap();
        assert!(reply.starts_with(&[header(REPLY, "execute"), vec![12, 0, 1, 11, 0, 1]].concat()), "{function}");
        assert!(reply.ends_with(&[8, 0, 2, 0, 0, 0, kind, 0, 0]), "{function}");
    }
    let fetch = [header(CALL, "fetchRequest"), vec![0]].concat();
    assert!(exchange(&mut stream, &fetch).unwrap().starts_with(&header(EXCEPTION, "fetchRequest")));
    assert!(exchange(&mut stream, &execute("echo", [0xFF])).unwrap().starts_with(&header(EXCEPTION, "execute")));
}

#[test]
fn damaged_and_oversized_calls_harm_nobody() {
    let (served, call) = (Served::new(), execute("echo", "a"));
    assert_eq!(exchange(&mut connect(&served), &execute("echo", vec![b'a'; REQUEST_BYTES_MAX])), None);
    let nested = [header(CALL, "execute"), [12, 0, 5].repeat(100_000)].concat();
    assert!(exchange(&mut connect(&served), &nested).unwrap().starts_with(&header(EXCEPTION, "execute")));
    for (at, byte) in (0..call.len()).flat_map(|at| [(at, 0x7F), (at, 0xFF)]) {
        let mut damaged = call.clone();
        damaged[at] = byte;
        exchange(&mut connect(&served), &damaged);
    }
    assert!(exchange(&mut connect(&served), &call).unwrap().starts_with(&header(REPLY, "execute")));
}
