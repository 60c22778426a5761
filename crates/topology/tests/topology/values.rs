//! Values and their JSON.

use crate::support::*;

#[test]
fn json_round_trips_and_keeps_the_kinds_of_numbers() {
    let json = r#"[null,true,-1,1.0,18446744073709551615,"杭州",[1,[]],{"a":{"b":2.5}}]"#;
    let values: Values = serde_json::from_str(json).unwrap();
    assert_eq!(values.to_string(), json);
    assert_eq!(values[2..5], *values![-1, 1.0, u64::MAX]);
    assert_eq!(values![Value::Decimal("12.30".into()), Value::Decimal("1]".into())].to_string(), r#"[12.30,"1]"]"#);
}

#[test]
fn fields_are_read_by_name_or_position_and_a_wrong_read_says_why() {
    let (mut builder, kept) = (builder(), Log::new());
    builder.bolt("b", keeper(&kept)).shuffle_grouping(("in", "pairs"));
    fed(builder, Config::new()).feed(("in", "pairs"), values![-7, None::<i64>]);
    let (tuple, _) = kept.take().remove(0);
    assert_eq!((tuple.source_component(), tuple.source_stream(), tuple.source_task()), ("in", "pairs", 3));
    assert_eq!((tuple.get::<i64>("x").unwrap(), tuple.get::<f64>(0).unwrap()), (-7, -7.0));
    assert_eq!(tuple.get::<Option<&str>>("y").unwrap(), None);
    assert_eq!(tuple.get::<u64>("x").unwrap_err().to_string(), r#"field "x" from "in" is Int(-7), not u64"#);
    assert_eq!(tuple.get::<i64>(2).unwrap_err().to_string(), r#"tuples from "in" have no field 2, only ["x", "y"]"#);
}
