//! What Storm's clients speak: DRPC and Nimbus over Thrift, and the UI's REST API.

mod cluster_pages;
mod codec;
mod counters;
pub mod drpc;
mod flux;
pub mod nimbus;
mod rest;
mod summary;
mod topology_pages;
mod transport;
mod uploads;

use std::pin::pin;
use std::time::Duration;

use downpour_cluster::JobState;
use tokio::time::timeout;

pub use self::counters::Past;
pub use self::rest::routes;
pub use self::transport::converse;
use crate::served::Served;
use crate::wire::Refusal;

/// The release of Storm whose interfaces these are. Clients choose their calls by it, so it is a plain number.
const VERSION: &str = "2.8.0";
/// Long enough for most changes to end, and well within the seven seconds that streamparse waits.
const OUTCOME_WAIT: Duration = Duration::from_secs(2);

/// Makes a change that takes a while. Storm's clients expect an answer as soon as it has begun, which shows in the job's
/// state, so this waits only briefly for its end.
async fn begin(
    served: &Served,
    job: &str,
    state: JobState,
    change: impl FnOnce(&Served, &str) -> Result<(), Refusal> + Send + 'static,
) -> Result<(), Refusal> {
    let name = job.to_owned();
    let mut outcome = pin!(served.blocking(move |served| change(served, &name)));
    loop {
        if let Ok(outcome) = timeout(OUTCOME_WAIT, &mut outcome).await {
            return outcome;
        }
        let name = job.to_owned();
        if served.blocking(move |served| served.backend.job(&name)).await.is_ok_and(|job| job.state == state) {
            return Ok(());
        }
    }
}
