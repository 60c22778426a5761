//! Answers one-off SELECTs and DRPC calls from a running job's views. Threads only copy their groups out at a cut;
//! everything else is computed on the caller's thread.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use arrow_array::ArrayRef;
use downpour_cql_expr::allowance::{self, Overdrawn};
use downpour_cql_expr::{Environment, Expr};
use downpour_cql_syntax::Diagnostic;
use downpour_cql_syntax::ast::{FromClause, Relation, StatementKind};
use downpour_engine::JobHandle;
use downpour_engine::query::{self, Cell, Cut, Queries, QueryError, Table};
use downpour_engine::state::Rows;
use downpour_formats::{Column, TextWriter, Type, nearest};
use serde_json::value::RawValue;

use crate::data::codec::{Encoder, decode};
use crate::data::{Batch, Builder, Clock, Moments, Reader, Tally, Value};
use crate::operators::Setting;
use crate::operators::candidates::{Answer, Request};
use crate::operators::finish::{finish, in_key_order};
use crate::operators::ordered::Summary;
use crate::plan::{View, one_off, pinned_keys};

type Result<T> = std::result::Result<T, QueryError>;

pub struct Views {
    /// Each with the operator that holds it.
    pub views: Vec<(View, String)>,
    pub environment: Environment,
}

/// Fails if a value could not be computed, as an answer that silently lacks a row would be wrong.
fn check(tally: &Tally) -> Result<()> {
    tally.letters.first().map_or(Ok(()), |letter| Err(QueryError::Invalid(letter.reason.clone())))
}

impl Views {
    fn find(&self, name: &str) -> Result<&(View, String)> {
        self.views.iter().find(|(view, _)| view.name == name.to_lowercase()).ok_or_else(|| {
            let names: Vec<&str> = self.views.iter().map(|(view, _)| view.name.as_str()).collect();
            let hint = nearest(name, names.iter().copied())
                .map_or(format!("the views are {}", names.join(", ")), |near| format!("did you mean \"{near}\"?"));
            QueryError::Unknown(format!("there is no view \"{name}\"; {hint}"))
        })
    }

    /// A view's columns and then its key, in the order of its windows and keys.
    fn read(
        &self,
        job: &JobHandle,
        (view, operator): &(View, String),
        request: &Request,
        timeout: Duration,
    ) -> Result<(Batch, Cut)> {
        let request = postcard::to_stdvec(request).expect("plain data serializes");
        let (answers, cut) = job.read(operator, request.into(), timeout)?;
        let mut windows = BTreeMap::<i64, Vec<Rows>>::new();
        for answer in answers {
            let answer: Answer = postcard::from_bytes(&answer).expect("this crate wrote the answer");
            answer.errors.into_iter().next().map_or(Ok(()), |why| Err(QueryError::Invalid(why)))?;
            answer.windows.into_iter().for_each(|(end, rows)| windows.entry(end).or_default().push(rows));
        }
        let (mut encoded, mut steps, mut moments) = (Vec::new(), Vec::new(), Moments::default());
        for shares in windows.values() {
            for row in in_key_order(shares) {
                encoded.push(row);
                steps.push(moments.len() as u32);
            }
            moments.push_due(0, &[], 0);
        }
        let mut tally = Tally::new("", &self.environment.zone);
        let rows = finish(
            &view.select,
            Batch::of_steps(decode(view.select.part_types(), encoded.into_iter()), steps, moments),
            &mut tally,
        );
        check(&tally).map(|()| (rows, cut))
    }

