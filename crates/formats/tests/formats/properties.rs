//! Reading `PROPERTIES`, and the mistakes that are refused.

use std::time::Duration;

use downpour_formats::Properties;

use crate::harness::{pairs, try_stream};

#[test]
fn short_names_long_names_and_settings_are_all_found() {
    let written = pairs(&[("WAIT", "1.5 seconds"), ("op.x.size", "16MiB"), ("odd.name", "yes"), ("kafka.acks", "1")]);
    let settings = pairs(&[("op.x.port", "1"), ("op.x.port", "2"), ("op.x.wait", "9"), ("host", "short")]);
    let mut properties = Properties::new("X", written, settings);
    properties.set_prefix("op.x.");
    properties.alias("flag", "odd.name");
    assert_eq!(properties.duration("wait"), Ok(Some(Duration::from_millis(1500))));
    assert_eq!(properties.bytes("size"), Ok(Some(16 << 20)));
    assert_eq!(properties.boolean("flag"), Ok(Some(true)));
    assert_eq!(properties.number::<u16>("port"), Ok(Some(2)));
    assert_eq!(properties.text("host"), None);
    assert_eq!(properties.take_prefixed("kafka."), pairs(&[("acks", "1")]));
    assert_eq!(properties.finish(), Ok(()));
}

#[test]
fn mistakes_name_the_key_as_written() {
    let error = |name, properties: &[(&str, &str)]| {
        let error = try_stream(name, "a INT, b STRING", properties).err().unwrap();
        format!("{}: {error} / {}", error.key.as_deref().unwrap_or("-"), error.hint.as_deref().unwrap_or("-"))
    };
    assert_eq!(
        error("CSVSerDe", &[("Seperator", ";")]),
        r#"Seperator: CSVSerDe has no property "Seperator" / did you mean "separator"?"#
    );
    assert_eq!(
        error("SimpleSerDe", &[("separator", ";"), ("serde.simpleserde.separator", ",")]),
        r#"serde.simpleserde.separator: the property "separator" of SimpleSerDe is given twice / remove one of them"#
    );
    assert_eq!(
        error("CSVSerDe", &[("HEADER", "maybe")]),
        r#"HEADER: the property "header" of CSVSerDe must be true or false, not "maybe" / -"#
    );
    assert_eq!(
        error("BinarySerDe", &[("attributeLength", "4,4")]),
        r#"attributeLength: BinarySerDe needs the property "attributesLength" / did you mean "attributesLength" instead of "attributeLength"?"#
    );
    assert_eq!(error("jsn", &[]), r#"-: there is no SerDe "jsn" / did you mean JsonSerDe?"#);
    assert!(error("ProtobufSerDe", &[]).contains("the SerDes are CSVSerDe, "));
    assert!(error("LineSerDe", &[]).contains("one STRING column, but it has 2 columns"));
    assert!(error("JsonSerDe", &[("encoding", "UTF-16")]).contains("iconv"));
    assert!(error("BinarySerDe", &[("attributesLength", "2,8")]).contains("gives \"a\" 2 bytes"));
}
