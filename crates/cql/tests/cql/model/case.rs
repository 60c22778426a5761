//! A query with its input, and their text.

use std::fmt::{self, Display};

use super::expr::{COLUMNS, Expr, Record};

/// Lengths of time are in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Window {
    None,
    Unbounded,
    RowsSlide(usize),
    RowsBatch(usize),
    RangeSlide(i64),
    RangeBatch(i64),
    TriggerSlide(i64),
    TriggerBatch(i64),
    Today,
    RowsSort(usize, &'static str),
    RangeSort(i64),
    Hopping { length: i64, period: i64 },
    Session(i64),
}

impl Window {
    pub fn is_sorted(self) -> bool {
        matches!(self, Window::RowsSort(..) | Window::RangeSort(_))
    }

    /// Whether rows enter it together, later than they arrive.
    pub fn is_batch(self) -> bool {
        self.has_bounds() || matches!(self, Window::RowsBatch(_) | Window::TriggerBatch(_))
    }

    pub fn has_bounds(self) -> bool {
        matches!(self, Window::RangeBatch(_) | Window::Hopping { .. } | Window::Session(_))
    }

    pub fn needs_clock(self) -> bool {
        self.has_bounds() || matches!(self, Window::RangeSlide(_) | Window::RangeSort(_))
    }
}

#[derive(Clone, Debug)]
pub struct Source {
    pub filter: Option<Expr>,
    pub window: Window,
    pub partition: Option<&'static str>,
    pub exclude_now: bool,
}

/// How a join comes by its two streams.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Streams {
    /// Two queries divide one input by its column `side`.
    Split,
    /// Each of two files is an input.
    Separate,
    /// The input is joined to itself.
    Same,
}

#[derive(Clone, Debug)]
pub struct Join {
    pub kind: &'static str,
    pub right: Source,
    pub keys: Vec<(&'static str, &'static str)>,
    pub unidirection: Option<usize>,
    pub within: Option<i64>,
    pub streams: Streams,
}

/// Select items by their places, each with whether it is descending.
pub type Order = Vec<(usize, bool)>;

/// A last select item, which numbers the rows of a step.
#[derive(Clone, Debug)]
pub struct Numbering {
    pub function: &'static str,
    pub partition: Option<usize>,
    pub order: Order,
    pub at_most: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Query {
    pub items: Vec<Expr>,
    pub source: Source,
    pub join: Option<Join>,
    pub filter: Option<Expr>,
    pub group_by: Vec<Expr>,
    /// Compares the select item at a place with a number.
    pub having: Option<(usize, &'static str, i64)>,
    pub numbering: Option<Numbering>,
    pub order_by: Order,
    pub limit: Option<usize>,
    pub emit_every: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub query: Query,
    /// A batch window that the input passes through first, in a query of its own.
    pub upstream: Option<Source>,
    /// Each is a partition.
    pub files: Vec<Vec<Record>>,
    /// How far the watermark trails, if there is event time.
    pub lag: Option<i64>,
    pub zone_hours: i64,
    pub read_bytes: usize,
    /// The threads of the run that goes to the end.
    pub threads: usize,
    pub interruptions: Vec<Interruption>,
}

/// A run that ends early.
#[derive(Clone, Copy, Debug)]
pub struct Interruption {
    pub threads: usize,
    pub after_records: u64,
    pub crashes: bool,
}

pub fn list(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The words and then the content, or nothing if there is no content.
fn clause(words: &str, content: impl IntoIterator<Item = impl Display>) -> String {
    Some(list(content, ", ")).filter(|text| !text.is_empty()).map_or(String::new(), |text| format!(" {words} {text}"))
}

fn millis(length: i64) -> String {
    format!("{length} MILLISECONDS")
}

fn keys(order: &Order, name: impl Fn(usize) -> String) -> Vec<String> {
    order.iter().map(|(item, descending)| name(*item) + if *descending { " DESC" } else { "" }).collect()
}

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.filter.iter().try_for_each(|filter| filter.fmt(f))?;
        let (body, by) = match self.window {
            Window::None => return Ok(()),
            Window::Unbounded => ("RANGE UNBOUNDED".to_owned(), String::new()),
            Window::RowsSlide(rows) => (format!("ROWS {rows} SLIDE"), String::new()),
            Window::RowsBatch(rows) => (format!("ROWS {rows} BATCH"), String::new()),
            Window::RangeSlide(length) => (format!("RANGE {} SLIDE", millis(length)), String::new()),
            Window::RangeBatch(length) => (format!("RANGE {} BATCH", millis(length)), String::new()),
            Window::TriggerSlide(length) => (format!("RANGE {} SLIDE", millis(length)), clause("TRIGGER BY", ["e"])),
            Window::TriggerBatch(length) => (format!("RANGE {} BATCH", millis(length)), clause("TRIGGER BY", ["e"])),
            Window::Today => ("RANGE TODAY day".to_owned(), String::new()),
            Window::RowsSort(rows, column) => (format!("ROWS {rows} SLIDE"), clause("SORT BY", [column])),
            Window::RangeSort(length) => (format!("RANGE {}", millis(length)), clause("SORT BY", ["e"])),
            Window::Hopping { length, period } => {
                (format!("RANGE {} SLIDE EVERY {}", millis(length), millis(period)), String::new())
            }
            Window::Session(gap) => (format!("SESSION GAP {}", millis(gap)), String::new()),
        };
        let exclude = if self.exclude_now { " EXCLUDE NOW" } else { "" };
        write!(f, "[{body}{}{by}{exclude}]", clause("PARTITION BY", self.partition))
    }
}

impl Query {
    fn from(&self) -> String {
        let Some(join) = &self.join else { return format!("s{}", self.source) };
        let [left, right] = if join.streams == Streams::Same { ["s", "s"] } else { ["s0", "s1"] };
        let [a, b] = [0, 1].map(|side| if join.unidirection == Some(side) { " UNIDIRECTION" } else { "" });
        let on = list(join.keys.iter().map(|(left, right)| format!("a.{left} = b.{right}")), " AND ");
        let rest = clause("WITHIN", join.within.map(millis)) + &clause("ON", [on]);
        format!("{left}{} a{a} {} JOIN {right}{} b{b}{rest}", self.source, join.kind, join.right)
    }
}

impl Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut items: Vec<String> =
            self.items.iter().enumerate().map(|(at, item)| format!("{item} AS c{at}")).collect();
        let written = |item: usize| self.items[item].to_string();
        items.extend(self.numbering.iter().map(|numbering| {
            let partition = clause("PARTITION BY", numbering.partition.map(written));
            let over = partition + &clause("ORDER BY", keys(&numbering.order, written));
            format!("{}() OVER ({}) AS place", numbering.function, over.trim())
        }));
        let clauses = [
            clause("WHERE", &self.filter),
            clause("GROUP BY", &self.group_by),
            clause("HAVING", self.having.map(|(item, operator, number)| format!("c{item} {operator} {number}"))),
            clause("QUALIFY place <=", self.numbering.as_ref().and_then(|numbering| numbering.at_most)),
            clause("ORDER BY", keys(&self.order_by, |item| format!("c{item}"))),
            clause("LIMIT", self.limit),
            clause("EMIT EVERY", self.emit_every.map(millis)),
        ];
        write!(f, "SELECT {}\nFROM {}{}", items.join(", "), self.from(), clauses.concat())
    }
}

