//! HTTPOutput.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use downpour_connectors::{Console, OutputSpec};
use downpour_engine::sink::Prepared;
use downpour_formats::{Column, Properties, Type, Zone};

use super::hook::{Hook, Post};
use crate::server::Restart;
use crate::suites::sinks::{self, Delivery, Destination};
use crate::suites::{Mistake, Row, Table};
use crate::support::Sandbox;

const SAVED: &str = "run job.cql --checkpoint saved";

/// As a receiver that remembers the keys, it gets each row exactly once.
impl Destination for Hook {
    fn delivery(&self) -> Delivery {
        Delivery::Appends
    }

    fn create(&self, table: &Table) -> String {
        format!(
            "SERDE JsonSerDe SINK HTTPOutput PROPERTIES (url = 'http://{}/{}', batchRows = '7')",
            self.address, table.name
        )
    }

    fn read(&self, table: &Table) -> Vec<Row> {
        let mut bodies = BTreeMap::new();
        for post in self.posts().into_iter().filter(|post| post.target[1..] == table.name) {
            assert_eq!(*bodies.entry(post.key().to_owned()).or_insert(post.body.clone()), post.body);
        }
        bodies.values().flat_map(|body| body.lines()).map(|line| table.parse_json(line)).collect()
    }

    fn server(&self) -> Option<&dyn Restart> {
        Some(self)
    }

    fn mistakes(&self, table: &Table, dead_address: &str) -> Vec<Mistake> {
        let clause = self.create(table).replace(&self.address, dead_address);
        vec![Mistake { clause, complaint: format!("cannot reach http://{dead_address}") }]
    }
}

/// A job that posts the numbers below `count`.
fn numbers(count: usize, url: &str, more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("rows", (0..count).map(|number| format!("{number}\n")).collect::<String>());
    let script = format!(
        "CREATE INPUT STREAM s (n INT) SOURCE FileInput PROPERTIES (path = 'rows', follow = '${{follow:-false}}');
        CREATE OUTPUT STREAM o (n INT) SERDE CSVSerDe SINK HTTPOutput PROPERTIES (url = '{url}'{more});
        INSERT INTO o SELECT * FROM s;"
    );
    sandbox.write("job.cql", script);
    sandbox
}

fn url(hook: &Hook) -> String {
    format!("http://{}/hook", hook.address)
}

#[test]
fn it_passes_the_suite() {
    sinks::check(&Hook::taking_all());
}

#[test]
fn batches_are_limited_and_a_finished_job_repeats_none() {
    for (limit, expected) in [("batchRows = '2'", &["0\n1\n", "2\n"][..]), ("batchSize = '1'", &["0\n", "1\n", "2\n"])]
    {
        let hook = Hook::taking_all();
        let sandbox = numbers(3, &url(&hook), &format!(", {limit}"));
        for _ in 0..2 {
            sandbox.run(SAVED).ok();
        }
        assert_eq!(hook.taken(), expected);
        assert_eq!(hook.posts()[0].header("content-type"), "text/csv");
    }
}

#[test]
fn a_quiet_job_forgets_what_it_has_delivered() {
    let hook = Hook::taking_all();
    let sandbox = numbers(3, &url(&hook), "");
    let mut job = sandbox.start(&format!("{SAVED} --set follow=true --listen 127.0.0.1:0 --checkpoint-interval 20ms"));
    job.until("a post", |_| hook.taken().pop());
    job.until("a checkpoint without it", |_| sandbox.manifest("saved").filter(|saved| saved.prepared.is_empty()));
    job.end_with(libc::SIGKILL);
    sandbox.run(SAVED).ok();
    assert_eq!(hook.taken(), ["0\n1\n2\n"]);
}

#[test]
fn a_busy_server_gets_the_same_request_again_when_it_asks() {
    let hook = Hook::new(|_, earlier| {
        let soon = jiff::Timestamp::now() + Duration::from_secs(2);
        let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&soon).unwrap();
        match earlier {
            0 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response(),
            1 => (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", date)]).into_response(),
            2 => StatusCode::REQUEST_TIMEOUT.into_response(),
            _ => StatusCode::OK.into_response(),
        }
    });
    numbers(2, &url(&hook), "").run(SAVED).ok().said("will keep trying: the server answered 429").said(" again\n");
    let posts = hook.posts();
    assert_eq!(posts.iter().map(|post| (post.key(), &*post.body)).collect::<Vec<_>>(), [(posts[0].key(), "0\n1\n"); 4]);
    assert!(posts[..3].windows(2).all(|pair| pair[1].arrived - pair[0].arrived >= Duration::from_secs(1)));

    let closed = Hook::new(|_, _| (StatusCode::BAD_GATEWAY, [("retry-after", "999999999999")]).into_response());
    numbers(1, &url(&closed), ", retryTimeout = '100ms'").run(SAVED).failed(1, &["502 Bad Gateway", "retryTimeout"]);
    assert_eq!(closed.posts().len(), 1);
}

#[test]
fn refused_rows_cost_nothing_else() {
    for line in [SAVED, "run job.cql"] {
        let hook = Hook::new(|post, _| match post.body.lines().find(|row| ["13", "70"].contains(row)) {
            _ if post.body.lines().count() > 30 => StatusCode::PAYLOAD_TOO_LARGE.into_response(),
            Some(row) => (StatusCode::UNPROCESSABLE_ENTITY, format!("{row} is unlucky")).into_response(),
            None => StatusCode::OK.into_response(),
        });
        let sandbox = numbers(100, &url(&hook), "");
        sandbox.run(line).ok().said("refuses rows").said("bad 2");
        let expected: String = (0..100).filter(|&n| n != 13 && n != 70).map(|n| format!("{n}\n")).collect();
        assert_eq!(hook.taken().concat(), expected);
        let posts = hook.posts();
        assert_eq!(posts.iter().map(Post::key).collect::<std::collections::BTreeSet<_>>().len(), posts.len());
        let listed = sandbox.run(if line == SAVED { "dead-letters saved" } else { "dead-letters job" }).ok();
        assert!(listed.said("2 dead letters").stdout.contains("422 Unprocessable Entity: 70 is unlucky"));
    }
}

