//! What an earlier release has stored must still be read, with nothing lost.

use std::path::Path;

use downpour_cluster::model::{Artifact, Beat, Ended, Host, Job, Leader, NimbusRecord, Record, Savepoint, Silent};
use downpour_cluster::supervisor::Postings;
use serde_json::Value;

const STORE: &str = include_str!("../fixtures/store-1.json");

/// Later releases may add fields.
#[track_caller]
fn assert_holds(now: &Value, before: &Value) {
    match (now, before) {
        (Value::Object(now), Value::Object(before)) => {
            before.iter().for_each(|(key, was)| assert_holds(&now[key], was))
        }
        (Value::Array(now), Value::Array(before)) if now.len() == before.len() => {
            now.iter().zip(before).for_each(|(now, was)| assert_holds(now, was));
        }
        _ => assert_eq!(now, before),
    }
}

fn read_back<T: Record>(name: &str) {
    let (key, store) = (T::key(name), serde_json::from_str::<Value>(STORE).unwrap());
    let record = T::decode(&key, store[&key].to_string().as_bytes()).unwrap();
    assert_eq!(record.name(), name);
    assert_holds(&serde_json::from_slice(&record.encode()).unwrap(), &store[&key]);
}

#[test]
fn the_records_of_format_1_are_read() {
    read_back::<Job>("orders");
    read_back::<Ended>("clicks");
    read_back::<Artifact>("5e");
    read_back::<Savepoint>("orders@friday");
    read_back::<Host>("supervisor-0a");
    read_back::<NimbusRecord>("nimbus-0b");
    read_back::<Beat>("nimbus-0b");
    read_back::<Leader>(Leader::NAME);
    read_back::<Silent>(Silent::NAME);
}

#[test]
fn a_supervisor_s_assignments_of_format_1_are_read() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/supervisor-1");
    let stored = serde_json::from_slice(&std::fs::read(folder.join("assignments.json")).unwrap()).unwrap();
    assert_holds(&serde_json::to_value(Postings::load(&folder)).unwrap(), &stored);
}

#[test]
fn a_newer_or_damaged_record_is_refused_without_being_quoted() {
    let error = |json: &str| Job::decode("jobs/a", json.as_bytes()).err().unwrap().message;
    assert_eq!(error(r#"{"format":2,"record":[]}"#), "the record jobs/a has the format 2, and this release knows 1");
    assert_eq!(error(r#"{"format":1,"record":{"term":"secret"}}"#), "the record jobs/a is damaged, at byte 37");
}