    fn table(&self, columns: &[Column], arrays: &[ArrayRef], rows: impl Iterator<Item = usize>, cut: Cut) -> Table {
        let writers: Vec<_> = arrays
            .iter()
            .zip(columns)
            .map(|(array, column)| (TextWriter::new(array, column.ty, &self.environment.zone), column.ty))
            .collect();
        let cell = |row: usize, (writer, ty): &(TextWriter, Type)| {
            let mut bytes = Vec::new();
            writer.write(row, &mut bytes);
            let text = String::from_utf8(bytes).expect("values are written as UTF-8");
            match ty {
                _ if writer.is_null(row) => Cell::Null,
                Type::Boolean => Cell::Boolean(text == "true"),
                _ if ty.is_number() && text.ends_with(|last: char| last.is_ascii_digit()) => Cell::Number(text),
                _ => Cell::Text(text),
            }
        };
        let row = |row| {
            let cells: Vec<Cell> = writers.iter().map(|writer| cell(row, writer)).collect();
            let text = |cell: &Cell| if let Cell::Number(text) | Cell::Text(text) = cell { text.len() } else { 0 };
            allowance::hold((size_of_val(&cells[..]) + cells.iter().map(text).sum::<usize>()) as u64);
            cells
        };
        let rows = rows.map(row).collect();
        Table { columns: columns.iter().map(|column| column.name.clone()).collect(), rows, cut }
    }

    /// The columns of the keys that a DRPC argument names.
    fn keys(&self, view: &View, arguments: &str) -> Result<(Vec<ArrayRef>, usize)> {
        let names = || view.key.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ");
        let misfit = |problem: String| {
            QueryError::Invalid(format!(
                "{problem}; give keys of ({}) separated by blanks, or as a JSON array",
                names()
            ))
        };
        let keys = key_texts(arguments, view.key.len())
            .map_err(|error| misfit(format!("the argument is not a JSON array of keys: {error}")))?;
        if let Some(key) = keys.iter().find(|key| key.len() != view.key.len()) {
            return Err(misfit(format!("a key of \"{}\" has {} values, not {}", view.name, view.key.len(), key.len())));
        }
        let column = |(index, column): (usize, &Column)| {
            let mut texts = Builder::new(Type::String);
            keys.iter().for_each(|key| texts.push(key[index].as_deref().map(Value::Text)));
            let read = Expr::column(0, Type::String)
                .cast(column.ty, &self.environment.zone)
                .expect("text converts to every type");
            let values = read.eval(&[texts.finish()], keys.len(), &mut Vec::new());
            match (0..keys.len()).find_map(|row| keys[row][index].as_ref().filter(|_| values.is_null(row))) {
                Some(text) => Err(misfit(format!("{text:?} is not a {}", column.ty))),
                None => Ok(values),
            }
        };
        Ok((view.key.iter().enumerate().map(column).collect::<Result<_>>()?, keys.len()))
    }
}

/// The values of each key, with `None` for NULL. Numbers keep their digits.
fn key_texts(arguments: &str, width: usize) -> serde_json::Result<Vec<Vec<Option<String>>>> {
    if !arguments.trim_start().starts_with('[') {
        let words: Vec<_> = arguments.split_whitespace().map(|word| Some(word.to_owned())).collect();
        return Ok(if width == 0 { vec![words] } else { words.chunks(width).map(<[_]>::to_vec).collect() });
    }
    let text = |value: &RawValue| match value.get().as_bytes()[0] {
        b'"' | b'n' | b'[' | b'{' => serde_json::from_str::<Option<String>>(value.get()),
        _ => Ok(Some(value.get().to_owned())),
    };
    let key = |key: &RawValue| match key.get().starts_with('[') {
        true => serde_json::from_str::<Vec<&RawValue>>(key.get())?.into_iter().map(text).collect(),
        false => Ok(vec![text(key)?]),
    };
    serde_json::from_str::<Vec<&RawValue>>(arguments)?.into_iter().map(key).collect()
}

fn encode_keys(columns: &[ArrayRef], rows: usize) -> Rows {
    let mut keys = Rows::default();
    Encoder::new(columns).keys(&Vec::from_iter(0..rows as u32), &mut keys);
    keys
}

/// Asks for these groups, each in the window with its `start`, or without one in any.
fn request_for(view: &View, groups: &[ArrayRef], count: usize, start: impl Fn(usize) -> Option<i64>) -> Request {
    let groups = encode_keys(groups, count);
    let wanted = groups.iter().enumerate().map(|(row, key)| (start(row), key.to_vec()));
    // Whether a group is among the top rows depends on all the others.
    Request { keys: (!view.select.finish.needs_whole_step()).then(|| wanted.collect()) }
}

