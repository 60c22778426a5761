//! Reading CSVSerDe, SimpleSerDe, KeyValueSerDe and LineSerDe.

use bytes::Bytes;
use downpour_formats::Chunk;

use crate::harness::stream;

#[test]
fn quotes_follow_rfc_4180() {
    let input = "1,\"a,b\"\n2,\"say \"\"hi\"\"\"\n3,\"two\r\nlines\"\n4,\"\"\n\"5\",5\" nail\\\n";
    let rows = ["1|a,b", "2|say \"hi\"", "3|two\r\nlines", "4|∅", "5|5\" nail\\"];
    assert_eq!(stream("CSVSerDe", "id INT, t STRING", &[]).read(input), rows);
}

#[test]
fn an_unclosed_quote_costs_only_its_line() {
    let input = "1,\"open\n2,plain\n3,\"quoted\"\n4,\"a\"b\n5,\"open\n6,last";
    let expected = [
        "line 1: the quote that opens field 2 is never closed",
        "2|plain",
        "3|quoted",
        "line 4: field 2 has text after its closing quote; a quote inside a quoted field must be doubled",
        "line 5: the quote that opens field 2 is never closed",
        "6|last",
    ];
    assert_eq!(stream("CSVSerDe", "id INT, t STRING", &[]).read(input), expected);
}

#[test]
fn a_spreadsheet_export_reads_cleanly() {
    let csv = stream("CSVSerDe", "id INT, city STRING", &[("skipLines", "1"), ("header", "true"), ("separator", ";")]);
    let input = "\u{feff}Sales \"2024\r\n\r\n\"City\";extra; ID \r\nOslo;x; 1 \r\n\r\n  \r\n北京;;2";
    assert_eq!(csv.read(input), ["1|Oslo", "2|北京"]);
    assert_eq!(
        csv.read("title\ncity;id;more\nOslo;1\n"),
        ["line 3: the record has 2 fields, but the header has 3 fields"]
    );
}

#[test]
fn under_a_header_bare_separators_are_a_blank_row() {
    for (name, separator) in [("CSVSerDe", ","), ("SimpleSerDe", "\t"), ("SimpleSerDe", "||")] {
        let sheet = stream(name, "id INT, city STRING", &[("header", "true"), ("separator", separator)]);
        let input = ",\nid,city\n1,Oslo\n,\n2,\n,\r\n,,,\n,a\n,".replace(',', separator);
        assert_eq!(sheet.read(input), ["1|Oslo", "2|∅", "∅|a"]);
    }
    let plain = stream("CSVSerDe", "id INT, city STRING", &[]);
    assert_eq!(plain.read(",\n"), ["∅|∅"]);
    let sheet = stream("CSVSerDe", "id INT, city STRING", &[("header", "true")]);
    let written = [sheet.format.preamble().unwrap(), sheet.write(&plain.decode(",\n")).0].concat();
    assert_eq!(sheet.read(written), ["∅|∅"]);
}

#[test]
fn lines_that_end_in_a_carriage_return_alone_never_pass_as_one() {
    let cases =
        [("LineSerDe", ("skipLines", "0")), ("CSVSerDe", ("header", "true")), ("JsonSerDe", ("skipLines", "1"))];
    for (name, property) in cases {
        for input in ["t\ra\rb\r", "\u{feff}t\ra"] {
            let rows = stream(name, "t STRING", &[property]).read(input);
            assert_eq!(rows, [r"line 1: the lines end in a carriage return alone; convert them, as with tr '\r' '\n'"]);
        }
        let rows = stream(name, "t STRING", &[property, ("maxRecordSize", "16")]).read("t\r".repeat(20));
        assert_eq!(rows, ["line 1: the record is too long: maxRecordSize is 16 bytes"]);
    }
    assert_eq!(stream("LineSerDe", "t STRING", &[]).read("10%\r20%\ndone\r"), ["10%\r20%", "done"]);
}

