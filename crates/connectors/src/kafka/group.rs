//! Copies each durable checkpoint's offsets to the consumer group, for lag tools and for later runs to start from.
//! Recovery never reads them, so a commit that fails costs nothing but a warning.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use downpour_engine::source::Feed;
use downpour_formats::Chunk;
use parking_lot::Mutex;
use rdkafka::consumer::{CommitMode, Consumer as _};

use super::client::{Consumer, REQUEST_TIME};
use super::offsets::{Id, Offsets, at, list};
use crate::outage::Outage;

/// How soon a commit that failed is repeated, if no checkpoint comes first.
const REPEAT_INTERVAL: Duration = Duration::from_secs(5);

pub fn commit_checkpoints(feed: &Feed<Chunk>, consumer: Arc<Consumer>, group: &str) {
    let uncommitted = Arc::new(Mutex::new(Offsets::new()));
    let (bell, rung) = mpsc::sync_channel(1);
    let (committer_lives, committer) = mpsc::channel::<()>();
    let (shared, notifier) = (Arc::clone(&uncommitted), feed.clone());
    let mut outage = Outage::new(format!("commit offsets to the group \"{group}\""), move |text| notifier.notify(text));
    thread::spawn(move || {
        let _lives = committer_lives;
        let mut goes_on = true;
        while goes_on {
            goes_on = rung.recv_timeout(REPEAT_INTERVAL) != Err(mpsc::RecvTimeoutError::Disconnected);
            let offsets = std::mem::take(&mut *shared.lock());
            if offsets.is_empty() {
                continue;
            }
            let listed = list(offsets.iter().map(|(id, &offset)| (id, at(offset))));
            match listed.and_then(|listed| consumer.commit(&listed, CommitMode::Sync)) {
                Ok(()) => outage.is_over(),
                Err(error) => {
                    outage.lasts(&error.to_string());
                    offsets.into_iter().for_each(|(id, offset)| _ = shared.lock().entry(id).or_insert(offset));
                }
            }
        }
    });
    let mut bell = Some(bell);
    feed.on_checkpoint(move |positions, is_last| {
        let placed = positions.into_iter().filter(|(_, position)| !position.resume.is_empty());
        uncommitted.lock().extend(placed.filter_map(|(name, position)| Some((Id::parse(&name)?, position.offset))));
        if is_last {
            bell = None;
            let _ = committer.recv_timeout(REQUEST_TIME);
        } else if let Some(bell) = &bell {
            let _ = bell.try_send(());
        }
    });
}
