//! What every handler shares, and the way from a handler to calls that block.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use downpour_engine::query::QueryError;
use tokio::sync::Semaphore;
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
    queries: Arc<Semaphore>,
    calls: Arc<Semaphore>,
}

impl Served {
    pub fn new(backend: Backend, gate: Arc<Gate>) -> Self {
        let [queries, calls] = [QUERIES_AT_ONCE_MAX, CALLS_AT_ONCE_MAX].map(|turns| Arc::new(Semaphore::new(turns)));
        Self { backend, gate, home: Arc::default(), queries, calls }
    }

    /// Does `work` on a thread that may block, as all of [`Backend`] does.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Served) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.in_turn(&self.calls, move |served, _| work(served)).await
    }

    /// Like [`Self::blocking`], for a query in this process. `work` is told how much of its time is left.
    pub async fn querying<T: Send + 'static>(
        &self,
        work: impl FnOnce(Duration) -> Result<T, QueryError> + Send + 'static,
    ) -> Result<T, Refusal> {
        // A job may also give up sooner, by a timeout of its own.
        let whole_time =
            |error: QueryError, left| if error == QueryError::Deadline(left) { overdue() } else { error.into() };
        self.in_turn(&self.queries, move |_, left| work(left).map_err(|error| whole_time(error, left))).await
    }

    async fn in_turn<T: Send + 'static>(
        &self,
        turns: &Arc<Semaphore>,
        work: impl FnOnce(&Served, Duration) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (served, deadline) = (self.clone(), Instant::now() + QUERY_TIME_MAX);
        let turn = timeout_at(deadline, Arc::clone(turns).acquire_owned()).await.map_err(|_| overdue())?;
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work(&served, deadline.saturating_duration_since(Instant::now()))
        });
        work.await
            .map_err(|_| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the request met a fault in downpour"))?
    }
}

fn overdue() -> Refusal {
    QueryError::Deadline(QUERY_TIME_MAX).into()
}
