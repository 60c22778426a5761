//! Evaluates expressions over batches, and accounts for every row that is dropped on the way.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use downpour_cql_expr::{Expr, RowErrors};
use downpour_engine::dead_letter::Kind;
use downpour_engine::sample::Sample;
use downpour_engine::{Context, Data, DeadLetter};
use downpour_formats::{TextWriter, Type, Zone};

use super::{Batch, Reader};

/// The rows that one input, query or output has dropped and not yet reported.
#[derive(Clone)]
pub struct Tally {
    by: Arc<str>,
    zone: Zone,
    pub filtered: usize,
    pub letters: Vec<DeadLetter>,
}

impl Tally {
    pub fn new(by: &str, zone: &Zone) -> Self {
        Self { by: by.into(), zone: zone.clone(), filtered: 0, letters: Vec::new() }
    }

    pub fn report<O: Data>(&mut self, context: &mut Context<'_, O>) {
        context.filtered(std::mem::take(&mut self.filtered));
        self.letters.drain(..).for_each(|letter| context.reject(letter));
    }

    /// Reports, and sends the batch on unless it is empty.
    pub fn send(&mut self, batch: Batch, context: &mut Context<'_, Batch>) {
        self.report(context);
        if batch.rows > 0 {
            context.send(batch);
        }
    }

    pub fn letter(&mut self, kind: Kind, origin: Option<(String, u64)>, reason: String, record: bytes::Bytes) {
        self.letters.push(DeadLetter { kind, by: self.by.to_string(), origin, reason, record });
    }

    /// Makes a dead letter of a row: of the record that it was read from, if that is still known.
    pub fn reject(&mut self, batch: &Batch, row: usize, kind: Kind, reason: String) {
        if let Some((stamp, origins)) = batch.read().and_then(|read| Some((&read.stamp, read.origins.as_ref()?))) {
            let (line, record) = origins.locate(batch.entry(row));
            return self.letter(
                kind,
                Some((stamp.partition.to_string(), origins.number(stamp.first_line, line))),
                reason,
                record,
            );
        }
        let fields: Vec<_> = batch.columns.iter().filter_map(|column| self.text(column, row)).collect();
        self.letter(kind, None, reason, fields.join(",").into());
    }

    pub fn reject_late(&mut self, batch: &Batch, row: usize, closed: i64, arrival: i64) {
        let times = super::Builder::longs(Type::Timestamp, vec![closed, arrival]);
        let [closed, arrival] = [0, 1].map(|row| self.text(&times, row).unwrap_or_default());
        let reason = format!("its window closed at {closed}, and the watermark was at {arrival}");
        self.reject(batch, row, Kind::Late, reason);
    }

    /// The last rows of a batch, in those of its columns that anything reads.
    pub fn sample(&self, names: &[String], batch: &Batch, most: usize) -> Sample {
        let read = Vec::from_iter(names.iter().zip(&batch.columns).filter(|(_, column)| !column.data_type().is_null()));
        let cell = |column: &ArrayRef, row| self.text(column, row).filter(|_| column.is_valid(row));
        let row = |row| read.iter().map(|(_, column)| cell(column, row)).collect();
        let rows = (batch.rows.saturating_sub(most)..batch.rows).map(row).collect();
        Sample { columns: read.iter().map(|&(name, _)| name.clone()).collect(), rows }
    }

    fn text(&self, column: &ArrayRef, row: usize) -> Option<String> {
        let mut text = Vec::new();
        TextWriter::new(column, Type::from_arrow(column.data_type())?, &self.zone).write(row, &mut text);
        String::from_utf8(text).ok()
    }

    /// Makes dead letters of the rows that failed, and returns the others.
    pub fn survivors(&mut self, batch: &Batch, errors: RowErrors) -> Vec<u32> {
        let mut failed = vec![false; batch.rows];
        for (row, reason) in errors {
            if !std::mem::replace(&mut failed[row], true) {
                self.reject(batch, row, Kind::Bad, reason);
            }
        }
        (0..batch.rows as u32).filter(|&row| !failed[row as usize]).collect()
    }

    /// A batch of the expressions' values, without the rows for which one fails.
    pub fn project(&mut self, batch: &Batch, exprs: &[Expr]) -> Batch {
        self.project_guarded(batch, exprs, None)
    }

    /// As [`Tally::project`], but the expressions in `guard` can only fail rows for which the first of them is true.
    pub fn project_guarded(&mut self, batch: &Batch, exprs: &[Expr], guard: Option<Range<usize>>) -> Batch {
        let (columns, errors) = Self::evaluate(batch, exprs, guard);
        let projected = batch.with_columns(columns);
        if errors.is_empty() { projected } else { projected.take(self.survivors(batch, errors)) }
    }

    pub fn evaluate(batch: &Batch, exprs: &[Expr], guard: Option<Range<usize>>) -> (Vec<ArrayRef>, RowErrors) {
        let (mut columns, mut errors) = (Vec::<ArrayRef>::new(), RowErrors::new());
        for expr in exprs {
            let mut failures = RowErrors::new();
            let column = expr.eval(&batch.columns, batch.rows, &mut failures);
            let passed = guard.as_ref().filter(|guard| guard.contains(&columns.len()));
            let passed = passed.and_then(|guard| columns.get(guard.start)).map(Reader::new);
            errors.extend(failures.into_iter().filter(|(row, _)| passed.as_ref().is_none_or(|is| is.is_true(*row))));
            columns.push(column);
        }
        (columns, errors)
    }

    /// The rows for which a condition is true, or `None` if that is all of them.
    pub fn passing(&mut self, batch: &Batch, condition: &Expr) -> Option<Vec<u32>> {
        let mut errors = RowErrors::new();
        let result = condition.eval(&batch.columns, batch.rows, &mut errors);
        let result = result.as_boolean();
        let passed = result.nulls().map_or_else(|| result.values().clone(), |nulls| nulls.inner() & result.values());
        let computed = if errors.is_empty() { batch.rows } else { self.survivors(batch, errors).len() };
        let count = passed.count_set_bits();
        self.filtered += computed - count;
        (count < batch.rows).then(|| passed.set_indices_u32().collect())
    }

    pub fn filter(&mut self, batch: Batch, condition: Option<&Expr>) -> Batch {
        match condition.and_then(|condition| self.passing(&batch, condition)) {
            Some(rows) => batch.take(rows),
            None => batch,
        }
    }
}
