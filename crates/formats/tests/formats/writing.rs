//! Writing text, and the rows that are refused.

use crate::harness::stream;

/// The output for rows given as JSON, and the reasons for those refused.
fn write(name: &str, columns: &str, properties: &[(&str, &str)], json: &str) -> (String, Vec<String>) {
    let (out, refused) = stream(name, columns, properties).write(&stream("JsonSerDe", columns, &[]).decode(json));
    (String::from_utf8_lossy(&out).into(), refused.into_iter().map(|(row, why)| format!("{row}: {why}")).collect())
}

const AWKWARD: &str = r#"{"t":"a,b","n":1}
{"t":"say \"hi\""}
{"t":"two\nlines","n":3}
{"t":"x=|","n":4}"#;

#[test]
fn csv_quotes_only_when_needed() {
    let (out, refused) = write("CSVSerDe", "t STRING, n INT", &[], AWKWARD);
    assert_eq!((&*out, refused.len()), ("\"a,b\",1\n\"say \"\"hi\"\"\",\n\"two\nlines\",3\nx=|,4\n", 0));
    let (out, _) = write("CSVSerDe", "at TIMESTAMP, d DOUBLE", &[("separator", " ")], r#"{"at":0,"d":1e7}"#);
    assert_eq!(out, "\"1970-01-01 00:00:00.000 +0000\" 1.0E7\n");
    let headed = stream("CSVSerDe", "a,b INT, c INT", &[("header", "true")]);
    assert_eq!(headed.format.preamble().unwrap(), b"\"a,b\",c\n");
}

#[test]
fn formats_without_quotes_refuse_what_they_cannot_carry() {
    let (out, refused) = write("SimpleSerDe", "t STRING, n INT", &[], AWKWARD);
    assert_eq!(out, "say \"hi\",\nx=|,4\n");
    assert!(refused[0].starts_with("0: column \"t\": \"a,b\" holds the separator"));
    assert!(refused[1].starts_with("2: column \"t\": \"two\\nlines\" holds a line break"));
    assert_eq!(write("SimpleSerDe", "t STRING, n INT", &[("separator", "||")], AWKWARD).0, "a,b||1\nsay \"hi\"||\n");
    assert_eq!(
        write("KeyValueSerDe", "T STRING, n INT", &[("separator", "&")], AWKWARD).0,
        "t=a,b&n=1\nt=say \"hi\"&n=\n"
    );
    for name in ["SimpleSerDe", "LineSerDe"] {
        assert_eq!(write(name, "t STRING", &[], AWKWARD).0, "a,b\nsay \"hi\"\nx=|\n");
    }
}

#[test]
fn a_character_outside_the_encoding_refuses_its_row() {
    let rows = stream("LineSerDe", "t STRING", &[]).decode("北京\n😀\n");
    let (out, refused) = stream("LineSerDe", "t STRING", &[("encoding", "GBK")]).write(&rows);
    assert_eq!(out, b"\xb1\xb1\xbe\xa9\n");
    assert_eq!(refused, [(1, "the character '😀' cannot be written in GBK".to_owned())]);
}

#[test]
fn json_nests_dotted_names() {
    let line = r#"{"user":{"id":1,"name":"a\"\u0001"},"x":"NaN","d":1.50,"day":"2024-03-01","ok":null}"#;
    let columns = "user.id INT, x DOUBLE, user.name STRING, d DECIMAL, day DATE, ok BOOLEAN";
    assert_eq!(write("JsonSerDe", columns, &[], line).0, format!("{line}\n"));
}
