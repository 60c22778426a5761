//! The SerDes. The first bytes of an input choose the columns and the properties.

use std::io::{Cursor, Read, Seek};
use std::sync::{Arc, LazyLock};

use downpour_formats::{Chunk, Column, Decoded, Format, Message, Messages, TimePattern, Type, Zone};

use crate::table::{COLUMNS, all, awkward_rows, format, text_of};

/// What a reader sees of an input, wherever it was cut.
#[derive(Debug, Default, PartialEq)]
struct Seen {
    /// Each with its line.
    rows: Vec<(u64, Vec<Option<String>>)>,
    bad: Vec<(u64, Vec<u8>, String)>,
    lines: u64,
}

impl Seen {
    fn add(&mut self, decoded: &Decoded) {
        decoded.columns.iter().for_each(|column| column.to_data().validate_full().unwrap());
        assert!(decoded.columns.iter().all(|column| column.len() == decoded.rows));
        for row in 0..decoded.rows {
            let values = decoded.columns.iter().map(|column| text_of(column, row)).collect();
            self.rows.push((self.lines + decoded.origins.locate(row).0, values));
        }
        self.bad.extend(decoded.bad.iter().map(|bad| (self.lines + bad.line, bad.bytes.to_vec(), bad.reason.clone())));
        self.lines += decoded.lines;
    }
}

/// Reads `size` bytes at a time. With `restarts`, a new splitter goes on from the position after each chunk.
fn read(format: &dyn Format, wanted: &[usize], input: &[u8], size: usize, restarts: bool) -> Seen {
    let (mut splitter, mut decoder, mut seen, mut at) = (format.splitter(), format.decoder(wanted), Seen::default(), 0);
    while at < input.len() {
        let end = input.len().min(at + size);
        splitter.push(&input[std::mem::replace(&mut at, end)..end]);
        let Some(chunk) = splitter.take() else { continue };
        seen.add(&decoder.decode(&chunk));
        if restarts {
            let position = splitter.position();
            at = position.offset as usize;
            splitter.resume(position);
        }
    }
    splitter.finish().inspect(|chunk| seen.add(&decoder.decode(chunk)));
    seen
}

/// Cuts and restarts change nothing, and neither does the choice of columns change which records are bad.
fn check_stream(format: &dyn Format, columns: &[Column], input: &[u8], cut: u8) -> Seen {
    let whole = read(format, &all(columns), input, input.len(), false);
    assert_eq!(whole, read(format, &all(columns), input, usize::from(cut / 2) + 1, cut % 2 == 1));
    assert_eq!(whole.bad, read(format, &[], input, input.len(), false).bad);
    whole.bad.first().map(|(_, record, _)| format.likely_cause(record));
    whole
}

/// Each message gives one row or one bad record, or is counted as skipped.
fn decode_messages<'a>(format: &dyn Format, columns: &[Column], values: impl Iterator<Item = &'a [u8]>) -> Decoded {
    let (mut messages, mut count) = (Messages::new("topic", 0), 0);
    for value in values {
        messages.push(Message { offset: count, value: Some(value), ..Message::default() });
        count += 1;
    }
    let decoded = format.decoder(&all(columns)).decode(&Chunk::from(messages));
    assert_eq!((decoded.rows + decoded.bad.len()) as u64 + decoded.skipped, count);
    Seen::default().add(&decoded);
    decoded
}

/// Each row's record, unless the format refuses the row.
fn encode(format: &dyn Format, decoded: &Decoded) -> Vec<Vec<u8>> {
    let (mut bytes, mut ends) = (Vec::new(), Vec::new());
    let refused = format.encoder().encode(&decoded.columns, decoded.rows, &mut bytes, &mut ends);
    let starts = [0].into_iter().chain(ends.iter().copied());
    let records = starts.zip(&ends).map(|(start, &end)| bytes[start as usize..end as usize].to_vec()).enumerate();
    records.filter(|(row, _)| refused.iter().all(|(other, _)| other != row)).map(|(_, record)| record).collect()
}

/// What is written can be read, and is then written in the same way.
fn check_round_trip(format: &dyn Format, columns: &[Column], decoded: &Decoded) {
    let written = encode(format, decoded);
    let again = decode_messages(format, columns, written.iter().map(Vec::as_slice));
    assert_eq!(again.bad, []);
    assert_eq!(encode(format, &again), written);
}

