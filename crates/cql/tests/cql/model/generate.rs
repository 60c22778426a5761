//! Random cases. They keep to queries whose rows the language fixes, so ties that matter are broken.

use fastrand::Rng;

use super::case::{Case, Interruption, Join, Numbering, Order, Query, Source, Streams, Window};
use super::expr::{Expr, Record, Value};
use super::select::Kind;

/// The part of the language that a case is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    SlidingWindows,
    BatchWindows,
    SortedWindows,
    HopsAndSessions,
    EmitEvery,
    Joins,
    JoinAggregates,
    WithinJoins,
}

struct Dice {
    rng: Rng,
    is_join: bool,
}

pub fn case(topic: Topic, seed: u64) -> Case {
    let is_join = matches!(topic, Topic::Joins | Topic::JoinAggregates | Topic::WithinJoins);
    let mut dice = Dice { rng: Rng::with_seed(seed * 16 + topic as u64), is_join };
    let query = dice.query(topic);
    let streams = query.join.as_ref().map(|join| join.streams);
    let upstream = dice.sometimes(6, |dice| {
        let length = dice.length();
        let window = dice.pick(&[Window::RangeBatch(length), Window::Session(length), Window::RowsBatch(3)]);
        Source { partition: None, ..dice.source(window) }
    });
    let counts_since_start = query.numbering.is_some() && !query.source.window.is_batch();
    let upstream = upstream.filter(|_| streams != Some(Streams::Separate) && !counts_since_start);
    let needs_time = upstream.is_some()
        || query.source.window.needs_clock()
        || query.emit_every.is_some()
        || query.numbering.is_some()
        || streams == Some(Streams::Separate)
        || query.join.as_ref().is_some_and(|join| join.right.window.needs_clock() || join.within.is_some());
    let lag = (needs_time || dice.one_in(2)).then(|| dice.pick(&[0, 0, 2, 5, 20]));
    let count = if streams == Some(Streams::Separate) { 2 } else { lag.map_or(1, |_| dice.pick(&[1, 1, 2, 3])) };
    let (start, disorder) = (dice.pick(&[0, -30, 1_709_251_199_950]), dice.pick(&[0, 3, 8, 25]));
    let rows_max = if dice.one_in(20) { 400 } else { 60 };
    let files = (0..count).map(|file| {
        let side = (streams == Some(Streams::Separate)).then(|| ["L", "R"][file]);
        dice.file(file as i64 * 1000, rows_max / count, side, start, disorder)
    });
    let files: Vec<_> = files.collect();
    let records = files.concat().len() as u64;
    let interruptions = (0..dice.pick(&[0, 0, 0, 0, 1, 3])).map(|_| Interruption {
        threads: dice.rng.usize(1..=4),
        after_records: dice.rng.u64(1..=records.div_ceil(2)),
        crashes: dice.one_in(2),
    });
    let interruptions: Vec<_> = interruptions.collect();
    // Reading byte by byte leaves time to interrupt the job.
    let read_bytes = if interruptions.is_empty() { dice.pick(&[30, 100, 400, 65_536]) } else { 1 };
    let (zone_hours, threads) = (dice.pick(&[0, 0, 8, -5]), dice.rng.usize(1..=4));
    Case { query, upstream, files, lag, zone_hours, read_bytes, threads, interruptions }
}

fn integer(value: i64) -> Expr {
    Expr::Constant(Value::Integer(value))
}

impl Dice {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    fn sometimes<T>(&mut self, one_in: u32, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.one_in(one_in).then(|| make(self))
    }

    fn or_null<T: Clone>(&mut self, one_in: u32, wrap: fn(T) -> Value, choices: &[T]) -> Value {
        if self.one_in(one_in) { Value::Null } else { wrap(self.pick(choices)) }
    }

