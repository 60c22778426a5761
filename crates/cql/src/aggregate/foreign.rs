//! The aggregates that CQL does not define itself. They cannot give rows up exactly, so where rows leave, each group
//! keeps its rows and is computed afresh: from all of them, or in a long queue from a few and from [`Partial`] states.

use std::collections::VecDeque;
use std::ops::Range;

use arrow_array::{ArrayRef, UInt32Array};
use downpour_cql_expr::{ForeignAccumulator, ForeignAggregate, RowErrors};
use downpour_engine::state::Slot;

use super::{Accumulator, Op, Removal};
use crate::data::codec::{Encoder, decode, put_bytes, take_bytes};
use crate::data::{Builder, Reader, take};

const BLOCK_ROWS: usize = 32;

/// States that cover most of a queue. They are made when it has none, and serve until its rows of that time have left.
struct Partial {
    /// How many of those rows are left.
    old_rows: usize,
    /// The saved states of their last block, their last two blocks, and so on.
    old: Vec<Vec<u8>>,
    /// Of the rows that have come since.
    new: ForeignAccumulator,
}

#[derive(Default)]
struct Group {
    /// Made on demand. Where rows leave, it is dropped when one does.
    state: Option<ForeignAccumulator>,
    /// Where rows leave: the group's rows, or else the exported states that were merged into it.
    rows: VecDeque<Box<[u8]>>,
    merged: VecDeque<Box<[u8]>>,
    partial: Option<Box<Partial>>,
}

pub struct Foreign {
    aggregate: ForeignAggregate,
    removes: bool,
    /// Whether rows leave oldest first, and a state has the same size however many it covers.
    uses_partials: bool,
    groups: Vec<Group>,
}

fn remove_first(items: &mut VecDeque<Box<[u8]>>, item: &[u8]) {
    items.iter().position(|held| **held == *item).and_then(|at| items.remove(at));
}

fn saved(state: &ForeignAccumulator) -> Vec<u8> {
    let mut saved = Vec::new();
    state.save(&mut saved);
    saved
}

impl Foreign {
    pub fn new(aggregate: ForeignAggregate, removal: Removal, has_fixed_size: bool) -> Self {
        let uses_partials = has_fixed_size && removal == Removal::OldestFirst;
        Self { aggregate, removes: removal != Removal::Never, uses_partials, groups: Vec::new() }
    }

    fn state(&mut self, slot: Slot) -> &mut ForeignAccumulator {
        let Group { state, rows, merged, partial } = &mut self.groups[slot as usize];
        let of_rows = |range: Range<usize>| {
            let mut state = self.aggregate.accumulator();
            if !range.is_empty() {
                let types = self.aggregate.arguments().iter().map(|argument| argument.ty);
                state.add(&decode(types, rows.range(range).map(|row| &**row)));
            }
            state
        };
        state.get_or_insert_with(|| {
            if !self.uses_partials || rows.len() <= 4 * BLOCK_ROWS {
                let mut state = of_rows(0..rows.len());
                merged.iter().for_each(|exported| state.merge(exported));
                return state;
            }
            let partial = partial.get_or_insert_with(|| {
                let mut old = Vec::<Vec<u8>>::new();
                for end in (BLOCK_ROWS..=rows.len()).rev().step_by(BLOCK_ROWS) {
                    let mut state = of_rows(end - BLOCK_ROWS..end);
                    old.last().into_iter().for_each(|later| state.merge(later));
                    old.push(saved(&state));
                }
                Box::new(Partial { old_rows: rows.len(), old, new: self.aggregate.accumulator() })
            });
            let mut state = of_rows(0..partial.old_rows % BLOCK_ROWS);
            partial.old.truncate(partial.old_rows / BLOCK_ROWS);
            partial.old.last().into_iter().for_each(|later| state.merge(later));
            if rows.len() > partial.old_rows {
                state.merge(&saved(&partial.new));
            }
            state
        })
    }

