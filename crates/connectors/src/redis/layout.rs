//! Which commands a row becomes.

use std::sync::Arc;

use arrow_array::ArrayRef;
use downpour_formats::{Column, Decimal, Encoder, Format, Properties, PropertyError, Type, Zone};

use super::commands::Record;
use crate::keyed::{self, Cells, KeyTemplate, StoredNames};
use crate::{OutputSpec, positive};

/// Lua passes at most 8,000 values to a function, and a field takes two.
const FIELDS_MAX: usize = 3000;
/// A double keeps any number of so many digits.
const SAFE_DIGITS: usize = 15;

/// The values of the property `type`.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    String,
    Hash,
    SortedSet,
    Stream,
}

pub const KINDS: [(&str, Kind); 4] =
    [("hash", Kind::Hash), ("string", Kind::String), ("sortedSet", Kind::SortedSet), ("stream", Kind::Stream)];

enum Shape {
    String { value: Payload },
    Hash { fields: Vec<(usize, String)> },
    HashField { field: KeyTemplate, value: Payload },
    SortedSet { member: KeyTemplate, score: usize },
    Stream { fields: Vec<(usize, String)>, length_max: Option<String> },
}

#[derive(Clone, Copy)]
enum Payload {
    Column(usize),
    /// The row as the SerDe writes it.
    Row,
}

pub struct Layout {
    columns: Vec<Column>,
    zone: Zone,
    serde: Arc<dyn Format>,
    key: KeyTemplate,
    shape: Shape,
    delete_when: Option<usize>,
    expiry_millis: Option<String>,
}

impl Layout {
    /// Reads only the properties of the chosen type, so that the others are refused.
    pub fn new(spec: &OutputSpec, properties: &mut Properties) -> Result<Self, PropertyError> {
        let columns = spec.columns;
        let kind = properties.choice("type", &KINDS)?.unwrap_or(Kind::Hash);
        let key = KeyTemplate::of_output(properties, columns)?;
        let delete_when = if kind == Kind::Stream { None } else { keyed::delete_when(properties, columns)? };
        let value = |properties: &mut Properties| {
            keyed::column(properties, "value", columns).map(|column| column.map_or(Payload::Row, Payload::Column))
        };
        let have_roles: Vec<_> = key.columns().chain(delete_when).collect();
        let shape = match kind {
            Kind::String => Shape::String { value: value(properties)? },
            Kind::Hash => match KeyTemplate::of_list(properties, "field", columns)? {
                Some(field) => Shape::HashField { field, value: value(properties)? },
                None => Shape::Hash { fields: fields(properties, columns, &have_roles)? },
            },
            Kind::SortedSet => {
                properties.required("member").and(properties.required("score"))?;
                let member = KeyTemplate::of_list(properties, "member", columns)?.unwrap_or_default();
                let score = keyed::column(properties, "score", columns)?.filter(|&score| columns[score].ty.is_number());
                let score = score.ok_or_else(|| properties.invalid("score", "must name a column of numbers"))?;
                Shape::SortedSet { member, score }
            }
            Kind::Stream => Shape::Stream {
                fields: fields(properties, columns, &have_roles)?,
                length_max: positive(properties, "maxLength")?.map(|length| length.get().min(1 << 62).to_string()),
            },
        };
        let expiry_millis = match properties.duration("expireAfter")?.map(|expiry| expiry.as_millis()) {
            Some(0) => return Err(properties.invalid("expireAfter", "must be at least a millisecond")),
            millis => millis.map(|millis| millis.to_string()),
        };
        let (zone, serde) = (spec.zone.clone(), Arc::clone(spec.format));
        let layout = Self { columns: columns.to_vec(), zone, serde, key, shape, delete_when, expiry_millis };
        if layout.uses_serde() && layout.serde.preamble().is_some() {
            return Err(PropertyError::new("a Redis value cannot have a header").with_hint("remove \"header\""));
        }
        Ok(layout)
    }

    pub fn uses_serde(&self) -> bool {
        matches!(self.shape, Shape::String { value: Payload::Row } | Shape::HashField { value: Payload::Row, .. })
    }

    pub fn replaces_rows(&self) -> bool {
        !matches!(self.shape, Shape::Stream { .. })
    }

    pub fn encoder(self: &Arc<Self>) -> Box<dyn Encoder> {
        Box::new(CommandEncoder { layout: Arc::clone(self), serde: self.uses_serde().then(|| self.serde.encoder()) })
    }

