//! The running state of aggregates, in columns with a slot for each group.
//!
//! The same state serves every kind of query. It can take rows and give them up again, and it can be exported as
//! bytes that another thread merges, a checkpoint keeps, or a hopping window later takes back out.

mod distinct;
mod distinct_count;
mod ends;
mod extreme;
mod fold;
mod foreign;
mod sum;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use downpour_cql_expr::{Expr, ForeignAggregate, RowErrors};
use downpour_engine::state::cache::{BLOCK, is_cold, prefetch};
use downpour_engine::state::{KeyIndex, KeyedRows, Rows, Slot, Values};
use downpour_formats::{Decimal, Type};

use crate::data::codec::take_i64;
use distinct_count::DistinctCount;
use fold::{Count, Fold, Folded, Newest};

#[derive(Clone, Debug, PartialEq)]
pub enum Function {
    Count,
    Sum,
    Avg,
    Min,
    Max,
    /// The value of the group's newest row, NULL or not.
    Newest,
    Foreign(ForeignAggregate),
}

/// One aggregate of a query, other than `count(*)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Aggregate {
    pub function: Function,
    pub arguments: Vec<Expr>,
    pub distinct: bool,
}

/// How rows leave a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Never,
    OldestFirst,
    AnyOrder,
}

impl Aggregate {
    pub fn name(&self) -> &str {
        match &self.function {
            Function::Count => "count",
            Function::Sum => "sum",
            Function::Avg => "avg",
            Function::Min => "min",
            Function::Max => "max",
            Function::Newest => "newest",
            Function::Foreign(foreign) => foreign.name(),
        }
    }

    pub fn ty(&self) -> Type {
        match (&self.function, self.arguments.first().map_or(Type::Long, |argument| argument.ty)) {
            (Function::Foreign(foreign), _) => foreign.result_type(),
            (Function::Count, _) | (Function::Sum | Function::Avg, Type::Int) => Type::Long,
            (Function::Sum, Type::Decimal { scale, .. }) => Type::Decimal { precision: Decimal::DIGITS, scale },
            (Function::Avg, Type::Decimal { .. }) => Type::AnyDecimal,
            (Function::Avg, Type::Float) => Type::Double,
            (_, ty) => ty,
        }
    }

    /// Whether its value depends on the order of the rows, beyond the rounding of floats.
    pub fn needs_order(&self) -> bool {
        const ORDER_FREE: &[&str] = &["approx_distinct", "bit_", "bool_", "corr", "covar", "regr_", "stddev", "var"];
        match &self.function {
            Function::Foreign(foreign) => !ORDER_FREE.iter().any(|prefix| foreign.name().starts_with(prefix)),
            function => *function == Function::Newest,
        }
    }

    /// Whether its state can go to disk and come back while rows leave it.
    pub fn spills_while_sliding(&self) -> bool {
        !matches!(self.function, Function::Foreign(_))
    }

    fn accumulator(&self, removal: Removal) -> Box<dyn Accumulator> {
        if let Function::Foreign(foreign) = &self.function {
            if let Some(end) = ends::End::of(foreign).filter(|_| removal == Removal::Never) {
                return Box::new(Folded::new(end, self));
            }
            let is_end = ["first_value", "last_value"].contains(&foreign.name());
            let has_fixed_size = !self.distinct && (is_end || !self.needs_order());
            return Box::new(foreign::Foreign::new(foreign.clone(), removal, has_fixed_size));
        }
        let (ty, average, greatest) =
            (self.arguments[0].ty, self.function == Function::Avg, self.function == Function::Max);
        match (&self.function, ty, removal) {
            (Function::Count, _, Removal::Never) if self.distinct && DistinctCount::takes(ty) => {
                Box::new(Folded::new(DistinctCount { ty }, self))
            }
            (Function::Count, ..) => self.folded(Count, removal),
            (Function::Newest, ..) => self.folded(Newest { ty }, removal),
            (Function::Min | Function::Max, _, Removal::Never) => self.folded(extreme::Best { ty, greatest }, removal),
            (Function::Min | Function::Max, _, Removal::OldestFirst) => {
                self.folded(extreme::Queue { ty, greatest }, removal)
            }
            (Function::Min | Function::Max, ..) => self.folded(extreme::Counted { ty, greatest }, removal),
            (_, Type::Float | Type::Double, Removal::Never) => self.folded(sum::Floats { average }, removal),
            (_, Type::Float | Type::Double, _) => self.folded(sum::ExactFloats { average }, removal),
            (_, Type::AnyDecimal, _) => self.folded(sum::Decimals { average }, removal),
            _ => self.folded(sum::Integers { ty, average }, removal),
        }
    }

    fn folded<F: Fold>(&self, fold: F, removal: Removal) -> Box<dyn Accumulator> {
        if self.distinct {
            let distinct = distinct::Distinct { inner: fold, ty: self.arguments[0].ty, removal };
            Box::new(Folded::new(distinct, self))
        } else {
            Box::new(Folded::new(fold, self))
        }
    }
}

