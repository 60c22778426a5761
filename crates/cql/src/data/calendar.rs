//! The job's clocks as queries see them, and the boundaries of windows.

use downpour_engine::time::{Clocks, Mark, Tick};
use downpour_formats::{Type, Zone};

/// Event times run from the year 1 to the year 9999, so that no sum of a time and a length overflows.
pub const TIME_MIN: i64 = -62_135_596_800_000;
pub const TIME_MAX: i64 = 253_402_300_799_999;

const HOUR: i64 = 3_600_000;
/// 2020-01-01, which fixes the offset that short periods are counted from.
const REFERENCE_TIME: i64 = 1_577_836_800_000;

/// Which clock a stream's windows follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Wall,
    /// With the type of the event-time column.
    Event(Type),
}

impl Clock {
    /// The type of `window_start` and `window_end`.
    pub fn ty(self) -> Type {
        if let Self::Event(ty) = self { ty } else { Type::Timestamp }
    }

    /// Every row before this has come. Once the input has ended it is [`Mark::END`].
    pub fn mark(self, clocks: &Clocks) -> Mark {
        if self == Self::Wall && clocks.event != Mark::END { Mark::after(clocks.wall) } else { clocks.event }
    }

    pub fn time(self, clocks: &Clocks) -> i64 {
        self.mark(clocks).time.max(TIME_MIN)
    }

    /// Where time really stands at a tick. At the end of input, later windows close but no more time passes.
    pub fn reached(self, tick: &Tick) -> i64 {
        match self {
            Self::Wall => tick.clocks.wall,
            Self::Event(_) if tick.clocks.event == Mark::END => tick.latest_event.max(TIME_MIN),
            Self::Event(_) => self.time(&tick.clocks),
        }
    }
}

/// Numbers the multiples of a period on a zone's clock. Periods over an hour follow the zone's changes of offset;
/// shorter ones ignore them, so that an hour which is lived twice makes two windows.
#[derive(Clone, Debug, PartialEq)]
pub struct Calendar {
    pub period: i64,
    /// How far each boundary lies before its multiple.
    shift: i64,
    /// `Err` if the offset changes.
    offset: Result<i64, Zone>,
}

impl Calendar {
    pub fn new(period: i64, zone: &Zone) -> Self {
        let fixed = zone.fixed_offset_millis().or((period <= HOUR).then(|| zone.offset_millis_at(REFERENCE_TIME)));
        Self { period, shift: 0, offset: fixed.ok_or_else(|| zone.clone()) }
    }

    /// The starts of the windows of this length that end at this calendar's boundaries, with the same numbers.
    pub fn starts(&self, length: i64) -> Self {
        Self { shift: length, ..self.clone() }
    }

    #[inline]
    pub fn boundary(&self, number: i64) -> i64 {
        let local = number * self.period - self.shift;
        match &self.offset {
            Ok(offset) => local - offset,
            Err(zone) => zone.instant_of_local(local),
        }
    }

    /// The number of the last boundary at or before `time`.
    #[inline]
    pub fn number(&self, time: i64) -> i64 {
        let zone = match &self.offset {
            Ok(offset) => return (time + offset + self.shift).div_euclid(self.period),
            Err(zone) => zone,
        };
        let mut number = (time + zone.offset_millis_at(time) + self.shift).div_euclid(self.period);
        while self.boundary(number) > time {
            number -= 1;
        }
        while self.boundary(number + 1) <= time {
            number += 1;
        }
        number
    }

    /// The start and end of the interval that holds `time`.
    #[inline]
    pub fn interval(&self, time: i64) -> (i64, i64) {
        let number = self.number(time);
        (self.boundary(number), self.boundary(number + 1))
    }

    /// The first boundary after `time`.
    pub fn end(&self, time: i64) -> i64 {
        self.boundary(self.number(time) + 1)
    }

    /// What fixes the boundaries, apart from the period. State is only valid under the same.
    pub fn alignment(&self) -> String {
        match &self.offset {
            Ok(offset) => format!("offset {}", offset.rem_euclid(self.period)),
            Err(zone) => format!("zone {}", zone.time_zone().iana_name().unwrap_or_default()),
        }
    }
}
