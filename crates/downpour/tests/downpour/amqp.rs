//! AMQPInput, against RabbitMQ.

use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection};

use crate::manual::Reader;
use crate::server::{Restart, Server};
use crate::suites::Mistake;
use crate::suites::sources::{self, Origin, Receipt};
use crate::support::{Process, Sandbox, wait_for};

const PASSWORD: &str = "right-horse-battery";
const LIVE: &str = "run job.cql --listen 127.0.0.1:0";

struct Rabbit {
    server: Server,
    runtime: tokio::runtime::Runtime,
}

impl Rabbit {
    fn url(&self) -> String {
        format!("amqp://ann:{PASSWORD}@{}", self.server.addresses[0])
    }

    fn ask<T>(&self, request: impl AsyncFnOnce(&Channel) -> lapin::Result<T>) -> T {
        self.runtime.block_on(async {
            let connection = Connection::connect(&format!("{}/%2f", self.url()), Default::default()).await.unwrap();
            let answer = request(&connection.create_channel().await.unwrap()).await.unwrap();
            connection.close(200, "OK".into()).await.unwrap();
            answer
        })
    }

    fn declare(&self, name: &str, kind: &str) {
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        self.ask(async |channel| channel.queue_declare(name.into(), durable, arguments).await);
    }

    /// Returns once the broker has them on disk.
    fn publish(&self, name: &str, bodies: &[impl AsRef<[u8]>]) {
        self.ask(async |channel| {
            channel.confirm_select(Default::default()).await?;
            let mut confirmations = Vec::new();
            for body in bodies {
                let properties = BasicProperties::default().with_delivery_mode(2).with_timestamp(86_400);
                let options = BasicPublishOptions::default();
                confirmations
                    .push(channel.basic_publish("".into(), name.into(), options, body.as_ref(), properties).await?);
            }
            for confirmation in confirmations {
                assert!(confirmation.await?.is_ack());
            }
            Ok(())
        });
    }

    /// The messages that are left once every reader has gone.
    fn left_in(&self, name: &str) -> u32 {
        let only_ask = QueueDeclareOptions { passive: true, ..Default::default() };
        wait_for("the readers to go", || {
            let queue =
                self.ask(async |channel| channel.queue_declare(name.into(), only_ask, Default::default()).await);
            (queue.consumer_count() == 0).then(|| queue.message_count())
        })
    }

    fn source(&self, queue: &str, more: &str) -> String {
        format!("SOURCE AMQPInput PROPERTIES (url = '{}', queue = '{queue}'{more})", self.url())
    }
}

impl Origin for Rabbit {
    fn receipt(&self) -> Receipt {
        Receipt::AtLeastOnce
    }

    fn create(&self, name: &str) -> String {
        self.declare(name, "classic");
        self.source(name, "")
    }

    fn send(&self, name: &str, records: &[String], _: &mut Process) {
        self.publish(name, records);
    }

    fn server(&self) -> Option<&dyn Restart> {
        Some(&self.server)
    }

    fn mistakes(&self, name: &str, dead_address: &str) -> Vec<Mistake> {
        let (right, address) = (self.source(name, ""), &self.server.addresses[0]);
        let untrusted = right.replace("amqp:", "amqps:").replace(address, &self.server.addresses[1]);
        let mistakes = [
            (right.replace(address, dead_address), "Connection refused"),
            (right.replace(address, &format!("{address}/elsewhere")), "vhost elsewhere not found"),
            (self.source("misspelt", ""), "no queue 'misspelt'"),
            (self.source(name, ", password = 'wrong'"), "Login was refused"),
            (untrusted, "certificate"),
        ];
        mistakes.map(|(clause, complaint)| Mistake { clause, complaint: complaint.into() }).into()
    }
}

fn echo(source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("job.cql", format!("CREATE INPUT STREAM s (line STRING) SERDE LineSerDe {source}; SELECT * FROM s;"));
    sandbox
}

#[track_caller]
fn until_printed(job: &mut Process, lines: usize) {
    job.until("the rows", |job| (job.stdout().matches('\n').count() >= lines).then_some(()));
}

fn acknowledgements_wait_for_a_checkpoint(rabbit: &Rabbit) {
    rabbit.declare("held", "classic");
    rabbit.publish("held", &["a", "b"]);
    let sandbox = echo(&rabbit.source("held", ""));
    for (signal, left) in [(libc::SIGKILL, 2), (libc::SIGINT, 0)] {
        let mut job = sandbox.start(&format!("{LIVE} --checkpoint-interval 1h"));
        until_printed(&mut job, 2);
        assert_eq!((&*job.end_with(signal).stdout, rabbit.left_in("held")), ("a\nb\n", left));
    }
}

fn a_small_prefetch_does_not_wait_for_the_interval(rabbit: &Rabbit) {
    let numbers: Vec<String> = (0..200).map(|number| format!("{number}\n")).collect();
    rabbit.declare("agreed", "quorum");
    rabbit.publish("agreed", &numbers);
    let sandbox = echo(&rabbit.source("agreed", ", prefetch = '50'"));
    let mut job = sandbox.start(&format!("{LIVE} --checkpoint-interval 1h"));
    until_printed(&mut job, numbers.len());
    assert_eq!(job.end_with(libc::SIGINT).ok().stdout, numbers.concat());
}