/// One instruction for the accumulators, which each run a whole list of them.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Add {
        slot: Slot,
        row: u32,
    },
    Remove {
        slot: Slot,
        row: u32,
    },
    Reset(Slot),
    /// Appends the group's value to the output.
    Report(Slot),
}

impl Op {
    #[inline]
    fn slot(&self) -> Slot {
        let (Self::Add { slot, .. } | Self::Remove { slot, .. } | Self::Reset(slot) | Self::Report(slot)) = self;
        *slot
    }
}

/// One aggregate's state for every group.
trait Accumulator {
    fn resize(&mut self, slots: usize);
    fn reset(&mut self, slot: Slot);
    fn bytes(&self) -> usize;
    fn warm(&self, _slots: &[Slot]) {}
    /// Adds each of `rows` to the slot in the same position.
    fn add(&mut self, arguments: &[ArrayRef], rows: &[u32], slots: &[Slot]);
    fn run(&mut self, arguments: &[ArrayRef], ops: &[Op], errors: &mut RowErrors) -> ArrayRef;
    fn values(&mut self, slots: &[Slot], errors: &mut RowErrors) -> ArrayRef;
    /// Appends the state, but for what [`Accumulator::save_growth`] covers unless `whole`.
    fn export(&mut self, slot: Slot, whole: bool, out: &mut Vec<u8>);
    /// Adds the rows of an exported state, or takes them back out, and moves past it.
    fn merge(&mut self, slot: Slot, exported: &mut &[u8], sign: i64);
    /// Appends what has been added since the last call, in a form that ends itself. Returns whether anything has.
    fn save_growth(&mut self, _slot: Slot, _out: &mut Vec<u8>) -> bool {
        false
    }
    fn load_growth(&mut self, _slot: Slot, _saved: &mut &[u8]) {}
    /// As [`Values::put_away`].
    fn put_away(&mut self, slot: Slot, out: &mut Vec<u8>) {
        self.export(slot, true, out);
    }
    fn bring_back(&mut self, slot: Slot, bytes: &mut &[u8]) {
        self.merge(slot, bytes, 1);
    }
}

/// The state of all of a query's aggregates.
pub struct Accumulators {
    /// `count(*)`, which also tells whether a group has any rows.
    pub rows: Vec<i64>,
    /// Each with its number of arguments.
    others: Vec<(Box<dyn Accumulator>, usize)>,
    grows: bool,
    kind: Arc<(Vec<Aggregate>, Removal)>,
}

impl Accumulators {
    pub fn new(aggregates: &[Aggregate], removal: Removal) -> Self {
        Self::of_kind(Arc::new((aggregates.to_vec(), removal)))
    }

    fn of_kind(kind: Arc<(Vec<Aggregate>, Removal)>) -> Self {
        let (aggregates, removal) = &*kind;
        Self {
            rows: Vec::new(),
            others: aggregates.iter().map(|one| (one.accumulator(*removal), one.arguments.len())).collect(),
            grows: aggregates.iter().any(|aggregate| aggregate.distinct),
            kind,
        }
    }

