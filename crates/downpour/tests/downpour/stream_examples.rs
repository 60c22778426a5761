//! The examples in `examples/streams`, as processes. `cargo test` builds them.

use std::fs;
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use crate::support::{BINARY, Process, Sandbox};

fn start(sandbox: &Sandbox, example: &str, server: &TcpListener) -> Process {
    let mut command = sandbox.program(Path::new(BINARY).with_file_name("examples").join(example));
    sandbox.spawn(command.env("SERVER", server.local_addr().unwrap().to_string()).args(["--listen", "127.0.0.1:0"]))
}

/// An example that is connected to the test, as to `nc -lk`.
struct Session {
    job: Process,
    connection: TcpStream,
}

impl Session {
    fn new(sandbox: &Sandbox, example: &str) -> Self {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        server.set_nonblocking(true).unwrap();
        let mut job = start(sandbox, example, &server);
        Self { connection: job.until("a connection", |_| server.accept().ok()).0, job }
    }

    fn send(&mut self, line: &str) {
        self.connection.write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Waits for a batch with exactly these records.
    #[track_caller]
    fn prints(&mut self, records: &[&str]) {
        let is_wanted = |batch: &str| {
            let mut lines: Vec<&str> = batch.lines().filter(|line| line.starts_with('(')).collect();
            lines.sort_unstable();
            lines == records
        };
        self.job.until(&records.concat(), |job| job.stdout().split("Time: ").any(is_wanted).then_some(()));
    }
}

#[test]
fn network_word_count() {
    let sandbox = Sandbox::new();
    let mut session = Session::new(&sandbox, "network_word_count");
    session.send("a b  a");
    session.prints(&["(a,2)", "(b,1)"]);
    session.send("a");
    let ended = session.job.end_with(libc::SIGINT).ok();
    assert!(ended.stdout.contains("-\n(a,1)\n\n"), "{}", ended.stdout);
}

#[test]
fn running_word_count() {
    let sandbox = Sandbox::new();
    let mut session = Session::new(&sandbox, "running_word_count");
    session.send("a b a");
    session.prints(&["(a,2)", "(b,1)"]);
    session.send("a");
    assert!(session.job.end_with(libc::SIGINT).ok().stdout.contains("(a,3)"));
}

#[test]
fn recoverable_word_count() {
    let sandbox = Sandbox::new();
    for (wanted, folder) in [("(a,2)\n", "counts"), ("(a,4)\n", "home/counts")] {
        let mut session = Session::new(&sandbox, "recoverable_word_count");
        session.send("a a");
        let latest = || fs::read_to_string(sandbox.files(folder).pop()?.join("part-00000")).ok();
        session.job.until(wanted, |_| latest().filter(|counts| counts == wanted));
        session.job.end_with(libc::SIGKILL);
        // The next start is as if it had been submitted from there.
        sandbox.write(downpour_connectors::ORIGIN_FILE, sandbox.path("home").to_str().unwrap());
    }
}

#[test]
fn blacklist() {
    let sandbox = Sandbox::new();
    sandbox.write("blacklist.txt", "@\n#\n");
    let mut session = Session::new(&sandbox, "blacklist");
    session.send("a @ b # a");
    session.prints(&["(a,2)", "(b,1)"]);
    sandbox.append("blacklist.txt", "a\n");
    session.send("a @ c");
    session.prints(&["(c,1)"]);
}

#[test]
fn windowed_word_count() {
    let sandbox = Sandbox::new();
    let mut session = Session::new(&sandbox, "windowed_word_count");
    session.send("a b a");
    session.prints(&["(a,2)", "(b,1)"]);
    assert!(session.job.end_with(libc::SIGINT).ok().stdout.contains("Time: "));
}

#[test]
#[cfg(feature = "sql")]
fn word_count_to_database() {
    let sandbox = Sandbox::new();
    let sqlite = |statement| sandbox.spawn(sandbox.program("sqlite3").args(["words.db", statement])).wait().ok().stdout;
    sqlite("CREATE TABLE counts (word TEXT, count BIGINT)");
    let mut session = Session::new(&sandbox, "word_count_to_database");
    session.send("it's b it's");
    session.job.end_with(libc::SIGINT).ok();
    assert_eq!(sqlite("SELECT * FROM counts ORDER BY word"), "b|1\nit's|2\n");
}

#[test]
fn trident_words() {
    let (sandbox, unused) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut job = start(&sandbox, "trident_words", &unused);
    let (url, client) = (job.url(), ureq::Agent::config_builder().proxy(None).build().new_agent());
    let call =
        |words| client.get(format!("{url}/drpc/words/{words}")).call().unwrap().body_mut().read_to_string().unwrap();
    assert_eq!(call("snow"), "[[0]]");
    // Each batch has "the" four times and "rain" twice.
    let sum = job.until("a count", |_| {
        let [[sum]]: [[u64; 1]; 1] = serde_json::from_str(&call("the%20rain%20snow")).unwrap();
        (sum > 6).then_some(sum)
    });
    assert_eq!(sum % 6, 0);
    assert_eq!(sandbox.run("drpc words snow").ok().stdout, "[[0]]\n");
}
