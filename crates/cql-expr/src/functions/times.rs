//! Functions of dates and times. They take the time types or their text, and use the configured zone.

use std::ops::Range;

use arrow_array::ArrayRef;
use downpour_cql_syntax::Diagnostic;
use downpour_formats::{TimePattern, Type, Zone, text};
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};

use super::{Builtin, Call, builtin, conversion};
use crate::batch::{Batch, Miss, Outcome};
use crate::bind::Bound;
use crate::cast::{DAY_MILLIS, narrow};
use crate::coerce::{is_integer, is_time};
use crate::value::{Cell, Value};

pub(super) const BUILTINS: &[Builtin] = &[
    builtin("current_date", "", |call| clock(call, Type::Date)),
    builtin("current_time", "", |call| clock(call, Type::Time)),
    builtin("current_timestamp", "", |call| clock(call, Type::Timestamp)),
    builtin("currenttimemillis", "", |call| clock(call, Type::Long)),
    builtin("date_format", "time, pattern", date_format),
    builtin("dateadd", "date, days", |call| add_days(call, 1)),
    builtin("datediff", "date, earlier_date", datediff),
    builtin("datesub", "date, days", |call| add_days(call, -1)),
    builtin("day", "date", |call| calendar_field(call, |date| date.day().into())),
    builtin("dayofmonth", "date", |call| calendar_field(call, |date| date.day().into())),
    builtin("from_unixtime", "seconds, pattern?", from_unixtime),
    builtin("hour", "time", |call| clock_field(call, |seconds| seconds / 3600)),
    builtin("minute", "time", |call| clock_field(call, |seconds| seconds / 60 % 60)),
    builtin("month", "date", |call| calendar_field(call, |date| date.month().into())),
    builtin("now", "", |call| clock(call, Type::Timestamp)),
    builtin("second", "time", |call| clock_field(call, |seconds| seconds % 60)),
    builtin("todate", "text, pattern?", |call| read(call, Type::Date)),
    builtin("today", "", |call| clock(call, Type::Date)),
    builtin("totime", "text", |call| read(call, Type::Time)),
    builtin("totimestamp", "text, pattern?", |call| read(call, Type::Timestamp)),
    builtin("weekofyear", "date", |call| calendar_field(call, |date| date.iso_week_date().week().into())),
    builtin("year", "date", |call| calendar_field(call, |date| date.year().into())),
];

/// A value of any time type. Text is judged value by value.
#[derive(Clone, Copy)]
enum Moment {
    Day(i64),
    Clock(i64),
    Instant(i64),
}

impl Moment {
    fn parse(text: &str, zone: &Zone) -> Option<Moment> {
        let bytes = text.as_bytes();
        // Digits alone are not taken for epoch milliseconds, or '20240301' would be in 1970.
        if !text.contains(':') {
            return text::parse_date(bytes).map(|days| Moment::Day(days.into()));
        }
        let clock = text::parse_time(bytes).map(|seconds| Moment::Clock(seconds.into()));
        clock.or_else(|| text::parse_timestamp(bytes, zone).map(Moment::Instant))
    }
}

/// Reads an argument as moments; an integer is epoch milliseconds.
fn moments<'a>(value: &'a Value, zone: &'a Zone) -> impl Fn(usize) -> Outcome<Moment> {
    let is_text = value.ty == Type::String;
    let (strings, numbers) = (is_text.then(|| value.strings()), (!is_text).then(|| value.integers()));
    let typed = match value.ty {
        Type::Date => Moment::Day,
        Type::Time => Moment::Clock,
        _ => Moment::Instant,
    };
    move |row| match numbers {
        Some(numbers) => Ok(typed(numbers(row))),
        None => strings.and_then(|strings| Moment::parse(strings(row), zone)).ok_or(Miss::Null),
    }
}

/// A zone's clock. It remembers between which two changes of offset the last instant lay.
struct LocalClock<'a> {
    zone: &'a Zone,
    offset_ms: i64,
    holds: Range<i64>,
}

impl<'a> LocalClock<'a> {
    fn new(zone: &'a Zone) -> Self {
        match zone.fixed_offset_millis() {
            Some(offset_ms) => LocalClock { zone, offset_ms, holds: i64::MIN..i64::MAX },
            None => LocalClock { zone, offset_ms: 0, holds: 0..0 },
        }
    }

