//! Messages that a topic does not accept.

use super::broker::{LIVE, SHARED, dead_letters, until_saved};
use super::output::{commit, copy};
use crate::suites::kill_at_checkpoint;
use crate::support::Sandbox;

/// A row that is written as `k,` and its value.
fn keyed(value: &str) -> String {
    format!("{{\"k\": \"k\", \"v\": \"{value}\"}}\n")
}

fn noise(seed: u64, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| random.alphanumeric()).collect()
}

#[test]
fn they_become_dead_letters_and_the_rest_goes_on() {
    // Alone in a batch these take 1000 and 1001 bytes. The small ones would be too many for one batch.
    let (fitting, excessive) = ("f".repeat(927), "x".repeat(928));
    let mut kept = Vec::from_iter((0..200).map(|row| noise(row, 20)));
    kept.insert(100, fitting);
    let rows = Vec::from_iter(kept.iter().map(|value| keyed(value)));
    let input = [rows[..50].concat(), keyed(&excessive), "{\"v\": \"keyless\"}\n".into(), rows[50..].concat()].concat();
    for (topic, options) in [("choosy-a", "--checkpoint saved"), ("choosy-b", "")] {
        let sandbox = Sandbox::new();
        sandbox.write("rows", &input);
        SHARED.ask(&format!("create {topic} 1 max.message.bytes 1000 cleanup.policy compact"));
        let ended = copy(&sandbox, false, &format!("topic = '{topic}', key = 'k'"), options).wait().ok();
        assert!(ended.ledger().contains("bad 2"), "{}", ended.stderr);
        assert_eq!(SHARED.values(topic), Vec::from_iter(kept.iter().map(|value| format!("k,{value}"))));
        let expected = [
            (
                "the message needs 1001 bytes, but the topic's max.message.bytes is 1000".into(),
                format!("k,{excessive}"),
            ),
            ("the topic is compacted, and the message has no key".into(), ",keyless".into()),
        ];
        assert_eq!(dead_letters(&sandbox, if options.is_empty() { "job.cql" } else { "saved" }), expected);
    }
}

#[test]
fn a_message_that_fits_when_compressed_is_sent() {
    let (sandbox, value) = (Sandbox::new(), "x".repeat(5000));
    SHARED.ask("create tight 1 max.message.bytes 1000");
    sandbox.write("rows", keyed(&value));
    copy(&sandbox, false, "topic = 'tight', kafka.compression.type = 'lz4'", "--checkpoint saved").wait().ok();
    assert_eq!(SHARED.values("tight"), [format!("k,{value}")]);
}

#[test]
fn each_row_ends_in_one_place_under_kills_and_changing_limits() {
    const OUTPUT: &str = "topic = 'fickle'";
    let (sandbox, mut fed) = (Sandbox::new(), Vec::new());
    SHARED.ask("create fickle 1");
    sandbox.write("rows", "");
    let mut feed = || {
        let values = [10, 2000, 10].map(|length| noise(fastrand::u64(..), length));
        sandbox.append("rows", values.iter().map(|value| keyed(value)).collect::<String>());
        fed.extend(values.map(|value| format!("k,{value}")));
        fed.len() as u64
    };
    // The job has seen the default limit, so only the broker's refusal tells it of this one.
    let mut job = copy(&sandbox, true, OUTPUT, LIVE);
    until_saved(&mut job, &sandbox, feed(), 0);
    job.until("the first rows", |_| (SHARED.values("fickle").len() == 3).then_some(()));
    SHARED.ask("set fickle max.message.bytes 1000");
    let count = feed();
    kill_at_checkpoint(job, &sandbox, |manifest| manifest.ledger.read == count && manifest.ledger.bad == 1);
    for limit in [1000, 5000, 1000] {
        let count = feed();
        kill_at_checkpoint(copy(&sandbox, true, OUTPUT, LIVE), &sandbox, |manifest| manifest.ledger.read == count);
        SHARED.ask(&format!("set fickle max.message.bytes {limit}"));
    }
    copy(&sandbox, false, OUTPUT, "--checkpoint saved").wait().ok();
    let mut found = Vec::from_iter(dead_letters(&sandbox, "saved").into_iter().map(|(_, record)| record));
    assert!(found.iter().all(|record| record.len() > 2000));
    found.extend(SHARED.values("fickle"));
    found.sort();
    fed.sort();
    assert_eq!(found, fed);
}

#[test]
fn a_repeated_commit_of_version_2_rejects_the_same_whatever_the_topic_now_accepts() {
    /// In two zstd frames of one raw block: the key `k` with `one` and the header `h=1`; `two` without a key, and a
    /// tombstone for `k`.
    const PARCEL: &[u8] = b"\x02\x0adownpour-2\x08screened\
        \x28\xb5\x2f\xfd\x20\x1a\xd1\0\0\x01\0\0\0\x03\0\0\x80kone\x0a\0\0\0\x01\0\0\0h\x01\0\0\x001\
        \x28\xb5\x2f\xfd\x20\x14\xa1\0\0\xff\xff\xff\xff\x03\0\0\0two\x01\0\0\0\xff\xff\xff\x7fk";
    SHARED.ask("create screened 1 cleanup.policy compact");
    assert_eq!(commit("screened", PARCEL), ["two"]);
    SHARED.ask("set screened cleanup.policy delete");
    assert_eq!(commit("screened", PARCEL), ["two"]);
    assert_eq!(SHARED.ask("read screened"), ["0 6b 6f6e65 0 h=31", "0 6b - 0"]);
    // Later releases must read what the group holds.
    assert_eq!(SHARED.ask("metadata screened"), ["screened-1 7,1048588,true"]);
}
