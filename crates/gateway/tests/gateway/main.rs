//! The HTTP interface, over real sockets, in front of a job whose answers the tests decide.

mod access;
mod drpc;
mod sheets;
mod ui;
mod why;

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use downpour_engine::query::{Cell, Cut, CutPosition, Queries, QueryError, Table, View};
use downpour_engine::{Graph, Job, JobHandle, Options};
use downpour_gateway::{Answer, Gateway, Listener, Problem, REQUEST_BYTES_MAX};

/// Answers with the question.
struct Echo;

fn table(row: Vec<Cell>) -> Table {
    let position = CutPosition { input: "orders".into(), partition: "订单.txt".into(), lines: 3, offset: 240 };
    let columns = (0..row.len()).map(|index| format!("c{index}")).collect();
    Table { columns, rows: vec![row], cut: Cut { epoch: 7, positions: vec![position] } }
}

fn every_kind() -> Table {
    let text = |text: &str| Cell::Text(text.into());
    let exact = Cell::Number("12345678901234567890123.10".into());
    table(vec![Cell::Null, Cell::Boolean(true), exact, text("null"), text("1"), text("\"杭州\"\n")])
}

impl Queries for Echo {
    fn views(&self) -> Vec<View> {
        vec![View { name: "echo".into(), columns: vec!["c0".into()], key: vec!["c0".into()] }]
    }

    fn select(&self, _: &JobHandle, sql: &str, _: Duration) -> Result<Table, QueryError> {
        Ok(if sql == "kinds" { every_kind() } else { table(vec![Cell::Text(sql.into())]) })
    }

    fn call(&self, _: &JobHandle, function: &str, arguments: &str, time: Duration) -> Result<Table, QueryError> {
        match function {
            "echo" => Ok(table(vec![Cell::Text(arguments.into())])),
            "invalid" => Err(QueryError::Invalid("not a date".into())),
            "slow" => Err(QueryError::Deadline(time)),
            "stopped" => Err(QueryError::NotRunning),
            "faulty" => panic!("a fault that the test asked for"),
            _ => Err(QueryError::Unknown(format!("no view {function}"))),
        }
    }
}

struct Served {
    gateway: Gateway,
    _job: Mutex<Job>,
}

impl Served {
    fn on(listener: Listener) -> Self {
        let mut graph = Graph::new("shop");
        graph.serve(Arc::new(Echo));
        let job = Job::start(graph, Options { threads: 1, stay: true, ..Options::default() }).unwrap();
        Self { gateway: Gateway::start(listener, job.handle()).unwrap(), _job: job.into() }
    }

    fn new() -> Self {
        Self::on(Listener::bind("127.0.0.1:0").unwrap())
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.gateway.url().trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream
    }

    /// The status, the head and the body.
    fn exchange(&self, line: &str, headers: &str, body: &[u8]) -> (u16, String, String) {
        let mut stream = self.connect();
        let head = format!("{line} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n");
        // The server may refuse, and close, before it has read everything.
        let _ = stream.write_all(&[head.as_bytes(), body].concat()).and_then(|()| stream.shutdown(Shutdown::Write));
        let mut response = Vec::new();
        let _ = stream.read_to_end(&mut response);
        let response = String::from_utf8(response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head[9..12].parse().unwrap(), head.to_owned(), body.to_owned())
    }

    fn send(&self, line: &str, body: impl AsRef<[u8]>) -> (u16, String) {
        let headers = format!("Host: localhost\r\nContent-Length: {}\r\n", body.as_ref().len());
        let (status, _, body) = self.exchange(line, &headers, body.as_ref());
        (status, body)
    }

    fn status_for(&self, headers: &str) -> u16 {
        self.exchange("GET /drpc/echo/a", &format!("{headers}\r\n"), b"").0
    }
}

