//! HTTPInput.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::hook::Hook;
use crate::server::Restart;
use crate::suites::Mistake;
use crate::suites::sources::{self, Origin, Receipt};
use crate::support::{Process, Sandbox};

const TOKEN: &str = "right-horse-battery";
const LIVE: &str = "run job.cql --listen 127.0.0.1:0";

fn start_curl(url: &str, token: &str, body: &str, options: &[&str]) -> (Process, Sandbox) {
    let sandbox = Sandbox::new();
    sandbox.write("body", body);
    let mut curl = sandbox.program("curl");
    curl.args(["--silent", "--noproxy", "*", "--write-out", "%{http_code}", "--data-binary", "@body", url]);
    curl.args(["--header", &format!("Authorization: Bearer {token}")]).args(options);
    (sandbox.spawn(&mut curl), sandbox)
}

/// The answer's text, and then its status.
fn curl(url: &str, token: &str, body: &str, options: &[&str]) -> String {
    let (curl, _folder) = start_curl(url, token, body, options);
    curl.wait().stdout
}

fn source(more: &str) -> String {
    format!("SOURCE HTTPInput PROPERTIES (address = '0', token = '{TOKEN}'{more})")
}

fn echo(clause: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.cql", format!("CREATE INPUT STREAM s (a STRING, b INT) {clause}; SELECT * FROM s;"));
    sandbox
}

/// Starts a request by hand.
fn begin(url: &str, length: usize, start: &str) -> TcpStream {
    let mut socket = TcpStream::connect(url.strip_prefix("http://").unwrap()).unwrap();
    let head = format!("POST / HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Length: {length}");
    socket.write_all(format!("{head}\r\n\r\n{start}").as_bytes()).unwrap();
    socket
}

fn status_line(socket: &TcpStream) -> String {
    BufReader::new(socket).lines().next().unwrap().unwrap()
}

struct Curl {
    taken: TcpListener,
}

impl Origin for Curl {
    fn receipt(&self) -> Receipt {
        Receipt::ExactlyOnce
    }

    fn create(&self, _: &str) -> String {
        source("")
    }

    fn send(&self, _: &str, records: &[String], job: &mut Process) {
        assert_eq!(curl(&job.says("listening on "), TOKEN, &records.join("\n"), &[]), "204");
    }

    fn server(&self) -> Option<&dyn Restart> {
        None
    }

    fn mistakes(&self, _: &str, _: &str) -> Vec<Mistake> {
        let address = self.taken.local_addr().unwrap();
        let mistake = |properties: &str, complaint: &str| Mistake {
            clause: format!("SOURCE HTTPInput PROPERTIES ({properties})"),
            complaint: complaint.into(),
        };
        vec![
            mistake(&format!("address = '{address}'"), "in use"),
            mistake("address = '0', tokenFile = '/dev/null'", "must have 16 or more"),
        ]
    }
}

#[test]
fn it_passes_the_suite() {
    sources::check(&Curl { taken: TcpListener::bind("127.0.0.1:0").unwrap() });
}

#[test]
fn an_answered_request_survives_a_kill_before_any_checkpoint() {
    let sandbox = echo(&source(""));
    let mut job = sandbox.start(&format!("{LIVE} --checkpoint-interval 1h"));
    assert_eq!(curl(&job.says("listening on "), TOKEN, "a,1\nb,2", &[]), "204");
    job.end_with(libc::SIGKILL);
    assert_eq!(sandbox.manifest(".downpour/job").unwrap().ledger.read, 0);
    let mut job = sandbox.start(LIVE);
    job.says("listening on ");
    assert_eq!(job.end_with(libc::SIGINT).ok().stdout, "a,1\nb,2\n");
}

