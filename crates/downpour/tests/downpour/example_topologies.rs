//! Runs the example topologies.
#![expect(dead_code, reason = "their mains are not called")]
#![allow(clippy::duplicate_mod, reason = "two programs share the word count's bolts")]

#[path = "../../../../examples/topologies/exclamation.rs"]
mod exclamation;
#[path = "../../../../examples/topologies/reach.rs"]
mod reach;
#[path = "../../../../examples/topologies/reliable_spout.rs"]
mod reliable_spout;
#[path = "../../../../examples/topologies/word_count.rs"]
mod word_count;

use std::collections::BTreeMap;
use std::time::Duration;

use downpour::Job;
use downpour::gateway::{Gateway, Listener};
use downpour::topology::{FromValue, Local, values};

use crate::support::Sandbox;

#[test]
fn word_count_counts_each_line_once() {
    let sandbox = Sandbox::new();
    sandbox.write("text", "rain on rain\n\n雨 on\n".repeat(11));
    let mut local = Local::new(word_count::topology(sandbox.path("text")).unwrap()).unwrap();
    local.finish().unwrap();
    let latest = local.emitted("count").into_iter().map(|count| (count[0].to_string(), i64::from_value(&count[1])));
    let expected = [("on", 22), ("rain", 22), ("雨", 11)].map(|(word, count)| (word.to_owned(), Some(count)));
    assert_eq!((latest.collect::<BTreeMap<_, _>>(), local.stats("sentences").acked), (expected.into(), 33));
}

#[test]
fn exclamation_exclaims_twice() {
    let mut local = Local::new(exclamation::topology().unwrap()).unwrap();
    assert_eq!(local.emitted("exclaim2"), vec![values!["drizzle!!!!!!"]; 10]);
    local.advance(Duration::from_millis(100));
    assert_eq!(local.emitted("exclaim2"), vec![values!["shower!!!!!!"]; 10]);
}

#[test]
fn the_reliable_spout_gets_every_order_through() {
    let topology = reliable_spout::topology(30).unwrap();
    let handle = topology.handle();
    assert!(Job::start(topology.into_graph().unwrap(), Default::default()).unwrap().wait().unwrap().finished);
    let stats = handle.stats("orders").unwrap();
    assert!(stats.acked == 30 && stats.failed >= 10 && stats.emitted == 30 + stats.failed, "{stats:?}");
}

#[test]
fn reach_answers_in_plain_text_by_http_and_on_the_command_line() {
    let job = Job::start(reach::topology().unwrap().into_graph().unwrap(), Default::default()).unwrap();
    let gateway = Gateway::start(Listener::bind("127.0.0.1:0").unwrap(), job.handle()).unwrap();
    let client = ureq::Agent::config_builder().proxy(None).build().new_agent();
    for (page, reach) in [("forecast", "6"), ("radar", "3"), ("unshared", "0")] {
        let mut response = client.get(format!("{}/drpc/reach/{page}", gateway.url())).call().unwrap();
        assert_eq!(response.headers()["content-type"], "text/plain; charset=utf-8");
        assert_eq!(response.body_mut().read_to_string().unwrap(), reach);
    }
    let called = Sandbox::new().run(&format!("drpc reach radar --server {}", gateway.url()));
    assert_eq!((&*called.stdout, &*called.stderr), ("3\n", ""));
}
