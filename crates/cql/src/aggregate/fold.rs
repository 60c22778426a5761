//! Aggregates of one argument, written for one group and one value at a time.

use arrow_array::ArrayRef;
use downpour_cql_expr::RowErrors;
use downpour_engine::state::Slot;
use downpour_engine::state::cache::{BLOCK, is_cold, prefetch};
use downpour_formats::Type;

use super::{Accumulator, Aggregate, Op};
use crate::data::codec::{put_value, take_i64, take_value};
use crate::data::{Builder, Owned, Reader, Value};

/// A result with more digits than any type holds.
pub struct Overflow;

pub type Outcome<'a> = Result<Option<Value<'a>>, Overflow>;

/// A `sign` is 1 to add and -1 to take back out. A fold chosen for groups that never lose rows may ignore it.
pub trait Fold: 'static {
    type State: Default;

    fn update(&self, state: &mut Self::State, value: Value, sign: i64);

    fn update_null(&self, _state: &mut Self::State, _sign: i64) {}

    fn value<'a>(&self, state: &'a Self::State) -> Outcome<'a>;

    /// Only the state of groups that never lose rows is exported.
    fn export(&self, _state: &Self::State, _whole: bool, _out: &mut Vec<u8>) {
        unreachable!("state that rows leave is rebuilt from its window");
    }

    /// Reads what the same aggregate exported for a group that never loses rows.
    fn merge(&self, _state: &mut Self::State, _exported: &mut &[u8], _sign: i64) {
        unreachable!("merged states may leave in any order");
    }

    fn save_growth(&self, _state: &mut Self::State, _out: &mut Vec<u8>) -> bool {
        false
    }

    fn load_growth(&self, _state: &mut Self::State, _saved: &mut &[u8]) {}

    /// Appends the state exactly as it is, for the disk.
    fn put_away(&self, state: &Self::State, out: &mut Vec<u8>) {
        self.export(state, true, out);
    }

    /// Reads that into an initial state.
    fn bring_back(&self, state: &mut Self::State, bytes: &mut &[u8]) {
        self.merge(state, bytes, 1);
    }

    /// Prepares for work on what a state holds on the heap.
    fn warm(&self, _state: &Self::State) {}

    /// The memory held beyond the state's own size, for a fold where that has no bound.
    const HEAP_BYTES: Option<fn(&Self::State) -> usize> = None;
}

pub struct Folded<F: Fold> {
    fold: F,
    states: Vec<F::State>,
    name: String,
    ty: Type,
}

impl<F: Fold> Folded<F> {
    pub fn new(fold: F, aggregate: &Aggregate) -> Self {
        Self { fold, states: Vec::new(), name: aggregate.name().into(), ty: aggregate.ty() }
    }

    #[inline(always)]
    fn update(&mut self, slot: Slot, value: Option<Value>, sign: i64) {
        let state = &mut self.states[slot as usize];
        match value {
            Some(value) => self.fold.update(state, value, sign),
            None => self.fold.update_null(state, sign),
        }
    }

    #[inline(always)]
    fn warm_block(&self, slots: impl Iterator<Item = Slot> + Clone) {
        if is_cold(self.states.len()) {
            slots.clone().for_each(|slot| prefetch(&self.states, slot as usize));
            slots.for_each(|slot| self.fold.warm(&self.states[slot as usize]));
        }
    }

    #[inline(always)]
    fn report(&self, slot: Slot, out: &mut Builder, errors: &mut RowErrors) {
        match self.fold.value(&self.states[slot as usize]) {
            Ok(value) if value.is_none_or(|value| value.fits(self.ty)) => out.push(value),
            _ => {
                errors.push((out.rows(), format!("the {} does not fit in {}", self.name, self.ty)));
                out.push(None);
            }
        }
    }
}

impl<F: Fold> Accumulator for Folded<F> {
    fn resize(&mut self, slots: usize) {
        self.states.resize_with(slots, Default::default);
    }

    fn reset(&mut self, slot: Slot) {
        self.states[slot as usize] = Default::default();
    }

    fn bytes(&self) -> usize {
        // A sample keeps measuring cheap however many groups there are.
        let stride = self.states.len() / 1024 + 1;
        let heap = F::HEAP_BYTES.map_or(0, |bytes| self.states.iter().step_by(stride).map(bytes).sum());
        self.states.capacity() * size_of::<F::State>() + heap * stride
    }