impl Queries for Views {
    fn views(&self) -> Vec<query::View> {
        let names = |columns: &[Column]| columns.iter().map(|column| column.name.clone()).collect();
        self.views
            .iter()
            .map(|(view, _)| query::View {
                name: view.name.clone(),
                columns: names(&view.columns),
                key: names(&view.key),
            })
            .collect()
    }

    fn select(&self, job: &JobHandle, sql: &str, timeout: Duration) -> Result<Table> {
        bounded(timeout, || self.run_select(job, sql, timeout))
    }

    fn call(&self, job: &JobHandle, function: &str, arguments: &str, timeout: Duration) -> Result<Table> {
        bounded(timeout, || self.look_up(job, function, arguments, timeout))
    }
}

fn bounded(timeout: Duration, work: impl FnOnce() -> Result<Table>) -> Result<Table> {
    allowance::within(timeout, work).map_err(|overdrawn| match overdrawn {
        Overdrawn::Time => QueryError::Deadline(timeout),
        Overdrawn::Memory(why) => QueryError::Invalid(why),
    })?
}

impl Views {
    fn run_select(&self, job: &JobHandle, sql: &str, timeout: Duration) -> Result<Table> {
        let invalid = |error: Diagnostic| QueryError::Invalid(error.render("query", sql));
        let statements = downpour_cql_syntax::parse(sql).map_err(invalid)?;
        let [StatementKind::Select(query)] =
            &statements.into_iter().map(|statement| statement.kind).collect::<Vec<_>>()[..]
        else {
            return Err(QueryError::Invalid("a query is one SELECT from a view".into()));
        };
        let found = match &query.from {
            FromClause::Source(source) if let Relation::Named(name) = &source.relation => self.find(&name.text)?,
            _ => &self.views[0],
        };
        let (select, columns) = one_off(query, &found.0, &self.environment).map_err(invalid)?;
        let pinned = query.filter.as_ref().and_then(|condition| pinned_keys(condition, &found.0));
        let request = pinned.map(|(groups, count)| request_for(&found.0, &groups, count, |_| None));
        let (rows, cut) = self.read(job, found, &request.unwrap_or_default(), timeout)?;
        let mut setting = Setting {
            tally: Tally::new("", &self.environment.zone),
            clock: Clock::Wall,
            query: 0,
            is_ordered: false,
            is_placed: false,
        };
        let output = Summary::once(&select, &Batch::due(rows.columns, rows.rows, 0, 0), &mut setting);
        check(&setting.tally).map(|()| self.table(&columns, &output.columns, 0..output.rows, cut))
    }

    fn look_up(&self, job: &JobHandle, function: &str, arguments: &str, timeout: Duration) -> Result<Table> {
        let found @ (view, _) = self.find(function)?;
        let (keys, count) = self.keys(view, arguments)?;
        let (starts, groups) = keys.split_at(usize::from(view.is_windowed));
        let starts = starts.first().map(Reader::new);
        let start = |row| {
            starts
                .as_ref()
                .map(|starts| if let Some(Value::Integer(start)) = starts.get(row) { start as i64 } else { i64::MIN })
        };
        let (rows, cut) = self.read(job, found, &request_for(view, groups, count, start), timeout)?;
        let (values, found_keys) = rows.columns.split_at(view.columns.len());
        let encoded = encode_keys(found_keys, rows.rows);
        let row_of: HashMap<&[u8], usize> = encoded.iter().zip(0..).collect();
        let columns: Vec<Column> =
            view.key.iter().chain(view.values.iter().map(|&at| &view.columns[at])).cloned().collect();
        let arrays: Vec<ArrayRef> =
            found_keys.iter().chain(view.values.iter().map(|&at| &values[at])).cloned().collect();
        Ok(self.table(
            &columns,
            &arrays,
            encode_keys(&keys, count).iter().filter_map(|key| row_of.get(key).copied()),
            cut,
        ))
    }
}
