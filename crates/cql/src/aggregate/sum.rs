//! `sum` and `avg`. Exact sums do not depend on the order of their terms, even if one overflows on the way.

use downpour_formats::{Decimal, Type};
use smallvec::SmallVec;

use super::fold::{Fold, Outcome, Overflow};
use crate::data::Value;
use crate::data::codec::{take, take_i64};

/// The digits that an average which does not terminate gets beyond those of its sum.
const AVERAGE_EXTRA_DIGITS: i16 = 16;

/// A sum of 192 bits, with the number of its terms.
#[derive(Clone, Copy, Default)]
pub struct Wide {
    low: i128,
    wraps: i64,
    count: i64,
}

impl Wide {
    #[inline(always)]
    fn add(&mut self, other: Wide, sign: i64) {
        let (low, wrapped) =
            if sign > 0 { self.low.overflowing_add(other.low) } else { self.low.overflowing_sub(other.low) };
        if wrapped || other.wraps != 0 {
            self.wraps += sign * (other.wraps + i64::from(wrapped) * other.low.signum() as i64);
        }
        self.low = low;
        self.count += sign * other.count;
    }

    fn total(self) -> Result<i128, Overflow> {
        if self.wraps == 0 { Ok(self.low) } else { Err(Overflow) }
    }

    fn put(self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.low.to_le_bytes());
        out.extend_from_slice(&self.wraps.to_le_bytes());
        out.extend_from_slice(&self.count.to_le_bytes());
    }

    fn take(bytes: &mut &[u8]) -> Self {
        Self { low: i128::from_le_bytes(take(bytes)), wraps: take_i64(bytes), count: take_i64(bytes) }
    }
}

/// The exact quotient if it terminates, and never with less than the sum's scale.
fn decimal_average(sum: Decimal, count: i64) -> Outcome<'static> {
    let count = Decimal { unscaled: count.into(), scale: 0 };
    let quotient = |extra| sum.divide(count, sum.scale.checked_add(extra)?);
    let shortest = (0..=AVERAGE_EXTRA_DIGITS).rev().find_map(quotient).ok_or(Overflow)?.normalized();
    Ok(Some(Value::Decimal(shortest.rescale(shortest.scale.max(sum.scale)).ok_or(Overflow)?)))
}

/// INT, LONG and `DECIMAL(p, s)`.
pub struct Integers {
    pub ty: Type,
    pub average: bool,
}

impl Fold for Integers {
    type State = Wide;

    #[inline(always)]
    fn update(&self, sum: &mut Wide, value: Value, sign: i64) {
        if let Value::Integer(low) = value {
            sum.add(Wide { low, wraps: 0, count: 1 }, sign);
        }
    }

    #[inline]
    fn value<'a>(&self, sum: &'a Wide) -> Outcome<'a> {
        match self.ty {
            _ if sum.count == 0 => Ok(None),
            _ if !self.average => Ok(Some(Value::Integer(sum.total()?))),
            Type::Decimal { scale, .. } => {
                decimal_average(Decimal::new(sum.total()?, scale.into()).ok_or(Overflow)?, sum.count)
            }
            _ => Ok(Some(Value::Integer(sum.total()? / i128::from(sum.count)))),
        }
    }

    fn export(&self, sum: &Wide, _: bool, out: &mut Vec<u8>) {
        sum.put(out);
    }

    fn merge(&self, sum: &mut Wide, exported: &mut &[u8], sign: i64) {
        sum.add(Wide::take(exported), sign);
    }
}

/// Bare DECIMAL: a sum for each scale, so that the result has the largest scale among the rows that are there.
pub struct Decimals {
    pub average: bool,
}

type ByScale = SmallVec<[(i16, Wide); 1]>;

fn add_at_scale(sums: &mut ByScale, scale: i16, term: Wide, sign: i64) {
    let at = sums.binary_search_by_key(&scale, |sum| sum.0).unwrap_or_else(|at| {
        sums.insert(at, (scale, Wide::default()));
        at
    });
    sums[at].1.add(term, sign);
    if sums[at].1.count == 0 {
        sums.remove(at);
    }
}

impl Fold for Decimals {
    type State = ByScale;

    fn update(&self, sums: &mut ByScale, value: Value, sign: i64) {
        if let Value::Decimal(Decimal { unscaled, scale }) = value {
            add_at_scale(sums, scale, Wide { low: unscaled, wraps: 0, count: 1 }, sign);
        }
    }

    fn value<'a>(&self, sums: &'a ByScale) -> Outcome<'a> {
        let mut total: Option<Decimal> = None;
        for (scale, sum) in sums {
            let term = Decimal::new(sum.total()?, *scale).ok_or(Overflow)?;
            total = Some(total.map_or(Some(term), |total| total.checked_add(term)).ok_or(Overflow)?);
        }
        match total {
            Some(total) if self.average => decimal_average(total, sums.iter().map(|(_, sum)| sum.count).sum()),
            _ => Ok(total.map(Value::Decimal)),
        }
    }

    fn export(&self, sums: &ByScale, _: bool, out: &mut Vec<u8>) {
        out.extend_from_slice(&(sums.len() as u32).to_le_bytes());
        for (scale, sum) in sums {
            out.extend_from_slice(&scale.to_le_bytes());
            sum.put(out);
        }
    }

    fn merge(&self, sums: &mut ByScale, exported: &mut &[u8], sign: i64) {
        for _ in 0..u32::from_le_bytes(take(exported)) {
            add_at_scale(sums, i16::from_le_bytes(take(exported)), Wide::take(exported), sign);
        }
    }
}

