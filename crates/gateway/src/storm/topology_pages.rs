//! The JSON of Storm's UI about one topology. What is not counted here is null, as it is in Storm before any tuple.

use downpour_cluster::model::seconds_since;
use downpour_cluster::{JobInfo, WorkerInfo};
use downpour_engine::metrics::{Message, Unit};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::cluster_pages::CPU_OF_A_CORE;
use super::counters::{Component, Counters, Counts, WINDOWS};
use super::summary::{self, host_and_port, uptime};

/// Tuples are counted by component, not by stream.
const ALL_STREAMS: &str = "(all)";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct Topology<'a> {
    pub job: &'a JobInfo,
    pub counters: &'a Counters,
    /// An index into [`WINDOWS`], or its length for all time.
    pub window: usize,
}

/// One object with the keys of all. Later ones win.
fn joined<const N: usize>(objects: [Value; N]) -> Value {
    let keys = |object| if let Value::Object(keys) = object { keys } else { Map::new() };
    Value::Object(objects.into_iter().flat_map(keys).collect())
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn mean_ms(nanos: u64, count: u64) -> f64 {
    if count == 0 { 0.0 } else { nanos as f64 / count as f64 / 1e6 }
}

/// Storm sends these as text.
fn decimal(number: f64) -> String {
    format!("{number:.3}")
}

/// The window's name, and its length for people.
fn window_names(window: usize) -> (String, String) {
    WINDOWS.get(window).map_or((":all-time".into(), "All time".into()), |&secs| (secs.to_string(), uptime(secs)))
}

fn each_window(row: impl Fn(usize) -> Value) -> Vec<Value> {
    let named = |window| {
        let (name, pretty) = window_names(window);
        joined([json!({"window": name, "windowPretty": pretty}), row(window)])
    };
    (0..=WINDOWS.len()).map(named).collect()
}

impl Topology<'_> {
    pub fn cpu(&self) -> usize {
        self.job.workers.len() * self.job.threads * CPU_OF_A_CORE
    }

    pub fn summary(&self) -> Value {
        let (job, tasks, seconds) = (self.job, self.counters.tasks(), seconds_since(self.job.submitted_at));
        json!({
            "id": job.id, "encodedId": encoded(&job.id), "name": job.name, "status": summary::status(job),
            "owner": job.owner, "uptime": uptime(seconds), "uptimeSeconds": seconds, "replicationCount": 1,
            "tasksTotal": tasks, "executorsTotal": tasks, "workersTotal": job.workers.len(),
            "assignedTotalMem": 0.0, "assignedCpu": self.cpu() as f64,
            "schedulerInfo": job.problem.as_ref().map(|problem| &problem.message),
        })
    }

    fn window(&self) -> Value {
        let (name, pretty) = window_names(self.window);
        json!({"window": name, "windowHint": pretty})
    }

    pub fn page(&self) -> Value {
        let (job, components) = (self.job, || self.counters.components.iter());
        let rows =
            |is_spout| components().filter(move |(_, it)| it.is_spout == is_spout).map(|(id, it)| self.row(id, it));
        let totals = each_window(|window| {
            let mut spouts = Counts::default();
            components().filter(|(_, it)| it.is_spout).for_each(|(_, spout)| spouts += spout.counts[window]);
            json!({
                "emitted": components().map(|(_, it)| it.counts[window].emitted).sum::<u64>(),
                "transferred": components().map(|(id, _)| self.counters.transferred(id, window)).sum::<u64>(),
                "completeLatency": decimal(mean_ms(spouts.latency_nanos, spouts.acked)),
                "acked": spouts.acked, "failed": spouts.failed,
            })
        });
        let details = json!({
            "topologyStats": totals, "workers": self.workers(),
            "spouts": rows(true).collect::<Vec<_>>(), "bolts": rows(false).collect::<Vec<_>>(),
            // The job's own settings may hold passwords, and never leave its workers.
            "msgTimeout": null, "configuration": {"topology.name": job.name, "topology.workers": job.workers_wanted},
        });
        joined([self.summary(), self.window(), details])
    }

    fn counts(&self, id: &str, component: &Component, window: usize) -> Value {
        let counts = component.counts[window];
        let executing = decimal(mean_ms(counts.busy_nanos, counts.executed));
        let own = match component.is_spout {
            true => json!({"completeLatency": decimal(mean_ms(counts.latency_nanos, counts.acked))}),
            false => json!({"executed": counts.executed, "executeLatency": executing, "processLatency": executing}),
        };
        let shared = json!({
            "emitted": counts.emitted, "transferred": self.counters.transferred(id, window),
            "acked": counts.acked, "failed": counts.failed,
        });
        joined([shared, own])
    }

    fn row(&self, id: &str, component: &Component) -> Value {
        let name = match component.is_spout {
            true => json!({"spoutId": id, "encodedSpoutId": encoded(id)}),
            false => {
                json!({"boltId": id, "encodedBoltId": encoded(id), "capacity": decimal(component.counts[0].capacity)})
            }
        };
        let (tasks, last) = (component.tasks.len(), component.errors.first());
        let rest = json!({"executors": tasks, "tasks": tasks, "lastError": last.map_or("", |error| &error.text)});
        joined([name, self.counts(id, component, self.window), self.error_place(last), rest])
    }

    fn error_place(&self, error: Option<&Message>) -> Value {
        let worker = error.and_then(|error| self.job.workers.get(error.worker));
        json!({
            "errorHost": worker.map_or("", |worker| &worker.host),
            "errorPort": worker.map(|worker| host_and_port(&worker.http).1),
            "errorTime": error.map(|error| error.time / 1000),
            "errorLapsedSecs": error.map(|error| seconds_since(error.time as u64)),
        })
    }

    fn place(&self, worker: &WorkerInfo) -> Value {
        let seconds = worker.started_at.map_or(0, seconds_since);
        json!({
            "host": worker.host, "port": host_and_port(&worker.http).1, "uptime": uptime(seconds), "uptimeSeconds": seconds,
            "workerLogLink": format!("/api/jobs/{}/logs?worker={}", encoded(&self.job.name), worker.index),
        })
    }

    pub fn workers(&self) -> Vec<Value> {
        let row = |worker: &WorkerInfo| {
            let here =
                |component: &Component| component.tasks.iter().filter(|task| task.worker == worker.index).count();
            let tasks =
                || self.counters.components.iter().map(|(id, it)| (id, here(it))).filter(|(_, count)| *count > 0);
            let details = json!({
                "supervisorId": worker.supervisor, "topologyId": self.job.id, "topologyName": self.job.name,
                "executorsTotal": tasks().map(|(_, count)| count).sum::<usize>(),
                "componentNumTasks": tasks().map(|(id, count)| (id.clone(), count.into())).collect::<Map<_, _>>(),
            });
            joined([self.place(worker), details])
        };
        self.job.workers.iter().map(row).collect()
    }

    pub fn addresses(&self) -> Value {
        let rows = self.job.workers.iter().map(|it| json!({"host": it.host, "port": host_and_port(&it.http).1}));
        json!({"hostPortList": rows.collect::<Vec<_>>()})
    }

    pub fn component(&self, id: &str) -> Option<Value> {
        let component = self.counters.components.get(id)?;
        let counts = self.counts(id, component, self.window);
        let uncounted = Value::Object(counts.as_object()?.keys().map(|key| (key.clone(), Value::Null)).collect());
        let before = self.counters.components.iter().take_while(|(other, _)| *other != id);
        let first_task = 1 + before.map(|(_, other)| other.tasks.len()).sum::<usize>();
        let executors = (first_task..).zip(&component.tasks).filter_map(|(number, task)| {
            let rows = if component.is_spout { "emitted" } else { "executed" };
            let own = match (component.tasks.len(), self.window == WINDOWS.len()) {
                (1, _) => counts.clone(),
                (_, is_all_time) => joined([uncounted.clone(), json!({rows: is_all_time.then_some(task.rows)})]),
            };
            Some(joined([
                self.place(self.job.workers.get(task.worker)?),
                own,
                json!({"id": format!("[{number}-{number}]")}),
            ]))
        });
        let errors = component.errors.iter().map(|it| joined([self.error_place(Some(it)), json!({"error": it.text})]));
        let shared = json!({
            "id": id, "encodedId": encoded(id), "name": self.job.name, "topologyId": self.job.id,
            "topologyStatus": summary::status(self.job), "executors": component.tasks.len(), "tasks": component.tasks.len(),
            "outputStats": [joined([counts.clone(), json!({"stream": ALL_STREAMS})])],
            "executorStats": executors.collect::<Vec<_>>(), "componentErrors": errors.collect::<Vec<_>>(),
        });
        let own = if component.is_spout {
            let latency = |counts: Counts| json!({"completeLatency": mean_ms(counts.latency_nanos, counts.acked)});
            let summary = each_window(|it| joined([self.counts(id, component, it), latency(component.counts[it])]));
            json!({"componentType": "spout", "spoutSummary": summary})
        } else {
            let counts = if component.inputs.len() == 1 { &counts } else { &uncounted };
            let inputs = component
                .inputs
                .iter()
                .map(|it| joined([counts.clone(), json!({"component": it, "stream": ALL_STREAMS})]));
            let summary = each_window(|window| self.counts(id, component, window));
            json!({"componentType": "bolt", "boltStats": summary, "inputStats": inputs.collect::<Vec<_>>()})
        };
        Some(joined([shared, self.window(), own]))
    }

    pub fn lag(&self) -> Value {
        let mut spouts = json!({});
        for partition in self.counters.partitions.iter().filter(|partition| partition.unit == Some(Unit::Messages)) {
            let Some(((topic, number), lag)) = partition.name.rsplit_once('-').zip(partition.lag) else { continue };
            let spout = &mut spouts[&partition.input];
            (spout["spoutId"], spout["spoutType"]) = (partition.input.as_str().into(), "KAFKA".into());
            spout["spoutLagResult"][topic][number] = json!({"consumerCommittedOffset": partition.offset, "logHeadOffset": partition.offset + lag, "lag": lag});
        }
        spouts
    }
}
