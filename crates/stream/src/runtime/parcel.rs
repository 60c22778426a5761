//! What goes along the graph's edges: some records of one type, which the graph need not know.

use std::any::{Any, type_name};
use std::borrow::Cow;
use std::sync::Arc;

use downpour_engine::sample::Sample;
use downpour_engine::state::{KeyIndex, Rows, Slot};
use downpour_engine::{Context, Data, DeadLetter, Error};
use downpour_formats::Origins;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};

use super::fault::Site;
use crate::Record;
use crate::packed::{self, GLOBAL_KEY};

/// An operator cuts its output into parcels of this many records, which stay in the processor's cache.
pub const RECORDS_MAX: usize = 4096;

pub type Out<'a> = Context<'a, Parcel>;

/// Where a parcel stands in its batch. No two on an edge have the same, and sorting by it gives the order of the
/// input, whichever threads the records went through.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Label {
    pub partition: usize,
    pub place: Vec<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Parcel {
    pub label: Label,
    /// Which of its operator's streams it belongs to.
    pub outlet: usize,
    /// Next to a keyed operator, the packed key of each record.
    pub keys: Arc<Rows>,
    pub body: Body,
    #[serde(skip)]
    pub source: Option<Arc<Provenance>>,
}

/// The input that a source's records were read from.
pub struct Provenance {
    pub partition: Arc<str>,
    pub first_line: u64,
    pub origins: Origins,
    /// The row of each record, unless they are the same.
    pub rows: Option<Vec<usize>>,
}

impl Provenance {
    /// Makes a dead letter name a decoded row's line and hold its bytes.
    pub fn trace(&self, row: usize, letter: DeadLetter) -> DeadLetter {
        let (line, record) = self.origins.locate(row);
        let origin = Some((self.partition.to_string(), self.origins.number(self.first_line, line)));
        DeadLetter { origin, record, ..letter }
    }
}

/// Records stay as they are within a worker. Readers of one stream share them, and the last takes them.
#[derive(Clone, Deserialize)]
#[serde(from = "Rows")]
pub enum Body {
    Typed(Arc<dyn Typed>),
    Packed(Arc<Rows>),
}

pub trait Typed: Any + Send + Sync {
    fn count(&self) -> usize;
    fn memory(&self) -> usize;
    fn pack_row(&self, row: usize, out: &mut Vec<u8>);
    fn scatter(self: Arc<Self>, targets: &[usize], count: usize) -> Vec<Body>;
}

impl<T: Record> Typed for Vec<T> {
    fn count(&self) -> usize {
        self.len()
    }

    fn memory(&self) -> usize {
        size_of_val(self.as_slice())
    }

    fn pack_row(&self, row: usize, out: &mut Vec<u8>) {
        // What was written of a value that fails is refused by whoever reads it.
        let _ = packed::try_pack(&self[row], out);
    }

    fn scatter(self: Arc<Self>, targets: &[usize], count: usize) -> Vec<Body> {
        let mut parts: Vec<Vec<T>> = (0..count).map(|_| Vec::with_capacity(targets.len() / count)).collect();
        Arc::unwrap_or_clone(self).into_iter().zip(targets).for_each(|(record, &target)| parts[target].push(record));
        parts.into_iter().map(Body::of).collect()
    }
}

fn scatter_rows(rows: &Rows, targets: &[usize], count: usize) -> Vec<Rows> {
    let mut parts = vec![Rows::default(); count];
    targets.iter().enumerate().take(rows.len()).for_each(|(row, &target)| parts[target].push_from(rows, row));
    parts
}

/// Reads what this process, or a worker with the same program, has packed.
#[inline]
pub fn unpacked<T: DeserializeOwned>(bytes: &[u8]) -> T {
    packed::unpack(bytes).unwrap_or_else(|misfit| {
        let error = Error::new(format!("cannot read {} back as a {}: {misfit}", packed::text(bytes), type_name::<T>()));
        error.hint("make the type's Deserialize accept what its Serialize writes").raise()
    })
}