    fn warm(&self, slots: &[Slot]) {
        self.warm_block(slots.iter().copied());
    }

    fn add(&mut self, arguments: &[ArrayRef], rows: &[u32], slots: &[Slot]) {
        let values = Reader::new(&arguments[0]);
        for (slots, rows) in slots.chunks(BLOCK).zip(rows.chunks(BLOCK)) {
            self.warm(slots);
            for (&slot, &row) in slots.iter().zip(rows) {
                self.update(slot, values.get(row as usize), 1);
            }
        }
    }

    fn run(&mut self, arguments: &[ArrayRef], ops: &[Op], errors: &mut RowErrors) -> ArrayRef {
        let (values, mut out) = (Reader::new(&arguments[0]), Builder::new(self.ty));
        for (at, op) in ops.iter().enumerate() {
            if at % (4 * BLOCK) == 0 {
                self.warm_block(ops[at..].iter().take(4 * BLOCK).map(Op::slot));
            }
            match *op {
                Op::Add { slot, row } => self.update(slot, values.get(row as usize), 1),
                Op::Remove { slot, row } => self.update(slot, values.get(row as usize), -1),
                Op::Reset(slot) => self.reset(slot),
                Op::Report(slot) => self.report(slot, &mut out, errors),
            }
        }
        out.finish()
    }

    fn values(&mut self, slots: &[Slot], errors: &mut RowErrors) -> ArrayRef {
        let mut out = Builder::new(self.ty);
        for block in slots.chunks(BLOCK) {
            self.warm(block);
            block.iter().for_each(|&slot| self.report(slot, &mut out, errors));
        }
        out.finish()
    }

    fn export(&mut self, slot: Slot, whole: bool, out: &mut Vec<u8>) {
        self.fold.export(&self.states[slot as usize], whole, out);
    }

    fn merge(&mut self, slot: Slot, exported: &mut &[u8], sign: i64) {
        self.fold.merge(&mut self.states[slot as usize], exported, sign);
    }

    fn save_growth(&mut self, slot: Slot, out: &mut Vec<u8>) -> bool {
        self.fold.save_growth(&mut self.states[slot as usize], out)
    }

    fn load_growth(&mut self, slot: Slot, saved: &mut &[u8]) {
        self.fold.load_growth(&mut self.states[slot as usize], saved);
    }

    fn put_away(&mut self, slot: Slot, out: &mut Vec<u8>) {
        self.fold.put_away(&self.states[slot as usize], out);
    }

    fn bring_back(&mut self, slot: Slot, bytes: &mut &[u8]) {
        self.fold.bring_back(&mut self.states[slot as usize], bytes);
    }
}

pub struct Count;

impl Fold for Count {
    type State = i64;

    #[inline(always)]
    fn update(&self, count: &mut i64, _: Value, sign: i64) {
        *count += sign;
    }

    fn value<'a>(&self, count: &'a i64) -> Outcome<'a> {
        Ok(Some(Value::Integer((*count).into())))
    }

    fn export(&self, count: &i64, _: bool, out: &mut Vec<u8>) {
        out.extend_from_slice(&count.to_le_bytes());
    }

    fn merge(&self, count: &mut i64, exported: &mut &[u8], sign: i64) {
        *count += sign * take_i64(exported);
    }
}

pub struct Newest {
    pub ty: Type,
}

impl Fold for Newest {
    type State = Option<Owned>;

    const HEAP_BYTES: Option<fn(&Self::State) -> usize> = Some(|newest| newest.as_ref().map_or(0, Owned::heap_bytes));

    fn update(&self, newest: &mut Self::State, value: Value, sign: i64) {
        if sign > 0 {
            *newest = Some(Owned::new(value));
        }
    }

    fn update_null(&self, newest: &mut Self::State, sign: i64) {
        newest.take_if(|_| sign > 0);
    }

    fn value<'a>(&self, newest: &'a Self::State) -> Outcome<'a> {
        Ok(newest.as_ref().map(Owned::get))
    }

    fn export(&self, newest: &Self::State, _: bool, out: &mut Vec<u8>) {
        put_value(self.ty, newest.as_ref().map(Owned::get), out);
    }

    fn merge(&self, newest: &mut Self::State, exported: &mut &[u8], _: i64) {
        *newest = take_value(self.ty, exported).map(Owned::new);
    }
}
