//! Sources, operators, sinks and storage that live in memory, and one job made of them.

mod input;
mod job;
pub mod kinds;
mod output;
pub mod segments;
mod storage;
mod totals;

use std::time::{Duration, Instant};

pub use input::{Input, Row, Rows, orders};
pub use job::{Rig, event_time};
pub use output::Output;
pub use storage::Disk;
pub use totals::{Total, Totals, expected};

/// Long enough for any step on a busy machine. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(30);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Waits until a figure has stood still for a while, and returns it.
pub fn settled<T: PartialEq>(mut figure: impl FnMut() -> T) -> T {
    let (mut last, mut since) = (figure(), Instant::now());
    wait_until("the figure stands still", || {
        let now = figure();
        if now != last {
            (last, since) = (now, Instant::now());
        }
        since.elapsed() > Duration::from_millis(100)
    });
    last
}

#[track_caller]
pub fn assert_fails<T>(result: downpour_engine::Result<T>, cause: &str) {
    let Err(error) = result else { panic!("expected a failure with: {cause}") };
    assert!(error.message.contains(cause), "expected {cause:?} in: {error}");
}
