//! Properties that hold for any input, tried on seeded random ones.

use fastrand::Rng;
use fearless_simd::Level;

use downpour_formats::{Decimal, Zone, text};

use crate::harness::{Log, Stream, stream};
use crate::scan::Scanner;
use crate::window::{self, portable};

/// `FORMATS_SEEDS` asks for a longer search.
fn for_seeds(mut check: impl FnMut(&mut Rng)) {
    struct Seed(u64);
    impl Drop for Seed {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("failed with seed {}", self.0);
            }
        }
    }
    for seed in (0..std::env::var("FORMATS_SEEDS").map_or(300, |count| count.parse().unwrap())).map(Seed) {
        check(&mut Rng::with_seed(seed.0));
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn jumble(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| pick(rng, pieces)).collect()
}

/// Mostly well-formed lines of two fields, with every kind of stray quote.
fn csv_text(rng: &mut Rng) -> String {
    let noise = pick(rng, &[0, 0, 1, 3, 10]);
    let kinds = rng.choice([0..3, 3..6, 0..8]).unwrap();
    let line = |_| {
        let fields = &["a", "", "北京 is more than twelve bytes", "\"b,c\"", "\"\"", "\"g\"", "\"d\"\"\"", "\"e\nf\""]
            [kinds.clone()];
        match rng.u8(..10) < noise {
            true => jumble(rng, &["\"", "\"", ",", "\n", "\r", "x", " ", "\",\"", "0123456789"], 8),
            false => [pick(rng, fields), ",", pick(rng, fields), pick(rng, &["\n", "\n", "\r\n"])].concat(),
        }
    };
    (0..40).map(line).collect()
}

fn json_text(rng: &mut Rng) -> String {
    let values = [
        "1",
        "-20",
        "0.5e+3",
        "null",
        "true",
        "\"\"",
        "\"x\\ny\"",
        "\"a string of more than thirty-two bytes\"",
        "[1,{}]",
        "{\"c\":7}",
    ];
    let forms = [
        ["{\"a\":", ",\"b\":", "}\n"],
        ["{ \"B\": ", ", \"a key that is long\": ", " }\r\n"],
        ["{\"b\":{\"c\":", "},\"a\":", "}\n"],
    ];
    let line = |_| {
        let form = pick(rng, &forms);
        let mut line = [form[0], pick(rng, &values), form[1], pick(rng, &values), form[2]].concat();
        if rng.u8(..4) == 0 {
            let at = rng.usize(..line.len() - 1);
            line.replace_range(at..at + rng.usize(..2), pick(rng, &["", "\"", "\\", ",", "0", ".", "-", "}", "\t"]));
        }
        line
    };
    (0..30).map(line).collect()
}

fn any_stream_and_input(rng: &mut Rng) -> (Stream, Vec<u8>) {
    let name =
        pick(rng, &["CSVSerDe", "CSVSerDe", "CSVSerDe", "JsonSerDe", "SimpleSerDe", "LineSerDe", "KeyValueSerDe"]);
    let mut properties = vec![
        ("maxRecordSize", pick(rng, &["16", "50", "1MiB"])),
        ("skipLines", pick(rng, &["0", "0", "2"])),
        ("encoding", pick(rng, &["UTF-8", "UTF-8", "GB18030"])),
    ];
    let mut text = pick(rng, &["", "", "", "\u{feff}", "b,A\n", "\"b\",\"x\ny\",a\n"]).to_owned();
    text += &match name {
        "JsonSerDe" => json_text(rng),
        "KeyValueSerDe" => jumble(rng, &["a=1,b=2\n", "b=,a=x\n", "a=", ",", "\n", "="], 40),
        _ => csv_text(rng),
    };
    if name == "CSVSerDe" {
        let separator = pick(rng, &[",", "|", "||", "，"]);
        text = text.replace(',', separator);
        properties.extend([("header", pick(rng, &["true", "false"])), ("separator", separator)]);
    }
    let mut input = text.into_bytes();
    for _ in 0..pick(rng, &[0, 0, 3, 100]) {
        input.insert(rng.usize(..=input.len()), rng.u8(..));
    }
    let columns = if name == "LineSerDe" {
        "a STRING"
    } else {
        pick(rng, &["a STRING, b STRING", "a STRING, b INT", "a STRING"])
    };
    (stream(name, columns, &properties), input)
}

#[test]
fn records_do_not_depend_on_cuts_or_restarts() {
    for_seeds(|rng| {
        let (stream, input) = any_stream_and_input(rng);
        let mut whole = Log::default();
        let mut splitter = stream.format.splitter();
        splitter.push(&input);
        stream.log(&mut *stream.decoder(), splitter.finish(), &mut whole);
        assert!(whole.outcomes.is_sorted_by(|earlier, later| earlier.line < later.line));
        whole.outcomes.iter().for_each(|outcome| _ = stream.format.likely_cause(&outcome.bytes));
        for most in [3, 40, 600] {
            assert_eq!(stream.read_in_pieces(&input, || rng.usize(1..=most)), whole);
        }

        let (mut first, mut second, mut log) = (stream.format.splitter(), stream.format.splitter(), Log::default());
        first.push(&input[..rng.usize(..=input.len())]);
        stream.log(&mut *stream.decoder(), first.take(), &mut log);
        second.resume(serde_json::from_str(&serde_json::to_string(&first.position()).unwrap()).unwrap());
        second.push(&input[first.position().offset as usize..]);
        stream.log(&mut *stream.decoder(), second.finish(), &mut log);
        assert_eq!(log, whole);
    });
}

