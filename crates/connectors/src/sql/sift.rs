//! Finds the items that a server refuses, when it tells only that a whole batch failed.

use std::ops::Range;

use super::fault::Fault;

/// Tries batches whose size follows the distance between refusals: a lone one costs a few dozen more attempts, and a
/// run of them one attempt each.
pub struct Sieve {
    step: usize,
    /// The items accepted since the last refusal.
    accepted: usize,
}

impl Default for Sieve {
    fn default() -> Self {
        Self { step: usize::MAX, accepted: 0 }
    }
}

impl Sieve {
    /// Gets each of `count` items either accepted or, alone, refused, in order. A refused attempt must have no effect.
    pub fn sift(
        &mut self,
        count: usize,
        mut attempt: impl FnMut(Range<usize>) -> Result<(), Fault>,
    ) -> Result<Vec<(usize, String)>, Fault> {
        // A refused item is known to lie before `suspects_end`.
        let (mut next, mut suspects_end, mut refused) = (0, 0_usize, Vec::new());
        while next < count {
            let size = match suspects_end.saturating_sub(next) {
                0 => self.step.min(count - next),
                suspects => suspects.div_ceil(2),
            };
            match attempt(next..next + size) {
                Ok(()) => {
                    (next, self.accepted) = (next + size, self.accepted + size);
                    self.step = self.step.max(self.accepted);
                }
                Err(Fault::Refused(_)) if size > 1 => suspects_end = next + size,
                Err(Fault::Refused(reason)) => {
                    refused.push((next, reason));
                    self.step = (std::mem::take(&mut self.accepted) / 2).max(1);
                    (next, suspects_end) = (next + 1, 0);
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(refused)
    }
}

/// Cuts items into batches whose sizes are powers of two up to `most`, so that few statements have to be prepared.
pub fn batches<T>(mut items: &[T], most: usize) -> impl Iterator<Item = &[T]> {
    std::iter::from_fn(move || items.split_off(..1 << items.len().min(most).checked_ilog2()?))
}
