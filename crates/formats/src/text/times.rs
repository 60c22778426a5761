//! The text of dates, times and timestamps.

use super::parse_long;
use crate::Zone;
use crate::calendar::{Civil, DAY_MILLIS, READABLE_MILLIS, day_seconds, epoch_days};

/// Reads `2024-03-01` or `2024-3-1` as days since 1970-01-01.
pub fn parse_date(text: &[u8]) -> Option<i32> {
    Cursor::whole(text, Cursor::date)
}

/// Reads `09:05:07` or `9:5:7` as seconds since midnight.
pub fn parse_time(text: &[u8]) -> Option<i32> {
    Cursor::whole(text, Cursor::time)
}

/// Reads a date, a blank or `T`, a time, an optional fraction and an optional offset, or else epoch
/// milliseconds. Without an offset the time is that of `zone`. Digits past the millisecond are dropped.
pub fn parse_timestamp(text: &[u8], zone: &Zone) -> Option<i64> {
    Cursor::whole(text, |cursor| cursor.timestamp(zone))
        .or_else(|| parse_long(text).filter(|millis| READABLE_MILLIS.contains(millis)))
}

/// Reads `Z`, `UTC`, `+08`, `+0800` or `GMT+08:00` as seconds ahead of UTC.
pub(crate) fn parse_offset(text: &[u8]) -> Option<i32> {
    Cursor::whole(text, Cursor::offset)
}

/// The text that is still to be read.
pub(crate) struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    /// What `read` gives, if it takes all the text between the outer blanks.
    #[inline]
    pub fn whole<T>(text: &'a [u8], read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut cursor = Cursor(text.trim_ascii());
        read(&mut cursor).filter(|_| cursor.0.is_empty())
    }

    /// Takes `word`, in any case, if it comes next.
    #[inline]
    pub fn take(&mut self, word: &str) -> Option<()> {
        let (head, rest) = self.0.split_at_checked(word.len())?;
        head.eq_ignore_ascii_case(word.as_bytes()).then(|| self.0 = rest)
    }

    /// Takes from `least` to `most` digits, at most nine.
    #[inline]
    pub fn number(&mut self, least: usize, most: usize) -> Option<u32> {
        let (mut value, mut length) = (0, 0);
        while length < most.min(9)
            && let Some(digit @ b'0'..=b'9') = self.0.get(length)
        {
            value = value * 10 + u32::from(digit - b'0');
            length += 1;
        }
        self.0 = &self.0[length..];
        (length >= least).then_some(value)
    }

    /// Takes up to `most` digits of a fraction of a second, and gives milliseconds.
    pub fn fraction(&mut self, most: usize) -> Option<u32> {
        let before = self.0.len();
        let digits = self.number(1, most)?;
        Some(digits * 10u32.pow((9 - (before - self.0.len())) as u32) / 1_000_000)
    }

    pub fn offset(&mut self) -> Option<i32> {
        if self.take("Z").is_some() {
            return Some(0);
        }
        let named = self.take("GMT").or_else(|| self.take("UTC"));
        let Some(sign) = self.take("+").map(|()| 1).or_else(|| self.take("-").map(|()| -1)) else {
            return named.map(|()| 0);
        };
        let hours = self.number(1, 2)?;
        let has_minutes = self.take(":").is_some() || self.0.first().is_some_and(u8::is_ascii_digit);
        let minutes = if has_minutes { self.number(2, 2)? } else { 0 };
        Some(sign * day_seconds(hours, minutes, 0)?)
    }

    #[inline]
    fn after(&mut self, mark: &str) -> Option<u32> {
        self.take(mark)?;
        self.number(1, 2)
    }

    #[inline]
    fn date(&mut self) -> Option<i32> {
        epoch_days(self.number(4, 4)?, self.after("-")?, self.after("-")?)
    }

    #[inline]
    fn time(&mut self) -> Option<i32> {
        day_seconds(self.number(1, 2)?, self.after(":")?, self.after(":")?)
    }

    fn timestamp(&mut self, zone: &Zone) -> Option<i64> {
        let days = self.date()?;
        self.take(" ").or_else(|| self.take("T"))?;
        let mut local_ms = i64::from(days) * DAY_MILLIS + i64::from(self.time()?) * 1000;
        if self.take(".").is_some() {
            local_ms += i64::from(self.fraction(9)?);
        }
        if self.0.is_empty() {
            return Some(zone.instant_of_local(local_ms));
        }
        self.0 = self.0.trim_ascii_start();
        Some(local_ms - i64::from(self.offset()?) * 1000)
    }
}

/// Writes days since 1970-01-01 as `2024-03-01`.
pub fn write_date(days: i32, out: &mut Vec<u8>) {
    write_day(&Civil::at(i64::from(days) * DAY_MILLIS), out);
}

/// Writes seconds since midnight as `09:05:07`.
pub fn write_time(seconds: i32, out: &mut Vec<u8>) {
    write_clock(&Civil::at(i64::from(seconds) * 1000), out);
}

/// Writes an instant as `2024-03-01 09:05:07.000 +0800`.
pub fn write_timestamp(epoch_ms: i64, zone: &Zone, out: &mut Vec<u8>) {
    // Historic offsets have seconds, which the text cannot show; dropping them keeps the instant exact.
    let offset_minutes = zone.offset_millis_at(epoch_ms) / 60_000;
    let civil = Civil::at(epoch_ms.saturating_add(offset_minutes * 60_000));
    write_day(&civil, out);
    out.push(b' ');
    write_clock(&civil, out);
    let [tens, ones] = pair(civil.milli % 100);
    out.extend_from_slice(&[b'.', b'0' + (civil.milli / 100) as u8, tens, ones, b' ']);
    write_offset(offset_minutes, "", out);
}

fn write_day(civil: &Civil, out: &mut Vec<u8>) {
    write_padded(civil.year, 4, out);
    let (month, day) = (pair(civil.date.month().into()), pair(civil.date.day().into()));
    out.extend_from_slice(&[b'-', month[0], month[1], b'-', day[0], day[1]]);
}

fn write_clock(civil: &Civil, out: &mut Vec<u8>) {
    let (hour, minute, second) = (pair(civil.hour), pair(civil.minute), pair(civil.second));
    out.extend_from_slice(&[hour[0], hour[1], b':', minute[0], minute[1], b':', second[0], second[1]]);
}

pub(crate) fn write_offset(minutes: i64, between: &str, out: &mut Vec<u8>) {
    out.push(if minutes < 0 { b'-' } else { b'+' });
    out.extend_from_slice(&pair(minutes.abs() / 60));
    out.extend_from_slice(between.as_bytes());
    out.extend_from_slice(&pair(minutes.abs() % 60));
}

/// Writes at least `width` digits.
pub(crate) fn write_padded(value: i64, width: usize, out: &mut Vec<u8>) {
    if value < 0 {
        out.push(b'-');
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs());
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

fn pair(value: i64) -> [u8; 2] {
    [b'0' + value as u8 / 10, b'0' + value as u8 % 10]
}