impl Case {
    pub fn streams(&self) -> Option<Streams> {
        self.query.join.as_ref().map(|join| join.streams)
    }

    /// The files are `${dir}/in/0`, `${dir}/in/1` and so on.
    pub fn script(&self) -> String {
        let watermark = self.lag.map(|lag| format!("WATERMARK FOR ts AS ts - INTERVAL '{lag}' MILLISECOND"));
        let columns = list(COLUMNS.iter().map(|(name, ty)| format!("{name} {ty}")).chain(watermark), ", ");
        let input = |name: &str, path: &str| {
            let properties = format!("path = '${{dir}}/{path}', readSize = '{}'", self.read_bytes);
            format!("CREATE INPUT STREAM {name} ({columns})\n  SOURCE FileInput PROPERTIES ({properties});\n")
        };
        let split = |side| format!("INSERT INTO s{side} SELECT * FROM s WHERE side = '{}';\n", ["L", "R"][side]);
        let whole = self.upstream.as_ref().map_or(input("s", "in"), |upstream| {
            let names = list(COLUMNS.map(|(name, _)| name), ", ");
            input("raw", "in") + &format!("INSERT INTO s SELECT {names} FROM raw{upstream};\n")
        });
        let inputs = match self.streams() {
            Some(Streams::Separate) => input("s0", "in/0") + &input("s1", "in/1"),
            Some(Streams::Split) => whole + &split(0) + &split(1),
            _ => whole,
        };
        let width = self.query.items.len() + self.query.numbering.iter().count();
        let outputs = list((0..width).map(|at| format!("c{at} STRING")), ", ");
        format!(
            "SET 'timezone' = 'GMT{:+03}:00';\n{inputs}\
             CREATE OUTPUT STREAM result ({outputs}) SINK FileOutput PROPERTIES (path = '${{dir}}/out');\n\
             INSERT INTO result {};\n",
            self.zone_hours, self.query
        )
    }

    pub fn file_text(&self, index: usize) -> String {
        self.files[index].iter().map(|record| list(&record.0, ",") + "\n").collect()
    }
}

impl Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.script())?;
        (0..self.files.len()).try_for_each(|index| write!(f, "-- in/{index}\n{}", self.file_text(index)))?;
        writeln!(f, "-- {} threads, after {:?}", self.threads, self.interruptions)
    }
}
