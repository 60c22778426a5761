//! Runs consecutive per-record closures as one step: a record passes through all of them before the next is touched.

use std::any::Any;
use std::fmt::Display;
use std::mem::take;
use std::sync::Arc;

use downpour_engine::DeadLetter;
use downpour_engine::state::Rows;

use super::fault::{Site, guard};
use super::parcel::{Body, Out, Parcel, describe, unpacked};
use crate::Record;
use crate::packed::{pack, try_pack};

/// What the closures of a chain share while it runs over one parcel.
#[derive(Default)]
struct Passage {
    partition: usize,
    /// The parcel's keys, and which of its records is under way.
    keys_in: Arc<Rows>,
    row: usize,
    keys_out: Rows,
    /// The output, if the last closure packs it.
    rows_out: Rows,
    filtered: usize,
    faults: Vec<(Site, String)>,
}

trait Push<T> {
    fn push(&mut self, record: T, passage: &mut Passage);

    /// What has reached the end of the chain.
    fn collected(&mut self) -> Body;
}

impl<T: Record> Push<T> for Vec<T> {
    fn push(&mut self, record: T, _: &mut Passage) {
        Vec::push(self, record);
    }

    fn collected(&mut self) -> Body {
        Body::of(take(self))
    }
}

/// Takes the records that a closure makes, any number for each one that it is given.
#[doc(alias = "TridentCollector")]
pub struct Emitter<'a, T> {
    next: &'a mut dyn Push<T>,
    passage: &'a mut Passage,
    site: &'a Site,
}

/// Appends a row, in place of what a `Serialize` that panicked has left of one.
#[inline]
fn start_row(rows: &mut Rows) -> &mut Vec<u8> {
    rows.bytes.truncate(rows.ends.last().copied().unwrap_or(0));
    &mut rows.bytes
}

impl<T> Emitter<'_, T> {
    /// Sends a record on.
    #[inline]
    pub fn emit(&mut self, record: T) {
        self.next.push(record, self.passage);
    }

    /// Keeps the record that the closure was given as a dead letter.
    #[doc(alias = "reportError")]
    pub fn reject(&mut self, reason: impl Display) {
        self.passage.faults.push((*self.site, reason.to_string()));
    }

    pub(crate) fn count_filtered(&mut self) {
        self.passage.filtered += 1;
    }

    pub(crate) fn partition(&self) -> usize {
        self.passage.partition
    }

    /// The key that an operator has sent with the record.
    #[inline]
    pub(crate) fn key<K: Record>(&self) -> K {
        unpacked(self.passage.keys_in.get(self.passage.row))
    }

    /// Ends a chain that leads to a keyed operator.
    #[inline]
    pub(crate) fn emit_keyed<K: Record>(&mut self, key: &K, record: T) {
        pack(key, start_row(&mut self.passage.keys_out));
        self.passage.keys_out.end_row();
        self.emit(record);
    }

    /// Ends a chain whose records are wanted as bytes.
    #[inline]
    pub(crate) fn emit_packed<K: Record>(&mut self, key: Option<&K>, record: &T)
    where
        T: Record,
    {
        pack(record, start_row(&mut self.passage.rows_out));
        if let Some(key) = key {
            pack(key, start_row(&mut self.passage.keys_out));
            self.passage.keys_out.end_row();
        }
        self.passage.rows_out.end_row();
    }
}

impl<T> Extend<T> for Emitter<'_, T> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, records: I) {
        records.into_iter().for_each(|record| self.emit(record));
    }
}

struct Step<F, U> {
    closure: Arc<F>,
    next: Box<dyn Push<U>>,
    site: Site,
}

impl<T, U, F: Fn(T, &mut Emitter<'_, U>)> Push<T> for Step<F, U> {
    fn push(&mut self, record: T, passage: &mut Passage) {
        let mut emitter = Emitter { next: &mut *self.next, passage, site: &self.site };
        if let Err(reason) = guard(|| (self.closure)(record, &mut emitter)) {
            emitter.reject(reason);
        }
    }

    fn collected(&mut self) -> Body {
        self.next.collected()
    }
}

/// A boxed [`Push`] of the type that its link takes.
type AnyPush = Box<dyn Any>;

/// One closure of a chain.
pub struct Link {
    pub site: Site,
    /// Whether the closure is the user's, and so worth keeping a copy of each record for.
    is_users: bool,
    put_before: Box<dyn Fn(Option<AnyPush>) -> AnyPush + Send + Sync>,
    feed: fn(&mut Chain, Parcel, &mut Out<'_>),
}

impl Link {
    pub fn new<T: Record, U: Record>(
        site: Site,
        is_users: bool,
        closure: impl Fn(T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> Self {
        let closure = Arc::new(closure);
        let put_before = move |next: Option<AnyPush>| -> AnyPush {
            let next: Box<dyn Push<U>> = match next {
                Some(next) => *next.downcast().expect("streams are typed"),
                None => Box::new(Vec::new()),
            };
            Box::new(Box::new(Step { closure: Arc::clone(&closure), next, site }) as Box<dyn Push<T>>)
        };
        Self { site, is_users, put_before: Box::new(put_before), feed: feed::<T> }
    }
}

/// A chain on one thread.
pub struct Chain {
    head: AnyPush,
    has_user_code: bool,
    feed: fn(&mut Chain, Parcel, &mut Out<'_>),
}

impl Chain {
    pub fn new(links: &[Link]) -> Self {
        let head = links.iter().rfold(None, |next, link| Some((link.put_before)(next)));
        Self {
            head: head.expect("a chain has a link"),
            has_user_code: links.iter().any(|link| link.is_users),
            feed: links[0].feed,
        }
    }

    pub fn run(&mut self, parcel: Parcel, out: &mut Out<'_>) {
        (self.feed)(self, parcel, out);
    }
}

fn feed<T: Record>(chain: &mut Chain, parcel: Parcel, out: &mut Out<'_>) {
    let Parcel { label, keys, body, source, .. } = parcel;
    let head = chain.head.downcast_mut::<Box<dyn Push<T>>>().expect("streams are typed");
    let mut passage = Passage { partition: label.partition, keys_in: keys, ..Passage::default() };
    // A closure owns its record, so a dead letter shows the one that entered the chain: as read, or else from a copy.
    let (keeps_copy, mut copy) = (chain.has_user_code && source.is_none(), Vec::new());
    for (row, record) in body.open::<T>().into_iter().enumerate() {
        if keeps_copy {
            copy.clear();
            let _ = try_pack(&record, &mut copy);
        }
        passage.row = row;
        head.push(record, &mut passage);
        while let Some((site, reason)) = passage.faults.pop() {
            let letter: DeadLetter = site.letter(reason, describe(&passage.keys_in, row, &copy));
            out.reject(match &source {
                Some(source) => source.trace(source.rows.as_ref().map_or(row, |rows| rows[row]), letter),
                None => letter,
            });
        }
    }
    out.filtered(passage.filtered);
    let body = if passage.rows_out.is_empty() { head.collected() } else { passage.rows_out.into() };
    if body.count() > 0 {
        out.send(Parcel { keys: Arc::new(passage.keys_out), ..Parcel::new(label, body) });
    }
}
