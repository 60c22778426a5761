//! What version 1 put in checkpoints. Every later release must read these bytes.

use std::fs;

use bytes::Bytes;
use downpour_engine::sink::Prepared;
use downpour_engine::source::{Feed, Position, WorkerId};
use downpour_engine::{Guarantee, Result, Source};
use downpour_formats::Chunk;
use tempfile::tempdir;

use crate::file_output::start;
use crate::harness::*;

/// After `text,id\na,1\n`, read with a header.
const BOOKMARK: &[u8] = b"\x01\x06/a.csv\x07\x0c\t\x0c\x95\xc8\xac\xcf\xf7\x92\xb3\x96\x15\
    \x04\x85\x82\xbf\xca\xb4\x8f\xbc\xa2=\x01\x0c\x00\x01\x00\x07text,id\x00";
/// The line `a,1` under the header `text,id`.
const LOGGED_CHUNK: &[u8] = b"\x01\x04a,1\n\x01\x00\x01\x00\x07text,id\x00";
const PREPARED_FILE: &[u8] = b"\x01\x05/gone\x07.staged\x08part.csv";

/// Leaves a checkpoint that holds [`BOOKMARK`] for the file of this name.
struct EarlierRelease(String);

impl Source<Chunk> for EarlierRelease {
    fn is_bounded(&self) -> bool {
        false
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn open(&mut self, _: WorkerId) -> Result<()> {
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<Chunk>) -> Result<()> {
        let position = Position { offset: 12, resume: BOOKMARK.into() };
        feed.open(&self.0, 0).push(Bytes::from("1,a\n").into(), 4, position);
        feed.ready();
        feed.sleep(NEVER);
        Ok(())
    }
}

#[test]
fn a_position_in_a_file() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.csv");
    fs::write(&path, "text,id\na,1\nb,2\n").unwrap();
    let setup = || {
        let setup = Setup::reading("FileInput", &[("path", text(&path))], format("CSVSerDe", &[("header", "true")]));
        setup.checkpoints(&folder.path().join("checkpoint"), NEVER)
    };
    let earlier = Setup { source: Box::new(EarlierRelease(text(&path).into())), ..setup() }.start();
    earlier.expect("1,a\n");
    earlier.stop();
    assert_eq!(setup().run().printed.text(), "2,b\n");
}

#[test]
fn a_logged_chunk() {
    let with_header = format("CSVSerDe", &[("header", "true")]);
    let codec = input("TCPServerInput", &[("address", "0")], &with_header).log_codec().unwrap();
    let decoded = with_header.decoder(&[0, 1]).decode(&(codec.decode)(LOGGED_CHUNK.into()).unwrap());
    let mut written = Vec::new();
    csv().encoder().encode(&decoded.columns, decoded.rows, &mut written, &mut Vec::new());
    assert_eq!((written.as_slice(), decoded.lines), (&b"1,a\n"[..], 2));
}

#[test]
fn a_prepared_file_and_one_from_a_later_release() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join(".staged"), "1,a\n").unwrap();
    let mut sink = output("FileOutput", &[("path", text(folder.path()))], &csv());
    start(&mut *sink);
    let later = Prepared { checkpoint: 2, data: [&[u8::MAX], &PREPARED_FILE[1..]].concat().into() };
    assert!(sink.commit(&later).unwrap_err().message.contains("a form that this release does not know"));
    sink.commit(&Prepared { checkpoint: 2, data: PREPARED_FILE.into() }).unwrap();
    assert_eq!(names(folder.path()), ["part.csv"]);
}
