//! A histogram of times.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How many times fell into each bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Latency {
    /// One for each of [`Latency::BOUNDS_MS`], and one for longer times. They are not cumulative.
    pub counts: [u64; Latency::BOUNDS_MS.len() + 1],
    /// The sum of all the times.
    pub sum_nanos: u64,
}

impl Latency {
    /// The longest time in each bucket.
    pub const BOUNDS_MS: [f64; 18] =
        [0.1, 0.25, 0.5, 1., 2.5, 5., 10., 25., 50., 100., 250., 500., 1e3, 2.5e3, 5e3, 10e3, 30e3, 60e3];

    /// Counts one more time.
    pub fn observe(&mut self, time: Duration) {
        self.counts[Self::BOUNDS_MS.partition_point(|&bound| bound < time.as_secs_f64() * 1e3)] += 1;
        self.sum_nanos += time.as_nanos() as u64;
    }

    /// What was counted after `earlier`.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            counts: std::array::from_fn(|bucket| self.counts[bucket].saturating_sub(earlier.counts[bucket])),
            sum_nanos: self.sum_nanos.saturating_sub(earlier.sum_nanos),
        }
    }

    /// The time that the share `quantile` of all were within, taking those of a bucket to be evenly spread.
    pub fn quantile_ms(&self, quantile: f64) -> Option<f64> {
        let (mut rank, mut lower) = (self.counts.iter().sum::<u64>() as f64 * quantile, 0.);
        for (bucket, &count) in self.counts.iter().enumerate() {
            let upper = Self::BOUNDS_MS.get(bucket).copied().unwrap_or(lower);
            if count > 0 && rank <= count as f64 {
                return Some(lower + (upper - lower) * rank / count as f64);
            }
            (rank, lower) = (rank - count as f64, upper);
        }
        None
    }
}

impl std::ops::AddAssign for Latency {
    fn add_assign(&mut self, other: Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.sum_nanos += other.sum_nanos;
    }
}
