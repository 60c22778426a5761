//! Bolts whose state survives a crash.
//!
//! A task keeps its state as typed values and writes what has changed to the journal, together with the acks of the
//! tuples that changed it. Those are released once a checkpoint holds the changes, so a crash can repeat an update but
//! never lose one. Keys and values are stored as MessagePack with named fields, which tells a changed type from data.

mod cold;

use std::any::Any;
use std::borrow::Borrow;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use cold::Cold;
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
    /// Changes to keys that have gone to disk since.
    encoded: Vec<Change>,
    /// Under a memory limit.
    cold: Option<Cold<K, V>>,
}

impl<K: Clone + Eq + Hash, V> KeyValueState<K, V> {
    /// A key's value.
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key).or_else(|| {
            self.cold.as_ref()?.candidates(key).iter().find(|(found, _)| found.borrow() == key).map(|(_, value)| value)
        })
    }

    /// Sets a key's value.
    pub fn put(&mut self, key: K, value: V) {
        self.cold.iter_mut().for_each(|cold| cold.take(&key, &mut self.entries));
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
        self.cold.iter_mut().for_each(|cold| cold.take(key, &mut self.entries));
        self.undo.extend(self.entries.remove_entry(key).map(|(key, before)| (key, Some(before))));
    }

    /// All entries, in no set order. Any that are on disk are read into memory for it.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V)> {
        let cold = self.cold.as_ref().map(Cold::all).unwrap_or_default();
        let count = self.entries.len() + cold.len();
        let mut all = self.entries.iter().chain(cold.into_iter().map(|(key, value)| (key, value)));
        (0..count).map(move |_| all.next().expect("they have been counted"))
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

impl<K: Clone + Eq + Hash + Serialize, V: Serialize> KeyValueState<K, V> {
    fn encode_changes(&mut self) -> Result {
        for key in self.changed.iter_mut().flat_map(HashSet::drain) {
            let value = self.entries.get(&key).map(rmp_serde::to_vec_named).transpose()?;
            self.encoded.push((rmp_serde::to_vec_named(&key)?, value));
        }
        Ok(())
    }

    /// Commits a call, and then goes to disk if it holds too much.
    fn settle(&mut self) -> Result
    where
        K: DeserializeOwned,
        V: DeserializeOwned,
    {
        let changed = self.cold.as_ref().and(self.undo.last()).and_then(|(key, _)| self.entries.get_key_value(key));
        let is_full = self.cold.as_mut().map_or(Ok(false), |cold| cold.is_needed(self.entries.len(), changed))?;
        self.commit();
        if is_full {
            self.encode_changes()?;
            self.cold.iter_mut().try_for_each(|cold| cold.spill(&mut self.entries))?;
        }
        Ok(())
    }
}

/// Fails the job if the disk does. That is no fault of the bolt or its tuple, so it must not count as their crash.
fn minding_the_disk<T>(context: &Context, call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| match panic.downcast::<downpour_engine::Error>() {
        Ok(error) => {
            context.shared.fail(error.within(context.component().title()));
            Err(crate::Failed.into())
        }
        Err(panic) => resume_unwind(panic),
    })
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
        let state = self.lock();
        !state.encoded.is_empty() || state.changed.as_ref().is_some_and(|changed| !changed.is_empty())
    }

    fn take_changes(&self) -> Result<Vec<Change>> {
        let state = &mut *self.lock();
        state.roll_back();
        state.encode_changes().map(|()| std::mem::take(&mut state.encoded))
    }
}

type StateOf<B> = Mutex<KeyValueState<<B as StatefulBolt>::Key, <B as StatefulBolt>::Value>>;

pub(crate) struct Stateful<B: StatefulBolt> {
    bolt: B,
    state: Arc<StateOf<B>>,
    /// The task, if its state may go to disk.
    limited: Option<Context>,
}

impl<B: StatefulBolt> Stateful<B> {
    pub fn new(bolt: B) -> Self {
        let (entries, undo, encoded) = Default::default();
        let state = KeyValueState { entries, undo, changed: None, encoded, cold: None };
        Self { bolt, state: Arc::new(Mutex::new(state)), limited: None }
    }

    fn restore(&self, context: &Context) -> Result {
        let (state, journal) = (&mut *self.state.lock(), &context.shared.journal);
        state.cold = journal.room().map(|(store, bytes)| Cold::new(store, bytes));
        let unfit = |error| format!("the stored state does not fit the bolt's key and value types: {error}");
        journal.take_restored(context.task).try_for_each(|key, value| {
            state.put(rmp_serde::from_slice(key).map_err(unfit)?, rmp_serde::from_slice(value).map_err(unfit)?);
            state.settle()
        })?;
        state.changed = journal.is_durable().then(HashSet::default);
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
                minding_the_disk(context, || self.restore(context))?;
                context.slot().state.get_or_init(|| self.state.clone());
            }
        }
        let state = &mut *self.state.lock();
        state.roll_back();
        self.limited = state.cold.as_ref().map(|_| Context { shared: Arc::clone(&context.shared), task: context.task });
        minding_the_disk(context, || self.bolt.prepare(context, state))
    }

    fn execute(&mut self, input: Tuple, out: &mut Collector) -> Result {
        let state = &mut *self.state.lock();
        let mut execute = || {
            let executed =
                self.bolt.execute(&input, state, &mut BasicCollector::new(out, std::slice::from_ref(&input)));
            executed.inspect_err(|_| {
                self.bolt.before_rollback();
                state.roll_back();
            })?;
            state.settle()
        };
        match &self.limited {
            Some(context) => minding_the_disk(context, execute)?,
            None => execute()?,
        }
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
