//! BinarySerDe.

use crate::harness::stream;

#[test]
fn values_are_big_endian_and_padded() {
    let columns = "n INT, t STRING, ok BOOLEAN, d DECIMAL, day DATE";
    let binary = stream("BinarySerDe", columns, &[("attributesLength", "5, 4, 1, 7, 8")]);
    let rows = stream("CSVSerDe", columns, &[]).decode("258,ab,true,-1.50,1970-01-02\n1,abcde,,,\n,,,,\n");
    let (bytes, refused) = binary.write(&rows);
    let first = b"\0\0\x01\x02\0ab\0\0\xff\0\0\0\x02\xff\xff\x6a\0\0\0\0\x05\x26\x5c\0";
    assert_eq!(bytes, [first, &[0; 25][..]].concat());
    assert_eq!(refused, [(1, "column \"t\": the value takes 5 bytes, but attributesLength gives it 4".to_owned())]);
    let short = "line 3: the record has 2 bytes, but attributesLength adds up to 25";
    assert_eq!(
        binary.read([&bytes[..], b"\n\n"].concat()),
        ["258|ab|true|-1.50|1970-01-02", "0|∅|false|0|1970-01-01", short]
    );
}

#[test]
fn times_and_decimals_can_be_text() {
    let properties = [("attributesLength", "10,6"), ("timeType", "string"), ("decimalType", "STRING")];
    let binary = stream("BinarySerDe", "at TIME, d DECIMAL(6,2)", &properties);
    assert_eq!(binary.read(b"9:5:7\0\0\0\0\x001.5\0\0\0"), ["09:05:07|1.50"]);
    assert_eq!(binary.write(&binary.decode(b"9:5:7\0\0\0\0\x001.5\0\0\0")).0, b"09:05:07\0\x001.50\0\0");
}
