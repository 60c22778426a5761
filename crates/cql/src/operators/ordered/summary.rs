//! Applies WHERE and the aggregates to the rows of many steps at once, which gives those steps' candidates.

use arrow_array::UInt32Array;
use downpour_cql_expr::{Expr, RowErrors};
use downpour_engine::dead_letter::Kind;
use downpour_engine::state::cache::{BLOCK, prefetch};
use downpour_engine::state::{Grouping, Rows, Slot, State, Table, Unsaved};

use super::Role;
use super::deadlines::Key;
use crate::aggregate::{Accumulators, Aggregate, Op, Removal};
use crate::data::codec::Encoder;
use crate::data::{Batch, Builder, Reader, Tally, take};
use crate::operators::Setting;
use crate::operators::candidates::{Bounds, Groups};
use crate::operators::finish::finish;
use crate::plan::{Part, Purpose, Select};

/// What goes with a batch of rows from many steps.
#[derive(Default)]
pub struct Work {
    /// By row.
    pub roles: Vec<Role>,
    /// By step.
    pub bounds: Vec<Bounds>,
    /// Groups to free, each before a row.
    pub forgotten: Vec<(usize, Key)>,
}

pub struct Summary {
    select: Select,
    /// As [`Select::row_exprs`].
    exprs: Vec<Expr>,
    purpose: Purpose,
    /// Saved only if no row ever leaves; otherwise the window's rows rebuild it.
    groups: Table<Accumulators>,
    removal: Removal,
    /// For EMIT EVERY.
    changed: Table<Vec<()>>,
    /// By slot, the last step that reported the group, counting from 1.
    reported_in: Vec<u64>,
    step: u64,
}

impl Summary {
    pub fn new(select: Select, exprs: Vec<Expr>, purpose: Purpose, removal: Removal, grouping: Grouping) -> Self {
        let mut groups = Table::new(Accumulators::new(&select.aggregates, removal), grouping.clone());
        if removal == Removal::Never || select.aggregates.iter().all(Aggregate::spills_while_sliding) {
            groups = groups.spillable();
        }
        let changed = Table::new(Vec::new(), grouping);
        Self { select, exprs, purpose, groups, removal, changed, reported_in: Vec::new(), step: 0 }
    }

    /// Runs rows through a select as a single step, as SQL does with a table.
    pub fn once(select: &Select, rows: &Batch, setting: &mut Setting) -> Batch {
        let mut summary = Self::new(select.clone(), select.row_exprs(), Purpose::Steps, Removal::Never, Grouping::Key);
        let work = Work { roles: vec![Role::ENTERS; rows.rows], bounds: vec![(0, 0)], forgotten: Vec::new() };
        let mut candidates = summary.run(rows, &work, &mut setting.tally);
        if select.is_summary && select.keys.is_empty() && summary.groups.keys().is_empty() {
            summary.changed.slot(&[]);
            candidates = summary.emit(0, setting);
        }
        finish(select, candidates, &mut setting.tally)
    }

    /// The values of [`Summary::exprs`], and the rows that pass WHERE without failing.
    fn evaluate(&self, batch: &Batch, roles: &[Role], tally: &mut Tally) -> (Batch, Vec<u32>) {
        let guard = self.select.condition.as_ref().map(|_| 0..self.exprs.len());
        let (mut columns, errors) = Tally::evaluate(batch, &self.exprs, guard);
        let mut failed = vec![false; batch.rows];
        for (row, reason) in errors {
            if !std::mem::replace(&mut failed[row], true) && roles[row].is_new {
                tally.reject(batch, row, Kind::Bad, reason);
            }
        }
        let condition = self.select.condition.as_ref().map(|_| columns.remove(0));
        let condition = condition.as_ref().map(Reader::new);
        let passes = |&row: &u32| {
            let passes = condition.as_ref().is_none_or(|condition| condition.is_true(row as usize));
            tally.filtered += usize::from(!passes && roles[row as usize].is_new);
            passes
        };
        (
            batch.with_columns(columns),
            (0..batch.rows as u32).filter(|&row| !failed[row as usize]).filter(passes).collect(),
        )
    }

