//! TCPServerInput and TCPClientOutput, under the suites.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use parking_lot::Mutex;

use crate::server::Restart;
use crate::suites::sinks::{self, Delivery, Destination};
use crate::suites::sources::{self, Origin, Receipt};
use crate::suites::{Mistake, Row, Table};
use crate::support::{Process, wait_for};

/// A server that reads only when it is asked for its rows, which is enough for the few that the suite sends.
#[derive(Default)]
struct Collector(Mutex<Collected>);

#[derive(Default)]
struct Collected {
    port: u16,
    listener: Option<TcpListener>,
    sockets: Vec<TcpStream>,
    /// For each connection that there has been.
    received: Vec<Vec<u8>>,
}

fn sink(address: &str, timeout: &str) -> String {
    let (host, port) = address.split_once(':').unwrap();
    format!(
        "SERDE JsonSerDe SINK TCPClientOutput PROPERTIES (server = '{host}', port = '{port}', sessionTimeout = '{timeout}')"
    )
}

impl Destination for Collector {
    fn delivery(&self) -> Delivery {
        Delivery::AtLeastOnce
    }

    fn create(&self, _: &Table) -> String {
        let (port, listener) = crate::server::listen_for_restarts();
        listener.set_nonblocking(true).unwrap();
        *self.0.lock() = Collected { port, listener: Some(listener), ..Collected::default() };
        sink(&format!("127.0.0.1:{port}"), "1 minute")
    }

    fn read(&self, table: &Table) -> Vec<Row> {
        let Collected { listener, sockets, received, .. } = &mut *self.0.lock();
        for socket in listener.as_ref().unwrap().incoming().map_while(Result::ok) {
            socket.set_nonblocking(true).unwrap();
            sockets.push(socket);
            received.push(Vec::new());
        }
        for (socket, bytes) in sockets.iter_mut().rev().zip(received.iter_mut().rev()) {
            let _ = socket.read_to_end(bytes);
        }
        let lines = received.iter().flat_map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n'));
        lines.filter(|line| line.ends_with(b"\n")).map(|line| table.parse_json(str::from_utf8(line).unwrap())).collect()
    }

    fn server(&self) -> Option<&dyn Restart> {
        Some(self)
    }

    fn mistakes(&self, _: &Table, dead_address: &str) -> Vec<Mistake> {
        vec![Mistake { clause: sink(dead_address, "100ms"), complaint: format!("cannot reach {dead_address}") }]
    }
}

impl Restart for Collector {
    fn stop(&self) {
        let mut collected = self.0.lock();
        collected.listener = None;
        collected.sockets.clear();
    }

    fn start(&self) {
        let mut collected = self.0.lock();
        let listener = wait_for("the port", || TcpListener::bind(("127.0.0.1", collected.port)).ok());
        listener.set_nonblocking(true).unwrap();
        collected.listener = Some(listener);
    }
}

struct Sender {
    taken: TcpListener,
}

impl Origin for Sender {
    fn receipt(&self) -> Receipt {
        Receipt::Unconfirmed
    }

    fn create(&self, _: &str) -> String {
        "SOURCE TCPServerInput PROPERTIES (address = '0')".into()
    }

    fn send(&self, _: &str, records: &[String], job: &mut Process) {
        TcpStream::connect(job.says("listening on ")).unwrap().write_all(records.join("\n").as_bytes()).unwrap();
    }

    fn server(&self) -> Option<&dyn Restart> {
        None
    }

    fn mistakes(&self, _: &str, _: &str) -> Vec<Mistake> {
        let address = self.taken.local_addr().unwrap();
        let clause = format!("SOURCE TCPServerInput PROPERTIES (address = '{address}')");
        vec![Mistake { clause, complaint: format!("cannot listen on {address}") }]
    }
}

#[test]
fn the_output_passes_the_suite() {
    sinks::check(&Collector::default());
}

#[test]
fn the_input_passes_the_suite() {
    sources::check(&Sender { taken: TcpListener::bind("127.0.0.1:0").unwrap() });
}
