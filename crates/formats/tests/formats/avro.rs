//! AvroSerDe's limits and laws. Its bytes are compared with Java's among the tests of Kafka.

use downpour_formats::{Message, Messages};

use crate::harness::{Stream, stream};
use crate::messages::read;

fn avro(columns: &str, fields: &str) -> Stream {
    stream("AvroSerDe", columns, &[("schema", &format!(r#"{{"type": "record", "name": "R", "fields": [{fields}]}}"#))])
}

#[test]
fn hostile_lengths_and_nesting_are_refused() {
    const HUGE: &[u8] = b"\xfe\xff\xff\xff\xff\xff\xff\xff\x7f";
    let nested = [vec![2; 100_000], vec![0]].concat();
    let cases: [(&str, &[u8], &str); 11] = [
        (r#""string""#, HUGE, "ends too soon"),
        (r#""string""#, b"\x01", "a length is negative"),
        (r#""long""#, &[0xff; 11], "more than 64 bits"),
        (r#""int""#, b"\x02\x02", "goes on for 1 bytes"),
        (r#"{"type": "array", "items": "null"}"#, HUGE, "far more than its length allows"),
        (r#"{"type": "array", "items": {"type": "record", "name": "E", "fields": []}}"#, HUGE, "far more"),
        (r#"{"type": "map", "values": "int"}"#, HUGE, "ends too soon"),
        (r#"["null", "R"]"#, &nested, "nested more than 100 levels"),
        (r#""R""#, b"", "nested more than 100 levels"),
        (r#"["null", "int"]"#, b"\x04", "no choice 2"),
        (r#"{"type": "fixed", "name": "F", "size": 4000000000}"#, b"x", "ends too soon"),
    ];
    for (ty, bytes, complaint) in cases {
        for columns in ["a STRING", "unrelated INT"] {
            let outcome = read(&avro(columns, &format!(r#"{{"name": "a", "type": {ty}}}"#)), &[bytes]).remove(0);
            assert!(outcome.as_ref().is_err_and(|reason| reason.contains(complaint)), "{ty}: {outcome:?}");
        }
    }
}

#[test]
fn values_take_the_type_of_their_column_or_are_bad() {
    let micros = r#"{"type": "long", "logicalType": "timestamp-micros"}"#;
    let decimal = r#"{"type": "bytes", "logicalType": "decimal", "precision": 60, "scale": 3}"#;
    let uuid = r#"{"type": "fixed", "name": "U", "size": 16, "logicalType": "uuid"}"#;
    let cases: [(&str, &str, &[u8], Option<&str>); 13] = [
        (micros, "LONG", b"\x03", Some("-2")),
        (micros, "STRING", b"\x03", Some("1969-12-31T23:59:59.999998Z")),
        (micros, "TIMESTAMP", b"\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01", None),
        (decimal, "DECIMAL(6,2)", b"\x02\x0a", Some("0.01")),
        (decimal, "DECIMAL(6,2)", b"\x02\x0b", None),
        (decimal, "DECIMAL", &[&[40][..], &[0xff; 20]].concat(), Some("-0.001")),
        (decimal, "DECIMAL", &[&[40][..], &[0x7f; 20]].concat(), None),
        (r#"{"type": "bytes", "logicalType": "big-decimal"}"#, "DECIMAL", b"\x06\x02\x7b\x04", Some("1.23")),
        (uuid, "STRING", &[0xab; 16], Some("abababab-abab-abab-abab-abababababab")),
        (r#""bytes""#, "STRING", b"\x02\xff", Some("/w==")),
        (r#""long""#, "INT", b"\x80\x80\x80\x80\x10", None),
        (r#""float""#, "DOUBLE", &f32::NEG_INFINITY.to_le_bytes(), Some("-Infinity")),
        (r#"{"type": "map", "values": "int"}"#, "STRING", b"\x01\x06\x02k\x02\x00", Some(r#"{"k":1}"#)),
    ];
    for (ty, column, bytes, expected) in cases {
        let outcome =
            read(&avro(&format!("a {column}"), &format!(r#"{{"name": "a", "type": {ty}}}"#)), &[bytes]).remove(0);
        assert_eq!(outcome.as_deref().ok(), expected, "{ty} as {column}: {outcome:?}");
    }
}

#[test]
fn a_registered_schema_may_refer_to_others_and_have_wrong_defaults() {
    let stream = stream("AvroSerDe", "buyer.city STRING", &[("registry", "http://registry")]);
    let buyer =
        r#"{"type": "record", "name": "a.Buyer", "fields": [{"name": "city", "type": "string", "default": null}]}"#;
    let order = r#"{"type": "record", "name": "Order", "fields": [{"name": "buyer", "type": "a.Buyer"}]}"#;
    let registry = stream.format.registry().unwrap();
    registry.learn(1, Ok((order.into(), vec![buyer.into()])));
    registry.learn(2, Ok((order.into(), Vec::new())));
    let outcomes = read(&stream, &[b"\0\0\0\0\x01\x02x", b"\0\0\0\0\x02\x02x"]);
    assert_eq!(outcomes[0].as_deref(), Ok("x"));
    assert!(outcomes[1].as_ref().is_err_and(|reason| reason.starts_with("cannot use the schema 2")), "{outcomes:?}");
}

#[test]
fn rows_read_back_as_written_and_damage_costs_only_its_message() {
    const COLUMNS: &str = "b BOOLEAN, i INT, l LONG, f FLOAT, d DOUBLE, m DECIMAL(38,20), n DECIMAL, s STRING, y DATE, t TIME, z TIMESTAMP";
    let (csv, avro) =
        (stream("CSVSerDe", COLUMNS, &[]), stream("AvroSerDe", COLUMNS, &[("registry", "http://registry")]));
    let registry = avro.format.registry().unwrap();
    registry.registered(1);
    registry.learn(1, Ok((registry.schema.clone(), Vec::new())));
    let mut random = fastrand::Rng::with_seed(1);
    let row = |_| {
        let fields = [
            random.bool().to_string(),
            random.i32(..).to_string(),
            (random.i64(..) >> random.u8(..64)).to_string(),
            format!("{:e}", f32::from_bits(random.u32(..0x7f80_0000))),
            format!("{:e}", -f64::from_bits(random.u64(..0x7ff0 << 48))),
            format!("{}e-20", random.i128(..) >> random.u8(2..128)),
            format!("{}e{}", random.i64(..), random.i8(..)),
            format!("{}\\键", random.alphanumeric()),
            format!("{:04}-02-28", random.u16(..10_000)),
            format!("{}:59:1", random.u8(..24)),
            random.i64(-62_167_219_200_000..253_402_300_800_000).to_string(),
        ];
        fields.map(|field| if random.u8(..8) == 0 { String::new() } else { field }).join(",") + "\n"
    };
    let text: String = (0..2000).map(row).collect();
    let (decoded, mut bytes, mut ends) = (csv.decode(&text), Vec::new(), vec![0]);
    assert_eq!(avro.format.encoder().encode(&decoded.columns, 2000, &mut bytes, &mut ends), []);
    let mut values = Vec::from_iter(ends.windows(2).map(|end| bytes[end[0] as usize..end[1] as usize].to_vec()));
    let expected =
        Vec::from_iter(csv.read_in_pieces(text.as_bytes(), || 1 << 20).outcomes.into_iter().map(|read| read.row));
    assert_eq!(read(&avro, &values), expected);

    for value in values.iter_mut().step_by(2) {
        let at = random.usize(..value.len());
        value[at] = random.u8(..);
    }
    assert!(read(&avro, &values).iter().zip(&expected).skip(1).step_by(2).all(|(found, expected)| found == expected));
    let mut messages = Messages::default();
    values.iter().for_each(|value| messages.push(Message { value: Some(value), ..Message::default() }));
    let (chunk, mut all) = (messages.into(), avro.decoder());
    assert_eq!(avro.format.decoder(&[]).decode(&chunk).bad, all.decode(&chunk).bad);
}
