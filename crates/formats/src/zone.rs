//! Time zones, named as Java names them.

use std::fmt;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use crate::calendar::READABLE_MILLIS;
use crate::{nearest, text};

/// The zone in which timestamps are read, written and taken apart. UTC by default, never the host's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    zone: TimeZone,
    /// Spares fixed zones a look-up for each value.
    fixed_millis: Option<i64>,
}

impl Default for Zone {
    fn default() -> Zone {
        Zone::new(TimeZone::UTC)
    }
}

impl Zone {
    fn new(zone: TimeZone) -> Zone {
        Zone { fixed_millis: zone.to_fixed_offset().ok().map(millis), zone }
    }

    /// Reads an offset (`GMT+08:00`, `+0800`, `UTC`) or an IANA name (`Asia/Shanghai`).
    pub fn parse(name: &str) -> Result<Zone, String> {
        let name = name.trim();
        if let Some(offset) = text::parse_offset(name.as_bytes()).and_then(|s| Offset::from_seconds(s).ok()) {
            return Ok(Zone::new(TimeZone::fixed(offset)));
        }
        TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()).map(Zone::new).ok_or_else(|| {
            let known: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
            match nearest(name, known.iter().map(String::as_str)) {
                Some(near) => format!("there is no time zone \"{name}\"; did you mean \"{near}\"?"),
                None => format!("there is no time zone \"{name}\"; write one like \"Asia/Shanghai\" or \"GMT+08:00\""),
            }
        })
    }

    /// The zone's rules.
    pub fn time_zone(&self) -> &TimeZone {
        &self.zone
    }

    /// The offset from UTC, if it never changes.
    pub fn fixed_offset_millis(&self) -> Option<i64> {
        self.fixed_millis
    }

    /// How far the zone's clock is ahead of UTC at an instant.
    #[inline]
    pub fn offset_millis_at(&self, epoch_ms: i64) -> i64 {
        self.fixed_millis.unwrap_or_else(|| millis(self.zone.to_offset(clamped(epoch_ms))))
    }

    /// The instant at which the zone's clock shows `local_ms`: the first, if it shows that twice.
    /// A time that the clock skips is read with the offset from before the change.
    #[inline]
    pub fn instant_of_local(&self, local_ms: i64) -> i64 {
        use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
        local_ms.saturating_sub(self.fixed_millis.unwrap_or_else(|| {
            match self.zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(clamped(local_ms))).offset() {
                Unambiguous { offset } | Gap { before: offset, .. } | Fold { before: offset, .. } => millis(offset),
            }
        }))
    }
}

fn millis(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1000
}

fn clamped(epoch_ms: i64) -> Timestamp {
    Timestamp::from_second(epoch_ms.max(READABLE_MILLIS.start).div_euclid(1000)).unwrap_or(Timestamp::MAX)
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.zone.iana_name(), self.offset_millis_at(0)) {
            (Some(name), _) => f.write_str(name),
            (None, 0) => f.write_str("UTC"),
            (None, offset) => {
                let offset = text::collect(|out| text::write_offset(offset / 60_000, ":", out));
                write!(f, "GMT{}", String::from_utf8_lossy(&offset))
            }
        }
    }
}
