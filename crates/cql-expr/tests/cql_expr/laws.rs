//! Seeded properties: rows do not affect each other, and kernels agree with naive definitions.

use downpour_cql_expr::{ForeignAggregate, compare_strings, function_names};
use downpour_formats::{TimePattern, Type};
use fastrand::Rng;

use crate::harness::{Cell, Table};
use crate::random::{self, pick};

fn values(cells: Vec<Cell>) -> Vec<Option<String>> {
    cells.into_iter().map(Result::ok).collect()
}

fn assert_rows_are_independent(table: &mut Table, text: &str, seed: u64) {
    let expr = table.bind(text).unwrap();
    let cells = table.eval(&expr);
    assert!(!cells.iter().any(|cell| cell.as_ref().is_err_and(|why| why.contains("panicked"))), "{text}: {cells:?}");
    let together = values(cells);
    let alone: Vec<_> = (0..table.rows).flat_map(|row| values(table.slice(row, 1).eval(&expr))).collect();
    assert!(together == alone || expr.is_volatile(), "seed {seed}: {text}\n{together:?}\n{alone:?}");
    assert_eq!(table.slice(0, 0).eval(&expr), []);
}

#[test]
fn a_row_gives_the_same_alone_as_in_a_batch() {
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let mut table = random::table(&mut rng, 20);
        for text in random::expressions(&mut rng, &mut table, 100) {
            assert_rows_are_independent(&mut table, &text, seed);
        }
    }
}

#[test]
fn every_function_survives_every_type_that_it_accepts() {
    let mut rng = Rng::with_seed(1);
    let mut table = random::table(&mut rng, 8);
    for name in function_names().iter().filter(|name| !ForeignAggregate::is_name(name)) {
        for attempt in 0..40 {
            let arguments: Vec<&str> = (0..attempt % 4).map(|_| random::leaf(&mut rng)).collect();
            let text = format!("{name}({})", arguments.join(", "));
            if table.bind(&text).is_ok() {
                assert_rows_are_independent(&mut table, &text, 1);
            }
        }
    }
}

#[test]
fn integer_arithmetic_is_exact_or_an_error() {
    let mut rng = Rng::with_seed(2);
    for (ty, bits) in [(Type::Int, 32), (Type::Long, 64)] {
        let range = -(1i128 << (bits - 1))..1i128 << (bits - 1);
        let mut column = || -> Vec<i128> {
            let mut value = |_| match rng.u8(..4) {
                0 => [range.start, range.end - 1, -1, 0][rng.usize(..4)],
                _ => rng.i128(range.clone()) >> rng.u32(..bits),
            };
            (0..500).map(&mut value).collect()
        };
        let (a, b) = (column(), column());
        let texts = |values: &[i128]| values.iter().map(i128::to_string).collect::<Vec<_>>();
        let mut table = Table::new(500, "UTC").with("a", ty, &texts(&a)).with("b", ty, &texts(&b));
        let operators = [i128::checked_add, i128::checked_sub, i128::checked_mul, i128::checked_div, i128::checked_rem];
        for (symbol, operator) in "+-*/%".chars().zip(operators) {
            let exact = a.iter().zip(&b).map(|(a, b)| match operator(*a, *b) {
                Some(value) => range.contains(&value).then(|| value.to_string()),
                None => Some("NULL".to_owned()),
            });
            assert_eq!(values(table.run(&format!("a {symbol} b"))), exact.collect::<Vec<_>>(), "{ty} {symbol}");
        }
    }
}

#[test]
fn fixed_decimals_compute_as_bare_ones_do() {
    for seed in 0..100 {
        let mut rng = Rng::with_seed(seed);
        let mut table = Table::new(30, "UTC");
        for name in ["a", "b"] {
            let precision = rng.u8(1..=38);
            let scale = rng.u8(..=precision);
            let most = 10i128.pow(precision.into()) - 1;
            let mut digits = || if rng.u8(..5) == 0 { most } else { rng.i128(-most..=most) >> rng.u32(..100) };
            let texts: Vec<String> = (0..30).map(|_| format!("{}e-{scale}", digits())).collect();
            table = table.with(name, Type::Decimal { precision, scale }, &texts);
        }
        for symbol in ["+", "-", "*", "/", "%", "<", "="] {
            let fixed = values(table.run(&format!("a {symbol} b")));
            let bare = format!("todecimal(a) {symbol} todecimal(b)");
            let same = values(table.run(&format!("(a {symbol} b) <=> ({bare})")));
            let expected: Vec<_> = values(table.run(&bare)).iter().map(|bare| bare.as_ref().map(|_| "true")).collect();
            assert_eq!(same.iter().map(Option::as_deref).collect::<Vec<_>>(), expected, "seed {seed}: {symbol}");
            assert!(fixed.iter().zip(&expected).all(|(a, b)| a.is_some() == b.is_some()), "seed {seed}: {symbol}");
        }
    }
}

fn words(rng: &mut Rng, alphabet: &[&str], count: usize) -> Vec<String> {
    (0..count).map(|_| (0..rng.usize(..7)).map(|_| pick(rng, alphabet)).collect()).collect()
}

