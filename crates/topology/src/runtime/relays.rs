//! Keeps many emits that are anchored to many trees, as a window's are, from costing the product of the two.
//!
//! The bolt's task plants a tree of its own, a relay, which has one place in each of those trees. The emits join only
//! the relay. What it hears is passed on by whichever thread delivers the report, since the task itself may be blocked.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashSet;

use super::Shared;
use super::trees::{Edge, Edges, Report, SWEEPS, Trees, Verdict};
use crate::TaskId;

pub struct Relays {
    /// Each with its places in other trees.
    trees: Trees<Edges>,
    swept_at: Duration,
}

impl Relays {
    pub fn new(task: TaskId) -> Self {
        Self { trees: Trees::new(task), swept_at: Duration::ZERO }
    }

    /// Returns the one edge that stands for these, or themselves if there is no room.
    pub fn plant(&mut self, edges: Edges) -> Edges {
        let Ok(root) = self.trees.next_root() else { return edges };
        let value = fastrand::u64(1..);
        self.trees.plant(edges, value);
        Edges::from_buf([Edge { root, value }])
    }

    fn hear(&mut self, report: Report, onward: &mut VecDeque<Report>) {
        if let Report::Alive(root) = report {
            onward.extend(self.trees.id(root).into_iter().flatten().map(|edge| Report::Alive(edge.root)));
        }
        self.trees.hear(report);
        match self.trees.verdicts.pop_front() {
            Some(Verdict::Ack(edges)) => onward.extend(edges.into_iter().map(Report::Acked)),
            Some(Verdict::Fail { id, .. }) => onward.extend(id.iter().map(|edge| Report::Failed(edge.root))),
            None => {}
        }
    }
}

impl Shared {
    /// Whether the trees of this task are relays in this worker.
    #[inline]
    pub fn has_relays(&self, task: TaskId) -> bool {
        !self.plan.components[self.slot(task).component].is_spout() && self.is_here(task)
    }

    /// Turns reports for this worker's relays into those that follow from them for all other trees.
    pub fn pass_on(&self, reports: Vec<Report>) -> Vec<Report> {
        let (mut reports, mut passed, mut renewed) = (VecDeque::from(reports), Vec::new(), HashSet::default());
        while let Some(report) = reports.pop_front() {
            let root = report.root();
            if !self.has_relays(root.task()) {
                passed.push(report);
            } else if !matches!(report, Report::Alive(_)) || renewed.insert(root.0) {
                self.slot(root.task()).relays.lock().hear(report, &mut reports);
            }
        }
        passed
    }

    /// Forgets the relays that have lost a tuple. The trees that they are in time out by themselves.
    pub fn sweep_relays(&self) {
        let (Some(timeout), now) = (self.plan.timeout, self.clock.now()) else { return };
        for task in self.tasks() {
            let relays = &mut *self.slot(task).relays.lock();
            if now >= relays.swept_at + timeout / SWEEPS {
                relays.swept_at = now;
                relays.trees.sweep();
                relays.trees.verdicts.clear();
            }
        }
    }
}