    fn file(
        &mut self,
        first_id: i64,
        rows_max: usize,
        side: Option<&'static str>,
        start: i64,
        disorder: i64,
    ) -> Vec<Record> {
        let (mut now, rows) = (start, self.rng.usize(1..=rows_max));
        let record = |index: usize| {
            now += self.pick(&[0, 0, 0, 1, 1, 1, 2, 2, 3, 5, 8, 30]);
            let ts = now - self.sometimes(3, |dice| dice.rng.i64(0..=disorder)).unwrap_or(0);
            let e = now + self.pick(&[0, 0, 0, 0, -1, -2, -6, -15, 1, 4]);
            // An input of nothing but bad records fails its job.
            let ts = if index == 0 { Value::Integer(ts) } else { self.or_null(25, Value::Integer, &[ts]) };
            // Sums of these doubles are exact in any order.
            let odd = self.sometimes(20, |dice| dice.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]));
            Record([
                Value::Integer(first_id + index as i64),
                Value::Text(side.unwrap_or(self.pick(&["L", "R"]))),
                self.or_null(6, Value::Text, &["a", "a", "键", "longer than twelve"]),
                self.or_null(8, Value::Integer, &[0, 1, 2]),
                self.or_null(6, Value::Integer, &[-3, 0, 1, 1, 2, 2, 5, 7, i32::MAX.into(), i32::MIN.into()]),
                self.or_null(6, Value::Integer, &[0, 1, 2, 2, i64::MAX, i64::MAX - 1, i64::MIN]),
                odd.map_or(self.or_null(6, Value::Double, &[0.25, 1.0, 1.0, -2.5, 1e12]), Value::Double),
                self.or_null(6, Value::Cents, &[0, 1, 150, 150, -29_990, 9_999_999_999]),
                self.or_null(20, Value::Integer, &[(e - start) * 7_200_000]),
                self.or_null(20, Value::Integer, &[e]),
                ts,
            ])
        };
        (0..rows).map(record).collect()
    }

    /// Each divides an hour, so that its multiples are the same in every zone.
    fn length(&mut self) -> i64 {
        self.pick(&[1, 2, 3, 5, 8, 10, 20, 50])
    }

    fn sliding(&mut self) -> Window {
        let (rows, length) = (self.pick(&[1, 2, 3, 5, 12]), self.length());
        let sized = self.pick(&[Window::RowsSlide(rows), Window::RangeSlide(length), Window::TriggerSlide(length)]);
        self.pick(&[Window::None, Window::Unbounded, Window::Today, sized, sized, sized, sized, sized])
    }

    fn batch(&mut self) -> Window {
        let (rows, length) = (self.pick(&[1, 2, 3, 7]), self.length());
        let clock = Window::RangeBatch(length);
        self.pick(&[Window::RowsBatch(rows), Window::TriggerBatch(length), clock, clock])
    }

    fn rows_sort(&mut self) -> Window {
        Window::RowsSort(self.rng.usize(1..6), self.pick(&["v", "k", "d", "m", "e"]))
    }

    fn source(&mut self, window: Window) -> Source {
        let filter = self.sometimes(5, |dice| Dice { rng: dice.rng.fork(), is_join: false }.condition());
        let unordered = window.is_batch() || window.needs_clock();
        let whole = window == Window::None || window.is_sorted();
        let partition = self.sometimes(2, |dice| dice.pick(&["k", "k", "g"]));
        Source {
            filter,
            window,
            partition: partition.filter(|_| !(whole || self.is_join && unordered)),
            exclude_now: false,
        }
    }

    fn join(&mut self, topic: Topic) -> (Source, Join) {
        let streams = self.pick(&[Streams::Split, Streams::Split, Streams::Separate, Streams::Separate, Streams::Same]);
        let mut unidirection = (streams == Streams::Same || self.one_in(4)).then(|| self.rng.usize(..2));
        let mut windows = [(); 2].map(|()| if self.one_in(3) { self.batch() } else { self.sliding() });
        if topic == Topic::WithinJoins {
            (windows, unidirection) = ([Window::None; 2], None);
        } else if self.one_in(6) {
            windows = [Window::RangeBatch(self.length()); 2];
        } else if topic == Topic::Joins && unidirection.is_some() && self.one_in(4) {
            windows = [self.rows_sort(), self.sliding()];
            windows.rotate_left(self.rng.usize(..2));
        } else if topic == Topic::Joins && self.one_in(12) {
            windows = [self.rows_sort(), self.rows_sort()];
        }
        let within = (topic == Topic::WithinJoins).then(|| self.length());
        let streams = if within.is_some() && streams == Streams::Same { Streams::Split } else { streams };
        let kind = self.pick(&["INNER", "INNER", "LEFT", "RIGHT", "FULL", "CROSS"]);
        let keys: [&[_]; 5] = [&[("k", "k")], &[("k", "k")], &[("g", "l")], &[("k", "k"), ("g", "g")], &[("m", "m")]];
        let keys = if kind == "CROSS" { Vec::new() } else { self.pick(&keys).to_vec() };
        let [left, right] = windows.map(|window| self.source(window));
        (left, Join { kind, right, keys, unidirection, within, streams })
    }

    fn column(&mut self, names: &[&'static str]) -> Expr {
        Expr::Column(self.is_join.then(|| self.rng.usize(..2)), self.pick(names))
    }

    fn condition(&mut self) -> Expr {
        let operator = self.pick(&["<", "<=", "<>", ">", ">=", "="]);
        match self.rng.u8(..6) {
            0 => self.column(&["k"]).binary("<>", Expr::Constant(Value::Text("a"))),
            1 => Expr::IsNull(Box::new(self.column(&["k", "v"]))).binary("OR", self.condition()),
            2 => self.column(&["v"]).binary(operator, self.column(&["g"])),
            3 => self.column(&["id"]).binary("%", integer(3)).binary("<>", integer(0)),
            _ => self.column(&["v", "g"]).binary(operator, integer(1)),
        }
    }

    fn aggregate(&mut self) -> Expr {
        let name = self.pick(&["count", "sum", "sum", "avg", "min", "max"]);
        let argument = Box::new(match name {
            "sum" => self.column(&["v", "v", "d", "m"]),
            "avg" => self.column(&["v", "l", "d"]),
            _ => self.column(&["v", "v", "l", "d", "m", "k"]),
        });
        let condition = self.sometimes(5, Dice::condition).map(Box::new);
        Expr::Aggregate { name, distinct: self.one_in(4), argument, condition }
    }

    /// Some items, and then those that tell any two rows apart.
    fn order(&mut self, items: usize, unique: usize) -> Order {
        let some = self.rng.usize(..items);
        [some].into_iter().chain((0..unique).filter(|item| *item != some)).map(|item| (item, self.one_in(2))).collect()
    }

    fn query(&mut self, topic: Topic) -> Query {
        let (source, join) = if self.is_join {
            let (source, join) = self.join(topic);
            (source, Some(join))
        } else {
            let (length, period) = (self.length(), self.length());
            let window = match topic {
                Topic::BatchWindows => self.batch(),
                Topic::SortedWindows if self.one_in(2) => self.rows_sort(),
                Topic::SortedWindows => Window::RangeSort(length),
                Topic::HopsAndSessions if self.one_in(2) => Window::Session(length),
                Topic::HopsAndSessions => Window::Hopping { length: length + self.pick(&[0, 0, 7, 20]), period },
                Topic::EmitEvery if self.one_in(3) => Window::RangeBatch(length),
                _ => self.sliding(),
            };
            (self.source(window), None)
        };
        let kind = match topic {
            Topic::Joins | Topic::WithinJoins => Kind::Detail,
            Topic::SortedWindows => self.pick(&[Kind::Summary, Kind::Detail, Kind::Detail]),
            Topic::EmitEvery => self.pick(&[Kind::Summary, Kind::GroupedSummary, Kind::GroupedSummary]),
            _ => self.pick(&[Kind::Summary, Kind::GroupedSummary, Kind::GroupedSummary, Kind::Detail, Kind::Detail]),
        };
        let aggregates = match topic {
            Topic::Joins | Topic::WithinJoins => false,
            _ => kind != Kind::Detail || topic == Topic::JoinAggregates || self.one_in(2),
        };
        let mut query = Query {
            items: Vec::new(),
            source,
            join,
            filter: self.sometimes(3, Dice::condition),
            group_by: Vec::new(),
            having: None,
            numbering: None,
            order_by: Vec::new(),
            limit: None,
            emit_every: (topic == Topic::EmitEvery).then(|| self.length()),
        };
        if kind == Kind::GroupedSummary || (kind == Kind::Detail && aggregates && self.one_in(2)) {
            let parity = self.column(&["v"]).binary("%", integer(2));
            let second = [self.column(&["m"]), parity];
            query.group_by.push(self.column(&["k", "k", "g", "v", "l"]));
            query.group_by.extend(self.sometimes(4, |dice| dice.pick(&second)));
        }
        match kind {
            Kind::Detail if self.is_join => {
                query.items = vec![Expr::Column(Some(0), "id"), Expr::Column(Some(1), "id")]
            }
            Kind::Detail => query.items = vec![Expr::Column(None, "id")],
            _ => query.items = query.group_by.clone(),
        }
        let unique = query.items.len();
        self.items(&mut query, kind, aggregates);
        if topic != Topic::WithinJoins {
            self.endings(&mut query, kind, unique);
        }
        query
    }

    fn items(&mut self, query: &mut Query, kind: Kind, aggregates: bool) {
        let window = query.source.window;
        if kind == Kind::Detail {
            query.items.push(self.column(&["k", "g", "v", "d", "m"]));
        }
        if aggregates {
            let count = self.pick(&[Expr::CountRows, Expr::CountRows, Expr::CountRows.binary("+", integer(1))]);
            let having = (query.items.len(), self.pick(&[">", ">", "<>", "<="]), self.rng.i64(0..3));
            query.having = self.one_in(3).then_some(having);
            query.items.push(count);
            query.items.extend((0..self.rng.usize(..4)).map(|_| self.aggregate()).collect::<Vec<_>>());
        } else {
            query.having = self.sometimes(8, |dice| (0, ">", dice.rng.i64(0..9)));
        }
        let same_bounds = query.join.as_ref().is_none_or(|join| join.right.window == window);
        if window.has_bounds() && same_bounds && self.one_in(2) {
            query.items.extend([Expr::Bound(0), Expr::Bound(1)]);
        }
        let looks_back =
            !(self.is_join || window.is_sorted() || matches!(window, Window::Hopping { .. } | Window::Session(_)));
        if looks_back && kind == Kind::Detail && self.one_in(3) {
            let back = self.rng.usize(usize::from(window == Window::None)..4);
            query.items.push(Expr::Previous(back, self.pick(&["id", "k", "v"])));
        }
        if looks_back && query.emit_every.is_none() && self.one_in(12) {
            query.filter = Some(Expr::Previous(1, "g").binary("<=", Expr::Column(None, "g")));
        }
        if query.emit_every.is_some() {
            query.source.partition.take_if(|_| window.is_batch());
        } else if kind != Kind::Detail && !self.is_join && self.one_in(4) {
            query.source.exclude_now =
                matches!(window, Window::RowsSlide(_) | Window::TriggerSlide(_) | Window::Today | Window::Unbounded);
        }
    }

    /// Numbering, ORDER BY and LIMIT.
    fn endings(&mut self, query: &mut Query, kind: Kind, unique: usize) {
        let (window, items) = (query.source.window, query.items.len());
        // Detail rows of one window have an order, which a stable sort keeps.
        let tie_breaks = if kind == Kind::Detail && !self.is_join && self.one_in(2) { 0 } else { unique };
        let at_most = Some(self.rng.i64(1..4)).filter(|_| !self.one_in(4));
        if window.is_batch() && kind != Kind::Summary && query.emit_every.is_none() && self.one_in(3) {
            let function = self.pick(&["rank", "row_number"]);
            let order = self.order(items, if function == "rank" { 0 } else { unique });
            let is_key = |item: &usize| matches!(query.items[*item], Expr::Column(_, "k" | "g"));
            let partition = (0..items).find(is_key).filter(|_| self.one_in(2));
            query.numbering = Some(Numbering { function, partition, order, at_most });
        } else if window == Window::None && !self.is_join && !query.has_aggregate() && self.one_in(2) {
            query.items.extend(["g", "ts"].map(|name| Expr::Column(None, name)));
            let (partition, order) = ((!self.one_in(4)).then_some(items), vec![(items + 1, false)]);
            query.numbering = Some(Numbering { function: "row_number", partition, order, at_most });
            query.having = None;
        }
        if self.one_in(3) {
            query.order_by = self.order(items, if query.numbering.is_some() { unique } else { tie_breaks });
        }
        let is_ordered = !query.order_by.is_empty() || (tie_breaks == 0 && query.numbering.is_none());
        query.limit = self.sometimes(2, |dice| dice.rng.usize(1..4)).filter(|_| is_ordered);
        if kind == Kind::Detail && query.limit.is_none() && query.numbering.is_none() && query.having.is_none() {
            query.items.extend(self.sometimes(6, |dice| dice.column(&["v"]).binary("*", integer(2))));
        }
    }
}
