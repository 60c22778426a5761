//! Date and time patterns in Java's letters, such as `dd/MMM/yyyy:HH:mm:ss Z`.

use std::fmt;

use crate::Zone;
use crate::calendar::{Civil, DAY_MILLIS, day_seconds, epoch_days};
use crate::text::{Cursor, write_offset, write_padded};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const HALVES: [&str; 2] = ["AM", "PM"];

/// A compiled pattern. It knows the letters `y M d E H h a m s S Z X z`; text in single quotes is literal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TimePattern {
    source: String,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Part {
    Literal(String),
    /// A letter, and how often it is repeated.
    Field(char, usize),
}

impl Part {
    fn is_digits(&self) -> bool {
        matches!(self, Part::Field('y' | 'd' | 'H' | 'h' | 'm' | 's' | 'S', _) | Part::Field('M', ..=2))
    }
}

impl TimePattern {
    /// Compiles a pattern, or says what is wrong with it.
    pub fn new(pattern: &str) -> Result<TimePattern, String> {
        if pattern.contains("%Y") || pattern.contains("%H") || pattern.contains("%d") {
            return Err(format!("the pattern \"{pattern}\" must use Java's letters, as in \"yyyy-MM-dd HH:mm:ss\""));
        }
        let mut parts = Vec::new();
        let mut quoted = false;
        let mut chars = pattern.chars().peekable();
        while let Some(c) = chars.next() {
            if c == '\'' && chars.next_if_eq(&'\'').is_none() {
                quoted = !quoted;
            } else if quoted || !c.is_ascii_alphabetic() {
                match parts.last_mut() {
                    Some(Part::Literal(text)) => text.push(c),
                    _ => parts.push(Part::Literal(c.into())),
                }
            } else if "yMdEHhamsSZXz".contains(c) {
                parts.push(Part::Field(c, 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count()));
            } else {
                let advice = match c {
                    'Y' => "the year is \"yyyy\"".to_owned(),
                    'D' => "the day of the month is \"dd\"".to_owned(),
                    _ => format!("put literal text in single quotes, as in '{c}'"),
                };
                return Err(format!("the pattern \"{pattern}\" has the unknown letter {c}; {advice}"));
            }
        }
        if quoted {
            return Err(format!("the pattern \"{pattern}\" has a quote that is never closed"));
        }
        Ok(TimePattern { source: pattern.to_owned(), parts })
    }

    /// Reads epoch milliseconds. The time is that of `zone` unless the text has an offset, and fields
    /// that the pattern lacks are those of 1970-01-01 00:00:00.
    pub fn parse(&self, text: &[u8], zone: &Zone) -> Option<i64> {
        Some(match Cursor::whole(text, |cursor| self.read(cursor))? {
            (local_ms, Some(offset_seconds)) => local_ms - i64::from(offset_seconds) * 1000,
            (local_ms, None) => zone.instant_of_local(local_ms),
        })
    }

    /// Reads the day as it is written, whatever its time and offset, as days since 1970-01-01.
    pub fn parse_date(&self, text: &[u8]) -> Option<i32> {
        Cursor::whole(text, |cursor| self.read(cursor)).map(|(local_ms, _)| local_ms.div_euclid(DAY_MILLIS) as i32)
    }

    fn read(&self, cursor: &mut Cursor) -> Option<(i64, Option<i32>)> {
        let (mut year, mut month, mut day) = (1970, 1, 1);
        let (mut hour, mut minute, mut second, mut milli) = (0, 0, 0, 0);
        let (mut half_day_hour, mut half, mut offset) = (None, None, None);
        for (index, part) in self.parts.iter().enumerate() {
            let (letter, count) = match part {
                Part::Literal(text) => {
                    cursor.take(text)?;
                    continue;
                }
                Part::Field(letter, count) => (*letter, *count),
            };
            // Only their widths tell adjacent numbers apart.
            let followed = self.parts.get(index + 1).is_some_and(Part::is_digits);
            let packed = followed || index.checked_sub(1).is_some_and(|before| self.parts[before].is_digits());
            let (least, most) = (if packed { count } else { 1 }, if followed { count } else { count.max(2) });
            match letter {
                'y' if count == 2 => year = 1970 + (cursor.number(2, 2)? + 30) % 100,
                'y' => year = cursor.number(4, 4)?,
                'M' if count > 2 => month = 1 + read_name(cursor, &MONTHS)?,
                'M' => month = cursor.number(least, most)?,
                'd' => day = cursor.number(least, most)?,
                'E' => _ = read_name(cursor, &WEEKDAYS)?,
                'H' => hour = cursor.number(least, most)?,
                'h' => half_day_hour = Some(cursor.number(least, most).filter(|hour| (1..=12).contains(hour))?),
                'a' => half = Some(read_name(cursor, &HALVES)?),
                'm' => minute = cursor.number(least, most)?,
                's' => second = cursor.number(least, most)?,
                'S' => milli = cursor.fraction(if followed { count } else { 9 })?,
                _ => offset = Some(cursor.offset()?),
            }
        }
        if let Some(shown) = half_day_hour {
            hour = half.map_or(shown, |half| shown % 12 + half * 12);
        }
        let seconds = i64::from(epoch_days(year, month, day)?) * 86_400 + i64::from(day_seconds(hour, minute, second)?);
        Some((seconds * 1000 + i64::from(milli), offset))
    }

