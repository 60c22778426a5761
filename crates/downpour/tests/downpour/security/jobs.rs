//! A job that runs by itself.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use downpour_cluster::tls::TlsFiles;

use super::{ANSWER, ASK, staying, with_script};
use crate::support::Sandbox;

#[test]
fn off_loopback_a_read_needs_the_token_which_its_users_commands_find() {
    let (owner, stranger) = (with_script(), Sandbox::new());
    let mut job = staying(&owner, &mut owner.command("run words.cql --listen 0.0.0.0:0 --open-drpc total"));
    let (url, token) = (job.url(), fs::read_to_string(owner.path(".state/downpour/token")).unwrap());
    assert!(job.stderr().contains("unencrypted") && !job.stderr().contains(&token), "{}", job.stderr());
    assert_eq!(owner.run("token show").ok().stdout, format!("{token}\n"));
    for server in [String::new(), format!("--server {}", url.replace("127.0.0.1", "localhost"))] {
        assert_eq!(owner.run(&format!("{ASK} {server}")).ok().stdout, ANSWER);
    }

    let ask =
        |token| stranger.spawn(stranger.command(ASK).env("DOWNPOUR_SERVER", &url).env("DOWNPOUR_TOKEN", token)).wait();
    ask("").failed(1, &["needs a credential", "DOWNPOUR_TOKEN"]);
    ask("dp_wrong").failed(1, &["the token is wrong"]);
    assert_eq!(ask(&token).ok().stdout, ANSWER);
    stranger.run(&format!("drpc total --server {url}")).ok();
    owner.run("kill words --wait 86401").failed(2, &["a day at most"]);

    // Another server on this machine is not shown the token.
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    let _asking = owner.start(&format!("{ASK} --server {}", other.local_addr().unwrap()));
    for _ in ["whether it has Kerberos", "the question"] {
        let lines = BufReader::new(other.accept().unwrap().0).lines().map(Result::unwrap);
        let head: String = lines.take_while(|line| !line.is_empty()).collect();
        assert!(head.contains("HTTP/1.1") && !head.contains(&token), "{head}");
    }
}

#[test]
fn with_tls_a_client_must_trust_the_authority() {
    let (owner, stranger) = (with_script(), Sandbox::new());
    let files = TlsFiles::make_for_trial(&owner.path(""), "host", &["127.0.0.1"]).unwrap();
    let run = "run words.cql --listen 0 --tls-certificate host.pem --tls-authority ca.pem";
    owner.run(&format!("{run} --tls-key ca.key")).failed(2, &["ca.key as the TLS key", "does not belong"]);
    let mut job = staying(&owner, &mut owner.command(&format!("{run} --tls-key host.key")));
    let url = job.url();
    assert_eq!(owner.run(ASK).ok().stdout, ANSWER);

    let mut ask = stranger.command(&format!("{ASK} --server {url}"));
    stranger.spawn(&mut ask).wait().failed(1, &["is not trusted", "DOWNPOUR_TLS_AUTHORITY"]);
    assert_eq!(stranger.spawn(ask.env("DOWNPOUR_TLS_AUTHORITY", &files.authority)).wait().ok().stdout, ANSWER);
    stranger.run(&format!("{ASK} --server {}", url.replace("https", "http"))).failed(2, &["use https://"]);
    let curl = owner.shell(&format!("curl -sS --noproxy '*' --cacert ca.pem {url}/drpc/counts/rain"));
    assert_eq!(curl.ok().stdout, ANSWER.trim_end());
}

#[test]
fn a_one_off_query_cannot_make_more_text_than_its_limit() {
    let sandbox = with_script();
    sandbox.write("words", (1000..2000).map(|word| format!("{word}\n")).collect::<String>());
    let _job = staying(&sandbox, &mut sandbox.command("run words.cql --listen 0"));
    let length = |times| {
        sandbox
            .spawn(sandbox.command("query").arg(format!("SELECT max(strlength(repeat(word, {times}))) FROM counts")))
            .wait()
    };
    length(200_000).failed(2, &["repeat", "256 MiB"]);
    assert!(length(100).ok().stdout.contains(" 400 "));
}

#[test]
fn a_one_off_query_reads_views_and_nothing_else() {
    let sandbox = with_script();
    sandbox.write("private", "hunter2\n");
    let _job =
        staying(&sandbox, sandbox.command("run words.cql --listen 0 --set hidden=hunter2").env("HIDDEN", "hunter2"));
    let query = |sql: &str| sandbox.spawn(sandbox.command("query").arg(sql)).wait();
    let input = "CREATE INPUT STREAM s (a STRING) SERDE CsvSerDe SOURCE FileInput PROPERTIES (path = 'private');";
    for sql in [
        "SELECT * FROM words",
        "SELECT * FROM counts, words",
        "SELECT * FROM counts JOIN words ON counts.word = words.word",
        "SELECT * FROM (SELECT * FROM words) AS w",
        "SELECT * FROM counts WHERE word IN (SELECT word FROM words)",
        "SELECT * FROM 'private'",
        input,
        &format!("SELECT * FROM counts; {input} SELECT * FROM s"),
        "CREATE OUTPUT STREAM o (n LONG) SERDE CsvSerDe SINK FileOutput PROPERTIES (path = 'stolen')",
        "INSERT INTO STREAM words SELECT word FROM counts",
        "ADD FILE 'private'",
        "SET 'a' = 'b'",
    ] {
        let ended = query(sql).failed(2, &[]);
        assert!(ended.stdout.is_empty() && !ended.stderr.contains("hunter2"), "{sql}: {ended:?}");
    }
    let variables = query("SELECT '${env:HIDDEN}' AS a, '${hidden}' AS b FROM total").ok().stdout;
    assert!(variables.contains("${env:HIDDEN}") && !variables.contains("hunter2"), "{variables}");
    assert!(!sandbox.path("stolen").exists());
}
