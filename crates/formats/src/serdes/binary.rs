//! BinarySerDe: records of fixed length, each value at the left of its field and padded with zeros.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time32SecondType,
    TimestampMillisecondType,
};
use arrow_array::{Array, ArrayRef};

use super::counted;
use super::encode::encode_rows;
use crate::calendar::{DAY_MILLIS, READABLE_MILLIS};
use crate::decode::TableDecoder;
use crate::decode::columns::{Builder, Native, Parsed, typed};
use crate::decode::spelling::{Spelling, no_shortcut};
use crate::decode::table::{Span, Table, Tokenizer};
use crate::split::framing::Framing;
use crate::{Column, Decimal, Decoder, Encoder, Format, Properties, PropertyError, Splitter, TextWriter, Type, Zone};

const RECORD_BYTES_MAX: usize = 16 << 20;
const SCALE_BYTES: usize = 4;

#[derive(Clone)]
pub(super) struct BinaryFormat {
    columns: Arc<[Column]>,
    /// Where each column lies in a record.
    places: Vec<Range<usize>>,
    width: usize,
    spelling: Spelling,
    times_as_text: bool,
    decimals_as_text: bool,
}

impl BinaryFormat {
    pub fn new(columns: &[Column], properties: &mut Properties, zone: Zone) -> Result<Self, PropertyError> {
        const LENGTHS: &str = "attributesLength";
        let times_as_text = properties.choice("timeType", &[("LONG", false), ("STRING", true)])?.unwrap_or(false);
        let decimals_as_text =
            properties.choice("decimalType", &[("DECIMAL", false), ("STRING", true)])?.unwrap_or(false);
        properties.required(LENGTHS)?;
        let lengths = properties.parsed(LENGTHS, "each column's width in bytes, as in \"4,26,8\"", |text| {
            text.split(',').map(|length| length.trim().parse::<u32>().ok()).collect::<Option<Vec<_>>>()
        });
        let lengths = lengths?.unwrap_or_default();
        if lengths.len() != columns.len() {
            let (found, expected) = (counted(lengths.len(), "width"), counted(columns.len(), "column"));
            return Err(properties.invalid(LENGTHS, format!("gives {found}, but the stream has {expected}")));
        }
        let spelling = Spelling { zone, ..Spelling::default() };
        let mut format = BinaryFormat {
            columns: columns.into(),
            places: Vec::new(),
            width: 0,
            spelling,
            times_as_text,
            decimals_as_text,
        };
        for (Column { name, ty }, length) in columns.iter().zip(lengths) {
            let (length, least) = (length as usize, format.bytes_needed(*ty));
            if length < least {
                let complaint = format!("gives \"{name}\" {}, but a {ty} needs {least}", counted(length, "byte"));
                return Err(properties.invalid(LENGTHS, complaint));
            }
            format.places.push(format.width..format.width + length);
            format.width += length;
        }
        if format.width > RECORD_BYTES_MAX {
            return Err(properties.invalid(LENGTHS, "adds up to more than 16MiB"));
        }
        Ok(format)
    }

    fn is_text(&self, ty: Type) -> bool {
        match ty {
            Type::Date | Type::Time | Type::Timestamp => self.times_as_text,
            Type::Decimal { .. } | Type::AnyDecimal => self.decimals_as_text,
            _ => ty == Type::String,
        }
    }

    fn bytes_needed(&self, ty: Type) -> usize {
        match ty {
            _ if self.is_text(ty) => 1,
            Type::Boolean | Type::String => 1,
            Type::Int | Type::Float => 4,
            Type::Decimal { .. } | Type::AnyDecimal => SCALE_BYTES + 1,
            Type::Long | Type::Double | Type::Date | Type::Time | Type::Timestamp => 8,
        }
    }