/// The fields of the record that `text` starts with and its length, or `None` if its quoting is wrong.
fn model_record(text: &str) -> Option<(Vec<String>, usize)> {
    let (mut fields, mut rest) = (Vec::new(), text);
    loop {
        let mut field = String::new();
        if rest.starts_with('"') {
            while let Some(quoted) = rest.strip_prefix('"') {
                let (part, after) = quoted.split_once('"')?;
                field = field + part + if after.starts_with('"') { "\"" } else { "" };
                rest = after;
            }
        } else {
            let (plain, after) = rest.split_at(rest.find([',', '\n']).unwrap_or(rest.len()));
            field += plain.strip_suffix('\r').filter(|_| !after.starts_with(',')).unwrap_or(plain);
            rest = after;
        }
        fields.push(if field.is_empty() { "∅".to_owned() } else { field });
        match rest.as_bytes() {
            [b',', ..] => rest = &rest[1..],
            [] | [b'\r'] => return Some((fields, text.len())),
            [b'\n', ..] | [b'\r', b'\n', ..] => return Some((fields, text.len() - rest.split_once('\n')?.1.len())),
            _ => return None,
        }
    }
}

#[test]
fn csv_agrees_with_a_simple_model() {
    let csv = stream("CSVSerDe", "a STRING, b STRING", &[]);
    for_seeds(|rng| {
        let input: String = (0..pick(rng, &[1, 1, 1, 12])).map(|_| csv_text(rng)).collect();
        let (mut expected, mut rest) = (Vec::new(), &input[..]);
        while let Some(line) = rest.split_inclusive('\n').next() {
            let (fields, length) = model_record(rest).unwrap_or((vec![], line.len()));
            if !line.trim().is_empty() {
                expected.push((fields.len() == 2).then(|| fields.join("|")));
            }
            rest = &rest[length..];
        }
        let log = csv.read_in_pieces(input.as_bytes(), || 1 << 16);
        assert_eq!(Vec::from_iter(log.outcomes.into_iter().map(|outcome| outcome.row.ok())), expected);
        assert_eq!(log.lines, input.lines().count() as u64);
    });
}

#[test]
fn the_scan_is_the_same_with_the_fewest_vector_instructions() {
    let [mut best, mut least] = [Level::new(), Level::baseline()].map(|level| Scanner::new(level, b',', Some(b'"')));
    for_seeds(|rng| {
        let (text, wanted) = (csv_text(rng), rng.usize(1..100));
        assert_eq!(best.scan(text.as_bytes(), 0, wanted), least.scan(text.as_bytes(), 0, wanted));
    });
}

#[test]
fn json_read_by_shape_agrees_with_the_general_reader_and_with_serde_json() {
    for_seeds(|rng| {
        let json = stream(
            "JsonSerDe",
            pick(rng, &["a STRING, b STRING", "a STRING, b.c STRING", "b STRING, b.c STRING"]),
            &[],
        );
        for outcome in json.read_in_pieces(json_text(rng).as_bytes(), || 1 << 16).outcomes {
            assert_eq!(json.read_in_pieces(&outcome.bytes, || 1 << 10).outcomes[0].row, outcome.row);
            let is_object = serde_json::from_slice::<&serde_json::value::RawValue>(&outcome.bytes)
                .is_ok_and(|value| value.get().starts_with('{'));
            assert_eq!(outcome.row.is_ok(), is_object, "{outcome:?}");
        }
    });
}

#[test]
fn numbers_in_columns_agree_with_the_text_functions() {
    fn shown<T>(value: Option<T>, write: impl FnOnce(T, &mut Vec<u8>)) -> Option<String> {
        let mut out = Vec::new();
        write(value?, &mut out);
        String::from_utf8(out).ok()
    }
    let expected = |ty: &str, field: &[u8]| match ty {
        "INT" => shown(text::parse_int(field), text::write_int),
        "LONG" => shown(text::parse_long(field), text::write_long),
        "FLOAT" => shown(text::parse_float(field), text::write_float),
        "DOUBLE" => shown(text::parse_double(field), text::write_double),
        "DECIMAL" => shown(text::parse_decimal(field), text::write_decimal),
        "DECIMAL(6,2)" => shown(text::parse_fixed_decimal(field, 6, 2), |v, out| text::write_fixed_decimal(v, 2, out)),
        "DECIMAL(38,20)" => {
            shown(text::parse_fixed_decimal(field, 38, 20), |v, out| text::write_fixed_decimal(v, 20, out))
        }
        _ => shown(text::parse_timestamp(field, &Zone::default()), |v, out| {
            text::write_timestamp(v, &Zone::default(), out)
        }),
    };
    for_seeds(|rng| {
        let pieces =
            ["0", "1", "7", "9", "25", "00", "3141", "99999", "8675309", ".", ".", "-", "+", "e", "/", ":", "é"];
        let input: String =
            (0..40).map(|_| pick(rng, &["", "", "-"]).to_owned() + &jumble(rng, &pieces, 6) + "\n").collect();
        for ty in ["INT", "LONG", "FLOAT", "DOUBLE", "DECIMAL", "DECIMAL(6,2)", "DECIMAL(38,20)", "TIMESTAMP"] {
            for outcome in
                stream("CSVSerDe", &format!("n {ty}"), &[]).read_in_pieces(input.as_bytes(), || 1 << 12).outcomes
            {
                assert_eq!(outcome.row.clone().ok(), expected(ty, &outcome.bytes), "{ty} {outcome:?}");
            }
        }
    });
}

