//! Limits of what is asked of a running job.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Outcome, Trial, assert_refused, capped, try_both_sides};
use crate::support::Sandbox;

const ROWS: usize = 2048;
const COUNT: &str = "SELECT count(*) FROM counts";

pub struct Served {
    http: String,
    thrift: String,
    token: String,
}

impl Served {
    fn ask(&self, method_and_path: &str, body: &str) -> Outcome {
        let Self { http, token, .. } = self;
        let head = format!("Host: {http}\r\nAuthorization: Bearer {token}\r\nContent-Length: {}", body.len());
        let (mut stream, mut answer) = (TcpStream::connect(http).unwrap(), Vec::new());
        // A refusal may come before all has been sent, and end the connection.
        let _ = stream.write_all(format!("{method_and_path} HTTP/1.0\r\n{head}\r\n\r\n{body}").as_bytes());
        let _ = stream.read_to_end(&mut answer);
        let answer = String::from_utf8_lossy(&answer);
        if answer.split(' ').nth(1) == Some("200") { Ok(()) } else { Err(answer.into()) }
    }

    fn query(&self, sql: &str) -> Outcome {
        self.ask("POST /api/query", sql)
    }

    /// Calls the view over Thrift, with a further argument that the service does not know.
    fn call(&self, further: impl FnOnce(usize) -> Vec<u8>) -> Outcome {
        let known = b"\x80\x01\0\x01\0\0\0\x07execute\0\0\0\x01\x0b\0\x01\0\0\0\x06counts\x0b\0\x02\0\0\0\x011";
        let frame = [known, &further(known.len() + 1)[..], &[0]].concat();
        let (mut stream, mut length) = (TcpStream::connect(&self.thrift).unwrap(), [0; 4]);
        let sent = stream.write_all(&[&(frame.len() as u32).to_be_bytes(), &frame[..]].concat());
        sent.and_then(|()| stream.read_exact(&mut length)).map_err(|_| "closed")?;
        let mut reply = vec![0; u32::from_be_bytes(length) as usize];
        stream.read_exact(&mut reply).unwrap();
        if reply.ends_with(b"[[1,1]]\0") { Ok(()) } else { Err(String::from_utf8_lossy(&reply).into()) }
    }
}

pub const TRIALS: &[Trial<Served>] = &[
    ("A request's body", "1048576 bytes at most", |job, n| {
        job.query(&format!("{COUNT}/*{}*/", " ".repeat(n - COUNT.len() - 4)))
    }),
    ("The values that a query holds, with its answer", "hold more than 1 GiB", |job, n| {
        job.query(&format!("SELECT count(repeat('x', {})) FROM counts", n / ROWS))
    }),
    ("The text that `repeat` and its kin add in one query", "more than 256 MiB of text", |job, n| {
        job.query(&format!(
            "SELECT max(octet_length(repeat('{}', seen * {}))) FROM counts",
            "x".repeat(1024),
            n / ROWS / 1024
        ))
    }),
    ("Dead letters on a page", "from 1 to 5000", |job, n| {
        job.ask(&format!("GET /api/jobs/a/dead-letters?limit={n}"), "")
    }),
    ("A Thrift call", "closed", |job, n| {
        job.call(|others| {
            let text = vec![b'x'; n - others - 7];
            [&[11, 0, 9], &(text.len() as u32).to_be_bytes()[..], &text].concat()
        })
    }),
    ("Levels of a Thrift value", "damaged", |job, n| job.call(|_| [[12, 0, 9].repeat(n), vec![0; n]].concat())),
];

#[test]
fn a_request_at_a_limit_is_answered_and_one_past_it_harms_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("in", String::from_iter((0..ROWS).map(|number| format!("{number}\n"))));
    let input = "CREATE INPUT STREAM s (v INT) SOURCE FileInput PROPERTIES (path = 'in');";
    sandbox.write("a.cql", format!("{input} CREATE VIEW counts AS SELECT v, count(*) AS seen FROM s GROUP BY v;"));
    let mut job = sandbox.spawn(&mut capped(&sandbox, "run a.cql --threads 1 --stay --listen 0 --drpc 0"));
    job.says("the input has ended");
    let served = Served {
        http: job.url().replace("http://", ""),
        thrift: job.says("answering DRPC over Thrift at "),
        token: fs::read_to_string(sandbox.path(".state/downpour/token")).unwrap().trim().into(),
    };
    TRIALS.iter().for_each(|trial| try_both_sides(trial, &served));

    let joined = format!("SELECT concat({}tostring(v)) FROM counts", "repeat('x', 1000000), ".repeat(200));
    for sql in ["SELECT repeat('x', 1000000) FROM counts", &joined] {
        assert_refused("a query", "hold more than 1 GiB", served.query(sql));
    }
    assert_eq!(served.query(COUNT), Ok(()));
}
