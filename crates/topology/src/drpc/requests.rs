//! The calls that wait for an answer. Each has a caller that blocks, and goes when the caller does.
//!
//! A request's home is a worker with a spout for it, and is told by its id. All [`News`] of it goes there, by the same
//! link as the acks of its tree, and so comes before them. A caller in another worker only waits for the answer.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use downpour_engine::JobHandle;
use downpour_engine::query::{Queries, QueryError, Table, View};
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};

use crate::TaskId;
use crate::runtime::Shared;
use crate::runtime::peers::Note;

type Answer = Result<String, QueryError>;

/// What happens to a request.
#[derive(Serialize, Deserialize)]
pub enum News {
    Called {
        function: String,
        arguments: String,
    },
    Withdrawn,
    /// The first answer wins.
    Answered(Answer),
    /// A task's result, which is kept until it is known that no tuple was lost on the way to it.
    Proposed(TaskId, String),
    /// A task of the last bolt is done with it. Without acking, it is confirmed once `confirms_at` tasks are.
    Finished {
        task: TaskId,
        had_tuples: bool,
        confirms_at: Option<usize>,
    },
    Confirmed,
    /// A task in another worker holds a batch for it, and is to hear if it is `Unwanted`.
    HeldBy(TaskId),
    Unwanted(TaskId),
}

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
    /// By task, the requests whose homes have said that nobody waits for them.
    unwanted: HashMap<TaskId, HashSet<i64>>,
    has_opened: bool,
    is_closed: bool,
}

#[derive(Default)]
struct Request {
    /// The caller's worker, unless it is this one.
    caller: Option<usize>,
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

    /// Says that other workers can be reached.
    pub fn open(&self) {
        self.inner.lock().has_opened = true;
        self.answered.notify_all();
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
}

impl Shared {
    fn spouts_of(&self, function: &str) -> impl Iterator<Item = TaskId> {
        let spouts = self.plan.components.iter().filter(move |spout| spout.function.as_deref() == Some(function));
        spouts.flat_map(|spout| spout.tasks())
    }

    fn home_of(&self, id: i64) -> usize {
        id.rem_euclid(self.worker().count as i64) as usize
    }

    /// An id whose home has a spout for the function: this worker if it can be.
    fn new_request_id(&self, function: &str) -> i64 {
        let (homes, worker): (Vec<_>, _) =
            (self.spouts_of(function).map(|task| self.worker_of(task)).collect(), self.worker());
        let home = if homes.contains(&worker.index) { None } else { fastrand::choice(homes) }.unwrap_or(worker.index);
        let count = worker.count as i64;
        fastrand::i64(i64::MIN / count..i64::MAX / count) * count + home as i64
    }

    /// Hands a call to the spouts of its function.
    pub fn submit(&self, function: &str, arguments: &str, id: i64) -> Result<(), QueryError> {
        if self.spouts_of(function).next().is_none() {
            let known = self.functions().join("\", \"");
            return Err(QueryError::Unknown(format!("there is no function \"{function}\", only \"{known}\"")));
        }
        self.requests.inner.lock().open.insert(id, Request::default());
        self.tell_of_request(id, News::Called { function: function.into(), arguments: arguments.into() });
        Ok(())
    }

    pub fn tell_of_request(&self, id: i64, news: News) {
        match self.home_of(id) {
            home if home == self.worker().index => self.hear_of_request(home, id, news),
            home => self.tell(home, &Note::Request(id, news)),
        }
    }

    pub fn hear_of_request(&self, from: usize, id: i64, news: News) {
        let lock = || self.requests.inner.lock();
        match news {
            News::Called { function, arguments } => {
                let mut inner = lock();
                inner.open.entry(id).or_insert_with(|| Request { caller: Some(from), ..Request::default() });
                inner.waiting.entry(function.clone()).or_default().push_back((id, arguments));
                drop(inner);
                for task in self.spouts_of(&function) {
                    self.slot(task).set_alarm(Duration::ZERO);
                    self.wake(task);
                }
            }
            News::Withdrawn => _ = self.requests.withdraw(id, Duration::ZERO),
            News::Answered(answer) => self.settle(id, |_| answer),
            News::Proposed(task, result) => {
                if let Some(Request { proposed, .. }) = lock().open.get_mut(&id)
                    && proposed.iter().all(|&(other, _)| other != task)
                {
                    proposed.push((task, result));
                }
            }
            News::Finished { task, had_tuples, confirms_at } => {
                let finished = lock().open.get_mut(&id).map(|request| {
                    request.finished.insert(task, had_tuples);
                    request.finished.len()
                });
                if finished.is_some() && finished == confirms_at {
                    self.hear_of_request(from, id, News::Confirmed);
                }
            }
            News::Confirmed => {
                let nothing = || QueryError::Invalid("Request failed: the last bolt emitted no result".into());
                self.settle(id, |proposed| proposed.ok_or_else(nothing));
            }
            News::HeldBy(_) if self.requests.is_wanted(id) => {}
            News::HeldBy(task) => self.tell(from, &Note::Request(id, News::Unwanted(task))),
            News::Unwanted(task) => _ = lock().unwanted.entry(task).or_default().insert(id),
        }
    }

    fn settle(&self, id: i64, answer: impl FnOnce(Option<String>) -> Answer) {
        let open = &mut self.requests.inner.lock().open;
        let Some(request @ Request { answer: None, .. }) = open.get_mut(&id) else { return };
        let answer = answer(request.take_result());
        if let Some(caller) = request.caller {
            open.remove(&id);
            self.tell(caller, &Note::Request(id, News::Answered(answer)));
        } else {
            request.answer = Some(answer);
            self.requests.answered.notify_all();
        }
    }

    /// Which of the requests that a task holds have no caller. Of those at home elsewhere, the next call will know.
    pub fn unwanted(&self, task: TaskId, held: impl Iterator<Item = i64>) -> HashSet<i64> {
        let mut unwanted = self.requests.inner.lock().unwanted.remove(&task).unwrap_or_default();
        for id in held {
            if self.home_of(id) == self.worker().index {
                unwanted.extend((!self.requests.is_wanted(id)).then_some(id));
            } else if !unwanted.contains(&id) {
                self.tell_of_request(id, News::HeldBy(task));
            }
        }
        unwanted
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
        let (shared, requests) = (&*self.0, &self.0.requests);
        let (id, timeout, started) =
            (shared.new_request_id(function), timeout.min(shared.plan.call_timeout), Instant::now());
        let is_from_afar = shared.home_of(id) != shared.worker().index;
        let is_early = |inner: &mut Inner| is_from_afar && !inner.has_opened;
        if requests.answered.wait_while_for(&mut requests.inner.lock(), is_early, timeout).timed_out() {
            return Err(QueryError::Deadline(timeout));
        }
        shared.submit(function, arguments, id)?;
        let must_wait = |inner: &mut Inner| !inner.is_closed && inner.open[&id].answer.is_none();
        requests.answered.wait_while_for(
            &mut requests.inner.lock(),
            must_wait,
            timeout.saturating_sub(started.elapsed()),
        );
        if is_from_afar && requests.is_wanted(id) {
            shared.tell_of_request(id, News::Withdrawn);
        }
        requests.withdraw(id, timeout).map(Table::of_text)
    }
}
