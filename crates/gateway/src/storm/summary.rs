//! Jobs and clusters in Storm's terms, for both of its APIs.

use downpour_cluster::{JobInfo, JobState};
use serde_json::{Value, json};

/// Storm has four states, and calls a topology active whether or not its workers run.
pub fn status(job: &JobInfo) -> &'static str {
    match job.state {
        JobState::Killed => "KILLED",
        JobState::Rebalancing | JobState::Upgrading => "REBALANCING",
        _ if job.active => "ACTIVE",
        _ => "INACTIVE",
    }
}

/// The settings of Storm's that mean something here, with their defaults.
pub fn configuration() -> Value {
    json!({
        "downpour.version": env!("CARGO_PKG_VERSION"),
        "storm.cluster.mode": "distributed",
        "topology.workers": 1,
        "topology.message.timeout.secs": 30,
        "topology.multilang.serializer": "org.apache.storm.multilang.JsonSerializer",
        "drpc.request.timeout.secs": crate::served::QUERY_TIME_MAX.as_secs(),
        "nimbus.thrift.max_buffer_size": crate::REQUEST_BYTES_MAX,
    })
}

/// As in `1h 0m 3s`.
pub fn uptime(seconds: u64) -> String {
    let parts = [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let shown = parts.iter().skip_while(|(count, unit)| *count == 0 && *unit != 's');
    shown.map(|(count, unit)| format!("{count}{unit}")).collect::<Vec<_>>().join(" ")
}

/// Of a URL, or of `host:port`.
pub fn host_and_port(address: &str) -> (&str, u16) {
    let address = address.split_once("://").map_or(address, |(_, address)| address);
    address.rsplit_once(':').map_or((address, 0), |(host, port)| (host, port.parse().unwrap_or(0)))
}
