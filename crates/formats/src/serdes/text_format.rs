//! The properties of the SerDes whose records are lines of text.

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};

use super::delimited::{Delimited, WholeLines};
use super::encode::TextEncoder;
use super::json::JsonTokenizer;
use super::key_value::KeyValues;
use super::{counted, diagnose};
use crate::decode::TableDecoder;
use crate::decode::spelling::Spelling;
use crate::decode::table::Tokenizer;
use crate::split::framing::{Dialect, Framing, LineFraming};
use crate::{Column, Decoder, Encoder, Format, Properties, PropertyError, Splitter, TimePattern, Type, Zone};

const RECORD_BYTES_DEFAULT: u64 = 16 << 20;
const RECORD_BYTES: std::ops::RangeInclusive<u64> = 16..=256 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Csv,
    Json,
    Simple,
    Line,
    KeyValue,
}

#[derive(Clone)]
pub(super) struct TextFormat {
    pub kind: Kind,
    pub columns: Arc<[Column]>,
    pub spelling: Spelling,
    pub framing: Arc<LineFraming>,
    /// A line feed where the format has no separator.
    pub separator: String,
    pub quote: Option<u8>,
    pub has_header: bool,
    /// Whether a value that holds the separator is written as it is, although it will not read back.
    pub allows_separator: bool,
    titles: u64,
}

impl TextFormat {
    pub fn new(kind: Kind, columns: &[Column], properties: &mut Properties, zone: Zone) -> Result<Self, PropertyError> {
        if kind == Kind::Line && !matches!(columns, [Column { ty: Type::String, .. }]) {
            let found = match columns {
                [only] => format!("its column is {}", only.ty),
                _ => format!("it has {}", counted(columns.len(), "column")),
            };
            let error = PropertyError::new(format!("LineSerDe needs a stream with one STRING column, but {found}"));
            return Err(error.with_hint("use CSVSerDe, SimpleSerDe or JsonSerDe for records with fields"));
        }
        let quote = if kind == Kind::Csv { read_quote(properties)? } else { None };
        let separator = match kind {
            Kind::Json | Kind::Line => "\n".to_owned(),
            _ => read_separator(properties, if kind == Kind::KeyValue { Some(b'=') } else { quote })?,
        };
        let has_header = matches!(kind, Kind::Csv | Kind::Simple) && properties.boolean("header")?.unwrap_or(false);
        let multiline = kind == Kind::Csv && properties.boolean("multiline")?.unwrap_or(true) && quote.is_some();
        let allows_separator = kind == Kind::Simple && properties.boolean("allowSeparator")?.unwrap_or(false);
        let titles = properties.number("skipLines")?.unwrap_or(0);
        let encoding = read_encoding(properties)?;
        if encoding.encode(&separator).2 {
            return Err(properties.invalid("separator", format!("cannot be written in {}", encoding.name())));
        }
        let timestamp = read_pattern(properties, "timestampFormat")?;
        let date = read_pattern(properties, "dateFormat")?;
        let bytes_max = properties.bytes("maxRecordSize")?.unwrap_or(RECORD_BYTES_DEFAULT);
        if !RECORD_BYTES.contains(&bytes_max) {
            return Err(properties.invalid("maxRecordSize", "must be from 16 bytes to 256MiB"));
        }
        let multiline = multiline.then(|| Dialect::new(&separator, quote));
        let blank_row_separator = has_header.then(|| separator.clone().into_bytes());
        let framing = Arc::new(LineFraming { bytes_max: bytes_max as usize, encoding, multiline, blank_row_separator });
        let spelling = Spelling { zone, timestamp, date };
        Ok(TextFormat {
            kind,
            columns: columns.into(),
            spelling,
            framing,
            separator,
            quote,
            has_header,
            allows_separator,
            titles,
        })
    }

    pub fn dialect(&self) -> Dialect {
        Dialect::new(&self.separator, self.quote)
    }
}

fn read_quote(properties: &mut Properties) -> Result<Option<u8>, PropertyError> {
    let quote = properties.parsed("quote", "one punctuation mark, or empty for none", |text| match *text.as_bytes() {
        [] => Some(None),
        [quote] if quote.is_ascii_punctuation() => Some(Some(quote)),
        _ => None,
    });
    Ok(quote?.unwrap_or(Some(b'"')))
}

fn read_separator(properties: &mut Properties, reserved: Option<u8>) -> Result<String, PropertyError> {
    let separator = properties.text("separator").unwrap_or_else(|| ",".to_owned());
    if separator.is_empty() || separator.contains(['\n', '\r']) {
        return Err(properties.invalid("separator", "cannot be empty or hold a line break"));
    }
    match reserved.map(char::from) {
        Some(mark) if separator.contains(mark) => {
            Err(properties.invalid("separator", format!("cannot hold {mark}, which has a meaning of its own")))
        }
        _ => Ok(separator),
    }
}

fn read_encoding(properties: &mut Properties) -> Result<&'static Encoding, PropertyError> {
    let Some(label) = properties.text("encoding") else { return Ok(UTF_8) };
    match Encoding::for_label(label.as_bytes()) {
        Some(encoding) if encoding.is_ascii_compatible() => Ok(encoding),
        Some(_) => Err(properties
            .invalid("encoding", format!("cannot be \"{label}\", in which a line feed is not simply one byte"))
            .with_hint(format!("convert the input first, as with iconv -f {label} -t UTF-8"))),
        None => Err(properties
            .invalid("encoding", format!("names the unknown encoding \"{label}\""))
            .with_hint("some that are known: UTF-8, GBK, GB18030, Big5, Shift_JIS, EUC-KR, ISO-8859-1")),
    }
}

fn read_pattern(properties: &mut Properties, name: &str) -> Result<Option<TimePattern>, PropertyError> {
    let pattern = properties.text(name).map(|pattern| TimePattern::new(&pattern));
    pattern.transpose().map_err(|why| properties.invalid(name, format!("is wrong: {why}")))
}

impl Format for TextFormat {
    fn splitter(&self) -> Splitter {
        Splitter::new(Framing::Lines(self.framing.clone()), self.titles, self.has_header)
    }

    fn decoder(&self, wanted: &[usize]) -> Box<dyn Decoder> {
        let tokenizer: Box<dyn Tokenizer> = match self.kind {
            Kind::Csv | Kind::Simple => Box::new(Delimited::new(self)),
            Kind::Line => Box::new(WholeLines::new()),
            Kind::Json => Box::new(JsonTokenizer::new(&self.columns)),
            Kind::KeyValue => Box::new(KeyValues::new(self)),
        };
        let reader = |ty| (self.spelling.builder(ty), self.spelling.expected(ty));
        Box::new(TableDecoder::new(Framing::Lines(self.framing.clone()), tokenizer, &self.columns, wanted, reader))
    }

    fn encoder(&self) -> Box<dyn Encoder> {
        Box::new(TextEncoder::new(self))
    }

    fn preamble(&self) -> Option<Vec<u8>> {
        self.has_header.then(|| TextEncoder::new(self).header())
    }

    fn extension(&self) -> &'static str {
        match self.kind {
            Kind::Csv => "csv",
            Kind::Json => "jsonl",
            Kind::Simple | Kind::Line | Kind::KeyValue => "txt",
        }
    }

    fn likely_cause(&self, record: &[u8]) -> Option<String> {
        diagnose::likely_cause(self, record)
    }
}