fn float_result(sum: f64, count: i64, average: bool) -> Outcome<'static> {
    Ok((count > 0).then(|| Value::Float(if average { sum / count as f64 } else { sum })))
}

/// FLOAT and DOUBLE, for groups that never lose rows.
pub struct Floats {
    pub average: bool,
}

impl Fold for Floats {
    type State = (f64, i64);

    #[inline(always)]
    fn update(&self, (sum, count): &mut Self::State, value: Value, _: i64) {
        if let Value::Float(value) = value {
            *sum += value;
            *count += 1;
        }
    }

    fn value<'a>(&self, &(sum, count): &'a Self::State) -> Outcome<'a> {
        float_result(sum, count, self.average)
    }

    fn export(&self, (sum, count): &Self::State, _: bool, out: &mut Vec<u8>) {
        out.extend_from_slice(&sum.to_le_bytes());
        out.extend_from_slice(&count.to_le_bytes());
    }

    fn merge(&self, (sum, count): &mut Self::State, exported: &mut &[u8], _: i64) {
        *sum += f64::from_le_bytes(take(exported));
        *count += take_i64(exported);
    }
}

/// A sum of floats without rounding: parts that do not overlap, smallest first.
#[derive(Default)]
struct Expansion(SmallVec<[f64; 4]>);

impl Expansion {
    #[inline]
    fn add(&mut self, mut term: f64) {
        let mut kept = 0;
        for at in 0..self.0.len() {
            let (sum, error) = two_sum(term, self.0[at]);
            self.0[kept] = error;
            kept += usize::from(error != 0.0);
            term = sum;
        }
        self.0.truncate(kept);
        self.0.extend((term != 0.0).then_some(term));
    }

    /// The nearest float, which does not depend on how the sum came to be split into parts.
    fn rounded(&self) -> f64 {
        let (mut sum, mut parts) = (0.0, self.0.iter().rev());
        while let Some(&part) = parts.next() {
            let error;
            (sum, error) = two_sum(sum, part);
            if error != 0.0 {
                // What looks like a tie is settled by the parts below it.
                let is_past_tie = parts.next().is_some_and(|below| (*below < 0.0) == (error < 0.0));
                return if is_past_tie && (sum + 2.0 * error) - sum == 2.0 * error { sum + 2.0 * error } else { sum };
            }
        }
        sum
    }
}

/// The rounded sum, and what the rounding lost.
#[inline(always)]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let b_share = sum - a;
    (sum, (a - (sum - b_share)) + (b - b_share))
}

/// Terms from here up are summed apart, scaled down, so that no part overflows.
const HUGE: f64 = 1e280;
const HUGE_SCALE: f64 = (1_u128 << 100) as f64;

#[derive(Default)]
pub struct ExactSum {
    ordinary: Expansion,
    huge: Expansion,
    /// How many terms are NaN, infinity and minus infinity.
    special: [i64; 3],
    count: i64,
}

impl ExactSum {
    #[inline]
    fn add(&mut self, term: f64, count: i64, sign: i64) {
        self.count += sign * count;
        match term {
            _ if term.abs() < HUGE => self.ordinary.add(term * sign as f64),
            _ if term.is_finite() => self.huge.add(term * sign as f64 / HUGE_SCALE),
            _ => self.special[usize::from(term > 0.0) + 2 * usize::from(term < 0.0)] += sign,
        }
    }
}

/// FLOAT and DOUBLE, for groups that lose rows: a row that has left leaves no rounding error behind.
pub struct ExactFloats {
    pub average: bool,
}

impl Fold for ExactFloats {
    type State = ExactSum;

    fn update(&self, sum: &mut ExactSum, value: Value, sign: i64) {
        if let Value::Float(value) = value {
            sum.add(value, 1, sign);
        }
    }

    fn value<'a>(&self, sum: &'a ExactSum) -> Outcome<'a> {
        let special = sum.special.iter().zip([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]).filter(|(n, _)| **n > 0);
        let special = special.map(|(_, term)| term).reduce(|a, b| a + b);
        let total = special.unwrap_or_else(|| sum.ordinary.rounded() + sum.huge.rounded() * HUGE_SCALE);
        float_result(total, sum.count, self.average)
    }

    fn merge(&self, sum: &mut ExactSum, exported: &mut &[u8], sign: i64) {
        sum.add(f64::from_le_bytes(take(exported)), take_i64(exported), sign);
    }

    fn put_away(&self, sum: &ExactSum, out: &mut Vec<u8>) {
        let parts = (&sum.ordinary.0[..], &sum.huge.0[..], sum.special, sum.count);
        postcard::to_io(&parts, out).expect("numbers serialize");
    }

    fn bring_back(&self, sum: &mut ExactSum, bytes: &mut &[u8]) {
        ((sum.ordinary.0, sum.huge.0, sum.special, sum.count), *bytes) =
            postcard::take_from_bytes(bytes).expect("this process wrote it");
    }
}
