//! The operators that put the changes of stateful bolts into checkpoints, and hand the state back at a start.
//!
//! A stored key is the task's index within its bolt, as two big-endian bytes, and then the user's key. The key group is
//! that index. Each worker's first thread loads and saves the entries of that worker's tasks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use bytes::Bytes;
use downpour_engine::operator::ThreadId;
use downpour_engine::state::{Changes, ColdStore, Entry, KeyGroup, State};
use downpour_engine::time::{Clocks, Tick};
use downpour_engine::{Context, Data, Graph, Operator, Routed, Stream};
use serde::{Deserialize, Serialize};

use super::Shared;
use super::journal::Change;
use crate::TaskId;

/// What one task has changed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Update {
    pub task: TaskId,
    /// Orders the updates of one epoch.
    pub serial: (u64, usize),
    pub changes: Arc<Vec<Change>>,
}

impl Data for Update {
    fn rows(&self) -> usize {
        self.changes.len()
    }

    fn bytes(&self) -> usize {
        size_of_val(self.changes.as_slice())
    }
}

/// Checkpoints depend on it.
pub fn node_name(bolt: &str) -> String {
    format!("state of {bolt}")
}

/// Adds an operator for each stateful bolt. Each instance signals `restored` once it has handed its share over.
pub fn add(graph: &mut Graph, shared: &Arc<Shared>, updates: Stream<Update>, restored: &Sender<()>) {
    for bolt in shared.plan.components.iter().filter(|component| component.is_stateful) {
        let (tasks, count) = (bolt.tasks(), bolt.tasks().len());
        let first = tasks.start;
        let routed = graph.map("", &[updates], move |thread| {
            let tasks = tasks.clone();
            move |update: Update, context: &mut Context<'_, Routed<Update>>| {
                if tasks.contains(&update.task) {
                    context.send(Routed { thread: thread.worker_first, data: update });
                }
            }
        });
        let own = graph.exchange(routed);
        let (shared, restored) = (Arc::clone(shared), restored.clone());
        let signature = format!("key-value state, version 1, of {count} tasks");
        graph.operator(&node_name(bolt.id()), Some(signature), &[own], move |_| Keeper {
            shared: Arc::clone(&shared),
            restored: restored.clone(),
            first,
            end: first + count as TaskId,
            restored_bytes: 0,
            arrived: Vec::new(),
            unsaved: BTreeMap::new(),
            unsaved_bytes: 0,
        });
    }
}

/// Holds only what no checkpoint has yet. The state itself is with the tasks.
struct Keeper {
    shared: Arc<Shared>,
    restored: Sender<()>,
    first: TaskId,
    end: TaskId,
    /// What it has restored into memory, until the tasks take that.
    restored_bytes: usize,
    arrived: Vec<Update>,
    unsaved: BTreeMap<Vec<u8>, Option<Bytes>>,
    unsaved_bytes: usize,
}

impl Operator<Update, Vec<()>> for Keeper {
    fn accept(&mut self, _: usize, update: Update, _: &mut Context<'_, Vec<()>>) {
        self.arrived.push(update);
    }

    fn end_epoch(&mut self, _: &Tick, _: &mut Context<'_, Vec<()>>) {
        self.arrived.sort_by_key(|update| update.serial);
        for Update { task, changes, .. } in self.arrived.drain(..) {
            let prefix = ((task - self.first) as u16).to_be_bytes();
            for (key, value) in Arc::unwrap_or_clone(changes) {
                let bytes = key.len() + value.as_ref().map_or(0, Vec::len);
                if self.unsaved.insert([&prefix, &*key].concat(), value.map(Bytes::from)).is_none() {
                    self.unsaved_bytes += bytes;
                }
            }
        }
    }

    fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(self);
    }

    fn restored(&mut self, _: &Clocks) {
        self.restored_bytes = 0;
        let _ = self.restored.send(());
    }
}

impl Keeper {
    fn task_of(&self, entry: &Entry<'_>) -> TaskId {
        self.first + TaskId::from(entry.group.0)
    }
}

impl State for Keeper {
    fn restores(&self, entry: &Entry<'_>, thread: ThreadId) -> bool {
        thread.index == thread.worker_first && self.shared.is_here(self.task_of(entry))
    }

    fn load(&mut self, entry: Entry<'_>) {
        self.restored_bytes += 2 * size_of::<Change>() + entry.key.len() + entry.value.len();
        self.shared.journal.restore(self.task_of(&entry), (entry.key[2..].to_vec(), entry.value.to_vec()));
    }

    fn save(&mut self, changes: &mut Changes, _: ThreadId) {
        self.unsaved_bytes = 0;
        for (key, value) in std::mem::take(&mut self.unsaved) {
            let group = KeyGroup(u16::from_be_bytes([key[0], key[1]]));
            match value {
                Some(value) => changes.put(0, group, &key, &value),
                None => changes.delete(0, group, &key),
            }
        }
    }

    fn bytes(&self) -> usize {
        self.unsaved_bytes + self.restored_bytes
    }

    fn spillable_bytes(&self) -> usize {
        self.bytes()
    }

    fn spill(&mut self, store: &ColdStore) {
        if std::mem::take(&mut self.restored_bytes) > 0 {
            self.shared.journal.shelve_restored(self.first..self.end, store);
        }
    }
}
