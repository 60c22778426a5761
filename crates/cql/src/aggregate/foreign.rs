//! The aggregates that CQL does not define itself. They cannot give rows up exactly, so where rows leave, each group
//! keeps its rows and is computed afresh.

use std::collections::VecDeque;

use arrow_array::{ArrayRef, UInt32Array};
use downpour_cql_expr::{ForeignAccumulator, ForeignAggregate, RowErrors};
use downpour_engine::state::Slot;

use super::{Accumulator, Op, Removal};
use crate::data::codec::{Encoder, decode, put_bytes, take_bytes};
use crate::data::{Builder, Reader, take};

#[derive(Default)]
struct Group {
    /// Made on demand. Where rows leave, it is dropped when one does.
    state: Option<ForeignAccumulator>,
    /// Where rows leave: the group's rows, or else the exported states that were merged into it.
    rows: VecDeque<Box<[u8]>>,
    merged: VecDeque<Box<[u8]>>,
}

pub struct Foreign {
    aggregate: ForeignAggregate,
    removes: bool,
    groups: Vec<Group>,
}

fn remove_first(items: &mut VecDeque<Box<[u8]>>, item: &[u8]) {
    items.iter().position(|held| **held == *item).and_then(|at| items.remove(at));
}

impl Foreign {
    pub fn new(aggregate: ForeignAggregate, removal: Removal) -> Self {
        Self { aggregate, removes: removal != Removal::Never, groups: Vec::new() }
    }

    fn state(&mut self, slot: Slot) -> &mut ForeignAccumulator {
        let Group { state, rows, merged } = &mut self.groups[slot as usize];
        state.get_or_insert_with(|| {
            let mut state = self.aggregate.accumulator();
            merged.iter().for_each(|exported| state.merge(exported));
            if !rows.is_empty() {
                let types = self.aggregate.arguments().iter().map(|argument| argument.ty);
                state.add(&decode(types, rows.iter().map(|row| &**row)));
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
            group.state.as_ref().map_or(0, ForeignAccumulator::bytes) + (group.rows.len() + group.merged.len()) * 32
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
                    } else {
                        self.state(slot).add(&one);
                    }
                }
                Op::Remove { slot, row } => {
                    remove_first(&mut self.groups[slot as usize].rows, &encoded(row));
                    self.groups[slot as usize].state = None;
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
        let mut saved = Vec::new();
        self.state(slot).save(&mut saved);
        put_bytes(&saved, out);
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
