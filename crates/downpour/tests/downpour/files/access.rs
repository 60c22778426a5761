//! S3's credentials, the hosts that are contacted, and servers that misbehave.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::lines;
use super::relay::{Relay, Treatment};
use super::s3::{Minio, S3, elements};
use super::store::{Store, unique};
use crate::server::Restart;
use crate::suites::{self, OUTAGE, SAVED};
use crate::support::{Ended, Process, Sandbox};

/// A job that prints `key`. Of the variables that S3's clients read, it has only those given.
fn start(sandbox: &Sandbox, key: &str, more: &str, variables: &[(&str, &str)]) -> Process {
    let source = format!("SOURCE FileInput PROPERTIES (path = 's3://bucket/{key}'{more})");
    sandbox.write("job.cql", format!("CREATE INPUT STREAM s (id LONG, kind STRING) {source}; SELECT * FROM s;"));
    let mut command = sandbox.command("run job.cql");
    let inherited = std::env::vars().map(|(name, _)| name).filter(|name| name.starts_with("AWS_"));
    inherited.chain(["NO_PROXY".into(), "no_proxy".into()]).for_each(|name| _ = command.env_remove(name));
    sandbox.spawn(command.envs(variables.iter().copied()))
}

fn run(key: &str, more: &str, variables: &[(&str, &str)]) -> Ended {
    start(&Sandbox::new(), key, more, variables).wait()
}

