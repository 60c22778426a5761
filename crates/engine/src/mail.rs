//! Mail between the instances that one source has in a job's workers.
//!
//! It travels on Timely's links but in no epoch, so it holds nothing up and is in no checkpoint. Letters from one
//! worker to another arrive in order, and none is lost while the job runs. The engine does not bound them: the
//! instances must, as with credits.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::runtime::{Mail, Worker};
use crate::source::Feed;

type Reader = Box<dyn FnMut(usize, Bytes) + Send>;

/// Sends letters to a source's instances. It does not keep the job alive.
pub struct Mailbox {
    worker: Weak<Worker>,
    source: usize,
}

impl Mailbox {
    /// Sends a letter to the instance in the worker `to`, which may be this one. It never blocks.
    pub fn send(&self, to: usize, letter: Bytes) {
        if let Some(worker) = self.worker.upgrade().filter(|worker| !worker.is_exiting()) {
            worker.post(to, Mail::Letter { source: self.source, from: worker.id.index, letter });
        }
    }
}

impl<C> Feed<C> {
    /// The way to this source's other instances.
    pub fn mailbox(&self) -> Mailbox {
        Mailbox { worker: Arc::downgrade(&self.worker), source: self.source }
    }

    /// Has `read` called with each letter and the worker that it is from, starting with those that have already come.
    /// It runs on one of Timely's threads, so it must not block; and the job keeps it, so it must not keep a feed.
    pub fn on_mail(&self, mut read: impl FnMut(usize, Bytes) + Send + 'static) {
        let mut addressees = self.worker.addressees.0.lock();
        let addressee = addressees.entry(self.source).or_default();
        addressee.unread.drain(..).for_each(|(from, letter)| read(from, letter));
        addressee.reader = Some(Box::new(read));
    }
}

/// A worker's sources that have asked for mail, or have been sent some.
#[derive(Default)]
pub(crate) struct Addressees(Mutex<BTreeMap<usize, Addressee>>);

#[derive(Default)]
struct Addressee {
    reader: Option<Reader>,
    unread: Vec<(usize, Bytes)>,
}

impl Addressees {
    pub fn deliver(&self, source: usize, from: usize, letter: Bytes) {
        match self.0.lock().entry(source).or_default() {
            Addressee { reader: Some(read), .. } => read(from, letter),
            Addressee { unread, .. } => unread.push((from, letter)),
        }
    }
}
