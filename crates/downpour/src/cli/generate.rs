//! `downpour generate`: sample data on standard output.

use std::io;
use std::num::NonZeroU64;

use super::failure::Failure;
use super::orders::Orders;

const DEFAULT_COUNT: u64 = 1000;

#[derive(clap::Args)]
pub struct Arguments {
    /// What to generate
    kind: Kind,

    /// How many lines [default: 1000, or no end with --rate]
    #[arg(long, value_name = "N")]
    count: Option<u64>,

    /// Print this many lines a second, stamped with the present time [default: at once, stamped from 2016-08-28 on]
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU64>,

    /// The same seed gives the same lines
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Kind {
    /// Milliseconds, consumer, product, price, country, province and city
    Orders,
}

pub fn run(&Arguments { kind: Kind::Orders, count, rate, seed }: &Arguments) -> Result<(), Failure> {
    let count = count.unwrap_or(if rate.is_some() { u64::MAX } else { DEFAULT_COUNT });
    Orders { count, rate, seed }.write(io::stdout().lock(), || true).map_err(Failure::output)
}
