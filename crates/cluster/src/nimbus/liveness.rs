//! Who is alive, judged by whether their beats change on the observer's own clock. No two clocks are compared.

use std::collections::BTreeMap;
use std::time::Duration;

/// What one observer has seen of the daemons' beats.
#[derive(Debug, Default)]
pub struct Liveness {
    seen: BTreeMap<String, Seen>,
    now: Duration,
}

#[derive(Clone, Copy, Debug)]
struct Seen {
    revision: u64,
    since: Duration,
    has_changed: bool,
}

impl Liveness {
    /// Takes the revision of each daemon's beat.
    pub fn observe(&mut self, beats: impl IntoIterator<Item = (String, u64)>, now: Duration) {
        let observe = |(id, revision): (String, u64)| {
            let seen = match self.seen.get(&id) {
                Some(seen) if seen.revision == revision => *seen,
                earlier => Seen { revision, since: now, has_changed: earlier.is_some() },
            };
            (id, seen)
        };
        (self.seen, self.now) = (beats.into_iter().map(observe).collect(), now);
    }

    /// Starts every silence anew, at the next observation. While the store was away, nobody could beat.
    pub fn interrupt(&mut self) {
        self.seen.clear();
    }

    /// For how long a daemon's beat has stood still. One that has none has been silent for ever.
    pub fn silence(&self, id: &str) -> Duration {
        self.seen.get(id).map_or(Duration::MAX, |seen| self.now - seen.since)
    }

    /// Whether its beat has been seen to change.
    pub fn has_heard(&self, id: &str) -> bool {
        self.seen.get(id).is_some_and(|seen| seen.has_changed)
    }

    /// The daemons that have been silent for at least so long.
    pub fn silent_for(&self, time: Duration) -> impl Iterator<Item = &str> {
        self.seen.keys().map(String::as_str).filter(move |id| self.silence(id) >= time)
    }
}
