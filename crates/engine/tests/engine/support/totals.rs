//! An operator that sums amounts by key, in tumbling windows of event time and over the whole run.

use std::collections::BTreeMap;

use downpour_engine::dead_letter::Kind;
use downpour_engine::state::{Grouping, Panes, State, Table};
use downpour_engine::time::Tick;
use downpour_engine::{Context, DeadLetter, Operator};

use super::Row;

const WINDOW_MS: i64 = 100;

/// A window's end, a key and its sum.
pub type Total = (i64, u32, u64);

fn window_end(row: &Row) -> i64 {
    (row.time.div_euclid(WINDOW_MS) + 1) * WINDOW_MS
}

/// What [`Totals`] must write for rows of which none is late.
pub fn expected(rows: &[Row]) -> Vec<Total> {
    let mut sums = BTreeMap::new();
    rows.iter()
        .filter(|row| row.amount > 0)
        .for_each(|row| *sums.entry((window_end(row), row.key)).or_default() += row.amount);
    sums.into_iter().map(|((end, key), sum)| (end, key, sum)).collect()
}

pub struct Totals {
    windows: Panes<Vec<u64>>,
    overall: Table<Vec<u64>>,
}

impl Default for Totals {
    fn default() -> Self {
        Self { windows: Panes::new(Vec::new, Grouping::Key), overall: Table::new(Vec::new(), Grouping::Key) }
    }
}

impl Operator<Vec<(Row, i64)>, Vec<Total>> for Totals {
    fn accept(&mut self, _: usize, rows: Vec<(Row, i64)>, context: &mut Context<'_, Vec<Total>>) {
        for (row, watermark) in rows {
            if window_end(&row) <= watermark.max(context.clocks().event.time) {
                let (by, reason, record) = ("totals".into(), "closed".into(), row.time.to_string().into());
                context.reject(DeadLetter { kind: Kind::Late, by, origin: None, reason, record });
                continue;
            }
            for table in [self.windows.open(window_end(&row)), &mut self.overall] {
                let slot = table.slot(&row.key.to_be_bytes());
                table.values[slot as usize] += row.amount;
            }
        }
    }

    fn end_epoch(&mut self, tick: &Tick, context: &mut Context<'_, Vec<Total>>) {
        for end in self.windows.range(..=tick.clocks.event.time).collect::<Vec<_>>() {
            let (keys, sums) = self.windows.open(end).parts();
            let key = |slot| u32::from_be_bytes(keys.key(slot).try_into().unwrap());
            context.send(keys.slots().map(|slot| (end, key(slot), sums[slot as usize])).collect());
            self.windows.remove(end);
        }
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.windows);
        visit(&mut self.overall);
    }

    fn answer(&mut self, _: &[u8]) -> Vec<u8> {
        self.overall.values.iter().sum::<u64>().to_be_bytes().into()
    }
}