#[test]
fn a_refused_request_adds_nothing() {
    let sandbox = echo(&format!("SERDE CSVSerDe PROPERTIES (header = 'true') {}", source(", maxBodySize = '100'")));
    let mut job = sandbox.start(LIVE);
    let url = job.says("listening on ");
    assert!(url.starts_with("http://127.0.0.1:"), "{url}");
    let (small, large) = ("a,b\nno,0\n", format!("a,b\n{}", "no,0\n".repeat(20)));
    let cases: [(&str, &str, &str, &[&str], &str); 8] = [
        ("/", "", small, &[], "401"),
        ("/other", "wrong-horse-battery", &large, &["--request", "PUT"], "401"),
        ("/", &TOKEN[..16], small, &[], "401"),
        ("/other", TOKEN, small, &[], "404"),
        ("/", TOKEN, small, &["--request", "PUT"], "405"),
        ("/", TOKEN, &large, &[], "raise maxBodySize\n413"),
        ("/", TOKEN, &large, &["--header", "Transfer-Encoding: chunked"], "raise maxBodySize\n413"),
        ("/", TOKEN, small, &["--header", "Content-Encoding: gzip"], "415"),
    ];
    for (path, token, body, options, ending) in cases {
        let answer = curl(&format!("{url}{path}"), token, body, options);
        assert!(answer.ends_with(ending), "{path} {options:?}: {answer}");
    }
    let cut_short = begin(&url, 50, small);
    cut_short.shutdown(Shutdown::Write).unwrap();
    assert_eq!(status_line(&cut_short), "HTTP/1.1 400 Bad Request");

    for body in ["", "a,b\nx,1\n", "b,a\n2,y"] {
        assert_eq!(curl(&url, TOKEN, body, &["--header", "Transfer-Encoding: chunked"]), "204");
    }
    assert_eq!(job.end_with(libc::SIGINT).ok().stdout, "x,1\ny,2\n");
}

#[test]
fn connections_past_the_limit_wait_their_turn() {
    let sandbox = echo(&source(", maxConnections = '1'"));
    let mut job = sandbox.start(LIVE);
    let url = job.says("listening on ");
    let (mut first, second) = (begin(&url, 4, "a,"), begin(&url, 4, "b,2\n"));
    std::thread::sleep(std::time::Duration::from_millis(100));
    first.write_all(b"1\n").unwrap();
    for socket in [first, second] {
        assert_eq!(status_line(&socket), "HTTP/1.1 204 No Content");
    }
    assert_eq!(job.end_with(libc::SIGINT).ok().stdout, "a,1\nb,2\n");
}

#[test]
fn a_job_that_is_behind_makes_its_senders_wait() {
    const REQUESTS_MAX: usize = 40;
    let sandbox = Sandbox::new();
    sandbox.write(
        "job.cql",
        format!("CREATE INPUT STREAM s (line STRING) SERDE LineSerDe {}; SELECT * FROM s;", source("")),
    );
    // Nobody reads its output.
    let mut command = sandbox.command(&format!("{LIVE} --threads 1"));
    let mut job = sandbox.spawn_with_output(&mut command, Some(Stdio::piped()));
    let (url, body) = (job.says("listening on "), ("x".repeat(1 << 20) + "\n").repeat(4));
    // Only the refusal to take more ends this, and a slow machine can only make it end sooner.
    let taken = (0..REQUESTS_MAX).take_while(|_| curl(&url, TOKEN, &body, &["--max-time", "2"]) == "204").count();
    assert!(taken < REQUESTS_MAX);
    let mut output = job.child.stdout.take().unwrap();
    std::thread::spawn(move || std::io::copy(&mut output, &mut std::io::sink()));
    assert_eq!(curl(&url, TOKEN, "again", &[]), "204");
}

#[test]
fn the_example_keeps_its_token_to_itself() {
    let (sandbox, hook) = (Sandbox::new(), Hook::new(|_, _| StatusCode::ACCEPTED.into_response()));
    sandbox.write("job.cql", include_str!("../../../../../examples/http_alerts.cql"));
    let mut token = None;
    for celsius in ["251.5", "20"] {
        let mut job = sandbox.start(&format!("{LIVE} --set port=0 --set webhook=http://{}/alerts", hook.address));
        let (url, file) = (job.says("listening on "), sandbox.path(&job.says("need the token in ")));
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        let token = token.get_or_insert_with(|| fs::read_to_string(file).unwrap());
        assert_eq!(curl(&url, token, &format!(r#"{{"sensor": "oven", "celsius": {celsius}}}"#), &[]), "204");
        assert!(!job.end_with(libc::SIGINT).ok().stderr.contains(&*token));
    }
    assert_eq!(hook.taken(), [r#"[{"sensor":"oven","celsius":251.5}]"#]);
    assert_eq!(hook.posts()[0].header("content-type"), "application/json");
}
