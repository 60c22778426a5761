//! Uploads an object in the background while its bytes are still being made, so that neither waits for the other.
//!
//! It is one attempt, and says nothing if it fails: the writer keeps a copy, and uploads that in the usual way.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use downpour_engine::Error;

use super::Remote;
use super::store::PART_BYTES;

/// Unless it is finished, the object never appears.
pub(crate) struct EarlyUpload {
    remote: Arc<Remote>,
    key: String,
    part: Vec<u8>,
    /// From the first full part on. `None` follows the last part.
    running: Option<(SyncSender<Option<Bytes>>, JoinHandle<bool>)>,
}

impl EarlyUpload {
    pub fn new(remote: &Arc<Remote>, key: String) -> Self {
        Self { remote: Arc::clone(remote), key, part: Vec::new(), running: None }
    }

    /// Blocks while the store is behind.
    pub fn write(&mut self, mut bytes: &[u8]) {
        const FULL: usize = PART_BYTES as usize;
        while let Some(filling) = bytes.split_off(..FULL - self.part.len()) {
            self.part.extend_from_slice(filling);
            let part = std::mem::replace(&mut self.part, Vec::with_capacity(FULL));
            let (parts, _) = self.running.get_or_insert_with(|| {
                let (remote, key, (sender, parts)) = (Arc::clone(&self.remote), self.key.clone(), sync_channel(1));
                let next = move || parts.recv().map_err(|_| Error::new("it was given up")).transpose();
                (sender, thread::spawn(move || remote.store.upload(&key, &mut std::iter::from_fn(next).fuse()).is_ok()))
            });
            let _ = parts.send(Some(part.into()));
        }
        self.part.extend_from_slice(bytes);
    }

    /// Returns whether the object is there, durably. One that is smaller than a part is left to the caller.
    pub fn finish(mut self) -> bool {
        let Some((parts, thread)) = self.running.take() else { return false };
        let last = (!self.part.is_empty()).then(|| Some(std::mem::take(&mut self.part).into()));
        last.into_iter().chain([None]).for_each(|part| _ = parts.send(part));
        drop(parts);
        thread.join().unwrap_or(false)
    }
}

impl Drop for EarlyUpload {
    fn drop(&mut self) {
        // The store removes what it has written so far.
        if let Some((parts, thread)) = self.running.take() {
            drop(parts);
            let _ = thread.join();
        }
    }
}
