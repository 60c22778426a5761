//! Many reads at once, for when each has to wait for the disk.

use std::thread::{Builder, scope};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A reader takes so many items at a time.
const TURN_ITEMS: usize = 32;
/// A turn that finds everything in the page cache is quicker than this.
const SLOW_TURN: Duration = Duration::from_micros(400);
/// Each one takes memory of its own from the allocator.
const READERS_MAX: usize = 4;

/// What `read` gives for each item, in order. Other threads join in once it proves slow.
pub fn read_all<I: Sync, T: Send>(items: &[I], read: impl Fn(&I) -> Option<T> + Sync) -> Vec<Option<T>> {
    let mut results: Vec<_> = items.iter().map(|_| None).collect();
    let turns = Mutex::new(items.chunks(TURN_ITEMS).zip(results.chunks_mut(TURN_ITEMS)));
    let take_turn = || {
        let (items, results) = turns.lock().next()?;
        let began = Instant::now();
        results.iter_mut().zip(items).for_each(|(result, item)| *result = read(item));
        Some(began.elapsed())
    };
    scope(|scope| {
        let (mut helpers, mut was_slow) = (Vec::new(), false);
        while let Some(time) = take_turn() {
            // One slow turn may only have lost its core.
            if std::mem::replace(&mut was_slow, time > SLOW_TURN) && was_slow && helpers.is_empty() {
                let help =
                    || Builder::new().name("cold reader".into()).spawn_scoped(scope, || while take_turn().is_some() {});
                let count = turns.lock().len().min(READERS_MAX - 1);
                helpers.extend((0..count).filter_map(|_| help().ok()));
            }
        }
        helpers.into_iter().for_each(|helper| helper.join().unwrap_or_else(|error| std::panic::resume_unwind(error)));
    });
    results
}
