//! RandomGen. It invents rows, and after a crash goes on from the count in the checkpoint.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::builder::{FixedSizeBinaryBuilder, StringViewBuilder};
use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int32Array, Int64Array,
    Time32SecondArray, TimestampMillisecondArray,
};
use downpour_engine::source::{Feed, Position, WorkerId};
use downpour_engine::{Guarantee, Result, Source};
use downpour_formats::{Column, Decimal, Properties, PropertyError, Type};
use fastrand::Rng;

use crate::positive;

const PARTITION: &str = "generated";
const BATCH_ROWS_MAX: u64 = 4096;
/// Numbers lie in `0..NUMBER_END`.
const NUMBER_END: i32 = 10_000;
const DAY_MS: i64 = 86_400_000;
const TIME_UNITS: &[(&str, Duration)] = &[
    ("NANOSECONDS", Duration::from_nanos(1)),
    ("MICROSECONDS", Duration::from_micros(1)),
    ("MILLISECONDS", Duration::from_millis(1)),
    ("SECONDS", Duration::from_secs(1)),
    ("MINUTES", Duration::from_secs(60)),
    ("HOURS", Duration::from_secs(3600)),
    ("DAYS", Duration::from_secs(86_400)),
];

/// Rows from a source that needs no SerDe.
#[derive(Clone, Debug)]
pub struct Rows {
    /// All of the declared columns, in order.
    pub columns: Vec<ArrayRef>,
    /// The length of each.
    pub rows: usize,
}

pub(crate) struct RandomGen {
    types: Vec<Type>,
    schedule: Option<Schedule>,
    total: Option<u64>,
    delay: Duration,
    is_first_worker: bool,
}

/// Rows spread evenly over each period, the first at its start.
#[derive(Clone, Copy)]
struct Schedule {
    rows: u128,
    period_nanos: u128,
}

impl Schedule {
    fn rows_due(self, elapsed: Duration) -> u64 {
        (elapsed.as_nanos().saturating_mul(self.rows) / self.period_nanos + 1).try_into().unwrap_or(u64::MAX)
    }

    fn time_of(self, row: u64) -> Duration {
        let nanos = u128::from(row).saturating_mul(self.period_nanos).div_ceil(self.rows);
        Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }
}

impl RandomGen {
    pub fn new(properties: &mut Properties, columns: &[Column]) -> Result<Self, PropertyError> {
        properties.set_prefix("operator.headstream.");
        let is_scheduled = properties.boolean("isSchedule")?.unwrap_or(false);
        let rows = positive(properties, "eventNumPerPeriod")?.map_or(1, NonZeroU64::get);
        let period = positive(properties, "period")?.map_or(1, NonZeroU64::get);
        let unit = properties.choice("timeUnit", TIME_UNITS)?.unwrap_or(Duration::from_secs(1));
        let schedule = Schedule { rows: rows.into(), period_nanos: unit.as_nanos() * u128::from(period) };
        Ok(Self {
            types: columns.iter().map(|column| column.ty).collect(),
            schedule: is_scheduled.then_some(schedule),
            total: properties.number("totalNumber")?.filter(|&total| total > 0),
            delay: properties.duration("delayTime")?.unwrap_or_default(),
            is_first_worker: true,
        })
    }
}

impl Source<Rows> for RandomGen {
    fn is_bounded(&self) -> bool {
        self.total.is_some()
    }

    fn guarantee(&self) -> Guarantee {
        Guarantee::ExactlyOnce
    }

    fn open(&mut self, worker: WorkerId) -> Result<()> {
        self.is_first_worker = worker.index == 0;
        Ok(())
    }

    fn run(self: Box<Self>, feed: Feed<Rows>) -> Result<()> {
        if !self.is_first_worker {
            feed.ready();
            return Ok(());
        }
        let resumed_at = feed.restored().get(PARTITION).map_or(0, |state| state.position.offset);
        let partition = feed.open(PARTITION, 0);
        feed.ready();
        if !feed.sleep(self.delay) {
            return Ok(());
        }
        let (started, mut random, mut count) = (Instant::now(), Rng::new(), resumed_at);
        let total = self.total.unwrap_or(u64::MAX);
        while count < total {
            let made = count - resumed_at;
            let mut rows = BATCH_ROWS_MAX.min(total - count);
            if let Some(schedule) = self.schedule {
                let due = schedule.rows_due(started.elapsed()).saturating_sub(made);
                if due == 0 {
                    partition.caught_up();
                    let pause = schedule.time_of(made).saturating_sub(started.elapsed());
                    if !feed.sleep(pause.max(Duration::from_millis(1))) {
                        return Ok(());
                    }
                    continue;
                }
                rows = rows.min(due);
            }
            if !partition.wait() {
                return Ok(());
            }
            count += rows;
            let (rows, now_ms) = (rows as usize, jiff::Timestamp::now().as_millisecond());
            let columns: Vec<_> = self.types.iter().map(|&ty| column(ty, rows, now_ms, &mut random)).collect();
            let bytes = columns.iter().map(|column| column.get_array_memory_size()).sum();
            partition.push(Rows { columns, rows }, bytes, Position { offset: count, ..Position::default() });
            if self.total.is_some() {
                feed.set_progress(count, total);
            }
        }
        partition.end();
        Ok(())
    }
}

fn column(ty: Type, rows: usize, now_ms: i64, random: &mut Rng) -> ArrayRef {
    let each = 0..rows;
    // Whole hundredths print briefly, and even as a FLOAT never round up to the end of the range.
    let mut hundredths = || random.i32(0..NUMBER_END * 100);
    match ty {
        Type::Boolean => Arc::new(BooleanArray::from(each.map(|_| random.bool()).collect::<Vec<_>>())),
        Type::Int => Arc::new(Int32Array::from_iter_values(each.map(|_| hundredths() / 100))),
        Type::Long => Arc::new(Int64Array::from_iter_values(each.map(|_| i64::from(hundredths() / 100)))),
        Type::Float => Arc::new(Float32Array::from_iter_values(each.map(|_| hundredths() as f32 / 100.0))),
        Type::Double => Arc::new(Float64Array::from_iter_values(each.map(|_| f64::from(hundredths()) / 100.0))),
        Type::Decimal { precision, scale } => {
            let end = 10i128.pow((u32::from(scale) + NUMBER_END.ilog10()).min(precision.into()));
            Arc::new(Decimal128Array::from_iter_values(each.map(|_| random.i128(0..end))).with_data_type(ty.arrow()))
        }
        Type::AnyDecimal => {
            let mut values = FixedSizeBinaryBuilder::with_capacity(rows, Decimal::BYTES as i32);
            for _ in each {
                let value = Decimal { unscaled: hundredths().into(), scale: 2 };
                values.append_value(value.to_bytes()).expect("a decimal has the column's width");
            }
            Arc::new(values.finish())
        }
        Type::String => {
            let mut values = StringViewBuilder::with_capacity(rows);
            each.for_each(|_| values.append_value(format!("generated{}", hundredths() / 100)));
            Arc::new(values.finish())
        }
        Type::Date => Arc::new(Date32Array::from_value(now_ms.div_euclid(DAY_MS) as i32, rows)),
        Type::Time => Arc::new(Time32SecondArray::from_value((now_ms.rem_euclid(DAY_MS) / 1000) as i32, rows)),
        Type::Timestamp => Arc::new(TimestampMillisecondArray::from_value(now_ms, rows)),
    }
}