    /// The smallest unit of time that its fields may show, in milliseconds.
    pub fn unit_millis(&self) -> i64 {
        let unit = |part: &Part| match part {
            Part::Field('S', _) => 1,
            Part::Field('s', _) => 1000,
            Part::Field('m', _) => 60_000,
            Part::Field('H' | 'h' | 'a', _) => 3_600_000,
            _ => DAY_MILLIS,
        };
        self.parts.iter().map(unit).min().unwrap_or(DAY_MILLIS)
    }

    /// Appends an instant as the clock of `zone` shows it.
    pub fn format(&self, epoch_ms: i64, zone: &Zone, out: &mut Vec<u8>) {
        let offset_minutes = zone.offset_millis_at(epoch_ms) / 60_000;
        let civil = Civil::at(epoch_ms.saturating_add(offset_minutes * 60_000));
        for part in &self.parts {
            match *part {
                Part::Literal(ref text) => out.extend_from_slice(text.as_bytes()),
                Part::Field(letter, count) => write_field(letter, count, &civil, offset_minutes, out),
            }
        }
    }
}

fn write_field(letter: char, count: usize, civil: &Civil, offset_minutes: i64, out: &mut Vec<u8>) {
    let name = |name: &'static str| &name.as_bytes()[..if count > 3 { name.len() } else { name.len().min(3) }];
    match letter {
        'y' if count == 2 => write_padded(civil.year.rem_euclid(100), 2, out),
        'y' => write_padded(civil.year, count, out),
        'M' if count > 2 => out.extend_from_slice(name(MONTHS[civil.date.month() as usize - 1])),
        'M' => write_padded(civil.date.month().into(), count, out),
        'd' => write_padded(civil.date.day().into(), count, out),
        'E' => out.extend_from_slice(name(WEEKDAYS[civil.date.weekday().to_monday_zero_offset() as usize])),
        'H' => write_padded(civil.hour, count, out),
        'h' => write_padded((civil.hour + 11) % 12 + 1, count, out),
        'a' => out.extend_from_slice(name(HALVES[civil.hour as usize / 12])),
        'm' => write_padded(civil.minute, count, out),
        's' => write_padded(civil.second, count, out),
        'S' => {
            let end = out.len() + count;
            write_padded(civil.milli, 3, out);
            out.resize(end, b'0');
        }
        'X' if offset_minutes == 0 => out.push(b'Z'),
        'X' if count == 1 && offset_minutes % 60 == 0 => {
            write_offset(offset_minutes, "", out);
            out.truncate(out.len() - 2);
        }
        'X' if count > 2 => write_offset(offset_minutes, ":", out),
        'z' if offset_minutes == 0 => out.extend_from_slice(b"UTC"),
        'z' => {
            out.extend_from_slice(b"GMT");
            write_offset(offset_minutes, ":", out);
        }
        _ => write_offset(offset_minutes, "", out),
    }
}

/// Takes a name or its first three letters, and gives its place in `names`.
fn read_name(cursor: &mut Cursor, names: &[&str]) -> Option<u32> {
    let found = names.iter().position(|name| cursor.take(name).or_else(|| cursor.take(name.get(..3)?)).is_some());
    found.map(|index| index as u32)
}

impl fmt::Display for TimePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}
