//! KafkaInput and KafkaOutput under the suites.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::broker::{Broker, LIVE, SHARED, until_saved};
use crate::server::Restart;
use crate::suites::sinks::{self, Delivery, Destination};
use crate::suites::sources::{self, Origin, Receipt};
use crate::suites::{Mistake, OUTAGE, Row, Table};
use crate::support::{Process, Sandbox};

const IDLE_TIMEOUT: Duration = Duration::from_secs(6);

pub struct Topics<'a> {
    pub broker: &'a Broker,
    pub delivery: Delivery,
}

fn properties(address: &str, topic: &str, timeout: &str) -> String {
    format!("brokers = '{address}', topic = '{topic}', connectTimeout = '{timeout}'")
}

fn mistakes(broker: &Broker, dead_address: &str, clause: impl Fn(String) -> String) -> Vec<Mistake> {
    let mistake = |properties, complaint| Mistake { clause: clause(properties), complaint };
    vec![
        mistake(properties(dead_address, "t", "300ms"), format!("cannot reach Kafka at {dead_address}")),
        mistake(properties(&broker.address, "misspelt", "2 minutes"), "has no topic \"misspelt\"".into()),
    ]
}

impl Topics<'_> {
    fn sink(&self, properties: String, key: &str) -> String {
        let guarantee = if self.delivery == Delivery::AtLeastOnce { "atLeastOnce" } else { "exactlyOnce" };
        format!("SERDE JsonSerDe SINK KafkaOutput PROPERTIES ({properties}, key = '{key}', guarantee = '{guarantee}')")
    }
}

impl Destination for Topics<'_> {
    fn delivery(&self) -> Delivery {
        self.delivery
    }

    fn create(&self, table: &Table) -> String {
        self.broker.ask(&format!("create {} 2", table.name));
        self.sink(properties(&self.broker.address, &table.name, "2 minutes"), table.key())
    }

    fn read(&self, table: &Table) -> Vec<Row> {
        self.broker.read(&table.name).iter().map(|message| table.parse_json(&message.value)).collect()
    }

    fn read_without_waiting(&self, table: &Table) -> Vec<Row> {
        self.broker.peek(&table.name).iter().map(|message| table.parse_json(&message.value)).collect()
    }

    fn server(&self) -> Option<&dyn Restart> {
        Some(self.broker)
    }

    fn mistakes(&self, table: &Table, dead_address: &str) -> Vec<Mistake> {
        mistakes(self.broker, dead_address, |properties| self.sink(properties, table.key()))
    }
}

fn source(properties: String) -> String {
    format!("SOURCE KafkaInput PROPERTIES ({properties}, start = 'earliest')")
}

impl Origin for Broker {
    fn receipt(&self) -> Receipt {
        Receipt::ExactlyOnce
    }

    fn create(&self, name: &str) -> String {
        self.ask(&format!("create {name} 3"));
        source(properties(&self.address, name, "2 minutes"))
    }

    fn send(&self, name: &str, records: &[String], _: &mut Process) {
        self.send_as(name, "none", records.iter().zip(0..).map(|(record, at)| (at % 3, None, Some(record.as_bytes()))));
    }

    fn server(&self) -> Option<&dyn Restart> {
        Some(self)
    }

    fn mistakes(&self, _: &str, dead_address: &str) -> Vec<Mistake> {
        mistakes(self, dead_address, source)
    }
}

/// A reader whose partitions would go idle during an outage, if they were only quiet.
fn stay_unreachable(kafka: &Broker, meanwhile: &mut dyn FnMut()) {
    let sandbox = Sandbox::new();
    kafka.ask("create ticks 2");
    let count = format!(
        "CREATE INPUT STREAM s (ts LONG, WATERMARK FOR ts AS ts) SOURCE KafkaInput
          PROPERTIES (KAFKA, topic = 'ticks', start = 'earliest', idleTimeout = '{IDLE_TIMEOUT:?}');
        SELECT count(*) FROM s[RANGE 10 SECONDS BATCH] HAVING count(*) > 0;"
    );
    let mut reader = kafka.job(&sandbox, &count, LIVE);
    kafka.send("ticks", 0, &["1000"]);
    until_saved(&mut reader, &sandbox, 1, 2);
    kafka.send("ticks", 0, &["1001"]);
    until_saved(&mut reader, &sandbox, 2, 2);
    kafka.send("ticks", 1, &["99000"]);
    until_saved(&mut reader, &sandbox, 3, 2);
    kafka.stop();
    let stopped = Instant::now();
    meanwhile();
    sleep((IDLE_TIMEOUT + Duration::from_secs(1)).saturating_sub(stopped.elapsed()));
    reader.says(OUTAGE);
    assert_eq!(reader.stdout(), "", "an unreachable partition went idle");
    kafka.start();
}

#[test]
fn the_output_passes_the_suite() {
    for delivery in [Delivery::Appends, Delivery::AtLeastOnce] {
        sinks::check_without_outage(&Topics { broker: &SHARED, delivery });
    }
}

#[test]
fn the_input_passes_the_suite() {
    sources::check_without_outage(&*SHARED);
}

/// Restarts are slow, so one serves four jobs: each check's outage is the next check.
#[test]
fn an_outage_is_waited_out() {
    let broker = &Broker::new();
    let topics = |delivery| Topics { broker, delivery };
    sinks::an_outage_is_waited_out(&topics(Delivery::Appends), &mut |exactly_once| {
        sinks::an_outage_is_waited_out(&topics(Delivery::AtLeastOnce), &mut |at_least_once| {
            sources::an_outage_is_waited_out(broker, &mut |reading| {
                stay_unreachable(broker, &mut || {
                    exactly_once();
                    at_least_once();
                    reading();
                });
            });
        });
    });
}
