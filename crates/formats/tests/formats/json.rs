//! Reading JsonSerDe.

use crate::harness::stream;

#[test]
fn keys_match_in_any_case_and_order() {
    let input = r#"{"id":1,"name":"ann"}
{"id":2,"name":"a\"b\u00e9\ud83d\ude00"}
 { "NAME" : "" , "skip" : [1, {"id": 9}], "Id" : "3" }

{"name":{"any":[true]},"id":null}
{}"#;
    let rows = ["1|ann", "2|a\"bé😀", "3|", "∅|{\"any\":[true]}", "∅|∅"];
    assert_eq!(stream("JsonSerDe", "id INT, name STRING", &[]).read(input), rows);
}

#[test]
fn dots_reach_into_objects() {
    let input = r#"{"a":null,"n":1}
{"a":{"b":{"C":2},"n":9},"n":2}
{"a.b.c":3}
"#;
    assert_eq!(stream("JsonSerDe", "a.b.c INT, n INT", &[]).read(input), ["∅|1", "2|2", "3|∅"]);
}

#[test]
fn decimals_keep_every_digit() {
    let rows = stream("JsonSerDe", "d DECIMAL", &[]).read("{\"d\":12345678901234567890.10}\n{\"d\":\"1e-8\"}");
    assert_eq!(rows, ["12345678901234567890.10", "1E-8"]);
}

#[test]
fn bad_records_say_what_is_wrong() {
    let json = stream("JsonSerDe", "id LONG", &[]);
    let nested = |depth: usize| format!("{{\"x\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
    let cases = [
        (r#"{"id":1"#, r#"invalid JSON: expected "," or "}", but found the end of the line"#),
        (r#"{"id":1} x"#, r#"invalid JSON: expected the end of the line, but found "x""#),
        (r#"[1]"#, r#"invalid JSON: expected an object, but found "[1]""#),
        (r#"{"id":1,"ID":2}"#, r#"column "id" is given twice"#),
        (r#"{"id":1.5}"#, r#"column "id": "1.5" is not a LONG (a whole number that fits in 64 bits)"#),
        (&nested(129), "the JSON is nested more than 128 levels deep"),
    ];
    for (record, reason) in cases {
        assert_eq!(
            json.read(format!("{{\"id\":0}}\n{record}\n{{\"id\":2}}\n")),
            ["0", &format!("line 2: {reason}"), "2"]
        );
    }
    assert_eq!(json.read(nested(128)), ["∅"]);
}