#[test]
fn a_wrong_header_makes_its_records_bad() {
    let csv = stream("CSVSerDe", "id INT, city STRING", &[("header", "true")]);
    let reason = |header: &str| csv.read(format!("{header}\n1,Oslo\n")).concat();
    assert_eq!(reason("id,citty"), r#"line 2: the header "id,citty" has no column "city"; it has "citty""#);
    assert_eq!(reason("id,ID,city"), r#"line 2: the header "id,ID,city" has the column "id" twice"#);
    assert!(reason("id;city").ends_with("set separator = \";\""));
    assert!(reason("Sales report").contains("set skipLines"));
}

#[test]
fn reasons_name_the_first_bad_column_whatever_is_wanted() {
    let csv = stream("CSVSerDe", "t STRING, price DECIMAL(6,2), ok BOOLEAN", &[]);
    let input = "a,1.500,Yes\nb,1.505,maybe\nc,10000,t\nd,,0\n";
    let expected = "is not a DECIMAL(6, 2) (a number with at most 4 digits before the point and 2 after it)";
    let bad = [
        format!("line 2: column \"price\": \"1.505\" {expected}"),
        format!("line 3: column \"price\": \"10000\" {expected}"),
    ];
    assert_eq!(csv.read(input), ["a|1.50|true", &bad[0], &bad[1], "d|∅|false"]);
    let chunk = Chunk::from(Bytes::from(input));
    for wanted in [&[][..], &[0], &[2, 0, 2]] {
        let decoded = csv.format.decoder(wanted).decode(&chunk);
        assert_eq!((decoded.rows, decoded.columns.len(), decoded.bad), (2, wanted.len(), csv.decode(input).bad));
    }
}

#[test]
fn times_follow_the_zone_and_the_patterns() {
    let properties =
        [("timezoneForTimestamp", "Asia/Shanghai"), ("timestampFormat", "d.M.yyyy HH:mm"), ("dateFormat", "yyyyMMdd")];
    let csv = stream("CSVSerDe", "at TIMESTAMP, day DATE", &properties);
    assert_eq!(csv.read("1.5.2024 08:00,20240229"), ["2024-05-01 00:00:00.000 +0000|2024-02-29"]);
    assert_eq!(csv.write(&csv.decode("1.5.2024 08:00,20240229")).0, b"1.5.2024 08:00,20240229\n");
}

#[test]
fn encodings_are_applied_before_separators() {
    // The second byte of 億 in GBK is "|".
    let gbk = b"\x83\x7c|1\n\x83|2\n\xff|3\n";
    let rows = stream("SimpleSerDe", "t STRING, n INT", &[("separator", "|"), ("encoding", "gbk")]).read(gbk);
    assert_eq!(rows[..2], ["億|1", "line 2: the record has 1 field, but the stream has 2 columns"]);
    assert!(rows[2].starts_with("line 3: the record is not valid GBK"));
    let lines = stream("LineSerDe", "line STRING", &[]);
    let rows = lines.read(b"\xb1\xb1\xbe\xa9\nok\n");
    assert!(rows[0].starts_with("line 1: the record is not valid UTF-8") && rows[1] == "ok");
    assert!(lines.read(b"\xff\xfea\0\n\0b\0").iter().all(|row| row.contains("the input is UTF-16")));
}

#[test]
fn simple_serde_splits_on_literal_text() {
    let simple = stream("SimpleSerDe", "id INT, a STRING, b STRING", &[("separator", "||")]);
    let rows = simple.read("1||\"x||a|b\n2||||\n3||x\n");
    assert_eq!(rows, ["1|\"x|a|b", "2|∅|∅", "line 3: the record has 2 fields, but the stream has 3 columns"]);
}

#[test]
fn pairs_are_matched_by_name() {
    let rows = stream("KeyValueSerDe", "id INT, name STRING", &[])
        .read("name=张三,ID=1\nid=2,name=\nid=3,other=x\nid=4\nid=5,name=a=b\nid=,id=6\n");
    let expected = [
        "1|张三",
        "2|∅",
        "3|∅",
        "line 4: the record has 1 pair, but the stream has 2 columns",
        "line 5: \"name=a=b\" is not a name=value pair with exactly one \"=\"",
        "line 6: column \"id\" is given twice",
    ];
    assert_eq!(rows, expected);
}

#[test]
fn quoted_pairs_do_not_pass_for_unknown_names() {
    let rows = stream("KeyValueSerDe", "id INT, name STRING", &[]).read("\"id=1\",\"name=a\"\n");
    assert_eq!(rows, [r#"line 1: "\"id=1\"" is quoted, which KeyValueSerDe does not undo"#]);
}

#[test]
fn line_serde_keeps_empty_lines() {
    assert_eq!(stream("LineSerDe", "line STRING", &[]).read("a, \"b\r\n\n c"), ["a, \"b", "∅", " c"]);
}

#[test]
fn the_likely_cause_names_what_to_set() {
    let cases: [(&str, &[u8], &str); 11] = [
        ("CSVSerDe", b"1\tOslo\t2", r#"set separator = "\t""#),
        ("CSVSerDe", b"\"1\" \"a b\" \"2\"", r#"set separator = " ""#),
        ("CSVSerDe", b"ID,city,n", "set header"),
        ("CSVSerDe", b"1,Oslo", "the records have 2 fields, but the stream has 3 columns"),
        ("CSVSerDe", b"Report", "skipLines"),
        ("CSVSerDe", b"1,\xb1\xb1\xbe\xa9,2", "set encoding = \"GBK\""),
        ("CSVSerDe", b"1\0,\0a\0,\x002\0", "UTF-16"),
        ("CSVSerDe", b"{\"id\":1}", "use JsonSerDe"),
        ("SimpleSerDe", b"\"1\",\"a,b\",2", "use CSVSerDe"),
        ("JsonSerDe", b"1;Oslo;2", "use CSVSerDe with separator = \";\""),
        ("JsonSerDe", b"[{\"id\":1}]", "JSON array"),
    ];
    for (name, record, advice) in cases {
        let cause = stream(name, "id INT, city STRING, n INT", &[]).format.likely_cause(record).unwrap();
        assert!(cause.contains(advice), "{cause}");
    }
    assert_eq!(stream("CSVSerDe", "id INT, city STRING", &[]).format.likely_cause(b"x,Oslo"), None);
}