#[test]
fn keys_come_from_the_environment_and_no_other_host_is_asked() {
    let (s3, key, other) = (S3.read(), unique("rows"), TcpListener::bind("127.0.0.1:0").unwrap());
    s3.put(&key, lines(0..3).as_bytes());
    let (endpoint, elsewhere) = (format!("http://{}", s3.address()), format!("http://{}", other.local_addr().unwrap()));
    let lures = ["HTTP_PROXY", "http_proxy", "AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"];
    let mut variables = lures.map(|name| (name, elsewhere.as_str())).to_vec();
    variables.push(("AWS_ENDPOINT_URL", &endpoint));
    variables.extend([("AWS_ACCESS_KEY_ID", "ann"), ("AWS_SECRET_ACCESS_KEY", s3.secret())]);
    assert_eq!(run(&key, "", &variables).ok().stdout, lines(0..3));
    run(&key, "", &variables[..variables.len() - 1]).failed(1, &["there are no credentials", "AWS_SECRET_ACCESS_KEY"]);

    let redirect = format!("307 Temporary Redirect\r\nLocation: {elsewhere}/bucket");
    let relay = Relay::new(s3.address(), move |_| Treatment::Answer(redirect.clone()));
    run(&key, &format!(", endpoint = 'http://{}'", relay.address), &variables).failed(1, &["no redirect is followed"]);
    other.set_nonblocking(true).unwrap();
    assert_eq!(other.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn tls_trusts_only_the_systems_roots() {
    let (s3, sandbox) = (Minio::new(), Sandbox::new());
    let certificates = s3.0.folder.join("certs");
    let make = format!(
        "cd '{}' && new='openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -days 2' &&
         $new -subj /CN=authority -keyout ca.key -out ca.crt &&
         $new -subj /CN=server -keyout private.key -out public.crt -CA ca.crt -CAkey ca.key \
           -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        certificates.display()
    );
    s3.0.restart_around(&mut || _ = sandbox.shell(&make).ok());
    let (access, roots) = (s3.access().replace("http:", "https:"), certificates.join("ca.crt"));
    let mut copying = super::writing::Copying::new(&s3, "CSVSerDe", "");
    let (rows, script) = (copying.feed(3), std::fs::read_to_string(copying.sandbox.path("job.cql")).unwrap());
    copying.sandbox.write("job.cql", script.replace("http:", "https:"));
    let mut write = copying.sandbox.command("run job.cql --set follow=false");
    copying.sandbox.spawn(write.env("SSL_CERT_FILE", &roots)).wait().ok();
    assert_eq!(run(&copying.folder, &access, &[("SSL_CERT_FILE", roots.to_str().unwrap())]).ok().stdout, lines(rows));
    run(&copying.folder, &access, &[]).failed(1, &["invalid peer certificate"]);
}

#[test]
fn secrets_never_show() {
    let (s3, sandbox) = (S3.read(), Sandbox::new());
    let access = s3.access().replace(s3.secret(), "hush-key") + ", sessionToken = 'hush-token'";
    let refused = start(&sandbox, "rows", &access, &[]).wait().failed(1, &["check the keys"]);
    let mut all = vec![refused, sandbox.run("explain job.cql").ok()];
    for url in ["s3://ann:hush@bucket/a", "s3://ann:hush/more@bucket/a", "s3://bucket/a?secretAccessKey=hush"] {
        all.push(sandbox.run(&format!("run job.cql --checkpoint {url}")).failed(2, &["the checkpoint"]));
        all.push(sandbox.run(&format!("dead-letters {url}")).failed(2, &["the checkpoint"]));
    }
    for ended in all {
        assert!(!ended.stdout.contains("hush") && !ended.stderr.contains("hush"), "{ended:?}");
    }
}

#[test]
fn an_answer_that_breaks_off_is_taken_up_where_it_broke() {
    let (s3, key, reads) = (S3.read(), unique("rows"), AtomicUsize::new(0));
    s3.put(&key, lines(0..5000).as_bytes());
    let object = format!("GET /bucket/{key} ");
    let relay = Relay::new(s3.address(), move |request| {
        match request.starts_with(&object).then(|| reads.fetch_add(1, Relaxed)) {
            Some(3) => Treatment::Answer("503 Slow Down".into()),
            Some(_) => Treatment::CutAnswer(9_001),
            None => Treatment::Pass,
        }
    });
    let ended = run(&key, &s3.access().replace(s3.address(), &relay.address), &[]);
    assert!(ended.ok().said(OUTAGE).stdout == lines(0..5000));
}

#[test]
fn a_stop_or_the_retry_timeout_ends_the_wait_for_an_outage() {
    let (s3, key, sandbox) = (S3.read(), unique("rows"), Sandbox::new());
    s3.put(&key, lines(0..5000).as_bytes());
    let failing = || {
        let (object, reads) = (format!("GET /bucket/{key} "), AtomicUsize::new(0));
        let relay = Relay::new(s3.address(), move |request| {
            match request.starts_with(&object) && reads.fetch_add(1, Relaxed) > 0 {
                true => Treatment::Answer("503 Slow Down".into()),
                false => Treatment::Pass,
            }
        });
        s3.access().replace(s3.address(), &relay.address)
    };
    run(&key, &(failing() + ", retryTimeout = '100ms'"), &[]).failed(1, &["after trying for 100ms", "503"]);
    let mut job = start(&sandbox, &key, &failing(), &[]);
    job.says(OUTAGE);
    job.end_with(libc::SIGINT).ok();
}

#[test]
fn a_server_that_ignores_conditions_cannot_keep_checkpoints() {
    let (s3, sandbox) = (S3.read(), Sandbox::new());
    let relay = Relay::new(s3.address(), |request| match request.starts_with("PUT") {
        true => Treatment::Answer("200 OK\r\nETag: \"0\"".into()),
        false => Treatment::Pass,
    });
    sandbox.write("job.cql", "CREATE INPUT STREAM s (id LONG) SOURCE RandomGen; SELECT * FROM s;");
    let mut command = sandbox.command("run job.cql --listen 127.0.0.1:0");
    s3.keep_checkpoints_at(&relay.address, &unique("saved"), &mut command);
    sandbox.spawn(&mut command).wait().failed(1, &["ignores conditional writes"]);
}

#[test]
fn an_upload_that_a_kill_cuts_short_is_aborted_by_the_next_start() {
    let (s3, parts) = (S3.read(), Arc::new(AtomicUsize::new(0)));
    let copying = super::writing::Copying::new(&*s3, "CSVSerDe", "");
    let (sandbox, counted) = (&copying.sandbox, Arc::clone(&parts));
    let relay = Relay::new(s3.address(), move |request| match request.contains("partNumber") {
        true => Treatment::Answer(format!("503 Slow Down\r\nX-Part: {}", counted.fetch_add(1, Relaxed))),
        false => Treatment::Pass,
    });
    let script = std::fs::read_to_string(sandbox.path("job.cql")).unwrap();
    sandbox.write("job.cql", script.replace(s3.address(), &relay.address));
    sandbox.write("rows", format!("1,{}\n", "x".repeat(8 << 20)));
    let mut job = suites::start(sandbox, 1);
    job.until("a part", |_| (parts.load(Relaxed) > 0).then_some(()));
    suites::kill(job);

    let note = s3.hidden(&copying.folder).pop().unwrap();
    let staged = note.strip_suffix(".upload").unwrap().replace('/', "%2F");
    let uploads =
        || elements(str::from_utf8(&s3.request(&format!("?prefix={staged}&uploads="), &[])).unwrap(), "UploadId").len();
    assert_eq!(uploads(), 1);
    sandbox.write("job.cql", script);
    sandbox.write("rows", "");
    sandbox.run(&format!("run job.cql --set follow=false --checkpoint {SAVED}")).ok();
    assert_eq!((uploads(), s3.list(&copying.folder)), (0, vec![]));
}

#[test]
fn an_upload_that_fails_while_its_file_is_written_is_made_again() {
    let (s3, parts) = (S3.read(), AtomicUsize::new(0));
    let copying = super::writing::Copying::new(&*s3, "CSVSerDe", "");
    let relay = Relay::new(s3.address(), move |request| {
        let is_first_part = request.contains("partNumber") && parts.fetch_add(1, Relaxed) == 0;
        if is_first_part { Treatment::LoseAnswer } else { Treatment::Pass }
    });
    let (sandbox, rows) = (&copying.sandbox, format!("1,{}\n", "x".repeat(8 << 20)));
    let script = std::fs::read_to_string(sandbox.path("job.cql")).unwrap();
    sandbox.write("job.cql", script.replace(s3.address(), &relay.address));
    sandbox.write("rows", &rows);
    sandbox.run("run job.cql --set follow=false").ok();
    assert!(s3.text(&copying.folder) == rows && s3.hidden(&copying.folder).is_empty());
}
