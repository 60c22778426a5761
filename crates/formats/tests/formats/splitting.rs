//! The splitter's limits, positions and memory.

use crate::harness::{Log, stream};

#[test]
fn an_oversize_record_is_never_held() {
    let lines = stream("LineSerDe", "line STRING", &[("maxRecordSize", "2KiB")]);
    let (mut splitter, mut decoder, mut log) = (lines.format.splitter(), lines.decoder(), Log::default());
    for piece in [&b"first\n"[..]].into_iter().chain([&[b'x'; 1000][..]; 100]).chain([&b"\nlast\n"[..]]) {
        splitter.push(piece);
        let chunk = splitter.take();
        assert!(chunk.as_ref().is_none_or(|chunk| chunk.len() < 2048));
        lines.log(&mut *decoder, chunk, &mut log);
        assert!(log.lines == 3 || splitter.position().offset == 6);
    }
    let rows: Vec<_> = log.outcomes.iter().map(|outcome| outcome.row.as_deref().map_err(String::as_str)).collect();
    assert_eq!(rows, [Ok("first"), Err("the record is too long: maxRecordSize is 2048 bytes"), Ok("last")]);
    assert_eq!(log.outcomes[1].bytes, [b'x'; 1024]);
}

#[test]
fn an_open_quote_holds_back_later_records_unless_multiline_is_off() {
    for (multiline, taken) in [("true", "1,a\n"), ("false", "1,a\n2,\"b\n3,c\n")] {
        let mut splitter = stream("CSVSerDe", "id INT, t STRING", &[("multiline", multiline)]).format.splitter();
        splitter.push(b"1,a\n2,\"b\n3,c\n4");
        assert_eq!(splitter.take().unwrap().bytes, taken);
    }
}

/// Each line opens a quote whether or not it starts inside one. Reading ahead afresh from each would never finish.
#[test]
fn many_open_quotes_are_followed_once() {
    let input = "a\",\"b\n".repeat(50_000);
    for limit in ["16MiB", "100KiB"] {
        let csv = stream("CSVSerDe", "a STRING, b STRING", &[("maxRecordSize", limit)]);
        let log = csv.read_in_pieces(input.as_bytes(), || 60);
        assert_eq!(log.outcomes.iter().filter(|outcome| outcome.row.is_err()).count(), 50_000);
    }
}

#[test]
fn a_small_chunk_does_not_keep_the_read_buffer() {
    let mut splitter = stream("LineSerDe", "line STRING", &[]).format.splitter();
    let mut lies_in_buffer = |mut input: &[u8]| {
        let buffer = splitter.spare(1 << 16).as_ptr_range();
        splitter.read_from(&mut input, 1 << 16).unwrap();
        buffer.contains(&splitter.take().unwrap().bytes.as_ptr())
    };
    assert!(lies_in_buffer(&[b'\n'; 1 << 16]));
    assert!(!lies_in_buffer(b"tiny\n"));
}
