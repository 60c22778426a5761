//! The calls that wait for an answer. Each has a caller that blocks, and goes when the caller does.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use downpour_engine::JobHandle;
use downpour_engine::query::{Queries, QueryError, Table, View};
use parking_lot::{Condvar, Mutex};

use crate::TaskId;
use crate::runtime::Shared;

type Answer = Result<String, QueryError>;

#[derive(Default)]
pub struct Requests {
    inner: Mutex<Inner>,
    answered: Condvar,
}

#[derive(Default)]
struct Inner {
    /// By function, the ids and arguments that no spout has taken yet.
    waiting: BTreeMap<String, VecDeque<(i64, String)>>,
    open: HashMap<i64, Request>,
    is_closed: bool,
}

#[derive(Default)]
struct Request {
    /// The first result of each task of the last bolt, in the order in which they came.
    proposed: Vec<(TaskId, String)>,
    /// Its tasks that are done with the request, and whether each had any of its tuples.
    finished: HashMap<TaskId, bool>,
    answer: Option<Answer>,
}

impl Request {
    /// Every task of a batch bolt finishes the request, so one without tuples would race the one that has the result.
    fn take_result(&mut self) -> Option<String> {
        let is_idle = |task: &TaskId| self.finished.get(task) == Some(&false);
        self.proposed.drain(..).min_by_key(|(task, _)| is_idle(task)).map(|(_, result)| result)
    }
}

impl Requests {
    pub fn fetch(&self, function: &str) -> Option<(i64, String)> {
        self.inner.lock().waiting.get_mut(function)?.pop_front()
    }

    /// Whether a caller still waits for this request's answer.
    pub fn is_wanted(&self, id: i64) -> bool {
        self.inner.lock().open.get(&id).is_some_and(|request| request.answer.is_none())
    }

    pub fn answer(&self, id: i64, answer: Answer) {
        self.settle(id, |_| answer);
    }

    /// Keeps a result, until it is known that no tuple was lost on the way to it.
    pub fn propose(&self, id: i64, task: TaskId, result: String) {
        if let Some(Request { proposed, .. }) = self.inner.lock().open.get_mut(&id)
            && proposed.iter().all(|&(other, _)| other != task)
        {
            proposed.push((task, result));
        }
    }

    /// Returns how many tasks of the last bolt have finished the request.
    pub fn task_finished(&self, id: i64, task: TaskId, had_tuples: bool) -> usize {
        self.inner.lock().open.get_mut(&id).map_or(0, |request| {
            request.finished.insert(task, had_tuples);
            request.finished.len()
        })
    }

    pub fn confirm(&self, id: i64) {
        let nothing = || QueryError::Invalid("Request failed: the last bolt emitted no result".into());
        self.settle(id, |proposed| proposed.ok_or_else(nothing));
    }

    pub fn close(&self) {
        self.inner.lock().is_closed = true;
        self.answered.notify_all();
    }

    /// Ends a request, answered or not.
    pub fn withdraw(&self, id: i64, timeout: Duration) -> Answer {
        let inner = &mut *self.inner.lock();
        inner.waiting.values_mut().for_each(|waiting| waiting.retain(|&(other, _)| other != id));
        let unanswered = if inner.is_closed { QueryError::NotRunning } else { QueryError::Deadline(timeout) };
        inner.open.remove(&id).and_then(|request| request.answer).unwrap_or(Err(unanswered))
    }

    fn settle(&self, id: i64, answer: impl FnOnce(Option<String>) -> Answer) {
        if let Some(request @ Request { answer: None, .. }) = self.inner.lock().open.get_mut(&id) {
            request.answer = Some(answer(request.take_result()));
        }
        self.answered.notify_all();
    }
}

impl Shared {
    /// Hands a call to the spouts of its function.
    pub fn submit(&self, function: &str, arguments: &str, id: i64) -> Result<(), QueryError> {
        let spouts = self.plan.components.iter().filter(|spout| spout.function.as_deref() == Some(function));
        if spouts.clone().next().is_none() {
            let known = self.functions().join("\", \"");
            return Err(QueryError::Unknown(format!("there is no function \"{function}\", only \"{known}\"")));
        }
        let mut inner = self.requests.inner.lock();
        inner.open.insert(id, Request::default());
        inner.waiting.entry(function.into()).or_default().push_back((id, arguments.into()));
        drop(inner);
        for task in spouts.flat_map(|spout| spout.tasks()) {
            self.slot(task).set_alarm(Duration::ZERO);
            self.wake(task);
        }
        Ok(())
    }

    pub fn functions(&self) -> Vec<&str> {
        let mut functions: Vec<_> = self.plan.components.iter().filter_map(|spout| spout.function.as_deref()).collect();
        functions.sort_unstable();
        functions.dedup();
        functions
    }
}

/// Serves a topology's functions to the job's callers.
pub struct Functions(pub Arc<Shared>);

impl Queries for Functions {
    fn views(&self) -> Vec<View> {
        let view = |name: &str| View { name: name.into(), columns: Vec::new(), key: vec!["args".into()] };
        self.0.functions().into_iter().map(view).collect()
    }

    fn select(&self, _: &JobHandle, _: &str, _: Duration) -> Result<Table, QueryError> {
        Err(QueryError::Unknown("a topology has no views to select from, only functions to call".into()))
    }

    fn call(&self, _: &JobHandle, function: &str, arguments: &str, timeout: Duration) -> Result<Table, QueryError> {
        let (requests, id, timeout) = (&self.0.requests, fastrand::i64(..), timeout.min(self.0.plan.call_timeout));
        self.0.submit(function, arguments, id)?;
        let must_wait = |inner: &mut Inner| !inner.is_closed && inner.open[&id].answer.is_none();
        requests.answered.wait_while_for(&mut requests.inner.lock(), must_wait, timeout);
        requests.withdraw(id, timeout).map(Table::of_text)
    }
}