fn some_columns(choice: u8) -> Vec<Column> {
    let chosen = COLUMNS.get(usize::from(choice % 16));
    let pair = |chosen: &Column| vec![Column::new("k", Type::String), Column::new("v", chosen.ty)];
    match choice % 16 {
        11 => vec![Column::new("k", Type::String)],
        12 => vec![Column::new("k", Type::String), Column::new("v.w", Type::Int), Column::new("v", Type::String)],
        _ => chosen.map_or_else(|| COLUMNS.clone(), pair),
    }
}

fn messages(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|&byte| byte == b'~')
}

pub fn text(name: &str, input: &[u8]) {
    let [choice, options, cut, input @ ..] = input else { return };
    let columns = some_columns(if name == "LineSerDe" { 11 } else { *choice });
    let possible = [
        ("header", "true"),
        ("skipLines", "1"),
        ("maxRecordSize", "24"),
        ("encoding", "GBK"),
        ("separator", "||"),
        ("multiline", "false"),
        ("timezoneForTimestamp", "Europe/Oslo"),
    ];
    let properties = Vec::from_iter((0..possible.len()).filter(|bit| options >> bit & 1 == 1).map(|bit| possible[bit]));
    let Some(format) = format(name, &columns, &properties) else { return };
    let seen = check_stream(&*format, &columns, input, *cut);
    // A byte-order mark alone is no line.
    let lines = input.split_inclusive(|&byte| byte == b'\n').count() as u64;
    assert!(seen.lines == lines || (input.len() <= 3 && seen.lines == 0), "{seen:?} has not {lines} lines");
    let starts = Vec::from_iter(seen.rows.iter().map(|row| row.0).chain(seen.bad.iter().map(|bad| bad.0)));
    assert!(starts.iter().enumerate().all(|(at, line)| *line < lines && !starts[..at].contains(line)));
    if options & 0b11 == 0 && (name != "CSVSerDe" || properties.contains(&("multiline", "false"))) {
        for (line, text) in (0..).zip(input.split(|&byte| byte == b'\n')) {
            assert!(starts.contains(&line) || !text.iter().any(u8::is_ascii_graphic), "line {line} has vanished");
        }
    }
    let decoded = decode_messages(&*format, &columns, messages(input));
    if !properties.contains(&("maxRecordSize", "24")) && columns.len() > 1 {
        check_round_trip(&*format, &columns, &decoded);
    }
}

pub fn debezium(input: &[u8]) {
    let [choice, options, cut, input @ ..] = input else { return };
    let (columns, properties) = (some_columns(*choice), [("timeUnit", "micros"), ("decimalMode", "precise")]);
    let format = format("DebeziumSerDe", &columns, &properties[..usize::from(options % 3)]).unwrap();
    check_stream(&*format, &columns, input, *cut);
    decode_messages(&*format, &columns, messages(input));
    let (mut table, chunk) = (format.table_decoders(&[0], &all(&columns)).unwrap(), format.splitter());
    for decoder in [&mut table.values, &mut table.keys] {
        Seen::default().add(&decoder.decode(&chunk.chunk_of(messages(input), None)));
    }
}

pub fn binary(input: &[u8]) {
    let [choice, options, cut, input @ ..] = input else { return };
    let column = &COLUMNS[usize::from(*choice) % COLUMNS.len()];
    let (columns, width) = (std::slice::from_ref(column), usize::from(options / 8) + 1);
    let (lengths, as_text) = (width.to_string(), if options % 2 == 1 { 3 } else { 1 });
    let properties = [("attributesLength", &*lengths), ("timeType", "STRING"), ("decimalType", "STRING")];
    let Some(format) = format("BinarySerDe", columns, &properties[..as_text]) else { return };
    let seen = check_stream(&*format, columns, input, *cut);
    assert_eq!(seen.rows.len() + seen.bad.len(), input.len().div_ceil(width));
    check_round_trip(&*format, columns, &decode_messages(&*format, columns, input.chunks(width)));
}

