//! Wakes a thread that waits for work.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::store::{Store, Watch};

#[derive(Default)]
struct State {
    is_raised: bool,
    is_closed: bool,
}

/// Remembers one wake-up, so none is lost while its thread is busy.
#[derive(Clone, Default)]
pub struct Signal(Arc<(Mutex<State>, Condvar)>);

impl Signal {
    pub fn raise(&self) {
        self.0.0.lock().is_raised = true;
        self.0.1.notify_all();
    }

    /// Tells the thread to end.
    pub fn close(&self) {
        self.0.0.lock().is_closed = true;
        self.0.1.notify_all();
    }

    /// Has changes to a folder of the store raise it.
    pub fn watch(&self, store: &dyn Store, folder: &str) -> Watch {
        let signal = self.clone();
        store.watch(folder, Box::new(move || signal.raise()))
    }

    /// Waits until it is raised, for at most `time`. Returns false once it is closed.
    pub fn wait(&self, time: Duration) -> bool {
        let mut state = self.0.0.lock();
        self.0.1.wait_while_for(&mut state, |state| !state.is_raised && !state.is_closed, time);
        state.is_raised = false;
        !state.is_closed
    }
}