    /// Each accumulator with its share of `arguments`, which are those of all aggregates end to end.
    fn each<'a>(
        &'a mut self,
        mut arguments: &'a [ArrayRef],
    ) -> impl Iterator<Item = (&'a mut Box<dyn Accumulator>, &'a [ArrayRef])> {
        self.others.iter_mut().map(move |(other, count)| (other, arguments.split_off(..*count).unwrap_or_default()))
    }

    pub fn add(&mut self, arguments: &[ArrayRef], rows: &[u32], slots: &[Slot]) {
        let counts = &mut self.rows[..];
        slots.iter().for_each(|&slot| counts[slot as usize] += 1);
        self.each(arguments).for_each(|(other, arguments)| other.add(arguments, rows, slots));
    }

    /// Returns `count(*)` and each aggregate's value at every [`Op::Report`].
    pub fn run(&mut self, arguments: &[ArrayRef], ops: &[Op], errors: &mut RowErrors) -> (Vec<i64>, Vec<ArrayRef>) {
        let mut counts = Vec::new();
        for (at, op) in ops.iter().enumerate() {
            prefetch(&self.rows, ops.get(at + BLOCK).map_or(0, Op::slot) as usize);
            match *op {
                Op::Add { slot, .. } => self.rows[slot as usize] += 1,
                Op::Remove { slot, .. } => self.rows[slot as usize] -= 1,
                Op::Reset(slot) => self.rows[slot as usize] = 0,
                Op::Report(slot) => counts.push(self.rows[slot as usize]),
            }
        }
        (counts, self.each(arguments).map(|(other, arguments)| other.run(arguments, ops, errors)).collect())
    }

    /// One aggregate's value for some groups.
    pub fn values(&mut self, aggregate: usize, slots: &[Slot], errors: &mut RowErrors) -> ArrayRef {
        self.others[aggregate].0.values(slots, errors)
    }

    /// The groups that have rows.
    pub fn occupied(&self) -> Vec<Slot> {
        let (mut slots, mut count) = (vec![0; self.rows.len()], 0);
        for (slot, &rows) in (0..).zip(&self.rows) {
            slots[count] = slot;
            count += usize::from(rows > 0);
        }
        slots.truncate(count);
        slots
    }

    /// Replaces the contents of `groups` by the key and the whole state in each of some slots.
    pub fn export_all(&mut self, index: &KeyIndex, slots: impl ExactSizeIterator<Item = Slot>, groups: &mut KeyedRows) {
        for rows in [&mut groups.keys, &mut groups.rows] {
            rows.clear();
            rows.ends.reserve(slots.len());
            rows.bytes.reserve(slots.len() * 16);
        }
        for slot in slots {
            index.copy_key(slot, &mut groups.keys);
            self.write_fields(slot, &mut groups.rows.bytes, |other, out| other.export(slot, true, out));
            groups.rows.end_row();
        }
    }

    /// Appends the count of rows, and what `write` does for each aggregate. Returns where the longest of those is.
    #[inline(always)]
    fn write_fields(
        &mut self,
        slot: Slot,
        out: &mut Vec<u8>,
        write: impl Fn(&mut dyn Accumulator, &mut Vec<u8>),
    ) -> Range<usize> {
        out.extend_from_slice(&self.rows[slot as usize].to_le_bytes());
        let fields = self.others.iter_mut().map(|(other, _)| {
            let start = out.len();
            write(&mut **other, out);
            start..out.len()
        });
        fields.max_by_key(Range::len).unwrap_or_default()
    }

    #[inline(always)]
    fn merge(&mut self, slot: Slot, mut exported: &[u8], sign: i64) {
        self.rows[slot as usize] += sign * take_i64(&mut exported);
        self.others.iter_mut().for_each(|(other, _)| other.merge(slot, &mut exported, sign));
    }

    /// Adds exported states to the slots in the same positions, or with a `sign` of -1 takes them back out.
    pub fn merge_all(&mut self, slots: &[Slot], exported: &Rows, sign: i64) {
        let mut exported = exported.iter();
        for block in slots.chunks(BLOCK) {
            self.warm(block);
            block.iter().zip(&mut exported).for_each(|(&slot, exported)| self.merge(slot, exported, sign));
        }
    }
}

impl Values for Accumulators {
    fn blank(&self) -> Self {
        Self::of_kind(Arc::clone(&self.kind))
    }

    fn resize(&mut self, slots: usize) {
        self.rows.resize(slots, 0);
        self.others.iter_mut().for_each(|(other, _)| other.resize(slots));
    }

    fn reset(&mut self, slot: Slot) {
        self.rows[slot as usize] = 0;
        self.others.iter_mut().for_each(|(other, _)| other.reset(slot));
    }

    fn warm(&self, slots: &[Slot]) {
        if is_cold(self.rows.len()) {
            slots.iter().for_each(|&slot| prefetch(&self.rows, slot as usize));
            self.others.iter().for_each(|(other, _)| other.warm(slots));
        }
    }

    fn save(&mut self, slot: Slot, out: &mut Vec<u8>) {
        self.save_fields(slot, out);
    }

    fn save_fields(&mut self, slot: Slot, out: &mut Vec<u8>) -> Range<usize> {
        self.write_fields(slot, out, |other, out| other.export(slot, false, out))
    }

    fn load(&mut self, slot: Slot, saved: &[u8]) {
        self.merge(slot, saved, 1);
    }

    fn save_growth(&mut self, slot: Slot, out: &mut Vec<u8>) {
        let start = out.len();
        if self.grows
            && self.others.iter_mut().map(|(other, _)| other.save_growth(slot, out)).filter(|&grew| grew).count() == 0
        {
            out.truncate(start);
        }
    }

    fn load_growth(&mut self, slot: Slot, mut saved: &[u8]) {
        self.others.iter_mut().for_each(|(other, _)| other.load_growth(slot, &mut saved));
    }

    fn put_away(&mut self, slot: Slot, out: &mut Vec<u8>) -> Range<usize> {
        self.write_fields(slot, out, |other, out| other.put_away(slot, out))
    }

    fn bring_back(&mut self, slot: Slot, mut bytes: &[u8]) {
        self.rows[slot as usize] = take_i64(&mut bytes);
        self.others.iter_mut().for_each(|(other, _)| other.bring_back(slot, &mut bytes));
    }

    fn bytes(&self) -> usize {
        self.rows.capacity() * size_of::<i64>() + self.others.iter().map(|(other, _)| other.bytes()).sum::<usize>()
    }
}
