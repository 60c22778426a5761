//! Writes rows as [`lines`], and refuses every value that its column would change.

use std::sync::{Arc, OnceLock};

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMillisecondType;
use arrow_array::{Array, ArrayRef};
use downpour_formats::{Decimal, Encoder, TextWriter, Type, Zone, text};

use super::catalog::Holds;
use super::dialect::Dialect;
use super::lines;
use super::link::Value;
use super::table::Shape;

/// How values of one type are written for one column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Its usual text, which always fits.
    Plain,
    /// 1 or 0.
    Bit,
    Integer,
    /// A number that must be whole.
    Whole,
    Exact {
        scale: i16,
    },
    Float {
        is_single: bool,
        scale: Option<i16>,
    },
    Text {
        characters: Option<usize>,
    },
    /// Text that SQLite must not take for a number.
    Word,
    /// The time in UTC if it is an instant, or else in the job's zone.
    Timestamp {
        digits: u32,
        is_instant: bool,
    },
}

impl Form {
    /// `None` if such a column is not meant for such values.
    pub fn new(ty: Type, holds: Holds, dialect: Dialect) -> Option<Self> {
        use Holds::{Anything, Exact, Integer, Numeric};
        use Type::{AnyDecimal, Boolean, Date, Double, Float, Int, Long, Time, Timestamp};
        Some(match (ty, holds) {
            (Timestamp, Holds::Text { .. } | Numeric | Anything) if dialect == Dialect::Sqlite => {
                Self::Timestamp { digits: 3, is_instant: true }
            }
            (Timestamp, Holds::Timestamp { digits, is_instant }) => Self::Timestamp { digits, is_instant },
            (_, Holds::Text { characters }) => Self::Text { characters },
            (Type::String, Holds::Other | Anything) => Self::Text { characters: None },
            (Type::String, Numeric) => Self::Word,
            (Boolean, Holds::Boolean | Integer | Exact { .. } | Numeric | Anything) => Self::Bit,
            (Int | Long, Integer | Numeric | Anything | Exact { scale: None | Some(0..) }) => Self::Integer,
            (Type::Decimal { scale, .. }, Exact { scale: Some(room) }) if i16::from(scale) <= room => Self::Plain,
            (_, Exact { scale }) if ty.is_number() => scale.map_or(Self::Plain, |scale| Self::Exact { scale }),
            (_, Integer) if ty.is_number() => Self::Whole,
            (Int | Long | Float | Double, Holds::Float { is_single, scale }) => Self::Float { is_single, scale },
            (Float | Double, Numeric | Anything) => Self::Float { is_single: false, scale: None },
            (Type::Decimal { .. } | AnyDecimal, Anything) => Self::Plain,
            (Date, Holds::Date | Numeric | Anything) | (Time, Holds::Time | Numeric | Anything) => Self::Plain,
            _ => return None,
        })
    }

    /// What to bind for a field. Numbers are bound as such, because SQLite's reading of floats is not exact and MySQL
    /// compares a number with text as floats.
    pub fn value(self, field: &str) -> Value<'_> {
        let number = match self {
            Self::Bit | Self::Integer | Self::Whole => text::parse_long(field.as_bytes()).map(Value::Integer),
            Self::Float { .. } => text::parse_double(field.as_bytes()).map(Value::Real),
            _ => None,
        };
        number.unwrap_or_else(|| lines::unescape(field).map_or(Value::Null, Value::Text))
    }
}

/// How one column of the stream is written.
#[derive(Clone)]
pub struct Fit {
    pub form: Form,
    /// The table's type, as messages show it.
    pub declared: String,
    pub refuses_null: bool,
}

/// What the table can hold.
#[derive(Clone)]
pub struct Fits {
    /// One for each column of the stream.
    pub columns: Vec<Fit>,
    pub row_bytes_max: usize,
}

#[derive(Clone)]
pub struct RowEncoder {
    pub shape: Arc<Shape>,
    pub dialect: Dialect,
    pub zone: Zone,
    /// Set when the sink opens, which is before any row is made.
    pub fits: Arc<OnceLock<Fits>>,
}

impl Encoder for RowEncoder {
    fn encode(
        &mut self,
        arrays: &[ArrayRef],
        rows: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)> {
        let (shape, fits) = (&*self.shape, self.fits.get().expect("the sink is open"));
        let columns = shape.columns.iter().zip(arrays).zip(&fits.columns);
        let columns: Vec<_> = columns
            .map(|((column, array), fit)| (column, &**array, fit, TextWriter::new(array, column.ty, &self.zone)))
            .collect();
        let deletes = shape.delete.map(|column| arrays[column].as_boolean());
        let mut refused = Vec::new();
        for row in 0..rows {
            let start = out.len();
            let is_delete = deletes.is_some_and(|deletes| deletes.is_valid(row) && deletes.value(row));
            let written = columns.iter().enumerate().try_for_each(|(index, (column, array, fit, writer))| {
                let is_unused = is_delete && shape.delete != Some(index) && !shape.key.contains(&index);
                let outcome = match writer.is_null(row) || is_unused {
                    true if fit.refuses_null && !is_unused => Err("NULL".into()),
                    true => {
                        out.extend_from_slice(lines::NULL.as_bytes());
                        Ok(())
                    }
                    false => self.write(fit.form, column.ty, *array, writer, row, out),
                };
                out.push(if index + 1 == columns.len() { b'\n' } else { b'\t' });
                outcome.map_err(|what| format!("the column \"{}\" ({}) cannot hold {what}", column.name, fit.declared))
            });
            let (bytes, most) = (out.len() - start, fits.row_bytes_max);
            let too_long = || format!("the row has {bytes} bytes, and the database takes {most}");
            if let Some(reason) = written.err().or_else(|| (bytes > most).then(too_long)) {
                out.truncate(start);
                refused.push((row, reason));
            }
            ends.push(out.len() as u32);
        }
        refused
    }
}