    fn local_ms(&mut self, epoch_ms: i64) -> i64 {
        if !self.holds.contains(&epoch_ms) {
            // Text shows offsets in whole minutes, and the fields must agree with the text.
            self.offset_ms = self.zone.offset_millis_at(epoch_ms) / 60_000 * 60_000;
            self.holds = self.era(epoch_ms.div_euclid(1000)).unwrap_or(0..0);
        }
        epoch_ms.saturating_add(self.offset_ms)
    }

    fn era(&self, second: i64) -> Option<Range<i64>> {
        let rules = self.zone.time_zone();
        let start = rules.preceding(Timestamp::from_second(second + 1).ok()?).next();
        let end = rules.following(Timestamp::from_second(second).ok()?).next();
        let millis = |change: jiff::tz::TimeZoneTransition| change.timestamp().as_millisecond();
        Some(start.map_or(i64::MIN, millis)..end.map_or(i64::MAX, millis))
    }

    /// The instants around `epoch_ms` at which the clock shows the same whole number of `unit_ms`.
    fn same_reading(&mut self, epoch_ms: i64, unit_ms: i64) -> Range<i64> {
        let start = epoch_ms.saturating_sub(self.local_ms(epoch_ms).rem_euclid(unit_ms));
        start.max(self.holds.start)..start.saturating_add(unit_ms).min(self.holds.end)
    }

    fn day(&mut self, moment: Moment) -> Outcome<i64> {
        match moment {
            Moment::Day(days) => Ok(days),
            Moment::Clock(_) => Err(Miss::Null),
            Moment::Instant(epoch_ms) => Ok(self.local_ms(epoch_ms).div_euclid(DAY_MILLIS)),
        }
    }
}

impl Call<'_> {
    fn date(&mut self, index: usize) -> Result<(), Diagnostic> {
        let accepts = |ty| matches!(ty, Type::String | Type::Date | Type::Timestamp);
        self.expect(index, "a DATE, a TIMESTAMP or the text of one", Type::Timestamp, accepts)
    }

    /// The second argument, if there is one.
    fn pattern(&self) -> Result<Option<TimePattern>, Diagnostic> {
        let Some(arg) = self.args.get(1) else { return Ok(None) };
        let text = arg.constant_text().ok_or_else(|| {
            Diagnostic::new(self.spans[1], format!("the pattern of {} must be a constant string", self.name))
                .hint("write one like 'yyyy-MM-dd HH:mm:ss'")
        })?;
        TimePattern::new(text).map(Some).map_err(|why| Diagnostic::new(self.spans[1], why))
    }
}

fn clock(call: Call, ty: Type) -> Bound {
    let read = call.operation(|batch| i64::array(vec![Timestamp::now().as_millisecond(); batch.rows], None, batch.ty));
    let now = read.volatile(true).apply(if ty == Type::Long { ty } else { Type::Timestamp }, Vec::new());
    Ok(now.widen(ty, call.zone))
}

fn read(mut call: Call, ty: Type) -> Bound {
    let Some(pattern) = call.pattern()? else { return conversion(call, ty) };
    call.string(0)?;
    let zone = call.zone.clone();
    call.total(ty, move |batch| {
        let strings = batch.args[0].strings();
        match ty {
            Type::Date => batch.map(|row| pattern.parse_date(strings(row).as_bytes()).ok_or(Miss::Null)),
            _ => batch.map(|row| pattern.parse(strings(row).as_bytes(), &zone).ok_or(Miss::Null)),
        }
    })
}

fn calendar_field(mut call: Call, field: fn(Date) -> i32) -> Bound {
    call.date(0)?;
    let zone = call.zone.clone();
    call.total(Type::Int, move |batch| {
        let (moment, mut clock) = (moments(&batch.args[0], &zone), LocalClock::new(&zone));
        let mut last = (i64::MIN, Err(Miss::Null));
        batch.map(|row| {
            let day = clock.day(moment(row)?)?;
            if day != last.0 {
                let date = Date::constant(1970, 1, 1).checked_add(SignedDuration::from_hours(day * 24));
                last = (day, date.map(field).or(Err(Miss::Null)));
            }
            last.1
        })
    })
}

fn clock_field(mut call: Call, field: fn(i64) -> i64) -> Bound {
    call.expect(0, "a TIME, a TIMESTAMP or the text of one", Type::Timestamp, |ty| ty == Type::String || is_time(ty))?;
    let zone = call.zone.clone();
    call.total(Type::Int, move |batch| {
        let (moment, mut clock) = (moments(&batch.args[0], &zone), LocalClock::new(&zone));
        batch.map(|row| match moment(row)? {
            Moment::Day(_) => Err(Miss::Null),
            Moment::Clock(seconds) => Ok(field(seconds) as i32),
            Moment::Instant(epoch_ms) => Ok(field(clock.local_ms(epoch_ms).rem_euclid(DAY_MILLIS) / 1000) as i32),
        })
    })
}