#[test]
fn a_wrong_endpoint_stops_the_job_and_loses_nothing() {
    let elsewhere = Hook::taking_all();
    for (status, hint) in [(401, "token"), (403, "token"), (404, "\"url\""), (307, "redirects are not followed")] {
        let location = url(&elsewhere);
        let hook = Hook::new(move |_, earlier| {
            let status = StatusCode::from_u16(if earlier == 0 { status } else { 200 }).unwrap();
            (status, [("location", location.clone())]).into_response()
        });
        let sandbox = numbers(2, &url(&hook), "");
        sandbox.run(SAVED).failed(1, &[&format!("the server answered {status}"), hint]);
        sandbox.run(SAVED).ok();
        assert_eq!(hook.taken(), ["0\n1\n"]);
        assert_eq!(hook.posts()[0].key(), hook.posts()[1].key());
    }
    assert_eq!(elsewhere.posts().len(), 0);
}

#[test]
fn secrets_are_sent_and_never_show() {
    let logins = [
        ("", ", token = 'horse-three'", "Bearer horse-three"),
        ("ann:horse%40four@", "", "Basic YW5uOmhvcnNlQGZvdXI="),
    ];
    for (login, token, authorization) in logins {
        let hook = Hook::new(|post, _| {
            let quoted = [&*post.target, post.header("x-api-key"), post.header("authorization")].join(" ");
            (StatusCode::FORBIDDEN, quoted).into_response()
        });
        let secret_url = format!("http://{login}{}/horse-one?key=horse", hook.address);
        let sandbox = numbers(1, &secret_url, &format!(", 'header.X-Api-Key' = 'horse-two'{token}"));
        for told in [sandbox.run(SAVED).failed(1, &["403 Forbidden: *** ***"]), sandbox.run("explain job.cql").ok()] {
            let told = format!("{told:?}");
            assert!(!told.contains("horse") && !told.contains("YW5u"), "{told}");
        }
        let post = &hook.posts()[0];
        let sent = (&*post.target, post.header("x-api-key"), post.header("authorization"));
        assert_eq!(sent, ("/horse-one?key=horse", "horse-two", authorization));
    }
}

#[test]
fn https_needs_a_trusted_certificate() {
    const SERVER: &str = "
import http.server, ssl, sys
class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers['Content-Length'])).decode(), end='', flush=True)
        self.send_response(204)
        self.end_headers()
server, tls = http.server.HTTPServer(('127.0.0.1', 0), Hook), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain('hook.pem', 'hook.key')
server.socket = tls.wrap_socket(server.socket, server_side=True)
print('port', server.server_port, file=sys.stderr)
server.serve_forever()";
    let folder = Sandbox::new();
    let make_certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=hook \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE -keyout hook.key -out hook.pem";
    folder.shell(make_certificate).ok();
    let mut server = folder.spawn(folder.program("python3").args(["-c", SERVER]));
    let sandbox = numbers(2, &format!("https://127.0.0.1:{}/hook", server.says("port ")), "");
    sandbox.run(SAVED).failed(1, &["cannot reach https://127.0.0.1:", "certificate"]);
    sandbox.spawn(sandbox.command(SAVED).env("SSL_CERT_FILE", folder.path("hook.pem"))).wait().ok();
    assert_eq!(server.stdout(), "0\n1\n");
}

#[test]
fn wrong_properties_say_what_to_write() {
    let cases = [
        ("ftp://a", "", "must be like https://"),
        ("http://a", ", body = 'array'", "only with JsonSerDe"),
        ("http://a", ", 'header.Idempotency-Key' = 'k'", "cannot be set"),
        ("http://a", ", 'header.A B' = 'k'", "a name cannot have"),
        ("http://a", ", token = 'a\nb'", "line break"),
    ];
    for (url, more, complaint) in cases {
        numbers(0, url, more).run("explain job.cql").failed(2, &[complaint]);
    }
}

#[test]
fn prepared_output_of_version_1_keeps_its_body_and_key() {
    /// The rows `1` and `22` of an array, in a zstd frame of one raw block.
    const PARCEL: &[u8] =
        b"\x01\x03run\x01[\x01,\x01]\x01\x14\x28\xb5\x2f\xfd\x20\x0b\x59\0\0\x01\0\0\x001\x02\0\0\x0022";
    let (hook, columns, zone) = (Hook::taking_all(), [Column::new("line", Type::String)], Zone::default());
    let format = downpour_formats::serde("LineSerDe", &columns, Properties::new("", vec![], vec![]), &zone).unwrap();
    let spec =
        OutputSpec { stream: "o", columns: &columns, format: &format, zone: &zone, console: &Console::default() };
    let properties = Properties::new("", vec![("url".into(), url(&hook))], vec![]);
    let mut sink = downpour_connectors::output("HTTPOutput", &spec, properties).unwrap().sink;
    sink.commit(&Prepared { checkpoint: 7, data: PARCEL.into() }).unwrap();
    assert_eq!((&*hook.posts()[0].body, hook.posts()[0].key()), ("[1,22]", "fd046d6f63a81a478c79f330dcf5c255"));
}
