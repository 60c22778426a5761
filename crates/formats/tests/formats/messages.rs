//! Records that arrive already apart.

use downpour_formats::{Message, Messages};

use crate::harness::{Log, Stream, stream};

/// The row or the reason that each message gives.
pub fn read(stream: &Stream, values: &[impl AsRef<[u8]>]) -> Vec<Result<String, String>> {
    let (mut messages, mut log) = (Messages::default(), Log::default());
    values.iter().for_each(|value| messages.push(Message { value: Some(value.as_ref()), ..Message::default() }));
    stream.log(&mut *stream.decoder(), Some(messages.into()), &mut log);
    let origins: Vec<_> = log.outcomes.iter().map(|outcome| (outcome.line, &outcome.bytes[..])).collect();
    assert_eq!(origins, (1..).zip(values.iter().map(AsRef::as_ref)).collect::<Vec<_>>());
    log.outcomes.into_iter().map(|outcome| outcome.row).collect()
}

#[test]
fn line_breaks_are_ordinary_bytes() {
    let rows = |stream, values: &[&str]| -> Vec<String> {
        read(&stream, values).into_iter().map(|row| row.unwrap_or("bad".into())).collect()
    };
    let json = ["{\n \"n\": 1,\r\n \"t\": \"a\"\n}\n", "{\"t\": \"a\nb\"}", "{}\n{}", " ", "{\"n\": 2}"];
    assert_eq!(rows(stream("JsonSerDe", "n INT, t STRING", &[]), &json), ["1|a", "bad", "bad", "bad", "2|∅"]);
    let lines = ["a\nb", "", "c\r", "d\r\n", "e\n\n"];
    assert_eq!(rows(stream("LineSerDe", "t STRING", &[]), &lines), ["a\nb", "∅", "c\r", "d", "e\n"]);
    let binary = stream("BinarySerDe", "t STRING", &[("attributesLength", "2")]);
    assert_eq!(rows(binary, &["a\n", "a", "abcd", "", "cd"]), ["a\n", "bad", "bad", "bad", "cd"]);
}

#[test]
fn a_message_of_only_separators_is_no_blank_row_to_pass_over() {
    for serde in ["CSVSerDe", "SimpleSerDe"] {
        let rows = read(&stream(serde, "n INT, m INT", &[("header", "true")]), &[",", "1,2", ",,"]);
        let rows: Vec<_> = rows.iter().map(|row| row.as_deref().unwrap_or("bad")).collect();
        assert_eq!(rows, ["∅|∅", "1|2", "bad"]);
    }
}

#[test]
fn no_message_changes_what_another_gives() {
    let pieces: [&[u8]; 14] = [
        b"1",
        b",",
        b"\"",
        b"\n",
        b"\r",
        b" ",
        b"\xff",
        b"\xd6\xd0",
        b"1,a",
        b"2,\"b\"",
        b"n=1,t=",
        b"{\"n\":1",
        b"}",
        b",\"t\":\"",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for stream in [
        stream("CSVSerDe", "n INT, t STRING", &[]),
        stream("CSVSerDe", "t STRING", &[("encoding", "GBK")]),
        stream("SimpleSerDe", "n INT, t STRING", &[]),
        stream("KeyValueSerDe", "n INT, t STRING", &[]),
        stream("JsonSerDe", "n INT, t STRING", &[]),
        stream("LineSerDe", "t STRING", &[]),
        stream("BinarySerDe", "t STRING", &[("attributesLength", "3")]),
    ] {
        let value = |_| (0..random.usize(..5)).flat_map(|_| pieces[random.usize(..pieces.len())]).copied().collect();
        let values: Vec<Vec<u8>> = (0..3000).map(value).collect();
        let together = read(&stream, &values);
        assert!(together.iter().any(Result::is_ok) && together.iter().any(Result::is_err));
        for (value, outcome) in values.iter().zip(together) {
            assert_eq!(read(&stream, &[value]), [outcome], "{}", value.escape_ascii());
        }
    }
}
