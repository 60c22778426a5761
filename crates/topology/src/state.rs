//! Bolts whose state survives a crash.
//!
//! A task keeps its state as typed values and writes what has changed to the journal, together with the acks of the
//! tuples that changed it. Those are released once a checkpoint holds the changes, so a crash can repeat an update but
//! never lose one. Keys and values are stored as MessagePack with named fields, which tells a changed type from data.

use std::any::Any;
use std::borrow::Borrow;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::runtime::journal::Change;
use crate::{BasicCollector, Bolt, Collector, Context, Declarer, Result, Tuple};

/// A [`BasicBolt`](crate::BasicBolt) with a key-value state for each task, kept in the job's checkpoints.
///
/// The input is acked once a checkpoint holds what `execute` did to the state. If `execute` returns an error or
/// panics, its changes are undone, and the state passes to the instance that takes over.
#[doc(alias("IStatefulBolt", "BaseStatefulBolt"))]
#[allow(unused_variables)]
pub trait StatefulBolt: Send + 'static {
    /// The state's keys.
    type Key: Clone + Eq + Hash + Serialize + DeserializeOwned + Send + 'static;
    /// The state's values.
    type Value: Serialize + DeserializeOwned + Send + 'static;

    /// Says what it emits. This is called on an instance that is never prepared.
    #[doc(alias = "declareOutputFields")]
    fn declare(&self, declarer: &mut Declarer) {}

    /// Called first, with the state as it was restored.
    #[doc(alias = "initState")]
    fn prepare(&mut self, context: &Context, state: &KeyValueState<Self::Key, Self::Value>) -> Result {
        Ok(())
    }

    /// Handles a tuple.
    fn execute(
        &mut self,
        input: &Tuple,
        state: &mut KeyValueState<Self::Key, Self::Value>,
        out: &mut BasicCollector<'_>,
    ) -> Result;

    /// As [`Bolt::before_checkpoint`], with the state that is about to be saved.
    #[doc(alias = "prePrepare")]
    fn before_checkpoint(&mut self, txid: i64, state: &KeyValueState<Self::Key, Self::Value>) -> Result {
        Ok(())
    }

    /// As [`Bolt::after_checkpoint`].
    #[doc(alias = "preCommit")]
    fn after_checkpoint(&mut self, txid: i64) -> Result {
        Ok(())
    }

    /// Called when `execute` has returned an error, before its changes are undone.
    #[doc(alias = "preRollback")]
    fn before_rollback(&mut self) {}

    /// Called last, when the job ends or is stopped; not after a crash.
    fn cleanup(&mut self, state: &KeyValueState<Self::Key, Self::Value>) -> Result {
        Ok(())
    }
}

/// One task's state.
pub struct KeyValueState<K, V> {
    entries: HashMap<K, V>,
    /// What the call under way has replaced.
    undo: Vec<(K, Option<V>)>,
    /// `None` in a job without checkpoints.
    changed: Option<HashSet<K>>,
}

impl<K: Clone + Eq + Hash, V> KeyValueState<K, V> {
    /// A key's value.
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key)
    }

    /// Sets a key's value.
    pub fn put(&mut self, key: K, value: V) {
        let before = match self.entries.get_mut(&key) {
            Some(stored) => Some(std::mem::replace(stored, value)),
            None => self.entries.insert(key.clone(), value),
        };
        self.undo.push((key, before));
    }

    /// Removes a key.
    pub fn delete<Q: Eq + Hash + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        self.undo.extend(self.entries.remove_entry(key).map(|(key, before)| (key, Some(before))));
    }

    /// All entries, in no set order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V)> {
        self.entries.iter()
    }

    fn commit(&mut self) {
        let keys = self.undo.drain(..).map(|(key, _)| key);
        if let Some(changed) = &mut self.changed {
            changed.extend(keys);
        }
    }

    fn roll_back(&mut self) {
        while let Some((key, before)) = self.undo.pop() {
            match before {
                Some(value) => self.entries.insert(key, value),
                None => self.entries.remove(&key),
            };
        }
    }
}

/// A task's state as the runtime sees it, between calls.
pub(crate) trait Stored: Any + Send + Sync {
    fn has_changes(&self) -> bool;

    fn take_changes(&self) -> Result<Vec<Change>>;
}

impl<K, V> Stored for Mutex<KeyValueState<K, V>>
where
    K: Clone + Eq + Hash + Serialize + Send + 'static,
    V: Serialize + Send + 'static,
{
    fn has_changes(&self) -> bool {
        self.lock().changed.as_ref().is_some_and(|changed| !changed.is_empty())
    }

    fn take_changes(&self) -> Result<Vec<Change>> {
        let state = &mut *self.lock();
        state.roll_back();
        let encode = |key: K| {
            let value = state.entries.get(&key).map(rmp_serde::to_vec_named).transpose()?;
            Ok((rmp_serde::to_vec_named(&key)?, value))
        };
        state.changed.iter_mut().flat_map(HashSet::drain).map(encode).collect()
    }
}

type StateOf<B> = Mutex<KeyValueState<<B as StatefulBolt>::Key, <B as StatefulBolt>::Value>>;

pub(crate) struct Stateful<B: StatefulBolt> {
    bolt: B,
    state: Arc<StateOf<B>>,
}

impl<B: StatefulBolt> Stateful<B> {
    pub fn new(bolt: B) -> Self {
        let state = KeyValueState { entries: HashMap::default(), undo: Vec::new(), changed: None };
        Self { bolt, state: Arc::new(Mutex::new(state)) }
    }

    fn restore(&self, context: &Context) -> Result {
        let (state, journal) = (&mut *self.state.lock(), &context.shared.journal);
        state.changed = journal.is_durable().then(HashSet::default);
        let unfit = |error| format!("the stored state does not fit the bolt's key and value types: {error}");
        for (key, value) in journal.take_restored(context.task) {
            state
                .entries
                .insert(rmp_serde::from_slice(&key).map_err(unfit)?, rmp_serde::from_slice(&value).map_err(unfit)?);
        }
        Ok(())
    }
}

impl<B: StatefulBolt> Bolt for Stateful<B> {
    fn declare(&self, declarer: &mut Declarer) {
        self.bolt.declare(declarer);
    }

    fn prepare(&mut self, context: &Context) -> Result {
        match context.slot().state.get() {
            Some(kept) => {
                let kept: Arc<dyn Any + Send + Sync> = kept.clone();
                self.state = kept.downcast().expect("a task's instances are of one type");
            }
            None => {
                self.restore(context)?;
                context.slot().state.get_or_init(|| self.state.clone());
            }
        }
        let state = &mut *self.state.lock();
        state.roll_back();
        self.bolt.prepare(context, state)
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        let state = &mut *self.state.lock();
        let executed = self.bolt.execute(&input, state, &mut BasicCollector::new(out, std::slice::from_ref(&input)));
        executed.inspect_err(|_| {
            self.bolt.before_rollback();
            state.roll_back();
        })?;
        state.commit();
        out.ack_at_checkpoint(input);
        Ok(())
    }

    fn before_checkpoint(&mut self, txid: i64) -> Result {
        self.bolt.before_checkpoint(txid, &self.state.lock())
    }

    fn after_checkpoint(&mut self, txid: i64) -> Result {
        self.bolt.after_checkpoint(txid)
    }

    fn cleanup(&mut self) -> Result {
        self.bolt.cleanup(&self.state.lock())
    }
}
