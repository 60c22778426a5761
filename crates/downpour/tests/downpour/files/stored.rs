//! What version 2 of FileOutput's prepared output left behind. Every later release must publish it.

use downpour::engine::sink::{Prepared, Run};
use downpour::engine::source::WorkerId;
use downpour_connectors::{Console, OutputSpec};
use downpour_formats::{Column, Properties, Type, Zone};

use super::hdfs::HDFS;
use super::parquet::ids_in;
use super::store::{Disk, Store, unique};
use crate::support::Sandbox;

/// A whole file made from a log, a log of text with four bytes covered, and one of Parquet with two segments.
const PREPARED: &[u8] = b"\x02\x05/gone\x03\
    \x02.a\x06text/a\x00\x01\x04.old\
    \x02.b\x06text/b\x01\x04\x00\
    \x02.c\x09parquet/c\x01\xd4\x04\x01\xae\x02";
/// The ids 1 and 2.
const PARQUET_LOG: &[u8] = include_bytes!("../../fixtures/parquet-log-2");

fn is_published(store: &dyn Store, staged: &[(&str, &[u8])]) {
    let (folder, zone, columns) = (unique("out"), &Zone::default(), &[Column::new("id", Type::Long)]);
    staged.iter().for_each(|(name, bytes)| store.put(&format!("{folder}/{name}"), bytes));
    let format = &downpour_formats::serde("CSVSerDe", columns, Properties::new("", vec![], vec![]), zone).unwrap();
    let run = Run { id: "0123abcd".into(), worker: WorkerId { index: 0, count: 1 }, checkpointed: true };
    // The second start finds nothing left to do.
    for generation in [3, 4] {
        let spec = OutputSpec { stream: "o", columns, format, zone, console: &Console::default() };
        let properties = Properties::new("FileOutput", vec![("path".into(), store.url(&folder))], vec![]);
        let mut sink = downpour_connectors::output("FileOutput", &spec, properties).unwrap().sink;
        sink.open(&run).unwrap();
        sink.commit(&Prepared { checkpoint: 2, data: PREPARED.into() }).unwrap();
        sink.start(&run, generation).unwrap();
    }
    let texts = [("a", "1\n"), ("b", "2\n3\n")].map(|(name, text)| (name.to_owned(), text.to_owned()));
    assert_eq!(store.texts(&format!("{folder}/text")), texts);
    assert_eq!(ids_in(store, &format!("{folder}/parquet")), [[1, 2]]);
    assert_eq!(store.hidden(&folder), [""; 0]);
}

#[test]
fn staged_files_on_the_local_disk() {
    is_published(&Disk(Sandbox::new()), &[(".a", b"1\n"), (".old", b"1\n"), (".b", b"2\n3\n4\n"), (".c", PARQUET_LOG)]);
}

#[test]
fn staged_files_in_a_remote_store() {
    let (first, second) = PARQUET_LOG.split_at(294);
    let text: [(&str, &[u8]); 3] = [(".b.log/.0", b"2\n"), (".b.log/.2", b"3\n"), (".b.log/.4", b"4\n")];
    let others: [(&str, &[u8]); 4] =
        [(".a", b"1\n"), (".old.log/.0", b"1\n"), (".c.log/.0", first), (".c.log/.294", second)];
    is_published(&*HDFS.read(), &[&text[..], &others].concat());
}