impl Body {
    pub fn of<T: Record>(records: Vec<T>) -> Self {
        Self::Typed(Arc::new(records))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Typed(records) => records.count(),
            Self::Packed(rows) => rows.len(),
        }
    }

    pub fn open<T: Record>(self) -> Vec<T> {
        match self {
            Self::Typed(records) => {
                let records: Arc<dyn Any + Send + Sync> = records;
                Arc::unwrap_or_clone(records.downcast().expect("streams are typed"))
            }
            Self::Packed(rows) => rows.iter().map(unpacked).collect(),
        }
    }

    pub fn view<T: Record>(&self) -> Cow<'_, [T]> {
        match self {
            Self::Typed(records) => {
                let records: &dyn Any = &**records;
                Cow::Borrowed(records.downcast_ref::<Vec<T>>().expect("streams are typed"))
            }
            Self::Packed(_) => Cow::Owned(self.clone().open()),
        }
    }

    pub fn pack_row(&self, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Typed(records) => records.pack_row(row, out),
            Self::Packed(rows) => out.extend_from_slice(rows.get(row)),
        }
    }

    /// The first `count` records.
    pub fn pack_first(&self, count: usize) -> Arc<Rows> {
        let mut rows = Rows::default();
        for row in 0..count.min(self.count()) {
            self.pack_row(row, &mut rows.bytes);
            rows.end_row();
        }
        Arc::new(rows)
    }

    pub fn packed(&self) -> Arc<Rows> {
        if let Self::Packed(rows) = self { Arc::clone(rows) } else { self.pack_first(usize::MAX) }
    }
}

impl Default for Body {
    fn default() -> Self {
        Self::Packed(Arc::default())
    }
}

impl From<Rows> for Body {
    fn from(rows: Rows) -> Self {
        Self::Packed(Arc::new(rows))
    }
}

impl Serialize for Body {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.packed().serialize(serializer)
    }
}

impl Parcel {
    pub fn new(label: Label, body: Body) -> Self {
        Self { label, body, ..Self::default() }
    }

    /// Sends each record to the one of `count` parcels that its target names.
    pub fn scatter(self, targets: &[usize], count: usize) -> impl Iterator<Item = (usize, Parcel)> + use<> {
        let Self { label, keys, body, .. } = self;
        let bodies = match body {
            Body::Typed(records) => records.scatter(targets, count),
            Body::Packed(rows) => scatter_rows(&rows, targets, count).into_iter().map(Body::from).collect(),
        };
        let parts = scatter_rows(&keys, targets, count).into_iter().zip(bodies);
        let parcels = parts.map(move |(keys, body)| Self { keys: Arc::new(keys), ..Self::new(label.clone(), body) });
        parcels.enumerate().filter(|(_, parcel)| parcel.rows() > 0)
    }

    /// The last records as text, with their keys if they have any.
    pub fn sample(&self, most: usize) -> Sample {
        let is_keyed = self.keys.len() == self.rows() && self.keys.iter().any(|key| key != GLOBAL_KEY);
        let row = |row| {
            let mut value = Vec::new();
            self.body.pack_row(row, &mut value);
            let cells = is_keyed.then(|| self.keys.get(row)).into_iter().chain([&value[..]]);
            cells.map(|cell| Some(packed::text(cell))).collect()
        };
        let columns = is_keyed.then_some("key").into_iter().chain(["value"]).map(String::from).collect();
        Sample { columns, rows: (self.rows().saturating_sub(most)..self.rows()).map(row).collect() }
    }

    /// A record as a dead letter.
    pub fn letter(&self, row: usize, site: Site, reason: String) -> DeadLetter {
        let mut value = Vec::new();
        self.body.pack_row(row, &mut value);
        site.letter(reason, describe(&self.keys, row, &value))
    }
}

/// A record's text, with its key if it has one.
pub fn describe(keys: &Rows, row: usize, value: &[u8]) -> String {
    if row < keys.len() { describe_pair(keys.get(row), value) } else { packed::text(value) }
}

pub fn describe_pair(key: &[u8], value: &[u8]) -> String {
    if key == GLOBAL_KEY { packed::text(value) } else { format!("({},{})", packed::text(key), packed::text(value)) }
}

impl Data for Parcel {
    fn rows(&self) -> usize {
        self.body.count()
    }

    fn bytes(&self) -> usize {
        self.keys.memory()
            + match &self.body {
                Body::Typed(records) => records.memory(),
                Body::Packed(rows) => rows.memory(),
            }
    }
}

/// Sends all that one thread has for an outlet in this batch: values, each with the slot of its key.
pub fn send_keyed<A: Record>(
    (thread, outlet): (usize, usize),
    index: &KeyIndex,
    mut entries: impl Iterator<Item = (Slot, A)>,
    out: &mut Out<'_>,
) {
    for serial in 0.. {
        let (mut keys, mut values) = (Rows::default(), Vec::new());
        for (slot, value) in entries.by_ref().take(RECORDS_MAX) {
            index.copy_key(slot, &mut keys);
            values.push(value);
        }
        if values.is_empty() {
            break;
        }
        let label = Label { partition: 0, place: vec![thread as u64, serial] };
        out.send(Parcel { outlet, keys: Arc::new(keys), ..Parcel::new(label, Body::of(values)) });
    }
}
