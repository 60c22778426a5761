//! TCPServerInput, TCPClientInput and TCPClientOutput.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use downpour_engine::checkpoint::{Folder, ObjectStorage, Storage};
use downpour_formats::Format;
use tempfile::tempdir;

use crate::file_output::start;
use crate::harness::*;

fn listen() -> Setup {
    Setup::new("TCPServerInput", &[("address", "0")])
}

fn send(running: &Running, bytes: &str) -> TcpStream {
    let mut socket = TcpStream::connect(running.notice("listening on ")).unwrap();
    socket.write_all(bytes.as_bytes()).unwrap();
    socket
}

struct Server {
    listener: TcpListener,
    port: String,
}

impl Server {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { port: listener.local_addr().unwrap().port().to_string(), listener }
    }

    fn pairs(&self) -> [(&str, &str); 2] {
        [("server", "127.0.0.1"), ("port", &self.port)]
    }

    #[track_caller]
    fn accept(&self) -> TcpStream {
        let mut accepted = None;
        eventually("a connection", || {
            accepted = self.listener.accept().ok();
            accepted.is_some()
        });
        let socket = accepted.unwrap().0;
        socket.set_nonblocking(false).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }
}

fn binary() -> Arc<dyn Format> {
    format("BinarySerDe", &[("attributesLength", "8,3")])
}

const BINARY_RECORDS: &[u8] = b"\0\0\0\0\0\0\0\x01ab\0\0\0\0\0\0\0\0\x0axyz";

#[test]
fn connections_do_not_mix_their_half_lines() {
    let running = listen().start();
    assert!(running.notice("listening on ").starts_with("127.0.0.1:"));
    let mut first = send(&running, "1,a\n3,ha");
    running.expect("1,a\n");
    let second = send(&running, "2,b\n4,last");
    running.expect("1,a\n2,b\n");
    first.write_all(b"lf\n5,unfinis").unwrap();
    running.expect("1,a\n2,b\n3,half\n");
    drop(second);
    running.expect("1,a\n2,b\n3,half\n4,last\n");
    assert_eq!(running.stop(), "1,a\n2,b\n3,half\n4,last\n");
}

#[test]
fn a_busy_port_is_refused_before_the_job_starts() {
    let server = Server::new();
    let error = Setup::new("TCPServerInput", &[("address", &server.port)]).refusal();
    assert!(error.message.contains(&format!("cannot listen on 127.0.0.1:{}", server.port)), "{error}");
    assert!(error.hint.unwrap().contains("uses the port"));
}

#[test]
fn connections_past_the_limit_wait_their_turn() {
    let running = Setup::new("TCPServerInput", &[("address", "0"), ("maxConnections", "1")]).start();
    let mut first = send(&running, "1,a\n");
    let _second = send(&running, "3,c\n");
    running.notice("have to wait: ");
    first.write_all(b"2,b\n").unwrap();
    running.expect("1,a\n2,b\n");
    drop(first);
    running.expect("1,a\n2,b\n3,c\n");
}

#[test]
fn a_stop_takes_what_has_already_arrived() {
    let running = listen().start();
    let _socket = send(&running, &rows(0..1000));
    assert_eq!(running.stop(), rows(0..1000));
}

#[test]
fn a_silent_connection_stops_holding_the_clock_back() {
    let running = Setup { idle_timeout: Some(Duration::from_millis(50)), ..listen() }.start();
    let _sockets = [send(&running, "5,a\n"), send(&running, "90,b\n")];
    running.await_event_time(90);
}

#[test]
fn logged_records_are_replayed_once_after_a_crash() {
    let folder = tempdir().unwrap();
    let [out, checkpoint] = ["out", "checkpoint"].map(|name| folder.path().join(name));
    let start = || {
        let setup = Setup::reading("TCPServerInput", &[("address", "0")], format("CSVSerDe", &[("header", "true")]));
        setup.checkpoints(&checkpoint, NEVER).publishing(&out).start()
    };
    let logged = || ObjectStorage::shared_folder(&checkpoint).unwrap().list(Folder::Log.name()).unwrap().len();
    for (round, lines) in ["text,id\na,1\n", "id,text\n2,b\n"].into_iter().enumerate() {
        let running = start();
        let _socket = send(&running, lines);
        eventually("the log", || logged() > round);
        running.crash();
        assert_eq!(published(&out), "");
    }
    for _ in 0..2 {
        start().stop();
        assert_eq!(published(&out), "1,a\n2,b\n");
    }
}

