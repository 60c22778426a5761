//! DebeziumSerDe, and the rows that tombstones give.

use downpour_formats::{Chunk, EnvelopeColumns, Message, Messages, Properties, Zone};

use crate::harness::{Log, Stream, stream};

/// Each row, after `-` if it deletes, or each reason; then how many records were skipped.
fn changes(stream: Stream, key: &[usize], chunk: Chunk) -> (Vec<String>, u64) {
    let envelope = EnvelopeColumns::new(&mut Properties::new("", vec![], vec![]), &stream.columns).unwrap();
    let envelope = if key.is_empty() { envelope } else { envelope.for_table(key, &stream.columns, &Zone::default()) };
    let (stream, mut log) = (Stream { format: envelope.around(stream.format), ..stream }, Log::default());
    let decoded = stream.decoder().decode(&chunk);
    stream.log(&mut *stream.decoder(), Some(chunk), &mut log);
    let mut signs = (0..).map(|row| if decoded.deleted.contains(&row) { "-" } else { "" });
    let shown = log.outcomes.into_iter().map(|outcome| match outcome.row {
        Ok(row) => format!("{}: {}{row}", outcome.line, signs.next().unwrap()),
        Err(reason) => format!("{}: {reason}", outcome.line),
    });
    (shown.collect(), decoded.skipped)
}

fn created(columns: &str, properties: &[(&str, &str)], event: String) -> String {
    stream("DebeziumSerDe", columns, properties).read(event).remove(0)
}

#[test]
fn operations_become_rows_and_deletions() {
    let events = [
        r#"{"op": "r", "after": {"id": 1, "v": "a"}}"#,
        r#"{"op": "u", "before": {"id": 1, "v": "a"}, "after": {"id": 1, "v": "__debezium_unavailable_value"}}"#,
        r#"{"op": "u", "before": null, "after": {"id": 1, "v": "__debezium_unavailable_value"}}"#,
        r#"{"op": "u", "before": {"id": 1}, "after": {"id": 2, "v": "b"}}"#,
        r#"{"schema": null, "payload": {"op": "d", "before": {"id": 2, "v": "b"}, "after": null}}"#,
        r#"{"schema": null, "payload": null}"#,
        r#"{"op": "d", "before": null}"#,
        r#"{"op": "t"}"#,
        r#"{"op": "m"}"#,
        r#"{"id": 1}"#,
        r#"{"op": "c", "after": {"id": true}}"#,
    ];
    let read = |key: &[usize]| {
        let (shown, skipped) = changes(
            stream("DebeziumSerDe", "id INT, v STRING", &[]),
            key,
            bytes::Bytes::from(events.join("\n")).into(),
        );
        (Vec::from_iter(shown.iter().map(|line| format!("{line:.24}"))).join("; "), skipped)
    };
    let table = "1: 1|a; 2: 1|a; 3: column \"v\": the event; 4: -1|∅; 4: 2|b; 5: -2|∅; 7: the deletion has no \"; \
        8: the source's table wa; 10: it is not a change e; 11: column \"id\": \"true\" ";
    assert_eq!(read(&[0]), (table.into(), 2));
    let plain = "1: 1|a; 2: 1|a; 3: column \"v\": the event; 4: 2|b; 5: -∅|∅; 7: -∅|∅; 10: it is not a change e; \
        11: column \"id\": \"true\" ";
    assert_eq!(read(&[]), (plain.into(), 3));
}

