//! The text of each type, decimal arithmetic, zones and patterns.

use std::cmp::Ordering;

use downpour_formats::{Decimal, TimePattern, Zone, nearest, text};

fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut out = Vec::new();
    write(&mut out);
    String::from_utf8(out).unwrap()
}

fn decimal(text: &str) -> Decimal {
    Decimal::parse(text.as_bytes()).unwrap()
}

#[test]
fn integers_are_a_sign_and_digits_in_range() {
    let good = [(" +7 ", 7), ("-0", 0), ("000000000000000000000000012", 12), ("-9223372036854775808", i64::MIN)];
    for (text, value) in good {
        assert_eq!(text::parse_long(text.as_bytes()), Some(value), "{text}");
    }
    for text in ["", "-", "+-1", "1.0", "1 2", "1e3", "9223372036854775808", "18446744073709551617"] {
        assert_eq!(text::parse_long(text.as_bytes()), None, "{text}");
    }
    assert_eq!(text::parse_int(b"2147483648"), None);
}

#[test]
fn floats_print_their_shortest_digits() {
    let cases = [
        ("1", "1.0"),
        ("-0", "-0.0"),
        ("0.001", "0.001"),
        ("9999999", "9999999.0"),
        ("1e7", "1.0E7"),
        ("0.00025", "2.5E-4"),
        ("-123456789.125", "-1.23456789125E8"),
        ("1.5e300", "1.5E300"),
        (" 2.5f ", "2.5"),
        ("NaN", "NaN"),
        ("-Infinity", "-Infinity"),
    ];
    for (input, expected) in cases {
        assert_eq!(written(|out| text::write_double(text::parse_double(input.as_bytes()).unwrap(), out)), expected);
    }
    assert_eq!(written(|out| text::write_float(3.4e38, out)), "3.4E38");
    assert_eq!(written(|out| text::write_float(0.001, out)), "0.001");
    for text in ["", ".", "inf", "nan", "1e999", "1,5", "0x10"] {
        assert_eq!(text::parse_double(text.as_bytes()), None, "{text}");
    }
}

#[test]
fn decimals_keep_their_scale() {
    let cases =
        [("1.50", "1.50"), ("-.5", "-0.5"), ("1e10", "1E+10"), ("0.000001", "0.000001"), ("0.000000120", "1.20E-7")];
    for (input, expected) in cases {
        assert_eq!(decimal(input).to_string(), expected);
    }
    assert_eq!(decimal(&"9".repeat(38)).to_string(), "9".repeat(38));
    assert_eq!(Decimal::parse("9".repeat(39).as_bytes()), None);
    assert_eq!(decimal("1200.00").normalized(), decimal("12e2"));
    assert_eq!(Decimal::from_bytes(&decimal("-1.25").to_bytes()), decimal("-1.25"));
    assert_eq!(Decimal::from_f64(1.1), Some(decimal("1.1")));
    assert_eq!((Decimal::from_f64(f64::NAN), decimal("1e-30").to_f64()), (None, 1e-30));
}

#[test]
fn decimal_arithmetic_is_exact_or_fails() {
    let nines = "9".repeat(38);
    let cases = [
        ("1.50", '+', "2.5", Some("4.00")),
        ("0.10", '*', "0.20", Some("0.0200")),
        ("1", '-', "1.005", Some("-0.005")),
        ("10", '/', "3", Some("3")),
        ("10.00", '/', "3", Some("3.33")),
        ("-5", '/', "2", Some("-3")),
        ("-1.005", '/', "0.01", Some("-100.500")),
        ("5", '/', "0", None),
        ("-7.5", '%', "2", Some("-1.5")),
        ("1e100", '%', "7", Some("4")),
        ("3", '%', "1e100", Some("3")),
        ("1", '%', "0.0", None),
        (&nines, '+', "1", None),
        (&nines, '*', "2", None),
        ("1e100", '+', "1", None),
        ("1", '/', "1e100", Some("0")),
    ];
    for (left, operator, right, expected) in cases {
        let operation = match operator {
            '+' => Decimal::checked_add,
            '-' => Decimal::checked_sub,
            '*' => Decimal::checked_mul,
            '/' => Decimal::checked_div,
            _ => Decimal::checked_rem,
        };
        assert_eq!(operation(decimal(left), decimal(right)), expected.map(decimal), "{left} {operator} {right}");
    }
    assert_eq!(decimal("-2.345").rescale(2), Some(decimal("-2.35")));
    assert_eq!(decimal("1.0").compare(decimal("1.00")), Ordering::Equal);
    assert_eq!(decimal("-1e300").compare(decimal("1e-300")), Ordering::Less);
}