impl RowEncoder {
    /// The error completes "cannot hold ...".
    #[inline]
    fn write(
        &self,
        form: Form,
        ty: Type,
        array: &dyn Array,
        writer: &TextWriter,
        row: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let start = out.len();
        match form {
            Form::Bit => out.push(b'0' + u8::from(array.as_boolean().value(row))),
            Form::Timestamp { digits, is_instant } => {
                let instant = array.as_primitive::<TimestampMillisecondType>().value(row);
                return self.write_timestamp(instant, digits, is_instant, out);
            }
            _ => writer.write(row, out),
        }
        let written = &out[start..];
        let exactly = || format!("{} exactly", String::from_utf8_lossy(written));
        match form {
            Form::Plain | Form::Bit | Form::Integer | Form::Timestamp { .. } => {}
            Form::Whole => {
                let whole = Decimal::parse(written).filter(|number| has_scale(*number, 0));
                let whole = whole.and_then(|number| number.rescale(0)).map(|number| number.unscaled);
                let whole = whole.filter(|&whole| self.dialect != Dialect::Sqlite || i64::try_from(whole).is_ok());
                let whole = whole.ok_or_else(exactly)?;
                out.truncate(start);
                text::write_fixed_decimal(whole, 0, out);
            }
            Form::Exact { scale } if Decimal::parse(written).is_some_and(|number| has_scale(number, scale)) => {}
            Form::Float { is_single, scale } if self.is_kept_by_float(written, ty, is_single, scale) => {}
            Form::Exact { .. } | Form::Float { .. } => return Err(exactly()),
            Form::Word if looks_like_number(written) => return Err("text that looks like a number".into()),
            Form::Text { characters: Some(most) } if written.len() > most && count_characters(written) > most => {
                return Err(format!("{} characters", count_characters(written)));
            }
            Form::Text { .. } if self.dialect == Dialect::Postgres && written.contains(&0) => {
                return Err("the character NUL".into());
            }
            Form::Text { .. } | Form::Word => lines::escape(out, start),
        }
        Ok(())
    }

    /// Whether the number reads back with the same digits.
    fn is_kept_by_float(&self, written: &[u8], ty: Type, is_single: bool, scale: Option<i16>) -> bool {
        if written.last().is_some_and(u8::is_ascii_alphabetic) {
            // SQLite keeps the infinities, but makes NULL of NaN.
            return self.dialect == Dialect::Postgres || self.dialect == Dialect::Sqlite && written != b"NaN";
        }
        let is_wide_enough = ty == Type::Float || !is_single && ty != Type::Long;
        if is_wide_enough && scale.is_none() {
            return true;
        }
        let kept = match is_single {
            true => text::parse_float(written).and_then(Decimal::from_f32),
            false => text::parse_double(written).and_then(Decimal::from_f64),
        };
        Decimal::parse(written).zip(kept).is_some_and(|(number, kept)| {
            number.compare(kept).is_eq() && scale.is_none_or(|scale| has_scale(number, scale))
        })
    }

    fn write_timestamp(&self, instant: i64, digits: u32, is_instant: bool, out: &mut Vec<u8>) -> Result<(), String> {
        if instant % 10_i64.pow(3_u32.saturating_sub(digits)) != 0 {
            return Err(format!("a time with {} milliseconds", instant.rem_euclid(1000)));
        }
        if is_instant {
            write_instant(instant, self.dialect, out);
            return Ok(());
        }
        let local = instant.saturating_add(self.zone.offset_millis_at(instant));
        if self.zone.instant_of_local(local) != instant {
            return Err(format!("a time that the clocks of {} show for the second time", self.zone));
        }
        write_clock(local, out);
        Ok(())
    }
}

/// Writes `2024-03-01 09:05:07.000`.
pub fn write_clock(local_millis: i64, out: &mut Vec<u8>) {
    static UTC: std::sync::LazyLock<Zone> = std::sync::LazyLock::new(Zone::default);
    text::write_timestamp(local_millis, &UTC, out);
    out.truncate(out.len() - " +0000".len());
}

/// Writes the time in UTC. MySQL reads no offset, but its session is in UTC.
pub fn write_instant(instant: i64, dialect: Dialect, out: &mut Vec<u8>) {
    write_clock(instant, out);
    out.extend((dialect != Dialect::MySql).then_some(b'Z'));
}

fn has_scale(number: Decimal, scale: i16) -> bool {
    number.scale <= scale || number.unscaled == 0 || number.normalized().scale <= scale
}

fn count_characters(text: &[u8]) -> usize {
    text.iter().filter(|&&byte| byte & 0xc0 != 0x80).count()
}

fn looks_like_number(text: &[u8]) -> bool {
    // SQLite stops at a NUL, and counts a vertical tab as a blank.
    let text = String::from_utf8_lossy(text.split(|&byte| byte == 0).next().unwrap_or_default());
    text.bytes().any(|byte| byte.is_ascii_digit()) && text.trim().parse::<f64>().is_ok()
}