const AVRO_TYPES: [&str; 20] = [
    r#""int""#,
    r#""long""#,
    r#""float""#,
    r#""double""#,
    r#""boolean""#,
    r#""bytes""#,
    r#"["null", "string", "long"]"#,
    r#"["null", "r"]"#,
    r#"{"type": "array", "items": ["null", "r"]}"#,
    r#"{"type": "array", "items": "null"}"#,
    r#"{"type": "map", "values": "int"}"#,
    r#"{"type": "enum", "name": "e", "symbols": ["a", "b"]}"#,
    r#"{"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 2}"#,
    r#"{"type": "bytes", "logicalType": "big-decimal"}"#,
    r#"{"type": "fixed", "name": "u", "size": 16, "logicalType": "uuid"}"#,
    r#"{"type": "int", "logicalType": "date"}"#,
    r#"{"type": "long", "logicalType": "time-micros"}"#,
    r#"{"type": "long", "logicalType": "timestamp-millis"}"#,
    r#"{"type": "long", "logicalType": "timestamp-nanos"}"#,
    r#"{"type": "long", "logicalType": "local-timestamp-micros"}"#,
];

pub fn avro(input: &[u8]) {
    /// Parsing a schema would take most of the time.
    static FORMATS: LazyLock<Vec<(Vec<Column>, Arc<dyn Format>)>> = LazyLock::new(|| {
        let with = |ty: &str, columns: Vec<Column>| {
            let fields = format!(r#"[{{"name": "k", "type": "string"}}, {{"name": "v", "type": {ty}}}]"#);
            let schema = format!(r#"{{"type": "record", "name": "r", "fields": {fields}}}"#);
            let format = format("AvroSerDe", &columns, &[("schema", &schema)]).unwrap();
            (columns, format)
        };
        AVRO_TYPES.iter().flat_map(|ty| (0..13).map(move |choice| with(ty, some_columns(choice)))).collect()
    });
    let [low, high, input @ ..] = input else { return };
    let (columns, format) = &FORMATS[usize::from(u16::from_le_bytes([*low, *high])) % FORMATS.len()];
    let written = encode(&**format, &decode_messages(&**format, columns, messages(input)));
    decode_messages(&**format, columns, written.iter().map(Vec::as_slice));
}

pub fn avro_schema(input: &[u8]) {
    let [choice, input @ ..] = input else { return };
    let (columns, mut parts) = (some_columns(*choice), messages(input));
    let schema = String::from_utf8_lossy(parts.next().unwrap());
    if let Some(format) = format("AvroSerDe", &columns, &[("schema", &schema)]) {
        encode(&*format, &decode_messages(&*format, &columns, parts));
    }
}

/// An input says which bytes of a sound file to change.
pub fn parquet(input: &[u8]) {
    static SOUND: LazyLock<(Arc<dyn Format>, Vec<u8>)> = LazyLock::new(|| {
        let (format, rows) = (format("ParquetSerDe", &COLUMNS, &[("compression", "none")]).unwrap(), awkward_rows());
        let (container, mut file, mut bytes) = (format.container().unwrap(), tempfile::tempfile().unwrap(), Vec::new());
        container.row_encoder().encode(&rows.columns, rows.rows, &mut bytes, &mut Vec::new());
        let mut writer = container.writer(file.try_clone().unwrap()).unwrap();
        writer.write(&std::mem::take(&mut bytes)).and_then(|()| writer.finish()).unwrap();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        (format, bytes)
    });
    let (format, mut file) = SOUND.clone();
    for change in messages(input) {
        let [low, high, bytes @ ..] = change else { continue };
        let start = usize::from(u16::from_le_bytes([*low, *high])) % file.len();
        file[start..].iter_mut().zip(bytes).for_each(|(old, new)| *old = *new);
    }
    let Ok(mut reader) = format.container().unwrap().reader(Box::new(Cursor::new(file)), 0) else { return };
    if let Ok(Some((chunk, rows))) = reader.next_chunk() {
        let decoded = format.decoder(&all(&COLUMNS)).decode(&chunk);
        assert_eq!((decoded.rows + decoded.bad.len()) as u64, rows);
        Seen::default().add(&decoded);
    }
}

pub fn time_pattern(input: &[u8]) {
    static ZONE: LazyLock<Zone> = LazyLock::new(|| Zone::parse("Europe/Oslo").unwrap());
    let mut parts = messages(input);
    let Ok(pattern) = TimePattern::new(&String::from_utf8_lossy(parts.next().unwrap())) else { return };
    for text in parts {
        pattern.parse_date(text);
        pattern.parse(text, &ZONE).inspect(|&time| pattern.format(time, &ZONE, &mut Vec::new()));
    }
}