#[test]
fn timestamps_are_read_in_the_zone_unless_they_have_an_offset() {
    let zone = Zone::parse("GMT+08:00").unwrap();
    let same = [
        "2024-03-01 09:05:07.5",
        "2024-3-1 9:5:7.500",
        "2024-03-01T01:05:07.500999Z",
        "2024-02-29 20:05:07.5-0500",
        "2024-03-01 10:05:07.50 GMT+09:00",
        "1709255107500",
    ];
    for text in same {
        assert_eq!(text::parse_timestamp(text.as_bytes(), &zone), Some(1709255107500), "{text}");
    }
    for text in
        ["2024-03-01", "2023-02-29 00:00:00", "2024-03-01 24:00:00", "2024-03-01 09:05:07 x", "1709255107500000"]
    {
        assert_eq!(text::parse_timestamp(text.as_bytes(), &zone), None, "{text}");
    }
    assert_eq!(written(|out| text::write_timestamp(1709255107045, &zone, out)), "2024-03-01 09:05:07.045 +0800");
    assert_eq!(
        written(|out| text::write_timestamp(i64::MAX, &Zone::default(), out)),
        "292278994-08-17 07:12:55.807 +0000"
    );
    assert_eq!(written(|out| text::write_date(-1, out)), "1969-12-31");
}

#[test]
fn zones_have_names_and_changing_offsets() {
    for (name, shown) in
        [("+0800", "GMT+08:00"), ("GMT-5", "GMT-05:00"), ("utc", "UTC"), ("Asia/Shanghai", "Asia/Shanghai")]
    {
        assert_eq!(Zone::parse(name).unwrap().to_string(), shown);
    }
    assert!(Zone::parse("Asia/Shanghi").unwrap_err().ends_with("did you mean \"Asia/Shanghai\"?"));
    let oslo = Zone::parse("Europe/Oslo").unwrap();
    let again = |text: &str| {
        written(|out| text::write_timestamp(text::parse_timestamp(text.as_bytes(), &oslo).unwrap(), &oslo, out))
    };
    assert_eq!(again("2024-03-31 02:30:00"), "2024-03-31 03:30:00.000 +0200");
    assert_eq!(again("2024-10-27 02:30:00"), "2024-10-27 02:30:00.000 +0200");
    for extreme in [i64::MIN, i64::MAX] {
        oslo.offset_millis_at(oslo.instant_of_local(extreme));
    }
}

#[test]
fn patterns_read_what_they_write() {
    let zone = Zone::parse("+08:00").unwrap();
    let cases = [
        ("dd/MMM/yyyy:HH:mm:ss Z", "01/Mar/2024:21:05:07 +0800"),
        ("yyyyMMddHHmmssSSS", "20240301210507000"),
        ("EEEE M/d/yy h:mm:ss a", "Friday 3/1/24 9:05:07 PM"),
        ("yyyy-MM-dd'T'HH:mm:ssXXX", "2024-03-01T21:05:07+08:00"),
        ("yyyy年M月d日 H 'o''clock' m:s", "2024年3月1日 21 o'clock 5:7"),
    ];
    for (pattern, text) in cases {
        let pattern = TimePattern::new(pattern).unwrap();
        assert_eq!(written(|out| pattern.format(1709298307000, &zone, out)), text);
        assert_eq!(pattern.parse(text.as_bytes(), &zone), Some(1709298307000), "{text}");
    }
    assert_eq!(TimePattern::new("yyyyMMdd").unwrap().parse_date(b"2024031"), None);
    assert!(TimePattern::new("YYYY").unwrap_err().ends_with("the year is \"yyyy\""));
    assert!(TimePattern::new("%Y-%m-%d").unwrap_err().contains("Java's letters"));
}

#[test]
fn only_close_names_are_suggested() {
    let names = ["amount", "id", "separator"];
    let suggested = ["amout", "SEP", "di", "x", "price"].map(|name| nearest(name, names));
    assert_eq!(suggested, [Some("amount"), Some("separator"), Some("id"), None, None]);
}

#[test]
fn integers_of_every_length_are_written_whole() {
    let edges = (0..19).map(|power| 10i64.pow(power)).flat_map(|edge| [edge - 1, edge, edge + 1, -edge]);
    for value in edges.chain([i64::MIN, i64::MAX]) {
        assert_eq!(written(|out| text::write_long(value, out)), value.to_string());
    }
}
