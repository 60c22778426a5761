//! Merges segments in one pass from newest to oldest, which keeps the first version that it sees of each key.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::ops::Range;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use siphasher::sip128::{Hasher128, SipHasher13};

use super::segment::{Changes, Record, records, sections};
use crate::state::KeyGroup;

/// One set would stall the merge, and need twice its memory, whenever it grew.
const SETS: usize = 256;

/// A merge that holds one segment's object at a time, and 16 bytes for each key.
pub struct Sieve {
    is_whole: bool,
    /// Its key is secret, so no input can be made to have another's fingerprint.
    hasher: SipHasher13,
    seen: Vec<HashSet<u128>>,
    pieces: BTreeMap<String, Piece>,
}

#[derive(Default)]
struct Piece {
    kept: Changes,
    /// By pane, the key groups whose older records no longer count.
    dropped: HashMap<i64, Vec<Range<u16>>>,
}

impl Piece {
    fn drop_pane(&mut self, pane: i64, groups: Range<u16>) {
        let all = self.dropped.entry(pane).or_default();
        all.extend((!all.contains(&groups)).then_some(groups));
    }

    fn has_dropped(&self, pane: i64, group: KeyGroup) -> bool {
        self.dropped.get(&pane).is_some_and(|all| all.iter().any(|groups| groups.contains(&group.0)))
    }
}

impl Sieve {
    /// With `is_whole`, nothing is older than the last segment that it gets, so removals need not be kept.
    pub fn new(is_whole: bool) -> Self {
        let [low, high] = [0, 1].map(|number| RandomState::new().hash_one(number));
        let seen = vec![HashSet::default(); SETS];
        Self { is_whole, hasher: SipHasher13::new_with_keys(low, high), seen, pieces: BTreeMap::new() }
    }

    /// Takes the next older segment, and returns the sections that are complete, or `None` if it is malformed.
    /// `step` is called for each record.
    pub fn sift(&mut self, segment: &[u8], step: impl Fn()) -> Option<Vec<Bytes>> {
        let (mut bodies, mut all, mut complete) = (Vec::new(), Vec::new(), Vec::new());
        sections(segment, |name, body| {
            bodies.push((name, body));
            Some(())
        })?;
        for (name, body) in bodies.into_iter().rev() {
            let (piece, mut named) = (self.pieces.entry(name.to_owned()).or_default(), self.hasher);
            named.write_usize(name.len());
            named.write(name.as_bytes());
            // Hashing first leaves a loop whose lookups can wait for memory side by side.
            records(body, |pane, group, record| {
                step();
                let mut hasher = named;
                hasher.write_i64(pane);
                hasher.write_u16(group.0);
                hasher.write(if let Record::Key(key, _) = record { key } else { &[] });
                all.push((pane, group, record, hasher.finish128().as_u128()));
            })?;
            for (pane, group, record, fingerprint) in all.drain(..).rev() {
                step();
                match record {
                    Record::DropPane { end } => piece.drop_pane(pane, group.0..end),
                    _ if piece.has_dropped(pane, group) => {}
                    _ if !self.seen[fingerprint as usize % SETS].insert(fingerprint) => {}
                    Record::Key(key, Some(value)) => piece.kept.put(pane, group, key, value),
                    Record::Key(..) if self.is_whole => {}
                    Record::Key(key, None) => piece.kept.delete(pane, group, key),
                }
            }
            complete.extend(piece.kept.take_full(name).into_iter().flatten());
        }
        Some(complete)
    }

    /// The other sections, which must come before all that [`Sieve::sift`] has returned.
    pub fn finish(self) -> Vec<Bytes> {
        let mut sections = Vec::new();
        for (name, Piece { kept, dropped }) in self.pieces {
            let mut drops = Changes::default();
            for (pane, all) in dropped.into_iter().filter(|_| !self.is_whole) {
                all.into_iter().for_each(|groups| drops.drop_pane(pane, groups));
            }
            drops.finish(&name, &mut sections);
            kept.finish(&name, &mut sections);
        }
        sections
    }
}