#[test]
fn storms_routes_give_the_bare_tuples() {
    let served = Served::new();
    for (line, body, expected) in [
        ("GET /drpc/echo/a%20b%2Fc+%E6%9D%AD", "", r#"[["a b/c+杭"]]"#),
        ("GET /drpc/echo", "", r#"[[""]]"#),
        ("GET /drpc/echo/", "", r#"[[""]]"#),
        ("POST /drpc/echo", "a%20b 杭州", r#"[["a%20b 杭州"]]"#),
    ] {
        assert_eq!(served.send(line, body), (200, expected.to_owned()), "{line}");
    }
}

#[test]
fn api_answers_name_their_cut() {
    let served = Served::new();
    let expected = r#"{"columns":["c0"],"rows":[["a b"]],"epoch":7,"positions":[{"input":"orders","partition":"订单.txt","lines":3,"offset":240}]}"#;
    for (line, body) in [
        ("GET /api/query?sql=a+b", ""),
        ("POST /api/query", "a b"),
        ("GET /api/drpc/echo/a%20b", ""),
        ("POST /api/drpc/echo", "a b"),
    ] {
        assert_eq!(served.send(line, body), (200, expected.to_owned()), "{line}");
    }
}

#[test]
fn every_kind_of_value_reaches_the_client_unchanged() {
    let (_, body) = Served::new().send("POST /api/query", "kinds");
    assert!(body.contains(r#"[[null,true,12345678901234567890123.10,"null","1","\"杭州\"\n"]]"#), "{body}");
    assert_eq!(Table::from(serde_json::from_str::<Answer>(&body).unwrap()), every_kind());
}

#[test]
fn status_and_views_describe_the_job() {
    let served = Served::new();
    let status: serde_json::Value = serde_json::from_str(&served.send("GET /api/status", "").1).unwrap();
    assert_eq!((status["job"].as_str(), status["ledger"]["read"].as_u64()), (Some("shop"), Some(0)));
    assert_eq!(served.send("GET /api/views", "").1, r#"[{"name":"echo","columns":["c0"],"key":["c0"]}]"#);
}

#[test]
fn each_failure_has_its_status_and_storms_form() {
    let served = Served::new();
    for (line, body, status, kind, message) in [
        ("GET /drpc/missing", &b""[..], 404, "FAILED_REQUEST", "no view missing"),
        ("GET /drpc/invalid/x", b"", 400, "FAILED_REQUEST", "not a date"),
        ("GET /drpc/slow", b"", 504, "SERVER_TIMEOUT", "within 30s"),
        ("GET /drpc/stopped", b"", 503, "SERVER_SHUTDOWN", "no longer running"),
        ("GET /drpc/faulty", b"", 500, "INTERNAL_ERROR", "a fault in downpour"),
        ("GET /drpc/echo/%FF", b"", 400, "FAILED_REQUEST", "UTF-8"),
        ("POST /drpc/echo", b"\xff", 400, "FAILED_REQUEST", "UTF-8"),
        ("GET /api/query", b"", 400, "FAILED_REQUEST", "?sql="),
        ("DELETE /api/status", b"", 405, "FAILED_REQUEST", "method"),
        ("PUT /drpc/echo", b"", 405, "FAILED_REQUEST", "method"),
        ("GET /nothing", b"", 404, "FAILED_REQUEST", "/api/views"),
    ] {
        let (found, body) = served.send(line, body);
        let problem: Problem = serde_json::from_str(&body).unwrap();
        assert_eq!((found, problem.error.as_str()), (status, kind), "{line}");
        assert!(problem.error_message.contains(message) && body.contains("errorMessage"), "{line}: {body}");
    }
    assert_eq!(served.send("GET /drpc/echo/a", "").0, 200);
}

#[test]
fn requests_past_the_size_limits_are_refused() {
    let served = Served::new();
    assert_eq!(served.send("POST /drpc/echo", vec![b'a'; REQUEST_BYTES_MAX]).0, 200);
    let declared = format!("Host: localhost\r\nContent-Length: {}\r\n", REQUEST_BYTES_MAX + 1);
    assert_eq!(served.exchange("POST /api/query", &declared, b"").0, 413);
    let chunked = format!("{:x}\r\n{}\r\n0\r\n\r\n", REQUEST_BYTES_MAX + 1, "a".repeat(REQUEST_BYTES_MAX + 1));
    let headers = "Host: localhost\r\nTransfer-Encoding: chunked\r\n";
    assert_eq!(served.exchange("POST /api/query", headers, chunked.as_bytes()).0, 413);
    assert_eq!(served.status_for(&format!("Host: localhost\r\nPadding: {}", "a".repeat(200 << 10))), 431);
}

#[test]
fn only_names_that_no_outsider_can_own_are_answered() {
    let served = Served::new();
    for host in ["localhost", "LOCALHOST:8080", "127.0.0.1:9", "[::1]:8080"] {
        assert_eq!(served.status_for(&format!("Host: {host}")), 200, "{host}");
    }
    for host in ["shop.example", "localhost.example", "127.0.0.1.example:80", "localhost@shop.example", "shop", ""] {
        assert_eq!(served.status_for(&format!("Host: {host}")), 403, "{host}");
    }
    assert_eq!(served.status_for("Accept: */*"), 403);
}

#[test]
fn pages_of_other_sites_are_refused() {
    let served = Served::new();
    for (origin, status) in
        [("http://localhost:1", 200), ("http://localhost:2", 403), ("http://shop.example", 403), ("null", 403)]
    {
        assert_eq!(served.status_for(&format!("Host: localhost:1\r\nOrigin: {origin}")), status, "{origin}");
    }
    let (_, head, _) = served.exchange("GET /drpc/echo/%3Cb%3E", "Host: localhost\r\n", b"");
    assert!(head.contains("content-type: application/json") && head.contains("nosniff"), "{head}");
    assert!(!head.contains("access-control"), "{head}");
}

#[test]
fn silent_clients_do_not_hold_up_others() {
    let served = Served::new();
    let _silent: Vec<TcpStream> = (0..20).map(|_| served.connect()).collect();
    std::thread::scope(|scope| {
        for client in 0..40 {
            let served = &served;
            scope.spawn(move || {
                assert_eq!(served.send("POST /drpc/echo", client.to_string()).1, format!("[[\"{client}\"]]"))
            });
        }
    });
}

#[test]
fn clients_that_stall_lose_their_places() {
    let served = Served::new();
    let mut slow = served.connect();
    slow.write_all(b"POST /api/query HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nSEL").unwrap();
    let mut silent: Vec<TcpStream> = (0..140).map(|_| served.connect()).collect();
    assert_eq!(served.send("GET /drpc/echo/a", "").0, 200);
    assert_eq!(silent[0].read(&mut [0]).unwrap(), 0);
    let mut status = [0; 12];
    slow.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 408");
}

#[test]
fn the_default_is_the_next_free_port_on_loopback() {
    let [first, second] = [(); 2].map(|()| Served::on(Listener::bind_default().unwrap()));
    let (first, second) = (first.gateway.address(), second.gateway.address());
    assert!(first.ip().is_loopback() && second.ip().is_loopback());
    assert!(first.port() >= 8080 && second.port() >= 8080 && first.port() != second.port());
}

#[test]
fn a_busy_port_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let error = Listener::bind(&address).err().unwrap();
    assert!(error.message.starts_with(&format!("cannot listen on {address}: ")), "{error}");
    assert!(error.hint.unwrap().contains("--listen"));
}
