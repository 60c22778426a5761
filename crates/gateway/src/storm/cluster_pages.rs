//! The JSON of Storm's UI about daemons. Slots and threads are scheduled here, and memory is not, so that is 0.

use axum::http::StatusCode;
use downpour_cluster::model::seconds_since;
use downpour_cluster::{ClusterInfo, SupervisorInfo};
use serde_json::{Value, json};

use super::VERSION;
use super::counters::{Counters, WINDOWS};
use super::summary::{host_and_port, uptime};
use super::topology_pages::Topology;
use crate::served::Served;
use crate::wire::Refusal;

/// Storm counts a core as this much CPU.
pub const CPU_OF_A_CORE: usize = 100;

/// Without the supervisors that are silent.
fn daemons(served: &Served) -> Result<ClusterInfo, Refusal> {
    let mut cluster = served.backend.overview().cluster;
    cluster.supervisors.retain(|supervisor| supervisor.alive);
    cluster.store.error.take().map_or(Ok(cluster), |why| Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why)))
}

fn each_topology<T>(served: &Served, page: impl Fn(&Topology) -> T) -> Result<Vec<T>, Refusal> {
    let jobs = served.backend.jobs()?;
    let counters = Counters::of_each(served, &jobs);
    Ok(jobs
        .iter()
        .zip(&counters)
        .map(|(job, counters)| page(&Topology { job, counters, window: WINDOWS.len() }))
        .collect())
}

pub fn cluster(served: &Served) -> Result<Value, Refusal> {
    let ClusterInfo { nimbuses, supervisors, .. } = daemons(served)?;
    let sum = |of: fn(&SupervisorInfo) -> usize| supervisors.iter().map(of).sum::<usize>();
    let (slots, used, cpu) = (sum(|host| host.slots), sum(|host| host.used), sum(|host| host.cores) * CPU_OF_A_CORE);
    let topologies = each_topology(served, |topology| (topology.counters.tasks(), topology.cpu()))?;
    let (tasks, assigned) = topologies.iter().fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
    let leader = nimbuses.iter().find(|nimbus| nimbus.leader);
    Ok(json!({
        "stormVersion": VERSION, "supervisors": supervisors.len(), "topologies": topologies.len(),
        "nimbusUptime": leader.map(|leader| uptime(seconds_since(leader.started_at))),
        "slotsTotal": slots, "slotsUsed": used, "slotsFree": slots.saturating_sub(used),
        "executorsTotal": tasks, "tasksTotal": tasks,
        "totalMem": 0.0, "availMem": 0.0, "memAssignedPercentUtil": "0.0",
        "totalCpu": cpu as f64, "availCpu": cpu.saturating_sub(assigned) as f64,
        "cpuAssignedPercentUtil": format!("{:.1}", 100.0 * assigned as f64 / cpu.max(1) as f64),
    }))
}

pub fn nimbuses(served: &Served) -> Result<Value, Refusal> {
    let rows = daemons(served)?.nimbuses.into_iter().map(|nimbus| {
        let ((host, port), seconds) = (host_and_port(&nimbus.url), seconds_since(nimbus.started_at));
        let status = match (nimbus.alive, nimbus.leader) {
            (false, _) => "Offline",
            (true, true) => "Leader",
            (true, false) => "Not a Leader",
        };
        json!({
            "host": host, "port": port, "status": status, "version": VERSION,
            "nimbusUpTime": uptime(seconds), "nimbusUpTimeSeconds": seconds,
        })
    });
    Ok(json!({"nimbuses": rows.collect::<Vec<_>>()}))
}

fn supervisor_rows(served: &Served, supervisors: &[SupervisorInfo]) -> Result<Vec<Value>, Refusal> {
    let jobs = served.backend.jobs()?;
    let row = |host: &SupervisorInfo| {
        let threads =
            jobs.iter().map(|job| job.threads * job.workers.iter().filter(|it| it.supervisor == host.id).count());
        let seconds = seconds_since(host.started_at);
        json!({
            "id": host.id, "host": host.host, "uptime": uptime(seconds), "uptimeSeconds": seconds, "version": VERSION,
            "slotsTotal": host.slots, "slotsUsed": host.used, "slotsFree": host.slots.saturating_sub(host.used),
            "totalMem": 0.0, "usedMem": 0.0,
            "totalCpu": (host.cores * CPU_OF_A_CORE) as f64, "usedCpu": (threads.sum::<usize>() * CPU_OF_A_CORE) as f64,
        })
    };
    Ok(supervisors.iter().map(row).collect())
}

pub fn supervisors(served: &Served) -> Result<Value, Refusal> {
    Ok(json!({"supervisors": supervisor_rows(served, &daemons(served)?.supervisors)?}))
}

pub fn supervisor(served: &Served, id: Option<&str>, host: Option<&str>) -> Result<Value, Refusal> {
    let mut supervisors = daemons(served)?.supervisors;
    supervisors.retain(|supervisor| id.map_or(host == Some(&supervisor.host), |id| id == supervisor.id));
    if supervisors.is_empty() {
        return Err(Refusal::new(StatusCode::NOT_FOUND, "no supervisor has that id or host"));
    }
    let mut workers = each_topology(served, |topology| topology.workers())?.concat();
    workers.retain(|worker| supervisors.iter().any(|supervisor| worker["supervisorId"] == supervisor.id));
    Ok(json!({"supervisors": supervisor_rows(served, &supervisors)?, "workers": workers}))
}

pub fn topologies(served: &Served) -> Result<Value, Refusal> {
    Ok(json!({"topologies": each_topology(served, |topology| topology.summary())?}))
}
