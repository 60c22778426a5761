//! What sources call, through their `Feed`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{ITEM_OVERHEAD_BYTES, Intake};
use crate::runtime::partitions::{Event, PartitionId, Pushed};
use crate::source::PartitionState;

impl Intake {
    pub fn restored(&self, source: usize) -> BTreeMap<String, PartitionState> {
        self.lock().partitions.inputs[source].restored.partitions.clone()
    }

    pub fn open_partition(&self, source: usize, name: &str, number: u32) -> PartitionId {
        self.change(|inner| {
            let id = inner.partitions.add(source, name, number);
            inner.enqueue(Event::Opened(id));
            if inner.partitions.inputs[source].ready_at.take().is_some() {
                inner.enqueue(Event::Ready { source });
            }
            id
        })
    }

    pub fn ready(&self, source: usize) {
        self.change(|inner| {
            let input = &mut inner.partitions.inputs[source];
            input.said_ready = true;
            match input.event_time.filter(|_| !input.had_partitions) {
                Some(event_time) => {
                    input.ready_at = Instant::now().checked_add(event_time.idle_timeout);
                    inner.idle_check = Some(Instant::now());
                }
                None => inner.enqueue(Event::Ready { source }),
            }
            inner.note_loaded();
        });
    }

    pub fn wait_for(&self, ids: &[PartitionId], timeout: Duration) -> Option<usize> {
        let deadline = Instant::now() + timeout.min(Duration::from_secs(u32::MAX.into()));
        let mut inner = self.lock();
        while inner.stop_deadline.is_none() {
            let wanted = inner.partitions.most_wanted(ids);
            if wanted.is_some() || self.room.wait_until(&mut inner.guard, deadline).timed_out() {
                return wanted;
            }
        }
        None
    }

    /// Queues a chunk. `log` is called under the lock, so that the log has the queue's order, with the partition's
    /// source, name and number and the source's count of logged entries; it returns the bytes that now wait for I/O.
    pub fn push(&self, mut pushed: Pushed, log: impl FnOnce(&mut Pushed, (usize, &str, u32), &mut u64) -> usize) {
        pushed.bytes += ITEM_OVERHEAD_BYTES;
        let inner = &mut *self.lock();
        let Some(partition) = inner.partitions.open.get_mut(&pushed.id).filter(|_| !inner.closed) else { return };
        partition.pending_bytes += pushed.bytes;
        (partition.quiet_since, partition.idle) = (None, false);
        let input = &mut inner.partitions.inputs[partition.source];
        input.queued_bytes += pushed.bytes;
        input.chunks += 1;
        inner.backlog_bytes +=
            log(&mut pushed, (partition.source, &partition.name, partition.number()), &mut input.logged);
        inner.enqueue(Event::Chunk(pushed));
        // The first chunk has had the threads set their alarms.
        if inner.queue.len() == 1 || inner.gathers_until().is_none() {
            inner.wake_threads();
        }
    }

    pub fn chunks_pushed(&self, source: usize) -> u64 {
        self.lock().partitions.inputs[source].chunks
    }

    pub fn limit_chunks(&self, source: usize, total: u64) {
        self.lock().partitions.inputs[source].chunks_max = total;
        self.room.notify_all();
    }

    pub fn caught_up(&self, id: PartitionId) {
        let inner = &mut *self.lock();
        let Some(partition) = inner.partitions.open.get_mut(&id) else { return };
        partition.reached_end = true;
        if let Some(event_time) = inner.partitions.inputs[partition.source].event_time
            && partition.quiet_since.is_none()
        {
            let due = partition.quiet_since.insert(Instant::now()).checked_add(event_time.idle_timeout);
            if due.is_some() && (inner.idle_check.is_none() || due < inner.idle_check) {
                inner.idle_check = due;
                inner.wake_threads();
            }
        }
        inner.note_loaded();
    }

    pub fn end_partition(&self, id: PartitionId, forget: bool) {
        self.change(|inner| {
            inner.partitions.get(id).reached_end = true;
            inner.enqueue(Event::Ended { id, forget, stopping: inner.stop_deadline.is_some() });
            inner.note_loaded();
        });
    }

    pub fn forget(&self, source: usize, name: &str) {
        self.change(|inner| {
            inner.partitions.inputs[source].restored.partitions.remove(name);
            inner.enqueue(Event::Forgot { source, name: name.into() });
        });
    }

    pub fn sleep(&self, duration: Duration) -> bool {
        let mut inner = self.lock();
        self.lifecycle.wait_while_for(&mut inner.guard, |inner| inner.stop_deadline.is_none(), duration);
        inner.stop_deadline.is_none()
    }

    pub fn allow_for_stop(&self, time: Duration) {
        let inner = &mut *self.lock();
        inner.stop_grace = inner.stop_grace.max(time);
    }

    pub fn is_stopping(&self) -> bool {
        self.lock().stop_deadline.is_some()
    }
}