#[test]
fn the_schema_says_how_decimals_and_times_are_spelt() {
    let decimal = r#"org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}, "doc": ""#;
    let cases = [
        (decimal, r#""AQAAAAAAAAAB""#, "DECIMAL", "184467440737095516.17"),
        (decimal, r#""/4U=""#, "DECIMAL(6,2)", "-1.23"),
        (decimal, r#""1234""#, "STRING", "-26588.24"),
        (decimal, "0.10", "DECIMAL", "0.10"),
        ("io.debezium.data.VariableScaleDecimal", r#"{"scale": 4, "value": "MDk="}"#, "DECIMAL", "1.2345"),
        ("", r#""1234""#, "DECIMAL", "1234"),
        ("io.debezium.time.Date", "-1", "DATE", "1969-12-31"),
        ("io.debezium.time.Time", "32707250", "TIME", "09:05:07"),
        ("io.debezium.time.MicroTime", "32707250001", "STRING", "09:05:07.250001"),
        ("io.debezium.time.NanoTime", "32707250000000", "TIME", "09:05:07"),
        ("io.debezium.time.Timestamp", "1709283907250", "TIMESTAMP", "2024-03-01 09:05:07.250 +0000"),
        ("io.debezium.time.MicroTimestamp", "1709283907250999", "TIMESTAMP", "2024-03-01 09:05:07.250 +0000"),
        ("io.debezium.time.NanoTimestamp", "-1", "TIMESTAMP", "1969-12-31 23:59:59.999 +0000"),
        ("io.debezium.time.MicroTimestamp", "1709283907250999", "LONG", "1709283907250999"),
        (
            "io.debezium.time.ZonedTimestamp",
            r#""2024-03-01T09:05:07.25+01:00""#,
            "TIMESTAMP",
            "2024-03-01 08:05:07.250 +0000",
        ),
        ("org.apache.kafka.connect.data.Timestamp", "1", "TIMESTAMP", "1970-01-01 00:00:00.001 +0000"),
        ("io.debezium.time.MicroTime", "90000000000", "TIME", "line 1: column \"a\": 90000000000 is not a time of day"),
    ];
    for (name, value, ty, expected) in cases {
        let schema = format!(r#"{{"fields": [{{"field": "after", "fields": [{{"field": "A", "name": "{name}"}}]}}]}}"#);
        let event = format!(r#"{{"schema": {schema}, "payload": {{"op": "c", "after": {{"A": {value}}}}}}}"#);
        assert_eq!(created(&format!("a {ty}"), &[], event), expected, "{name}");
    }
}

#[test]
fn without_a_schema_nothing_is_guessed() {
    let cases: [(_, _, &[(&str, &str)], _); 9] = [
        ("19783", "DATE", &[], "2024-03-01"),
        ("1000", "TIMESTAMP", &[], "set timeUnit"),
        ("1000", "TIMESTAMP", &[("timeUnit", "micros")], "00:00:00.001 +0000"),
        ("1000", "TIMESTAMP", &[("timeUnit", "a=millis, micros")], "00:00:01.000 +0000"),
        ("0", "TIMESTAMP", &[("timeUnit", "millis"), ("timezoneForTimestamp", "GMT-01:00")], "01:00:00.000 +0000"),
        (r#""1234""#, "DECIMAL(6,2)", &[], "set decimalMode"),
        (r#""1234""#, "DECIMAL(6,2)", &[("decimalMode", "string")], "1234.00"),
        (r#""/4U=""#, "DECIMAL(6,2)", &[("decimalMode", "precise")], "-1.23"),
        (r#""/4U=""#, "DECIMAL", &[("decimalMode", "precise")], "declare the source's scale"),
    ];
    for (value, ty, properties, expected) in cases {
        let found = created(&format!("a {ty}"), properties, format!(r#"{{"op": "c", "after": {{"a": {value}}}}}"#));
        assert!(found.contains(expected), "{value} as {ty}: {found}");
    }
}

#[test]
fn a_key_of_several_columns_is_a_json_object() {
    let mut messages = Messages::default().with_tombstones();
    let keys: [&[u8]; 4] =
        [br#"{"b": "x", "A": 1, "v": 5}"#, b"1", br#"{"a": 1, "b": null}"#, b"{\n\"a\": 2,\"b\": [\n]}"];
    for key in keys {
        messages.push(Message { key: Some(key), ..Message::default() });
        messages.push(Message { value: Some(b"1,9,x"), ..Message::default() });
    }
    let (shown, _) = changes(stream("CSVSerDe", "a INT, v INT, b STRING", &[]), &[0, 2], messages.into());
    let expected = [
        "1: -1|∅|x",
        "2: 1|9|x",
        "3: the primary key has several columns, but \"1\" is not a JSON object",
        "4: 1|9|x",
        "5: the tombstone's key has no \"b\"",
        "6: 1|9|x",
        "7: -2|∅|[ ]",
        "8: 1|9|x",
    ];
    assert_eq!(shown, expected);
}
