//! What crosses an exchange.

use downpour_engine::operator::ThreadId;
use downpour_engine::state::{KeyGroup, KeyedRows};
use downpour_engine::{Context, Data, Routed};
use serde::{Deserialize, Serialize};

/// Encoded rows that belong to one pane.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Parcel {
    pub pane: i64,
    pub rows: KeyedRows,
}

impl Data for Parcel {
    fn rows(&self) -> usize {
        self.rows.rows()
    }

    fn bytes(&self) -> usize {
        self.rows.bytes()
    }
}

/// Sorts rows by the thread that owns their key.
pub struct Router(Vec<KeyedRows>);

impl Router {
    pub fn new(thread: ThreadId) -> Self {
        Self(vec![KeyedRows::default(); thread.count])
    }

    /// Adds a row, which `write` appends.
    #[inline]
    pub fn push(&mut self, group: KeyGroup, key: &[u8], write: impl FnOnce(&mut Vec<u8>)) {
        let thread = group.thread(self.0.len());
        let KeyedRows { keys, rows } = &mut self.0[thread];
        keys.push(key);
        write(&mut rows.bytes);
        rows.end_row();
    }

    /// Adds rows, each for the owner of its key.
    pub fn push_all(&mut self, KeyedRows { keys, rows }: &KeyedRows) {
        let threads = self.0.len();
        for (row, key) in keys.iter().enumerate() {
            let share = &mut self.0[if threads == 1 { 0 } else { KeyGroup::of(key).thread(threads) }];
            share.keys.push_from(keys, row);
            share.rows.push_from(rows, row);
        }
    }

    pub fn send(&mut self, pane: i64, context: &mut Context<'_, Routed<Parcel>>) {
        for (thread, rows) in self.0.iter_mut().enumerate().filter(|(_, rows)| !rows.keys.is_empty()) {
            // The copy is as large as its rows need, and the buffers stay warm for the next batch.
            context.send(Routed { thread, data: Parcel { pane, rows: rows.clone() } });
            rows.keys.clear();
            rows.rows.clear();
        }
    }
}