#[test]
fn the_client_input_connects_again_when_the_server_hangs_up() {
    let server = Server::new();
    let running = Setup::new("TCPClientInput", &server.pairs()).start();
    server.accept().write_all(b"1,a\n2,b").unwrap();
    let mut second = server.accept();
    second.write_all(b"3,c\n").unwrap();
    running.expect("1,a\n2,b\n3,c\n");
    assert_eq!(running.stop(), "1,a\n2,b\n3,c\n");
    assert_eq!(second.read(&mut [0]).unwrap(), 0);
}

#[test]
fn binary_records_are_whole_however_they_are_read() {
    let server = Server::new();
    let pairs = [&server.pairs()[..], &[("packageLength", "11"), ("readSize", "4")]].concat();
    let running = Setup::reading("TCPClientInput", &pairs, binary()).start();
    server.accept().write_all(&[BINARY_RECORDS, b"\0\0"].concat()).unwrap();
    running.expect("1,ab\n10,xyz\n");
    eventually("the stump", || running.seen.bad.text().starts_with("3: "));
}

#[test]
fn a_server_that_is_down_is_awaited_by_the_input_and_refused_by_the_output() {
    // The near end of a connection holds a port on which nothing can listen.
    let server = Server::new();
    let holder = TcpStream::connect(server.listener.local_addr().unwrap()).unwrap();
    let port = holder.local_addr().unwrap().port().to_string();
    let pairs = [("server", "127.0.0.1"), ("port", &port), ("sessionTimeout", "100")];
    let running = Setup::new("TCPClientInput", &pairs).start();
    running.notice(&format!("cannot connect to 127.0.0.1:{port}, and will keep trying"));
    assert_eq!(running.stop(), "");
    let error = listen().writing("TCPClientOutput", &pairs, csv()).refusal();
    assert!(error.message.contains(&format!("cannot reach 127.0.0.1:{port}")), "{error}");
}

#[test]
fn the_output_sends_lines_and_binary_records_over_one_connection() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.csv");
    std::fs::write(&path, "1,ab\n10,xyz\n").unwrap();
    let lines = format("CSVSerDe", &[("header", "true")]);
    for (write_as, expected) in [(lines, &b"id,text\n1,ab\n10,xyz\n"[..]), (binary(), BINARY_RECORDS)] {
        let server = Server::new();
        let setup = Setup::new("FileInput", &[("path", text(&path)), ("readSize", "5")]);
        setup.writing("TCPClientOutput", &server.pairs(), write_as).run();
        let mut received = Vec::new();
        server.accept().read_to_end(&mut received).unwrap();
        assert_eq!(received, expected);
    }
}

#[test]
fn the_output_sends_again_what_a_broken_connection_may_have_lost() {
    let server = Server::new();
    let mut sink = output("TCPClientOutput", &server.pairs(), &format("CSVSerDe", &[("header", "true")]));
    start(&mut *sink);
    let first = server.accept();
    sink.write(records(&["1,a\n"])).unwrap();
    drop(first);
    sink.write(records(&["2,b\n"])).unwrap();
    assert_eq!(sink.prepare(2).unwrap(), None);
    drop(sink);
    assert_eq!(std::io::read_to_string(server.accept()).unwrap(), "id,text\n1,a\n2,b\n");
}

#[test]
fn a_server_that_replies_or_closes_its_own_side_gets_each_row_once() {
    let server = Server::new();
    let mut sink = output("TCPClientOutput", &server.pairs(), &csv());
    start(&mut *sink);
    let mut socket = server.accept();
    socket.write_all(b"hello\n").unwrap();
    sink.write(records(&["1,a\n"])).unwrap();
    socket.shutdown(Shutdown::Write).unwrap();
    sink.write(records(&["2,b\n"])).unwrap();
    sink.write(records(&["3,c\n"])).unwrap();
    drop(sink);
    assert_eq!(BufReader::new(socket).lines().map(Result::unwrap).collect::<Vec<_>>(), ["1,a", "2,b", "3,c"]);
    assert!(server.listener.accept().is_err());
}

#[test]
fn a_slow_server_that_answers_each_row_gets_the_last_ones() {
    let (folder, server) = (tempdir().unwrap(), Server::new());
    let path = folder.path().join("a.csv");
    std::fs::write(&path, rows(0..50_000)).unwrap();
    let running = Setup::file(&path).writing("TCPClientOutput", &server.pairs(), csv()).start();
    let socket = server.accept();
    let reader = std::thread::spawn(move || {
        let answered = |_: &String| (&socket).write_all(b"ok\n").is_ok();
        BufReader::new(&socket).lines().map_while(Result::ok).take_while(answered).count()
    });
    assert!(running.job.wait().unwrap().finished);
    assert_eq!(reader.join().unwrap(), 50_000);
}
