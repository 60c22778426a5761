//! Seeded rows of every type, and expressions over them.

use downpour_formats::Type;
use fastrand::Rng;

use crate::harness::Table;

const MONEY: Type = Type::Decimal { precision: 10, scale: 2 };
const WIDE: Type = Type::Decimal { precision: 38, scale: 10 };

const COLUMNS: &[(&str, Type, &[&str])] = &[
    ("b", Type::Boolean, &["true", "false"]),
    ("i", Type::Int, &["0", "1", "-1", "2", "7", "1000", "2147483647", "-2147483648"]),
    ("l", Type::Long, &["0", "-1", "3", "1709283907123", "9223372036854775807", "-9223372036854775808"]),
    ("f", Type::Float, &["0", "-0.0", "0.1", "-2.5", "3.4e38", "NaN", "Infinity"]),
    ("d", Type::Double, &["0", "0.1", "-2.5", "1e300", "4.9e-324", "NaN", "-Infinity"]),
    ("m", MONEY, &["0", "299.90", "-0.01", "99999999.99"]),
    ("w", WIDE, &["0", "1.5", "-9999999999999999999999999999.9999999999"]),
    ("n", Type::AnyDecimal, &["0", "1.50", "-3", "1e30", "1e-400", "99999999999999999999999999999999999999"]),
    (
        "s",
        Type::String,
        &["", "a", " 12 ", "键盘😀", "longer than a view holds", "2024-03-10", "2024-11-03 01:30:00", "("],
    ),
    ("dt", Type::Date, &["1970-01-01", "2024-02-29", "0001-01-01", "9999-12-31"]),
    ("t", Type::Time, &["00:00:00", "23:59:59"]),
    ("ts", Type::Timestamp, &["-1", "1710054000000", "1730613600000", "0001-01-02 00:00:00", "9999-12-30 00:00:00"]),
];

const LITERALS: &[&str] =
    &["NULL", "TRUE", "0", "2", "-1", "1000", "3L", "0.5", "1.5F", "1.10BD", "''", "'a'", "INTERVAL '1' DAY"];

#[rustfmt::skip]
const SHAPES: &[&str] = &[
    "(? + ?)", "(? - ?)", "(? * ?)", "(? / ?)", "(? % ?)", "(- ?)", "(? || ?)", "(? = ?)", "(? < ?)", "(? >= ?)",
    "(? <=> ?)", "(? AND ?)", "(? OR ?)", "(NOT ?)", "(? IS NULL)", "(? BETWEEN ? AND ?)", "(? IN (1, 2.5))",
    "(? IN (9, 8, 7, 6, 5, 4, 3, 2, 1, 0))", "(? LIKE '%a_')", "CASE WHEN ? THEN ? ELSE ? END",
    "CASE ? WHEN ? THEN ? END", "coalesce(?, ?)", "nullif(?, ?)", "greatest(?, ?, ?)", "toint(?)", "tolong(?)",
    "tofloat(?)", "todouble(?)", "todecimal(?)", "todecimal(?, ?)", "CAST(? AS DECIMAL(12, 3))", "toboolean(?)",
    "tostring(?)", "todate(?)", "totime(?)", "totimestamp(?)", "abs(?)", "round(?, ?)", "trunc(?, ?)", "ceil(?)",
    "floor(?)", "substr(?, ?, ?)", "strlength(?)", "trim(?)", "upper(?)", "year(?)", "weekofyear(?)", "hour(?)",
    "dateadd(?, ?)", "datediff(?, ?)", "from_unixtime(?)", "date_format(?, 'yyyy-MM-dd HH Z')", "sqrt(?)",
    "lpad(?, ?)", "regexp_like(?, ?)", "date_trunc('day', ?)", "gcd(?, ?)",
];

pub fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

pub fn table(rng: &mut Rng, rows: usize) -> Table {
    let zone = pick(rng, &["UTC", "GMT+08:00", "America/New_York"]);
    COLUMNS.iter().fold(Table::new(rows, zone), |table, (name, ty, values)| {
        let values: Vec<&str> = (0..rows).map(|_| if rng.u8(..6) == 0 { "NULL" } else { pick(rng, values) }).collect();
        table.with(name, *ty, &values)
    })
}

pub fn leaf(rng: &mut Rng) -> &'static str {
    if rng.u8(..4) == 0 { pick(rng, LITERALS) } else { COLUMNS[rng.usize(..COLUMNS.len())].0 }
}

/// Well-typed expressions, each made of leaves and earlier ones.
pub fn expressions(rng: &mut Rng, table: &mut Table, count: usize) -> Vec<String> {
    let mut made: Vec<String> = Vec::new();
    while made.len() < count {
        let shape = pick(rng, SHAPES);
        let attempts = std::iter::repeat_with(|| {
            let mut parts = shape.split('?');
            let first = parts.next().unwrap().to_owned();
            parts.fold(first, |text, part| {
                let earlier = rng.choice(&made).filter(|earlier| earlier.len() < 80 && rng.bool());
                text + earlier.map_or(leaf(rng), String::as_str) + part
            })
        });
        let found = attempts.take(20).find(|text| table.bind(text).is_ok());
        made.extend(found);
    }
    made
}
