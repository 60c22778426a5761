//! Values, rows, and the few expressions that the random queries use.

use std::cmp::Ordering;
use std::fmt;

use downpour_formats::text;

/// NULL sorts lowest. Values of different types never meet.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Cents(i64),
    Double(f64),
    Text(&'static str),
}

impl Value {
    /// NaN is the only value that is not equal to itself, and sorts highest.
    pub fn order(&self, other: &Value) -> Ordering {
        let is_nan = |value: &Value| matches!(value, Value::Double(value) if value.is_nan());
        self.partial_cmp(other).unwrap_or_else(|| is_nan(self).cmp(&is_nan(other)))
    }

    pub fn integer(&self) -> Option<i64> {
        if let Value::Integer(value) = self { Some(*value) } else { None }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null => Ok(()),
            Value::Boolean(value) => value.fmt(f),
            Value::Integer(value) => value.fmt(f),
            Value::Cents(cents) => write!(f, "{:.2}", *cents as f64 / 100.0),
            Value::Double(value) => {
                let mut written = Vec::new();
                text::write_double(*value, &mut written);
                String::from_utf8_lossy(&written).fmt(f)
            }
            Value::Text(text) => text.fmt(f),
        }
    }
}

/// The columns of every input. `e` is a time near the event time `ts`, and `day` one that crosses many midnights.
pub const COLUMNS: [(&str, &str); 11] = [
    ("id", "INT"),
    ("side", "STRING"),
    ("k", "STRING"),
    ("g", "INT"),
    ("v", "INT"),
    ("l", "LONG"),
    ("d", "DOUBLE"),
    ("m", "DECIMAL(10, 2)"),
    ("day", "LONG"),
    ("e", "LONG"),
    ("ts", "LONG"),
];

#[derive(Clone, Debug)]
pub struct Record(pub [Value; COLUMNS.len()]);

impl Record {
    pub fn get(&self, name: &str) -> &Value {
        &self.0[COLUMNS.iter().position(|(known, _)| *known == name).unwrap()]
    }
}

/// A record on its way through a query.
#[derive(Clone, Copy)]
pub struct Arrival<'a> {
    pub record: &'a Record,
    /// Its place among all arrivals.
    pub number: usize,
    pub ts: i64,
    /// That of its own partition.
    pub watermark: i64,
}

impl Arrival<'_> {
    pub fn time(&self) -> i64 {
        self.ts.max(self.watermark)
    }
}

/// What a window holds, or what a join makes of two such rows.
#[derive(Clone)]
pub struct Row<'a> {
    pub sides: [Option<Arrival<'a>>; 2],
    /// The window's rows when this one entered, ending with itself.
    pub window: Vec<&'a Record>,
}

impl<'a> Row<'a> {
    pub fn of(arrival: Arrival<'a>) -> Self {
        Row { sides: [Some(arrival), None], window: Vec::new() }
    }

