//! Puts each epoch's output in order before the sink gets it, through the disk if it does not fit in memory.

use std::mem::take;

use downpour_connectors::Records;
use downpour_engine::operator::ThreadId;
use downpour_engine::state::cold::{Bookmark, Shelf};
use downpour_engine::state::{Changes, ColdStore, Entry, Rows, State};
use downpour_engine::time::Tick;
use downpour_engine::{Context, Operator};

use super::output::Encoded;
use crate::data::codec::{put_bytes, take_bytes};

const RECORDS_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Gather {
    pieces: Vec<Encoded>,
    bytes: usize,
    spilled: Option<Spilled>,
}

/// Runs by their place, and then by the order in which they came.
struct Spilled {
    store: ColdStore,
    shelf: Shelf,
    runs: u64,
    sent: Bookmark,
}

fn runs(pieces: &[Encoded]) -> impl Iterator<Item = (&[u8], &Encoded, usize)> {
    pieces.iter().flat_map(|piece| piece.places.iter().enumerate().map(move |(run, place)| (place, piece, run)))
}

#[derive(Default)]
struct Outgoing {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Outgoing {
    fn push(&mut self, record: &[u8], context: &mut Context<'_, Records>) {
        self.bytes.extend_from_slice(record);
        self.ends.push(self.bytes.len() as u32);
        if self.bytes.len() > RECORDS_BYTES {
            self.send(context);
        }
    }

    fn send(&mut self, context: &mut Context<'_, Records>) {
        if !self.ends.is_empty() {
            context.send(Records { bytes: take(&mut self.bytes).into(), ends: take(&mut self.ends) });
        }
    }
}

impl Gather {
    fn send_page(&mut self, store: &ColdStore, context: &mut Context<'_, Records>) {
        self.spill(store);
        let (Some(Spilled { shelf, sent, .. }), mut outgoing) = (&mut self.spilled, Outgoing::default()) else {
            return;
        };
        let has_page = shelf.read_page(sent, |_, mut records| {
            while !records.is_empty() {
                outgoing.push(take_bytes(&mut records), context);
            }
        });
        outgoing.send(context);
        if has_page { context.pause() } else { self.spilled = None }
    }
}

impl Operator<Encoded, Records> for Gather {
    fn accept(&mut self, _: usize, encoded: Encoded, _: &mut Context<'_, Records>) {
        self.bytes += encoded.bytes.len() + size_of_val(encoded.ends.as_slice()) + encoded.places.memory();
        self.pieces.push(encoded);
    }

    fn end_epoch(&mut self, _: &Tick, context: &mut Context<'_, Records>) {
        if let Some(store) = self.spilled.as_ref().map(|spilled| spilled.store.clone()) {
            return self.send_page(&store, context);
        }
        let mut pieces = take(self).pieces;
        if pieces.iter().all(|piece| piece.places.len() == 1) {
            pieces.sort_by(|a, b| a.places.bytes.cmp(&b.places.bytes));
            return pieces.into_iter().for_each(|Encoded { bytes, ends, .. }| context.send(Records { bytes, ends }));
        }
        let (mut runs, mut outgoing) = (Vec::from_iter(runs(&pieces)), Outgoing::default());
        runs.sort_by_key(|run| run.0);
        for (_, piece, run) in runs {
            piece.records(run).for_each(|record| outgoing.push(record, context));
        }
        outgoing.send(context);
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(self);
    }
}

/// It holds nothing at a cut.
impl State for Gather {
    fn load(&mut self, _: Entry<'_>) {}

    fn save(&mut self, _: &mut Changes, _: ThreadId) {}

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn spillable_bytes(&self) -> usize {
        self.bytes
    }

    fn spill(&mut self, store: &ColdStore) {
        let new = || Spilled { store: store.clone(), shelf: Shelf::new(store), runs: 0, sent: Bookmark::default() };
        let (spilled, mut keys) = (self.spilled.get_or_insert_with(new), Rows::default());
        for (place, ..) in runs(&self.pieces) {
            // Zeros are marked, so that a place still sorts before any that it is the start of.
            place.iter().for_each(|&byte| keys.bytes.extend_from_slice(&[byte, 1][..1 + usize::from(byte == 0)]));
            keys.bytes.extend([0, 0]);
            keys.push(&spilled.runs.to_be_bytes());
            spilled.runs += 1;
        }
        let write = |(_, (_, piece, run)): (_, (_, &Encoded, _)), out: &mut Vec<u8>| {
            piece.records(run).for_each(|record| put_bytes(record, out));
        };
        spilled.shelf.put_all(keys.iter().zip(runs(&self.pieces)), |(key, _)| key, write);
        (self.pieces, self.bytes) = Default::default();
    }
}
