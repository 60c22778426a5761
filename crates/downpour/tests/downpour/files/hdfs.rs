//! Hadoop's mini-cluster, through Hadoop's own Java client.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use parking_lot::{Mutex, RwLock};
use tempfile::NamedTempFile;

use super::store::Store;
use crate::cases::repository;
use crate::server::{Restart, Server};

/// Whoever restarts it takes the lock for writing.
pub static HDFS: LazyLock<RwLock<Hadoop>> = LazyLock::new(|| RwLock::new(Hadoop::new()));

pub struct Hadoop {
    server: Server,
    /// It ends when its input closes.
    client: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
}

impl Hadoop {
    #[expect(clippy::zombie_processes, reason = "the client lives as long as the tests")]
    pub fn new() -> Self {
        let (server, mut java) = (Server::new("hdfs"), Command::new("java"));
        java.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp"]);
        java.arg(server.home().join("*")).arg(repository("crates/downpour/tests/downpour/files/HdfsClient.java"));
        let errors = fs::File::create(server.folder.join("client.log")).unwrap();
        java.arg(format!("hdfs://{}", server.addresses[0])).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors);
        let mut client = java.spawn().unwrap();
        let client = Mutex::new((client.stdin.take().unwrap(), BufReader::new(client.stdout.take().unwrap())));
        let hadoop = Self { server, client };
        hadoop.ask(&["private", "private"]);
        hadoop
    }

    #[track_caller]
    fn ask(&self, words: &[&str]) -> Vec<String> {
        let ((requests, answers), mut line) = (&mut *self.client.lock(), String::new());
        writeln!(requests, "{}", words.join("\t")).unwrap();
        answers.read_line(&mut line).unwrap();
        let mut fields = line.trim_end_matches('\n').split('\t').map(String::from);
        let log = || fs::read_to_string(self.server.folder.join("client.log")).unwrap();
        assert_eq!(fields.next().as_deref(), Some("ok"), "{words:?}: {line}{}", log());
        fields.collect()
    }

    fn send(&self, verb: &str, key: &str, bytes: &[u8]) {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        self.ask(&[verb, key, file.path().to_str().unwrap()]);
    }

    pub fn rename(&self, key: &str, to: &str) {
        self.ask(&["rename", key, to]);
    }

    pub fn append(&self, key: &str, bytes: &[u8]) {
        self.send("append", key, bytes);
    }
}

impl Store for Hadoop {
    fn url(&self, key: &str) -> String {
        format!("hdfs://{}/{key}", self.server.addresses[0])
    }

    fn list(&self, folder: &str) -> Vec<String> {
        self.ask(&["list", folder])
    }

    fn get(&self, key: &str) -> Vec<u8> {
        let file = NamedTempFile::new().unwrap();
        self.ask(&["get", key, file.path().to_str().unwrap()]);
        fs::read(file).unwrap()
    }

    fn put(&self, key: &str, bytes: &[u8]) {
        self.send("put", key, bytes);
    }

    fn server(&self) -> Option<&dyn Restart> {
        Some(&self.server)
    }

    fn mistakes(&self, dead_address: &str) -> Vec<(String, &'static str)> {
        vec![
            (format!("path = 'hdfs://{dead_address}/out'"), "Connection refused"),
            (self.properties("private/out") + ", user = 'bob'", "Permission denied: user=bob"),
        ]
    }
}
