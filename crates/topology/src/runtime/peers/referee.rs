//! Finds the moments at which a topology on several workers has nothing to do. It reads no clock and takes no lock.
//!
//! A worker whose tasks are all idle says so, with how many letters it has sent to each worker and had from each. If the
//! newest accounts of all workers agree on every such count, no letter is on its way: the whole topology has a lull.

use serde::{Deserialize, Serialize};

use crate::plan::Plan;
use crate::runtime::ending::{Ending, Lull, Step};

/// How a worker stands.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub has_open_spouts: bool,
    /// How many of the referee's steps it has heard.
    pub steps_taken: u64,
    pub lull: Option<(Lull, Traffic)>,
}

/// Letters, by worker.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub sent: Vec<u64>,
    pub received: Vec<u64>,
}

/// For all workers.
#[derive(Serialize, Deserialize)]
pub enum Order {
    /// Whether every spout has finished.
    Drain(bool),
    Take(Step),
}

pub struct Referee {
    accounts: Vec<Account>,
    ending: Ending,
    is_draining: bool,
    steps_ordered: u64,
}

impl Referee {
    pub fn new(workers: usize, plan: &Plan) -> Self {
        let accounts = vec![Account { has_open_spouts: true, steps_taken: 0, lull: None }; workers];
        Self { accounts, ending: Ending::new(plan), is_draining: false, steps_ordered: 0 }
    }

    pub fn hear(&mut self, worker: usize, account: Account) -> Vec<Order> {
        self.accounts[worker] = account;
        let mut orders = Vec::new();
        let is_draining = self.accounts.iter().all(|account| !account.has_open_spouts);
        if std::mem::replace(&mut self.is_draining, is_draining) != is_draining {
            orders.push(Order::Drain(is_draining));
        }
        if let Some(step) = self.lull().and_then(|lull| self.ending.step(lull)) {
            self.steps_ordered += 1;
            orders.push(Order::Take(step));
        }
        orders
    }

    fn lull(&self) -> Option<Lull> {
        let current = self.accounts.iter().map(|it| it.lull.as_ref().filter(|_| it.steps_taken == self.steps_ordered));
        let lulls: Vec<&(Lull, Traffic)> = current.collect::<Option<_>>()?;
        let has_arrived = |from: usize, to: usize| lulls[from].1.sent[to] == lulls[to].1.received[from];
        let is_quiet = (0..lulls.len()).all(|from| (0..lulls.len()).all(|to| has_arrived(from, to)));
        let is_stopping = lulls[0].0.is_stopping;
        let is_agreed = lulls.iter().all(|(lull, _)| lull.is_stopping == is_stopping);
        (is_quiet && is_agreed && (is_stopping || self.is_draining)).then(|| Lull {
            inputs: lulls.iter().map(|(lull, _)| lull.inputs).sum(),
            is_unsettled: lulls.iter().any(|(lull, _)| lull.is_unsettled),
            is_stopping,
        })
    }
}