    fn builder(&self, ty: Type) -> Box<dyn Builder> {
        let millis = |field: &[u8]| padded(field).map(i64::from_be_bytes).filter(|ms| READABLE_MILLIS.contains(ms));
        match ty {
            _ if self.is_text(ty) => self.spelling.builder(ty),
            Type::String => self.spelling.builder(ty),
            Type::Boolean => from_bytes(ty, |field| match padded(field)? {
                [0] => Some(false),
                [1 | 0xFF] => Some(true),
                _ => None,
            }),
            Type::Int => from_bytes(ty, |field| padded(field).map(i32::from_be_bytes)),
            Type::Long => from_bytes(ty, |field| padded(field).map(i64::from_be_bytes)),
            Type::Float => from_bytes(ty, |field| padded(field).map(f32::from_be_bytes)),
            Type::Double => from_bytes(ty, |field| padded(field).map(f64::from_be_bytes)),
            Type::Decimal { precision, scale } => {
                from_bytes(ty, move |field| read_decimal(field)?.to_fixed(precision, scale))
            }
            Type::AnyDecimal => from_bytes(ty, |field| read_decimal(field).map(Decimal::to_bytes)),
            Type::Date => from_bytes(ty, move |field| Some(millis(field)?.div_euclid(DAY_MILLIS) as i32)),
            Type::Time => from_bytes(ty, move |field| Some((millis(field)?.rem_euclid(DAY_MILLIS) / 1000) as i32)),
            Type::Timestamp => from_bytes(ty, millis),
        }
    }

    /// What appends a column's value, which is not NULL, given the width of its field.
    fn writer<'a>(&self, array: &'a dyn Array, ty: Type, width: usize) -> ValueWriter<'a> {
        match ty {
            Type::Boolean => {
                let values = array.as_boolean();
                Box::new(|row, out| out.push(if values.value(row) { 0xFF } else { 0 }))
            }
            Type::Int => as_bytes(array.as_primitive::<Int32Type>().values(), i32::to_be_bytes),
            Type::Long => as_bytes(array.as_primitive::<Int64Type>().values(), i64::to_be_bytes),
            Type::Float => as_bytes(array.as_primitive::<Float32Type>().values(), f32::to_be_bytes),
            Type::Double => as_bytes(array.as_primitive::<Float64Type>().values(), f64::to_be_bytes),
            Type::Decimal { scale, .. } if !self.decimals_as_text => {
                let values = array.as_primitive::<Decimal128Type>();
                Box::new(move |row, out| {
                    write_decimal(Decimal { unscaled: values.value(row), scale: scale.into() }, width, out)
                })
            }
            Type::AnyDecimal if !self.decimals_as_text => {
                let values = array.as_fixed_size_binary();
                Box::new(move |row, out| write_decimal(Decimal::from_bytes(values.value(row)), width, out))
            }
            Type::Date if !self.times_as_text => as_bytes(array.as_primitive::<Date32Type>().values(), |days| {
                (i64::from(days) * DAY_MILLIS).to_be_bytes()
            }),
            Type::Time if !self.times_as_text => {
                as_bytes(array.as_primitive::<Time32SecondType>().values(), |s| (i64::from(s) * 1000).to_be_bytes())
            }
            Type::Timestamp if !self.times_as_text => {
                as_bytes(array.as_primitive::<TimestampMillisecondType>().values(), i64::to_be_bytes)
            }
            _ => {
                let writer = TextWriter::new(array, ty, &self.spelling.zone);
                Box::new(move |row, out| writer.write(row, out))
            }
        }
    }

    fn split(&self, text: &[u8], at: usize, row: &mut [Span]) -> Result<(), String> {
        let Some(record) = text.get(at..at + self.width) else {
            return Err(format!(
                "the record has {}, but attributesLength adds up to {}",
                counted(text.len() - at, "byte"),
                self.width
            ));
        };
        for ((span, place), column) in row.iter_mut().zip(&self.places).zip(self.columns.iter()) {
            let mut field = &record[place.clone()];
            if self.is_text(column.ty) {
                field = &field[..field.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
                if str::from_utf8(field).is_err() {
                    return Err(format!("column \"{}\" is not valid UTF-8", column.name));
                }
            }
            *span = Span::of(at + place.start..at + place.start + field.len());
        }
        Ok(())
    }
}

type ValueWriter<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

fn as_bytes<'a, T: Copy, const N: usize>(values: &'a [T], bytes: impl Fn(T) -> [u8; N] + 'a) -> ValueWriter<'a> {
    Box::new(move |row, out| out.extend_from_slice(&bytes(values[row])))
}