fn naive_like(pattern: &[&str], text: &[char]) -> bool {
    let Some((piece, rest)) = pattern.split_first() else { return text.is_empty() };
    let fits = |c: &char| match *piece {
        "_" => true,
        "[a-b]" => "ab".contains(*c),
        "[^a]" => *c != 'a',
        _ => piece.ends_with(*c),
    };
    match *piece {
        "%" => (0..=text.len()).any(|skipped| naive_like(rest, &text[skipped..])),
        _ => text.first().is_some_and(fits) && naive_like(rest, &text[1..]),
    }
}

#[test]
fn like_agrees_with_backtracking() {
    let mut rng = Rng::with_seed(3);
    let texts = words(&mut rng, &["a", "a", "b", ".", "%", "键", "\n"], 150);
    let mut table = Table::new(texts.len(), "UTC").with("s", Type::String, &texts);
    for _ in 0..200 {
        let pieces = ["%", "%", "_", "a", "b", ".", "键", "\\%", "[a-b]", "[^a]"];
        let pattern: Vec<&str> = (0..rng.usize(1..5)).map(|_| pick(&mut rng, &pieces)).collect();
        let expected = texts.iter().map(|text| Ok(naive_like(&pattern, &Vec::from_iter(text.chars())).to_string()));
        let text = format!("s LIKE '{}'", pattern.concat());
        assert_eq!(table.run(&text), expected.collect::<Vec<_>>(), "{text}");
    }
}

#[test]
fn strings_are_ordered_and_cut_by_utf16_units() {
    let mut rng = Rng::with_seed(4);
    let texts = words(&mut rng, &["a", "é", "键", "\u{e000}", "\u{ffff}", "😀"], 100);
    for (a, b) in texts.iter().flat_map(|a| texts.iter().map(move |b| (a, b))) {
        assert_eq!(compare_strings(a.as_bytes(), b.as_bytes()), a.encode_utf16().cmp(b.encode_utf16()), "{a} {b}");
    }
    let mut table = Table::new(texts.len(), "UTC").with("s", Type::String, &texts);
    for (position, length) in (-9..9i32).flat_map(|position| (-1..5).map(move |length| (position, length))) {
        let cut = |text: &String| {
            let units: Vec<u16> = text.encode_utf16().collect();
            let start = if position < 0 { units.len() as i32 + position } else { position.max(1) - 1 };
            let wanted = (start..start + length).filter(|_| start >= 0);
            Ok(String::from_utf16_lossy(&Vec::from_iter(wanted.filter_map(|at| units.get(at as usize).copied()))))
        };
        let text = format!("substr(s, {position}, {length})");
        assert_eq!(table.run(&text), texts.iter().map(cut).collect::<Vec<_>>(), "{text}");
    }
}

#[test]
fn reused_time_text_is_right_across_changes_of_offset() {
    let mut rng = Rng::with_seed(5);
    for (zone, change_ms) in [("America/New_York", 1_730_613_600_000i64), ("Australia/Lord_Howe", 1_728_142_200_000)] {
        let mut instants: Vec<i64> =
            (0..400).map(|_| change_ms + (rng.i64(-1 << 27..1 << 27) >> rng.u32(..27))).collect();
        instants[..300].sort();
        let texts: Vec<String> = instants.iter().map(i64::to_string).collect();
        let mut table = Table::new(texts.len(), zone).with("ts", Type::Timestamp, &texts);
        for pattern in ["yyyyMMdd", "dd Z", "dd HH", "a", "HH:mm Z", "ss", "ss.SSS"] {
            let written = instants.iter().map(|instant| {
                let mut text = Vec::new();
                TimePattern::new(pattern).unwrap().format(*instant, &table.environment.zone, &mut text);
                Ok(String::from_utf8(text).unwrap())
            });
            let expected: Vec<Cell> = written.collect();
            assert_eq!(table.run(&format!("date_format(ts, '{pattern}')")), expected, "{zone}: {pattern}");
        }
        assert_eq!(table.run("hour(ts)"), table.run("toint(substr(tostring(ts), 12, 2))"));
        assert_eq!(table.run("day(ts)"), table.run("toint(substr(tostring(ts), 9, 2))"));
    }
}

/// A mark that is a column, and not a constant, leaves the call to DataFusion.
#[test]
fn shortcuts_agree_with_datafusion() {
    let mut rng = Rng::with_seed(6);
    let text =
        |_| String::from_iter((0..rng.usize(..30)).map(|_| ["/", "/", "a", ".", "键", "longer"][rng.usize(..6)]));
    let texts = Vec::from_iter((0..300).map(text).chain(["NULL".to_owned()]));
    for mark in ["/", "a", "."] {
        let marks = vec![mark; texts.len()];
        let mut table = Table::new(texts.len(), "UTC").with("s", Type::String, &texts).with("m", Type::String, &marks);
        let parts = [-1, 1, 2, 5, 40].map(|position| format!("split_part(s, m, {position})"));
        for call in parts.into_iter().chain(["regexp_count(s, m)".to_owned()]) {
            assert_eq!(table.run(&call.replace(", m", &format!(", '{mark}'"))), table.run(&call), "{call}, {mark}");
        }
    }
}
