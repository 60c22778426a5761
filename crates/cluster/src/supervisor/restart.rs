//! When to start a worker again, and whether its end counts against it.

use std::time::Duration;

use downpour_engine::Error;

use crate::model::WorkerStatus;
use crate::worker::Phase;

const DELAY_MIN: Duration = Duration::from_millis(250);
/// The longest wait between two tries.
pub const DELAY_MAX: Duration = Duration::from_secs(30);
/// So many crashes of a running worker are restarted at once.
const CRASHES_MAX: u32 = 10;
/// A worker that waited this long, and never ran, has waited for its peers in vain.
const VAIN_WAIT: Duration = Duration::from_secs(15);

/// How a worker's process ended, though its orders stand.
#[derive(Clone, Debug)]
pub struct Ending {
    /// That of its last report. One that is not final means that it crashed or was killed.
    pub phase: Phase,
    /// Whether it ever ran.
    pub was_up: bool,
    /// How long it lived.
    pub lived: Duration,
    /// What to tell the user, if it counts.
    pub error: Error,
}

impl Ending {
    /// Enters it in the worker's status, and returns the wait before the next start: `None` for no next start.
    pub fn judge(self, status: &mut WorkerStatus) -> Option<Duration> {
        (status.pid, status.started_at, status.proven, status.phase) = (None, None, false, self.phase);
        status.addresses.clear();
        match self.phase {
            // A peer was told to stop, so new orders are probably on their way here too.
            Phase::Stopped => Some(DELAY_MIN),
            Phase::PeerLost if self.was_up => Some(Duration::ZERO),
            Phase::PeerLost if self.lived < VAIN_WAIT => Some(DELAY_MIN),
            Phase::PeerLost => {
                (status.missed_meetings, status.error) = (status.missed_meetings + 1, Some(self.error));
                Some(Duration::ZERO)
            }
            Phase::Superseded => {
                (status.failures, status.error) = (status.failures.max(1), Some(self.error));
                None
            }
            phase => {
                (status.failures, status.error) = (status.failures.saturating_add(1), Some(self.error));
                status.phase = Phase::Failed;
                let has_crashed = matches!(phase, Phase::Running | Phase::Finished);
                Some(back_off(status.failures.saturating_sub(if has_crashed { CRASHES_MAX } else { 1 })))
            }
        }
    }
}

fn back_off(steps: u32) -> Duration {
    if steps == 0 { Duration::ZERO } else { (DELAY_MIN * (1 << steps.min(10))).min(DELAY_MAX) }
}
