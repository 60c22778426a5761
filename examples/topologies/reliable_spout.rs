//! A spout that replays what fails, so that every order is delivered though the courier often refuses.
//!
//! ```sh
//! cargo run --example reliable_spout -- --orders 20
//! ```

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::process::ExitCode;

use downpour::topology::*;

/// A message id can be any type. Here it is all that a replay needs, so the spout keeps no table of what is pending.
#[derive(Clone, Copy)]
struct Attempt {
    order: u64,
    number: u32,
}

struct Orders {
    fresh: RangeInclusive<u64>,
    replays: VecDeque<Attempt>,
}

impl Spout for Orders {
    type Id = Attempt;

    fn declare(&self, declarer: &mut Declarer) {
        declarer.fields(["order"]).bounded();
    }

    fn next_tuple(&mut self, out: &mut SpoutCollector<Attempt>) -> Result {
        match self.replays.pop_front().or_else(|| Some(Attempt { order: self.fresh.next()?, number: 1 })) {
            Some(attempt) => _ = out.emit(values![attempt.order], Some(attempt))?,
            // A failure opens the spout again.
            None => out.finish(),
        }
        Ok(())
    }

    fn ack(&mut self, Attempt { order, number }: Attempt, _: &mut SpoutCollector<Attempt>) -> Result {
        println!("order {order} delivered at attempt {number}");
        Ok(())
    }

    fn fail(&mut self, attempt: Attempt, _: &mut SpoutCollector<Attempt>) -> Result {
        self.replays.push_back(Attempt { number: attempt.number + 1, ..attempt });
        Ok(())
    }
}

/// Refuses every third call.
#[derive(Default)]
struct Courier {
    calls: u64,
}

impl BasicBolt for Courier {
    fn execute(&mut self, _: &Tuple, _: &mut BasicCollector) -> Result {
        self.calls += 1;
        if self.calls.is_multiple_of(3) { Err(Failed.into()) } else { Ok(()) }
    }
}

/// The whole topology, which a test can run too.
pub fn topology(orders: u64) -> Result<Topology, downpour::Error> {
    let mut builder = TopologyBuilder::new();
    builder.spout("orders", move || Orders { fresh: 1..=orders, replays: VecDeque::new() }).max_pending(100);
    builder.basic_bolt("courier", Courier::default).parallelism(2).shuffle_grouping("orders");
    builder.build("reliable-spout", Config::new())
}

/// Delivers orders through a courier that often refuses
#[derive(clap::Args)]
struct Options {
    /// How many
    #[arg(long, default_value_t = 20)]
    orders: u64,
}

fn main() -> ExitCode {
    downpour::launch_with(|Options { orders }| topology(orders)?.into_graph())
}
