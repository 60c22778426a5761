//! Windows and durations.

use super::{Parsed, Parser};
use crate::ast::{Window, WindowKind};
use crate::{Diagnostic, Span, TokenKind};

const UNITS: &[(&str, &str, i64)] = &[
    ("DAYS", "DAY", 86_400_000),
    ("HOURS", "HOUR", 3_600_000),
    ("MINUTES", "MINUTE", 60_000),
    ("SECONDS", "SECOND", 1_000),
    ("MILLISECONDS", "MILLISECOND", 1),
];

/// About a thousand years, which leaves room to add durations to times without overflow.
const DURATION_MS_MAX: i64 = 365_000 * 86_400_000;

impl Parser<'_> {
    pub(super) fn window(&mut self) -> Parsed<Option<Window>> {
        let start = self.span();
        if !self.eat("[") {
            return Ok(None);
        }
        let kind = self.window_kind()?;
        let partition_by = self.clause("PARTITION BY", |parser| parser.list(Self::expression))?.unwrap_or_default();
        let sort_by = self.clause("SORT BY", Self::expression)?;
        let trigger_by = self.clause("TRIGGER BY", Self::expression)?;
        let exclude_now = self.spanned_clause("EXCLUDE NOW", |_| Ok(()))?.map(|clause| clause.span);
        if ["PARTITION", "SORT", "TRIGGER"].iter().any(|word| self.is(0, word)) {
            return Err(self
                .expected("\"]\"")
                .hint("the order in a window is PARTITION BY, SORT BY, TRIGGER BY, EXCLUDE NOW"));
        }
        self.expect("]")?;
        Ok(Some(Window { kind, partition_by, sort_by, trigger_by, exclude_now, span: self.since(start) }))
    }

    fn window_kind(&mut self) -> Parsed<WindowKind> {
        if self.eat("ROWS") {
            let count = self.positive("the number of rows")?;
            let batch = self.batch_or_slide().ok_or_else(|| self.expected("SLIDE or BATCH"))?;
            return Ok(WindowKind::Rows { count, batch });
        }
        if self.eat_phrase("SESSION GAP")? {
            return Ok(WindowKind::Session { gap_ms: self.duration()? });
        }
        if !self.eat("RANGE") {
            return Err(self.expected("ROWS, RANGE or SESSION"));
        }
        if self.eat("UNBOUNDED") {
            self.batch_or_slide();
            return Ok(WindowKind::Unbounded);
        }
        if self.eat("TODAY") {
            return self.expression().map(WindowKind::Today);
        }
        let length_ms = self.duration()?;
        let batch = self.batch_or_slide().unwrap_or(false);
        if !batch && self.eat("EVERY") {
            return Ok(WindowKind::Hopping { length_ms, period_ms: self.duration()? });
        }
        Ok(WindowKind::Range { length_ms, batch })
    }

    fn batch_or_slide(&mut self) -> Option<bool> {
        if self.eat("BATCH") { Some(true) } else { self.eat("SLIDE").then_some(false) }
    }

    /// A positive duration such as `1 DAY 6 HOURS` or `INTERVAL '30' HOUR`, in milliseconds.
    pub(super) fn duration(&mut self) -> Parsed<i64> {
        let start = self.span();
        let total = if self.eat("INTERVAL") { self.interval()? } else { self.duration_terms()? };
        if total <= 0 {
            return Err(Diagnostic::new(self.since(start), "a duration must be longer than zero"));
        }
        Ok(total)
    }

    fn duration_terms(&mut self) -> Parsed<i64> {
        let start = self.span();
        if self.kind(0) != Some(TokenKind::Number) {
            return Err(self.expected("a duration such as 10 SECONDS"));
        }
        let (mut total, mut last_unit) = (0, i64::MAX);
        while self.kind(0) == Some(TokenKind::Number) {
            let (count, unit) = (self.whole_number()?, self.unit()?);
            if unit >= last_unit {
                return Err(Diagnostic::new(self.since(start), "the units of a duration must go from large to small")
                    .hint("write it like 1 HOUR 30 MINUTES"));
            }
            total += i128::from(count) * i128::from(unit);
            last_unit = unit;
        }
        self.bounded(total, start)
    }

    /// What follows `INTERVAL`: `'5' SECOND`, `5 SECONDS` or `'5 seconds'`.
    pub(super) fn interval(&mut self) -> Parsed<i64> {
        let Some(text) = self.optional_text()? else { return self.duration_terms() };
        let malformed = || {
            Diagnostic::new(text.span, format!("\"{}\" is not a whole number of time units", text.written))
                .hint("write it like INTERVAL '500' MILLISECOND")
        };
        let (count, unit) = match text.value.trim().split_once(' ') {
            Some((count, unit)) => (count, unit_ms(unit.trim()).ok_or_else(malformed)?),
            None => (text.value.trim(), self.unit()?),
        };
        let count: i64 = count.parse().map_err(|_| malformed())?;
        self.bounded(i128::from(count) * i128::from(unit), text.span)
    }

    fn bounded(&self, milliseconds: i128, start: Span) -> Parsed<i64> {
        let fits = milliseconds.abs() <= DURATION_MS_MAX.into();
        fits.then_some(milliseconds as i64)
            .ok_or_else(|| Diagnostic::new(self.since(start), "a duration may be at most 365000 days"))
    }

    fn unit(&mut self) -> Parsed<i64> {
        let unit = UNITS.iter().find(|(plural, singular, _)| self.eat(plural) || self.eat(singular));
        unit.map(|unit| unit.2).ok_or_else(|| self.expected("DAYS, HOURS, MINUTES, SECONDS or MILLISECONDS"))
    }
}

fn unit_ms(word: &str) -> Option<i64> {
    let is = |name: &str| name.eq_ignore_ascii_case(word);
    UNITS.iter().find(|(plural, singular, _)| is(plural) || is(singular)).map(|unit| unit.2)
}
