//! How far a node has come on one thread.
//!
//! Timely's frontiers wait for every thread, even on an edge that no data leaves its thread by. Along such edges this
//! stands in for them, which spares each epoch a round of messages for each operator.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use timely::scheduling::Activator;

use crate::time::Epoch;

#[derive(Default)]
pub struct Progress {
    /// The node has sent all of its output for the epochs before this one.
    sent: Cell<Epoch>,
    followers: RefCell<Vec<Activator>>,
    /// A node that only passes on its input's progress follows that once it has a follower itself.
    passes_on: Cell<Option<(Rc<Progress>, Activator)>>,
}

impl Progress {
    pub fn sent(&self) -> Epoch {
        self.sent.get()
    }

    pub fn advance(&self, sent: Epoch) {
        if self.sent.replace(sent) != sent {
            self.followers.borrow().iter().for_each(Activator::activate);
        }
    }

    pub fn add_follower(&self, follower: Activator) {
        self.followers.borrow_mut().push(follower);
        if let Some((input, itself)) = self.passes_on.take() {
            input.add_follower(itself);
        }
    }

    pub fn pass_on(&self, input: Rc<Self>, itself: Activator) {
        self.passes_on.set(Some((input, itself)));
    }
}