#[test]
fn the_portable_digit_window_agrees_with_this_cpus() {
    for_seeds(|rng| {
        let mut bytes: [u8; 16] = std::array::from_fn(|_| if rng.bool() { rng.u8(..) } else { rng.u8(b','..b'<') });
        assert_eq!(portable::digit_bits(&bytes), window::digit_bits(&bytes));
        assert_eq!(portable::equal_bits(&bytes, b'-'), window::equal_bits(&bytes, b'-'));
        let length = rng.usize(1..=16);
        let scale = Some(rng.usize(..length)).filter(|_| rng.bool());
        bytes[16 - length..].fill_with(|| rng.u8(b'0'..=b'9'));
        bytes[16 - length] = pick(rng, b"-9");
        scale.inspect(|scale| bytes[15 - scale] = b'.');
        assert_eq!(portable::value(&bytes, length, scale), window::value(&bytes, length, scale));
    });
}

#[test]
fn digits_are_written_as_the_standard_library_writes_them() {
    for_seeds(|rng| {
        let round = 10i64.pow(rng.u32(..19));
        for value in [rng.i64(..) >> rng.u32(..64), round, round - 1, -round - 1, i64::MIN] {
            let (mut out, scale) = (Vec::new(), rng.usize(1..12));
            text::write_long(value, &mut out);
            text::write_fixed_decimal(value.into(), scale as u8, &mut out);
            let (sign, one) = (if value < 0 { "-" } else { "" }, 10u64.pow(scale as u32));
            let (whole, fraction) = (value.unsigned_abs() / one, value.unsigned_abs() % one);
            assert_eq!(String::from_utf8(out).unwrap(), format!("{value}{sign}{whole}.{fraction:0scale$}"));
        }
    });
}

#[test]
fn what_is_written_reads_back() {
    let columns = "t STRING, ok BOOLEAN, n LONG, f FLOAT, x DOUBLE, d DECIMAL, day DATE, at TIMESTAMP, u STRING";
    let json = stream("JsonSerDe", columns, &[]);
    let rows = |stream: &Stream, input: &[u8]| {
        Vec::from_iter(
            stream.read_in_pieces(input, || 1 << 14).outcomes.into_iter().map(|outcome| outcome.row.unwrap()),
        )
    };
    for_seeds(|rng| {
        let row = |_| {
            let mut string = || {
                jumble(rng, &["a", "é", "\"", ",", "|", "=", "\n", "\r", " ", "\\", "long enough"], 3)
                    + pick(rng, &["z", "|", "\r"])
            };
            let (t, u) = (string(), string());
            let decimal = Decimal { unscaled: rng.i128(..) >> rng.u32(2..128), scale: rng.i16(-50..50) };
            let row = serde_json::json!({
                "t": t, "u": u, "ok": rng.bool(), "n": rng.i64(..), "d": decimal.to_string(),
                "f": f32::from_bits(rng.u32(..0x7F80_0000)), "x": -f64::from_bits(rng.u64(..0x7FF0 << 48)),
                "day": format!("{:04}-2-28", rng.u32(..10_000)), "at": rng.i64(-1 << 42..1 << 47),
            });
            format!("{row}\n")
        };
        let input: String = (0..8).map(row).collect();
        let (name, property) = pick(
            rng,
            &[
                ("CSVSerDe", ("separator", ",")),
                ("CSVSerDe", ("separator", "||")),
                ("CSVSerDe", ("separator", ".")),
                ("CSVSerDe", ("encoding", "GB18030")),
                ("SimpleSerDe", ("separator", "||")),
                ("KeyValueSerDe", ("separator", ",")),
                ("JsonSerDe", ("encoding", "UTF-8")),
                ("BinarySerDe", ("attributesLength", "20,1,8,4,9,16,8,8,20")),
            ],
        );
        let format = stream(name, columns, &[property, ("timezoneForTimestamp", "Asia/Shanghai")]);
        let (out, refused) = format.write(&json.decode(&input));
        let mut expected = rows(&json, input.as_bytes());
        refused.iter().rev().for_each(|(row, _)| _ = expected.remove(*row));
        assert!(refused.is_empty() || !matches!(name, "CSVSerDe" | "JsonSerDe"));
        assert_eq!(rows(&format, &out), expected);
    });
}
