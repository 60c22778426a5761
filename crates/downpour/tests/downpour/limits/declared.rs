//! Limits that take a server, gigabytes or minutes to reach.

use std::fs;
use std::path::Path;

use super::TABLE;
use crate::cases::repository;

/// A row of the table, a folder under `crates`, and a constant in it.
const CONSTANTS: &str = "\
Steps in a job's plan | cql/src | NODES_MAX
The product of the lengths that `levenshtein` compares | cql-expr/src | STEPS_MAX
Levels of an Avro value | formats/src/serdes/avro | DEPTH_MAX
An Avro message as JSON | formats/src/serdes/avro | TEXT_BYTES_MAX
Avro or Debezium messages that are read together, as JSON | formats/src/decode | TEXT_BYTES_MAX
Bad records at the start of an input | engine/src | BAD_LEADING_MAX
A Parquet footer | formats/src | FOOTER_BYTES_MAX
The declared columns of a Parquet row group | formats/src | GROUP_BYTES_MAX
Files that an input keeps open | connectors/src | OPEN_FILES_MAX
A batch once it is expanded | connectors/src/kafka | PLAIN_BYTES_MAX
The batches that are decoded together | connectors/src/kafka | CHUNK_BYTES_MAX
A broker's answer | connectors/src/kafka/wire | ANSWER_BYTES_MAX
A schema registry's answer | connectors/src/kafka | ANSWER_BYTES_MAX
Schemas that a schema refers to | connectors/src/kafka | REFERENCES_MAX
A row for SQL | connectors/src/sql | ROW_BYTES_MAX
The arguments of a lookup in SQL | connectors/src/sql | QUESTION_BYTES_MAX
A row for Redis | connectors/src/redis | RECORD_BYTES_MAX
Bytes in an HBase key | connectors/src/hbase | KEY_BYTES_MAX
An HBase cell | connectors/src/hbase | CELL_BYTES_MAX
An HBase gateway's answer | connectors/src/hbase | REPLY_BYTES_MAX
The head of a request to HTTPInput | connectors/src/http | HEAD_BYTES_MAX
The time for the head of a request to HTTPInput | connectors/src/http | HEAD_TIME_MAX
The time for the body of a request to HTTPInput | connectors/src/http | BODY_TIME_MAX
The bodies that HTTPInput holds | connectors/src/http | HELD_BYTES_MAX
A Flux file | formats/src | DEFINITION_BYTES_MAX
A Flux file with its variables replaced | formats/src | DEFINITION_BYTES_MAX
Parts of YAML, with its aliases replaced | topology/src/flux | EVENTS_MAX
Pending tuples of a spout task | topology/src/runtime | PENDING_MAX
What a cycle queues for one task | topology/src | CYCLE_BYTES_MAX
A child's message | multilang/src | MESSAGE_BYTES_MAX
Levels of a child's value in a topology | topology/src/shell | DEPTH_MAX
Tuples that a child has neither acked nor failed | multilang/src | HELD_MAX
The size of those tuples | multilang/src | HELD_BYTES_MAX
Answers that a child leaves unread | multilang/src | UNWRITTEN_BYTES_MAX
What a CQL operator's child emits for one batch | cql/src | OUTPUT_BYTES_MAX
A line on a child's standard error | multilang/src | LINE_BYTES_MAX
Levels of a value in a store, as JSON | stream/src | DEPTH_MAX
Threads, over all workers | engine/src | COUNT
Output that waits for a checkpoint two intervals and a second overdue | engine/src | UNSAVED_BYTES_MAX
The time for a query or a DRPC call | gateway/src | QUERY_TIME_MAX
Queries at once | gateway/src | QUERIES_AT_ONCE_MAX
An answer that nimbus passes on from a worker | gateway/src | ANSWER_BYTES_MAX
A request's head | gateway/src | HEAD_BYTES_MAX
The time for a head or a TLS handshake, and for an idle connection | gateway/src | HEAD_TIME_MAX
The time for a body | gateway/src | BODY_TIME_MAX
Connections to one port | gateway/src | CONNECTIONS_MAX
The age of a connection | gateway/src | CONNECTION_AGE_MAX
An export of dead letters | gateway/src | EXPORT_BYTES_MAX
A file for `dead-letters --feed` | downpour/src | FILE_BYTES_MAX
The time for a Thrift call to arrive | gateway/src/storm | FRAME_TIME_MAX
The time for which a Thrift connection is idle | gateway/src/storm | IDLE_TIME_MAX
The time for a SASL login | gateway/src/auth | LOGIN_TIME_MAX
A SASL message | gateway/src/auth | MESSAGE_BYTES_MAX
Jars that a nimbus keeps | gateway/src/storm | UPLOADS_MAX
Named tokens | gateway/src/auth | TOKENS_MAX
Sessions of a token or a principal | gateway/src/auth | SESSIONS_MAX
An upload or a jar | cluster/src | PACKED_BYTES_MAX
An upload once it is unpacked | cluster/src | UNPACKED_BYTES_MAX
Files in an upload | cluster/src | ENTRIES_MAX
Silence during an upload | gateway/src | SILENCE_MAX
Uploads at once | gateway/src | UPLOADS_AT_ONCE_MAX
The time for a submitted job to describe itself | cluster/src/control | TIME_MAX
One change to the store | cluster/src | TRANSACTION_BYTES_MAX";

pub fn constants() -> impl Iterator<Item = [&'static str; 3]> {
    CONSTANTS.lines().map(|line| Vec::from_iter(line.split(" | ")).try_into().unwrap())
}

/// Of a number, a product or a shift, perhaps as seconds.
fn value(expression: &str) -> Option<usize> {
    let plain = expression.replace("Duration::from_secs", "").replace(['(', ')', '_', ';', ' '], "");
    let (product, shift) = plain.split_once("<<").unwrap_or((&plain, "0"));
    let product: Option<usize> = product.split('*').map(|factor| factor.parse::<usize>().ok()).product();
    Some(product? << shift.parse::<u32>().ok()?)
}

fn values(path: &Path, name: &str) -> Vec<usize> {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.flat_map(|entry| values(&entry.unwrap().path(), name)).collect();
    }
    let (text, start) = (fs::read_to_string(path).unwrap_or_default(), format!("const {name}:"));
    text.split(&start).skip(1).filter_map(|rest| value(rest.lines().next()?.split_once('=')?.1)).collect()
}

#[test]
fn the_figures_are_those_in_the_code() {
    for [what, folder, name] in constants() {
        let found = values(&repository("crates").join(folder), name);
        assert!(found.contains(&TABLE[what].figure), "{what}: {name} in {folder} is {found:?}");
    }
}