fn a_job_without_checkpoints_leaves_the_messages_in_the_queue(rabbit: &Rabbit) {
    rabbit.declare("browsed", "classic");
    rabbit.publish("browsed", &["seen"]);
    let script = format!("CREATE INPUT STREAM s (line STRING) {}; SELECT * FROM s;", rabbit.source("browsed", ""));
    let compiled = downpour::cql::compile("job.cql", &script, &Default::default()).unwrap();
    let job = downpour::Job::start(compiled.graph, Default::default()).unwrap();
    wait_for("the row", || (job.handle().status().ledger.read == 1).then_some(()));
    job.handle().stop();
    job.wait().unwrap();
    assert_eq!(rabbit.left_in("browsed"), 1);
}

fn tls_and_the_envelope_work_and_no_password_shows(rabbit: &Rabbit) {
    rabbit.declare("sealed", "classic");
    rabbit.publish("sealed", &["1,\"two\nlines\"", "bad"]);
    let script = format!(
        "CREATE INPUT STREAM s (q STRING, n INT, t STRING, ts LONG) SERDE CSVSerDe SOURCE AMQPInput PROPERTIES (
          url = 'amqps://ann:{PASSWORD}@{}/', caFile = '{}', queue = 'sealed', topicColumn = 'q', timestampColumn = 'ts');
        SELECT q, n, length(t), ts FROM s;",
        rabbit.server.addresses[1],
        rabbit.server.folder.join("server.pem").display()
    );
    let sandbox = Sandbox::new();
    sandbox.write("job.cql", &script);
    let mut job = sandbox.start(LIVE);
    job.until("a checkpoint", |_| sandbox.manifest(".downpour/job").filter(|saved| saved.ledger.read == 2));
    let ran = job.end_with(libc::SIGINT).ok();
    assert_eq!(ran.stdout, "sealed,1,9,86400000\n");
    let letters = sandbox.run("dead-letters job").ok();
    assert!(letters.stdout.starts_with("sealed:1: bad"), "{}", letters.stdout);
    sandbox.write("job.cql", script.replace("right-", "wrong-"));
    for told in [ran, letters, sandbox.run("explain job.cql").ok(), sandbox.run(LIVE).failed(1, &["Login"])] {
        assert!(!format!("{told:?}").contains("horse"), "{told:?}");
    }
}

fn a_deleted_queue_is_awaited(rabbit: &Rabbit) {
    rabbit.declare("remade", "classic");
    rabbit.publish("remade", &["old"]);
    let sandbox = echo(&rabbit.source("remade", ""));
    let mut job = sandbox.start(LIVE);
    until_printed(&mut job, 1);
    rabbit.ask(async |channel| channel.queue_delete("remade".into(), Default::default()).await);
    job.says("will keep trying");
    rabbit.declare("remade", "classic");
    rabbit.publish("remade", &["new"]);
    until_printed(&mut job, 2);
    assert_eq!((&*job.end_with(libc::SIGINT).ok().stdout, rabbit.left_in("remade")), ("old\nnew\n", 0));
}

fn a_stream_is_refused(rabbit: &Rabbit) {
    rabbit.declare("flowing", "stream");
    let sandbox = echo(&rabbit.source("flowing", ""));
    let mut job = sandbox.start(LIVE);
    wait_for("the refusal", || {
        rabbit.publish("flowing", &["a"]);
        job.child.try_wait().unwrap()
    });
    job.wait().failed(1, &["come from a stream"]);
}

fn the_example_of_the_manual_runs(rabbit: &Rabbit) {
    let mut reader = Reader::of("docs/amqp.md");
    reader.replace("amqp://ann:PASSWORD@localhost", rabbit.url()).replace("=PASSWORD", format!("={PASSWORD}"));
    reader.replace("@localhost", format!("@{}", rabbit.server.addresses[0])).follow();
    assert_eq!(reader.said("payments,"), "A-7,1200.50");
}

/// One test, as the broker is slow to start and the suite restarts it.
#[test]
fn the_input_passes_the_suite_and_its_own_checks() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let rabbit = &Rabbit { server: Server::new("rabbitmq"), runtime };
    sources::check(rabbit);
    acknowledgements_wait_for_a_checkpoint(rabbit);
    a_small_prefetch_does_not_wait_for_the_interval(rabbit);
    tls_and_the_envelope_work_and_no_password_shows(rabbit);
    a_deleted_queue_is_awaited(rabbit);
    the_example_of_the_manual_runs(rabbit);
    a_stream_is_refused(rabbit);
    a_job_without_checkpoints_leaves_the_messages_in_the_queue(rabbit);
}

#[test]
fn wrong_properties_say_what_to_write() {
    let cases = [
        ("url = 'http://a', queue = 'q'", "must be like amqp://"),
        ("url = 'amqp://a'", "needs the property \"queue\""),
        ("url = 'amqp://a', queue = ''", "from 1 to 255 bytes"),
        ("url = 'amqp://a', queue = 'q', prefetch = '0'", "from 1 to 65535"),
        ("url = 'amqp://a', queue = 'q', caFile = 'ca.pem'", "amqps://"),
    ];
    for (properties, complaint) in cases {
        echo(&format!("SOURCE AMQPInput PROPERTIES ({properties})")).run("explain job.cql").failed(2, &[complaint]);
    }
}