fn datediff(mut call: Call) -> Bound {
    call.date(0)?;
    call.date(1)?;
    let zone = call.zone.clone();
    call.checked(Type::Int, move |batch| {
        let (later, earlier) = (moments(&batch.args[0], &zone), moments(&batch.args[1], &zone));
        let (mut later_clock, mut earlier_clock) = (LocalClock::new(&zone), LocalClock::new(&zone));
        batch.map(|row| narrow::<i32>(later_clock.day(later(row)?)? - earlier_clock.day(earlier(row)?)?))
    })
}

/// Moves by days of the calendar, so the time of day stays the same across a change of offset.
fn add_days(mut call: Call, sign: i128) -> Bound {
    call.date(0)?;
    call.integer(1)?;
    let zone = call.zone.clone();
    call.checked(Type::String, move |batch| {
        let (moment, counts) = (moments(&batch.args[0], &zone), batch.args[1].integers());
        batch.map_text(|row, column| {
            let days = sign * i128::from(counts(row));
            match moment(row)? {
                Moment::Clock(_) => return Err(Miss::Null),
                Moment::Day(day) => {
                    let day = narrow(i128::from(day) + days)?;
                    column.write(|out| text::write_date(day, out));
                }
                Moment::Instant(epoch_ms) => {
                    let local_ms = i128::from(epoch_ms) + i128::from(zone.offset_millis_at(epoch_ms));
                    let moved = zone.instant_of_local(narrow(local_ms + days * i128::from(DAY_MILLIS))?);
                    column.write(|out| text::write_timestamp(if days == 0 { epoch_ms } else { moved }, &zone, out));
                }
            }
            Ok(())
        })
    })
}

fn from_unixtime(mut call: Call) -> Bound {
    call.expect(0, "epoch seconds or a TIMESTAMP", Type::Long, |ty| is_integer(ty) || ty == Type::Timestamp)?;
    let usual = || TimePattern::new("yyyy-MM-dd HH:mm:ss").expect("the default pattern is valid");
    let writer = Writer::new(call.pattern()?.unwrap_or_else(usual), call.zone);
    let unit_ms = if call.args[0].ty == Type::Timestamp { 1 } else { 1000 };
    call.checked(Type::String, move |batch| {
        let values = batch.args[0].integers();
        writer.write(batch, |row| values(row).checked_mul(unit_ms).ok_or(Miss::Overflow))
    })
}

fn date_format(mut call: Call) -> Bound {
    if call.args[1].constant_text().is_some_and(|pattern| pattern.contains('%')) {
        return call.delegate();
    }
    let accepts = |ty| ty == Type::String || is_time(ty) || is_integer(ty);
    call.expect(0, "a time, the text of one or epoch milliseconds", Type::Timestamp, accepts)?;
    let writer = Writer::new(call.pattern()?.expect("there are two arguments"), call.zone);
    call.total(Type::String, move |batch| {
        let moment = moments(&batch.args[0], &writer.zone);
        writer.write(batch, |row| match moment(row)? {
            Moment::Day(days) => Ok(writer.zone.instant_of_local(days * DAY_MILLIS)),
            Moment::Clock(seconds) => Ok(writer.zone.instant_of_local(seconds * 1000)),
            Moment::Instant(epoch_ms) => Ok(epoch_ms),
        })
    })
}

/// Writes instants by a pattern. Rows of a stream are close in time, so most reuse the text of the last.
struct Writer {
    pattern: TimePattern,
    zone: Zone,
    /// The smallest unit that the pattern may show.
    unit_ms: i64,
}

impl Writer {
    fn new(pattern: TimePattern, zone: &Zone) -> Writer {
        Writer { unit_ms: pattern.unit_millis(), pattern, zone: zone.clone() }
    }

    fn write(&self, batch: &mut Batch, instant: impl Fn(usize) -> Outcome<i64>) -> ArrayRef {
        let mut clock = LocalClock::new(&self.zone);
        let (mut written_row, mut same_text) = (0, 0..0);
        batch.map_text(|row, column| {
            let epoch_ms = instant(row)?;
            if same_text.contains(&epoch_ms) {
                column.repeat(written_row);
            } else {
                column.write(|out| self.pattern.format(epoch_ms, &self.zone, out));
                (written_row, same_text) = (row, clock.same_reading(epoch_ms, self.unit_ms));
            }
            Ok(())
        })
    }
}