    fn report(&mut self, slot: Slot, out: &mut Builder, errors: &mut RowErrors) {
        match self.state(slot).value() {
            Ok(value) => out.push(Reader::new(&value).get(0)),
            Err(why) => {
                errors.push((out.rows(), why));
                out.push(None);
            }
        }
    }
}

impl Accumulator for Foreign {
    fn resize(&mut self, slots: usize) {
        self.groups.resize_with(slots, Group::default);
    }

    fn reset(&mut self, slot: Slot) {
        self.groups[slot as usize] = Group::default();
    }

    fn bytes(&self) -> usize {
        let stride = self.groups.len() / 1024 + 1;
        let held = self.groups.iter().step_by(stride).map(|group| {
            let partial = group.partial.as_ref().map_or(0, |partial| partial.old.len() * partial.new.bytes());
            partial
                + group.state.as_ref().map_or(0, ForeignAccumulator::bytes)
                + (group.rows.len() + group.merged.len()) * 32
        });
        size_of_val(self.groups.as_slice()) + held.sum::<usize>() * stride
    }

    fn add(&mut self, arguments: &[ArrayRef], rows: &[u32], slots: &[Slot]) {
        let mut pairs: Vec<_> = slots.iter().copied().zip(rows.iter().copied()).collect();
        pairs.sort_unstable();
        for run in pairs.chunk_by(|a, b| a.0 == b.0) {
            let rows = UInt32Array::from_iter_values(run.iter().map(|pair| pair.1));
            self.state(run[0].0).add(&arguments.iter().map(|argument| take(argument, &rows)).collect::<Vec<_>>());
        }
    }

    fn run(&mut self, arguments: &[ArrayRef], ops: &[Op], errors: &mut RowErrors) -> ArrayRef {
        let (encoder, mut out) = (Encoder::new(arguments), Builder::new(self.aggregate.result_type()));
        let encoded = |row: u32| {
            let mut bytes = Vec::new();
            encoder.put(row as usize, &mut bytes);
            bytes.into_boxed_slice()
        };
        for op in ops {
            match *op {
                Op::Add { slot, row } => {
                    let one: Vec<_> = arguments.iter().map(|argument| argument.slice(row as usize, 1)).collect();
                    if self.removes {
                        let group = &mut self.groups[slot as usize];
                        group.rows.push_back(encoded(row));
                        group.state.iter_mut().for_each(|state| state.add(&one));
                        group.partial.iter_mut().for_each(|partial| partial.new.add(&one));
                    } else {
                        self.state(slot).add(&one);
                    }
                }
                Op::Remove { slot, row } => {
                    let group = &mut self.groups[slot as usize];
                    remove_first(&mut group.rows, &encoded(row));
                    group.partial.iter_mut().for_each(|partial| partial.old_rows -= 1);
                    group.partial.take_if(|partial| partial.old_rows == 0);
                    group.state = None;
                }
                Op::Reset(slot) => self.reset(slot),
                Op::Report(slot) => self.report(slot, &mut out, errors),
            }
        }
        out.finish()
    }

    fn values(&mut self, slots: &[Slot], errors: &mut RowErrors) -> ArrayRef {
        let mut out = Builder::new(self.aggregate.result_type());
        slots.iter().for_each(|&slot| self.report(slot, &mut out, errors));
        out.finish()
    }

    fn export(&mut self, slot: Slot, _: bool, out: &mut Vec<u8>) {
        put_bytes(&saved(self.state(slot)), out);
    }

    fn merge(&mut self, slot: Slot, exported: &mut &[u8], sign: i64) {
        let exported = take_bytes(exported);
        if !self.removes {
            return self.state(slot).merge(exported);
        }
        let group = &mut self.groups[slot as usize];
        if sign > 0 {
            group.merged.push_back(exported.into());
        } else {
            remove_first(&mut group.merged, exported);
        }
        group.state = None;
    }
}
