//! Which of a subscriber's tasks get a tuple.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use crate::runtime::Shared;
use crate::runtime::inbox::CREDIT_BYTES;
use crate::{Context, Input, Result, Stream, TaskId, Value};

/// How a stream is divided among the tasks of a bolt.
#[derive(Clone)]
#[non_exhaustive]
pub enum Grouping {
    /// Each task in turn, passing over those that have fallen behind.
    Shuffle,
    /// As `Shuffle`, among the tasks in the sender's worker if it has any.
    LocalOrShuffle,
    /// A task at random.
    None,
    /// Equal values of these fields go to one task, the same that Storm would choose.
    Fields(Vec<String>),
    /// Equal values of these fields, or of the first if none is named, go to the less used of two tasks.
    PartialKey(Vec<String>),
    /// Every task.
    All,
    /// The task with the lowest id.
    Global,
    /// The task that the sender names.
    Direct,
    /// As an object of the user's decides. Each sending task makes its own.
    Custom(Arc<dyn Fn() -> Box<dyn CustomGrouping> + Send + Sync>),
}

/// A grouping of your own.
#[doc(alias = "CustomStreamGrouping")]
pub trait CustomGrouping: Send + 'static {
    /// Called once, with the sender's context and the subscriber's tasks.
    fn prepare(&mut self, context: &Context, stream: &Stream, targets: Range<TaskId>);

    /// Chooses any number of the targets for a tuple.
    #[doc(alias = "chooseTasks")]
    fn choose_tasks(&mut self, sender: TaskId, values: &[Value]) -> Vec<TaskId>;
}

/// One sending task's side of a subscription.
pub(crate) struct Router {
    targets: Range<TaskId>,
    rule: Rule,
}

enum Rule {
    Shuffle { order: Vec<TaskId>, next: usize, heeds_load: bool },
    Random,
    Fields(Vec<usize>),
    PartialKey { key: Vec<usize>, sent: Vec<u64> },
    All,
    Direct,
    Custom(Box<dyn CustomGrouping>),
}

impl Router {
    pub fn new(context: &Context, input: &Input, targets: Range<TaskId>, random: &mut Rng) -> Self {
        let fields = input.stream().fields();
        let positions = |names: &[String]| -> Vec<usize> {
            names.iter().filter_map(|name| fields.iter().position(|field| field == name)).collect()
        };
        let rule = match input.grouping() {
            Grouping::Shuffle | Grouping::LocalOrShuffle => {
                let mut order: Vec<TaskId> = targets.clone().collect();
                let is_here = |&task: &TaskId| context.shared.is_here(task);
                if matches!(input.grouping(), Grouping::LocalOrShuffle) && order.iter().any(is_here) {
                    order.retain(is_here);
                }
                random.shuffle(&mut order);
                Rule::Shuffle { order, next: 0, heeds_load: context.shared.plan.heeds_load }
            }
            Grouping::None => Rule::Random,
            Grouping::Fields(names) if !names.is_empty() => Rule::Fields(positions(names)),
            Grouping::Fields(_) | Grouping::Global => {
                return Self { targets: targets.start..targets.start + 1, rule: Rule::All };
            }
            Grouping::PartialKey(names) => {
                let names = if names.is_empty() { &fields[..fields.len().min(1)] } else { names };
                Rule::PartialKey { key: positions(names), sent: vec![0; targets.len()] }
            }
            Grouping::All => Rule::All,
            Grouping::Direct => Rule::Direct,
            Grouping::Custom(make) => {
                let mut custom = make();
                custom.prepare(context, input.stream(), targets.clone());
                Rule::Custom(custom)
            }
        };
        Self { targets, rule }
    }

    /// Adds the receivers of a direct emit.
    pub fn choose_direct(&self, task: TaskId, chosen: &mut Vec<TaskId>) -> Result {
        match self.rule {
            _ if !self.targets.contains(&task) => {}
            Rule::Direct => chosen.push(task),
            _ => return Err(format!("task {task} does not subscribe with the direct grouping").into()),
        }
        Ok(())
    }

