//! Tracks a spout task's tuples: it is its own acker.
//!
//! Each edge of a tree has a random number, which reaches the root twice: with the ack of the tuple that it leaves and
//! with the ack of the tuple that it leads to. So the XOR of all that has been reported is 0 when the tree is done.

use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::{Result, TaskId};

/// A timeout lasts this many sweeps.
pub const SWEEPS: u32 = 4;
const INDEX_BITS: u32 = 24;
const GENERATION_BITS: u32 = 24;

/// Names a tree: its task, its place in that task's table, and how many trees have failed in that place.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Root(pub u64);

impl Root {
    fn new(task: TaskId, index: usize, generation: u32) -> Self {
        let generation = u64::from(generation) & ((1 << GENERATION_BITS) - 1);
        Self((((task as u64) << GENERATION_BITS) | generation) << INDEX_BITS | index as u64)
    }

    #[inline]
    pub fn task(self) -> TaskId {
        (self.0 >> (INDEX_BITS + GENERATION_BITS)) as TaskId
    }

    #[inline]
    fn index(self) -> usize {
        self.0 as usize & ((1 << INDEX_BITS) - 1)
    }
}

/// The XOR of some edges of one tree.
#[derive(Clone, Copy)]
pub struct Edge {
    pub root: Root,
    pub value: u64,
}

/// A place in each of some trees.
pub type Edges = SmallVec<[Edge; 1]>;

/// What a bolt tells the task that has planted a tree.
#[derive(Clone, Copy)]
pub enum Report {
    Acked(Edge),
    Failed(Root),
    Alive(Root),
}

impl Report {
    #[inline]
    pub fn root(self) -> Root {
        match self {
            Self::Acked(Edge { root, .. }) | Self::Failed(root) | Self::Alive(root) => root,
        }
    }
}

pub enum Verdict<Id> {
    Ack(Id),
    Fail { id: Id, has_timed_out: bool },
}

struct Tree<Id> {
    /// `None` in a free place.
    id: Option<Id>,
    edges: u64,
    /// Moves on when a tree is given up, so that what its tuples report later is ignored.
    generation: u32,
    sweeps: u32,
    planted_nanos: u64,
}

pub struct Trees<Id> {
    task: TaskId,
    table: Vec<Tree<Id>>,
    free: Vec<usize>,
    /// What the spout has yet to hear.
    pub verdicts: VecDeque<Verdict<Id>>,
    /// The time, as closely as the task knows it.
    pub now_nanos: u64,
    /// What the acked trees have taken together, since this was last cleared.
    pub latency_nanos: u64,
}

impl<Id> Trees<Id> {
    pub fn new(task: TaskId) -> Self {
        Self { task, table: Vec::new(), free: Vec::new(), verdicts: VecDeque::new(), now_nanos: 0, latency_nanos: 0 }
    }

    pub fn len(&self) -> usize {
        self.table.len() - self.free.len()
    }

    /// The name of the tree that [`Trees::plant`] will start.
    pub fn next_root(&mut self) -> Result<Root> {
        if self.free.is_empty() {
            if self.table.len() == 1 << INDEX_BITS {
                return Err(format!("a task cannot have more than {} tuples pending", self.table.len()).into());
            }
            self.free.push(self.table.len());
            self.table.push(Tree { id: None, edges: 0, generation: 0, sweeps: 0, planted_nanos: 0 });
        }
        let index = self.free[self.free.len() - 1];
        Ok(Root::new(self.task, index, self.table[index].generation))
    }

    /// Starts a tree. One without edges is done at once.
    pub fn plant(&mut self, id: Id, edges: u64) {
        if edges == 0 {
            return self.verdicts.push_back(Verdict::Ack(id));
        }
        let tree = &mut self.table[self.free.pop().expect("the root was named")];
        (tree.id, tree.edges, tree.sweeps, tree.planted_nanos) = (Some(id), edges, 0, self.now_nanos);
    }

    /// What a tree was planted with, unless it has had its verdict.
    pub fn id(&self, root: Root) -> Option<&Id> {
        let tree = self.table.get(root.index())?;
        tree.id.as_ref().filter(|_| Root::new(self.task, root.index(), tree.generation) == root)
    }

    pub fn hear(&mut self, report: Report) {
        let (root, index) = (report.root(), report.root().index());
        if self.id(root).is_none() {
            return;
        }
        let tree = &mut self.table[index];
        match report {
            Report::Acked(edge) => {
                tree.edges ^= edge.value;
                if tree.edges == 0 {
                    self.latency_nanos += self.now_nanos.saturating_sub(tree.planted_nanos);
                    self.verdicts.extend(tree.id.take().map(Verdict::Ack));
                    self.free.push(index);
                }
            }
            Report::Failed(_) => self.give_up(index, false),
            Report::Alive(_) => tree.sweeps = 0,
        }
    }

    /// Ages every tree, and fails those that have had a whole timeout.
    pub fn sweep(&mut self) {
        for index in 0..self.table.len() {
            let tree = &mut self.table[index];
            tree.sweeps = tree.sweeps.saturating_add(1);
            if tree.sweeps > SWEEPS {
                self.give_up(index, true);
            }
        }
    }

    /// Drops every tree without a verdict.
    pub fn clear(&mut self) {
        (0..self.table.len()).for_each(|index| self.give_up(index, false));
        self.verdicts.clear();
    }

    fn give_up(&mut self, index: usize, has_timed_out: bool) {
        let tree = &mut self.table[index];
        if let Some(id) = tree.id.take() {
            tree.generation = tree.generation.wrapping_add(1);
            self.verdicts.push_back(Verdict::Fail { id, has_timed_out });
            self.free.push(index);
        }
    }
}