fn from_bytes<T: Native>(ty: Type, read: impl Fn(&[u8]) -> Option<T> + Send + 'static) -> Box<dyn Builder> {
    typed(ty, no_shortcut, move |field| read(field).map_or(Parsed::Bad, Parsed::Value))
}

/// The first `N` bytes, if only zeros follow them.
fn padded<const N: usize>(field: &[u8]) -> Option<[u8; N]> {
    field.split_first_chunk().filter(|(_, padding)| padding.iter().all(|&byte| byte == 0)).map(|(value, _)| *value)
}

fn read_decimal(field: &[u8]) -> Option<Decimal> {
    let (scale, digits) = field.split_first_chunk::<SCALE_BYTES>()?;
    let sign = i128::from(*digits.first()? as i8 >> 7);
    let unscaled = digits.iter().try_fold(sign, |value, &byte| Some(value.checked_mul(256)? | i128::from(byte)))?;
    Decimal::new(unscaled, i32::from_be_bytes(*scale).try_into().ok()?)
}

/// The digits fill the field by sign extension, since zeros after them would be read as more digits.
fn write_decimal(value: Decimal, width: usize, out: &mut Vec<u8>) {
    let sign = value.unscaled >> 127;
    let needed = (128 - (value.unscaled ^ sign).leading_zeros() as usize) / 8 + 1;
    out.extend_from_slice(&i32::from(value.scale).to_be_bytes());
    out.resize(out.len() + (width - SCALE_BYTES).saturating_sub(needed), sign as u8);
    out.extend_from_slice(&value.unscaled.to_be_bytes()[16 - needed..]);
}

impl Tokenizer for BinaryFormat {
    fn fill(&mut self, text: &[u8], mut at: usize, table: &mut Table) -> usize {
        while at < text.len() && table.room() > 0 {
            let outcome = self.split(text, at, table.next_row().0);
            table.conclude(1, outcome);
            at = text.len().min(at + self.width);
        }
        at
    }
}

impl Encoder for BinaryFormat {
    fn encode(
        &mut self,
        arrays: &[ArrayRef],
        rows: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)> {
        let fields = || self.columns.iter().zip(arrays).zip(self.places.iter().map(Range::len));
        let writers: Vec<_> = fields().map(|((column, array), width)| self.writer(array, column.ty, width)).collect();
        encode_rows(rows, out, ends, |row, out| {
            for (((Column { name, ty }, array), width), write) in fields().zip(&writers) {
                let start = out.len();
                if array.is_valid(row) {
                    write(row, out);
                }
                let length = out.len() - start;
                if length > width {
                    return Err(format!(
                        "column \"{name}\": the value takes {length} bytes, but attributesLength gives it {width}"
                    ));
                }
                if *ty == Type::String && out[start..].ends_with(&[0]) {
                    return Err(format!(
                        "column \"{name}\": the value ends in a zero byte, which would be read as padding"
                    ));
                }
                out.resize(start + width, 0);
            }
            Ok(())
        })
    }
}

impl Format for BinaryFormat {
    fn splitter(&self) -> Splitter {
        Splitter::new(Framing::Fixed(self.width), 0, false)
    }

    fn decoder(&self, wanted: &[usize]) -> Box<dyn Decoder> {
        let reader = |ty| {
            let expected = if self.is_text(ty) { self.spelling.expected(ty) } else { format!("a binary {ty}") };
            (self.builder(ty), expected)
        };
        Box::new(TableDecoder::new(Framing::Fixed(self.width), Box::new(self.clone()), &self.columns, wanted, reader))
    }

    fn encoder(&self) -> Box<dyn Encoder> {
        Box::new(self.clone())
    }

    fn preamble(&self) -> Option<Vec<u8>> {
        None
    }

    fn extension(&self) -> &'static str {
        "bin"
    }

    fn writes_lines(&self) -> bool {
        false
    }

    fn likely_cause(&self, record: &[u8]) -> Option<String> {
        Some(if record.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace()) {
            "the input is text, not binary; use CSVSerDe, SimpleSerDe or JsonSerDe".into()
        } else {
            format!(
                "the records may not be {} bytes long; check attributesLength, timeType and decimalType",
                self.width
            )
        })
    }
}