    /// `whole` is the row as the SerDe wrote it. `key` and `scratch` only save allocations.
    fn write(
        &self,
        (cells, row): (&Cells, usize),
        whole: Result<&[u8], String>,
        (key, scratch): (&mut Vec<u8>, &mut Vec<u8>),
        record: &mut Record,
    ) -> Result<(), String> {
        self.key.write(cells, row, key)?;
        let is_delete = cells.is_true(self.delete_when, row);
        let is_absent = |column: usize| is_delete || cells.text[column].is_null(row);
        let is_gone = |value| if let Payload::Column(column) = value { is_absent(column) } else { is_delete };
        let put_value = |record: &mut Record, value| {
            match value {
                Payload::Column(column) => record.word_from(|out| cells.text[column].write(row, out)),
                Payload::Row => record.word(whole?),
            };
            Ok::<_, String>(())
        };
        let put_fields = |record: &mut Record, fields: &[(usize, String)]| {
            for (column, name) in fields.iter().filter(|(column, _)| !is_absent(*column)) {
                record.word(name.as_bytes()).word_from(|out| cells.text[*column].write(row, out));
            }
        };
        let mut expiry = self.expiry_millis.as_ref().filter(|_| !is_delete);
        match &self.shape {
            Shape::String { value } if is_gone(*value) => {
                record.command("DEL", key);
                expiry = None;
            }
            Shape::String { value } => {
                put_value(record.command("SET", key), *value)?;
                if let Some(millis) = expiry.take() {
                    record.word(b"PX").word(millis.as_bytes());
                }
            }
            Shape::Hash { fields } => {
                let absent = || fields.iter().filter(|(column, _)| is_absent(*column));
                let absent_count = absent().count();
                if absent_count < fields.len() {
                    put_fields(record.command("HSET", key), fields);
                }
                if absent_count > 0 {
                    absent().fold(record.command("HDEL", key), |record, (_, name)| record.word(name.as_bytes()));
                }
            }
            Shape::HashField { field, value } => {
                field.write(cells, row, scratch)?;
                if is_gone(*value) {
                    record.command("HDEL", key).word(scratch);
                } else {
                    put_value(record.command("HSET", key).word(scratch), *value)?;
                }
            }
            Shape::SortedSet { member, score } => {
                if is_absent(*score) {
                    record.command("ZREM", key);
                } else {
                    scratch.clear();
                    cells.text[*score].write(row, scratch);
                    check_score(scratch, self.columns[*score].ty)?;
                    record.command("ZADD", key).word(scratch);
                }
                member.write(cells, row, scratch)?;
                record.word(scratch);
            }
            Shape::Stream { fields, length_max } => {
                if fields.iter().all(|(column, _)| is_absent(*column)) {
                    return Err("an entry of a stream needs a field, but all are NULL".into());
                }
                record.command("XADD", key);
                if let Some(length) = length_max {
                    record.word(b"MAXLEN").word(b"~").word(length.as_bytes());
                }
                put_fields(record.word(b"*"), fields);
            }
        }
        if let Some(millis) = expiry {
            record.command("PEXPIRE", key).word(millis.as_bytes());
        }
        Ok(())
    }
}

fn fields(
    properties: &mut Properties,
    columns: &[Column],
    have_roles: &[usize],
) -> Result<Vec<(usize, String)>, PropertyError> {
    let names = StoredNames::new(properties);
    let stored = names.stored(columns, have_roles)?.into_iter();
    let fields: Vec<_> = stored.map(|column| (column, names.of(&columns[column]).to_owned())).collect();
    keyed::demand_distinct(fields.iter().map(|(_, name)| name))?;
    if fields.len() > FIELDS_MAX {
        return Err(PropertyError::new(format!("RedisOutput writes at most {FIELDS_MAX} fields for a row")));
    }
    Ok(fields)
}

/// Redis keeps a score as a double, which would round a long number silently.
fn check_score(text: &[u8], ty: Type) -> Result<(), String> {
    let is_float = matches!(ty, Type::Float | Type::Double);
    let survives = |exact: Decimal| Decimal::from_f64(exact.to_f64()).is_some_and(|back| back.compare(exact).is_eq());
    if is_float && text == b"NaN" {
        Err("the score is NaN".into())
    } else if is_float || text.len() <= SAFE_DIGITS || Decimal::parse(text).is_some_and(survives) {
        Ok(())
    } else {
        Err(format!("the score {} has more digits than Redis keeps", String::from_utf8_lossy(text)))
    }
}

struct CommandEncoder {
    layout: Arc<Layout>,
    serde: Option<Box<dyn Encoder>>,
}

impl Encoder for CommandEncoder {
    fn encode(
        &mut self,
        columns: &[ArrayRef],
        rows: usize,
        out: &mut Vec<u8>,
        ends: &mut Vec<u32>,
    ) -> Vec<(usize, String)> {
        let layout = &*self.layout;
        let cells = Cells::new(&layout.columns, columns, &layout.zone);
        let (mut wholes, mut bounds) = (Vec::new(), Vec::new());
        let unwritable = self.serde.as_mut().map(|serde| serde.encode(columns, rows, &mut wholes, &mut bounds));
        let mut unwritable = unwritable.unwrap_or_default().into_iter().peekable();
        let (mut key, mut scratch, mut start) = (Vec::new(), Vec::new(), 0);
        let terminator = usize::from(layout.serde.writes_lines());
        keyed::encode_rows(rows, out, ends, |row, out| {
            let end = bounds.get(row).map_or(0, |&end| end as usize);
            let line = &wholes[std::mem::replace(&mut start, end)..end];
            let whole = match unwritable.next_if(|(unwritable, _)| *unwritable == row) {
                Some((_, reason)) => Err(reason),
                None => Ok(&line[..line.len().saturating_sub(terminator)]),
            };
            let mut record = Record::new(out);
            layout.write((&cells, row), whole, (&mut key, &mut scratch), &mut record)?;
            record.finish()
        })
    }
}
