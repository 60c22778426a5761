//! What every handler shares, and the way from a handler to calls that block.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use downpour_engine::query::QueryError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::Backend;
use crate::auth::Gate;
use crate::wire::Refusal;

/// Each takes a thread and may copy a whole view. More wait their turn, within their deadline.
const QUERIES_AT_ONCE_MAX: usize = 16;
pub const QUERY_TIME_MAX: Duration = Duration::from_secs(30);
/// Other calls that block. One goes on after its client has left, so the limit on connections does not bound them.
const CALLS_AT_ONCE_MAX: usize = 128;

/// The state of the router.
#[derive(Clone)]
pub struct Served {
    pub backend: Backend,
    pub gate: Arc<Gate>,
    pub home: crate::ui::Home,
    pub history: Arc<crate::insight::History>,
    pub past: Arc<crate::storm::Past>,
    queries: Arc<Semaphore>,
    calls: Arc<Semaphore>,
}

impl Served {
    pub fn new(backend: Backend, gate: Arc<Gate>) -> Self {
        let [queries, calls] = [QUERIES_AT_ONCE_MAX, CALLS_AT_ONCE_MAX].map(|turns| Arc::new(Semaphore::new(turns)));
        Self { backend, gate, home: Arc::default(), history: Arc::default(), past: Arc::default(), queries, calls }
    }

    /// Does `work` on a thread that may block, as all of [`Backend`] does.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Served) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (served, (turn, _)) = (self.clone(), wait_for(&self.calls).await?);
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&served)
        });
        work.await.map_err(|_| fault())?
    }

    /// Like [`Self::blocking`], for a query in this process. `work` is told how much of its time is left.
    pub async fn querying<T: Send + 'static>(
        &self,
        work: impl FnOnce(Duration) -> Result<T, QueryError> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (_turn, left) = wait_for(&self.queries).await?;
        // On busy cores, waking another thread and being woken by it would take longer than most lookups.
        let answer = tokio::task::block_in_place(|| catch_unwind(AssertUnwindSafe(|| work(left))));
        // A job may also give up sooner, by a timeout of its own.
        answer
            .map_err(|_| fault())?
            .map_err(|error| if error == QueryError::Deadline(left) { overdue() } else { error.into() })
    }
}

/// A turn, and how much of a request's time is left after waiting for it.
async fn wait_for(turns: &Arc<Semaphore>) -> Result<(OwnedSemaphorePermit, Duration), Refusal> {
    let deadline = Instant::now() + QUERY_TIME_MAX;
    let turn = timeout_at(deadline, Arc::clone(turns).acquire_owned()).await.map_err(|_| overdue())?;
    Ok((turn.map_err(|_| fault())?, deadline.saturating_duration_since(Instant::now())))
}

fn fault() -> Refusal {
    Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the request met a fault in downpour")
}

fn overdue() -> Refusal {
    QueryError::Deadline(QUERY_TIME_MAX).into()
}
