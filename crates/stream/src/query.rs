//! DRPC functions. Each is a closure that runs on its caller's thread and reads state as whole batches left it.

use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use downpour_engine::query::{Cell, Cut, Queries, QueryError, Table, View};
use downpour_engine::state::{KeyedRows, Rows};
use downpour_engine::{Error, JobHandle};
use serde::Serialize;

use crate::packed::{Value, pack, packed, unpack};
use crate::runtime::fault::{Site, guard};
use crate::{Fallible, Pipeline, Record};

/// One call of a DRPC function.
pub struct Request<'a> {
    arguments: &'a str,
    pub(crate) job: &'a JobHandle,
    started: Instant,
    pub(crate) timeout: Duration,
}

impl Request<'_> {
    /// What the caller sent.
    pub fn args(&self) -> &str {
        self.arguments
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.timeout.saturating_sub(self.started.elapsed())
    }
}

pub(crate) trait Readable: Send + Sync {
    /// Those of the `wanted` keys that have values, or else all, packed.
    fn read(&self, request: &Request<'_>, wanted: Option<&Rows>) -> Result<KeyedRows, QueryError>;
}

/// Reads a [`crate::State`] for a DRPC function. Each read sees the state as one whole batch left it.
pub struct Reader<K, S> {
    state: Arc<dyn Readable>,
    types: PhantomData<fn() -> (K, S)>,
}

impl<K, S> Clone for Reader<K, S> {
    fn clone(&self) -> Self {
        Self { state: Arc::clone(&self.state), types: PhantomData }
    }
}

impl<K: Record, S: Record> Reader<K, S> {
    pub(crate) fn new(state: Arc<dyn Readable>) -> Self {
        Self { state, types: PhantomData }
    }

    /// Each of `keys`, in order, with its value if it has one.
    #[doc(alias("stateQuery", "MapGet", "SnapshotGet"))]
    pub fn get(
        &self,
        request: &Request<'_>,
        keys: impl IntoIterator<Item = impl Into<K>>,
    ) -> Fallible<Vec<(K, Option<S>)>> {
        let (keys, mut wanted): (Vec<K>, _) = (keys.into_iter().map(Into::into).collect(), Rows::default());
        for key in &keys {
            pack(key, &mut wanted.bytes);
            wanted.end_row();
        }
        let found = self.state.read(request, Some(&wanted))?;
        let found: HashMap<&[u8], &[u8]> = found.keys.iter().zip(found.rows.iter()).collect();
        let values = wanted.iter().map(|key| found.get(key).copied().map(unpack).transpose());
        keys.into_iter().zip(values).map(|(key, value)| Ok((key, value?))).collect()
    }

    /// Every key with its value, in no set order. Not for a state in an outside store.
    #[doc(alias = "TupleCollectionGet")]
    pub fn all(&self, request: &Request<'_>) -> Fallible<Vec<(K, S)>> {
        let found = self.state.read(request, None)?;
        found.keys.iter().zip(found.rows.iter()).map(|(key, value)| Ok((unpack(key)?, unpack(value)?))).collect()
    }
}

type Function = Box<dyn Fn(&Request<'_>) -> Fallible<Vec<Vec<u8>>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Functions(BTreeMap<String, Function>);

impl Pipeline {
    /// Adds a DRPC function. `answer` may block, and reads state through [`Reader`]s. Each item that it returns is a
    /// tuple of the answer, with nested tuples and structs flattened: `[("a", 1), ("b", 2)]` is sent as
    /// `[["a",1],["b",2]]`. An error or a panic fails that request alone.
    #[doc(alias("newDRPCStream", "drpc"))]
    #[track_caller]
    pub fn query<I: IntoIterator<Item: Serialize>>(
        &self,
        function: &str,
        answer: impl Fn(&Request<'_>) -> Fallible<I> + Send + Sync + 'static,
    ) {
        let answer: Function =
            Box::new(move |request| Ok(answer(request)?.into_iter().map(|row| packed(&row)).collect()));
        if self.plan.borrow_mut().functions.0.insert(function.into(), answer).is_some() {
            self.refuse(Site::here("query"), Error::new(format!("two functions are named \"{function}\"")));
        }
    }
}

fn cell(value: Value<'_>) -> Cell {
    match value {
        Value::Text(text) => Cell::Text(text.into()),
        Value::Boolean(value) => Cell::Boolean(value),
        // A list or a map goes out as its JSON, just as a number does.
        value => {
            let mut json = String::new();
            value.write_json(&mut json);
            if json == "null" { Cell::Null } else { Cell::Number(json) }
        }
    }
}

impl Queries for Functions {
    fn views(&self) -> Vec<View> {
        self.0.keys().map(|name| View { name: name.clone(), columns: Vec::new(), key: vec!["args".into()] }).collect()
    }

    fn select(&self, _: &JobHandle, _: &str, _: Duration) -> Result<Table, QueryError> {
        Err(QueryError::Invalid("this job has no views to select from, only DRPC functions".into()))
    }

    fn call(&self, job: &JobHandle, function: &str, arguments: &str, timeout: Duration) -> Result<Table, QueryError> {
        let answer = self.0.get(function).ok_or_else(|| {
            let known = self.0.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            QueryError::Unknown(format!("there is no function \"{function}\"; this job has {known}"))
        })?;
        let request = Request { arguments, job, started: Instant::now(), timeout };
        let rows = guard(|| answer(&request)).unwrap_or_else(|reason| Err(reason.into()));
        let rows = rows.map_err(|error| match error.downcast::<QueryError>() {
            Ok(error) => *error,
            Err(error) => QueryError::Invalid(format!("the function \"{function}\" failed: {error}")),
        })?;
        let name =
            |(index, (name, _)): (usize, (Option<&str>, _))| name.map_or_else(|| format!("_{}", index + 1), Into::into);
        let first = rows.first().map(|row| Value::of(row).fields()).unwrap_or_default();
        Ok(Table {
            columns: first.into_iter().enumerate().map(name).collect(),
            rows: rows
                .iter()
                .map(|row| Value::of(row).fields().into_iter().map(|(_, value)| cell(value)).collect())
                .collect(),
            cut: Cut::default(),
        })
    }
}