    /// Adds the receivers of a plain emit.
    #[inline]
    pub fn choose(
        &mut self,
        context: &Context,
        values: &[Value],
        random: &mut Rng,
        chosen: &mut Vec<TaskId>,
    ) -> Result {
        let (first, count) = (self.targets.start, self.targets.end - self.targets.start);
        match &mut self.rule {
            Rule::Shuffle { order, next, heeds_load } => {
                *next = if *next + 1 == order.len() { 0 } else { *next + 1 };
                chosen.push(if *heeds_load { uncrowded(&context.shared, order, next) } else { order[*next] });
            }
            Rule::Random => chosen.push(random.i32(self.targets.clone())),
            Rule::Fields(key) => chosen.push(first + hash_all(key.iter().map(|&at| &values[at])).rem_euclid(count)),
            Rule::PartialKey { key, sent } => {
                let mut seeded = Rng::with_seed(hash_all(key.iter().map(|&at| &values[at])) as u64);
                let one = seeded.usize(..sent.len());
                let other = (one + 1 + seeded.usize(..(sent.len() - 1).max(1))) % sent.len();
                let index = if sent[other] < sent[one] { other } else { one };
                sent[index] += 1;
                chosen.push(first + index as TaskId);
            }
            Rule::All => chosen.extend(self.targets.clone()),
            Rule::Direct => return Err("a subscriber has the direct grouping, so use emit_direct".into()),
            Rule::Custom(custom) => {
                for task in custom.choose_tasks(context.task, values) {
                    if !self.targets.contains(&task) {
                        return Err(format!("the custom grouping chose task {task}, not in {:?}", self.targets).into());
                    }
                    chosen.push(task);
                }
            }
        }
        Ok(())
    }
}

/// The task whose turn it is, or the next that has not fallen behind, or else the one with the shortest queue.
#[inline]
fn uncrowded(shared: &Shared, order: &[TaskId], next: &mut usize) -> TaskId {
    let backlog = |index: &usize| shared.slot(order[*index]).inbox.backlog_bytes.load(Relaxed);
    let has_room = |index: &usize| backlog(index) < CREDIT_BYTES / 2;
    if !has_room(next) {
        let in_turn = (*next..order.len()).chain(0..*next);
        *next = in_turn.clone().find(has_room).or_else(|| in_turn.min_by_key(backlog)).unwrap_or(*next);
    }
    order[*next]
}

#[inline]
fn fold(start: i32, parts: impl Iterator<Item = i32>) -> i32 {
    parts.fold(start, |hash, part| hash.wrapping_mul(31).wrapping_add(part))
}

/// Java's hash of a list. It places keys, and so the state of stateful bolts: it must never change.
#[inline]
fn hash_all<'a>(values: impl Iterator<Item = &'a Value>) -> i32 {
    fold(1, values.map(|value| if let Value::Text(text) = value { hash_text(text) } else { hash(value) }))
}

#[inline]
fn hash_text(text: &str) -> i32 {
    let step = |(hash, seen): (i32, u8), byte: u8| (hash.wrapping_mul(31).wrapping_add(byte.into()), seen | byte);
    let (hash, seen) = text.bytes().fold((0, 0), step);
    if seen.is_ascii() { hash } else { fold(0, text.encode_utf16().map(i32::from)) }
}

fn hash(value: &Value) -> i32 {
    let halves = |bits: u64| (bits ^ (bits >> 32)) as i32;
    match value {
        Value::Null => 0,
        Value::Bool(true) => 1231,
        Value::Bool(false) => 1237,
        Value::Int(number) => halves(*number as u64),
        Value::Float(number) => halves(if number.is_nan() { 0x7ff8 << 48 } else { number.to_bits() }),
        Value::Decimal(digits) => hash_text(digits),
        Value::Text(text) => hash_text(text),
        Value::Bytes(bytes) => fold(1, bytes.iter().map(|&byte| i32::from(byte as i8))),
        Value::List(items) => hash_all(items.iter()),
        Value::Map(entries) => entries.iter().fold(0, |sum, (key, item)| sum.wrapping_add(hash_text(key) ^ hash(item))),
    }
}