    /// What the accumulators must do, and the row that stands for each candidate.
    fn program(&mut self, batch: &Batch, work: &Work, rows: &[u32], slots: &[Slot]) -> (Vec<Op>, Vec<u32>) {
        let (mut ops, mut candidates) = (Vec::with_capacity(rows.len() * 2), Vec::with_capacity(rows.len()));
        if self.groups.is_spilled() {
            work.forgotten.iter().for_each(|(_, key)| _ = self.groups.fetch(key));
        }
        self.reported_in.resize(self.groups.keys().slot_count(), 0);
        for block in work.forgotten.chunks(BLOCK) {
            self.groups.keys().warm(block.iter().map(|(_, key)| &key[..]), |_| {});
        }
        let mut forgotten =
            work.forgotten.iter().filter_map(|(row, key)| Some((*row, self.groups.keys().find(key)?))).peekable();
        let (mut first, mut changed) = (0, Rows::default());
        for step in rows.chunk_by(|&a, &b| batch.entry(a as usize) == batch.entry(b as usize)) {
            while let Some((_, slot)) = forgotten.next_if(|(before, _)| *before <= step[0] as usize) {
                ops.push(Op::Reset(slot));
            }
            let members = step.iter().zip(&slots[first..]).map(|(&row, &slot)| (row, slot, work.roles[row as usize]));
            let change = |sign: i8, row, slot| {
                (sign != 0).then_some(if sign > 0 { Op::Add { slot, row } } else { Op::Remove { slot, row } })
            };
            first += step.len();
            self.step += 1;
            members.clone().for_each(|(row, slot, role)| ops.extend(change(role.before, row, slot)));
            for (at, (row, slot, role)) in (first - step.len()..).zip(members.clone()) {
                prefetch(&self.reported_in, slots.get(at + BLOCK / 2).map_or(0, |&slot| slot as usize));
                let is_candidate = match self.purpose {
                    Purpose::Steps if !self.select.is_summary => role.is_shown,
                    Purpose::Steps => {
                        role.reports && std::mem::replace(&mut self.reported_in[slot as usize], self.step) != self.step
                    }
                    Purpose::Emit(_) if role.reports => {
                        self.groups.keys().copy_key(slot, &mut changed);
                        false
                    }
                    _ => false,
                };
                if is_candidate {
                    ops.push(Op::Report(slot));
                    candidates.push(row);
                }
            }
            members.for_each(|(row, slot, role)| {
                ops.extend(if role.resets { Some(Op::Reset(slot)) } else { change(role.after, row, slot) })
            });
        }
        ops.extend(forgotten.map(|(_, slot)| Op::Reset(slot)));
        if !changed.is_empty() {
            self.changed.slots(&changed, 0..changed.len(), &mut Vec::new());
        }
        (ops, candidates)
    }

    /// The candidates of some steps. The rows of a step share their entry.
    pub fn run(&mut self, batch: &Batch, work: &Work, tally: &mut Tally) -> Batch {
        let (values, mut rows) = self.evaluate(batch, &work.roles, tally);
        let (keys, rest) = values.columns.split_at(self.select.keys.len());
        let (arguments, details) = rest.split_at(rest.len() - self.select.details.len());
        let (mut counts, mut aggregates, mut errors) = (Vec::new(), Vec::new(), RowErrors::new());
        if self.select.has_groups() {
            let (mut encoded, mut slots) = (Rows::default(), Vec::new());
            Encoder::new(keys).keys(&rows, &mut encoded);
            self.groups.slots(&encoded, 0..rows.len(), &mut slots);
            let ops;
            (ops, rows) = self.program(batch, work, &rows, &slots);
            (counts, aggregates) = self.groups.values.run(arguments, &ops, &mut errors);
            self.free_emptied(ops.iter().filter_map(|op| match op {
                Op::Remove { slot, .. } | Op::Reset(slot) => Some(*slot),
                _ => None,
            }));
        } else {
            rows.retain(|&row| work.roles[row as usize].is_shown);
        }
        let indexes = UInt32Array::from(rows.clone());
        let bounds = |bound: fn(&Bounds) -> i64| {
            rows.iter().map(|&row| bound(&work.bounds[batch.entry(row as usize)])).collect()
        };
        let columns = self.select.parts.iter().map(|&(part, ty)| match part {
            Part::Key(key) => take(&keys[key], &indexes),
            Part::Count => Builder::longs(ty, std::mem::take(&mut counts)),
            Part::Aggregate(aggregate) => aggregates[aggregate].clone(),
            Part::Start => Builder::longs(ty, bounds(|bounds| bounds.0)),
            Part::End => Builder::longs(ty, bounds(|bounds| bounds.1)),
            Part::Detail(detail) => take(&details[detail], &indexes),
            Part::Rank(_) => Builder::longs(ty, vec![0; rows.len()]),
        });
        let columns = columns.collect();
        let candidates = batch.with_columns(Vec::new()).take(rows).with_columns(columns);
        if errors.is_empty() { candidates } else { candidates.take(tally.survivors(&candidates, errors)) }
    }

    fn free_emptied(&mut self, slots: impl Iterator<Item = Slot>) {
        let emptied: Vec<Slot> = slots.filter(|&slot| self.groups.values.rows[slot as usize] <= 0).collect();
        self.groups.remove_all(&emptied);
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.keys().is_empty()
    }

    /// The candidate of each group that has changed.
    pub fn emit(&mut self, due: i64, setting: &mut Setting) -> Batch {
        let mut changed: Vec<Slot> = self.changed.keys().slots().collect();
        changed.sort_unstable_by_key(|&slot| self.changed.keys().key(slot));
        let (mut keys, mut slots) = (Rows::default(), Vec::new());
        changed.iter().for_each(|&slot| self.changed.keys().copy_key(slot, &mut keys));
        self.groups.slots(&keys, 0..keys.len(), &mut slots);
        self.changed.remove_all(&changed);
        let candidates = self.groups().candidates(&slots, due, setting);
        self.free_emptied(slots.into_iter());
        candidates
    }

    pub fn groups(&mut self) -> Groups<'_> {
        Groups { select: &self.select, table: &mut self.groups, bounds: (0, 0) }
    }

    pub fn state(&mut self, visit: &mut dyn FnMut(&mut dyn State)) {
        visit(&mut self.changed);
        if self.removal == Removal::Never { visit(&mut self.groups) } else { visit(&mut Unsaved(&mut self.groups)) }
    }
}