    pub fn arrival(&self) -> Arrival<'a> {
        self.sides[0].unwrap()
    }

    pub fn identity(&self) -> [Option<usize>; 2] {
        self.sides.map(|side| side.map(|arrival| arrival.number))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// The side is that of a join.
    Column(Option<usize>, &'static str),
    Constant(Value),
    Previous(usize, &'static str),
    /// `window_start` or `window_end`.
    Bound(usize),
    Binary(Box<Expr>, &'static str, Box<Expr>),
    IsNull(Box<Expr>),
    CountRows,
    Aggregate {
        name: &'static str,
        distinct: bool,
        argument: Box<Expr>,
        condition: Option<Box<Expr>>,
    },
}

/// What an expression can see.
pub struct Context<'r, 'a> {
    pub row: &'r Row<'a>,
    pub group: &'r [&'r Row<'a>],
    pub bounds: [i64; 2],
}

impl Expr {
    pub fn binary(self, operator: &'static str, right: Expr) -> Expr {
        Expr::Binary(Box::new(self), operator, Box::new(right))
    }

    /// Whether it or a part of it outside aggregates passes the test.
    pub fn has(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        test(self)
            || match self {
                Expr::Binary(left, _, right) => left.has(test) || right.has(test),
                Expr::IsNull(operand) => operand.has(test),
                _ => false,
            }
    }

    pub fn has_aggregate(&self) -> bool {
        self.has(&|part| matches!(part, Expr::CountRows | Expr::Aggregate { .. }))
    }

    pub fn of(&self, row: &Row) -> Value {
        self.eval(&Context { row, group: &[], bounds: [0; 2] }).unwrap()
    }

    pub fn holds(&self, row: &Row) -> bool {
        self.of(row) == Value::Boolean(true)
    }

    /// `None` if the value does not fit its type.
    pub fn eval(&self, context: &Context) -> Option<Value> {
        let row = context.row;
        Some(match self {
            Expr::Column(side, name) => {
                row.sides[side.unwrap_or(0)].map_or(Value::Null, |arrival| arrival.record.get(name).clone())
            }
            Expr::Constant(value) => value.clone(),
            Expr::Previous(back, name) => {
                row.window.iter().rev().nth(*back).map_or(Value::Null, |record| record.get(name).clone())
            }
            Expr::Bound(which) => Value::Integer(context.bounds[*which]),
            Expr::Binary(left, operator, right) => apply(left.eval(context)?, operator, right.eval(context)?)?,
            Expr::IsNull(operand) => Value::Boolean(operand.eval(context)? == Value::Null),
            Expr::CountRows => Value::Integer(context.group.len() as i64),
            Expr::Aggregate { name, distinct, argument, condition } => {
                let rows = context.group.iter().filter(|row| condition.as_ref().is_none_or(|test| test.holds(row)));
                let mut values: Vec<Value> = rows.map(|row| argument.of(row)).filter(|v| *v != Value::Null).collect();
                values.sort_by(Value::order);
                values.dedup_by(|a, b| *distinct && a.order(b).is_eq());
                aggregate(name, &values)
            }
        })
    }
}

/// `+` is used on LONGs that are far from the limit, and `*` on INTs.
pub fn apply(left: Value, operator: &str, right: Value) -> Option<Value> {
    let decisive = Value::Boolean(operator == "OR");
    Some(match (&left, operator, &right) {
        (_, "AND" | "OR", _) if left == decisive || right == decisive => decisive,
        (Value::Null, ..) | (.., Value::Null) => Value::Null,
        (_, "AND" | "OR", _) => left,
        (Value::Integer(a), "+", Value::Integer(b)) => Value::Integer(a + b),
        (Value::Integer(a), "*", Value::Integer(b)) => Value::Integer(i32::try_from(a * b).ok()?.into()),
        (Value::Integer(a), "%", Value::Integer(b)) => Value::Integer(a % b),
        _ => Value::Boolean(match left.order(&right) {
            Ordering::Less => operator.contains('<'),
            Ordering::Equal => operator.contains('='),
            Ordering::Greater => operator.contains('>'),
        }),
    })
}

/// The values are sorted, and none is NULL.
fn aggregate(name: &str, values: &[Value]) -> Value {
    let divisor = if name == "avg" { values.len() } else { 1 };
    let exact = |value: &Value| if let Value::Integer(n) | Value::Cents(n) = value { i128::from(*n) } else { 0 };
    let whole = || (values.iter().map(exact).sum::<i128>() / divisor as i128) as i64;
    match (name, values) {
        ("count", _) => Value::Integer(values.len() as i64),
        (_, []) => Value::Null,
        ("min", [least, ..]) => least.clone(),
        ("max", [.., most]) => most.clone(),
        (_, [Value::Integer(_), ..]) => Value::Integer(whole()),
        (_, [Value::Cents(_), ..]) => Value::Cents(whole()),
        _ => {
            let sum = values.iter().fold(0.0, |sum, value| if let Value::Double(x) = value { sum + x } else { sum });
            Value::Double(sum / divisor as f64)
        }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Expr::Column(side, name) => write!(f, "{}{name}", side.map_or("", |side| ["a.", "b."][side])),
            Expr::Constant(Value::Text(text)) => write!(f, "'{text}'"),
            Expr::Constant(value) => value.fmt(f),
            Expr::Previous(back, name) => write!(f, "previous({back}, {name})"),
            Expr::Bound(which) => ["window_start", "window_end"][*which].fmt(f),
            Expr::Binary(left, operator, right) => write!(f, "({left} {operator} {right})"),
            Expr::IsNull(operand) => write!(f, "({operand} IS NULL)"),
            Expr::CountRows => "count(*)".fmt(f),
            Expr::Aggregate { name, distinct, argument, condition } => {
                let condition = condition.as_ref().map(|condition| format!(", {condition}")).unwrap_or_default();
                write!(f, "{name}({}{argument}{condition})", if *distinct { "DISTINCT " } else { "" })
            }
        }
    }
}
