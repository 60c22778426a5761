//! Calendar fields of an instant, defined for every `i64` so that writing a time never fails.

use jiff::civil::Date;

pub(crate) const DAY_MILLIS: i64 = 86_400_000;
/// The instants that can be read: those in the years 0 to 9999.
pub(crate) const READABLE_MILLIS: std::ops::Range<i64> = -719_528 * DAY_MILLIS..2_932_897 * DAY_MILLIS;

/// The Gregorian calendar repeats after 400 years, which lets `jiff` serve any year.
const CYCLE_DAYS: i64 = 146_097;
const EPOCH: Date = Date::constant(1970, 1, 1);

/// What a calendar and a clock show.
pub(crate) struct Civil {
    pub year: i64,
    /// The day in a year with the same calendar as `year`.
    pub date: Date,
    pub hour: i64,
    pub minute: i64,
    pub second: i64,
    pub milli: i64,
}

impl Civil {
    /// The fields of a reading of the local clock, in milliseconds since it showed 1970-01-01.
    pub fn at(local_ms: i64) -> Civil {
        let (days, of_day) = (local_ms.div_euclid(DAY_MILLIS), local_ms.rem_euclid(DAY_MILLIS));
        let date = EPOCH + jiff::SignedDuration::from_hours(days.rem_euclid(CYCLE_DAYS) * 24);
        Civil {
            year: i64::from(date.year()) + days.div_euclid(CYCLE_DAYS) * 400,
            date,
            hour: of_day / 3_600_000,
            minute: of_day / 60_000 % 60,
            second: of_day / 1000 % 60,
            milli: of_day % 1000,
        }
    }
}

/// Days since 1970-01-01, or `None` if there is no such day.
pub(crate) fn epoch_days(year: u32, month: u32, day: u32) -> Option<i32> {
    let date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    Some((date.duration_since(EPOCH).as_hours() / 24) as i32)
}

/// Seconds since midnight, or `None` if there is no such time.
pub(crate) fn day_seconds(hour: u32, minute: u32, second: u32) -> Option<i32> {
    (hour < 24 && minute < 60 && second < 60).then(|| (hour * 3600 + minute * 60 + second) as i32)
}
