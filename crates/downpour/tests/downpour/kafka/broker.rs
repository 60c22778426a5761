//! A broker, and `Broker.java`, which runs its own clients against it.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use parking_lot::Mutex;

use crate::cases::repository;
use crate::server::{Restart, Server};
use crate::support::{Process, Sandbox};

pub const PASSWORD: &str = "right-horse-battery";

/// For the tests that leave it running. It stops when this process does.
pub static SHARED: LazyLock<Broker> = LazyLock::new(Broker::new);

pub struct Broker {
    pub address: String,
    /// Asks for the user `ann` and [`PASSWORD`].
    pub guarded_address: String,
    java: Mutex<Child>,
    pub server: Server,
    pub others: Vec<Server>,
}

/// A message as a read-committed consumer sees it.
#[derive(Debug)]
pub struct Message {
    pub partition: i32,
    pub key: Option<String>,
    pub value: String,
    /// Where the Java producer would have put the key.
    pub partition_in_java: i32,
}

pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn text(hex: &str) -> Option<String> {
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    (hex != "-").then(|| String::from_utf8((0..hex.len()).step_by(2).map(byte).collect()).unwrap())
}

impl Broker {
    pub fn new() -> Self {
        Self::cluster(1)
    }

    /// The first of so many.
    pub fn cluster(count: usize) -> Self {
        let mut others = Server::cluster("kafka", count);
        let server = others.remove(0);
        let (address, guarded_address) = (server.addresses[0].clone(), server.addresses[1].clone());
        let mut java = Command::new("java");
        java.args(["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp"]).arg(server.home().join("*"));
        java.arg(format!("-Djava.io.tmpdir={}", server.folder.display()));
        java.arg(repository("crates/downpour/tests/downpour/kafka/Broker.java")).arg(&address);
        java.stdin(Stdio::piped()).stdout(Stdio::piped());
        java.stderr(File::create(server.folder.join("clients.log")).unwrap());
        let broker = Self { address, guarded_address, java: Mutex::new(java.spawn().unwrap()), server, others };
        broker.ask("ping");
        broker
    }

    /// Gives one of the commands of `Broker.java`.
    #[track_caller]
    pub fn ask(&self, command: &str) -> Vec<String> {
        let mut java = self.java.lock();
        let Child { stdin: Some(commands), stdout: Some(answers), .. } = &mut *java else { unreachable!() };
        let _ = commands.write_all(format!("{command}\n").as_bytes());
        let mut lines = Vec::new();
        for line in BufReader::new(answers).lines().map(Result::unwrap) {
            if line == "ok" {
                return lines;
            }
            assert!(!line.starts_with("failed "), "{command:.80} {line}");
            lines.push(line);
        }
        panic!("the clients have ended:\n{}", fs::read_to_string(self.server.folder.join("clients.log")).unwrap());
    }

    /// Sends a partition, a timestamp and a value each. `how` is `commit`, `abort`, `open` or a compression.
    #[track_caller]
    pub fn send_as<'a>(
        &self,
        topic: &str,
        how: &str,
        all: impl IntoIterator<Item = (usize, Option<i64>, Option<&'a [u8]>)>,
    ) {
        let word = |(partition, time, value): (_, Option<i64>, Option<&[u8]>)| {
            format!(
                " {partition},{},{}",
                time.map_or("-".into(), |time| time.to_string()),
                value.map_or("-".into(), hex)
            )
        };
        self.ask(&format!("send {topic} {how}{}", all.into_iter().map(word).collect::<String>()));
    }

    #[track_caller]
    pub fn send(&self, topic: &str, partition: usize, values: &[impl AsRef<[u8]>]) {
        self.send_as(topic, "none", values.iter().map(|value| (partition, None, Some(value.as_ref()))));
    }

    /// Sends a key and a value each, in hexadecimal or `-` for none, to the first partition.
    #[track_caller]
    pub fn send_keyed(&self, topic: &str, all: &[(&str, &str)]) {
        let words: String = all.iter().map(|(key, value)| format!(" 0,-,{value},{key}")).collect();
        self.ask(&format!("send {topic} none{words}"));
    }

    #[track_caller]
    pub fn read(&self, topic: &str) -> Vec<Message> {
        self.messages(&format!("read {topic}"))
    }

    /// Stops at an open transaction, where [`Self::read`] waits for it to end.
    #[track_caller]
    pub fn peek(&self, topic: &str) -> Vec<Message> {
        self.messages(&format!("peek {topic}"))
    }

    #[track_caller]
    fn messages(&self, command: &str) -> Vec<Message> {
        let message = |line: String| {
            let [partition, key, value, picked] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let (partition, partition_in_java) = (partition.parse().unwrap(), picked.parse().unwrap());
            Message { partition, key: text(key), value: text(value).unwrap(), partition_in_java }
        };
        self.ask(command).into_iter().map(message).collect()
    }

    #[track_caller]
    pub fn values(&self, topic: &str) -> Vec<String> {
        self.read(topic).into_iter().map(|message| message.value).collect()
    }

    /// What any group has committed in the topic, as in `orders-0=15`.
    #[track_caller]
    pub fn offsets(&self, topic: &str) -> Vec<String> {
        let mut offsets = self.ask(&format!("offsets {topic}"));
        offsets.sort();
        offsets
    }

    /// Starts `script` as the job `job`, with `KAFKA` in it standing for the properties that lead here.
    pub fn job(&self, sandbox: &Sandbox, script: &str, options: &str) -> Process {
        let properties = format!("brokers = '{}', connectTimeout = '2 minutes'", self.address);
        sandbox.write("job.cql", script.replace("KAFKA", &properties));
        sandbox.start(&format!("run job.cql {options}"))
    }
}

impl Restart for Broker {
    fn stop(&self) {
        self.server.stop();
    }

    fn start(&self) {
        self.server.start();
        self.ask("ping");
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = self.java.get_mut().wait();
    }
}

pub const LIVE: &str = "--checkpoint saved --checkpoint-interval 20ms --listen 127.0.0.1:0";

/// Waits until a checkpoint of a [`LIVE`] job covers so many records, and has begun in so many partitions.
#[track_caller]
pub fn until_saved(job: &mut Process, sandbox: &Sandbox, records: u64, partitions: usize) {
    job.url();
    job.until("a checkpoint", |_| {
        let manifest = sandbox.manifest("saved")?;
        let states = manifest.sources.values().flat_map(|source| source.partitions.values());
        let begun = states.filter(|state| state.position.resume.get(1) == Some(&1)).count();
        (manifest.ledger.read >= records && begun >= partitions).then_some(())
    });
}

pub fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort();
    lines
}

/// Each dead letter's reason and record.
#[track_caller]
pub fn dead_letters(sandbox: &Sandbox, job: &str) -> Vec<(String, String)> {
    let letter = |line: &str| {
        let letter: serde_json::Value = serde_json::from_str(line).unwrap();
        ["reason", "record"].map(|name| letter[name].as_str().unwrap().to_owned()).into()
    };
    sandbox.run(&format!("dead-letters {job} --json")).ok().stdout.lines().map(letter).collect()
}
